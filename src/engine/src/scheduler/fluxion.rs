// SPDX-License-Identifier: LGPL-3.0-only

//! Fluxion, which keeps a list for each queue, with no order between them.

use super::{List, MOST_DEPTH, SchedulerModel, USUAL_DEPTH};
use crate::survey::{Policy, Scheduler, SchedulerDetails};
use std::sync::Arc;

pub struct Fluxion(pub Scheduler, pub SchedulerDetails);

impl SchedulerModel for Fluxion {
    fn list_of(&self, queue: &Arc<str>) -> List {
        List(self.1.parents.get(queue).unwrap_or(queue).clone())
    }

    fn reservation_depth(&self, list: &List) -> usize {
        if let Some(depths) = self.1.depths.get(&list.0) {
            return depths.reservations;
        }
        match self.0.policy_of(&list.0) {
            Policy::FirstCome => 0,
            Policy::Backfill if self.0.reserves_for_all => usize::MAX,
            Policy::Backfill => 1,
        }
    }

    fn queue_depth(&self, list: &List) -> usize {
        self.1.depths.get(&list.0).map_or(USUAL_DEPTH, |depths| depths.queue.clamp(1, MOST_DEPTH))
    }

    fn sight(&self, list: &List) -> usize {
        self.1.depths.get(&list.0).map_or(USUAL_DEPTH, |depths| depths.queue)
    }

    fn rejects_jobs_on_filled_nodes(&self) -> bool {
        true
    }

    fn reserves_nodes(&self) -> bool {
        true
    }

    fn whole_nodes(&self) -> bool {
        self.0.whole_nodes
    }

    /// Under any policy, a queue can sleep through the end of another queue's jobs.
    fn needs_nudges(&self) -> bool {
        true
    }
}
