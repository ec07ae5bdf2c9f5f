// SPDX-License-Identifier: LGPL-3.0-only

//! The jobs that a pass has let go because they can start now, and those that then did not.
//!
//! The scheduler may know of something that we do not. A job that it leaves waiting is harmless
//! until other room comes free, and is then recalled. Each time it rests longer before its next try.

use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::Steering;
use crate::state::{JobMap, JobSet};

/// Jobs that were let go are not going to start, if none of them has for this long.
const TRIAL: Duration = Duration::from_seconds(1.0);
/// A job that is recalled this soon has had no chance.
const NO_CHANCE: Duration = Duration::from_seconds(0.1);
/// So many failed trials cost no rest, for a busy scheduler can be slow.
const FREE_FAILURES: i32 = 2;
const LONGEST_REST: Duration = Duration::from_seconds(30.0);

#[derive(Debug)]
struct Trial {
    since: Instant,
    steering: Option<Steering>,
}

#[derive(Debug, Default)]
pub struct Trials {
    trials: JobMap<Trial>,
    /// When one of them last left the queue. A slow scheduler may have yet to reach the others.
    moved: Instant,
    /// How often each job's trial has failed, and until when it rests.
    failures: JobMap<(i32, Instant)>,
}

impl Trials {
    pub fn is_empty(&self) -> bool {
        self.trials.is_empty()
    }

    pub fn includes(&self, id: JobId) -> bool {
        self.trials.contains_key(&id)
    }

    pub fn jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.trials.keys().copied()
    }

    pub fn steering_of(&self, id: JobId) -> Option<&Steering> {
        self.trials.get(&id)?.steering.as_ref()
    }

    /// Takes a pass's word for who may start. Returns the jobs to judge again.
    pub fn begin(&mut self, now: Instant, jobs: JobMap<Option<Steering>>) -> Vec<JobId> {
        let trial = |(id, steering)| {
            (id, Trial { since: self.trials.get(&id).map_or(now, |it| it.since), steering })
        };
        let trials = jobs.into_iter().map(trial).collect();
        let before = std::mem::replace(&mut self.trials, trials);
        let mut changed = Vec::from_iter(before.into_keys().filter(|&id| !self.includes(id)));
        changed.extend(self.jobs());
        changed
    }

    /// Ends the trials of the jobs that `picks`, and returns them.
    pub fn recall(&mut self, now: Instant, picks: impl Fn(JobId) -> bool) -> Vec<JobId> {
        let recalled = Vec::from_iter(self.jobs().filter(|&id| picks(id)));
        for id in &recalled {
            let trial = self.trials.swap_remove(id).expect("it was just listed");
            if trial.since.max(self.moved) + NO_CHANCE <= now {
                let (count, until) = self.failures.entry(*id).or_default();
                *count += 1;
                if *count > FREE_FAILURES {
                    *until = now + (TRIAL * 2f64.powi(*count - FREE_FAILURES)).min(LONGEST_REST);
                }
            }
        }
        recalled
    }

    pub fn forget(&mut self, now: Instant, id: JobId) {
        if self.trials.swap_remove(&id).is_some() {
            self.moved = now;
        }
        self.failures.swap_remove(&id);
    }

    pub fn refused(&self, now: Instant) -> JobSet {
        let failed = self.failures.iter().filter(|it| it.1.0 > FREE_FAILURES).map(|it| *it.0);
        self.trials
            .iter()
            .filter(|it| self.ends(it.1) <= now)
            .map(|it| *it.0)
            .chain(failed)
            .collect()
    }

    pub fn resting(&self, now: Instant) -> JobSet {
        self.failures.iter().filter(|it| it.1.1 > now).map(|it| *it.0).collect()
    }

    /// When a trial or a rest next ends.
    pub fn next_review(&self, after: Instant) -> Instant {
        let rests = self.failures.values().map(|it| it.1);
        let ends = self.trials.values().map(|it| self.ends(it)).chain(rests);
        ends.filter(|&time| time > after).min().unwrap_or(Instant::NEVER)
    }

    fn ends(&self, trial: &Trial) -> Instant {
        // One that has been refused stays so.
        let is_over = trial.since + TRIAL <= self.moved;
        if is_over { trial.since + TRIAL } else { trial.since.max(self.moved) + TRIAL }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::at;

    fn let_go(trials: &mut Trials, now: f64, jobs: &[u64]) {
        trials.begin(at(now), jobs.iter().map(|&id| (JobId(id), None)).collect());
    }

    #[test]
    fn a_slow_scheduler_refuses_no_job_while_it_is_starting_others() {
        let mut trials = Trials::default();
        let_go(&mut trials, 0.0, &[1, 2]);
        trials.forget(at(0.9), JobId(1));
        assert_eq!([1.0, 1.5, 2.0].map(|now| trials.refused(at(now)).len()), [0, 0, 1]);
    }

    #[test]
    fn a_job_that_keeps_failing_rests_for_longer_up_to_a_limit() {
        let mut trials = Trials::default();
        let rests = [0.0, 100.0, 200.0, 300.0, 400.0, 500.0, 600.0].map(|now| {
            let_go(&mut trials, now, &[1]);
            trials.recall(at(now + 1.0), |_| true);
            trials.next_review(at(now + 1.0)).finite_seconds().map(|time| time - now - 1.0)
        });
        assert_eq!(rests, [None, None, Some(2.0), Some(4.0), Some(8.0), Some(16.0), Some(30.0)]);
    }
}
