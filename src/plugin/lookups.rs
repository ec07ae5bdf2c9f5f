// SPDX-License-Identifier: LGPL-3.0-only

//! Which jobs must be looked up in Flux before the engine may decide anything.

use killbot_engine::JobId;
use std::collections::VecDeque;

/// It bounds the lookups that come before a pass.
const MOST_UNCONFIRMED: usize = 1024;
/// Seconds between looks at every pending job.
const SWEEP_PERIOD: f64 = 60.0;

#[derive(Debug, Default)]
pub struct Lookups {
    /// Jobs that are older than the load, or may have changed with no callback to say so.
    due: VecDeque<JobId>,
    /// Jobs that are taken to be in SCHED at the priority that was foreseen for them.
    unconfirmed: VecDeque<JobId>,
    swept_at: Option<f64>,
}

impl Lookups {
    pub fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    pub fn pop(&mut self) -> Option<JobId> {
        self.due.pop_front()
    }

    pub fn push(&mut self, id: JobId) {
        self.due.push_back(id);
    }

    pub fn push_first(&mut self, id: JobId) {
        self.due.push_front(id);
    }

    /// Puts a lookup off until a decision needs it. By then most jobs are no longer pending.
    pub fn defer(&mut self, id: JobId, is_pending: impl Fn(JobId) -> bool) {
        self.unconfirmed.push_back(id);
        if self.unconfirmed.len() > MOST_UNCONFIRMED {
            self.due.extend(self.unconfirmed.pop_front().filter(|&id| is_pending(id)));
        }
    }

    pub fn push_deferred(&mut self, is_pending: impl Fn(JobId) -> bool) {
        self.due.extend(self.unconfirmed.drain(..).filter(|&id| is_pending(id)));
    }

    /// Queues every pending job, once in a period. The first call only begins the period.
    pub fn sweep(&mut self, now: f64, pending: impl Iterator<Item = JobId>) {
        if now > *self.swept_at.get_or_insert(now) + SWEEP_PERIOD {
            self.due.extend(pending);
            self.swept_at = Some(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(lookups: &mut Lookups) -> Vec<u64> {
        std::iter::from_fn(|| lookups.pop()).map(|id| id.0).collect()
    }

    #[test]
    fn a_deferred_job_is_looked_up_once_and_only_if_still_pending() {
        let mut lookups = Lookups::default();
        (1..=3).for_each(|id| lookups.defer(JobId(id), |_| true));
        assert!(lookups.is_empty());
        lookups.push_deferred(|id| id.0 != 2);
        lookups.push_deferred(|_| true);
        lookups.push_first(JobId(9));
        assert_eq!(drain(&mut lookups), [9, 1, 3]);
    }

    #[test]
    fn the_oldest_are_looked_up_when_too_many_are_deferred() {
        let mut lookups = Lookups::default();
        (0..MOST_UNCONFIRMED as u64 + 3).for_each(|id| lookups.defer(JobId(id), |id| id.0 != 1));
        assert_eq!(drain(&mut lookups), [0, 2]);
    }

    #[test]
    fn a_sweep_comes_once_in_a_period() {
        let mut lookups = Lookups::default();
        for now in [1000, 1030, 1061, 1120, 1122] {
            lookups.sweep(now as f64, [JobId(now)].into_iter());
        }
        assert_eq!(drain(&mut lookups), [1061, 1122]);
    }
}
