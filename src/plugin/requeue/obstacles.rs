// SPDX-License-Identifier: LGPL-3.0-only

//! Requeues that wait for an obstacle to pass. Of those behind one obstacle, one tries it for all.

use killbot_engine::JobId;
use std::collections::BTreeMap;

/// Seconds between tries: a tenth of the obstacle's age, within these bounds.
const PAUSES: (f64, f64) = (1.0, 60.0);

/// A user, for limits are by user, and Flux's words.
pub type Obstacle = (Option<u32>, String);

#[derive(Debug)]
struct Line {
    jobs: Vec<JobId>,
    since: f64,
    next_try: f64,
    trying: Option<JobId>,
}

#[derive(Debug, Default)]
pub struct Obstacles(BTreeMap<Obstacle, Line>);

impl Obstacles {
    /// Takes what a job's try has met, if anything. Returns the jobs whose way that shows clear.
    pub fn note(&mut self, now: f64, job: JobId, met: Option<Obstacle>) -> Vec<JobId> {
        let mut freed = Vec::new();
        self.0.retain(|obstacle, line| {
            let is_passed = line.trying == Some(job) && Some(obstacle) != met.as_ref();
            if is_passed {
                freed.extend(line.jobs.iter().filter(|&&other| other != job));
            }
            !is_passed
        });
        if let Some(obstacle) = met {
            let line = self.0.entry(obstacle).or_insert(Line {
                jobs: Vec::new(),
                since: now,
                next_try: 0.0,
                trying: None,
            });
            if line.trying.take_if(|it| *it == job).is_none() {
                line.jobs.push(job);
            }
            line.next_try = now + ((now - line.since) / 10.0).clamp(PAUSES.0, PAUSES.1);
        }
        freed
    }

    pub fn due(&self) -> Option<f64> {
        self.0
            .values()
            .filter(|line| line.trying.is_none())
            .map(|line| line.next_try)
            .reduce(f64::min)
    }

    pub fn next_try(&mut self, now: f64) -> Option<JobId> {
        let line =
            self.0.values_mut().find(|line| line.trying.is_none() && line.next_try <= now)?;
        line.trying = line.jobs.first().copied();
        line.trying
    }

    pub fn cause_of(&self, job: JobId) -> Option<&str> {
        self.0
            .iter()
            .find(|(_, line)| line.jobs.contains(&job))
            .map(|((_, cause), _)| cause.as_str())
    }

    /// A job that is being tried stays until that try is noted.
    pub fn remove(&mut self, job: JobId) {
        let idle = self.0.values_mut().filter(|line| line.trying != Some(job));
        idle.for_each(|line| line.jobs.retain(|&other| other != job));
        self.0.retain(|_, line| !line.jobs.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_job_tries_for_all_and_frees_them_when_it_passes() {
        let (mut obstacles, closed) = (Obstacles::default(), Some((Some(7), "closed".to_owned())));
        (1..=3).for_each(|job| _ = obstacles.note(0.0, JobId(job), closed.clone()));
        assert_eq!(
            [0.5, 1.0, 1.0].map(|now| obstacles.next_try(now)),
            [None, Some(JobId(1)), None]
        );
        assert_eq!(obstacles.note(100.0, JobId(1), closed), []);
        assert_eq!(obstacles.due(), Some(110.0));
        assert_eq!(obstacles.next_try(110.0), Some(JobId(1)));
        [1, 2].into_iter().for_each(|job| obstacles.remove(JobId(job)));
        assert_eq!([1, 2].map(|job| obstacles.cause_of(JobId(job))), [Some("closed"), None]);
        assert_eq!(obstacles.note(110.0, JobId(1), None), [JobId(3)]);
        assert_eq!(obstacles.due(), None);
    }
}
