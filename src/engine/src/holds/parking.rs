// SPDX-License-Identifier: LGPL-3.0-only

//! Which standby jobs are parked. One that must be held stays so until a pass finds room for it, so
//! that what a plan costs does not grow with the backlog.

use crate::model::job_id::JobId;
use crate::scheduler::List;
use crate::state::JobSet;
use std::collections::BTreeSet;

/// Past so many pending standby jobs that idle cores could not take, another is parked as it
/// arrives, which costs nothing. It is Fluxion's usual queue depth.
const MOST_LOOSE: usize = 32;

#[derive(Debug, Default)]
pub struct Parking {
    parked: JobSet,
    /// The lists in which any has been, since none was.
    parked_in: BTreeSet<List>,
    /// The standby jobs that the scheduler can see.
    loose: JobSet,
}

impl Parking {
    pub fn parked(&self) -> &JobSet {
        &self.parked
    }

    pub fn loose(&self) -> &JobSet {
        &self.loose
    }

    pub fn forget(&mut self, id: JobId) {
        _ = self.parked.swap_remove(&id) || self.loose.swap_remove(&id);
        if self.parked.is_empty() {
            self.parked_in.clear();
        }
    }

    /// Whether a job that is in nobody's way stays parked, or is to join those that are. Idle cores
    /// have `room` for so many jobs like it.
    pub fn keeps(&self, id: JobId, list: &List, room: impl FnOnce() -> usize) -> bool {
        let is_deep =
            || self.loose.len().checked_sub(MOST_LOOSE).is_some_and(|over| over >= room());
        self.parked.contains(&id)
            || (!self.loose.contains(&id) && (self.parked_in.contains(list) || is_deep()))
    }

    pub fn park(&mut self, id: JobId, list: &List) {
        self.loose.swap_remove(&id);
        self.parked.insert(id);
        if !self.parked_in.contains(list) {
            self.parked_in.insert(list.clone());
        }
    }

    pub fn let_go(&mut self, id: JobId) {
        self.forget(id);
        self.loose.insert(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_that_idle_cores_could_not_take_is_parked_as_it_arrives() {
        for (room, loose) in [(0, MOST_LOOSE), (8, MOST_LOOSE + 8), (100, 100)] {
            let (mut parking, list) = (Parking::default(), List::default());
            for id in (0..100).map(JobId) {
                if parking.keeps(id, &list, || room) {
                    parking.park(id, &list)
                } else {
                    parking.let_go(id)
                }
            }
            assert_eq!((parking.loose().len(), parking.parked().len()), (loose, 100 - loose));
        }
    }
}
