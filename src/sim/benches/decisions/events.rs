//! The time and memory that jobs cost as they come and go.

use crate::centre::{self, LARGE, NOW, Running, WAITER};
use crate::stopwatch::{least, timed};
use crate::{HEAP, report};
use killbot_engine::search::Cheapest;
use killbot_engine::{Engine, JobId, State, Survey};
use std::ops::Range;

/// Each of these ids takes the place of the oldest job.
fn churn(engine: &mut Engine, jobs: &[Running], ids: Range<u64>) {
    let count = jobs.len() as u64;
    for id in ids {
        let oldest = JobId(id - count);
        engine.handle_state(NOW, oldest, State::Cleanup { allocation: None });
        engine.handle_state(NOW, oldest, State::Inactive);
        centre::start(engine, JobId(id), &jobs[(id % count) as usize]);
    }
}

pub fn time() {
    const BATCH: u64 = 20_000;
    let [few, many] = [LARGE / 100, LARGE].map(|nodes| {
        let jobs = centre::running_jobs(nodes, 0);
        let (mut engine, mut next) = (centre::engine(nodes, &jobs, Cheapest), jobs.len() as u64);
        let [time] = least(15, || {
            next += BATCH;
            [timed(|| churn(&mut engine, &jobs, next - BATCH..next)).1]
        });
        time * 1e3 / BATCH as f64
    });
    // Work in proportion to the jobs would give 100. What is left is the processor's cache.
    report(
        "a job's events: 100 times the jobs",
        &format!("{many:.2} us / {few:.2} us"),
        many / few,
        2.0,
    );
}

pub fn memory() {
    const STEP: u64 = 100_000;
    let jobs = centre::running_jobs(LARGE, 0);
    let (before, count) = (HEAP.current_usage(), jobs.len() as u64);
    let used = || (HEAP.current_usage() - before) as f64;
    let mut engine = centre::engine(LARGE, &jobs, Cheapest);
    let each = used() / count as f64;
    report("bytes a job", &format!("{each:.0} / 1024"), each / 1024.0, 1.0);

    // A job that never fits keeps the passes coming.
    centre::submit(&mut engine, NOW, centre::facts(WAITER, centre::whole_nodes(LARGE), false));
    let sizes: Vec<f64> = (0..10)
        .map(|step| {
            churn(&mut engine, &jobs, count + step * STEP..count + (step + 1) * STEP);
            centre::poll_dry(&mut engine, NOW + 60.0 * step as f64, &Survey::default());
            used() / 1e6
        })
        .collect();
    let most = sizes.iter().copied().fold(0.0, f64::max);
    report(
        "most in 1,000,000 jobs / after 100,000",
        &format!("{most:.1} MB / {:.1} MB", sizes[0]),
        most / sizes[0],
        1.05,
    );
}
