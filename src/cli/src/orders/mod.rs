// SPDX-License-Identifier: LGPL-3.0-only

//! The operator's hand: `flux killbot preempt`, `clear`, `protect` and `unprotect`.

pub mod clear;

use anyhow::{Context, Result, ensure};
use killbot_engine::model::duration;
use killbot_engine::view::{JobIds, Orders, Page, Protection, Ruling};
use killbot_engine::{JobId, Refusal};
use serde_json::{Value, json};

use crate::flux::{Flux, reword};
use crate::output::{Format, Tone, cells, print, print_json};
use crate::words::{clock, count, when};

/// So many ids fit in a request.
const BATCH: usize = 128;
const OWNER_ONLY: &str = "only the instance owner may do that";

/// The options of every order to preempt.
#[derive(clap::Args)]
pub struct Manner {
    /// End a job even if its preemptible-after is not up, or it is protected
    #[arg(long)]
    force: bool,
    /// Show what would be done, and touch no job
    #[arg(long)]
    dry_run: bool,
    /// What the victims are told, in one line
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Withdraw the orders for those jobs instead, and reprieve any that were warned
    #[arg(long, conflicts_with_all = ["force", "dry_run", "reason"])]
    cancel: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Preempt {
    /// Running jobs, in any of Flux's forms
    #[arg(required = true)]
    jobid: Vec<String>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(clap::Args)]
pub struct Protect {
    /// An active job, in any of Flux's forms
    jobid: String,
    /// For how long, such as 2h [default: as long as it runs]
    #[arg(value_parser = duration::parse)]
    duration: Option<f64>,
}

#[derive(clap::Args)]
pub struct Unprotect {
    /// An active job, in any of Flux's forms
    jobid: String,
}

pub fn preempt(args: &Preempt) -> Result<()> {
    let flux = Flux::connect()?;
    let ids: Result<Vec<_>> = args.jobid.iter().map(|text| flux.parse_id(text)).collect();
    if args.manner.cancel {
        return args.manner.withdraw(&flux, &ids?);
    }
    let rulings = args.manner.give(&flux, &ids?, 0.0)?;
    let refused = rulings.jobs.iter().filter(|it| it.refusal.is_some()).count();
    if args.manner.format.json {
        print_json(
            json!({"time": rulings.time, "dry-run": args.manner.dry_run, "jobs": rulings.jobs}),
        )?;
    } else {
        let rows = rulings.jobs.iter().map(|it| {
            let (tone, fate) = args.manner.fate(it, rulings.time);
            (tone, cells![flux.id(it.job), fate])
        });
        print(&args.manner.format.table("JOBID FATE", rows))?;
    }
    ensure!(refused == 0, "{} cannot be preempted", count(refused, "job"));
    Ok(())
}

impl Manner {
    fn give(&self, flux: &Flux, ids: &[JobId], deadline: f64) -> Result<Page<Ruling>> {
        let mut all = Page { time: 0.0, jobs: Vec::new(), next: None };
        let (force, dry_run) = (self.force, self.dry_run);
        // With no job there is still a request, which a pause refuses.
        for ids in ids.chunks(BATCH).chain(ids.is_empty().then_some(ids)) {
            let orders =
                Orders { ids: ids.into(), deadline, force, dry_run, reason: self.reason.clone() };
            let page: Page<Ruling> = flux
                .ask("preempt", json!(orders))
                .map_err(|error| reword(error, libc::EPERM, OWNER_ONLY))?;
            all.time = page.time;
            all.jobs.extend(page.jobs);
        }
        Ok(all)
    }

    fn withdraw(&self, flux: &Flux, ids: &[JobId]) -> Result<()> {
        let mut withdrawn = Vec::new();
        for ids in ids.chunks(BATCH) {
            let answer = flux.ask::<JobIds>("unpreempt", json!(JobIds { ids: ids.into() }));
            withdrawn.extend(answer.map_err(|error| reword(error, libc::EPERM, OWNER_ONLY))?.ids);
        }
        if self.format.json {
            return print_json(json!({"withdrawn": withdrawn}));
        }
        print(&format!("{} withdrawn.\n", count(withdrawn.len(), "order")))
    }

    fn fate(&self, ruling: &Ruling, now: f64) -> (Tone, String) {
        let Some(refusal) = ruling.refusal else {
            let verb = if self.dry_run { "would end" } else { "ends" };
            return (Tone::Plain, format!("{verb} {}", when(ruling.deadline.unwrap_or(now), now)));
        };
        let cause = match refusal {
            Refusal::NotRunning => "it is not running".into(),
            Refusal::NotPreemptible => "it is not preemptible".into(),
            Refusal::Promised { until } => {
                format!("it is not preemptible until {}; --force overrides that", clock(until))
            }
            Refusal::Protected { until: None } => "it is protected; --force overrides that".into(),
            Refusal::Protected { until: Some(until) } => {
                format!("it is protected until {}; --force overrides that", clock(until))
            }
        };
        let fate = ruling.deadline.map_or("spared".into(), |time| {
            format!("ends {} on an earlier order, and no sooner", when(time, now))
        });
        (Tone::Warning, format!("{fate}: {cause}"))
    }
}

pub fn protect(args: &Protect) -> Result<()> {
    let duration = args.duration.filter(|seconds| seconds.is_finite());
    let job = set_protection(&args.jobid, true, duration)?;
    print(&format!(
        "{job} is protected for {}.\n",
        duration.map_or("as long as it runs".into(), duration::format)
    ))
}

pub fn unprotect(args: &Unprotect) -> Result<()> {
    print(&format!("{} is no longer protected.\n", set_protection(&args.jobid, false, None)?))
}

/// Returns the job's id, for people.
fn set_protection(jobid: &str, protect: bool, duration: Option<f64>) -> Result<String> {
    let flux = Flux::connect()?;
    let id = flux.parse_id(jobid)?;
    flux.ask::<Value>("protect", json!(Protection { id, protect, duration }))
        .map_err(|error| reword(error, libc::EPERM, OWNER_ONLY))
        .with_context(|| format!("cannot change the protection of {}", flux.id(id)))?;
    Ok(flux.id(id))
}
