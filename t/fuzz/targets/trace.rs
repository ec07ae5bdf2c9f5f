//! Every trace reader, as far as the jobs that a replay would be given.

#![no_main]

use killbot_engine::Settings;
use killbot_sim::cluster::{Cluster, ClusterOptions};
use killbot_sim::trace::{ReadOptions, Trace};
use killbot_sim::workload::{self, Standby};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(trace) = Trace::read(bytes, &ReadOptions::default()) else { return };
    assert!(trace.jobs.is_sorted_by(|a, b| a.submit <= b.submit));
    let mut notes = Vec::new();
    let Ok(cluster) = Cluster::for_trace(&trace, ClusterOptions::default(), &mut notes) else {
        return;
    };
    let jobs =
        workload::prepare(&trace, cluster, &Standby::default(), &Settings::default(), &mut notes);
    for job in jobs.unwrap_or_default() {
        assert!([job.submit, job.runtime].iter().all(|time| (0.0..f64::INFINITY).contains(time)));
        assert!(job.limit >= job.runtime && job.class >= 0.0 && job.shape.count() > 0);
    }
});
