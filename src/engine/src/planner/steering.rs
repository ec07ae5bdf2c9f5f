// SPDX-License-Identifier: LGPL-3.0-only

//! Whether it is safe to steer a job, or to cut its time limit. docs/architecture.md gives the dangers.

use super::gaps::Gap;
use super::{Detour, HoldsSnapshot, Instance, PendingLimits, Steering};
use crate::claims::Contender;
use crate::model::idset::IdSet;
use crate::model::job_id::JobId;
use crate::model::time::Duration;
use fixedbitset::FixedBitSet;

/// Each steered job costs two or three events, and cannot be moved to another queue meanwhile.
const MOST_AT_ONCE: usize = 32;
/// Keeps a constraint well within what the plugin reads back.
const MOST_RANGES: usize = 4096;

pub struct Steerer<'a> {
    holds: &'a HoldsSnapshot,
    limits: &'a PendingLimits,
    /// The nodes that jobs with no time limit could fill.
    exposed: FixedBitSet,
    count: usize,
    /// A job could be steered if flux-accounting were asked about it.
    pub wants_limits: bool,
}

impl<'a> Steerer<'a> {
    pub fn new(holds: &'a HoldsSnapshot, limits: &'a PendingLimits) -> Self {
        let (exposed, count) = (holds.exposed.clone(), holds.steered.len());
        Self { holds, limits, exposed, count, wants_limits: false }
    }

    /// The scheduler can see this job, or is about to.
    pub fn note_let_go(&mut self, job: &Contender) {
        if job.time_limit == Duration::FOREVER {
            self.exposed.union_with(&job.nodes);
        }
    }

    /// The nodes that a steered job could count on, whatever the others do.
    pub fn safe_nodes(&self, instance: &Instance, job: &Contender, avoid: &IdSet) -> FixedBitSet {
        let is_exposed =
            |rank| instance.scheduler.rejects_jobs_on_filled_nodes() && self.exposed.contains(rank);
        job.nodes.ones().filter(|&rank| !avoid.contains(rank as u32) && !is_exposed(rank)).collect()
    }

    /// How to steer a job, so that it keeps off `avoid` for `owner`. None if it may not be.
    pub fn steer(
        &mut self,
        instance: &Instance,
        job: &Contender,
        (avoid, owner): (&FixedBitSet, JobId),
        fits_on: impl Fn(FixedBitSet) -> bool,
    ) -> Option<Steering> {
        let fits_off = |ranks: &IdSet| fits_on(self.safe_nodes(instance, job, ranks));
        let present = self.holds.steered.get(&job.id());
        if let Some(Detour::Avoid(ranks)) = present
            && avoid.ones().all(|rank| ranks.contains(rank as u32))
            && fits_off(ranks)
        {
            let owner = self.holds.steered_for[&job.id()];
            return instance
                .settings
                .steer
                .then(|| Steering { detour: Detour::Avoid(ranks.clone()), owner });
        }
        let ranks = IdSet::from_iter(avoid.ones().map(|rank| rank as u32));
        let is_safe = instance.settings.steer
            && !matches!(present, Some(Detour::Cut(_)))
            && job.request.is_some()
            && self.count < MOST_AT_ONCE
            && ranks.ranges().len() <= MOST_RANGES
            && self.holds.steered_for.get(&job.id()) != Some(&owner)
            && fits_off(&ranks)
            && self.has_no_pending_limit(instance, job.id());
        self.count += usize::from(is_safe && present.is_none());
        is_safe.then_some(Steering { detour: Detour::Avoid(ranks), owner })
    }

    /// The time limit that a job has been given, and has yet to start with.
    pub fn present_cut(&self, id: JobId) -> Option<Gap> {
        let &Detour::Cut(limit) = self.holds.steered.get(&id)? else { return None };
        Some(Gap { limit, owner: self.holds.steered_for[&id] })
    }

    /// Whether a job's time limit may be cut for `owner`, which it then counts as being.
    pub fn cut(&mut self, instance: &Instance, job: &Contender, owner: JobId) -> bool {
        let is_safe = job.request.is_some()
            && self.count < MOST_AT_ONCE
            && !self.holds.steered.contains_key(&job.id())
            && self.holds.steered_for.get(&job.id()) != Some(&owner)
            && self.has_no_pending_limit(instance, job.id());
        self.count += usize::from(is_safe);
        is_safe
    }

    /// flux-accounting counts a pending job again at each update, and never forgets that. Only an
    /// answer from this pass's own survey will do, for a limit can be set at any time.
    fn has_no_pending_limit(&mut self, instance: &Instance, id: JobId) -> bool {
        let Some(job) = instance.cluster.jobs.get(id) else { return false };
        if job.facts.bank.is_empty() {
            return true;
        }
        let is_unlimited = self.limits.spare(&job.facts);
        self.wants_limits |= is_unlimited && !self.limits.is_fresh;
        is_unlimited && self.limits.is_fresh
    }
}
