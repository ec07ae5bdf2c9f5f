// SPDX-License-Identifier: LGPL-3.0-only

//! Whole passes, from an instance and a snapshot to proposals.

use super::fixtures::*;
use super::*;
use crate::claims::{Contender, OpenTo};
use crate::policy::cap::RecentKills;
use crate::search::Cheapest;

fn pass(instance: Instance, mut snapshot: Snapshot) -> Proposals {
    snapshot.allowance = RecentKills::default().allowance(&instance.settings, snapshot.now);
    let surveyed = Surveyed { queues: vec![Arc::default()], dependents: Vec::new() };
    let (mut pass, instance) = (begin(snapshot, surveyed, Rc::new(Cheapest)), Rc::new(instance));
    std::iter::repeat_with(|| pass.resume(&instance)).flatten().next().unwrap()
}

/// `plan` stands, and its victims are warned until now.
fn propose(instance: Instance, plan: Option<(u64, Rc<Choice>)>) -> Vec<(u64, Change)> {
    let mut snapshot = Snapshot { now: at(10.0), ..Snapshot::default() };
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
    let changes = pass(instance, snapshot).changes.into_iter().map(|it| (it.job.0, it.change));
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

/// Job 9 waits, and standby jobs are parked.
fn with_backlog(instance: &Instance) -> HoldsSnapshot {
    let job = &instance.cluster.jobs[JobId(9)];
    let nodes = FixedBitSet::from_iter(0..instance.cluster.nodes.len()).into();
    let waiting = vec![Claim::new(Contender::new(job, instance.list_of(job), nodes))];
    HoldsSnapshot { any_parked: true, waiting, ..HoldsSnapshot::default() }
}

/// Rank 0 is idle, and a job runs on each of ranks 1 and 2. A job that needs two nodes waits.
#[test]
fn a_waiting_job_claims_the_room_that_is_free_soonest() {
    let (never, keeps) = (f64::INFINITY, OpenTo::Peers);
    // Each running job's `preemptible-after` and time limit, and the grace.
    let table = [
        ("the first time limit", [(never, 300.0), (never, 200.0)], 0.0, ([0, 2], 200.0, keeps)),
        ("a promise", [(100.0, 300.0), (never, 200.0)], 0.0, ([0, 1], 100.0, keeps)),
        ("a limit before a promise", [(250.0, 300.0), (never, 200.0)], 0.0, ([0, 2], 200.0, keeps)),
        ("no time limits", [(never, never), (never, never)], 0.0, ([0, 1], never, keeps)),
        ("a grace", [(never, 300.0), (0.0, 200.0)], 5.0, ([0, 2], 15.0, OpenTo::JobsGoneInTime)),
        ("a kill", [(never, 300.0), (0.0, 200.0)], 0.0, ([0, 2], 10.0, OpenTo::Nobody)),
    ];
    for (case, running, grace, (ranks, from, open_to)) in table {
        let mut instance = instance(3);
        instance.settings.grace = grace;
        for (rank, (class, limit)) in (1..).zip(running) {
            let time_limit = limit.is_finite().then_some(limit);
            let facts = JobFacts { class, time_limit, ..normal(rank.into(), 1) };
            run(&mut instance.cluster, facts, rank..rank + 1);
        }
        submit(&mut instance.cluster, normal(9, 2), 16);
        let holds = with_backlog(&instance);
        let snapshot = Snapshot { now: at(10.0), holds, ..Snapshot::default() };
        let [claim] = &pass(instance, snapshot).verdicts.claims[..] else { panic!("{case}") };
        let claimed = Vec::from_iter(claim.room.as_ref().unwrap().ranks.ones());
        assert_eq!(
            (claimed, claim.from, claim.open_to),
            (ranks.into(), at(from), open_to),
            "{case}"
        );
    }
}

#[test]
fn a_job_that_needs_a_node_that_is_down_claims_nothing() {
    let mut instance = instance(2);
    instance
        .cluster
        .set_survey(crate::Survey { unusable: "1".parse().unwrap(), ..Default::default() });
    submit(&mut instance.cluster, normal(9, 2), 16);
    let holds = with_backlog(&instance);
    let claims =
        pass(instance, Snapshot { now: at(10.0), holds, ..Snapshot::default() }).verdicts.claims;
    assert_eq!(Vec::from_iter(claims.iter().map(|it| it.room.is_some())), [false]);
}
