// SPDX-License-Identifier: LGPL-3.0-only

//! A backlog as a replay goes: which extra jobs are due, and the idle time so far.

use super::idle::Idle;
use crate::backlog::Backlog;
use crate::workload::Job;

pub struct Supply {
    wanted: usize,
    until: f64,
    draws: Box<dyn Iterator<Item = Job>>,
    /// Extra jobs that wait now, requeued victims included.
    pub waiting: usize,
    counted_to: f64,
    pub idle: Idle,
}

impl Supply {
    pub fn new(backlog: &Backlog, seed: u64) -> Self {
        Self {
            wanted: backlog.jobs,
            until: backlog.until,
            draws: Box::new(backlog.draws(seed)),
            waiting: 0,
            counted_to: backlog.from,
            idle: Idle::default(),
        }
    }

    pub fn is_over(&self, now: f64) -> bool {
        now >= self.until
    }

    pub fn next_due(&mut self, now: f64) -> Option<Job> {
        let is_due = self.waiting < self.wanted && !self.is_over(now);
        is_due.then(|| self.draws.next())?.map(|job| Job { submit: now, ..job })
    }

    /// Seconds of the period up to `time` that have yet to be counted.
    pub fn uncounted(&self, time: f64) -> f64 {
        time.min(self.until) - self.counted_to
    }

    pub fn count(&mut self, cores: Idle, time: f64) {
        self.idle.add(cores, self.uncounted(time));
        self.counted_to = time.min(self.until);
    }
}
