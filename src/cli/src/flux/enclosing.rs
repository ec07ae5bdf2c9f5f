// SPDX-License-Identifier: LGPL-3.0-only

//! Finds the job that is meant, from within a job or a batch script.

use anyhow::{Context, Result};
use killbot_engine::JobId;
use serde_json::{Value, json};

use super::{Flux, is_errno};

#[derive(clap::Args)]
pub struct Subject {
    /// The job, in any of Flux's forms [default: the one that this command runs in]
    ///
    /// In a batch script the default is the batch job. In a job within a batch job, it is the
    /// innermost job whose instance has the plugin.
    jobid: Option<String>,
}

impl Subject {
    pub fn enclosing() -> Self {
        Self { jobid: None }
    }

    /// Connects to the job's instance.
    pub fn find(&self) -> Result<(Flux, JobId)> {
        let flux = Flux::connect()?;
        let job = match &self.jobid {
            Some(text) => named(&flux, flux.parse_id(text)?)?,
            None => enclosing(&flux)?,
        };
        Ok((flux, job))
    }
}

/// A batch script has an instance of its own, and may name a job of the one outside it.
pub fn named(flux: &Flux, job: JobId) -> Result<JobId> {
    while lacks_plugin(flux) && flux.listing(job)?.is_none() && flux.ascend()?.is_some() {}
    Ok(job)
}

/// A task has FLUX_JOB_ID. A batch script has none: its instance is the job.
fn enclosing(flux: &Flux) -> Result<JobId> {
    let mut job = match std::env::var("FLUX_JOB_ID") {
        Ok(text) => flux.parse_id(&text).context("FLUX_JOB_ID")?,
        Err(_) => flux.ascend()?.context("this is not running in a job; give a JOBID")?,
    };
    while lacks_plugin(flux)
        && let Some(outer) = flux.ascend()?
    {
        job = outer;
    }
    Ok(job)
}

fn lacks_plugin(flux: &Flux) -> bool {
    flux.rpc::<Value>("job-manager.killbot.why", &json!({}))
        .is_err_and(|error| is_errno(&error, libc::ENOSYS))
}
