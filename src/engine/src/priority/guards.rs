// SPDX-License-Identifier: LGPL-3.0-only

//! What the plans need guarding from: who must be lifted, and who is a rival.

use super::HELD;
use crate::model::constraint::Constraint;
use crate::model::job_id::JobId;
use crate::model::request::Shape;
use crate::model::resources::{self, Amount};
use crate::planner::{Choice, Instance, Proposals};
use crate::preemption::Plans;
use crate::scheduler::List;
use crate::state::{Association, Job, JobMap, JobSet, JobTable, NodeSet, Place, Stage};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Any user can submit thousands of distinct or huge constraints, so only a few small ones are
/// worked out. A job with another is taken to want every node.
const MOST_CONSTRAINTS: usize = 32;
const MOST_TERMS: u64 = 64;

/// What the plans of one list need.
#[derive(Debug, Default)]
struct Guard {
    /// The nodes of their placements, and those that they may be left in exchange.
    nodes: FixedBitSet,
    /// The first and last of the jobs with plans.
    first: Option<Place>,
    last: Option<Place>,
    /// The jobs that must be ahead of `best_standby`, in order, and the priorities that they need.
    lifted: JobMap<u32>,
    best_standby: Option<Place>,
    /// Later jobs of the list could slip in.
    is_leaky: bool,
    /// Not every job with a plan could be lifted.
    is_obstructed: bool,
}

impl Guard {
    /// Gives `front` the least priorities that put it ahead of the standby jobs and keep its order.
    fn lift(&mut self, mut front: Vec<Place>) {
        front.sort_unstable();
        let mut next = self.best_standby;
        let lifts = front.iter().rev().map(|&(Reverse(own), id)| {
            let priority = match next {
                Some((Reverse(behind), other)) => own.max(behind.checked_add((other < id).into())?),
                None => own,
            };
            next = Some((Reverse(priority), id));
            Some((id, priority))
        });
        self.lifted = lifts.collect::<Option<_>>().unwrap_or_default();
        self.lifted.reverse();
    }
}

#[derive(Debug, Default)]
pub struct Guards {
    lists: BTreeMap<List, Guard>,
    served: JobSet,
    yielding: JobSet,
    /// Jobs have been or will be ended, so even normal jobs must be kept off.
    is_costly: bool,
    /// All that is free or coming, and on how many nodes. A larger job is no rival.
    slack: (Amount, u32),
    limit_plans: BTreeMap<Association, JobId>,
    matches: FxHashMap<Constraint, NodeSet>,
}

