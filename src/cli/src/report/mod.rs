//! `flux killbot report`.

mod facilities;
mod history;
mod rehearsal;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;

use crate::flux::Flux;
use crate::log::Period;
use crate::output::{Format, print_json, print_sections};
use crate::snapshot::Snapshot;
use facilities::Analysis;
use history::{Grouping, History};

#[derive(clap::Args)]
pub struct Args {
    /// Sum the record only by these [default: all]
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    by: Vec<Grouping>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args) -> Result<()> {
    let flux = Flux::connect()?;
    let snapshot = Snapshot::take(&flux)?;
    let analysis = Analysis::new(&snapshot, &snapshot.preview()?);
    let groupings = if args.by.is_empty() { Grouping::value_variants() } else { &args.by };
    flux.flush_log()?;
    let history = History::new(
        &flux.records()?,
        args.period.start(),
        snapshot.cluster.settings.longest_grace(),
        groupings,
        &|uid| flux.user(uid),
    );
    if args.format.json {
        let time = snapshot.cluster.time;
        return print_json(json!({"time": time, "history": history, "now": analysis}));
    }
    print_sections([history.render(&args.format), analysis.render(&args.format)].concat())
}
