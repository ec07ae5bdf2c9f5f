//! One self-contained HTML page about a study. maud escapes every name from the trace.

mod chart;
mod node_map;
mod tables;
mod usage;
mod waits;

use maud::{DOCTYPE, PreEscaped, html};

use crate::recommend::Recommendation;
use crate::study::{Findings, Study};
use crate::text::printable;
use crate::verdict;

pub fn html(study: &Study, findings: &Findings, found: &Recommendation) -> String {
    let policy = study.config.policy;
    let [advice, gain, cost] = verdict::sentences(study, found);
    let outcome = findings.outcome(policy);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Preemption on " (printable(&study.source)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "What preemption would do" }
                p.headline { strong { (advice) } " " (gain) " " (cost) }
                h2 { "The choices" }
                (tables::choices(found))
                h2 { "What was replayed" }
                dl {
                    @for (label, text) in study.description() { dt { (label) } dd { (text) } }
                }
                p { "The rest of this page is of the settings as given." }
                @if let Some(account) = outcome.and_then(|it| it.account) {
                    h2 { "Where the idle time went" }
                    (tables::idle_time(&account))
                }
                @if findings.outcomes.len() > 1 {
                    h2 { "Other ways to choose which jobs to end" }
                    (tables::comparison(findings, policy))
                }
                h2 { "Waiting times of normal jobs" }
                (waits::chart(findings, found.alone.as_ref().unwrap_or(&found.trials[0].outcome), policy))
                h2 { "Use over time" }
                (usage::chart(&findings.runs, &study.config))
                h2 { "Who loses work" }
                @if let Some(outcome) = outcome { (tables::losses(outcome)) }
                h2 { "One preemption" }
                (node_map::picture(study, &findings.runs))
            }
        }
    };
    page.into_string()
}
