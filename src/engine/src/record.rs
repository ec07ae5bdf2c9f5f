//! The record of decisions and what came of them. docs/formats.md gives the stored form.

use crate::job::JobFacts;
use crate::model::job_id::JobId;
use crate::settings::Handler;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const RECORD_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub time: f64,
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    pub fn new(time: f64, event: Event) -> Self {
        Self { version: RECORD_VERSION, time, event }
    }
}

/// Names a decision: no two are made for one job at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecisionId {
    pub waiter: JobId,
    pub decided: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Event {
    /// Victims were chosen, and are now warned or ended unless this is a dry run.
    Decision {
        id: DecisionId,
        handler: Handler,
        dry_run: bool,
        waiter: Party,
        victims: Vec<Victim>,
    },
    /// A victim stopped running: at our hand or, if `early`, during its grace.
    Kill {
        id: DecisionId,
        victim: Victim,
        early: bool,
    },
    KillFailed {
        id: DecisionId,
        job: JobId,
        cause: String,
    },
    Reprieve {
        id: DecisionId,
        job: JobId,
    },
    /// The decision's plan is over.
    Outcome {
        id: DecisionId,
        outcome: Outcome,
    },
    /// A job whose plans had failed started all the same.
    LateStart {
        job: JobId,
    },
    Requeue {
        job: JobId,
        new_job: JobId,
    },
    RequeueFailed {
        job: JobId,
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Started,
    /// The waiting job was cancelled, held or changed, or its queue was stopped.
    Left,
    /// What was freed no longer suffices, or will go to another job.
    Overtaken,
    TimedOut,
    /// The plugin was paused, reconfigured or removed, so the result is not known.
    Interrupted,
}

impl Outcome {
    /// Whether kills with this outcome are known to have been in vain.
    pub fn is_futile(self) -> bool {
        !matches!(self, Self::Started | Self::Interrupted)
    }
}

/// A job, and whose it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    pub job: JobId,
    pub user: u32,
    pub bank: Arc<str>,
    pub queue: Arc<str>,
}

impl From<&JobFacts> for Party {
    fn from(facts: &JobFacts) -> Self {
        Self {
            job: facts.id,
            user: facts.user,
            bank: facts.bank.clone(),
            queue: facts.queue.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Victim {
    #[serde(flatten)]
    pub party: Party,
    pub nodes: u32,
    pub cores: u32,
    pub gpus: u32,
    /// Run time since it started or last saved its state.
    pub lost_seconds: f64,
}

impl Victim {
    pub fn lost_core_hours(&self) -> f64 {
        f64::from(self.cores) * self.lost_seconds / 3600.0
    }

    pub fn lost_gpu_hours(&self) -> f64 {
        f64::from(self.gpus) * self.lost_seconds / 3600.0
    }
}
