// SPDX-License-Identifier: LGPL-3.0-only

//! Who is held or steered, and for whom, in coincidences that random worlds seldom come upon.

use crate::rig::{Rig, bound, job, limited, queued};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::{Action, Allocation, JobId, Policy, State};
use serde_json::json;

const NEVER: f64 = f64::INFINITY;

/// The urgent job 2 waits for ranks 0 and 1, of which rank 0 is busy. The batch job 3 then arrives.
fn batch_beside_urgent(steer: bool) -> Rig {
    let mut rig = Rig::with(4, json!({"queues.urgent.tier": 1, "steer": steer}));
    rig.run_on(limited(1000.0, job(1, 1, NEVER)), 0..1);
    rig.submit(queued("urgent", bound("0-1", job(2, 2, NEVER))), 8);
    rig.submit(limited(5000.0, job(3, 1, NEVER)), 16);
    rig.run_for(0.5);
    rig
}

fn steering(rig: &Rig) -> Vec<Option<String>> {
    let changes = rig.actions.iter().filter_map(|action| match action {
        Action::Steer { avoid, .. } => Some(Some(avoid.to_string())),
        Action::Unsteer { .. } => Some(None),
        _ => None,
    });
    changes.collect()
}

#[test]
fn a_job_that_fits_elsewhere_is_steered_once_and_restored_if_it_does_not_start() {
    let mut rig = batch_beside_urgent(true);
    assert_eq!((steering(&rig), rig.held_for(3)), (vec![Some("0-1".into())], None));
    rig.run_for(600.0);
    assert_eq!((steering(&rig), rig.held_for(3)), (vec![Some("0-1".into()), None], Some(2)));
}

#[test]
fn without_steering_it_is_held_and_its_core_counts_as_withheld() {
    let rig = batch_beside_urgent(false);
    assert_eq!((steering(&rig), rig.held_for(3)), (vec![], Some(2)));
    assert_eq!(rig.engine.status(rig.now, None).withheld_cores, 1);
}

#[test]
fn a_pause_takes_the_constraint_away() {
    let mut rig = batch_beside_urgent(true);
    rig.engine.set_paused(rig.now, true);
    rig.run_for(0.1);
    assert_eq!((steering(&rig).pop(), rig.held_for(3)), (Some(None), None));
}

/// Job 1 is cancelled as the scheduler starts it, so it is never seen to run.
#[test]
fn a_hold_lasts_until_a_cancelled_jobs_node_is_back() {
    let mut rig = Rig::with(2, json!({}));
    rig.survey.scheduler.policy = Policy::Backfill;
    rig.submit(job(1, 1, NEVER), 16);
    rig.submit(job(2, 2, NEVER), 16);
    rig.submit(job(3, 1, 0.0), 16);
    rig.run_for(0.1);
    let shares = vec![NodeAmount { rank: 0, amount: Amount::new(1, 0) }];
    let allocation = Some(Allocation { shares, expires: None, priority: 16 });
    rig.enter(1, State::Cleanup { allocation });
    rig.run_for(20.0);
    assert_eq!(rig.held_for(3), Some(2));
    assert!(!rig.actions.contains(&Action::SetPriority { job: JobId(3), priority: 16 }));
}

/// Job 3 is held off the room of job 2's kill. Rank 2 is idle, and job 4 could only use that.
#[test]
fn a_job_does_not_pass_a_held_one_to_idle_room_in_a_first_come_list() {
    let mut rig = Rig::with(3, json!({}));
    rig.survey.scheduler.queue_policies = Some(Default::default());
    rig.run_on(job(1, 2, 0.0), 0..2);
    rig.submit(queued("a", bound("0-1", job(2, 2, NEVER))), 16);
    rig.submit(queued("b", job(3, 2, NEVER)), 16);
    rig.submit(queued("b", bound("2", job(4, 1, NEVER))), 16);
    rig.run_for(1.0);
    assert_eq!((rig.ended(), rig.held_for(3), rig.held_for(4)), (vec![1], Some(2), Some(3)));
}

/// The urgent job 3 comes after job 2's kill, and is held. It still has the next room before job 4.
#[test]
fn a_higher_tier_that_is_held_keeps_its_claim() {
    let mut rig = Rig::with(3, json!({"queues.urgent.tier": 1}));
    rig.survey.scheduler.queue_policies = Some(Default::default());
    rig.run_on(job(1, 2, 0.0), 0..2);
    rig.submit(queued("a", limited(100.0, bound("0-1", job(2, 2, NEVER)))), 16);
    rig.run_for(1.0);
    rig.enter(1, State::Cleanup { allocation: None });
    rig.submit(queued("urgent", job(3, 3, NEVER)), 16);
    rig.submit(queued("b", bound("2", job(4, 1, NEVER))), 16);
    rig.run_for(1.0);
    assert_eq!((rig.held_for(3), rig.held_for(4)), (Some(2), Some(3)));
}

#[test]
fn an_expedited_standby_job_that_cannot_start_ends_nothing_and_is_never_held() {
    let mut rig = Rig::with(2, json!({}));
    rig.run_on(job(1, 1, 0.0), 0..1);
    rig.engine.handle_job(rig.now, job(2, 2, 0.0));
    rig.enter(2, State::Sched { priority: u32::MAX, expedited: true });
    rig.submit(job(3, 2, NEVER), 16);
    rig.run_for(100.0);
    assert_eq!((rig.ended(), rig.held_for(2)), (vec![], None));
}

/// Job 40 lies deeper than the scheduler looks, and has room that job 2 can spare.
#[test]
fn a_deep_job_that_is_let_go_stays_so() {
    let mut rig = Rig::with(4, json!({}));
    rig.survey.scheduler.policy = Policy::Backfill;
    rig.survey.scheduler.queue_policies = Some(Default::default());
    rig.run_on(limited(1000.0, job(1, 3, 100.0)), 0..3);
    (2..40).for_each(|id| rig.submit(limited(10.0, job(id, 3, NEVER)), 16));
    rig.submit(limited(200.0, job(40, 1, NEVER)), 16);
    rig.run_for(50.0);
    let changes = rig.actions.iter().filter_map(|action| match action {
        Action::SetPriority { job: JobId(40), priority } => Some(*priority),
        _ => None,
    });
    assert_eq!(Vec::from_iter(changes), [0, 16]);
}
