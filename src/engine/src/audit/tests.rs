// SPDX-License-Identifier: LGPL-3.0-only

//! Handovers, from the victims' stops to their verdicts.

use super::Verdict::{Diverted, Futile, Needless, Unknown, Useful};
use super::*;
use crate::job::JobFacts;
use crate::planner::fixtures::*;

const PREEMPTOR: u64 = 100_000;
const OTHER: u64 = PREEMPTOR + 1;
const DECISION: DecisionId = DecisionId { waiter: JobId(PREEMPTOR), decided: 0.0 };

/// Victim N runs on rank N. The last rank is idle.
struct Rig {
    instance: Instance,
    audit: Audit,
    now: Instant,
    housekeeping: Vec<Housekeeping>,
    has_victims_left: bool,
    surveys: usize,
}

impl Rig {
    fn new(victims: u32) -> Self {
        let mut instance = instance(victims + 1);
        instance.settings.plan_timeout = 60.0;
        for rank in 0..victims {
            run(&mut instance.cluster, standby(rank.into(), 1), rank..rank + 1);
        }
        let (audit, housekeeping) = Default::default();
        Self { instance, audit, now: at(0.0), housekeeping, has_victims_left: false, surveys: 0 }
    }

    /// With one victim, which is in CLEANUP.
    fn after_kill() -> Self {
        let mut rig = Self::new(1);
        rig.stop(0, true);
        rig
    }

    fn stop(&mut self, job: u64, is_kill: bool) {
        self.audit.victim_stopping(&self.instance, self.now, DECISION, JobId(job), is_kill);
        self.instance.cluster.stop(self.now, JobId(job), None);
    }

    fn retire(&mut self, job: u64) {
        self.instance.cluster.jobs.remove(JobId(job));
    }

    fn start(&mut self, facts: JobFacts, ranks: std::ops::Range<u32>) {
        let id = facts.id;
        run(&mut self.instance.cluster, facts, ranks);
        self.audit.job_started(&self.instance, id);
    }

    /// The verdicts that are given in this many seconds.
    fn run_for(&mut self, seconds: f64) -> Vec<(Verdict, Vec<u64>)> {
        let (end, mut verdicts) = (self.now + Duration::from_seconds(seconds), Vec::new());
        while self.audit.due().min(self.audit.survey_due()) <= end {
            self.now = self.now.max(self.audit.due().min(self.audit.survey_due()));
            let action =
                self.audit.next_action(&self.instance, self.now, |_| self.has_victims_left);
            if let Some(Action::Record(record)) = action {
                let Event::Verdict { verdict, jobs, .. } = record.event else { panic!() };
                verdicts.push((verdict, jobs.iter().map(|job| job.0).collect()));
            }
            if self.audit.survey_due() <= self.now && self.audit.begin_survey(self.now) {
                self.surveys += 1;
                self.audit.take_survey(self.now, &self.housekeeping);
            }
        }
        self.now = end;
        verdicts
    }

    /// Futile, diverted, needless and unjudged.
    fn counts(&self) -> [u64; 4] {
        let it = self.audit.add_to(Counters::default());
        [it.futile_kills, it.diverted_kills, it.needless_kills, it.unjudged_kills]
    }
}

#[test]
fn a_preemptor_that_takes_the_nodes_settles_it_at_once_and_with_no_survey() {
    let mut rig = Rig::after_kill();
    rig.retire(0);
    rig.start(normal(PREEMPTOR, 1), 0..1);
    assert_eq!(rig.run_for(0.0), [(Useful, vec![0])]);
    assert_eq!((rig.surveys, rig.audit.due(), rig.counts()), (0, Instant::NEVER, [0; 4]));
}

#[test]
fn the_verdict_follows_from_who_starts_and_where() {
    let (preemptor, other) = (|| normal(PREEMPTOR, 1), || normal(OTHER, 1));
    let cases = [
        (vec![], Futile, [1, 1, 0, 0]),
        (vec![(standby(OTHER, 1), 0)], Futile, [1, 1, 0, 0]),
        (vec![(other(), 1)], Futile, [1, 1, 0, 0]),
        (vec![(other(), 0)], Diverted, [0, 1, 0, 0]),
        (vec![(preemptor(), 1)], Needless, [0, 0, 1, 0]),
        (vec![(preemptor(), 1), (other(), 0)], Useful, [0; 4]),
    ];
    for (starts, verdict, counts) in cases {
        let mut rig = Rig::after_kill();
        assert_eq!((rig.run_for(30.0), rig.counts()), (vec![], [0, 0, 0, 1]));
        rig.retire(0);
        starts.into_iter().for_each(|(job, rank)| rig.start(job, rank..rank + 1));
        assert_eq!((rig.run_for(5.0), rig.counts()), (vec![(verdict, vec![0])], counts));
    }
}

