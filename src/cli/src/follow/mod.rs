// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot wait`, `cancel` and `restarts`, which follow jobs through their requeues.

mod cancel;
mod jobs;
mod wait;

use anyhow::{Context, Result};
use killbot_engine::stored;
use serde_json::json;

use crate::flux::Subject;
use crate::life::Life;
use crate::output::{print, print_json};
pub use cancel::run as cancel;
pub use jobs::Jobs;
pub use wait::run as wait;

#[derive(clap::Args)]
pub struct Restarts {
    #[command(flatten)]
    subject: Subject,
    /// Print JSON, with the job's first id
    #[arg(long)]
    json: bool,
}

pub fn restarts(args: &Restarts) -> Result<()> {
    let (flux, job) = args.subject.find()?;
    let eventlog = Life::read(&flux, job)?.with_context(|| jobs::no_such(&flux, job))?.eventlog;
    let count = stored::requeue_count(&eventlog);
    if !args.json {
        return print(&format!("{count}\n"));
    }
    let first = stored::restart(&eventlog).map_or(job, |restart| restart.first);
    print_json(json!({"count": count, "first": first}))
}