impl Guards {
    pub fn new(instance: &Instance, plans: &Plans, pass: &Proposals) -> Self {
        let (jobs, scheduler) = (&instance.cluster.jobs, &instance.scheduler);
        let mut lists: BTreeMap<List, Guard> = BTreeMap::new();
        for plan in plans.all() {
            let job = &jobs[plan.preemptor];
            let list = instance.list_of(job);
            let leaves_no_gap = plans.all().len() == 1 && is_freed_at_once(jobs, &plan.choice);
            // A job that a limit holds back is in no list, so any other could start first.
            let is_leaky =
                job.stage != Stage::Sched || (scheduler.backfills(&list) && !leaves_no_gap);
            let place = if job.stage == Stage::Sched {
                job.place()
            } else {
                (Reverse(HELD), plan.preemptor)
            };
            let guard = lists.entry(list).or_default();
            guard.nodes.extend(resources::ranks(&plan.choice.placement));
            guard.is_leaky |= is_leaky;
            guard.first = Some(guard.first.map_or(place, |first| first.min(place)));
            guard.last = guard.last.max(Some(place));
        }
        for (list, guard) in &mut lists {
            let outcome = pass.lists.get(list);
            let front =
                outcome.iter().flat_map(|it| &it.front).filter(|&&id| plans.get(id).is_some());
            let last =
                front.map(|&id| &jobs[id]).filter(|job| job.is_pending()).map(Job::place).max();
            if let Some(last) = last {
                let is_in_list = |place: &Place| {
                    let job = &jobs[place.1];
                    instance.list_of(job) == *list
                        && !instance.cluster.survey().stopped_queues.contains(&job.facts.queue)
                };
                guard.best_standby = jobs
                    .pending()
                    .backlog()
                    .range(..last)
                    .copied()
                    .find(|place| instance.list_of(&jobs[place.1]) == *list);
                // This takes in the jobs that have come during the pass, which no lift may pass.
                guard.lift(
                    jobs.pending().normal().range(..=last).copied().filter(is_in_list).collect(),
                );
            }
            guard.is_obstructed = guard.lifted.is_empty() || last != guard.last;
            guard.is_leaky |= guard.is_obstructed && scheduler.backfills(list);
            if let Some(outcome) = outcome {
                guard.nodes.union_with(&outcome.paid_for);
                guard.is_leaky |= outcome.has_gap;
            }
        }
        let in_front = pass.lists.values().flat_map(|list| &list.front).copied();
        Self {
            lists,
            served: in_front.chain(plans.all().map(|plan| plan.preemptor)).collect(),
            yielding: pass.yielding.clone(),
            is_costly: plans.is_any_costly(),
            slack: pass.slack,
            limit_plans: plans.for_limits(instance),
            matches: FxHashMap::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// The jobs that it lifts or holds by name.
    pub fn named(&self) -> impl Iterator<Item = JobId> + '_ {
        self.lists.values().flat_map(|guard| guard.lifted.keys()).chain(&self.yielding).copied()
    }

    /// Whether any other job may have to be held.
    pub fn has_rivals(&self, instance: &Instance) -> bool {
        let is_anonymous =
            || instance.cluster.jobs.pending().queues().all(|queue| queue.is_empty());
        let has_others = !(instance.scheduler.has_one_list() || is_anonymous());
        self.lists.values().any(|guard| has_others || guard.is_leaky || guard.is_obstructed)
    }

    /// A job has come or moved. Returns the jobs whose lifts may have to change to keep the order.
    pub fn make_way_for(&mut self, instance: &Instance, job: &Job) -> Vec<JobId> {
        let (jobs, id) = (&instance.cluster.jobs, job.facts.id);
        let guard = self.lists.get_mut(&instance.list_of(job)).filter(|_| !job.is_in_backlog());
        let Some(guard) = guard else { return Vec::new() };
        let others =
            guard.lifted.keys().filter_map(|&other| jobs.get(other).filter(|_| other != id));
        let mut front: Vec<Place> = others.filter(|job| job.is_pending()).map(Job::place).collect();
        if !guard.lifted.contains_key(&id) && front.last().is_none_or(|&last| last < job.place()) {
            return Vec::new();
        }
        // Nor may it pass a job that yields to another list's plan.
        if front.iter().any(|ahead| *ahead < job.place() && self.yielding.contains(&ahead.1)) {
            self.yielding.insert(id);
        }
        front.push(job.place());
        guard.lift(front);
        guard.lifted.keys().copied().collect()
    }

    /// The lift or hold that a job should have.
    pub fn priority_for(&mut self, instance: &Instance, job: &Job) -> Option<u32> {
        if self.is_empty() || !job.is_pending() || job.expedited {
            return None;
        }
        let (id, list) = (job.facts.id, instance.list_of(job));
        match self.lists.get(&list).and_then(|guard| guard.lifted.get(&id)) {
            _ if self.yielding.contains(&id) => Some(HELD),
            Some(&lift) => (lift > job.priority).then_some(lift),
            None => {
                (!self.served.contains(&id) && self.is_rival(instance, job, &list)).then_some(HELD)
            }
        }
    }

    /// Whether a pending job with no plan could take or block what is set aside for one.
    fn is_rival(&mut self, instance: &Instance, job: &Job, list: &List) -> bool {
        let is_standby = job.facts.is_standby();
        // flux-accounting has let it through, and would count it against the limit if it started.
        if is_standby && self.limit_plans.contains_key(&job.association()) {
            return true;
        }
        let request = job.facts.request.as_deref().ok();
        let could_fit = request.is_none_or(|request| {
            let (shape, (slack, open_nodes)) = (request.shape, self.slack);
            slack.covers(shape.each().times(shape.count()))
                && (matches!(shape, Shape::Slots { .. }) || shape.count() <= open_nodes)
        });
        let nodes = request.and_then(|request| self.nodes_of(instance, &request.constraint));
        self.lists.iter().any(|(guarded, guard)| {
            let last_lifted = guard.lifted.last().map(|(&id, &lift)| (Reverse(lift), id));
            let last = last_lifted.filter(|_| !guard.is_obstructed).or(guard.last);
            if guarded == list && is_standby && Some(job.place()) < last {
                return true;
            }
            let is_outranked =
                guard.first.is_some_and(|first| first < job.place() || first.0.0 == HELD);
            // In another backfilling list, even a job that does not fit can reserve the nodes.
            let is_threat = match guarded == list {
                true => guard.is_leaky && could_fit,
                false => could_fit || instance.scheduler.backfills(list),
            };
            (is_standby || (self.is_costly && is_outranked))
                && is_threat
                && nodes.as_ref().is_none_or(|nodes| !nodes.is_disjoint(&guard.nodes))
        })
    }

    fn nodes_of(&mut self, instance: &Instance, constraint: &Constraint) -> Option<NodeSet> {
        constraint.terms_within(MOST_TERMS)?;
        if self.matches.len() < MOST_CONSTRAINTS && !self.matches.contains_key(constraint) {
            self.matches
                .insert(constraint.clone(), instance.cluster.nodes.matching(constraint).nodes);
        }
        self.matches.get(constraint).cloned()
    }
}

/// Whether all that a plan needs comes back in one piece, leaving no gap to fill.
fn is_freed_at_once(jobs: &JobTable, choice: &Choice) -> bool {
    let (&[victim], &[needed]) = (&choice.victims[..], &choice.placement[..]) else { return false };
    let shares = jobs
        .running(victim)
        .map(|job| &job.shares)
        .or(jobs.in_cleanup(victim).map(|job| &job.shares));
    // Housekeeping may give a wide job's nodes back one by one.
    matches!(shares.map(|shares| &shares[..]), Some([only]) if only.rank == needed.rank && only.amount.covers(needed.amount))
}
