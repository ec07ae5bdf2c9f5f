//! Which jobs the default order ends, on a cluster that is full of whole-node standby jobs.

use crate::rig::Rig;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::{Inventory, JobFacts, JobId, Settings};

const NODE: Amount = Amount::new(4, 0);
const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;

fn facts(id: u64, count: u32) -> JobFacts {
    JobFacts::new(JobId(id), Request::new(Shape::Nodes { count, each: NODE, exclusive: true }))
}

/// Running jobs are given oldest first, as nodes, age and time left; waiting jobs as nodes.
fn ended(running: &[(u32, f64, f64)], waiting: &[u32]) -> Vec<u64> {
    let inventory = Inventory::uniform(running.iter().map(|job| job.0).sum(), NODE);
    let mut rig = Rig::new(Settings { kill_after: 0.0, ..Settings::default() }, inventory);
    let mut ranks = 0..;
    for (&(nodes, age, left), id) in running.iter().zip(0..) {
        rig.now = DAY - age;
        let shares =
            ranks.by_ref().take(nodes as usize).map(|rank| NodeAmount { rank, amount: NODE });
        let facts = JobFacts { class: 0.0, time_limit: Some(age + left), ..facts(id, nodes) };
        rig.start(facts, 16, shares.collect());
    }
    rig.now = DAY;
    waiting.iter().zip(100..).for_each(|(&nodes, id)| rig.submit(facts(id, nodes), 16));
    rig.run_for(1.0);
    rig.ended()
}

#[test]
fn among_jobs_just_started_only_size_times_age_counts() {
    assert_eq!(ended(&[(1, 7.0, MINUTE), (4, 2.0, DAY)], &[1]), [0]);
    assert_eq!(ended(&[(1, 9.0, DAY), (4, 2.0, MINUTE)], &[1]), [1]);
    assert_eq!(ended(&[(2, 6.0, DAY), (1, 5.0, DAY), (1, 5.0, DAY)], &[1, 1]), [1, 2]);
}

#[test]
fn one_job_is_ended_rather_than_four_that_have_done_a_little_less() {
    let narrow = (1, 50.0 * MINUTE, DAY);
    assert_eq!(ended(&[(4, HOUR, DAY), narrow, narrow, narrow, narrow], &[4]), [0]);
    assert_eq!(ended(&[(4, 9.0 * HOUR, DAY), narrow, narrow, narrow, narrow], &[4]), [1, 2, 3, 4]);
}

#[test]
fn surplus_is_cheap_but_not_free() {
    assert_eq!(ended(&[(1, 2.0 * HOUR, DAY), (4, HOUR, DAY)], &[1]), [1]);
    assert_eq!(ended(&[(1, 2.0 * HOUR, DAY), (32, HOUR, DAY)], &[1]), [0]);
}

#[test]
fn jobs_that_wait_together_share_a_wide_victim() {
    let narrow = (1, 50.0 * MINUTE, DAY);
    let running = [(3, HOUR, DAY), narrow, narrow, narrow];
    assert_eq!(ended(&running, &[1]), [1]);
    assert_eq!(ended(&running, &[1, 1, 1]), [0]);
}

#[test]
fn a_job_near_its_time_limit_is_dearer() {
    assert_eq!(ended(&[(1, 2.0 * HOUR, DAY), (1, HOUR, DAY)], &[1]), [1]);
    assert_eq!(ended(&[(1, 2.0 * HOUR, DAY), (1, HOUR, 5.0 * MINUTE)], &[1]), [0]);
}
