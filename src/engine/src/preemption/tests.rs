// SPDX-License-Identifier: LGPL-3.0-only

//! Plans, from an adopted proposal to actions.

use super::*;
use crate::planner::fixtures::*;

const PREEMPTOR: JobId = JobId(9);

/// Of three nodes, the preemptor is to have the two of its victims.
fn proceeding(grace: f64) -> (Instance, Plans) {
    let (mut instance, mut plans) = (instance(3), Plans::default());
    instance.settings.grace = grace;
    (0..3).for_each(|rank| run(&mut instance.cluster, standby(rank.into(), 1), rank..rank + 1));
    submit(&mut instance.cluster, normal(PREEMPTOR.0, 2), 16);
    for change in
        [Change::Open(choice(&[0, 1], 0..2)), if grace > 0.0 { Change::Warn } else { Change::End }]
    {
        plans.adopt(&instance, at(1.0), PREEMPTOR, change);
    }
    (instance, plans)
}

fn told(instance: &Instance, plans: &mut Plans) -> Vec<(&'static str, u64)> {
    let actions = std::iter::from_fn(|| plans.next_action(instance, at(1.0)));
    let told = actions.filter_map(|action| match action {
        Action::Warn { job, .. } => Some(("warn", job.0)),
        Action::End { job, .. } => Some(("end", job.0)),
        Action::Reprieve { job, .. } => Some(("reprieve", job.0)),
        _ => None,
    });
    told.collect()
}

#[test]
fn closing_a_plan_reprieves_those_that_were_warned() {
    let (instance, mut plans) = proceeding(5.0);
    assert_eq!(told(&instance, &mut plans), [("warn", 0), ("warn", 1)]);
    plans.close(at(1.0), PREEMPTOR, Outcome::Left);
    plans.reprieve_spare(&instance, at(1.0));
    assert_eq!(told(&instance, &mut plans), [("reprieve", 0), ("reprieve", 1)]);
}

#[test]
fn with_no_grace_the_victims_are_ended_at_once() {
    let (instance, mut plans) = proceeding(0.0);
    assert_eq!(told(&instance, &mut plans), [("end", 0), ("end", 1)]);
    assert_eq!(plans.get(PREEMPTOR).unwrap().step(), Step::Freeing);
}

#[test]
fn a_job_that_ends_at_the_last_moment_halts_the_kills() {
    let (mut instance, mut plans) = proceeding(0.0);
    plans.job_stopping(&instance, at(1.0), JobId(2));
    instance.cluster.stop(at(1.0), JobId(2), None);
    assert_eq!(told(&instance, &mut plans), []);
    assert!(plans.take_news().is_urgent);
}

#[test]
fn a_plan_that_another_replaces_is_closed_first() {
    let (instance, mut plans) = proceeding(5.0);
    plans.adopt(&instance, at(1.0), PREEMPTOR, Change::Open(choice(&[1, 2], 1..3)));
    plans.adopt(&instance, at(1.0), PREEMPTOR, Change::Warn);
    let events = std::iter::from_fn(|| plans.next_action(&instance, at(1.0)));
    let events = events.filter_map(|action| match action {
        Action::Record(record) => match record.event {
            Event::Decision { .. } => Some("decision"),
            Event::Outcome { .. } => Some("outcome"),
            _ => None,
        },
        _ => None,
    });
    assert_eq!(Vec::from_iter(events), ["decision", "outcome", "decision"]);
}
