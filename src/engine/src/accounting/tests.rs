// SPDX-License-Identifier: LGPL-3.0-only

//! One association that may run one job, and does.

use super::*;
use crate::action::Action;
use crate::job::JobFacts;
use crate::planner::fixtures::*;
use serde_json::json;

/// Job 1 runs, and accounting holds the standby job 2 and the normal jobs 3 and 4.
fn at_the_limit() -> (Instance, Limits, BTreeMap<JobId, Vec<String>>) {
    let (mut instance, mut limits) = (instance(2), Limits::default());
    let banked = |facts| JobFacts { bank: "b".into(), ..facts };
    run(&mut instance.cluster, banked(standby(1, 1)), 0..1);
    for facts in [standby(2, 1), normal(3, 1), normal(4, 1)] {
        let id = facts.id;
        instance.cluster.jobs.set_facts(banked(facts));
        instance.cluster.jobs.enter_depend(at(0.0), id);
        limits.observe(&instance, &instance.cluster.jobs[id]);
    }
    let held = json!({"deps": [LIFTABLE[0]]});
    let answer = json!({"queues": {}, "mf_priority_map": [{"userid": 0, "banks": [{
        "bank_name": "b", "max_run_jobs": 1, "cur_run_jobs": 1, "max_nodes": 9, "cur_nodes": 1,
        "max_cores": 99, "cur_cores": 4, "queue_usage": {}, "held_jobs": {"2": held, "3": held, "4": held},
    }]}]});
    let due = limits.take_due(&instance, at(0.0), std::iter::empty());
    limits.begin_survey(true);
    let (dependencies, _) = limits.take_survey(
        at(0.0),
        LimitSurvey {
            accounting: Some(Accounting::parse(&answer.to_string())),
            dependencies: due.into_iter().map(|id| (id, vec![LIFTABLE[0].into()])).collect(),
        },
    );
    (instance, limits, dependencies)
}

#[test]
fn the_first_normal_job_has_first_call() {
    let (instance, mut limits, dependencies) = at_the_limit();
    let behind = Limit::Beyond(Some(Reason::Behind { job: Some(JobId(3)) }));
    let expected = [(JobId(3), Limit::Exceeded([1, 0, 0, 0, 0])), (JobId(4), behind)];
    assert_eq!(limits.judge(&instance, dependencies), expected);
}

#[test]
fn an_answer_is_not_used_once_the_usage_has_changed() {
    let (instance, mut limits, dependencies) = at_the_limit();
    limits.note_usage_change(&instance.cluster.jobs[JobId(1)]);
    assert_eq!(limits.judge(&instance, dependencies)[0].1, Limit::Unknown);
    assert_eq!(limits.next_check(&instance), Instant::EPOCH);
}

#[test]
fn every_other_held_job_is_gated_for_as_long_as_the_plan_lasts() {
    let ((instance, limits, _), mut gates) = (at_the_limit(), Gates::default());
    assert!(gates.review(
        &instance,
        at(1.0),
        &limits,
        &[((0, "b".into()), JobId(3))].into(),
        &JobSet::default()
    ));
    assert_eq!([2, 3, 4].map(|id| gates.is_gated(JobId(id))), [true, false, true]);
    assert!(!gates.review(&instance, at(2.0), &limits, &BTreeMap::new(), &JobSet::default()));
    let actions = std::iter::from_fn(|| gates.next_action());
    assert_eq!(actions.filter(|action| matches!(action, Action::Ungate { .. })).count(), 2);
}

/// Accounting has let the gated job 7 go. It has room for one job, which the standby job 6 may take.
#[test]
fn only_a_standby_jobs_gate_waits_for_a_job_that_is_parked() {
    let table = [
        (normal(7, 1), vec![JobId(6)], true),
        (normal(7, 1), vec![], false),
        (standby(7, 1), vec![], true),
    ];
    for (gated, loose, stays_gated) in table {
        let (mut instance, mut limits, mut gates) =
            (instance(2), Limits::default(), Gates::default());
        let banked = |facts| JobFacts { bank: "b".into(), ..facts };
        submit(&mut instance.cluster, banked(standby(6, 1)), 16);
        instance.cluster.jobs.set_facts(banked(gated));
        instance.cluster.jobs.enter_depend(at(0.0), JobId(7));
        gates.recover(JobId(7), "killbot-gate".into());
        let answer = json!({"queues": {}, "mf_priority_map": [{"userid": 0, "banks": [{
            "bank_name": "b", "max_run_jobs": 1, "cur_run_jobs": 0, "max_nodes": 9, "cur_nodes": 0,
            "max_cores": 99, "cur_cores": 0, "queue_usage": {}, "held_jobs": {},
        }]}]});
        limits.begin_survey(true);
        let accounting = Some(Accounting::parse(&answer.to_string()));
        limits.take_survey(at(0.0), LimitSurvey { accounting, ..LimitSurvey::default() });
        gates.review(&instance, at(1.0), &limits, &BTreeMap::new(), &JobSet::from_iter(loose));
        assert_eq!(gates.is_gated(JobId(7)), stays_gated);
    }
}
