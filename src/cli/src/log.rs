//! `flux killbot log`.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use killbot_engine::JobId;
use killbot_engine::model::{duration, quoted};
use killbot_engine::record::{DecisionId, Event, HIDDEN, Outcome, Party, Record, Verdict, Victim};
use killbot_sim::text::amount;

use crate::flux::Flux;
use crate::output::{Format, Tone, json_line, print_all};
use crate::words::{clock, count, now, resources};

#[derive(clap::Args)]
pub struct Args {
    /// Only what concerns this job, as the one that waited or as a victim
    jobid: Option<String>,
    /// Only what concerns the jobs of this user, given by name or number
    #[arg(short, long)]
    user: Option<String>,
    /// Only what concerns the jobs of this bank
    #[arg(short = 'B', long)]
    bank: Option<String>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    format: Format,
}

/// The part of the record to read.
#[derive(clap::Args)]
pub struct Period {
    /// Only the last DURATION of the record, such as 2h or 7d
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    since: Option<f64>,
}

impl Period {
    pub fn start(&self) -> f64 {
        now() - self.since.unwrap_or(f64::INFINITY)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let flux = Flux::connect()?;
    let job = args.jobid.as_deref().map(|text| flux.parse_id(text)).transpose()?;
    let user = args.user.as_deref().map(user_id).transpose()?;
    let (mut records, start) = (flux.records()?, args.period.start());
    let owned = (user.is_some() || args.bank.is_some()).then(|| {
        jobs_of(&flux, &records, |uid, bank| {
            user.is_none_or(|it| it == uid) && args.bank.as_ref().is_none_or(|it| it == bank)
        })
    });
    let owned = owned.transpose()?;
    let is_wanted = |id| {
        job.is_none_or(|job| job == id) && owned.as_ref().is_none_or(|jobs| jobs.contains(&id))
    };
    // All of a decision concerns the job that it was made for.
    records.retain_mut(|Record { time, event, .. }| {
        *time >= start
            && (event.decision().is_some_and(|id| is_wanted(id.waiter)) || event.narrow(is_wanted))
    });
    if args.format.json {
        return print_all(records.iter().filter_map(|record| json_line(record).ok()));
    }
    let sees_all = flux.sees_whole_log();
    let rows = records.iter().flat_map(|it| rows(&flux, it, |job| sees_all && is_wanted(job)));
    print_all(args.format.table_lines("TIME EVENT JOBID FOR USER BANK DETAIL", rows))
}

fn user_id(name: &str) -> Result<u32> {
    let uid = uzers::get_user_by_name(name).map(|user| user.uid());
    uid.or(name.parse().ok()).with_context(|| format!("there is no user {}", quoted(name)))
}

/// The jobs in the records whose user and bank are wanted. Many records name neither.
fn jobs_of(
    flux: &Flux,
    records: &[Record],
    is_wanted: impl Fn(u32, &str) -> bool,
) -> Result<HashSet<JobId>> {
    let parties = records.iter().flat_map(|record| record.event.parties());
    let mut jobs: HashMap<_, _> =
        parties.map(|it| (it.job, is_wanted(it.user, &it.bank))).collect();
    for record in records {
        if let Event::Order { job, .. } | Event::Protect { job, .. } | Event::Unprotect { job, .. } =
            record.event
            && let Entry::Vacant(entry) = jobs.entry(job)
        {
            entry.insert(flux.listing(job)?.is_some_and(|it| is_wanted(it.userid, &it.bank)));
        }
    }
    Ok(jobs.into_iter().filter_map(|(job, is_wanted)| is_wanted.then_some(job)).collect())
}

/// One row for the record, and one for each victim of a decision. A verdict has one for each job.
/// `has_all_victims` is asked of the job that a decision was made for.
fn rows(
    flux: &Flux,
    record: &Record,
    has_all_victims: impl Fn(JobId) -> bool,
) -> Vec<(Tone, Vec<String>)> {
    let time = clock(record.time);
    let row = |event: &str, job, id: Option<&DecisionId>, party: Option<&Party>, detail: &str| {
        let waiter = id.filter(|id| id.waiter != HIDDEN).map(|id| flux.id(id.waiter));
        let waiter = waiter.unwrap_or_default();
        let user = party.map(|party| flux.user(party.user)).unwrap_or_default();
        let bank = party.map_or("", |party| &party.bank);
        vec![time.clone(), event.into(), flux.id(job), waiter, user, bank.into(), detail.into()]
    };
    let victim_row = |event, id, victim: &Victim, note: &str| {
        let detail = format!("{}{note}", loss(victim));
        row(event, victim.party.job, Some(id), Some(&victim.party), &detail)
    };
    let only = match &record.event {
        Event::Decision { id, dry_run, waiter, victims, .. } => {
            let (event, each) =
                if *dry_run { ("dry-run", "would-kill") } else { ("decision", "victim") };
            let lost = amount(victims.iter().map(Victim::lost_core_hours).sum());
            let detail = match has_all_victims(waiter.job) {
                true => format!("{}, {lost} core-hours", count(victims.len(), "victim")),
                false => "victims were chosen".into(),
            };
            let first = (Tone::Heading, row(event, waiter.job, None, Some(waiter), &detail));
            let rest = victims.iter().map(|victim| (Tone::Plain, victim_row(each, id, victim, "")));
            return (waiter.job != HIDDEN).then_some(first).into_iter().chain(rest).collect();
        }
        Event::Kill { id, victim, early } => {
            let note = if *early { "; it stopped during its grace" } else { "" };
            (Tone::Bad, victim_row("kill", id, victim, note))
        }
        Event::Finish { id, victim: Victim { party, .. } } => {
            let detail = "it ran to its end during its grace, and lost nothing";
            (Tone::Good, row("finish", party.job, Some(id), Some(party), detail))
        }
        Event::Verdict { id, verdict, jobs } => {
            let (tone, event, detail) = describe(*verdict);
            return jobs
                .iter()
                .map(|&job| (tone, row(event, job, Some(id), None, detail)))
                .collect();
        }
        Event::KillFailed { id, job, cause } => {
            (Tone::Warning, row("kill-failed", *job, Some(id), None, cause))
        }
        Event::Reprieve { id, job } => (Tone::Good, row("reprieve", *job, Some(id), None, "")),
        Event::Outcome { id, outcome } => {
            let (tone, event) = match outcome {
                Outcome::Started => (Tone::Good, "started"),
                Outcome::Left => (Tone::Warning, "left"),
                Outcome::Overtaken => (Tone::Warning, "overtaken"),
                Outcome::TimedOut => (Tone::Warning, "timed-out"),
                Outcome::Interrupted => (Tone::Plain, "interrupted"),
            };
            let detail =
                format!("{} after the decision", duration::format(record.time - id.decided));
            (tone, row(event, id.waiter, None, None, &detail))
        }
        Event::LateStart { job } => {
            (Tone::Plain, row("late-start", *job, None, None, "after its plans had failed"))
        }
        Event::Requeue { job, new_job } => {
            (Tone::Plain, row("requeue", *job, None, None, &format!("as {}", flux.id(*new_job))))
        }
        Event::Order { job, eviction } => {
            let force = if eviction.force { ", with force" } else { "" };
            let detail = format!(
                "by {}, to end at {}{force}{}",
                flux.user(eviction.by),
                clock(eviction.deadline),
                eviction.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default()
            );
            (Tone::Heading, row("order", *job, None, None, &detail))
        }
        Event::OrderWithdrawn { job } => (Tone::Good, row("order-withdrawn", *job, None, None, "")),
        Event::Eviction { victim, cut: true, .. } => {
            let detail = format!("{}; its time limit was cut to fit a gap", loss(victim));
            (Tone::Plain, row("eviction", victim.party.job, None, Some(&victim.party), &detail))
        }
        Event::Eviction { victim, by, .. } => {
            let detail = format!("{}; on the order of {}", loss(victim), flux.user(*by));
            (Tone::Bad, row("eviction", victim.party.job, None, Some(&victim.party), &detail))
        }
        Event::Protect { job, by, until } => {
            let until = until.map(|time| format!(", until {}", clock(time))).unwrap_or_default();
            (
                Tone::Plain,
                row("protect", *job, None, None, &format!("by {}{until}", flux.user(*by))),
            )
        }
        Event::Unprotect { job, by } => {
            (Tone::Plain, row("unprotect", *job, None, None, &format!("by {}", flux.user(*by))))
        }
        Event::RequeueFailed { job, cause } => {
            (Tone::Warning, row("requeue-failed", *job, None, None, cause))
        }
        // It is about no one job; `report` sums it.
        Event::StandbyWork { .. } => return Vec::new(),
    };
    vec![only]
}

fn describe(verdict: Verdict) -> (Tone, &'static str, &'static str) {
    match verdict {
        Verdict::Useful => (Tone::Good, "useful", "the room was used at once"),
        Verdict::Needless => (Tone::Warning, "needless", "the preemptor ran elsewhere"),
        Verdict::Diverted => (Tone::Warning, "diverted", "another normal job took the nodes"),
        Verdict::Futile => (Tone::Bad, "futile", "no normal job took the nodes at once"),
        Verdict::Unknown => (Tone::Plain, "unknown", "the plugin was removed too soon to tell"),
    }
}

fn loss(victim: &Victim) -> String {
    format!(
        "{} of work on {} of {}",
        duration::format(victim.lost_seconds),
        resources(victim.cores.into(), victim.gpus.into()),
        count(victim.nodes as usize, "node"),
    )
}
