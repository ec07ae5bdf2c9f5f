//! Rule 7: lifts and holds, which see that freed resources reach the job they were freed for.
//!
//! They are worked out whole at the end of each pass, and only the differences are issued.

use super::Engine;
use super::jobs::{Job, JobMap, JobSet, Rank, Stage};
use super::pass::Pass;
use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::request::Shape;
use crate::model::resources::{self, Amount};
use crate::settings::Handler;
use crate::survey::Policy;
use fixedbitset::FixedBitSet;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const HELD: u32 = 0;

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// The priority that each lifted or held job should have.
    wanted: JobMap<u32>,
    /// Jobs whose priority may differ from that.
    changed: BTreeSet<Change>,
    /// By lane; they also judge jobs that arrive between passes.
    guards: BTreeMap<Arc<str>, Guard>,
    /// All that is free or coming, and on how many nodes. A larger job is no rival.
    slack: (Amount, u32),
}

/// The scheduler may run between any two changes. In this order, no job is ever ahead of one
/// that it passes neither before nor after them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Hold(Reverse<Rank>),
    Raise(Rank),
    Lower(Reverse<Rank>),
}

/// What the plans of one lane need.
#[derive(Debug, Default)]
struct Guard {
    /// The nodes of their placements.
    nodes: FixedBitSet,
    /// The first and last of the jobs with plans.
    first: Option<Rank>,
    last: Option<Rank>,
    /// The lifted jobs in order, and their new priorities.
    lifted: Vec<(Rank, u32)>,
    /// Jobs have been or will be ended, so even normal jobs must be kept off.
    costly: bool,
    /// Later jobs of the lane could slip in.
    leaky: bool,
    /// Not every job with a plan could be lifted.
    obstructed: bool,
}

impl Claims {
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn forget(&mut self, id: JobId) {
        self.wanted.swap_remove(&id);
    }

    /// How many jobs are lifted, and how many held.
    pub fn count(&self) -> (usize, usize) {
        let held = self.wanted.values().filter(|&&priority| priority == HELD).count();
        (self.wanted.len() - held, held)
    }

    pub fn holds(&self, id: JobId) -> bool {
        self.wanted.get(&id) == Some(&HELD)
    }
}

impl Engine {
    pub(super) fn next_claim_change(&mut self) -> Option<Action> {
        while let Some(change) = self.claims.changed.pop_first() {
            let (Change::Hold(Reverse((_, id)))
            | Change::Raise((_, id))
            | Change::Lower(Reverse((_, id)))) = change;
            match self.change_for(id) {
                Some(due) if due == change => {
                    let job = &mut self.jobs[&id];
                    job.imposed = self.claims.wanted.get(&id).copied();
                    let priority = job.imposed.unwrap_or(job.priority);
                    return Some(Action::SetPriority { job: id, priority });
                }
                other => self.claims.changed.extend(other),
            }
        }
        None
    }

    fn change_for(&self, id: JobId) -> Option<Change> {
        let (job, wanted) = (self.jobs.get(&id)?, self.claims.wanted.get(&id).copied());
        let (from, to) = (job.imposed.unwrap_or(job.priority), wanted.unwrap_or(job.priority));
        (job.imposed != wanted).then_some(match to {
            HELD => Change::Hold(Reverse((Reverse(from), id))),
            _ if to > from => Change::Raise((Reverse(to), id)),
            _ => Change::Lower(Reverse((Reverse(from), id))),
        })
    }

    fn queue_change(&mut self, id: JobId) {
        self.claims.changed.extend(self.change_for(id));
    }

    pub(super) fn release_claims(&mut self) {
        self.claims.guards.clear();
        std::mem::take(&mut self.claims.wanted).into_keys().for_each(|id| self.queue_change(id));
    }

    /// The lift or hold that a job should have, for a host that can apply it on the spot: a
    /// job that has just entered SCHED could otherwise start before the next poll.
    pub fn impose_now(&mut self, id: JobId) -> Option<u32> {
        let wanted = *self.claims.wanted.get(&id)?;
        self.jobs.get_mut(&id)?.imposed = Some(wanted);
        Some(wanted)
    }

