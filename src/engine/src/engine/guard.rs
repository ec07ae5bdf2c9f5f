//! What the plans of a pass need guarding from: who must be lifted, and who is a rival.

use super::Engine;
use super::claim::HELD;
use super::jobs::{Job, Place, Stage};
use super::pass::Pass;
use crate::cluster::{Cluster, NodeSet};
use crate::model::constraint::Constraint;
use crate::model::job_id::JobId;
use crate::model::request::Shape;
use crate::model::resources;
use crate::survey::Policy;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What the plans of one lane need.
#[derive(Debug, Default)]
pub(super) struct Guard {
    /// The nodes of their placements, and those that they may be left in exchange.
    nodes: FixedBitSet,
    /// The first and last of the jobs with plans.
    first: Option<Place>,
    pub last: Option<Place>,
    /// The lifted jobs in order, and their new priorities.
    pub lifted: Vec<(Place, u32)>,
    /// Jobs have been or will be ended, so even normal jobs must be kept off.
    costly: bool,
    /// Later jobs of the lane could slip in.
    pub leaky: bool,
    /// Not every job with a plan could be lifted.
    pub obstructed: bool,
}

/// The nodes that rivals could use. Any user can submit thousands of distinct or huge constraints,
/// so only a few small ones are worked out in a pass.
#[derive(Debug, Default)]
pub(super) struct RivalNodes(FxHashMap<Constraint, NodeSet>);

impl RivalNodes {
    const MOST_CONSTRAINTS: usize = 32;
    const MOST_TERMS: u64 = 64;

    /// None if the job must be taken to want every node.
    fn of(&mut self, constraint: &Constraint, cluster: &mut Cluster) -> Option<NodeSet> {
        constraint.terms_within(Self::MOST_TERMS)?;
        if self.0.len() < Self::MOST_CONSTRAINTS && !self.0.contains_key(constraint) {
            self.0.insert(constraint.clone(), cluster.matching(constraint).nodes);
        }
        self.0.get(constraint).cloned()
    }
}

impl Engine {
    pub(super) fn guards(&self, pass: &Pass) -> BTreeMap<Arc<str>, Guard> {
        let scheduler = &self.survey.scheduler;
        let mut plans = self.plans.iter();
        let costly =
            plans.any(|(id, plan)| !plan.victims.is_empty() || self.jobs[id].failed_plans > 0);
        let mut guards: BTreeMap<Arc<str>, Guard> = BTreeMap::new();
        for (id, plan) in &self.plans {
            let job = &self.jobs[id];
            let lane = scheduler.lane(&job.facts.queue);
            let backfills = scheduler.policy_of(&lane) == Policy::Backfill;
            let guard = guards.entry(lane).or_default();
            guard.nodes.extend(plan.placement.iter().map(|share| share.rank as usize));
            guard.costly = costly;
            // A job that a limit holds back is in no line, so any other could start first.
            guard.leaky |= job.stage != Stage::Sched || (backfills && !self.freed_at_once(*id));
            let place = if job.stage == Stage::Sched { job.place() } else { (Reverse(HELD), *id) };
            guard.first = Some(guard.first.map_or(place, |first| first.min(place)));
            guard.last = guard.last.max(Some(place));
        }
        for (name, guard) in &mut guards {
            let served = pass.served.iter().filter(|kind| kind.waiter.lane == *name);
            served.for_each(|kind| guard.nodes.union_with(&kind.paid_for));
            let front = pass.lanes.get(name).map_or(&[][..], |lane| &lane.front);
            let in_line = front.iter().filter_map(|id| self.jobs.get(id));
            let mut front: Vec<Place> =
                in_line.filter(|job| job.is_in_line()).map(Job::place).collect();
            let planned = front.iter().rposition(|place| self.plans.contains_key(&place.1));
            front.truncate(planned.map_or(0, |last| last + 1));
            guard.lifted = self.lifts(name, &front).unwrap_or_default();
            guard.obstructed = guard.lifted.last().map(|lifted| lifted.0) != guard.last;
            guard.leaky |= guard.obstructed && scheduler.policy_of(name) == Policy::Backfill;
            guard.leaky |= pass.lanes.get(name).is_some_and(|lane| lane.has_gap);
        }
        guards
    }

    /// Whether all that the only plan needs comes back in one piece, leaving no gap to fill.
    fn freed_at_once(&self, waiter: JobId) -> bool {
        let plan = &self.plans[&waiter];
        let [victim] = plan.victims[..] else { return false };
        let running = self.tenants.get(&victim).map(|tenant| &tenant.shares);
        let Some(shares) = running.or(self.leavers.get(&victim).map(|job| &job.shares)) else {
            return false;
        };
        // Housekeeping may give a wide job's nodes back one by one.
        self.plans.len() == 1
            && matches!(plan.placement[..], [only] if shares.len() == 1 && only.rank == shares[0].rank)
            && shares[0].amount.covers(resources::total(&plan.placement))
    }

    /// The least priorities that put `front` ahead of the lane's standby jobs and keep its
    /// order. None if priorities do not go that high.
    fn lifts(&self, lane: &Arc<str>, front: &[Place]) -> Option<Vec<(Place, u32)>> {
        let in_lane =
            |place: &&Place| self.survey.scheduler.lane(&self.jobs[&place.1].facts.queue) == *lane;
        let last = front.last()?;
        let mut next = self.waiting.backlog.range(..last).find(in_lane).copied();
        let mut lifted = Vec::with_capacity(front.len());
        for &place in front.iter().rev() {
            let (Reverse(own), id) = place;
            let priority = match next {
                Some((Reverse(behind), other)) => own.max(behind.checked_add((other < id).into())?),
                None => own,
            };
            next = Some((Reverse(priority), id));
            lifted.push((place, priority));
        }
        lifted.reverse();
        Some(lifted)
    }

    /// Whether a waiting job with no plan could take or block what a plan has been promised.
    pub(super) fn is_rival(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        if job.expedited {
            return false;
        }
        let scheduler = &self.survey.scheduler;
        let (lane, standby) = (scheduler.lane(&job.facts.queue), job.facts.is_standby());
        // flux-accounting has let it through, and would count it against the limit if it started.
        if standby && self.limits.reserved.contains_key(&job.association()) {
            return true;
        }
        let request = job.facts.request.as_deref().ok();
        let (slack, open_nodes) = self.claims.slack;
        let could_fit = request.is_none_or(|request| {
            let shape = request.shape;
            slack.covers(shape.each().times(shape.count()))
                && (matches!(shape, Shape::Slots { .. }) || shape.count() <= open_nodes)
        });
        let nodes = request
            .and_then(|request| self.claims.rival_nodes.of(&request.constraint, &mut self.cluster));
        self.claims.guards.iter().any(|(name, guard)| {
            let ahead = guard.last.is_some_and(|last| job.place() < last);
            let own_lane = *name == lane;
            if own_lane && standby && ahead && guard.obstructed {
                return true;
            }
            let outranked =
                guard.first.is_some_and(|first| first < job.place() || first.0.0 == HELD);
            // In another backfilling lane, even a job that does not fit can reserve the nodes.
            let threat = match own_lane {
                true => guard.leaky && could_fit,
                false => could_fit || scheduler.policy_of(&lane) == Policy::Backfill,
            };
            (standby || (guard.costly && outranked))
                && threat
                && nodes.as_ref().is_none_or(|nodes| !nodes.is_disjoint(&guard.nodes))
        })
    }
}
