//! What the plugin's services answer. docs/formats.md lists the services.

use crate::job::{Eviction, History, JobFacts, State, Warning};
use crate::model::job_id::JobId;
use crate::model::resources::Execution;
use crate::reason::{Hold, Reason, Refusal};
use crate::settings::{Group, Settings};
use crate::survey::{Groups, SchedulerDetails, Survey};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A promise that ends within this many seconds ends "soon".
pub const SOON: f64 = 3600.0;

/// Since the plugin was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Counters {
    pub decisions: u64,
    pub warnings: u64,
    pub reprieves: u64,
    pub kills: u64,
    pub failed_kills: u64,
    /// Plans that ended a job and did not start theirs.
    pub futile_plans: u64,
    pub timeouts: u64,
    pub lost_core_hours: f64,
    /// Warned jobs that ran to their end, unsignalled and successfully. They are not among `kills`.
    pub finished_in_grace: u64,
    /// The futile ones are among them. See [`crate::record::Verdict`].
    pub diverted_kills: u64,
    pub futile_kills: u64,
    pub needless_kills: u64,
    /// Kills whose verdict is yet to come. This alone can fall.
    pub unjudged_kills: u64,
    /// Jobs preempted on an operator's order. They are not among `kills`.
    pub evictions: u64,
}

/// The answer to `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Status {
    pub time: f64,
    pub settings: Settings,
    pub paused: bool,
    /// Why nothing is being preempted: a panic, or an instance that does not answer.
    pub trouble: Option<String>,
    /// For a guest, who is shown only the guest's own jobs, and no counters in private mode.
    pub own_jobs_only: bool,
    /// By name; the anonymous queue's is empty.
    pub queues: BTreeMap<Arc<str>, QueueStatus>,
    /// Empty for a guest in private mode.
    #[serde(default)]
    pub shares: Vec<ShareUse>,
    /// The first hundred.
    pub plans: Vec<PlanStatus>,
    pub plan_count: usize,
    pub counters: Option<Counters>,
    pub held: usize,
    /// The standby jobs among those.
    pub parked: usize,
    /// Idle cores that held jobs could use, as of the last pass.
    pub withheld_cores: u64,
    pub steered: usize,
    pub gated: usize,
    /// For a guest: the plans for other users' jobs. None in private mode.
    pub other_plans: Option<usize>,
    /// Operators' orders that have yet to be carried out.
    pub orders: usize,
    pub protected: usize,
    /// The first hundred running jobs that began without their queue's default or cap.
    #[serde(default)]
    pub exempt: Vec<JobId>,
    #[serde(default)]
    pub exempt_count: usize,
    /// The first hundred.
    pub owed_requeues: Vec<OwedRequeue>,
    pub owed_requeue_count: usize,
    /// Jobs with a dependency that only the plugin can remove.
    pub followers: usize,
    /// What an operator should know about the configuration.
    pub notices: Vec<String>,
}

/// One group's share and its use. Sizes are in cores, and a GPU counts as eight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ShareUse {
    #[serde(flatten)]
    pub group: Group,
    pub percent: f64,
    pub share: u64,
    pub used: u64,
    /// The part of that which its borrowed jobs have.
    pub borrowed: u64,
    pub entitled_jobs: usize,
}

/// How a job stands to its group's share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShareTerms {
    /// None if neither its queue nor its bank has a share.
    pub group: Option<Group>,
    pub state: ShareState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ShareState {
    // Of a running job.
    Within,
    Borrowed,
    // Of a waiting one.
    Entitled,
    Over,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwedRequeue {
    pub job: JobId,
    /// What it waits for, if it has been tried.
    pub obstacle: Option<String>,
}

/// The most ids in one request to `latest`, which then fits in any request.
pub const MOST_IDS: usize = 128;

/// The answer to `latest`. A job that is unknown, or someone else's, is None.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatestAnswer {
    pub time: f64,
    pub jobs: Vec<Option<Latest>>,
}

/// What stands for a job now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latest {
    /// Its latest run.
    pub job: JobId,
    pub first: JobId,
    /// The run after the one that was asked about.
    pub next: Option<JobId>,
    pub restarts: u32,
    #[serde(flatten)]
    pub state: RunState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "state", rename_all_fields = "kebab-case")]
pub enum RunState {
    Active,
    /// It is over, and the plugin has yet to make its requeue or to rule one out.
    Owed {
        obstacle: Option<String>,
    },
    /// `no_requeue` says why a job that was preempted has not come back.
    Ended {
        exit_code: u8,
        no_requeue: Option<String>,
    },
}

/// How many waiting jobs each cap keeps from preempting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Capped {
    pub max_kills: usize,
    pub max_kills_per_user: usize,
    pub max_plans: usize,
}

