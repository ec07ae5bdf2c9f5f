//! What the engine is told about jobs.

use crate::model::ParseError;
use crate::model::accounting::{self, Usage};
use crate::model::attributes::Wishes;
use crate::model::class::{Class, Promise, Role};
use crate::model::duration::maybe_infinite;
use crate::model::job_id::JobId;
use crate::model::request::{Request, Shape};
use crate::model::resources::NodeAmount;
use crate::model::time::{Duration, Instant};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What a job's jobspec says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct JobFacts {
    pub id: JobId,
    pub user: u32,
    /// Empty for the anonymous queue.
    pub queue: Arc<str>,
    /// Empty if there is none.
    pub bank: Arc<str>,
    /// Its `preemptible-after` in seconds; infinite if it is not preemptible.
    #[serde(with = "maybe_infinite")]
    pub class: f64,
    /// Or why the job is left unmodelled.
    pub request: Result<Arc<Request>, ParseError>,
    pub time_limit: Option<f64>,
    pub wishes: Wishes,
}

impl JobFacts {
    /// A job that is not preemptible, with no queue, bank or time limit.
    pub fn new(id: JobId, request: Request) -> Self {
        Self {
            id,
            user: 0,
            queue: Arc::default(),
            bank: Arc::default(),
            class: f64::INFINITY,
            request: Ok(Arc::new(request)),
            time_limit: None,
            wishes: Wishes::default(),
        }
    }

    /// By its class alone, as at a site that has no tiers.
    pub fn is_standby(&self) -> bool {
        Role::new(self.class) == Role::Standby
    }

    /// What it counts against the accounting limits that hold `other` back. An unmodelled job counts
    /// for no less than this.
    pub(crate) fn charge_against(&self, other: &Self) -> Usage {
        if (self.user, &self.bank) != (other.user, &other.bank) {
            return Usage::default();
        }
        let shape = self.request.as_ref().map_or(Shape::ONE_CORE, |request| request.shape);
        accounting::charge(shape, self.queue == other.queue)
    }

    /// Whether a plan for the job would be of no use after this update.
    pub(crate) fn outdates_plan(&self, new: &Self) -> bool {
        (&self.request, &self.queue, &self.bank) != (&new.request, &new.queue, &new.bank)
            || new.class() < self.class()
    }

    pub(crate) fn class(&self) -> Class {
        Class::new(self.class)
    }

    pub(crate) fn promise(&self) -> Promise {
        Promise::new(self.class)
    }

    pub(crate) fn time_limit(&self) -> Duration {
        Duration::or_forever(self.time_limit)
    }
}

/// A job's state (RFC 21), with what comes with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Depend,
    Priority,
    /// Priority 0 is held. Flux lets nothing pass or hold an expedited job.
    Sched {
        priority: u32,
        expedited: bool,
    },
    Run(Allocation),
    /// The allocation is needed only if the job was not seen to run.
    Cleanup {
        allocation: Option<Allocation>,
    },
    Inactive,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Allocation {
    /// Empty for a job that bypassed the scheduler, whose end frees nothing.
    pub shares: Vec<NodeAmount>,
    /// When its time limit ends.
    pub expires: Option<f64>,
    /// The priority with which it started, if the job was not seen to wait.
    pub priority: u32,
}

impl Allocation {
    pub(crate) fn expires(&self) -> Instant {
        self.expires.map_or(Instant::NEVER, Instant::from_seconds)
    }
}

/// A warning that a job has been given.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// The job that needs the room.
    #[serde(rename = "for")]
    pub waiter: JobId,
    /// When the decision was made, which with `waiter` names it in the log.
    pub decided: f64,
    pub deadline: f64,
}

/// An operator's order to preempt a job. In its warning and its end, the job stands as its own
/// preemptor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    /// The user who gave it.
    pub by: u32,
    /// When the job is ended. It is warned a grace before.
    pub deadline: f64,
    /// It may break the job's promise.
    pub force: bool,
    /// In the operator's words, for the job's owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
}

/// What a job older than the engine has been through, read from its eventlog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct History {
    /// When it began to wait, for its dependencies or for the scheduler.
    pub waiting_since: Option<f64>,
    pub allocated: Option<f64>,
    /// When its prolog ended.
    pub running_since: Option<f64>,
    pub leaving_since: Option<f64>,
    pub bypassed_scheduler: bool,
    /// Its time limit has changed while it ran.
    pub limit_changed: bool,
    pub checkpoint: Option<f64>,
    /// One that still stands.
    pub warning: Option<Warning>,
    /// The last that was taken back.
    pub reprieved: Option<Warning>,
    /// A dependency of ours that is still in place.
    pub gate: Option<String>,
    /// It carries a reason in its memo.
    pub explained: bool,
    /// How often it was preempted under its earlier ids.
    pub preemptions: u32,
    /// Until when an operator shields it; [`crate::model::duration::NEVER`] for good.
    pub protected_until: Option<f64>,
    /// One that still stands.
    pub eviction: Option<Eviction>,
}
