//! One trace under one or more policies: what the table, the JSON and the report all show.

use anyhow::Result;
use killbot_engine::Settings;
use killbot_engine::model::duration;
use serde_json::{Map, Value, json};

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
}

impl Findings {
    pub fn outcome(&self, policy: Policy) -> Option<&Outcome> {
        self.outcomes.iter().find(|(other, _)| *other == policy).map(|(_, outcome)| outcome)
    }
}

impl Study {
    /// Replays the jobs under each policy, calling `job_done` each time one finishes.
    pub fn run(&self, policies: &[Policy], mut job_done: impl FnMut(Policy)) -> Result<Findings> {
        let mut findings = Findings { outcomes: Vec::new(), runs: Vec::new() };
        for &policy in policies {
            let config = Config { policy, ..self.config.clone() };
            let mut runs = Vec::with_capacity(self.jobs.len());
            let summary = replay(self.jobs.iter().cloned(), &config, |run| {
                if run.preemption.is_none() {
                    job_done(policy);
                }
                runs.push(run);
            })?;
            findings.outcomes.push((policy, Outcome::of(&runs, summary.dry_run_kills, &config)));
            if policy == self.config.policy {
                findings.runs = runs;
            }
        }
        Ok(findings)
    }

    /// The id that `run`'s job has in the trace.
    pub fn id_of(&self, run: &Run) -> &str {
        &self.trace.jobs[run.job.number].id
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
            "settings": config.settings,
            "notes": self.notes,
            "policies": policies.collect::<Map<_, _>>(),
        });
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
