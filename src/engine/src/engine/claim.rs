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
use std::collections::BTreeMap;
use std::sync::Arc;

const HELD: u32 = 0;

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// The priority that each lifted or held job should have.
    wanted: JobMap<u32>,
    /// Jobs whose priority may differ from that.
    changed: JobSet,
    /// By lane; they also judge jobs that arrive between passes.
    guards: BTreeMap<Arc<str>, Guard>,
    /// All that is free or coming, and on how many nodes. A larger job is no rival.
    slack: (Amount, u32),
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
        self.changed.swap_remove(&id);
    }

    pub fn release_all(&mut self) {
        self.changed.extend(self.wanted.drain(..).map(|(id, _)| id));
        self.guards.clear();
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
        while let Some(id) = self.claims.changed.pop() {
            let wanted = self.claims.wanted.get(&id).copied();
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            if std::mem::replace(&mut job.imposed, wanted) != wanted {
                return Some(Action::SetPriority {
                    job: id,
                    priority: wanted.unwrap_or(job.priority),
                });
            }
        }
        None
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
        let lifted = self.claims.guards.get(&lane).map_or(&[][..], |guard| &guard.lifted);
        let wanted = if job.expedited {
            None
        } else if let Some(&(_, priority)) = lifted.iter().find(|other| other.0.1 == id) {
            Some(priority.max(job.priority))
        } else if !standby && let Some(&(_, passed)) = lifted.iter().find(|other| rank < other.0) {
            // It outranks a lifted job, which must not pass it.
            Some(passed.saturating_add(1).max(job.priority))
        } else {
            let overtakes = |guard: &Guard| {
                let least = guard.lifted.last().map(|&(rank, lift)| (Reverse(lift), rank.1));
                standby && least.or(guard.last).is_some_and(|last| rank < last)
            };
            let overtakes = self.claims.guards.get(&lane).is_some_and(overtakes);
            (overtakes || (!self.plans.contains_key(&id) && self.is_rival(id))).then_some(HELD)
        };
        match wanted {
            Some(priority) => self.claims.wanted.insert(id, priority),
            None => self.claims.wanted.swap_remove(&id),
        };
        self.claims.changed.insert(id);
    }

    /// Returns whether any job is newly lifted or held.
    pub(super) fn stake_claims(&mut self, pass: &Pass) -> bool {
        let settings = &self.settings;
        if self.plans.is_empty() || settings.dry_run || settings.handler != Handler::Minkill {
            self.claims.release_all();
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
                if (!served || pass.spoilers.contains(&id)) && self.is_rival(id) {
                    wanted.insert(id, HELD);
                }
            }
        }
        let old = std::mem::replace(&mut self.claims.wanted, wanted);
        let Claims { wanted, changed, .. } = &mut self.claims;
        changed.extend(old.keys().filter(|id| !wanted.contains_key(*id)));
        let undone = changed.len();
        changed.extend(wanted.iter().filter(|new| old.get(new.0) != Some(new.1)).map(|new| *new.0));
        changed.len() > undone
    }

    fn guards(&self, pass: &Pass) -> BTreeMap<Arc<str>, Guard> {
        let scheduler = &self.survey.scheduler;
        let costly = self.plans.values().any(|plan| !plan.victims.is_empty());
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
                in_line.filter(|job| job.stage == Stage::Sched).map(Job::rank).collect();
            let planned = front.iter().rposition(|rank| self.plans.contains_key(&rank.1));
            front.truncate(planned.map_or(0, |last| last + 1));
            guard.lifted = self.lifts(name, &front).unwrap_or_default();
            guard.obstructed = guard.lifted.last().map(|lifted| lifted.0) != guard.last;
            guard.leaky |= guard.obstructed && scheduler.policy_of(name) == Policy::Backfill;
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
                && request
                    .is_none_or(|r| !cluster.matching(&r.constraint).is_disjoint(&guard.nodes))
        })
    }
}
