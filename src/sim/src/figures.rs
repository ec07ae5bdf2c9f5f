//! The columns of a comparison, the same in the table and the report.

use killbot_engine::model::duration;

use crate::outcome::Outcome;
use crate::text::{amount, grouped};

/// A column of the comparison.
pub struct Figure {
    pub heading: &'static str,
    /// For a reader who has not read the manual.
    pub in_plain_words: &'static str,
    pub value: fn(&Outcome) -> f64,
    pub format: fn(f64) -> String,
}

const fn figure(
    [heading, in_plain_words]: [&'static str; 2],
    value: fn(&Outcome) -> f64,
    format: fn(f64) -> String,
) -> Figure {
    Figure { heading, in_plain_words, value, format }
}

const HARVEST: Figure =
    figure(["Harvest", "Idle time put to use"], |it| it.harvest.unwrap_or(0.0), percent);
const LOST: Figure = figure(["Lost core-h", "Core-hours lost"], |it| it.lost_core_hours, amount);
const KILLS: Figure = figure(["Kills", "Interruptions"], |it| it.kills as f64, grouped);
const FUTILE: Figure = figure(["Futile", "In vain"], |it| it.futile_kills as f64, grouped);
const BYPASSED: Figure = figure(["Bypassed", "Not needed"], |it| it.bypassed_kills as f64, grouped);
const WAIT: Figure =
    figure(["Mean wait", "Mean wait"], |it| it.mean_wait_seconds, duration::format);
const LONG_WAIT: Figure =
    figure(["95% wait", "95% start within"], |it| it.p95_wait_seconds, duration::format);
const STANDBY_WAIT: Figure = figure(
    ["Standby wait", "Preemptible jobs' wait"],
    |it| it.standby_mean_wait_seconds,
    duration::format,
);
const USE: Figure = figure(["Use", "Machine in use"], |it| it.utilization, percent);

/// For policies side by side, of which `any` is one.
pub fn of_policies(any: &Outcome) -> Vec<Figure> {
    let rest = [LOST, KILLS, FUTILE, BYPASSED, WAIT, LONG_WAIT, STANDBY_WAIT, USE];
    any.harvest.map(|_| HARVEST).into_iter().chain(rest).collect()
}

/// For settings side by side, of which `any` is one.
pub fn of_settings(any: &Outcome) -> Vec<Figure> {
    let harvest = any.harvest.map(|_| HARVEST);
    let standby_wait = any.has_preemptible_jobs.then_some(STANDBY_WAIT);
    harvest.into_iter().chain([WAIT, LONG_WAIT]).chain(standby_wait).chain([LOST, KILLS]).collect()
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// What a reader must know about rows that are marked as models.
pub const MODEL_CAVEAT: &str =
    "A model imitates only that scheduler's choice of victims, and is otherwise the plugin.";
