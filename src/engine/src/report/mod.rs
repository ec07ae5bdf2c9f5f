// SPDX-License-Identifier: LGPL-3.0-only

//! The answers to the plugin's services. Nothing here changes a decision.

pub mod pages;
mod shares;
pub mod status;
pub mod why;

use crate::accounting::Gates;
use crate::audit::Audit;
use crate::explanations::Explanations;
use crate::holds::Holds;
use crate::model::duration;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::planner::Instance;
use crate::preemption::Plans;
use crate::view::{Counters, Terms};

/// All that the answers are drawn from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub now: Instant,
    pub instance: &'a Instance,
    pub plans: &'a Plans,
    pub holds: &'a Holds,
    pub gates: &'a Gates,
    pub explanations: &'a Explanations,
    pub audit: &'a Audit,
    /// Why the last survey failed.
    pub doubt: Option<&'a str>,
}

impl Sources<'_> {
    pub fn counters(self) -> Counters {
        self.audit.add_to(self.plans.counters())
    }

    pub fn terms(self, id: JobId) -> Terms {
        let Some(job) = self.instance.cluster.jobs.get(id) else { return Terms::default() };
        let protected_until = Some(job.protected_until).filter(|&until| until > self.now);
        Terms {
            tier: job.precedence.tier,
            share: shares::terms_of(self.instance, job),
            preemptions: job.preemptions,
            protected_until: protected_until.map(|it| duration::to_number(it.seconds())),
            eviction: self.plans.orders().get(id),
            cut_at: self.plans.cuts().get(id).map(|it| it.deadline),
        }
    }
}
