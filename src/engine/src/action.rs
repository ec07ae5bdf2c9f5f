//! What the engine asks its host to do.

use crate::job::Warning;
use crate::model::idset::IdSet;
use crate::model::job_id::JobId;
use crate::record::Record;
use crate::survey::Query;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Answer with [`crate::Engine::handle_survey`].
    Survey(Query),
    /// Hold a pending job (0), or give it back its own priority.
    SetPriority {
        job: JobId,
        priority: u32,
    },
    /// Constrain a held job to keep off these ranks. Like any update, that takes the job through
    /// PRIORITY, which the host reports.
    Steer {
        job: JobId,
        avoid: IdSet,
    },
    /// Cut a held job's time limit to so many seconds, so that it fits a gap. That is an update too.
    /// If the job starts so, report it with [`crate::Engine::handle_cut`].
    Cut {
        job: JobId,
        limit: f64,
    },
    /// Give a job its own constraints or time limit again.
    Unsteer {
        job: JobId,
    },
    /// Make the scheduler look at a job again, leaving it at `priority`.
    Nudge {
        job: JobId,
        priority: u32,
    },
    /// Tell a job that it will be ended, and send it the signal that it asked for.
    Warn {
        job: JobId,
        warning: Warning,
        signal: Option<u8>,
    },
    /// Tell a warned job that it will not be ended after all.
    Reprieve {
        job: JobId,
        waiter: JobId,
    },
    /// End a job. Report a failure with [`crate::Engine::handle_end_failed`].
    End {
        job: JobId,
        waiter: JobId,
    },
    /// Show on a job why nothing is done for it, or take that down.
    Explain {
        job: JobId,
        reason: Option<String>,
    },
    /// Add a dependency, so that the job cannot take an allowance freed for another.
    Gate {
        job: JobId,
        label: String,
    },
    Ungate {
        job: JobId,
        label: String,
    },
    /// Make flux-accounting look at its held jobs again.
    PokeAccounting,
    Record(Box<Record>),
    /// Something that an operator should read.
    Log(String),
    /// A slice of planning is done. Poll again, after other work if there is any.
    Yield,
}
