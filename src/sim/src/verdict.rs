// SPDX-License-Identifier: LGPL-3.0-only

//! A recommendation in three sentences, for a reader who knows nothing of the plugin.

use crate::account::Account;
use crate::outcome::Outcome;
use crate::recommend::{Conclusion, Recommendation};
use crate::study::Study;
use crate::text::{amount, grouped};

/// What to do, what it gains, and what it costs.
pub fn sentences(study: &Study, found: &Recommendation) -> [String; 3] {
    let chosen = &found.chosen().outcome;
    match (&found.alone, chosen.account) {
        (Some(alone), Some(account)) => with_extra_jobs(study, found, alone, account),
        _ if study.config.settings.dry_run => [
            "This was a dry run, so it cannot tell whether preemption pays.".into(),
            "No job was interrupted.".into(),
            "Replay the history without --dry-run.".into(),
        ],
        _ if !study.jobs.iter().any(|job| job.is_preemptible()) => [
            "This replay cannot tell whether preemption pays.".into(),
            "None of its jobs may be interrupted.".into(),
            TRY_A_BACKLOG.into(),
        ],
        _ => with_the_same_jobs(found),
    }
}

const TRY_A_BACKLOG: &str = "To see how much extra work interruptible jobs could bring, \
                             replay the history with --standby-backlog=100.";

fn with_extra_jobs(
    study: &Study,
    found: &Recommendation,
    alone: &Outcome,
    account: Account,
) -> [String; 3] {
    let (chosen, today) = (found.chosen(), alone.account.map_or(0.0, |it| it.work()));
    let gain = account.work() - today;
    let is_gain = gain >= 0.005 * today;
    let advice = match found.conclusion {
        _ if !is_gain => "Preemption does not pay here: extra jobs would add next to no work.",
        Conclusion::Pays => {
            &format!("{}, if your users have work that may be interrupted.", it_pays(found))
        }
        Conclusion::DoesNotPay => {
            "Preemption does not pay here: a queue of low priority does as well without it."
        }
        Conclusion::CostsWaiting => {
            "Take on extra work here only if it is worth longer waits for normal jobs."
        }
    };
    let config = &study.config;
    let terms = match config.checkpoint_on_warning.filter(|_| config.checkpoint_share > 0.0) {
        _ if !chosen.preempts => " and no preemption".into(),
        Some(_) if config.checkpoint_share < 1.0 => {
            format!(", {} of which save their work when warned", percent(config.checkpoint_share))
        }
        Some(_) => " that save their work when warned".into(),
        None => String::new(),
    };
    let change = format!(
        "With a steady supply of extra jobs{terms}, the machine would have done {}{} work, a difference of {} core-hours.",
        if today > 0.0 { format!("{} ", percent(gain.abs() / today)) } else { String::new() },
        if gain < 0.0 { "less" } else { "more" },
        amount(gain.abs()),
    );
    let losses = match account.lost > 0.0 {
        true => format!(
            ", and interrupted jobs would have had to repeat {} of their work",
            percent(account.lost / (account.lost + account.kept))
        ),
        false => String::new(),
    };
    let cost = format!("Normal jobs would have waited {}{losses}.", waits(&chosen.outcome, alone));
    [advice.into(), change, cost]
}

fn with_the_same_jobs(found: &Recommendation) -> [String; 3] {
    let without = &found.trials[0].outcome;
    let pays = found.conclusion == Conclusion::Pays;
    let with = &if pays { found.chosen() } else { &found.trials[1] }.outcome;
    let advice = match pays {
        true => &format!("{}, in shorter waits for normal jobs.", it_pays(found)),
        false => "Preemption does not pay for the jobs of this history.",
    };
    let trade = format!(
        "With it, normal jobs would have waited {}, at the price of {} {} and {} core-hours done twice.",
        waits(with, without),
        grouped(with.kills as f64),
        if with.kills == 1 { "interruption" } else { "interruptions" },
        amount(with.lost_core_hours),
    );
    [advice.into(), trade, TRY_A_BACKLOG.into()]
}

fn it_pays(found: &Recommendation) -> &'static str {
    match found.chosen().changes.is_empty() {
        true => "Preemption pays here",
        false => "Preemption pays here with the settings below",
    }
}

fn waits(new: &Outcome, old: &Outcome) -> String {
    let [new, old] = [new, old].map(|it| in_words(it.mean_wait_seconds));
    match new == old {
        true => format!("{new} on average, as before"),
        false => format!("{new} on average instead of {old}"),
    }
}

fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share < 0.0995), 100.0 * share)
}

fn in_words(seconds: f64) -> String {
    let units = [("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)];
    match units.into_iter().find(|unit| seconds >= 2.0 * unit.1) {
        Some((name, length)) => format!("{} {name}", (10.0 * seconds / length).round() / 10.0),
        None => crate::text::count(seconds.round() as usize, "second"),
    }
}
