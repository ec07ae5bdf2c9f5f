// SPDX-License-Identifier: LGPL-3.0-only

//! The record of decisions and what came of them. docs/formats.md gives the stored form.

use crate::job::{Eviction, JobFacts, Warning};
use crate::model::job_id::JobId;
use crate::settings::Handler;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// In the KVS.
pub const LOG_DIRECTORY: &str = "killbot.log";
pub const RECORD_VERSION: u32 = 5;
/// It bounds the time that the job manager spends on one line.
pub(crate) const VICTIMS_IN_LINE: usize = 256;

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

    /// Makes one record of each decision that was split or mended, in the place of its first line
    /// and with each victim once.
    pub fn join_lines(records: &mut Vec<Self>) {
        let (mut places, mut listed) = (HashMap::new(), HashSet::new());
        for mut record in std::mem::take(records) {
            if let Event::Decision { id, victims, .. } = &mut record.event {
                let place = *places.entry(id.key()).or_insert(records.len());
                victims.retain(|victim| listed.insert((place, victim.party.job)));
                if let Some(earlier) = records.get_mut(place).and_then(Self::victims_mut) {
                    earlier.append(victims);
                    continue;
                }
            }
            records.push(record);
        }
    }

    fn victims_mut(&mut self) -> Option<&mut Vec<Victim>> {
        if let Event::Decision { victims, .. } = &mut self.event { Some(victims) } else { None }
    }
}

/// The answer to `log`. Ask again with `{"after": next}` for the rest.
#[derive(Debug, Serialize, Deserialize)]
pub struct LogPage {
    pub records: Vec<Record>,
    pub next: Option<u64>,
}

/// Names a decision: no two are made for one job at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecisionId {
    pub waiter: JobId,
    pub decided: f64,
}

impl DecisionId {
    /// The same, in a form that can be hashed and ordered.
    pub fn key(self) -> (JobId, u64) {
        (self.waiter, self.decided.to_bits())
    }
}

