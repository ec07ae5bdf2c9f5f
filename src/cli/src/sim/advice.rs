// SPDX-License-Identifier: LGPL-3.0-only

//! What `--recommend` has found.

use anyhow::Result;
use killbot_sim::recommend::Recommendation;
use killbot_sim::study::Study;
use killbot_sim::{figures, verdict};
use serde_json::json;

use super::tables::{ALONE, description, row, table};
use crate::output::json_line;

/// Raised when a key goes or changes its meaning.
const JSON_VERSION: u32 = 2;

pub fn json(study: &Study, found: &Recommendation) -> Result<String> {
    json_line(&json!({
        "version": JSON_VERSION,
        "recommendation": found,
        "verdict": verdict::sentences(study, found).join(" "),
        "toml": found.toml(),
        "notes": study.notes,
    }))
}

pub fn render(study: &Study, found: &Recommendation) -> String {
    let figures = figures::of_settings(&found.trials[0].outcome);
    let alone = found.alone.iter().map(|outcome| row(ALONE, &figures, outcome));
    let trials = found.trials.iter().map(|trial| row(&trial.label, &figures, &trial.outcome));
    let headings = ["Settings"].into_iter().chain(figures.iter().map(|figure| figure.heading));
    let choice = match found.toml() {
        Some(toml) => format!("Recommended:\n\n{toml}"),
        None if found.chosen().preempts => "Recommended: the settings as given.\n".into(),
        None => "Recommended: no preemption.\n".into(),
    };
    let verdict = verdict::sentences(study, found).join("\n") + "\n";
    [description(study), table(headings, alone.chain(trials)), verdict, choice].join("\n")
}
