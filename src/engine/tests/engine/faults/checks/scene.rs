// SPDX-License-Identifier: LGPL-3.0-only

//! What a checker is shown.

use super::Rule;
use super::upsets::Upsets;
use crate::faults::accounting::Accounting;
use crate::faults::cluster::Ranks;
use crate::faults::job::Job;
use crate::faults::scheduler::Scheduler;
use crate::faults::script::LONGEST_PLAN_TIMEOUT;
use crate::faults::world::World;
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::settings::Scope;
use killbot_engine::{Action, JobId, Settings};

/// Rounding, in sums of times.
pub const INSTANT: f64 = 1e-6;
/// Ample for the engine to react to what it has been told.
pub const REACTION: f64 = 1.5;

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// By itself, whether on a warning or at the end of its work.
    Exit,
    Cancel,
    Kill {
        by: JobId,
    },
    /// On an operator's order.
    Order,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The plugin went, or is being loaded among active jobs.
    Outage,
    Pause,
    Settings,
    /// It was set back.
    Clock,
    Stall,
    /// It failed, or its answer was garbled, late or lost.
    Survey,
    /// One was stopped or started.
    Queue,
    /// Or an undrain.
    Drain(Ranks),
    Stuck(Ranks),
    /// It was cancelled, held, moved, ordered to end or given a new priority, or its victim could not be ended.
    Job(JobId),
}

/// An action, a start and a stop are shown just before they take effect, and the rest just after.
#[derive(Clone, Copy)]
pub enum Seen<'a> {
    /// Time has passed.
    Time,
    Action(&'a Action),
    /// A warning, a reprieve or an end on an operator's order.
    Ordered(&'a Action),
    /// A job has become inactive.
    Retired {
        job: JobId,
        is_requeued: bool,
    },
    /// A job has entered SCHED.
    Arrival(JobId),
    Start {
        job: JobId,
        shares: &'a [NodeAmount],
    },
    Stop {
        job: JobId,
        how: Stop,
    },
    /// Any other step in a job's life.
    Change,
    /// A stuck job is about to give back nodes that the engine had given up on.
    Unstuck,
    Fault(Fault),
    /// The engine has been given a survey that was true at this time.
    Surveyed {
        taken: f64,
    },
    /// The engine has no more actions for now.
    RanDry,
    Unloaded,
    /// The storm is over, and nothing has happened for minutes.
    Rest,
    /// What the engine then takes to be free.
    Ledger(&'a [NodeAmount]),
}

impl Seen<'_> {
    /// Whether it gives the engine a reason to act.
    pub fn is_change(self) -> bool {
        use Seen::{Arrival, Change, Fault, Start, Stop};
        matches!(self, Arrival(_) | Start { .. } | Stop { .. } | Change | Fault(_))
    }
}

pub struct Scene<'a> {
    pub world: &'a World,
    pub scheduler: &'a Scheduler,
    pub accounting: &'a Accounting,
    pub upsets: &'a Upsets,
    pub handover: f64,
}

impl Scene<'_> {
    pub fn settings(&self) -> &Settings {
        &self.world.plugin.settings
    }

    /// Whether the plugin is in charge, with no scope and no cap.
    pub fn may_kill_freely(&self) -> bool {
        let Settings { scope, max_kills, max_kills_per_user, .. } = *self.settings();
        self.world.plugin.is_in_charge()
            && (scope, max_kills, max_kills_per_user) == (Scope::Any, 0, 0)
    }

    /// Whether a job has been leaving for `plan-timeout`, so that its nodes no longer count as free.
    pub fn is_overdue(&self, job: &Job) -> bool {
        let long_ago = self.world.time - self.settings().plan_timeout;
        job.history.leaving_since.is_some_and(|since| since <= long_ago)
    }

    /// A job for which kills were made is ahead of its group until its plan ends, which the world
    /// does not show.
    pub fn is_entitlement_unknown(&self, job: &Job) -> bool {
        let had_kills =
            |it: &Job| it.is_pending() && it.group == job.group && it.last_victim.is_finite();
        job.group.is_some() && self.world.jobs().any(had_kills)
    }

    /// Whether a kill may still be being seen through: a victim has stopped for the job within the
    /// longest `plan-timeout`, and the job is pending. One that started in the scheduler's present
    /// pass counts too, as the engine cannot act between two starts.
    pub fn is_owed_a_start(&self, job: &Job) -> bool {
        let now = self.world.time;
        (job.is_pending() || job.started == now) && now <= job.last_victim + LONGEST_PLAN_TIMEOUT
    }
}

#[derive(Clone, Copy)]
pub struct Violation {
    pub rule: Rule,
    pub job: Option<JobId>,
}

#[derive(Default)]
pub struct Findings(pub Vec<Violation>);

impl Findings {
    pub fn require(&mut self, holds: bool, rule: Rule, job: &Job) {
        self.0.extend((!holds).then_some(Violation { rule, job: Some(job.id()) }));
    }
}

pub trait Checker {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings);
}