impl Capped {
    pub fn by_setting(self) -> [(&'static str, usize); 3] {
        [
            ("max-kills", self.max_kills),
            ("max-kills-per-user", self.max_kills_per_user),
            ("max-plans", self.max_plans),
        ]
    }
}

/// What the site and its operators have made of one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Terms {
    pub tier: Option<i32>,
    /// None if no share bears on it.
    pub share: Option<ShareTerms>,
    /// Under its earlier ids.
    pub preemptions: u32,
    /// [`crate::model::duration::NEVER`] for as long as it runs.
    pub protected_until: Option<f64>,
    pub eviction: Option<Eviction>,
    /// When it will be ended, if its time limit was cut to fit a gap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_at: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct QueueStatus {
    /// Jobs in SCHED that are neither standby nor held.
    pub waiting: usize,
    /// Those of them that have waited for `kill-after`.
    pub pressing: usize,
    pub longest_wait: f64,
    pub standby_waiting: usize,
    pub preemptible_now: Holding,
    /// Within [`SOON`].
    pub preemptible_soon: Holding,
    pub preemptible_later: Holding,
    pub tier: Option<i32>,
    pub capped: Capped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub jobs: usize,
    pub cores: u64,
    pub gpus: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PlanStatus {
    pub waiter: JobId,
    pub decided: f64,
    pub victims: usize,
    #[serde(flatten)]
    pub step: PlanStep,
    pub times_out: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "step")]
pub enum PlanStep {
    /// Victims are chosen, and wait for jobs ahead to start.
    Chosen,
    Warned {
        deadline: f64,
    },
    /// Time limits will make room by then.
    Patient {
        until: f64,
    },
    /// The resources are free or on their way back.
    Freeing,
    DryRun,
}

/// The answer to `why`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WhyAnswer {
    pub time: f64,
    #[serde(flatten)]
    pub why: Why,
    #[serde(flatten)]
    pub terms: Terms,
    /// The plugin is paused or in a dry run, so an order for the job is not carried out.
    #[serde(default)]
    pub suspended: bool,
    pub hold: Option<Hold>,
    /// Why it would not be requeued, though it is meant to be.
    #[serde(rename = "no-requeue")]
    pub no_requeue: Option<String>,
}

/// What the plugin makes of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "verdict", rename_all_fields = "kebab-case")]
pub enum Why {
    /// Nothing is being done for it. `estimate` is when time limits and promises allow room.
    Waits {
        reason: Reason,
        estimate: Option<f64>,
    },
    Planned {
        plan: PlanStatus,
    },
    /// It is held or gated for another job.
    Yields,
    /// It is waiting, and the plugin has found nothing in its way.
    Queued,
    /// `preemptible_from` is None if it is not preemptible.
    Running {
        preemptible_from: Option<f64>,
        checkpoint: Option<f64>,
        warning: Option<Warning>,
    },
    /// It is in CLEANUP or inactive, or there is no such job: its eventlog has the rest.
    Gone,
}

/// One row of the answer to `list`: a running job that is or will be preemptible.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Preemptible {
    /// With what it would lose if it were ended now.
    #[serde(flatten)]
    pub victim: crate::record::Victim,
    pub preemptible_after: f64,
    pub preemptible_from: f64,
    pub warning: Option<Warning>,
    #[serde(flatten)]
    pub terms: Terms,
}

/// Part of a long answer, in order of job id. Ask again with `{"after": next}` for the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub time: f64,
    pub jobs: Vec<T>,
    pub next: Option<JobId>,
}

/// One row of the answer to `jobs`: all that is known of an active job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSnapshot {
    pub facts: JobFacts,
    pub state: State,
    pub history: History,
}

/// The answer to `cluster`, from a survey of every queue taken for the purpose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClusterSnapshot {
    pub time: f64,
    pub settings: Settings,
    pub paused: bool,
    /// Of the instance's R.
    pub execution: Execution,
    pub survey: Survey,
    pub scheduler_details: SchedulerDetails,
    pub recent_kills: Vec<f64>,
    /// Those that count against `max-kills-per-user`, each with its user.
    pub recent_kills_by_user: Vec<(f64, u32)>,
    #[serde(flatten)]
    pub groups: Groups,
}

/// The request to `preempt`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Orders {
    pub ids: Vec<JobId>,
    /// When the jobs are to be ended. One that is past means as soon as their grace allows.
    pub deadline: f64,
    pub force: bool,
    pub dry_run: bool,
    /// What the victims are told.
    pub reason: Option<String>,
}

/// The request to `unpreempt`, and its answer: the jobs whose orders were withdrawn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobIds {
    pub ids: Vec<JobId>,
}

/// One row of the answer to `preempt`. It has a deadline or a refusal, or both if an earlier order stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub job: JobId,
    pub deadline: Option<f64>,
    pub refusal: Option<Refusal>,
}

/// The request to `protect`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protection {
    pub id: JobId,
    pub protect: bool,
    /// In seconds. With none, it lasts as long as the job.
    pub duration: Option<f64>,
}
