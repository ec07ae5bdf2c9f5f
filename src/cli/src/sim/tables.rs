//! A study as text for a terminal.

use killbot_engine::model::duration;
use killbot_sim::figures::{self, Figure, MODEL_CAVEAT, percent};
use killbot_sim::kills::kills;
use killbot_sim::outcome::Outcome;
use killbot_sim::study::{Findings, Study};
use killbot_sim::text::amount;

use crate::output::{Tone, lines};

pub const ALONE: &str = "no extra jobs";

pub fn render(study: &Study, findings: &Findings, list_kills: bool) -> String {
    let mut parts = vec![description(study), comparison(study, findings)];
    parts.extend(idle_time(findings));
    if findings.outcomes.iter().any(|(policy, _)| policy.is_model()) {
        parts.push(format!("{MODEL_CAVEAT}\n"));
    }
    if list_kills {
        parts.push(kill_list(study, findings));
    }
    parts.join("\n")
}

pub fn description(study: &Study) -> String {
    study.description().into_iter().map(|(label, text)| format!("{label:9}{text}\n")).collect()
}

pub fn row(name: &str, figures: &[Figure], outcome: &Outcome) -> Vec<String> {
    let cells = figures.iter().map(|figure| (figure.format)((figure.value)(outcome)));
    [name.into()].into_iter().chain(cells).collect()
}

fn comparison(study: &Study, findings: &Findings) -> String {
    let dry_run = study.config.settings.dry_run;
    let figures = figures::of_policies(&findings.outcomes[0].1);
    let headings = ["Policy"].into_iter().chain(figures.iter().map(|figure| figure.heading));
    let alone = findings.alone.iter().map(|outcome| (ALONE.into(), outcome));
    let named = findings.outcomes.iter().map(|(policy, outcome)| (policy.label(), outcome));
    let rows = alone.chain(named).map(|(name, outcome)| {
        let mut row = row(&name, &figures, outcome);
        row.extend(dry_run.then(|| outcome.dry_run_kills.to_string()));
        row
    });
    table(headings.chain(dry_run.then_some("Would kill")), rows)
}

/// A column for each policy.
fn idle_time(findings: &Findings) -> Option<String> {
    let accounts: Vec<_> =
        findings.outcomes.iter().map(|it| it.1.account).collect::<Option<_>>()?;
    let names = findings.outcomes.iter().map(|(policy, _)| policy.name());
    let rows = accounts.first()?.parts().into_iter().enumerate().map(|(at, (name, _))| {
        let shares = accounts.iter().map(|it| percent(it.share(it.parts()[at].1)));
        [name.into()].into_iter().chain(shares).collect()
    });
    Some(table(["Time that normal jobs left idle"].into_iter().chain(names), rows))
}

fn kill_list(study: &Study, findings: &Findings) -> String {
    let rows = kills(&findings.runs, &study.config).into_iter().map(|kill| {
        vec![
            study.id_of(kill.victim).into(),
            study.id_of(kill.waiter).into(),
            format!("{:.0}s", kill.at),
            duration::format(kill.at - kill.victim.started),
            amount(kill.victim.lost_core_hours()),
            kill.verdict.name().into(),
        ]
    });
    table(["Victim", "Waiting job", "At", "Had run", "Lost core-h", "Verdict"], rows)
}

pub fn table<'a>(
    headings: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let headings = Vec::from_iter(headings.into_iter().map(str::to_uppercase));
    let columns = Vec::from_iter((0..headings.len()).map(|column| column > 0));
    let rows = [headings].into_iter().chain(rows).map(|cells| (Tone::Plain, cells));
    lines(columns, rows).map(|(_, line)| line + "\n").collect()
}
