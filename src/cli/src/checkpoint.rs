//! `flux killbot checkpoint`.

use anyhow::{Context, Result};
use killbot_engine::JobId;
use serde_json::{Value, json};

use crate::flux::{Flux, is_errno, reword};

#[derive(clap::Args)]
pub struct Args {
    /// The job [default: the one that this command runs in]
    ///
    /// In a batch script the default is the batch job. In a job within a batch job, it is the
    /// innermost job whose instance has the plugin.
    jobid: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let flux = Flux::connect()?;
    if let Some(text) = &args.jobid {
        return report(&flux, flux.parse_id(text)?);
    }
    // A task has FLUX_JOB_ID. A batch script has none: its instance is the job.
    let mut job = match std::env::var("FLUX_JOB_ID") {
        Ok(text) => flux.parse_id(&text).context("FLUX_JOB_ID")?,
        Err(_) => flux.ascend()?.context("this is not running in a job; give a JOBID")?,
    };
    loop {
        match report(&flux, job) {
            Err(error) if is_errno(&error, "ENOSYS") => job = flux.ascend()?.ok_or(error)?,
            result => return result,
        }
    }
}

fn report(flux: &Flux, job: JobId) -> Result<()> {
    flux.ask::<Value>("checkpoint", json!({"id": job}))
        .map(drop)
        .map_err(|error| reword(error, "EPERM", "it is not a running job of yours"))
        .with_context(|| format!("cannot report a checkpoint of {}", flux.id(job)))
}
