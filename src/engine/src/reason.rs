//! Why nothing is being done for a waiting job, and why one is held.

use crate::model::job_id::JobId;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum Reason {
    /// It exerts no pressure.
    Standby,
    /// It is a standby job that is held until there is room which no normal job is after.
    Parked,
    /// A standby job that an operator has expedited is ahead of it.
    Expedited {
        job: Option<JobId>,
    },
    Held,
    /// It has not yet waited for `kill-after`.
    TooSoon {
        until: f64,
    },
    QueueStopped,
    Unmodelled {
        cause: String,
    },
    /// It would not fit with every job that it may displace gone.
    NoRoom,
    /// The same, and it does not fit in its group's share, so it may displace no borrowed job.
    OverShare,
    /// It would fit once promises have run out.
    Promised {
        until: f64,
    },
    /// It would fit if `scope` allowed it.
    OutOfScope,
    /// It waits behind a job that it may not pass, or that would take what is freed.
    Behind {
        job: Option<JobId>,
    },
    /// `max-kills` would be exceeded.
    KillCap {
        until: Option<f64>,
    },
    /// `max-kills-per-user` would be.
    UserKillCap {
        until: Option<f64>,
    },
    /// `patience=auto`: time limits that end by then spare so many core-hours of work.
    Patient {
        until: f64,
        saves: f64,
    },
    /// There was room for it and it did not start.
    NotStarting {
        until: f64,
    },
    /// `max-plans` plans have failed.
    GaveUp,
    /// It waits for something that ending jobs cannot bring about.
    Dependencies,
    /// It would be over an accounting limit whatever was ended.
    OverLimit,
    Paused,
    /// The state of the instance could not be learned.
    Doubt {
        cause: String,
    },
}

/// Why the plugin holds a job, and for which other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// None in private mode, and for a standby job that merely has no room.
    pub job: Option<JobId>,
    #[serde(flatten)]
    pub cause: HoldCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "cause")]
pub enum HoldCause {
    /// It cannot start now, and could take the other's room or block it once it can.
    NoRoom,
    /// It could still be running on the other's room when that is needed, if the time is known.
    WouldDelay { from: Option<f64> },
    /// It could take room for which jobs have been ended.
    Preempted,
    /// It would pass the other, which is held too.
    Behind,
    /// It could take the other's allowance under flux-accounting's limits.
    Allowance,
    /// The other is steered, and Fluxion could reject it if a job with no time limit got in first.
    Steering,
}

/// Why an operator's order to preempt a job is not taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum Refusal {
    NotRunning,
    NotPreemptible,
    Promised {
        until: f64,
    },
    /// Only a time that is finite is given.
    Protected {
        until: Option<f64>,
    },
}

/// The text holds no time or job id, so that a memo changes only when the cause does.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Standby => "it is a standby job, and displaces nothing",
            Self::Parked => "it is a standby job, held until there is room that no other job needs",
            Self::UserKillCap { .. } => {
                "making room for it would exceed the cap on kills for one user's jobs"
            }
            Self::Patient { .. } => "waiting for time limits to end costs less than preempting",
            Self::Expedited { .. } => "an operator has expedited a standby job ahead of it",
            Self::Held => "it is held",
            Self::TooSoon { .. } => "it has not yet waited for kill-after",
            Self::QueueStopped => "its queue is stopped",
            Self::Unmodelled { cause } => return write!(f, "the plugin cannot tell what would make room for it: {cause}"),
            Self::NoRoom => "it would not fit even if every job that it may displace were ended",
            Self::OverShare => {
                "it would be over its share, and so takes nothing back from borrowers"
            }
            Self::Promised { .. } => "the jobs in its way are not yet preemptible",
            Self::OutOfScope => "the jobs in its way are on nodes outside its scope",
            Self::Behind { .. } => "it is behind a job that it may not pass",
            Self::KillCap { .. } => "making room for it would exceed the site's cap on kills",
            Self::NotStarting { .. } => "the scheduler did not start it when there was room",
            Self::GaveUp => "jobs were preempted for it in vain, and no more will be",
            Self::Dependencies => "it has a dependency that preemption cannot meet",
            Self::OverLimit => {
                "no jobs that it may displace would both free its limit in flux-accounting and make room"
            }
            Self::Paused => "preemption is paused",
            Self::Doubt { cause } => return write!(f, "Flux has not said which nodes and queues are up: {cause}"),
        })
    }
}
