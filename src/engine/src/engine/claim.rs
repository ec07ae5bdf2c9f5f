//! Rule 7: lifts and holds, which see that freed resources reach the job they were freed for.
//!
//! Each pass ends with a round in which every job is judged anew (`stake`). Only the differences
//! are issued, and only once the round is over.

use super::Engine;
use super::guard::{Guard, RivalNodes};
use super::jobs::{JobMap, Place};
use super::stake::Round;
use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) const HELD: u32 = 0;

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// The priority that each lifted or held job should have.
    pub wanted: JobMap<u32>,
    /// Jobs whose priority may differ from that.
    changed: BTreeSet<Change>,
    /// By lane; they also judge jobs that arrive between passes.
    pub guards: BTreeMap<Arc<str>, Guard>,
    /// All that is free or coming, and on how many nodes. A larger job is no rival.
    pub slack: (Amount, u32),
    pub rival_nodes: RivalNodes,
    pub round: Round,
    /// Where the standby backlog passes beyond what a scheduler looks at.
    pub deep_from: Option<Place>,
}

/// The scheduler may run between any two changes. In this order, no job is ever ahead of one
/// that it passes neither before nor after them all, but for the order within a deep standby backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// Flux files each held job by searching from the last. So the far end of a backlog is held
    /// first to last, which for 10,000 jobs saves seconds, while its head keeps the scheduler busy.
    HoldDeep(Place),
    Hold(Reverse<Place>),
    Raise(Place),
    Lower(Reverse<Place>),
}

impl Claims {
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty() || !self.round.is_over()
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
        if !self.claims.round.is_over() {
            self.continue_round();
            return Some(Action::Yield);
        }
        while let Some(change) = self.claims.changed.pop_first() {
            let (Change::Hold(Reverse((_, id)))
            | Change::HoldDeep((_, id))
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
        let is_deep = self.claims.deep_from.is_some_and(|deep| job.place() >= deep);
        (job.imposed != wanted).then_some(match to {
            HELD if is_deep && job.facts.is_standby() => Change::HoldDeep(job.place()),
            HELD => Change::Hold(Reverse((Reverse(from), id))),
            _ if to > from => Change::Raise((Reverse(to), id)),
            _ => Change::Lower(Reverse((Reverse(from), id))),
        })
    }

    fn queue_change(&mut self, id: JobId) {
        self.claims.changed.extend(self.change_for(id));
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
        self.leave_round(id);
        if self.claims.guards.is_empty() {
            return;
        }
        let job = &self.jobs[&id];
        let (place, standby) = (job.place(), job.facts.is_standby());
        let lane = self.survey.scheduler.lane(&job.facts.queue);
        if job.expedited {
            return self.want(id, None);
        }
        if !standby && self.join_lifted(&lane, place) {
            return;
        }
        let overtakes = |guard: &Guard| {
            let least = guard.lifted.last().map(|&(place, lift)| (Reverse(lift), place.1));
            standby && least.or(guard.last).is_some_and(|last| place < last)
        };
        let overtakes = self.claims.guards.get(&lane).is_some_and(overtakes);
        let held = overtakes || (!self.plans.contains_key(&id) && self.is_rival(id));
        self.want(id, held.then_some(HELD));
    }

    /// Lifts a job that was lifted or that outranks one that is, and those ahead of it as far as
    /// keeps the order. Returns false for any other job.
    fn join_lifted(&mut self, lane: &str, place: Place) -> bool {
        let Claims { guards, wanted, .. } = &mut self.claims;
        let Some(Guard { lifted, .. }) = guards.get_mut(lane) else { return false };
        let (Reverse(own), id) = place;
        let former = lifted.iter().position(|other| other.0.1 == id).map(|at| lifted.remove(at).1);
        let at = lifted.partition_point(|other| other.0 < place);
        if at == lifted.len() && former.is_none() {
            return false;
        }
        // Nor may it pass a job that yields to another lane's plan.
        if at > 0 && wanted.get(&lifted[at - 1].0.1) == Some(&HELD) {
            wanted.insert(id, HELD);
        }
        lifted.insert(at, (place, own.max(former.unwrap_or(own))));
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

    pub(super) fn want(&mut self, id: JobId, priority: Option<u32>) {
        match priority {
            Some(priority) => self.claims.wanted.insert(id, priority),
            None => self.claims.wanted.swap_remove(&id),
        };
        self.queue_change(id);
    }
}
