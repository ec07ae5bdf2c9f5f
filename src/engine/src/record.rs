//! The record of decisions and what came of them. docs/formats.md gives the stored form.

use crate::job::{JobFacts, Warning};
use crate::model::job_id::JobId;
use crate::settings::Handler;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// In the KVS.
pub const LOG_DIRECTORY: &str = "killbot.log";
pub const RECORD_VERSION: u32 = 1;
/// It bounds the time that the job manager spends on one line.
const VICTIMS_IN_LINE: usize = 256;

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

    /// From a decision that is too long for one line of the log, takes a copy with its first
    /// victims.
    pub fn split_off_line(&mut self) -> Option<Self> {
        let victims = self.victims_mut().filter(|victims| victims.len() > VICTIMS_IN_LINE)?;
        let first = victims.drain(..VICTIMS_IN_LINE).collect();
        let rest = std::mem::replace(victims, first);
        let line = self.clone();
        *self.victims_mut()? = rest;
        Some(line)
    }

    /// Makes one record again of each decision that was split.
    pub fn join_lines(records: &mut Vec<Self>) {
        records.dedup_by(|next, first| match (&mut first.event, &mut next.event) {
            (
                Event::Decision { id, victims, .. },
                Event::Decision { id: next_id, victims: more, .. },
            ) if id == next_id => {
                victims.append(more);
                true
            }
            _ => false,
        });
    }

    fn victims_mut(&mut self) -> Option<&mut Vec<Victim>> {
        if let Event::Decision { victims, .. } = &mut self.event { Some(victims) } else { None }
    }
}

/// Names a decision: no two are made for one job at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecisionId {
    pub waiter: JobId,
    pub decided: f64,
}

impl From<Warning> for DecisionId {
    fn from(warning: Warning) -> Self {
        Self { waiter: warning.waiter, decided: warning.decided }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn decision(waiter: u64, victims: u64) -> Record {
        let party = |job| Party { job: JobId(job), user: 1, bank: "b".into(), queue: "q".into() };
        let victim =
            |job| Victim { party: party(job), nodes: 1, cores: 1, gpus: 0, lost_seconds: 1.0 };
        let event = Event::Decision {
            id: DecisionId { waiter: JobId(waiter), decided: 5.0 },
            handler: Handler::Minkill,
            dry_run: false,
            waiter: party(waiter),
            victims: (0..victims).map(victim).collect(),
        };
        Record::new(6.0, event)
    }

    #[test]
    fn long_decisions_are_split_into_lines_and_come_back_whole() {
        let records = vec![decision(7, 600), decision(8, 256), decision(9, 0)];
        let mut lines = Vec::new();
        for mut record in records.clone() {
            lines.extend(std::iter::from_fn(|| record.split_off_line()));
            lines.push(record);
        }
        let sizes = lines.iter_mut().map(|line| line.victims_mut().unwrap().len());
        assert_eq!(sizes.collect::<Vec<_>>(), [256, 256, 88, 256, 0]);
        Record::join_lines(&mut lines);
        assert_eq!(lines, records);
    }
}
