//! The figures of one replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use crate::account::Account;
use crate::kills::{Verdict, kills};
use crate::replay::{Config, Run, Summary};
use crate::workload::Job;

const UNKNOWN_NAME: &str = "(unknown)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Loss {
    pub kills: u64,
    pub lost_core_hours: f64,
}

/// docs/simulator.md defines each figure. Waits are those of normal jobs unless named otherwise.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    /// Only with a backlog, as is the account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harvest: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<Account>,
    pub lost_core_hours: f64,
    pub lost_gpu_hours: f64,
    pub kills: u64,
    pub futile_kills: u64,
    pub bypassed_kills: u64,
    pub dry_run_kills: u64,
    pub dry_run_lost_core_hours: f64,
    pub runs_cut_short: u64,
    pub mean_wait_seconds: f64,
    pub median_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub max_wait_seconds: f64,
    pub standby_mean_wait_seconds: f64,
    pub standby_p95_wait_seconds: f64,
    pub jobs_finished: u64,
    pub makespan_seconds: f64,
    pub utilization: f64,
    pub losses_by_user: BTreeMap<String, Loss>,
    pub losses_by_bank: BTreeMap<String, Loss>,
    /// Of the history's own.
    #[serde(skip)]
    pub has_preemptible_jobs: bool,
    /// In ascending order.
    #[serde(skip)]
    pub waits: Vec<f64>,
}

impl Outcome {
    pub fn of(runs: &[Run], summary: &Summary, config: &Config) -> Result<Self> {
        let account = config.backlog.as_ref().map(|it| Account::of(runs, summary.idle, it, config));
        let account = account.transpose()?;
        let own = || runs.iter().filter(|run| !run.job.is_extra);
        let wait = |run: &Run| run.started - run.queued;
        let standby = || own().filter(|run| run.job.is_preemptible());
        let finished = |run: &&Run| run.preemption.is_none();
        let mut waits: Vec<f64> =
            runs.iter().filter(|run| !run.job.is_preemptible()).map(wait).collect();
        waits.sort_by(f64::total_cmp);
        let mut by_job = BTreeMap::<_, f64>::new();
        standby().for_each(|run| *by_job.entry(run.job.number).or_default() += wait(run));
        let mut standby_waits = Vec::from_iter(by_job.into_values());
        standby_waits.sort_by(f64::total_cmp);
        let kills = kills(runs, config);
        let judged = |verdict| kills.iter().filter(|kill| kill.verdict == verdict).count() as u64;
        let makespan = runs.iter().map(|run| run.ended).fold(0.0, f64::max);
        let useful =
            sum(runs, |run| (run.useful_until() - run.started) * f64::from(run.size().cores));
        Ok(Self {
            harvest: account.as_ref().map(Account::harvest),
            account,
            lost_core_hours: sum(runs, Run::lost_core_hours),
            lost_gpu_hours: sum(runs, |run| run.lost_seconds() * f64::from(run.size().gpus))
                / 3600.0,
            kills: kills.len() as u64,
            futile_kills: judged(Verdict::Futile),
            bypassed_kills: judged(Verdict::Bypassed),
            dry_run_kills: summary.dry_run_kills,
            dry_run_lost_core_hours: summary.dry_run_lost_core_hours,
            runs_cut_short: runs.iter().filter(|run| run.was_cut_short()).count() as u64,
            mean_wait_seconds: sum(&waits, |&wait| wait) / waits.len().max(1) as f64,
            median_wait_seconds: percentile(&waits, 0.5),
            p95_wait_seconds: percentile(&waits, 0.95),
            max_wait_seconds: percentile(&waits, 1.0),
            standby_mean_wait_seconds: sum(standby(), wait)
                / standby().filter(finished).count().max(1) as f64,
            standby_p95_wait_seconds: percentile(&standby_waits, 0.95),
            jobs_finished: own().filter(finished).count() as u64,
            makespan_seconds: makespan,
            utilization: useful / (makespan * config.cluster.total_cores()),
            losses_by_user: losses(runs, |job| &job.user),
            losses_by_bank: losses(runs, |job| &job.bank),
            has_preemptible_jobs: !standby_waits.is_empty(),
            waits,
        })
    }
}

/// `Iterator::sum` of nothing is minus zero, which would be printed as such.
fn sum<T>(items: impl IntoIterator<Item = T>, value: impl Fn(T) -> f64) -> f64 {
    items.into_iter().fold(0.0, |sum, item| sum + value(item))
}

/// By nearest rank; 0 if there are no values.
fn percentile(sorted: &[f64], share: f64) -> f64 {
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(0.0)
}

fn losses(runs: &[Run], name: fn(&Job) -> &Option<Arc<str>>) -> BTreeMap<String, Loss> {
    let mut losses = BTreeMap::<_, Loss>::new();
    for run in runs.iter().filter(|run| run.preemption.is_some()) {
        let loss =
            losses.entry(name(&run.job).as_deref().unwrap_or(UNKNOWN_NAME).to_owned()).or_default();
        loss.kills += u64::from(!run.was_cut_short());
        loss.lost_core_hours += run.lost_core_hours();
    }
    losses
}
