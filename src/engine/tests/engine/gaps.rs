// SPDX-License-Identifier: LGPL-3.0-only

//! `killbot.min-time`: whose time limit is cut to fit a gap, and how such a job is ended.

use crate::rig::{Rig, job, limited};
use killbot_engine::model::attributes::Wishes;
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::{Action, Allocation, Eviction, JobFacts, JobId, Policy, State};
use serde_json::json;

const NEVER: f64 = f64::INFINITY;
const FILLER: JobId = JobId(3);

fn willing() -> Wishes {
    Wishes { min_time: Some(300.0), requeue: 1, ..Wishes::default() }
}

/// One of two nodes is busy until time 1000, and a job waits for both. A long standby job arrives.
fn gap(grace: u32, wishes: Wishes) -> Rig {
    let mut rig = Rig::with(2, json!({"grace": grace}));
    rig.survey.scheduler.policy = Policy::Backfill;
    rig.run_on(limited(1000.0, job(1, 1, NEVER)), 0..1);
    rig.submit(limited(100.0, job(2, 2, NEVER)), 16);
    rig.submit(JobFacts { wishes, ..limited(5000.0, job(FILLER.0, 1, 0.0)) }, 16);
    rig.run_for(0.5);
    rig
}

/// None stands for the job's own.
fn limits(rig: &Rig) -> Vec<Option<f64>> {
    let changes = rig.actions.iter().filter_map(|action| match action {
        Action::Cut { limit, .. } => Some(Some(*limit)),
        Action::Unsteer { .. } => Some(None),
        _ => None,
    });
    changes.collect()
}

/// The job runs until 995.5, and so is to be warned at 930.5.
fn filled() -> Rig {
    let mut rig = gap(60, willing());
    let shares = vec![NodeAmount { rank: 1, amount: Amount::new(1, 0) }];
    rig.enter(FILLER.0, State::Run(Allocation { shares, expires: Some(995.5), priority: 16 }));
    rig.engine.handle_cut(rig.now, FILLER, true);
    rig
}

#[test]
fn a_limit_is_cut_once_to_fit_the_gap_and_restored_if_the_job_does_not_start() {
    let mut rig = gap(60, willing());
    assert_eq!((limits(&rig), rig.held_for(FILLER.0)), (vec![Some(995.0)], None));
    rig.run_for(200.0);
    assert_eq!((limits(&rig), rig.held_for(FILLER.0)), (vec![Some(995.0), None], Some(2)));
}

#[test]
fn no_limit_is_cut_unless_the_job_asks_has_time_to_work_is_warned_and_comes_back() {
    for (grace, wishes) in [
        (60, Wishes { min_time: None, ..willing() }),
        (60, Wishes { min_time: Some(996.0), ..willing() }),
        (500, willing()),
        (0, willing()),
        (60, Wishes { grace: Some(0.0), ..willing() }),
        (60, Wishes { signal_lead: 600.0, ..willing() }),
        (60, Wishes { requeue: 0, ..willing() }),
    ] {
        let rig = gap(grace, wishes);
        assert_eq!((limits(&rig), rig.held_for(FILLER.0)), (vec![], Some(2)), "{wishes:?}");
    }
}

#[test]
fn the_job_is_warned_and_ended_before_its_limit_even_if_paused_or_protected() {
    let upsets: [fn(&mut Rig); 3] = [
        |_| {},
        |rig| rig.engine.set_paused(rig.now, true),
        |rig| assert!(rig.engine.protect(rig.now, FILLER, 0, Some(NEVER))),
    ];
    for upset in upsets {
        let mut rig = filled();
        upset(&mut rig);
        let steps = [929.5, 1.0, 59.0, 1.0].map(|seconds| {
            rig.run_for(seconds);
            (rig.warned().len(), rig.ended().len())
        });
        assert_eq!(steps, [(0, 0), (1, 0), (1, 0), (1, 1)]);
    }
}

#[test]
fn neither_protection_nor_a_withdrawn_order_leaves_the_job_unwarned() {
    let mut rig = filled();
    rig.run_for(940.0);
    assert!(rig.engine.protect(rig.now, FILLER, 0, Some(NEVER)));
    rig.run_for(1.0);
    assert_eq!(rig.engine.preemptor_of(FILLER), Some((FILLER, true)));
    rig.engine.evict(rig.now, FILLER, Eviction { force: true, ..Eviction::default() }).unwrap();
    rig.run_for(1.0);
    assert!(rig.engine.withdraw_eviction(rig.now, FILLER));
    rig.run_for(1.0);
    assert_eq!(rig.engine.preemptor_of(FILLER), Some((FILLER, true)));
}

#[test]
fn a_late_warning_does_not_put_the_end_past_the_limit() {
    let mut rig = filled();
    rig.now = 980.0;
    rig.run_for(11.0);
    assert_eq!((rig.warned(), rig.ended()), (vec![FILLER.0], vec![FILLER.0]));
}

#[test]
fn a_job_that_is_given_more_time_is_not_ended_for_the_cut() {
    let mut rig = filled();
    rig.run_for(940.0);
    rig.engine.handle_cut(rig.now, FILLER, false);
    rig.run_for(55.0);
    assert!(rig.actions.iter().any(|it| matches!(it, Action::Reprieve { job: FILLER, .. })));
    assert!(rig.ended().is_empty());
}
