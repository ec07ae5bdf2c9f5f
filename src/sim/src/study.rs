//! One trace under one or more policies: what the table, the JSON and the report all show.

use std::borrow::Cow;

use anyhow::Result;
use killbot_engine::Settings;
use killbot_engine::model::duration;
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use crate::backlog::Backlog;
use crate::kills::{Kill, kills};
use crate::outcome::Outcome;
use crate::policy::Policy;
use crate::replay::{Config, Run, replay};
use crate::text::{grouped, printable};
use crate::totals::Totals;
use crate::trace::Trace;
use crate::workload::Job;

/// Raised when a key of [`Study::json`] goes or changes its meaning.
const JSON_VERSION: u32 = 1;

pub struct Study {
    /// Where the trace came from.
    pub source: String,
    pub trace: Trace,
    pub jobs: Vec<Job>,
    /// Its policy is the one shown in detail.
    pub config: Config,
    pub notes: Vec<String>,
}

pub struct Findings {
    pub outcomes: Vec<(Policy, Outcome)>,
    /// Of the policy shown in detail.
    pub runs: Vec<Run>,
    /// See [`Study::alone`].
    pub alone: Option<Outcome>,
}

impl Findings {
    pub fn outcome(&self, policy: Policy) -> Option<&Outcome> {
        self.outcomes.iter().find(|(other, _)| *other == policy).map(|(_, outcome)| outcome)
    }
}

impl Study {
    /// Replays the jobs under each policy, on all cores.
    pub fn run(&self, policies: &[Policy], job_done: &(dyn Fn() + Sync)) -> Result<Findings> {
        let replays = policies.par_iter().with_max_len(1).map(|&policy| {
            let (outcome, runs) =
                self.replay(&Config { policy, ..self.config.clone() }, job_done)?;
            Ok(((policy, outcome), (policy == self.config.policy).then_some(runs)))
        });
        let (outcomes, runs): (Vec<_>, Vec<_>) = replays.collect::<Result<_>>()?;
        let runs = runs.into_iter().flatten().next().unwrap_or_default();
        Ok(Findings { outcomes, runs, alone: self.alone()? })
    }

    /// Calls `job_done` each time that a job of the history finishes.
    pub fn replay(&self, config: &Config, job_done: &dyn Fn()) -> Result<(Outcome, Vec<Run>)> {
        let mut runs = Vec::with_capacity(self.jobs.len());
        let summary = replay(self.jobs.iter().cloned(), config, |run| {
            if run.preemption.is_none() && !run.job.is_extra {
                job_done();
            }
            runs.push(run);
        })?;
        Ok((Outcome::of(&runs, &summary, config)?, runs))
    }

    /// What a backlog is judged against: the history with no extra jobs and no preemption.
    pub fn alone(&self) -> Result<Option<Outcome>> {
        let backlog = self.config.backlog.as_ref().map(Backlog::emptied);
        let config =
            Config { policy: Policy::None, smallest_first: false, backlog, ..self.config.clone() };
        config.backlog.as_ref().map(|_| Ok(self.replay(&config, &|| {})?.0)).transpose()
    }

