// SPDX-License-Identifier: LGPL-3.0-only

//! What failed plans have taught about each pending job.

use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::Setbacks;
use crate::state::JobMap;

/// A rest lasts for at most eight times `plan-timeout`.
const MOST_DOUBLINGS: u8 = 3;

#[derive(Debug, Default)]
pub struct History {
    /// Each with how many of its plans have timed out while it had room, or before their turn.
    jobs: JobMap<(Setbacks, u8)>,
    any_awaits_change: bool,
}

impl History {
    pub fn all(&self) -> JobMap<Setbacks> {
        self.jobs.iter().map(|(&id, job)| (id, job.0)).collect()
    }

    pub fn has_futile_plans(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.0.futile_plans > 0)
    }

    pub fn has_stalled(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.1 > 0)
    }

    pub fn note_futile_plan(&mut self, id: JobId) {
        self.jobs.entry(id).or_default().0.futile_plans += 1;
    }

    /// A plan has timed out. Each holds other jobs, so each rest is twice the last. The first is
    /// waived if there `is_excuse`.
    pub fn note_stall(&mut self, now: Instant, id: JobId, timeout: Duration, is_excuse: bool) {
        let (setbacks, stalls) = self.jobs.entry(id).or_default();
        if !is_excuse || *stalls > 0 {
            setbacks.resting_until = now + timeout * f64::from(1 << *stalls);
            (setbacks.awaits_change, self.any_awaits_change) = (true, true);
        }
        *stalls = MOST_DOUBLINGS.min(*stalls + 1);
    }

    pub fn note_change(&mut self) {
        if std::mem::take(&mut self.any_awaits_change) {
            self.jobs.values_mut().for_each(|job| job.0.awaits_change = false);
        }
    }

    pub fn forget(&mut self, id: JobId) {
        self.jobs.swap_remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::at;

    #[test]
    fn rests_double_up_to_a_limit() {
        let mut history = History::default();
        let rests = [(); 5].map(|()| {
            history.note_stall(at(0.0), JobId(1), Duration::from_seconds(10.0), true);
            history.all()[0].resting_until.seconds()
        });
        assert_eq!(rests, [0.0, 20.0, 40.0, 80.0, 80.0]);
    }
}
