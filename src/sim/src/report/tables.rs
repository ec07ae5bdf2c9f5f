//! The report's tables: policies side by side, and losses by user and bank.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::figures::{FIGURES, MODEL_CAVEAT};
use crate::outcome::{Loss, Outcome};
use crate::policy::Policy;
use crate::study::Findings;
use crate::text::{amount, grouped, printable};

const NAMES_SHOWN: usize = 12;

pub fn comparison(findings: &Findings, focus: Policy) -> Markup {
    let largest = |value: fn(&Outcome) -> f64| {
        findings.outcomes.iter().map(|(_, outcome)| value(outcome)).fold(0.0, f64::max)
    };
    html! {
        div.scroll { table {
            tr { th { "Policy" } @for figure in &FIGURES { th { (figure.heading) } } }
            @for (policy, outcome) in &findings.outcomes {
                tr.focus[*policy == focus] {
                    td { (policy.label()) }
                    @for figure in &FIGURES {
                        @let value = (figure.value)(outcome);
                        (bar_cell(&(figure.format)(value), value, largest(figure.value)))
                    }
                }
            }
        } }
        p.caption {
            "A kill whose nodes went to no job of a greater class is futile if the waiting job did not "
            "start when its victims had left, and bypassed if it started elsewhere. Mean and 95% wait are those of normal jobs. Use leaves out lost work. "
            @if findings.outcomes.iter().any(|(policy, _)| policy.is_model()) { (MODEL_CAVEAT) }
        }
    }
}

pub fn losses(outcome: &Outcome) -> Markup {
    html! {
        @if outcome.kills == 0 {
            p { "Nobody: no job was preempted." }
        } @else {
            div.pair {
                (loss_table("User", &outcome.losses_by_user))
                (loss_table("Bank", &outcome.losses_by_bank))
            }
        }
    }
}

fn loss_table(heading: &str, losses: &BTreeMap<String, Loss>) -> Markup {
    let mut rows: Vec<(String, Loss)> =
        losses.iter().map(|(name, loss)| (printable(name), *loss)).collect();
    rows.sort_by(|a, b| b.1.lost_core_hours.total_cmp(&a.1.lost_core_hours));
    if rows.len() > NAMES_SHOWN + 1 {
        let rest = rows.split_off(NAMES_SHOWN);
        let sum = Loss {
            kills: rest.iter().map(|(_, loss)| loss.kills).sum(),
            lost_core_hours: rest.iter().map(|(_, loss)| loss.lost_core_hours).sum(),
        };
        rows.push((format!("({} others)", rest.len()), sum));
    }
    let largest = rows.iter().map(|(_, loss)| loss.lost_core_hours).fold(0.0, f64::max);
    html! {
        table {
            tr { th { (heading) } th { "Lost core-h" } th { "Kills" } }
            @for (name, loss) in &rows {
                tr {
                    td.name { (name) }
                    (bar_cell(&amount(loss.lost_core_hours), loss.lost_core_hours, largest))
                    td { (grouped(loss.kills as f64)) }
                }
            }
        }
    }
}

fn bar_cell(text: &str, value: f64, largest: f64) -> Markup {
    let percent = if largest > 0.0 { 100.0 * value / largest } else { 0.0 };
    html! { td.bar style=(format!("--share:{percent:.1}%")) { (text) } }
}
