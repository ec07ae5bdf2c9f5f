// SPDX-License-Identifier: LGPL-3.0-only

//! A job as it truly is. Its times are true times, except in its history.

use super::cluster::{Cluster, Ranks, each_rank};
use super::shares::{Group, Standing};
use killbot_engine::model::constraint::Constraint;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::stored::Entry;
use killbot_engine::{History, JobFacts, JobId};
use std::cmp::{Ordering, Reverse};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Depend,
    Sched,
    /// From the allocation on, so the prolog is part of it.
    Run,
    Cleanup,
    /// Inactive, with nodes yet to be given back.
    Housekeeping,
    Gone,
}

/// What a job asks for, and in which of the cluster's queues.
#[derive(Clone, Copy)]
pub struct Demand {
    pub queue: usize,
    pub shape: Shape,
    pub allowed: Ranks,
    pub tier: Option<i32>,
    /// The tier of standby jobs: the lowest, if that is below 0.
    standby_tier: Option<i32>,
}

impl Demand {
    pub fn new(cluster: &Cluster, queue: usize, shape: Shape, allowed: Ranks) -> Self {
        let lowest = cluster.queues.iter().filter_map(|it| it.tier).min();
        let standby_tier = lowest.filter(|&it| it < 0);
        Self { queue, shape, allowed, tier: cluster.queues[queue].tier, standby_tier }
    }

    pub fn request(self) -> Request {
        let constraint = Constraint::Ranks(each_rank(self.allowed).collect());
        Request { constraint, ..Request::new(self.shape) }
    }
}

pub struct Job {
    pub facts: JobFacts,
    pub demand: Demand,
    pub prolog: f64,
    pub runtime: f64,
    pub own_priority: u32,
    /// What the scheduler goes by.
    pub priority: u32,
    pub expedited: bool,

    pub group: Option<Group>,
    pub standing: Standing,

    pub phase: Phase,
    /// When it was submitted, or last released by its owner.
    pub waiting_since: f64,
    pub started: f64,
    pub shares: Vec<NodeAmount>,
    /// flux-accounting's dependency is in place.
    pub over_limit: bool,
    /// Its cleanup or housekeeping outlasts any plan.
    pub is_stuck: bool,
    /// When a victim last stopped running for it.
    pub last_victim: f64,
    pub has_failed_kill: bool,
    /// The job for which the record last named it. Its eventlog has only the first.
    pub chosen_for: Option<JobId>,
    /// The ranks that the plugin's constraint keeps it off.
    pub avoids: Ranks,
    pub was_steered: bool,
    pub is_unmodelled: bool,
    /// An operator's orders: the earliest time for its end, and whether any may break its promise.
    pub order: Option<(f64, bool)>,
    /// Its plans that ended a job and failed.
    pub futile_plans: u32,
    /// The plugin's marks and its end, in true time. They alone decide whether it is requeued.
    pub eventlog: Vec<Entry>,
    /// What its eventlog says, by the host's clock.
    pub history: History,
}

impl Job {
    /// A priority of `u32::MAX` is an operator's expedite.
    pub fn new(facts: JobFacts, demand: Demand, prolog: f64, runtime: f64, priority: u32) -> Self {
        Self {
            facts,
            demand,
            prolog,
            runtime,
            own_priority: priority,
            priority,
            expedited: priority == u32::MAX,
            group: None,
            standing: Standing::default(),
            phase: Phase::Depend,
            waiting_since: f64::INFINITY,
            started: f64::INFINITY,
            shares: Vec::new(),
            over_limit: false,
            is_stuck: false,
            last_victim: f64::NEG_INFINITY,
            has_failed_kill: false,
            chosen_for: None,
            avoids: 0,
            was_steered: false,
            is_unmodelled: false,
            order: None,
            futile_plans: 0,
            eventlog: Vec::new(),
            history: History::default(),
        }
    }

    /// The same request as a new job, with one requeue fewer and no expedite.
    pub fn requeued(&self, id: JobId) -> Self {
        let mut facts = JobFacts { id, ..self.facts.clone() };
        facts.wishes.requeue -= 1;
        let priority = if self.expedited { 16 } else { self.own_priority };
        let job = Self::new(facts, self.demand, self.prolog, self.runtime, priority);
        Self { is_unmodelled: self.is_unmodelled, ..job }
    }

    pub fn id(&self) -> JobId {
        self.facts.id
    }

    pub fn is_standby(&self) -> bool {
        match self.demand.tier {
            None => self.facts.class == 0.0,
            tier => tier == self.demand.standby_tier,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.phase <= Phase::Sched
    }

    /// By the plugin, not by its owner.
    pub fn is_held(&self) -> bool {
        self.priority == 0 && self.own_priority > 0
    }

    pub fn warned_for(&self) -> Option<JobId> {
        self.history.warning.map(|warning| self.chosen_for.unwrap_or(warning.waiter))
    }

    /// Its place in a list with no holds. The least is first.
    pub fn own_place(&self) -> (Reverse<u32>, JobId) {
        (Reverse(self.own_priority), self.id())
    }

    pub fn tier_against(&self, other: &Self) -> Ordering {
        self.demand.tier.unwrap_or(0).cmp(&other.demand.tier.unwrap_or(0))
    }

    /// Standby jobs lie below every tier, and entitled jobs above the others of theirs.
    pub fn level(&self) -> i32 {
        let of_tier = 2 * self.demand.tier.unwrap_or(0) + i32::from(self.standing.is_entitled);
        if self.is_standby() && !self.expedited { i32::MIN } else { of_tier }
    }

    /// The order in which jobs are due their room. The least is first.
    pub fn turn(&self) -> impl Ord + use<> {
        (!self.expedited, Reverse(if self.expedited { 0 } else { self.level() }), self.own_place())
    }

    pub fn outranks(&self, other: &Self) -> bool {
        self.turn() < other.turn()
    }

    pub fn may_displace(&self, other: &Self) -> bool {
        self.outranks_by_tier_or_class(other)
            || (self.standing.is_entitled
                && other.standing.is_borrowed
                && self.could_reclaim(other))
    }

    /// Were the one entitled, and the other borrowed.
    pub fn could_reclaim(&self, other: &Self) -> bool {
        self.group.is_some()
            && self.group != other.group
            && self.tier_against(other).is_eq()
            && other.facts.class.is_finite()
    }

    pub fn outranks_by_tier_or_class(&self, other: &Self) -> bool {
        match self.demand.tier.or(other.demand.tier) {
            Some(_) => self.tier_against(other).is_gt() && other.facts.class.is_finite(),
            None => other.facts.class < self.facts.class,
        }
    }

    /// Whether it would be running still, if all that `preemptor` may displace were gone.
    pub fn outlasts(&self, preemptor: &Self) -> bool {
        self.phase == Phase::Run && !preemptor.may_displace(self)
    }

    pub fn time_limit(&self) -> f64 {
        self.facts.time_limit.unwrap_or(f64::INFINITY)
    }

    pub fn expires(&self) -> f64 {
        self.started + self.time_limit()
    }
}
