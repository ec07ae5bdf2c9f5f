// SPDX-License-Identifier: LGPL-3.0-only

//! flux-core's own schedulers, which keep one list for all queues.

use super::{List, MOST_DEPTH, SchedulerModel};

/// sched-simple and sched-fifo: nothing passes a blocked job.
pub struct Simple {
    pub whole_nodes: bool,
}

/// sched-backfill: EASY, with a reservation that is only a time.
pub struct Backfill {
    pub whole_nodes: bool,
}

impl SchedulerModel for Simple {
    fn reservation_depth(&self, _: &List) -> usize {
        0
    }

    fn whole_nodes(&self) -> bool {
        self.whole_nodes
    }
}

impl SchedulerModel for Backfill {
    fn reservation_depth(&self, _: &List) -> usize {
        1
    }

    fn queue_depth(&self, _: &List) -> usize {
        MOST_DEPTH
    }

    fn sight(&self, _: &List) -> usize {
        usize::MAX
    }

    fn whole_nodes(&self) -> bool {
        self.whole_nodes
    }
}
