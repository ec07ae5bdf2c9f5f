// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot wait`.

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use killbot_engine::view::{Latest, RunState};

use super::jobs::{Jobs, no_such};
use crate::flux::{Flux, unless_errno};
use crate::output::complain;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A large sweep rests so many times as long as it takes to ask about it.
const REST: u32 = 10;

#[derive(Default)]
struct Tally {
    finished: usize,
    failed: usize,
    /// Of those.
    restarted: usize,
    highest_code: u8,
}

impl Tally {
    fn add(&mut self, restarts: u32, exit_code: u8) {
        *(if exit_code == 0 { &mut self.finished } else { &mut self.failed }) += 1;
        self.restarted += usize::from(restarts > 0);
        self.highest_code = self.highest_code.max(exit_code);
    }

    fn describe(&self, waiting: &[Latest]) -> String {
        let restarted = self.restarted + waiting.iter().filter(|job| job.restarts > 0).count();
        format!("{} finished, {} failed, {restarted} restarted", self.finished, self.failed)
    }
}

pub fn run(args: &Jobs) -> Result<ExitCode> {
    let flux = Flux::connect()?;
    let (mut jobs, unknown) = args.find(&flux)?;
    if !unknown.is_empty() {
        unknown.iter().for_each(|&id| complain(&no_such(&flux, id)));
        if jobs.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
    }
    let mut tally = Tally::default();
    unknown.iter().for_each(|_| tally.add(0, 1));
    let bar = ProgressBar::new((jobs.len() + unknown.len()) as u64)
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {elapsed_precise}")?)
        .with_finish(ProgressFinish::AndClear);
    let mut pause = FIRST_PAUSE;
    loop {
        jobs.retain(|job| {
            let RunState::Ended { exit_code, no_requeue } = &job.state else { return true };
            tally.add(job.restarts, *exit_code);
            if *exit_code != 0 {
                let cause = no_requeue.as_ref().map(|cause| format!(": {cause}"));
                let id = flux.id(job.first);
                bar.suspend(|| {
                    complain(&format!(
                        "{id} failed with status {exit_code}{}",
                        cause.unwrap_or_default()
                    ))
                });
            }
            false
        });
        let owed = jobs.iter().filter(|job| job.state != RunState::Active).count();
        bar.set_position((tally.finished + tally.failed) as u64);
        bar.set_message(format!("{}, {owed} to be requeued", tally.describe(&jobs)));
        match &jobs[..] {
            [] => break,
            [Latest { job, state: RunState::Active, .. }] => {
                bar.enable_steady_tick(LONGEST_PAUSE);
                unless_errno(flux.await_end(*job), &[libc::ENOENT])?;
                pause = FIRST_PAUSE;
            }
            // No event tells of a requeue, for the eventlog is closed by then.
            _ => {
                sleep(pause);
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
        let began = Instant::now();
        refresh(&flux, &mut jobs)?;
        pause = pause.max(REST * began.elapsed().min(LONGEST_PAUSE));
    }
    drop(bar);
    eprintln!("{}.", tally.describe(&[]));
    Ok(tally.highest_code.into())
}

fn refresh(flux: &Flux, jobs: &mut [Latest]) -> Result<()> {
    let answers = flux.latest(&Vec::from_iter(jobs.iter().map(|job| job.job)))?;
    for (job, answer) in jobs.iter_mut().zip(answers) {
        // Flux has purged that run. A plugin that was loaded since knows the job by its first id.
        let had_plugin = answer.is_none() && flux.has_plugin()?;
        let again = || anyhow::Ok(flux.latest(&[job.job, job.first])?.into_iter().flatten().next());
        match answer.map_or_else(again, |answer| Ok(Some(answer)))? {
            Some(answer) => *job = answer,
            None if had_plugin && flux.has_plugin()? => {
                let cause = "Flux has purged its last run, so how that ended is unknown".into();
                job.state = RunState::Ended { exit_code: 1, no_requeue: Some(cause) };
            }
            None => job.state = RunState::Owed { obstacle: None },
        }
    }
    Ok(())
}
