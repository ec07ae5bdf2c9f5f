// SPDX-License-Identifier: LGPL-3.0-only

//! The room that is kept for waiting jobs, and the one function that says what that means for
//! another job. Flux cannot reserve nodes, so the answer may be to hold that job, or to steer it.
//!
//! Everything here is pure. The planner makes the claims, and `holds` carries out the decisions.

mod decide;
mod room;

pub use decide::{Decision, Idle, View, charge, decide, is_reserved_out};
pub use room::{Room, site};

use crate::model::class::{LOWEST_NORMAL_LEVEL, Precedence, Promise};
use crate::model::job_id::JobId;
use crate::model::request::{Request, Shape};
use crate::model::time::{Duration, Instant};
use crate::scheduler::{List, SchedulerModel};
use crate::state::{Association, Job, NodeSet, Place};
use std::cmp::Reverse;
use std::sync::Arc;

/// A claim often begins one time limit from now, and a job with the same limit must not flicker.
const ROUNDING: Duration = Duration::from_seconds(0.001);

/// The order of claims: those with a kill, then by tier, then as the scheduler has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    kill: usize,
    level: Reverse<i64>,
    keeps_its_place: bool,
    pub place: Place,
}

impl Turn {
    pub fn new(place: Place) -> Self {
        Self { kill: usize::MAX, level: Reverse(place.level()), keeps_its_place: true, place }
    }

    /// For the job whose first kill was the `nth`.
    pub fn after_kill(self, nth: usize) -> Self {
        Self { kill: nth, ..self }
    }

    pub fn has_kill(self) -> bool {
        self.kill != usize::MAX
    }

    /// For a job that passes those of its tier which only the settings keep waiting.
    pub fn first_of_tier(self) -> Self {
        Self { keeps_its_place: false, ..self }
    }
}

/// A waiting job, whether it owns a claim or is judged by one.
#[derive(Clone, Debug)]
pub struct Contender {
    pub turn: Turn,
    /// It outranks the jobs of lower levels.
    pub level: i64,
    pub precedence: Precedence,
    pub list: List,
    /// None if it is unmodelled.
    pub request: Option<Arc<Request>>,
    pub nodes: NodeSet,
    pub time_limit: Duration,
    pub promise: Promise,
    pub association: Association,
    pub is_expedited: bool,
}

impl Contender {
    pub fn new(job: &Job, list: List, nodes: NodeSet) -> Self {
        let lowest = if job.expedited { LOWEST_NORMAL_LEVEL } else { i64::MIN };
        Self {
            turn: Turn::new(job.place()),
            level: job.precedence.level().max(lowest),
            precedence: job.precedence,
            list,
            request: job.facts.request.clone().ok(),
            nodes,
            time_limit: job.facts.time_limit(),
            promise: job.facts.promise(),
            association: job.association(),
            is_expedited: job.expedited,
        }
    }

    pub fn id(&self) -> JobId {
        self.turn.place.job
    }

    pub fn is_standby(&self) -> bool {
        self.level < LOWEST_NORMAL_LEVEL
    }

    /// Whether the scheduler comes to it first, in a list that they share.
    pub fn is_listed_before(&self, other: &Self) -> bool {
        self.list == other.list && self.turn.place.is_listed_before(other.turn.place)
    }

    /// Whether it would fit wherever the other does.
    fn is_no_larger_than(&self, other: &Self, scheduler: &dyn SchedulerModel) -> bool {
        let (Some(own), Some(theirs)) = (&self.request, &other.request) else { return false };
        let (own, theirs) = (own.shape, theirs.shape);
        let is_within = match (own, theirs) {
            (Shape::Nodes { .. }, Shape::Slots { .. }) if own.count() > 1 => false,
            (Shape::Slots { count: 1, each }, _) => theirs.each().covers(each),
            _ => {
                theirs.count() >= own.count()
                    && theirs.each().covers(own.each())
                    && (scheduler.takes_whole_nodes(theirs) || !scheduler.takes_whole_nodes(own))
            }
        };
        is_within && other.nodes.is_subset(&self.nodes)
    }
}

/// Who may be on a claim's room when its owner needs it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OpenTo {
    /// A victim has been ended for it.
    Nobody,
    /// The scheduler does not know that the room is coming, or when.
    JobsGoneInTime,
    /// Those too. Among jobs of one tier the scheduler decides, as it would with no plugin.
    Peers,
    /// Its owner is being steered, and Fluxion rejects a job whose nodes will never be free.
    JobsWithTimeLimits,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub owner: Contender,
    /// None if it needs a node that is down, or if no pass has worked it out.
    pub room: Option<Room>,
    /// Never, if it needs the end of a job that has no time limit.
    pub from: Instant,
    pub open_to: OpenTo,
    /// When the scheduler's own reservation for the owner begins. Never, if it has none.
    pub reserved_from: Instant,
    /// The settings let the owner end what it may displace.
    pub may_preempt: bool,
    /// The owner waits on flux-accounting's limits, which its association's other jobs could fill.
    pub needs_allowance: bool,
    pub status: Status,
    /// Only a cleanup, or a hold that is about to end, keeps the owner from starting.
    pub is_due: bool,
    /// Its room is that of a plan, and is set aside already.
    pub is_planned: bool,
}

/// What the scheduler is doing with a claim's owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Blocked,
    /// It has been let go, and has room.
    Starting,
    /// The scheduler cannot see it, and so keeps nobody behind it.
    Held,
}

impl Claim {
    /// Of a job that only waits, and claims no room.
    pub fn new(owner: Contender) -> Self {
        Self {
            owner,
            room: None,
            from: Instant::EPOCH,
            open_to: OpenTo::Peers,
            reserved_from: Instant::NEVER,
            may_preempt: false,
            needs_allowance: false,
            status: Status::Blocked,
            is_due: false,
            is_planned: false,
        }
    }

    /// Whether it can hold a job that its owner does not outrank.
    pub fn binds_peers(&self) -> bool {
        self.open_to != OpenTo::Peers || self.status == Status::Held
    }

    /// Whether the scheduler makes its reservation before it comes to a job. Fluxion goes through
    /// its lists by name.
    pub fn is_reserved_against(&self, job: &Contender) -> bool {
        self.reserved_from < Instant::NEVER
            && self.status == Status::Blocked
            && (self.owner.is_listed_before(job) || self.owner.list < job.list)
    }

    /// The last moment at which a job could start and be gone in time.
    pub fn open_until(&self, job: &Contender, imminent: Duration) -> Instant {
        let displaces = self.may_preempt && self.owner.precedence.may_displace(job.precedence);
        if self.open_to == OpenTo::Nobody {
            return Instant::LONG_AGO;
        }
        if self.from == Instant::NEVER {
            let keeps_it_off = job.level < self.owner.level && !displaces;
            return if keeps_it_off { Instant::LONG_AGO } else { Instant::NEVER };
        }
        let by_limit = self.from + ROUNDING - job.time_limit;
        if !displaces {
            return by_limit;
        }
        let mut by_preemption = self.from - imminent.max(job.promise.length());
        // The scheduler would not start it, for it knows only of time limits.
        if self.is_reserved_against(job) {
            by_preemption.bring_forward(self.reserved_from + ROUNDING - job.time_limit);
        }
        by_limit.max(by_preemption)
    }
}

#[cfg(test)]
mod tests;
