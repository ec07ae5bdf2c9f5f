// SPDX-License-Identifier: LGPL-3.0-only

//! Works out what should be done for the pending jobs. It reads, proposes, and changes nothing.
//!
//! A pass begins with a [`Snapshot`] of the plans, and reads the [`Instance`] a slice at a time.
//! Jobs may come and go in between, so each [`Proposal`] is checked when it is adopted.

mod admission;
mod availability;
mod by_queue;
mod choice;
mod claimant;
mod contest;
mod context;
mod expedited;
mod gaps;
mod lists;
mod order;
mod patience;
mod plan_builder;
mod releases;
mod returns;
mod room;
mod sequence;
mod served;
mod slices;
mod steering;
mod walk;

pub use availability::Availability;
pub use returns::Returns;
pub use room::{Preemptor, View};

use crate::claims::{self, Claim, Idle};
use crate::job::{JobFacts, Warning};
use crate::model::accounting::{Accounting, Usage};
use crate::model::attributes::Wishes;
use crate::model::idset::IdSet;
use crate::model::job_id::JobId;
use crate::model::resources::NodeAmount;
use crate::model::time::{Duration, Instant};
use crate::policy::cap::Allowance;
use crate::policy::timing;
use crate::reason::{Hold, Reason};
use crate::record::Outcome;
use crate::scheduler::{List, SchedulerModel};
use crate::search::Chooser;
use crate::settings::{Handler, Settings};
use crate::state::{Association, Cluster, Job, JobMap, JobSet, JobTable, Revision};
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
    /// Whether holds may be used.
    pub fn may_hold(&self) -> bool {
        !self.paused && !self.settings.dry_run && self.settings.handler == Handler::Minkill
    }

    /// Of a job that is in the table.
    pub fn wishes_of(&self, id: JobId) -> Wishes {
        self.settings.wishes_of(&self.cluster.jobs[id].facts)
    }

    pub fn claims_view<'a>(&'a self, now: Instant, idle: Option<&'a Idle>) -> claims::View<'a> {
        let imminent = timing::imminent(&self.settings);
        claims::View {
            now,
            imminent,
            scheduler: &*self.scheduler,
            nodes: &self.cluster.nodes,
            idle,
        }
    }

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
    pub placement: Vec<NodeAmount>,
}

impl Choice {
    /// The jobs on whose end it counts.
    pub fn leaving(&self) -> impl Iterator<Item = &JobId> {
        self.victims.iter().chain(&self.awaited)
    }

    /// Whether all that it needs comes back in one piece, leaving no gap for another job to fill.
    pub fn is_freed_at_once(&self, jobs: &JobTable) -> bool {
        let (&[victim], &[needed]) = (&self.victims[..], &self.placement[..]) else { return false };
        let shares = jobs
            .running(victim)
            .map(|job| &job.shares)
            .or(jobs.in_cleanup(victim).map(|job| &job.shares));
        // Housekeeping may give a wide job's nodes back one by one.
        matches!(shares.map(|shares| &shares[..]), Some([only]) if only.rank == needed.rank && only.amount.covers(needed.amount))
    }
}

/// A plan from an earlier pass.
#[derive(Clone, Debug)]
pub struct PlanSnapshot {
    pub choice: Rc<Choice>,
    pub decided: Instant,
    /// Its victims know nothing of it, and jobs ahead have kept it waiting.
    pub is_deferred: bool,
    /// It has no victim left to end.
    pub is_done: bool,
    /// Once a victim has stopped for it, its place among the plans for which that is so.
    pub handover: Option<u64>,
}

/// What earlier plans for a job have come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setbacks {
    /// Plans that ended jobs for it and then failed.
    pub futile_plans: u32,
    /// No plan is made for it before this.
    pub resting_until: Instant,
    /// Nor while no job has started or stopped since, for it would fare no better.
    pub awaits_change: bool,
}

/// What is next for a plan's running victims.
enum Next {
    /// With the deadline that they would then have.
    Warn(Instant),
    WaitUntil(Instant),
    End,
    Nothing,
}

impl Snapshot {
    /// A job that has a plan goes on pressing, whatever becomes of `kill-after`.
    fn presses_from(&self, instance: &Instance, job: &Job) -> Instant {
        match self.plans.contains_key(&job.facts.id) {
            true => Instant::EPOCH,
            false => timing::presses_from(&instance.settings, job),
        }
    }