impl From<Warning> for DecisionId {
    fn from(warning: Warning) -> Self {
        Self { waiter: warning.waiter, decided: warning.decided }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Event {
    /// Victims were chosen, and are now warned or ended unless this is a dry run. A later
    /// record with the same id adds to them.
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
    /// A warned job ran to its end, unsignalled and successfully. It lost nothing, and is no kill.
    Finish {
        id: DecisionId,
        victim: Victim,
    },
    /// What came of these kills.
    Verdict {
        id: DecisionId,
        verdict: Verdict,
        jobs: Vec<JobId>,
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
    /// An operator has ordered a job to be preempted.
    Order {
        job: JobId,
        #[serde(flatten)]
        eviction: Eviction,
    },
    OrderWithdrawn {
        job: JobId,
    },
    /// A job stopped on such an order: at our hand or, if `early`, during its grace.
    Eviction {
        victim: Victim,
        by: u32,
        early: bool,
        /// It was no order, but a time limit that `killbot.min-time` had let be cut.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cut: bool,
    },
    /// With no `until`, for as long as it runs.
    Protect {
        job: JobId,
        by: u32,
        until: Option<f64>,
    },
    Unprotect {
        job: JobId,
        by: u32,
    },
    /// The sum over some standby jobs that have stopped since the last such record.
    StandbyWork {
        user: u32,
        bank: Arc<str>,
        queue: Arc<str>,
        #[serde(flatten)]
        work: StandbyWork,
    },
}

impl Event {
    /// The jobs whose users it names.
    pub fn parties(&self) -> impl Iterator<Item = &Party> {
        let (preemptor, victims) = match self {
            Self::Decision { waiter, victims, .. } => (Some(waiter), &victims[..]),
            Self::Kill { victim, .. }
            | Self::Finish { victim, .. }
            | Self::Eviction { victim, .. } => (None, std::slice::from_ref(victim)),
            _ => (None, &[][..]),
        };
        preemptor.into_iter().chain(victims.iter().map(|victim| &victim.party))
    }

    /// The job that it says was preempted, by a plan or by an operator.
    pub fn preempted(&self) -> Option<&Victim> {
        match self {
            Self::Kill { victim, .. } => Some(victim),
            // One that ran to its end in the grace of an order was not.
            Self::Eviction { victim, early, .. } => {
                Some(victim).filter(|it| !early || it.lost_seconds + it.kept_seconds > 0.0)
            }
            _ => None,
        }
    }

    /// The decision that it is part of.
    pub fn decision(&mut self) -> Option<&mut DecisionId> {
        match self {
            Self::Decision { id, .. }
            | Self::Kill { id, .. }
            | Self::Finish { id, .. }
            | Self::Verdict { id, .. }
            | Self::KillFailed { id, .. }
            | Self::Reprieve { id, .. }
            | Self::Outcome { id, .. } => Some(id),
            _ => None,
        }
    }

    /// Leaves out the victims that are not wanted, and returns whether it is about a job that is.
    pub fn narrow(&mut self, is_wanted: impl Fn(JobId) -> bool) -> bool {
        match self {
            Self::Decision { id, victims, .. } => {
                victims.retain(|victim| is_wanted(victim.party.job));
                is_wanted(id.waiter) || !victims.is_empty()
            }
            Self::Verdict { jobs, .. } => {
                jobs.retain(|&job| is_wanted(job));
                !jobs.is_empty()
            }
            Self::Kill { victim, .. }
            | Self::Finish { victim, .. }
            | Self::Eviction { victim, .. } => is_wanted(victim.party.job),
            Self::Outcome { id, .. } => is_wanted(id.waiter),
            Self::Requeue { job, new_job } => is_wanted(*job) || is_wanted(*new_job),
            Self::KillFailed { job, .. }
            | Self::Reprieve { job, .. }
            | Self::LateStart { job }
            | Self::RequeueFailed { job, .. }
            | Self::Order { job, .. }
            | Self::OrderWithdrawn { job }
            | Self::Protect { job, .. }
            | Self::Unprotect { job, .. } => is_wanted(*job),
            Self::StandbyWork { .. } => false,
        }
    }

    /// Puts [`HIDDEN`] in its place.
    pub fn hide_preemptor(&mut self) {
        self.decision().into_iter().for_each(|id| id.waiter = HIDDEN);
        if let Self::Decision { waiter, .. } = self {
            // It is Flux's number for an unknown user.
            *waiter = Party { job: HIDDEN, user: u32::MAX, bank: "".into(), queue: "".into() };
        }
    }
}

/// Stands for a job that the reader may not know of.
pub const HIDDEN: JobId = JobId(0);

/// Each second of a standby job's run is done, lost or failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StandbyWork {
    /// Runs that exited with 0.
    pub finished: usize,
    pub preempted: usize,
    /// All other runs, as those that were cancelled or reached their time limits.
    pub failed: usize,
    /// The whole of the finished runs, and of the others what they had saved.
    pub done_core_seconds: f64,
    pub done_gpu_seconds: f64,
    /// The rest of the preempted runs.
    pub lost_core_seconds: f64,
    /// The rest of the failed runs.
    pub failed_core_seconds: f64,
}

impl StandbyWork {
    pub fn add(&mut self, other: &Self) {
        self.finished += other.finished;
        self.preempted += other.preempted;
        self.failed += other.failed;
        self.done_core_seconds += other.done_core_seconds;
        self.done_gpu_seconds += other.done_gpu_seconds;
        self.lost_core_seconds += other.lost_core_seconds;
        self.failed_core_seconds += other.failed_core_seconds;
    }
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
    /// Whether the plan is known to have failed. What came of its kills is for a [`Verdict`] to say.
    pub fn is_futile(self) -> bool {
        !matches!(self, Self::Started | Self::Interrupted)
    }
}

/// What came of a kill, by shortly after the resources of its decision's victims came back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The preemptor started, and it or another normal job took the victim's nodes.
    Useful,
    /// The preemptor started elsewhere, and no normal job took them.
    Needless,
    /// The preemptor did not start, but another normal job took them.
    Diverted,
    /// The preemptor did not start, and no normal job took them.
    Futile,
    /// The plugin was removed too soon to tell.
    Unknown,
}

impl Verdict {
    /// Every count of diverted kills includes the futile ones.
    pub fn is_diverted(self) -> bool {
        matches!(self, Self::Diverted | Self::Futile)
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
    /// The run time that it saved on its warning, and would otherwise have lost.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub kept_seconds: f64,
}

fn is_zero(seconds: &f64) -> bool {
    *seconds == 0.0
}

impl Victim {
    pub fn kept_core_hours(&self) -> f64 {
        self.kept_seconds * f64::from(self.cores) / 3600.0
    }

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

    fn decision(preemptor: u64, victims: std::ops::Range<u64>) -> Record {
        let party = |job| Party { job: JobId(job), user: 1, bank: "b".into(), queue: "q".into() };
        let victim = |job| Victim {
            party: party(job),
            nodes: 1,
            cores: 1,
            gpus: 0,
            lost_seconds: 1.0,
            kept_seconds: 0.0,
        };
        let event = Event::Decision {
            id: DecisionId { waiter: JobId(preemptor), decided: 5.0 },
            handler: Handler::Minkill,
            dry_run: false,
            waiter: party(preemptor),
            victims: victims.map(victim).collect(),
        };
        Record::new(6.0, event)
    }

    #[test]
    fn long_decisions_are_split_into_lines_and_come_back_whole() {
        let records = vec![decision(7, 0..600), decision(8, 0..256), decision(9, 0..0)];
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

    #[test]
    fn a_mended_decision_is_one_record_with_each_victim_once() {
        let other = Record::new(7.0, Event::LateStart { job: JobId(1) });
        let mend = Record { time: 8.0, ..decision(7, 1..4) };
        let mut lines = vec![decision(7, 0..2), decision(8, 1..2), other.clone(), mend];
        Record::join_lines(&mut lines);
        assert_eq!(lines, [decision(7, 0..4), decision(8, 1..2), other]);
    }
}