    /// The id that `run`'s job has in the trace.
    pub fn id_of(&self, run: &Run) -> Cow<'_, str> {
        match run.job.is_extra {
            true => format!("extra-{}", run.job.number + 1).into(),
            false => (*self.trace.jobs[run.job.number].id).into(),
        }
    }

    fn preemptible_jobs(&self) -> usize {
        self.jobs.iter().filter(|job| job.is_preemptible()).count()
    }

    /// What was replayed, as labelled lines that are safe to print.
    pub fn description(&self) -> Vec<(&'static str, String)> {
        let Config { cluster, discipline, separate_lists, epilog, settings, .. } = &self.config;
        let preemptible = self.preemptible_jobs() as f64;
        let jobs = self.jobs.len() as f64;
        let (mut shown, defaults) = (settings.as_arguments(), Settings::default().as_arguments());
        shown.retain(|pair| pair.starts_with("kill-after=") || !defaults.contains(pair));
        let mut machine = format!("{cluster}, {discipline} scheduling");
        if *separate_lists {
            machine += " in separate lists";
        }
        if *epilog > 0.0 {
            machine += &format!(", epilogs of up to {}", duration::format(*epilog));
        }
        if self.config.setup > 0.0 {
            machine += &format!(", {} to set up a job", duration::format(self.config.setup));
        }
        if self.config.smallest_first {
            machine += ", the smallest preemptible jobs first";
        }
        let mut lines = vec![
            ("Trace", format!("{} ({})", self.source, self.trace.format)),
            ("Read", Totals::of(&self.trace, cluster.cores).to_string()),
            (
                "Jobs",
                format!(
                    "{}, of which {} ({:.0}%) are preemptible",
                    grouped(jobs),
                    grouped(preemptible),
                    100.0 * preemptible / jobs
                ),
            ),
            ("Cluster", machine),
            ("Settings", shown.join(" ")),
        ];
        lines.extend(self.config.backlog.iter().map(|backlog| ("Backlog", backlog.to_string())));
        lines.extend(self.config.checkpoint_on_warning.map(|takes| {
            let (share, takes) = (100.0 * self.config.checkpoint_share, duration::format(takes));
            (
                "Saving",
                format!("{share:.0}% of preemptible jobs save their work when warned, in {takes}"),
            )
        }));
        lines.extend(self.config.min_time.map(|least| {
            (
                "Gaps",
                format!("their time limits may be cut to {} to fit a gap", duration::format(least)),
            )
        }));
        lines.extend(self.trace.skipped.iter().map(|(reason, skipped)| {
            let rows = if skipped.rows == 1 { "row, on" } else { "rows, the first on" };
            (
                "Skipped",
                format!(
                    "{reason}: {} {rows} line {}",
                    grouped(skipped.rows as f64),
                    skipped.first_line
                ),
            )
        }));
        lines.extend(self.notes.iter().map(|note| ("Note", note.clone())));
        lines.into_iter().map(|(label, text)| (label, printable(&text))).collect()
    }

    pub fn json(&self, findings: &Findings, list_kills: bool) -> Value {
        let config = &self.config;
        let policies = findings.outcomes.iter().map(|(policy, outcome)| {
            let mut figures = json!(outcome);
            figures["model"] = policy.is_model().into();
            (policy.name().to_owned(), figures)
        });
        let mut document = json!({
            "version": JSON_VERSION,
            "trace": {
                "format": self.trace.format,
                "jobs": self.jobs.len(),
                "preemptible_jobs": self.preemptible_jobs(),
                "read": Totals::of(&self.trace, config.cluster.cores),
                "skipped": self.trace.skipped,
            },
            "cluster": config.cluster,
            "scheduler": config.discipline,
            "separate_lists": config.separate_lists,
            "epilog_seconds": config.epilog,
            "setup_seconds": config.setup,
            "smallest_first": config.smallest_first,
            "seed": config.seed,
            "exit_delay_seconds": config.exit_delay,
            "checkpoint_every_seconds": config.checkpoint_every,
            "checkpoint_on_warning_seconds": config.checkpoint_on_warning,
            "checkpoint_share": config.checkpoint_share,
            "min_time_seconds": config.min_time,
            "backlog": config.backlog,
            "settings": config.settings,
            "notes": self.notes,
            "policies": policies.collect::<Map<_, _>>(),
        });
        if let Some(alone) = &findings.alone {
            document["alone"] = json!(alone);
        }
        if list_kills {
            document["kills"] =
                kills(&findings.runs, config).iter().map(|kill| self.kill_json(kill)).collect();
        }
        document
    }

    fn kill_json(&self, kill: &Kill) -> Value {
        json!({
            "at_seconds": kill.at,
            "victim": self.id_of(kill.victim),
            "waiting_job": self.id_of(kill.waiter),
            "lost_core_hours": kill.victim.lost_core_hours(),
            "verdict": kill.verdict.name(),
        })
    }
}