    fn next_for(&self, instance: &Instance, id: JobId, victims: &[JobId]) -> Next {
        let (mut ends, mut is_told) = (None, true);
        for (victim, job) in instance.cluster.jobs.running_among(victims) {
            let warning = self.warnings.get(&victim);
            let unwarned = || timing::deadline(&instance.settings, job, self.now);
            ends = ends
                .max(Some(warning.map_or_else(unwarned, |it| Instant::from_seconds(it.deadline))));
            is_told &= warning.is_some_and(|warning| warning.waiter == id);
        }
        let reprieved = victims.iter().filter_map(|it| self.reprieved.get(it)).max();
        match ends {
            None => Next::Nothing,
            Some(time) if time <= self.now || instance.settings.dry_run => Next::End,
            Some(time) if is_told => Next::WaitUntil(time),
            Some(deadline) => reprieved.map_or(Next::Warn(deadline), |&time| Next::WaitUntil(time)),
        }
    }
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

/// The holds, when a pass began.
#[derive(Default)]
pub struct HoldsSnapshot {
    /// A normal job is held, or on trial and so held again unless this pass lets it go.
    pub any_normal_bound: bool,
    /// Or any standby job is on trial.
    pub any_parked: bool,
    /// The jobs whose room was kept from their peers.
    pub guarded: JobSet,
    /// The claims that stand for all normal jobs, however deep.
    pub waiting: Vec<Claim>,
    /// The jobs that the last pass let go, and those of them that the scheduler has left waiting.
    pub on_trial: JobSet,
    pub refused: JobSet,
    /// Those that have failed to start too often to be tried now.
    pub resting: JobSet,
    /// The nodes of the jobs that have no time limit, and are neither held nor steered.
    pub exposed: FixedBitSet,
    pub steered: JobMap<Detour>,
    /// The job for which each was last steered.
    pub steered_for: JobMap<JobId>,
}

/// What flux-accounting has lately said of its limits on pending jobs.
#[derive(Clone, Debug, Default)]
pub struct PendingLimits {
    /// It is of the survey that began this pass.
    pub is_fresh: bool,
    /// None if it is not loaded, or was not asked.
    pub answer: Option<Result<Rc<Accounting>, ()>>,
}

impl PendingLimits {
    /// Whether none is known to apply to a job.
    fn spare(&self, job: &JobFacts) -> bool {
        let spares = |it: &Rc<Accounting>| it.lets_any_number_wait(job.user, &job.bank, &job.queue);
        self.answer.as_ref().is_none_or(|answer| answer.as_ref().is_ok_and(spares))
    }
}

#[derive(Default)]
pub struct Snapshot {
    pub now: Instant,
    pub plans: JobMap<PlanSnapshot>,
    /// The warnings that stand, by victim.
    pub warnings: Rc<JobMap<Warning>>,
    pub holds: HoldsSnapshot,
    pub pending_limits: PendingLimits,
    pub setbacks: JobMap<Setbacks>,
    /// Running jobs that could not be ended, and are left alone for now.
    pub immune: JobSet,
    /// Jobs that have just been reprieved, each with when it may be warned again.
    pub reprieved: JobMap<Instant>,
    pub allowance: Allowance,
    /// Under `patience=auto`, in core-seconds for each second.
    pub price_of_waiting: f64,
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
    /// Those of its victims that have yet to be warned are to be.
    Warn,
    End,
    /// They must wait for jobs ahead to start.
    Defer,
    Explain(Option<Reason>),
}

/// How a job's request is changed, for as long as it takes to start.
#[derive(Clone, Debug, PartialEq)]
pub enum Detour {
    /// It keeps off these ranks.
    Avoid(IdSet),
    /// It has this time limit.
    Cut(Duration),
}

#[derive(Debug, PartialEq)]
pub struct Steering {
    pub detour: Detour,
    /// Of the claim that it keeps off.
    pub owner: JobId,
}

/// What a pass has made of the claims.
#[derive(Debug, Default)]
pub struct Verdicts {
    /// In turn.
    pub claims: Vec<Claim>,
    /// The jobs that may start now.
    pub trials: JobMap<Option<Steering>>,
    pub holds: JobMap<Hold>,
    /// Idle cores that held jobs could have had.
    pub withheld_cores: u64,
    /// A job could be steered if flux-accounting were asked about it.
    pub wants_limits: bool,
}

/// The result of a pass.
#[derive(Debug, Default)]
pub struct Proposals {
    /// In the order in which the jobs were served. A plan that none mentions stands.
    pub changes: Vec<Proposal>,
    pub verdicts: Verdicts,
    /// The first job that cannot be served, in each list.
    pub blockers: BTreeMap<List, JobId>,
    /// When the passing of time alone may change the answer.
    pub wake_at: Option<Instant>,
    /// It met a job of which the survey said nothing, and went no further.
    pub is_cut_short: bool,
    /// The jobs that `patience=auto` keeps waiting.
    pub patient_jobs: usize,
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