    /// Judges a job that has just arrived, or whose own priority has changed.
    pub(super) fn reclaim(&mut self, id: JobId) {
        if self.claims.guards.is_empty() {
            return;
        }
        let job = &self.jobs[&id];
        let (rank, standby) = (job.rank(), job.facts.is_standby());
        let lane = self.survey.scheduler.lane(&job.facts.queue);
        if job.expedited {
            return self.want(id, None);
        }
        if !standby && self.join_lifted(&lane, rank) {
            return;
        }
        let overtakes = |guard: &Guard| {
            let least = guard.lifted.last().map(|&(rank, lift)| (Reverse(lift), rank.1));
            standby && least.or(guard.last).is_some_and(|last| rank < last)
        };
        let overtakes = self.claims.guards.get(&lane).is_some_and(overtakes);
        let held = overtakes || (!self.plans.contains_key(&id) && self.is_rival(id));
        self.want(id, held.then_some(HELD));
    }

    /// Lifts a job that was lifted or that outranks one that is, and those ahead of it as far as
    /// keeps the order. Returns false for any other job.
    fn join_lifted(&mut self, lane: &str, rank: Rank) -> bool {
        let Claims { guards, wanted, .. } = &mut self.claims;
        let Some(Guard { lifted, .. }) = guards.get_mut(lane) else { return false };
        let (Reverse(own), id) = rank;
        let former = lifted.iter().position(|other| other.0.1 == id).map(|at| lifted.remove(at).1);
        let at = lifted.partition_point(|other| other.0 < rank);
        if at == lifted.len() && former.is_none() {
            return false;
        }
        // Nor may it pass a job that yields to another lane's plan.
        if at > 0 && wanted.get(&lifted[at - 1].0.1) == Some(&HELD) {
            wanted.insert(id, HELD);
        }
        lifted.insert(at, (rank, own.max(former.unwrap_or(own))));
        let mut raised = Vec::new();
        for index in (0..=at).rev() {
            let ((_, job), priority) = lifted[index];
            let least = lifted
                .get(index + 1)
                .map_or(0, |&((_, next), behind)| behind.saturating_add((next < job).into()));
            if index < at && priority >= least {
                break;
            }
            lifted[index].1 = priority.max(least);
            raised.push((job, lifted[index].1));
        }
        for (job, priority) in raised {
            if let Some(own) =
                self.jobs.get(&job).filter(|job| job.is_in_line()).map(|job| job.priority)
                && !self.claims.holds(job)
            {
                self.want(job, (priority > own).then_some(priority));
            }
        }
        self.queue_change(id);
        true
    }

    fn want(&mut self, id: JobId, priority: Option<u32>) {
        match priority {
            Some(priority) => self.claims.wanted.insert(id, priority),
            None => self.claims.wanted.swap_remove(&id),
        };
        self.queue_change(id);
    }

    /// Returns whether any job is newly lifted or held.
    pub(super) fn stake_claims(&mut self, pass: &Pass) -> bool {
        let settings = &self.settings;
        if self.plans.is_empty() || settings.dry_run || settings.handler != Handler::Minkill {
            self.release_claims();
            return false;
        }
        self.claims.guards = self.guards(pass);
        self.claims.slack = self.cluster.usable().fold((Amount::ZERO, 0), |(sum, count), node| {
            let open = node.capacity - (node.running + node.stuck);
            (sum + open, count + u32::from(open != Amount::ZERO))
        });
        let lifted = self.claims.guards.values().flat_map(|guard| &guard.lifted);
        let mut wanted: JobMap<u32> = lifted.map(|&(rank, priority)| (rank.1, priority)).collect();
        wanted.retain(|id, priority| *priority != self.jobs[id].priority);
        let in_line = |id: &&JobId| self.jobs.get(*id).is_some_and(|job| job.is_in_line());
        wanted.extend(pass.yielding.iter().filter(in_line).map(|&id| (id, HELD)));

        let one_lane =
            self.survey.scheduler.queue_policies.is_none() || self.pace.queues == [Arc::default()];
        if !one_lane || self.claims.guards.values().any(|guard| guard.leaky || guard.obstructed) {
            let in_front: JobSet =
                pass.lanes.values().flat_map(|lane| &lane.front).copied().collect();
            let waiting = self.waiting.backlog.iter().chain(&self.waiting.contenders);
            let others: Vec<JobId> = waiting.map(|rank| rank.1).collect();
            self.work.set(self.work.get() + 4 * others.len());
            for id in others {
                let served = in_front.contains(&id) || self.plans.contains_key(&id);
                if !served && self.is_rival(id) {
                    wanted.insert(id, HELD);
                }
            }
        }
        let old = std::mem::replace(&mut self.claims.wanted, wanted);
        let wanted = &self.claims.wanted;
        let new = wanted.iter().filter(|new| old.get(new.0) != Some(new.1)).map(|new| *new.0);
        let mut changed: Vec<JobId> = new.collect();
        let any_new = !changed.is_empty();
        changed.extend(old.keys().filter(|id| !wanted.contains_key(*id)));
        changed.into_iter().for_each(|id| self.queue_change(id));
        any_new
    }

