//! What no callback reports, and so has to be asked for before each pass.

use crate::model::ParseError;
use crate::model::accounting::Accounting;
use crate::model::idset::IdSet;
use crate::model::job_id::JobId;
use crate::model::resources::NodeAmount;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What the engine wants to know.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// To be handed back with the answer.
    pub ticket: u64,
    /// Which of these are stopped?
    pub queues: Vec<Arc<str>>,
    /// Whether to ask flux-accounting for limits and usage.
    pub accounting: bool,
    /// What do these jobs depend on?
    pub dependents: Vec<JobId>,
}

/// The answer. It is taken after the scheduler has seen every earlier action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Survey {
    pub scheduler: Scheduler,
    /// Ranks that are drained, offline, excluded or torpid.
    pub unusable: IdSet,
    pub stopped_queues: BTreeSet<Arc<str>>,
    pub housekeeping: Vec<Housekeeping>,
}

/// The part of the answer that concerns jobs held back by flux-accounting.
#[derive(Clone, Debug, Default)]
pub struct LimitSurvey {
    /// None if it was not asked or is not loaded.
    pub accounting: Option<Result<Accounting, ParseError>>,
    pub dependencies: BTreeMap<JobId, Vec<String>>,
}

/// What the host has found out about the queues and banks that the settings name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Groups {
    /// Without flux-accounting a user may name any bank.
    pub has_accounting: bool,
    /// No job can be in these, so their tiers must not decide which tier is standby.
    pub absent_queues: BTreeSet<String>,
    pub absent_banks: BTreeSet<String>,
}

/// What an inactive job has not yet given back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Housekeeping {
    pub job: JobId,
    pub since: f64,
    pub shares: Vec<NodeAmount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Nothing passes a blocked job.
    #[default]
    FirstCome,
    /// A job may pass a blocked one that it does not delay.
    Backfill,
}

/// How the scheduler orders and places jobs. The default is sched-simple.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Scheduler {
    pub policy: Policy,
    /// Fluxion keeps a list, and may have a policy, for each queue.
    pub queue_policies: Option<BTreeMap<String, Policy>>,
    /// Backfill may delay no blocked job, rather than only not the first.
    pub reserves_for_all: bool,
    /// Every job gets whole nodes, whatever it asks for.
    pub whole_nodes: bool,
}

/// What the scheduler has said of itself, beyond its kind. The default is a scheduler that has
/// said nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SchedulerDetails {
    /// By the queue of each of Fluxion's lists. The anonymous queue's name is empty.
    pub depths: BTreeMap<Arc<str>, Depths>,
    /// Each virtual queue's parent, in whose list its jobs wait.
    pub parents: BTreeMap<Arc<str>, Arc<str>>,
    /// `sched.t_estimate`: when the reservations of [`crate::Engine::wanted_estimates`] begin.
    pub estimates: Vec<(JobId, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Depths {
    /// How many jobs one scheduling loop looks at.
    pub queue: usize,
    /// How many of those get a reservation if they cannot start; 0 under `fcfs`.
    pub reservations: usize,
}

impl Scheduler {
    /// The list in which a queue's jobs wait.
    pub fn lane(&self, queue: &Arc<str>) -> Arc<str> {
        if self.queue_policies.is_some() { queue.clone() } else { Arc::default() }
    }

    pub fn policy_of(&self, lane: &str) -> Policy {
        let own = self.queue_policies.as_ref().and_then(|policies| policies.get(lane));
        own.copied().unwrap_or(self.policy)
    }
}
