//! Work goes a slice at a time, and anything may happen between two slices.

use crate::rig::{Rig, job};
use killbot_engine::model::constraint::Constraint;
use killbot_engine::model::request::Request;
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::{Action, Inventory, JobFacts, JobId, Policy, Settings, State};
use std::collections::BTreeMap;

const NODE: Amount = Amount::new(1, 0);
const VICTIM: u64 = 1;
const WAITER: u64 = 10_000;

fn node(rank: u32) -> Vec<NodeAmount> {
    vec![NodeAmount { rank, amount: NODE }]
}

/// The waiting job needs the victim's node and the idle one, so the standby backlog is held.
fn pressed(backlog: u64, grace: f64) -> Rig {
    let settings = Settings { kill_after: 0.0, grace, ..Settings::default() };
    let mut rig = Rig::new(settings, Inventory::uniform(2, NODE));
    rig.survey.scheduler.policy = Policy::Backfill;
    rig.start(job(VICTIM, 1, 0.0), 16, node(0));
    (100..100 + backlog).for_each(|id| rig.submit(job(id, 1, 0.0), 16));
    rig.submit(job(WAITER, 2, f64::INFINITY), 16);
    rig
}

fn priority_changes(rig: &Rig) -> impl Iterator<Item = (u64, u32)> {
    rig.actions.iter().filter_map(|action| match *action {
        Action::SetPriority { job, priority } if job.0 < WAITER => Some((job.0, priority)),
        _ => None,
    })
}

fn held(rig: &Rig) -> usize {
    BTreeMap::from_iter(priority_changes(rig)).values().filter(|&&priority| priority == 0).count()
}

/// Lets `event` happen after each call that comes before the kill.
fn spares_the_victim_whenever(event: impl Fn(&mut Rig)) {
    for calls in 0.. {
        let mut rig = pressed(3, 0.0);
        (0..calls).for_each(|_| assert!(rig.poll()));
        if !rig.ended().is_empty() {
            return assert!(calls > 10, "the pass took only {calls} calls");
        }
        event(&mut rig);
        rig.run_for(5.0);
        assert_eq!(rig.ended(), [0; 0], "after {calls} calls");
        rig.engine.set_paused(rig.now, true);
        rig.run_for(1.0);
        assert_eq!(held(&rig), 0, "after {calls} calls");
    }
}

#[test]
fn nothing_dies_for_a_job_that_is_cancelled() {
    spares_the_victim_whenever(|rig| rig.enter(WAITER, State::Inactive));
}

#[test]
fn nor_for_one_that_is_held() {
    let hold = State::Sched { priority: 0, expedited: false };
    spares_the_victim_whenever(|rig| rig.enter(WAITER, hold.clone()));
}

#[test]
fn nor_for_one_that_becomes_standby() {
    spares_the_victim_whenever(|rig| rig.engine.handle_job(rig.now, job(WAITER, 2, 0.0)));
}

#[test]
fn nor_when_the_idle_node_is_taken() {
    spares_the_victim_whenever(|rig| rig.start(job(WAITER + 1, 1, f64::INFINITY), 16, node(1)));
}

/// Two nodes, each with a job that the first waiting job may not displace before `promise`.
fn promised(promise: f64) -> Rig {
    let settings = Settings { kill_after: 0.0, ..Settings::default() };
    let mut rig = Rig::new(settings, Inventory::uniform(2, NODE));
    rig.start(job(VICTIM, 1, 0.0), 16, node(0));
    rig.start(job(VICTIM + 1, 1, promise), 16, node(1));
    rig.submit(job(WAITER, 2, f64::INFINITY), 16);
    rig
}

#[test]
fn a_job_that_is_updated_during_its_search_still_blocks_the_next() {
    for calls in 0..20 {
        let mut rig = promised(f64::INFINITY);
        rig.submit(job(WAITER + 1, 1, f64::INFINITY), 16);
        (0..calls).for_each(|_| _ = rig.poll());
        let longer = JobFacts { time_limit: Some(60.0), ..job(WAITER, 2, f64::INFINITY) };
        rig.engine.handle_job(rig.now, longer);
        rig.run_for(5.0);
        assert_eq!(rig.ended(), [0; 0], "after {calls} calls");
    }
}

#[test]
fn a_promise_that_runs_out_during_a_search_is_noticed() {
    for calls in 0..20 {
        let mut rig = promised(0.5);
        (0..calls).for_each(|_| _ = rig.poll());
        rig.now = 1.0;
        rig.run_for(5.0);
        assert_eq!(rig.ended(), [VICTIM, VICTIM + 1], "after {calls} calls");
    }
}

#[test]
fn a_job_that_ends_during_a_search_spares_its_victim() {
    for calls in 0..8 {
        let mut rig = promised(f64::INFINITY);
        rig.engine.handle_job(rig.now, job(WAITER, 1, f64::INFINITY));
        (0..calls).for_each(|_| assert!(rig.poll()));
        rig.enter(VICTIM + 1, State::Inactive);
        rig.run_for(5.0);
        assert_eq!(rig.ended(), [0; 0], "after {calls} calls");
    }
}

