//! Rule 7: lifts and holds, which see that freed resources reach the job they were freed for.
//!
//! They are worked out whole at the end of each pass, and only the differences are issued.

use super::Engine;
use super::guard::{Guard, RivalNodes};
use super::jobs::{JobMap, JobSet, Rank};
use super::pass::Pass;
use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use crate::settings::Handler;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) const HELD: u32 = 0;

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// The priority that each lifted or held job should have.
    wanted: JobMap<u32>,
    /// Jobs whose priority may differ from that.
    changed: BTreeSet<Change>,
    /// By lane; they also judge jobs that arrive between passes.
    pub guards: BTreeMap<Arc<str>, Guard>,
    /// All that is free or coming, and on how many nodes. A larger job is no rival.
    pub slack: (Amount, u32),
    pub rival_nodes: RivalNodes,
}

/// The scheduler may run between any two changes. In this order, no job is ever ahead of one
/// that it passes neither before nor after them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Hold(Reverse<Rank>),
    Raise(Rank),
    Lower(Reverse<Rank>),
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
        (self.claims.guards, self.claims.rival_nodes) = (self.guards(pass), RivalNodes::default());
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
}
