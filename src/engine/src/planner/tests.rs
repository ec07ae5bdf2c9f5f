// SPDX-License-Identifier: LGPL-3.0-only

//! Whole passes, from an instance and a snapshot to proposals.

use super::fixtures::*;
use super::*;
use crate::search::Cheapest;

/// `plan` stands, and its victims are warned until now.
fn propose(instance: Instance, plan: Option<(u64, Rc<Choice>)>) -> Vec<(u64, Change)> {
    let mut snapshot = Snapshot { now: at(10.0), ..Snapshot::default() };
    snapshot.allowance =
        crate::policy::cap::RecentKills::default().allowance(&instance.settings, snapshot.now);
    if let Some((id, choice)) = plan {
        let warning = Warning { waiter: JobId(id), decided: 0.0, deadline: 10.0 };
        Rc::make_mut(&mut snapshot.warnings)
            .extend(choice.victims.iter().map(|&victim| (victim, warning)));
        let plan = PlanSnapshot {
            choice,
            decided: at(0.0),
            is_deferred: false,
            is_done: false,
            handover: None,
        };
        snapshot.plans.insert(JobId(id), plan);
    }
    let surveyed = Surveyed { queues: vec![Arc::default()], dependents: Vec::new() };
    let (mut pass, instance) = (begin(snapshot, surveyed, Rc::new(Cheapest)), Rc::new(instance));
    let proposals = std::iter::repeat_with(|| pass.resume(&instance)).flatten().next().unwrap();
    let changes = proposals.changes.into_iter().map(|it| (it.job.0, it.change));
    changes.filter(|(_, change)| *change != Change::Explain(None)).collect()
}

#[test]
fn one_victim_serves_two_jobs() {
    let mut instance = instance(2);
    run(&mut instance.cluster, standby(1, 2), 0..2);
    submit(&mut instance.cluster, normal(2, 1), 16);
    submit(&mut instance.cluster, normal(3, 1), 16);
    let expected = [
        (2, Change::Open(choice(&[1], 0..1))),
        (2, Change::End),
        (3, Change::Open(choice(&[], 1..2))),
    ];
    assert_eq!(propose(instance, None), expected);
}

#[test]
fn nothing_is_proposed_behind_a_job_that_cannot_be_served() {
    let mut instance = instance(2);
    run(&mut instance.cluster, normal(0, 1), 0..1);
    run(&mut instance.cluster, standby(1, 1), 1..2);
    submit(&mut instance.cluster, normal(2, 2), 16);
    submit(&mut instance.cluster, normal(3, 1), 16);
    let reasons = [(2, Reason::NoRoom), (3, Reason::Behind { job: Some(JobId(2)) })];
    assert_eq!(propose(instance, None), reasons.map(|(id, why)| (id, Change::Explain(Some(why)))));
}

#[test]
fn a_victim_that_is_no_longer_needed_is_spared_at_the_deadline() {
    let mut instance = instance(3);
    run(&mut instance.cluster, standby(0, 1), 0..1);
    run(&mut instance.cluster, standby(1, 1), 1..2);
    instance.cluster.jobs.checkpoint(at(5.0), JobId(1));
    submit(&mut instance.cluster, normal(2, 2), 16);
    let plan = (2, choice(&[0, 1], 0..2));
    let expected = [(2, Change::Keep(choice(&[1], 1..3))), (2, Change::End)];
    assert_eq!(propose(instance, Some(plan)), expected);
}
