//! The distribution of normal jobs' waits, one line for each policy.

use killbot_engine::model::duration;
use maud::{Markup, html};

use super::chart::{Chart, percent_ticks};
use crate::policy::Policy;
use crate::study::Findings;

const STEPS: u32 = 300;
const TICKS: [f64; 9] =
    [1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, 86_400.0, 604_800.0, 2_592_000.0];

pub fn chart(findings: &Findings, focus: Policy) -> Markup {
    if findings.outcomes.iter().all(|(_, outcome)| outcome.waits.is_empty()) {
        return html! { p { "Every job is preemptible." } };
    }
    let longest =
        findings.outcomes.iter().map(|(_, outcome)| outcome.max_wait_seconds).fold(60.0, f64::max)
            * 1.1;
    let ticks = TICKS.into_iter().filter(|&wait| wait <= longest);
    let chart = Chart {
        height: 260.0,
        x_title: "wait (logarithmic)",
        x_ticks: ticks.map(|wait| (wait.log(longest), duration::format(wait))).collect(),
        y_ticks: percent_ticks(),
    };
    let line = |waits: &[f64]| {
        let started_within =
            |wait: f64| waits.partition_point(|&other| other <= wait) as f64 / waits.len() as f64;
        let shares = (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS));
        chart.points(shares.map(|share| (share, started_within(longest.powf(share)))))
    };
    let legend: Vec<_> =
        findings.outcomes.iter().map(|(policy, _)| (policy.name(), policy.label())).collect();
    let mut back_to_front: Vec<_> = findings.outcomes.iter().collect();
    back_to_front.sort_by_key(|(policy, _)| *policy == focus);
    let plot = html! {
        @for (policy, outcome) in back_to_front {
            polyline.(policy.name()).focus[*policy == focus] points=(line(&outcome.waits)) { title { (policy.label()) } }
        }
    };
    chart.draw(
        "The share of normal jobs that started within a given time. Higher is better.",
        &legend,
        plot,
    )
}
