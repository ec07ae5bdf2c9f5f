// SPDX-License-Identifier: LGPL-3.0-only

//! Jobs that run with a time limit that was cut. Each is warned and ended just before it, even in a
//! pause, for Flux would otherwise end it with no warning and no requeue.

use super::Plans;
use super::orders::Orders;
use crate::job::Eviction;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::planner::Instance;
use crate::policy::timing::BEFORE_CUT_LIMIT;

#[derive(Debug)]
pub struct Cuts(pub(super) Orders);

impl Default for Cuts {
    fn default() -> Self {
        Self(Orders::of_limits())
    }
}

impl Plans {
    pub fn cuts(&self) -> &Orders {
        &self.cuts.0
    }

    pub fn set_cut(&mut self, instance: &Instance, now: Instant, id: JobId, is_cut: bool) {
        let (Cuts(cuts), jobs) = (&mut self.cuts, &instance.cluster.jobs);
        let deadline = jobs.running(id).filter(|_| is_cut).map(|it| it.expires - BEFORE_CUT_LIMIT);
        match deadline.and_then(Instant::finite_seconds) {
            Some(_) if cuts.is_told(id) => {}
            Some(deadline) => {
                let by = jobs[id].facts.user;
                cuts.add(instance, id, Eviction { by, deadline, force: true, reason: None });
            }
            // It has been given more time.
            None if !self.victims.is_ended(id) && cuts.remove(id).is_some() => {
                let is_warned = self.victims.notice(id).is_some_and(|it| it.is_by_order(id));
                if is_warned && !self.orders.is_told(id) {
                    self.victims.spare(now, id, &mut self.journal);
                }
            }
            None => {}
        }
    }
}
