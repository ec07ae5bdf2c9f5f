// SPDX-License-Identifier: LGPL-3.0-only

//! What Flux has been told of each job's priority and request, and the changes that are due.

use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::{Detour, Steering};
use crate::state::{Job, JobMap, JobSet, Place};
use std::cmp::Reverse;
use std::collections::BTreeSet;

pub const HELD: u32 = 0;
/// A steered job that has not started after this long gets its own request back.
const STEERING_LASTS: Duration = Duration::from_seconds(5.0);

/// The scheduler may run between any two changes. In this order, no job is ever ahead of one
/// that it passes neither before nor after them all, but for the order within a deep backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// Flux files each held job by searching from the last. So the far end of a backlog is held
    /// first to last, which for 10,000 jobs saves seconds, while its head keeps the scheduler busy.
    ParkDeep(Place),
    Hold(Reverse<Place>),
    Unsteer(Place),
    /// With any steering that the job is to have.
    Release(Place),
}

impl Change {
    fn job(self) -> JobId {
        let (Self::ParkDeep(place)
        | Self::Hold(Reverse(place))
        | Self::Unsteer(place)
        | Self::Release(place)) = self;
        place.job
    }
}

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Held,
    Free,
    Steered(&'a Steering),
}

#[derive(Debug, Default)]
pub struct Changes {
    held: JobSet,
    /// How each is steered, and until when.
    steered: JobMap<(Detour, Instant)>,
    /// The job for which each was last steered.
    steered_for: JobMap<JobId>,
    /// Jobs for which what is wanted may differ from that.
    due: BTreeSet<Change>,
    /// Standby jobs from here on are beyond what a scheduler looks at.
    pub deep_from: Option<Place>,
}

impl Changes {
    pub fn is_held(&self, id: JobId) -> bool {
        self.held.contains(&id)
    }

    pub fn steered(&self) -> impl ExactSizeIterator<Item = (JobId, &Detour, Instant)> {
        self.steered.iter().map(|(&id, (detour, until))| (id, detour, *until))
    }

    pub fn steered_for(&self) -> &JobMap<JobId> {
        &self.steered_for
    }

    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    /// The host has held a job on the spot, or Flux has given it a priority of its own.
    pub fn set_held(&mut self, id: JobId, is_held: bool) {
        _ = if is_held { self.held.insert(id) } else { self.held.swap_remove(&id) };
    }

    pub fn forget(&mut self, id: JobId) {
        self.held.swap_remove(&id);
        self.steered.swap_remove(&id);
        self.steered_for.swap_remove(&id);
    }

    pub fn want(&mut self, now: Instant, job: &Job, wanted: Wanted) {
        self.due.extend(self.change_for(now, job, wanted));
    }

    /// The next job that may need a change. [`Changes::make`] must follow.
    pub fn peek(&self) -> Option<JobId> {
        self.due.first().map(|change| change.job())
    }

    /// Makes the first change, if it is still the one that its job needs.
    pub fn make(&mut self, now: Instant, job: Option<(&Job, Wanted)>) -> Option<Action> {
        let (change, (job, wanted)) = (self.due.pop_first()?, job?);
        let id = job.facts.id;
        let action =
            (self.change_for(now, job, wanted) == Some(change)).then(|| match (change, wanted) {
                (Change::Unsteer(_), _) => {
                    self.steered.swap_remove(&id);
                    Action::Unsteer { job: id }
                }
                (Change::Release(_), Wanted::Steered(it @ Steering { detour, owner }))
                    if !self.has(id, it) =>
                {
                    self.steered.insert(id, (detour.clone(), now + STEERING_LASTS));
                    self.steered_for.insert(id, *owner);
                    match detour {
                        Detour::Avoid(ranks) => Action::Steer { job: id, avoid: ranks.clone() },
                        Detour::Cut(limit) => Action::Cut { job: id, limit: limit.seconds() },
                    }
                }
                (Change::Release(_), _) => {
                    self.set_held(id, false);
                    Action::SetPriority { job: id, priority: job.priority }
                }
                _ => {
                    self.set_held(id, true);
                    Action::SetPriority { job: id, priority: HELD }
                }
            });
        self.want(now, job, wanted);
        action
    }

    fn has(&self, id: JobId, Steering { detour, owner }: &Steering) -> bool {
        self.steered.get(&id).is_some_and(|it| it.0 == *detour)
            && self.steered_for.get(&id) == Some(owner)
    }

    /// A job that is recalled stays steered for a while, as it may be let go again at once.
    fn change_for(&self, now: Instant, job: &Job, wanted: Wanted) -> Option<Change> {
        let (id, place) = (job.facts.id, job.place());
        let steered_until = self.steered.get(&id).map(|it| it.1);
        let is_deep = job.is_in_backlog() && self.deep_from.is_some_and(|deep| place >= deep);
        match (wanted, self.is_held(id)) {
            (Wanted::Held, false) if is_deep => Some(Change::ParkDeep(place)),
            (Wanted::Held, false) => Some(Change::Hold(Reverse(place))),
            (Wanted::Held, true) => {
                steered_until.filter(|&it| it <= now).map(|_| Change::Unsteer(place))
            }
            (Wanted::Free, _) if steered_until.is_some() => Some(Change::Unsteer(place)),
            // The scheduler could still grant the old request, so only a held job is steered.
            (Wanted::Steered(it), false) if !self.has(id, it) => Some(Change::Hold(Reverse(place))),
            (_, is_held) => is_held.then_some(Change::Release(place)),
        }
    }
}
