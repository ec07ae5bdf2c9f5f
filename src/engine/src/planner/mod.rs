// SPDX-License-Identifier: LGPL-3.0-only

//! Works out what should be done for the pending jobs. It reads, proposes, and changes nothing.
//!
//! A pass begins with a [`Snapshot`] of the plans, and reads the [`Instance`] a slice at a time.
//! Jobs may come and go in between, so each [`Proposal`] is checked when it is adopted.

mod availability;
mod backfill;
mod by_queue;
mod choice;
mod context;
mod order;
mod room;
mod sequence;
mod slices;
mod walk;

pub use availability::Availability;
pub use room::{Preemptor, View};

use crate::model::accounting::Usage;
use crate::model::job_id::JobId;
use crate::model::resources::{Amount, Share};
use crate::model::time::Instant;
use crate::policy::cap::Allowance;
use crate::reason::Reason;
use crate::record::Outcome;
use crate::scheduler::{List, SchedulerModel};
use crate::search::Chooser;
use crate::settings::{Handler, Settings};
use crate::state::{Association, Cluster, Job, JobMap, JobSet, Revision};
use fixedbitset::FixedBitSet;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

/// All that decisions rest on, but for the plans.
pub struct Instance {
    pub settings: Settings,
    pub paused: bool,
    pub cluster: Cluster,
    pub scheduler: Box<dyn SchedulerModel>,
}

impl Instance {
    pub fn list_of(&self, job: &Job) -> List {
        self.scheduler.list_of(&job.facts.queue)
    }
}

/// How one pending job is to get its room.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// Some may have stopped running.
    pub victims: Vec<JobId>,
    /// Jobs whose time limits will make the room.
    pub awaited: Vec<JobId>,
    pub placement: Vec<Share>,
}

impl Choice {
    /// The jobs on whose end it counts.
    pub fn leaving(&self) -> impl Iterator<Item = &JobId> {
        self.victims.iter().chain(&self.awaited)
    }
}

/// What a plan's victims have come to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// They know nothing of it. `is_deferred` if jobs ahead have kept the plan waiting.
    Chosen {
        is_deferred: bool,
    },
    Warned {
        deadline: Instant,
    },
    /// There are none left to end.
    Done,
}

/// A plan from an earlier pass.
#[derive(Clone, Debug)]
pub struct Standing {
    pub choice: Rc<Choice>,
    pub progress: Progress,
    pub decided: Instant,
}

impl Standing {
    /// Jobs have been ended for it, so not even a better job may count on its room.
    pub fn is_past_recall(&self) -> bool {
        self.progress == Progress::Done && !self.choice.victims.is_empty()
    }
}

/// What earlier plans for a job have come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setbacks {
    /// Plans that ended jobs for it and then failed.
    pub futile_plans: u32,
    /// No plan is made for it before this.
    pub resting_until: Instant,
}

/// What flux-accounting's limits mean for a job in DEPEND.
#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    /// Only they hold it back, and by this much.
    Exceeded(Usage),
    /// Ending jobs would not help. There is no reason if the job is not ours to explain.
    Beyond(Option<Reason>),
    /// What was learned is out of date.
    Unknown,
}

pub struct Snapshot {
    pub now: Instant,
    pub plans: JobMap<Standing>,
    pub setbacks: JobMap<Setbacks>,
    /// Running jobs that could not be ended, and are left alone for now.
    pub immune: JobSet,
    pub allowance: Allowance,
    /// The job whose plan each association's limits are kept for.
    pub limit_plans: BTreeMap<Association, JobId>,
    /// When each queue's next period begins, under `overkill` and `onekill`.
    pub periods: BTreeMap<Arc<str>, Instant>,
}

#[derive(Debug)]
pub struct Proposal {
    pub job: JobId,
    /// The job's, when it was judged.
    pub revision: Revision,
    pub change: Change,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Open(Rc<Choice>),
    /// The plan stands, with this choice.
    Keep(Rc<Choice>),
    Close(Outcome),
    /// The job will have room, and has not waited long enough for a plan.
    SetAside(Rc<Choice>),
    /// Its victims may be warned or, if they have been, ended.
    Proceed,
    /// They must wait for jobs ahead to start.
    Defer,
    Explain(Option<Reason>),
}

/// How one of the scheduler's lists fared.
#[derive(Debug, Default)]
pub struct ListOutcome {
    /// The first job that cannot be served.
    pub blocker: Option<JobId>,
    /// The jobs served before that one, in order.
    pub front: Vec<JobId>,
    /// One of its served jobs yields, which leaves a gap that later ones could slip through.
    pub has_gap: bool,
    /// The nodes for which its jobs have victims, and those that they may be left in exchange.
    pub paid_for: FixedBitSet,
}

/// The result of a pass.
#[derive(Debug, Default)]
pub struct Proposals {
    /// In the order in which the jobs were served. A plan that none mentions stands.
    pub changes: Vec<Proposal>,
    pub lists: BTreeMap<List, ListOutcome>,
    /// Served jobs that must be held, because by starting early they could spoil an earlier plan.
    pub yielding: JobSet,
    /// All that is free or coming, and on how many nodes.
    pub slack: (Amount, u32),
    /// When the passing of time alone may change the answer.
    pub wake_at: Option<Instant>,
    /// It met a job of which the survey said nothing, and went no further.
    pub is_cut_short: bool,
    /// Nodes and jobs examined.
    pub work: usize,
}

/// One walk over the pending jobs.
pub type Pass = slices::Sliced<Instance, Proposals>;

/// What the survey that precedes a pass has asked about.
pub struct Surveyed {
    /// Sorted.
    pub queues: Vec<Arc<str>>,
    pub dependents: Vec<(JobId, Limit)>,
}

pub fn begin(snapshot: Snapshot, surveyed: Surveyed, chooser: Rc<dyn Chooser>) -> Pass {
    Pass::new(|reader| async move {
        let (paused, handler) = reader.read(|it| (it.paused, it.settings.handler));
        match handler {
            _ if paused => Proposals::default(),
            Handler::Minkill => walk::run(reader, snapshot, surveyed, chooser).await,
            _ => by_queue::run(reader, snapshot, &surveyed.queues).await,
        }
    })
}

#[cfg(test)]
pub mod fixtures;
#[cfg(test)]
mod tests;
