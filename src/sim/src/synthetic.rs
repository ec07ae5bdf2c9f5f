//! A made-up workload, for the demo, tests and benchmarks.

use std::sync::Arc;

use fastrand::Rng;

use crate::cluster::Cluster;
use crate::trace::{Trace, TraceJob};
use crate::workload::Job;

/// The machine that the workload keeps about 70% busy.
pub const CLUSTER: Cluster = Cluster { nodes: 16, cores: 16, gpus: 4 };
/// The queue of the jobs that are meant to be preemptible.
pub const STANDBY_QUEUE: &str = "standby";

const MEAN_GAP: f64 = 330.0;
const STANDBY_SHARE: f64 = 0.4;
const SHORTEST: f64 = 300.0;
const LONGEST: f64 = 6.0 * 3600.0;
const BANKS: [&str; 4] = ["physics:default", "physics:lattice", "biology:default", "climate:ocean"];
const USERS_PER_BANK: usize = 3;

/// An endless stream of jobs in order of submission, the same for one seed.
pub fn jobs(seed: u64) -> impl Iterator<Item = TraceJob> {
    let mut random = Rng::with_seed(seed);
    let banks = BANKS.map(Arc::<str>::from);
    let users: Vec<Arc<str>> =
        (1..=BANKS.len() * USERS_PER_BANK).map(|n| format!("user{n:02}").into()).collect();
    let [standby, batch] = [STANDBY_QUEUE, "batch"].map(Arc::<str>::from);
    let mut submit = 0.0;
    (1u64..).map(move |id| {
        let (nodes, cores, gpus) = size(&mut random);
        let runtime = (SHORTEST * (LONGEST / SHORTEST).powf(random.f64())).round();
        let user = random.u32(..users.len() as u32) as usize;
        let job = TraceJob {
            id: id.to_string().into(),
            submit,
            runtime,
            limit: Some((runtime * (1.0 + random.f64()) / 1800.0).ceil() * 1800.0),
            nodes: Some(nodes),
            cores,
            gpus,
            user: Some(users[user].clone()),
            bank: Some(banks[user / USERS_PER_BANK].clone()),
            queue: Some(if random.f64() < STANDBY_SHARE { &standby } else { &batch }.clone()),
            ..TraceJob::default()
        };
        submit += (-MEAN_GAP * (1.0 - random.f64()).ln()).round();
        job
    })
}

/// [`jobs`] ready to be replayed, with those of [`STANDBY_QUEUE`] preemptible.
pub fn workload(seed: u64) -> impl Iterator<Item = Job> {
    jobs(seed).enumerate().map(|(number, job)| {
        let class = if job.queue.as_deref() == Some(STANDBY_QUEUE) { 0.0 } else { f64::INFINITY };
        Job { class, ..Job::new(number, &job) }
    })
}

/// The first `count` of [`jobs`].
pub fn trace(count: usize, seed: u64) -> Trace {
    Trace { format: "generated", jobs: jobs(seed).take(count).collect(), ..Trace::default() }
}

/// Nodes, cores and GPUs: mostly parts of a node, some with GPUs, a few wide.
fn size(random: &mut Rng) -> (u32, Option<u32>, u32) {
    match random.u32(..100) {
        0..50 => (1, Some(1 << random.u32(..4)), 0),
        50..75 => {
            let gpus = 1 << random.u32(..3);
            (1, Some(2 * gpus), gpus)
        }
        75..96 => (random.u32(1..=2), None, 0),
        _ => (random.u32(4..=6), None, 0),
    }
}