    fn guards(&self, pass: &Pass) -> BTreeMap<Arc<str>, Guard> {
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
            let rank = if job.stage == Stage::Sched { job.rank() } else { (Reverse(HELD), *id) };
            guard.first = Some(guard.first.map_or(rank, |first| first.min(rank)));
            guard.last = guard.last.max(Some(rank));
        }
        for (name, guard) in &mut guards {
            let front = pass.lanes.get(name).map_or(&[][..], |lane| &lane.front);
            let in_line = front.iter().filter_map(|id| self.jobs.get(id));
            let mut front: Vec<Rank> =
                in_line.filter(|job| job.is_in_line()).map(Job::rank).collect();
            let planned = front.iter().rposition(|rank| self.plans.contains_key(&rank.1));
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
    fn lifts(&self, lane: &Arc<str>, front: &[Rank]) -> Option<Vec<(Rank, u32)>> {
        let in_lane =
            |rank: &&Rank| self.survey.scheduler.lane(&self.jobs[&rank.1].facts.queue) == *lane;
        let last = front.last()?;
        let mut next = self.waiting.backlog.range(..last).find(in_lane).copied();
        let mut lifted = Vec::with_capacity(front.len());
        for &rank in front.iter().rev() {
            let (Reverse(own), id) = rank;
            let priority = match next {
                Some((Reverse(behind), other)) => own.max(behind.checked_add((other < id).into())?),
                None => own,
            };
            next = Some((Reverse(priority), id));
            lifted.push((rank, priority));
        }
        lifted.reverse();
        Some(lifted)
    }

    /// Whether a waiting job with no plan could take or block what a plan has been promised.
    fn is_rival(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        if job.expedited {
            return false;
        }
        let scheduler = &self.survey.scheduler;
        let (lane, standby) = (scheduler.lane(&job.facts.queue), job.facts.is_standby());
        let request = job.facts.request.as_deref().ok();
        let (slack, open_nodes) = self.claims.slack;
        let could_fit = request.is_none_or(|request| {
            let shape = request.shape;
            slack.covers(shape.each().times(shape.count()))
                && (matches!(shape, Shape::Slots { .. }) || shape.count() <= open_nodes)
        });
        let cluster = &mut self.cluster;
        self.claims.guards.iter().any(|(name, guard)| {
            let ahead = guard.last.is_some_and(|last| job.rank() < last);
            let own_lane = *name == lane;
            if own_lane && standby && ahead && guard.obstructed {
                return true;
            }
            let outranked =
                guard.first.is_some_and(|first| first < job.rank() || first.0.0 == HELD);
            // In another backfilling lane, even a job that does not fit can reserve the nodes.
            let threat = match own_lane {
                true => guard.leaky && could_fit,
                false => could_fit || scheduler.policy_of(&lane) == Policy::Backfill,
            };
            (standby || (guard.costly && outranked))
                && threat
                && request.is_none_or(|r| {
                    !cluster.matching(&r.constraint).nodes.is_disjoint(&guard.nodes)
                })
        })
    }
}
