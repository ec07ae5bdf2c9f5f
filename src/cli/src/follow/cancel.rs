// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot cancel`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use killbot_engine::view::{Latest, RunState};
use serde_json::{Value, json};

use super::jobs::{Jobs, no_such};
use crate::flux::Flux;
use crate::output::complain;
use crate::words::count;

pub fn run(args: &Jobs) -> Result<ExitCode> {
    let flux = Flux::connect()?;
    let (mut jobs, unknown) = args.find(&flux)?;
    unknown.iter().for_each(|&id| complain(&no_such(&flux, id)));
    // The youngest first, so that none starts on the nodes or the end of another.
    jobs.sort_by_key(|job| std::cmp::Reverse(job.first));
    let (is_sweep, mut cancelled, mut failed) =
        (args.all || jobs.len() > 1, 0, !unknown.is_empty());
    for latest in jobs {
        let job = latest.job;
        match cancel(&flux, latest) {
            Ok(true) => cancelled += 1,
            // Part of a sweep is usually over.
            Ok(false) if is_sweep => {}
            other => {
                failed = true;
                complain(&other.map_or_else(
                    |error| format!("{error:#}"),
                    |_| format!("{} has already ended", flux.id(job)),
                ));
            }
        }
    }
    if is_sweep {
        eprintln!("Cancelled {}.", count(cancelled, "job"));
    }
    Ok(u8::from(failed).into())
}

/// Returns false if the job had ended. It may pass from one state to the next at any moment.
fn cancel(flux: &Flux, mut latest: Latest) -> Result<bool> {
    let mut was_owed = false;
    loop {
        match latest.state {
            RunState::Active if flux.cancel(latest.job)? => return Ok(true),
            RunState::Active => {}
            RunState::Owed { .. } => {
                was_owed = true;
                flux.ask::<Value>("withdraw", json!({"id": latest.job})).with_context(|| {
                    format!("cannot give up the requeue of {}", flux.id(latest.job))
                })?;
            }
            RunState::Ended { .. } => return Ok(was_owed),
        }
        match flux.latest(&[latest.job])?.pop().flatten() {
            Some(now) => latest = now,
            None => return Ok(was_owed),
        }
    }
}