/// Behind a blocked job, two short ones are served, and the first of them leaves.
#[test]
fn a_job_that_leaves_during_a_pass_leaves_no_promise_behind() {
    let limited = |limit, facts| JobFacts { time_limit: Some(limit), ..facts };
    for calls in 0..60 {
        let settings = Settings { kill_after: 0.0, ..Settings::default() };
        let mut rig = Rig::new(settings, Inventory::uniform(3, NODE));
        rig.survey.scheduler.policy = Policy::Backfill;
        for (rank, class) in [(0, 0.0), (1, 0.0), (2, f64::INFINITY)] {
            rig.start(limited(9000.0, job(rank.into(), 1, class)), 16, node(rank));
        }
        for (id, count) in [(WAITER, 3), (WAITER + 1, 1), (WAITER + 2, 1)] {
            rig.submit(limited(100.0, job(id, count, f64::INFINITY)), 16);
        }
        (0..calls).for_each(|_| _ = rig.poll());
        rig.enter(WAITER + 1, State::Inactive);
        rig.run_for(1.0);
        [0, 1, 2, WAITER + 2].into_iter().for_each(|id| rig.enter(id, State::Inactive));
        let problem = rig.engine.problem_for(rig.now, JobId(WAITER)).unwrap();
        assert_eq!(problem.shortfall(), 0, "after {calls} calls");
    }
}

#[test]
fn a_backlog_that_was_there_first_is_parked_from_its_middle_on_and_its_head_last() {
    let mut rig = Rig::new(Settings::default(), Inventory::uniform(1, NODE));
    rig.engine.set_paused(0.0, true);
    rig.start(job(VICTIM, 1, 0.0), 16, node(0));
    (100..6100).for_each(|id| rig.submit(job(id, 1, 0.0), 16));
    rig.submit(job(WAITER, 1, f64::INFINITY), 16);
    rig.engine.set_paused(0.0, false);
    rig.run_for(1.0);
    let expected = (164..6100).chain((100..164).rev()).map(|id| (id, 0));
    assert!(priority_changes(&rig).eq(expected));
}

#[test]
fn a_long_queue_parks_only_the_standby_jobs_that_want_its_nodes() {
    let confined = |id, rank: u32, queue: &str, class| {
        let facts = job(id, 1, class);
        let constraint = Constraint::Ranks([rank].into_iter().collect());
        let request = Request { constraint, ..Request::clone(facts.request.as_ref().unwrap()) };
        JobFacts { queue: queue.into(), request: Ok(request.into()), ..facts }
    };
    let mut rig = Rig::new(Settings::default(), Inventory::uniform(3, NODE));
    rig.survey.scheduler.queue_policies = Some(BTreeMap::new());
    (0..3).for_each(|rank| rig.start(job(rank.into(), 1, f64::INFINITY), 16, node(rank)));
    (0..6000).for_each(|n| rig.submit(confined(WAITER + n, 0, "batch", f64::INFINITY), 16));
    rig.submit(confined(WAITER + 6000, 1, "batch", f64::INFINITY), 16);
    rig.run_for(60.0);
    // This has every job judged again, which takes several slices.
    rig.engine.set_paused(rig.now, false);
    for (id, rank, queue) in [(100, 0, "first"), (101, 1, "last"), (102, 2, "unwanted")] {
        rig.submit(confined(id, rank, queue, 0.0), 16);
    }
    rig.run_for(1.0);
    assert_eq!(BTreeMap::from_iter(priority_changes(&rig)), [(100, 0), (101, 0)].into());
}

#[test]
fn the_backlog_is_touched_once_however_many_plans_there_are() {
    let mut rig = pressed(1000, 60.0);
    for id in WAITER..WAITER + 3 {
        rig.run_for(1.0);
        rig.submit(job(id + 1, 2, f64::INFINITY), 16);
        rig.enter(id, State::Inactive);
    }
    rig.run_for(1.0);
    assert_eq!((rig.engine.counters().decisions, held(&rig)), (4, 1000));
    // The victim passes from plan to plan with its warning.
    assert_eq!((rig.engine.counters().warnings, priority_changes(&rig).count()), (1, 1000));
}

#[test]
fn an_update_closes_a_plan_only_if_it_outdates_it() {
    let longer = JobFacts { time_limit: Some(60.0), ..job(WAITER, 2, f64::INFINITY) };
    for (update, keeps_plan) in [(longer, true), (job(WAITER, 1, f64::INFINITY), false)] {
        let mut rig = pressed(0, 60.0);
        rig.run_for(1.0);
        rig.engine.handle_job(rig.now, update);
        assert_eq!(rig.engine.planned_jobs().count() == 1, keeps_plan);
        rig.run_for(65.0);
        assert_eq!((rig.engine.counters().warnings, rig.ended().len() == 1), (1, keeps_plan));
    }
}
