//! The distribution of normal jobs' waits, one line for each policy and one for the site as it is.

use killbot_engine::model::duration;
use maud::{Markup, html};

use super::chart::{Chart, percent_ticks};
use crate::outcome::Outcome;
use crate::policy::Policy;
use crate::study::Findings;

const STEPS: u32 = 300;
const TICKS: [f64; 9] =
    [1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, 86_400.0, 604_800.0, 2_592_000.0];

/// `today` has no preemption and no extra jobs.
pub fn chart(findings: &Findings, today: &Outcome, focus: Policy) -> Markup {
    if today.waits.is_empty() {
        return html! { p { "Every job is preemptible." } };
    }
    // Each line has its CSS class and its name.
    let policies = findings.outcomes.iter().filter(|it| it.1 != *today);
    let policies = policies.map(|(policy, it)| (policy.name(), policy.in_plain_words(), it));
    let mut lines = Vec::from_iter([("normal", "As today", today)].into_iter().chain(policies));
    let longest = 1.1 * lines.iter().map(|it| it.2.max_wait_seconds).fold(60.0, f64::max);
    let ticks = TICKS.into_iter().filter(|&wait| wait <= longest);
    let chart = Chart {
        height: 260.0,
        x_title: "wait, on a logarithmic scale",
        x_ticks: ticks.map(|wait| (wait.log(longest), duration::format(wait))).collect(),
        y_ticks: percent_ticks(),
    };
    let line = |waits: &[f64]| {
        let started_within =
            |wait: f64| waits.partition_point(|&other| other <= wait) as f64 / waits.len() as f64;
        let shares = (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS));
        chart.points(shares.map(|share| (share, started_within(longest.powf(share)))))
    };
    let legend = Vec::from_iter(lines.iter().map(|&(class, name, _)| (class, name.into())));
    lines.sort_by_key(|it| it.0 == focus.name());
    let plot = html! {
        @for (class, name, outcome) in lines {
            polyline.(class).focus[class == focus.name()] points=(line(&outcome.waits)) { title { (name) } }
        }
    };
    chart.draw(
        "The share of normal jobs that started within a given time. Higher is better.",
        &legend,
        plot,
    )
}
