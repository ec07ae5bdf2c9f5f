// SPDX-License-Identifier: LGPL-3.0-only

//! Replays a history with no preemption and under a few settings, and says which of them pays.

use anyhow::Result;
use killbot_engine::model::duration;
use killbot_engine::settings::AUTO;
use rayon::prelude::*;
use serde::Serialize;

use crate::outcome::Outcome;
use crate::policy::Policy;
use crate::replay::Config;
use crate::study::{Findings, Study};

/// Normal jobs' mean wait may grow by this factor, and then by `kill-after` and the grace.
const WAIT_FACTOR: f64 = 1.1;
/// Nobody notices so many more seconds.
const LEAST_ALLOWANCE: f64 = 60.0;
/// A change must harvest this much more of the idle time.
const MORE_HARVEST: f64 = 0.01;
/// With no backlog, it must lose at most this share of the work.
const LESS_LOSS: f64 = 0.95;
/// The first that is not given is tried.
const KILL_AFTERS: [f64; 2] = [300.0, 30.0];
const MAX_PATIENCE: f64 = 8.0 * 3600.0;
/// A grace that is tried is this many times what a job takes to save.
const GRACE_MARGIN: f64 = 1.5;
/// The grace that is tried where no job saves, for some victims finish in it.
const PLAIN_GRACE: f64 = 120.0;

/// Settings to lay over those given, each a key and its value.
type Changes = Vec<(&'static str, String)>;

/// One replay of the whole history.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub preempts: bool,
    #[serde(skip)]
    pub changes: Changes,
    #[serde(rename = "settings")]
    pub label: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Pays,
    /// No preemption does as well.
    DoesNotPay,
    /// Whatever is chosen, the extra jobs keep normal jobs waiting for longer than is allowed.
    CostsWaiting,
}

#[derive(Serialize)]
pub struct Recommendation {
    /// No preemption comes first, and then the settings as given.
    pub trials: Vec<Trial>,
    /// Its place among the trials.
    pub choice: usize,
    pub conclusion: Conclusion,
    pub allowed_wait_seconds: f64,
    /// The history with no extra jobs and no preemption, if there is a backlog.
    pub alone: Option<Outcome>,
}

/// A policy of no preemption has no settings to try, so the plugin's handler stands in for it.
fn candidates(config: &Config) -> Vec<(Policy, Changes)> {
    let policy = match config.policy {
        Policy::None => config.settings.handler.into(),
        policy => policy,
    };
    let given = config.settings.grace;
    let (other_grace, is_needed) = match config.checkpoint_on_warning {
        Some(takes) if given < takes => ((GRACE_MARGIN * takes).ceil(), true),
        _ if given > 0.0 => (0.0, false),
        _ => (PLAIN_GRACE, false),
    };
    let grace = ("grace", exact(other_grace));
    let delay = KILL_AFTERS.into_iter().find(|&delay| delay != config.settings.kill_after);
    let delay = Vec::from_iter(delay.map(|delay| ("kill-after", exact(delay))));
    let patience = match config.settings.patience {
        AUTO => vec![("patience", "0".into())],
        _ => vec![("patience", "auto".into()), ("max-patience", exact(MAX_PATIENCE))],
    };
    let others = [delay].into_iter().chain((policy == Policy::Minkill).then_some(patience));
    let others = others.map(|it| [it, Vec::from_iter(is_needed.then(|| grace.clone()))].concat());
    let changes = [Vec::new(), vec![grace.clone()]].into_iter().chain(others);
    [(Policy::None, Vec::new())].into_iter().chain(changes.map(|it| (policy, it))).collect()
}

/// At most how often `job_done` is called.
pub fn steps(study: &Study) -> usize {
    candidates(&study.config).len() * study.jobs.len()
}

