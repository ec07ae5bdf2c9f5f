// SPDX-License-Identifier: LGPL-3.0-only

//! When victims are warned and ended, whether for plans or on an operator's order.

use crate::rig::{Rig, job, limited, queued, settings};
use killbot_engine::model::attributes::Wishes;
use killbot_engine::{Action, Eviction, JobFacts, JobId, State};
use serde_json::json;

const NEVER: f64 = f64::INFINITY;

fn order(rig: &mut Rig, id: u64) {
    rig.engine.evict(rig.now, JobId(id), Eviction::default()).unwrap();
}

#[test]
fn the_graces_of_three_tiers_run_side_by_side() {
    let tiers = json!({"grace": 15, "queues.a.tier": 3, "queues.b.tier": 2, "queues.c.tier": 1});
    let mut rig = Rig::with(3, tiers);
    (0..3).for_each(|rank| rig.run_on(job(rank.into(), 1, 0.0), rank..rank + 1));
    let waiters =
        [(7, "a"), (8, "b"), (9, "c")].map(|(id, queue)| queued(queue, job(id, 1, NEVER)));
    waiters.iter().rev().for_each(|facts| rig.submit(facts.clone(), 16));
    rig.run_for(15.5);
    let victims = rig.warned();
    assert_eq!(victims.len(), 3);
    for (&victim, waiter) in victims.iter().zip(waiters) {
        assert!(rig.ended().contains(&victim));
        rig.enter(victim, State::Inactive);
        rig.run_on(waiter, victim as u32..victim as u32 + 1);
        rig.run_for(0.5);
    }
}

#[test]
fn an_order_for_a_warned_job_neither_warns_it_again_nor_moves_its_deadline() {
    let mut rig = Rig::with(1, json!({"grace": 10}));
    rig.run_on(job(1, 1, 0.0), 0..1);
    rig.submit(job(2, 1, NEVER), 16);
    rig.run_for(4.0);
    order(&mut rig, 1);
    rig.enter(2, State::Inactive);
    rig.run_for(5.5);
    assert!(rig.ended().is_empty());
    rig.run_for(1.0);
    assert_eq!((rig.warned(), rig.ended()), (vec![1], vec![1]));
    assert!(!rig.actions.iter().any(|it| matches!(it, Action::Reprieve { .. })));
}

/// Job 2 has done far less work than job 1.
#[test]
fn a_job_that_an_order_has_warned_costs_a_plan_nothing() {
    let mut rig = Rig::with(2, json!({"grace": 10}));
    rig.run_on(job(1, 1, 0.0), 0..1);
    rig.run_for(1000.0);
    rig.run_on(job(2, 1, 0.0), 1..2);
    order(&mut rig, 1);
    rig.run_for(4.0);
    rig.submit(job(3, 1, NEVER), 16);
    rig.run_for(6.5);
    assert_eq!((rig.warned(), rig.ended()), (vec![1], vec![1]));
}

/// Job 2 is warned for job 7. It then has more work to lose than job 1, which saves its state.
#[test]
fn a_job_that_is_warned_for_its_signal_serves_the_next_waiter() {
    let wishes = Wishes { signal: Some(10), ..Wishes::default() };
    let mut rig = Rig::with(2, json!({}));
    rig.run_on(JobFacts { wishes, ..job(1, 1, 0.0) }, 0..1);
    rig.run_for(10.0);
    rig.run_on(JobFacts { wishes, ..job(2, 1, 0.0) }, 1..2);
    rig.submit(job(7, 1, NEVER), 16);
    rig.run_for(20.0);
    rig.engine.handle_checkpoint(rig.now, JobId(1));
    rig.enter(7, State::Inactive);
    rig.submit(job(8, 1, NEVER), 16);
    rig.run_for(41.0);
    assert_eq!((rig.warned().contains(&1), rig.ended()), (false, vec![2]));
}

#[test]
fn a_victim_that_stops_as_another_is_ended_is_left_to_stop() {
    let mut rig = Rig::with(2, json!({"grace": 10}));
    (0..2).for_each(|rank| rig.run_on(job(rank.into(), 1, 0.0), rank..rank + 1));
    rig.submit(job(9, 2, NEVER), 16);
    rig.run_for(9.0);
    rig.now = 10.5;
    while rig.ended().is_empty() {
        assert!(rig.poll());
    }
    let first = rig.ended();
    rig.enter(1 - first[0], State::Cleanup { allocation: None });
    rig.run_for(5.0);
    assert_eq!(rig.ended(), first);
    assert_eq!(Vec::from_iter(rig.engine.planned_jobs()), [JobId(9)]);
}

#[test]
fn nothing_is_ended_for_a_job_that_its_owner_holds_at_any_moment_before_the_kill() {
    for polls in 0.. {
        let mut rig = Rig::with(1, json!({"grace": 10}));
        rig.run_on(job(1, 1, 0.0), 0..1);
        rig.submit(job(2, 1, NEVER), 16);
        rig.run_for(9.0);
        rig.now = 10.5;
        (0..polls).for_each(|_| assert!(rig.poll()));
        if rig.ended() == [1] {
            return assert!(polls > 2);
        }
        rig.engine.handle_priority(rig.now, JobId(2), 0);
        rig.run_for(100.0);
        assert!(rig.ended().is_empty(), "after {polls} polls");
    }
}

/// The cluster is so large that a pass takes many slices. Job 7 is cancelled before the last.
#[test]
fn a_job_that_leaves_during_a_pass_does_not_put_off_the_kill_for_the_next() {
    const WIDTH: u32 = 10_000;
    let at_the_deadline = || {
        let mut rig = Rig::with(2 * WIDTH, json!({"grace": 10}));
        (0..2).for_each(|at| rig.run_on(job(at.into(), WIDTH, 0.0), at * WIDTH..(at + 1) * WIDTH));
        (7..9).for_each(|id| rig.submit(job(id, WIDTH, NEVER), 16));
        rig.run_for(9.0);
        rig.now = 10.5;
        rig
    };
    let (mut undisturbed, mut rig) = (at_the_deadline(), at_the_deadline());
    let polls = (0..).take_while(|_| undisturbed.poll() && undisturbed.ended().is_empty()).count();
    (0..polls - 2).for_each(|_| assert!(rig.poll()));
    rig.enter(7, State::Inactive);
    while rig.ended().is_empty() && rig.poll() {}
    assert_eq!((rig.ended().len(), rig.surveys), (1, undisturbed.surveys));
}

/// Job 1 has done so much that job 2 waits for it, until the price of waiting has risen.
#[test]
fn patience_that_a_reload_sets_counts_from_then() {
    let mut rig = Rig::with(1, json!({}));
    rig.now = 1.8e9;
    rig.run_on(limited(150_000.0, job(1, 1, 0.0)), 0..1);
    rig.run_for(100_000.0);
    rig.submit(job(2, 1, NEVER), 16);
    rig.engine.set_settings(rig.now, settings(json!({"patience": "auto", "max-patience": "1d"})));
    rig.run_for(3600.0);
    assert!(rig.ended().is_empty());
    rig.run_for(40_000.0);
    // Any event makes the engine think again.
    rig.submit(job(3, 1, NEVER), 16);
    rig.run_for(1.0);
    assert_eq!(rig.ended(), [1]);
}
