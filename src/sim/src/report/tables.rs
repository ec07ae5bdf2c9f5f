//! The report's tables: policies and settings side by side, the idle time, and losses by user and bank.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::account::Account;
use crate::figures::{self, Figure, MODEL_CAVEAT, percent};
use crate::outcome::{Loss, Outcome};
use crate::policy::Policy;
use crate::recommend::Recommendation;
use crate::study::Findings;
use crate::text::{amount, grouped, printable};

const NAMES_SHOWN: usize = 12;

/// A row's name, its figures, and whether it stands out.
type Row<'a> = (&'a str, &'a Outcome, bool);

fn side_by_side(heading: &str, figures: &[Figure], rows: &[Row]) -> Markup {
    let largest =
        |figure: &Figure| rows.iter().map(|row| (figure.value)(row.1)).fold(0.0, f64::max);
    html! {
        div.scroll { table {
            tr { th { (heading) } @for figure in figures { th { (figure.in_plain_words) } } }
            @for &(name, outcome, stands_out) in rows {
                tr.focus[stands_out] {
                    td { (name) }
                    @for figure in figures {
                        @let value = (figure.value)(outcome);
                        (bar_cell(&(figure.format)(value), value, largest(figure)))
                    }
                }
            }
        } }
    }
}

pub fn choices(found: &Recommendation) -> Markup {
    let alone = found.alone.iter().map(|it| ("no extra jobs, as today", it, false));
    let trials = found.trials.iter().enumerate();
    let trials = trials.map(|(at, it)| (&*it.label, &it.outcome, at == found.choice));
    let figures = figures::of_settings(&found.trials[0].outcome);
    html! {
        (side_by_side("Settings", &figures, &Vec::from_iter(alone.chain(trials))))
        p.caption {
            "The choice in bold is recommended. The first two waits are those of normal jobs. "
            code { "kill-after" } " is how long a job waits before others are interrupted for it, "
            code { "grace" } " is how long those then have to save their work, and "
            code { "patience" } " lets a job wait for others to end by themselves if that spares much work."
        }
        @if let Some(toml) = found.toml() { pre { (toml) } }
    }
}

pub fn comparison(findings: &Findings, focus: Policy) -> Markup {
    let rows = findings.outcomes.iter();
    let rows =
        Vec::from_iter(rows.map(|(it, outcome)| (it.in_plain_words(), outcome, *it == focus)));
    html! {
        (side_by_side("Policy", &figures::of_policies(rows[0].1), &rows))
        p.caption {
            "An interruption was in vain if the waiting job did not start after it, and not needed if "
            "that job started elsewhere. The first two waits are those of normal jobs. Lost work does not count as use. "
            @if findings.outcomes.iter().any(|(policy, _)| policy.is_model()) { (MODEL_CAVEAT) }
        }
    }
}

pub fn idle_time(account: &Account) -> Markup {
    html! {
        table {
            tr { th { "Of the time that normal jobs left idle" } th { "Core-hours" } th.wide { "Share" } }
            @for (name, core_hours) in account.parts() {
                @let share = account.share(core_hours);
                tr { td { (name) } td { (amount(core_hours)) } (bar_cell(&percent(share), share, 1.0)) }
            }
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
                (loss_table("Account", &outcome.losses_by_bank))
            }
        }
    }
}

fn loss_table(heading: &str, losses: &BTreeMap<String, Loss>) -> Markup {
    let mut rows: Vec<(String, Loss)> =
        losses.iter().map(|(name, loss)| (printable(name), *loss)).collect();
    rows.sort_by(|a, b| {
        b.1.lost_core_hours.total_cmp(&a.1.lost_core_hours).then(b.1.kills.cmp(&a.1.kills))
    });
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
            tr { th { (heading) } th { "Core-hours lost" } th { "Interruptions" } }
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
