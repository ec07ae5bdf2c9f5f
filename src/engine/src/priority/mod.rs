// SPDX-License-Identifier: LGPL-3.0-only

//! Lifts and holds, which see that freed resources reach the job they were freed for.
//!
//! [`Overrides`] is their only writer. After each pass it judges every job anew, a slice at a
//! time, and then issues the differences between what is wanted and what is in force.

mod guards;

pub use guards::Guards;

use crate::action::Action;
use crate::model::job_id::JobId;
use crate::planner::Instance;
use crate::state::{Job, JobMap, Place};
use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

const HELD: u32 = 0;
const JOBS_IN_SLICE: usize = 2500;
/// Standby jobs past so many are beyond what a scheduler looks at.
const SHALLOW_BACKLOG: usize = 64;

/// The scheduler may run between any two changes. In this order, no job is ever ahead of one
/// that it passes neither before nor after them all, but for the order within a deep backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// Flux files each held job by searching from the last. So the far end of a backlog is held
    /// first to last, which for 10,000 jobs saves seconds, while its head keeps the scheduler busy.
    HoldDeep(Place),
    Hold(Reverse<Place>),
    Raise(Place),
    Lower(Reverse<Place>),
}

impl Change {
    fn job(self) -> JobId {
        match self {
            Self::HoldDeep(place) | Self::Raise(place) => place.1,
            Self::Hold(Reverse(place)) | Self::Lower(Reverse(place)) => place.1,
        }
    }
}

#[derive(Debug, Default)]
pub struct Overrides {
    guards: Guards,
    /// Jobs yet to be judged by them, last first.
    unjudged: Vec<JobId>,
    /// The priority that each lifted or held job should have, and that which it has.
    wanted: JobMap<u32>,
    in_force: JobMap<u32>,
    /// Jobs for which the two may differ.
    changes: BTreeSet<Change>,
    /// These guards have lifted or held a job anew.
    any_new: bool,
    deep_from: Option<Place>,
    nudges: VecDeque<JobId>,
}

impl Overrides {
    pub fn in_force(&self, id: JobId) -> Option<u32> {
        self.in_force.get(&id).copied()
    }

    pub fn holds(&self, id: JobId) -> bool {
        self.wanted.get(&id) == Some(&HELD)
    }

    /// How many jobs are lifted, and how many held.
    pub fn count(&self) -> (usize, usize) {
        let held = self.wanted.values().filter(|&&priority| priority == HELD).count();
        (self.wanted.len() - held, held)
    }

    /// False while they are only being undone.
    pub fn are_guarding(&self) -> bool {
        !self.guards.is_empty()
    }

    pub fn any_new(&self) -> bool {
        self.any_new
    }

    pub fn has_work(&self) -> bool {
        !(self.changes.is_empty() && self.unjudged.is_empty() && self.nudges.is_empty())
    }

    pub fn set_guards(&mut self, instance: &Instance, guards: Guards) {
        let pending = instance.cluster.jobs.pending();
        self.unjudged = self.wanted.keys().copied().chain(guards.named()).collect();
        if guards.has_rivals(instance) {
            self.deep_from = pending.backlog().iter().nth(SHALLOW_BACKLOG).copied();
            self.unjudged
                .extend(pending.backlog().iter().chain(pending.normal()).map(|place| place.1));
        }
        (self.guards, self.any_new) = (guards, false);
    }

    /// A job has entered SCHED or has a new priority of its own, so ours is void.
    pub fn job_moved(&mut self, instance: &Instance, id: JobId) {
        self.in_force.swap_remove(&id);
        if self.are_guarding() || self.wanted.contains_key(&id) {
            let others = self.guards.make_way_for(instance, &instance.cluster.jobs[id]);
            others.into_iter().chain([id]).for_each(|id| self.judge(instance, id));
        }
    }

    /// A job has left SCHED.
    pub fn forget(&mut self, id: JobId) {
        self.wanted.swap_remove(&id);
        self.in_force.swap_remove(&id);
    }

    /// The lift or hold that a job should have, which the host then applies on the spot.
    pub fn apply_now(&mut self, id: JobId) -> Option<u32> {
        let wanted = *self.wanted.get(&id)?;
        self.in_force.insert(id, wanted);
        Some(wanted)
    }

    pub fn nudge(&mut self, jobs: Vec<JobId>) {
        self.nudges.extend(jobs);
    }

    pub fn next_action(&mut self, instance: &Instance) -> Option<Action> {
        if !self.unjudged.is_empty() {
            let slice = self.unjudged.split_off(self.unjudged.len().saturating_sub(JOBS_IN_SLICE));
            slice.into_iter().for_each(|id| self.judge(instance, id));
            return Some(Action::Yield);
        }
        let jobs = &instance.cluster.jobs;
        while let Some(change) = self.changes.pop_first() {
            let Some(job) = jobs.get(change.job()) else { continue };
            match self.change_for(job) {
                Some(due) if due == change => {
                    self.in_force.swap_remove(&change.job());
                    let priority = self.apply_now(change.job()).unwrap_or(job.priority);
                    return Some(Action::SetPriority { job: change.job(), priority });
                }
                other => self.changes.extend(other),
            }
        }
        // A nudge changes the job's priority for a moment, which would let a held job start.
        std::iter::from_fn(|| self.nudges.pop_front()).find_map(|id| {
            let own = jobs.get(id).filter(|job| job.is_pending())?.priority;
            let priority = self.in_force.get(&id).copied().unwrap_or(own);
            (priority != HELD).then_some(Action::Nudge { job: id, priority })
        })
    }

    fn judge(&mut self, instance: &Instance, id: JobId) {
        let Some(job) = instance.cluster.jobs.get(id) else { return };
        let wanted = self.guards.priority_for(instance, job);
        let before = match wanted {
            Some(priority) => self.wanted.insert(id, priority),
            None => self.wanted.swap_remove(&id),
        };
        self.any_new |= wanted.is_some() && wanted != before;
        self.changes.extend(self.change_for(job));
    }

    fn change_for(&self, job: &Job) -> Option<Change> {
        let id = job.facts.id;
        let (in_force, wanted) = (self.in_force(id), self.wanted.get(&id).copied());
        let (from, to) = (in_force.unwrap_or(job.priority), wanted.unwrap_or(job.priority));
        let is_deep = self.deep_from.is_some_and(|deep| job.place() >= deep);
        (in_force != wanted).then_some(match to {
            HELD if is_deep && job.facts.is_standby() => Change::HoldDeep(job.place()),
            HELD => Change::Hold(Reverse((Reverse(from), id))),
            _ if to > from => Change::Raise((Reverse(to), id)),
            _ => Change::Lower(Reverse((Reverse(from), id))),
        })
    }
}
