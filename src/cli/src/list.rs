//! `flux killbot list`.

use anyhow::Result;
use killbot_engine::model::duration;
use killbot_engine::view::{Preemptible, ShareState};
use serde::Serialize;
use serde_json::json;

use crate::flux::Flux;
use crate::output::{Format, Tone, cells, print, print_json};
use crate::words::from_now;

#[derive(clap::Args)]
pub struct Args {
    /// Only jobs in this queue
    #[arg(short, long)]
    queue: Option<String>,
    /// Only jobs of this user, given by name or number
    #[arg(short, long)]
    user: Option<String>,
    /// Only jobs that may be preempted now
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    job: Preemptible,
    username: String,
    name: String,
}

pub fn run(args: &Args) -> Result<()> {
    let flux = Flux::connect()?;
    let page = flux.ask_all::<Preemptible>("list")?;
    let mut names = flux.names_of_running_jobs()?;
    let row = |job: Preemptible| {
        let party = &job.victim.party;
        let (username, name) = (flux.user(party.user), names.remove(&party.job));
        Row { job, username, name: name.unwrap_or_default() }
    };
    let rows: Vec<Row> =
        page.jobs.into_iter().map(row).filter(|row| args.selects(row, page.time)).collect();
    if args.format.json {
        return print_json(json!({"time": page.time, "jobs": rows}));
    }
    let has_tiers = rows.iter().any(|row| row.job.terms.tier.is_some());
    let tier = if has_tiers { " >TIER" } else { "" };
    let has_shares = rows.iter().any(|row| row.job.terms.share.is_some());
    let share = if has_shares { " SHARE" } else { "" };
    print(&args.format.table(
        &format!(
            "JOBID USER QUEUE BANK{tier}{share} >NODES >CORES >GPUS >UNSAVED PREEMPTIBLE NAME"
        ),
        rows.iter().map(|row| row.cells(&flux, page.time, [has_tiers, has_shares])),
    ))
}

impl Args {
    fn selects(&self, row: &Row, now: f64) -> bool {
        let party = &row.job.victim.party;
        let is_owner = |user: &String| *user == row.username || user.parse() == Ok(party.user);
        self.queue.as_deref().is_none_or(|queue| queue == &*party.queue)
            && self.user.as_ref().is_none_or(is_owner)
            && (!self.now || row.job.preemptible_from <= now)
    }
}

impl Row {
    fn cells(
        &self,
        flux: &Flux,
        now: f64,
        [has_tiers, has_shares]: [bool; 2],
    ) -> (Tone, Vec<String>) {
        let Preemptible { victim, preemptible_from, warning, terms, .. } = &self.job;
        let (tone, state) =
            match warning.map(|it| it.deadline).or(terms.eviction.as_ref().map(|it| it.deadline)) {
                Some(deadline) => (Tone::Bad, format!("ends {}", from_now(deadline, now))),
                None if terms.protected_until.is_some() => (Tone::Good, "protected".into()),
                None if *preemptible_from <= now => (Tone::Warning, "now".into()),
                None => (Tone::Plain, from_now(*preemptible_from, now)),
            };
        let party = &victim.party;
        let mut cells = cells![flux.id(party.job), self.username, party.queue, party.bank];
        cells.extend(has_tiers.then(|| terms.tier.map(|it| it.to_string()).unwrap_or_default()));
        cells.extend(has_shares.then(|| match terms.share.as_ref().map(|it| it.state) {
            Some(ShareState::Borrowed) => "borrowed".into(),
            Some(_) => "within".into(),
            None => String::new(),
        }));
        cells.extend(cells![victim.nodes, victim.cores, victim.gpus]);
        cells.extend(cells![duration::format(victim.lost_seconds), state, self.name]);
        (tone, cells)
    }
}
