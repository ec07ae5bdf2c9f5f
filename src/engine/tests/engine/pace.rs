//! How soon a large cluster is searched again after a pass that could serve nobody.

use crate::rig::{Rig, job};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::{Inventory, Settings, State};

const NODES: u32 = 8000;
const NODE: Amount = Amount::new(1, 0);
const FIRM: u64 = 0;
const HEAD: u64 = 10_000;

/// One job that is not preemptible keeps the head of the queue from having every node.
fn blocked() -> Rig {
    let settings = Settings { kill_after: 0.0, ..Settings::default() };
    let mut rig = Rig::new(settings, Inventory::uniform(NODES, NODE));
    for rank in 0..NODES {
        let class = if u64::from(rank) == FIRM { f64::INFINITY } else { 0.0 };
        rig.start(job(rank.into(), 1, class), 16, vec![NodeAmount { rank, amount: NODE }]);
    }
    rig.submit(job(HEAD, NODES, f64::INFINITY), 16);
    rig.run_for(1.0);
    rig.enter(1, State::Inactive);
    rig.run_for(1.0);
    assert!(rig.ended().is_empty());
    rig
}

#[test]
fn the_end_of_another_job_is_acted_on_after_a_calm() {
    let mut rig = blocked();
    rig.enter(FIRM, State::Inactive);
    rig.run_for(2.0);
    assert!(rig.ended().is_empty());
    rig.run_for(10.0);
    assert_eq!(rig.ended().len(), NODES as usize - 2);
}

#[test]
fn a_new_waiting_job_is_served_without_one() {
    let mut rig = blocked();
    rig.submit(job(HEAD + 1, 2, f64::INFINITY), 20);
    rig.run_for(1.0);
    assert_eq!(rig.ended().len(), 1);
}

#[test]
fn so_is_the_next_job_when_the_first_leaves() {
    let mut rig = blocked();
    rig.submit(job(HEAD + 1, 2, f64::INFINITY), 16);
    rig.run_for(1.0);
    rig.enter(HEAD, State::Inactive);
    rig.run_for(1.5);
    assert_eq!(rig.ended().len(), 1);
}