#[test]
fn housekeeping_is_waited_for() {
    let mut rig = Rig::after_kill();
    rig.retire(0);
    rig.housekeeping.push(Housekeeping { job: JobId(0), since: 0.0, shares: shares(0..1) });
    assert_eq!((rig.run_for(30.0), rig.surveys), (vec![], 15));
    rig.housekeeping.clear();
    assert_eq!(rig.run_for(3.0), []);
    assert_eq!(rig.run_for(3.0), [(Futile, vec![0])]);
}

#[test]
fn a_survey_from_before_the_victim_was_inactive_proves_nothing() {
    let mut rig = Rig::after_kill();
    rig.audit.begin_survey(rig.now);
    rig.retire(0);
    rig.audit.next_action(&rig.instance, at(1.0), |_| false);
    rig.audit.take_survey(at(1.0), &[]);
    rig.housekeeping.push(Housekeeping { job: JobId(0), since: 0.0, shares: shares(0..1) });
    assert_eq!(rig.run_for(30.0), []);
}

#[test]
fn resources_that_never_return_are_waited_for_until_plan_timeout() {
    let mut rig = Rig::after_kill();
    assert_eq!(rig.run_for(59.5), []);
    assert_eq!(rig.run_for(0.5), [(Futile, vec![0])]);
}

#[test]
fn a_victim_that_stops_early_waits_for_the_rest_and_one_that_finishes_gets_no_verdict() {
    let mut rig = Rig::new(2);
    rig.has_victims_left = true;
    rig.stop(0, true);
    rig.retire(0);
    assert_eq!(rig.run_for(600.0), []);
    rig.stop(1, false);
    rig.has_victims_left = false;
    assert_eq!(rig.run_for(30.0), []);
    rig.retire(1);
    rig.start(normal(PREEMPTOR, 2), 0..2);
    assert_eq!(rig.run_for(0.0), [(Useful, vec![0])]);
}

#[test]
fn a_job_that_started_before_the_kill_is_no_heir() {
    let mut rig = Rig::new(2);
    rig.stop(0, true);
    rig.start(normal(OTHER, 2), 0..2);
    rig.stop(1, true);
    assert_eq!(rig.run_for(60.0), [(Diverted, vec![0]), (Futile, vec![1])]);
}

#[test]
fn a_kill_that_frees_an_allowance_is_useful_wherever_the_preemptor_starts() {
    let mut rig = Rig::new(1);
    rig.instance.cluster.jobs.set_facts(normal(PREEMPTOR, 1));
    rig.instance.cluster.jobs.enter_depend(rig.now, JobId(PREEMPTOR));
    rig.stop(0, true);
    rig.start(normal(PREEMPTOR, 1), 1..2);
    assert_eq!(rig.run_for(0.0), [(Useful, vec![0])]);
}

#[test]
fn what_is_not_settled_at_the_unload_is_unknown() {
    let mut rig = Rig::new(2);
    (0..2).for_each(|job| rig.stop(job, true));
    rig.start(normal(PREEMPTOR, 1), 0..1);
    rig.audit.give_up();
    assert_eq!(rig.run_for(0.0), [(Useful, vec![0]), (Unknown, vec![1])]);
}

#[test]
fn many_victims_are_judged_a_line_at_a_time() {
    let mut rig = Rig::new(30_000);
    (0..30_000).for_each(|job| rig.stop(job, true));
    let verdicts = rig.run_for(60.0);
    assert!(verdicts.iter().all(|(_, jobs)| jobs.len() <= VICTIMS_IN_LINE));
    assert_eq!(verdicts.iter().map(|(_, jobs)| jobs.len()).sum::<usize>(), 30_000);
    assert_eq!(rig.counts(), [30_000, 30_000, 0, 0]);
}