/// What is `known` of the study is not replayed again.
pub fn recommend(
    study: &Study,
    known: Option<&Findings>,
    job_done: &(dyn Fn() + Sync),
) -> Result<Recommendation> {
    let run = |(policy, changes): (Policy, Changes)| {
        let mut config = Config { policy, ..study.config.clone() };
        changes
            .iter()
            .try_for_each(|(key, value)| config.settings.set(key, &value.as_str().into()))?;
        let outcome = match known.and_then(|it| it.outcome(policy)) {
            Some(outcome) if changes.is_empty() => outcome.clone(),
            _ => study.replay(&config, job_done)?.0,
        };
        let preempts = policy != Policy::None;
        let label = label(preempts, &changes);
        Ok((Trial { preempts, changes, label, outcome }, config.settings.longest_grace()))
    };
    let replays: Result<Vec<_>> =
        candidates(&study.config).into_par_iter().with_max_len(1).map(run).collect();
    let (trials, graces): (Vec<_>, Vec<_>) = replays?.into_iter().unzip();
    let alone = known.map_or_else(|| study.alone(), |it| Ok(it.alone.clone()))?;
    // It is the same for all, or a longer `kill-after` would excuse itself.
    let delay = study.config.settings.kill_after + graces.into_iter().fold(0.0, f64::max);
    Ok(choose(trials, alone, delay))
}

fn label(preempts: bool, changes: &Changes) -> String {
    let pairs = changes.iter().map(|(key, value)| format!("{key}={value}"));
    match (preempts, changes.is_empty()) {
        (false, _) => "no preemption".into(),
        (true, true) => "as given".into(),
        (true, false) => Vec::from_iter(pairs).join(" "),
    }
}

/// A duration that reads back as it was.
fn exact(seconds: f64) -> String {
    let short = duration::format(seconds);
    if duration::parse(&short) == Ok(seconds) { short } else { format!("{seconds}s") }
}

/// Of the trials that keep normal jobs' waits short enough, the first that no later one clearly beats.
fn choose(trials: Vec<Trial>, alone: Option<Outcome>, delay: f64) -> Recommendation {
    let wait = |at: &usize| trials[*at].outcome.mean_wait_seconds;
    let quickest = (0..trials.len()).min_by(|a, b| wait(a).total_cmp(&wait(b))).unwrap_or(0);
    let allowed = match &alone {
        Some(alone) => WAIT_FACTOR * alone.mean_wait_seconds + delay.max(LEAST_ALLOWANCE),
        None => WAIT_FACTOR * wait(&quickest) + LEAST_ALLOWANCE,
    };
    let beats = |new: &Outcome, old: &Outcome| match (new.account, old.account) {
        (Some(new), Some(old)) => new.work() > old.work() + MORE_HARVEST * old.left_idle,
        _ => new.lost_core_hours < LESS_LOSS * old.lost_core_hours,
    };
    let best_within = |allowed: f64| {
        let fit = (0..trials.len()).filter(|at| wait(at) <= allowed);
        fit.reduce(
            |old, new| {
                if beats(&trials[new].outcome, &trials[old].outcome) { new } else { old }
            },
        )
    };
    let (choice, conclusion) = match best_within(allowed) {
        Some(at) if trials[at].preempts => (at, Conclusion::Pays),
        Some(at) => (at, Conclusion::DoesNotPay),
        None => {
            let nearest = best_within(WAIT_FACTOR * wait(&quickest));
            (nearest.unwrap_or(quickest), Conclusion::CostsWaiting)
        }
    };
    Recommendation { trials, choice, conclusion, allowed_wait_seconds: allowed, alone }
}

impl Recommendation {
    pub fn chosen(&self) -> &Trial {
        &self.trials[self.choice]
    }

    /// What to add to the plugin's configuration, if anything.
    pub fn toml(&self) -> Option<String> {
        let changes = &self.chosen().changes;
        let lines = changes.iter().map(|(key, value)| format!("{key} = \"{value}\"\n"));
        (!changes.is_empty())
            .then(|| format!("[job-manager.killbot]\n{}", String::from_iter(lines)))
    }
}
