// SPDX-License-Identifier: LGPL-3.0-only

//! Fluxion, which keeps a list for each queue, with no order between them.

use super::{List, SchedulerModel};
use crate::survey::{Policy, Scheduler};
use std::sync::Arc;

pub struct Fluxion(pub Scheduler);

impl SchedulerModel for Fluxion {
    fn list_of(&self, queue: &Arc<str>) -> List {
        List(queue.clone())
    }

    fn has_one_list(&self) -> bool {
        false
    }

    fn reservation_depth(&self, list: &List) -> usize {
        match self.0.policy_of(&list.0) {
            Policy::FirstCome => 0,
            Policy::Backfill if self.0.reserves_for_all => usize::MAX,
            Policy::Backfill => 1,
        }
    }

    fn reserves_nodes(&self) -> bool {
        true
    }

    fn whole_nodes(&self) -> bool {
        self.0.whole_nodes
    }

    fn needs_nudges(&self, list: &List) -> bool {
        self.backfills(list)
    }
}
