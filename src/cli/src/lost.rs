// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot lost`: the time that preemption has cost, for a site that does not bill it.

use std::collections::BTreeMap;

use anyhow::Result;
use killbot_engine::JobId;
use killbot_engine::record::{Record, Victim};
use serde::Serialize;
use serde_json::json;

use crate::flux::Flux;
use crate::log::Period;
use crate::output::{Format, Tone, cells, print, print_json};
use crate::words::clock;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Grouping {
    Job,
    User,
    Bank,
}

#[derive(clap::Args)]
pub struct Args {
    /// One row for each job, each user in each bank, or each bank
    #[arg(long, value_name = "GROUP", default_value = "job")]
    by: Grouping,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Row {
    #[serde(flatten)]
    job: Option<Job>,
    #[serde(flatten)]
    user: Option<User>,
    bank: String,
    jobs: usize,
    lost_seconds: f64,
    lost_node_seconds: f64,
    lost_core_seconds: f64,
    lost_gpu_seconds: f64,
    kept_seconds: f64,
    kept_core_seconds: f64,
}

#[derive(Clone, Serialize)]
struct Job {
    job: JobId,
    time: f64,
    queue: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct User {
    username: String,
    user: u32,
}

pub fn run(args: &Args) -> Result<()> {
    let (flux, start) = (Flux::connect()?, args.period.start());
    let mut rows = BTreeMap::new();
    for Record { time, event, .. } in flux.records()?.into_iter().filter(|it| it.time >= start) {
        let Some(victim) = event.preempted().cloned() else { continue };
        let Victim { party, nodes, cores, gpus, lost_seconds, kept_seconds } = victim;
        let job = (args.by == Grouping::Job).then(|| Job {
            job: party.job,
            time,
            queue: party.queue.to_string(),
        });
        let user = (args.by != Grouping::Bank)
            .then(|| User { username: flux.user(party.user), user: party.user });
        let key = (job.as_ref().map(|it| it.job), user.clone(), party.bank.clone());
        let row = rows.entry(key).or_insert(Row {
            job,
            user,
            bank: party.bank.to_string(),
            ..Row::default()
        });
        row.jobs += 1;
        row.lost_seconds += lost_seconds;
        row.lost_node_seconds += lost_seconds * f64::from(nodes);
        row.lost_core_seconds += lost_seconds * f64::from(cores);
        row.lost_gpu_seconds += lost_seconds * f64::from(gpus);
        row.kept_seconds += kept_seconds;
        row.kept_core_seconds += kept_seconds * f64::from(cores);
    }
    if args.format.json {
        return print_json(json!({"rows": Vec::from_iter(rows.values())}));
    }
    let first = match args.by {
        Grouping::Job => "JOBID TIME QUEUE USER >UID ",
        Grouping::User => "USER >UID ",
        Grouping::Bank => "",
    };
    let headings = format!(
        "{first}BANK >JOBS >LOST-SECONDS >LOST-NODE-SECONDS >LOST-CORE-SECONDS >LOST-GPU-SECONDS \
         >KEPT-SECONDS >KEPT-CORE-SECONDS"
    );
    if !args.csv {
        return print(&args.format.table(
            &headings,
            rows.values().map(|row| (Tone::Plain, row.cells(&flux, str::to_owned))),
        ));
    }
    let mut csv = csv::Writer::from_writer(Vec::new());
    if !args.format.no_header {
        csv.write_record(headings.to_lowercase().replace('>', "").split(' '))?;
    }
    rows.values().try_for_each(|row| csv.write_record(row.cells(&flux, as_text)))?;
    print(&String::from_utf8(csv.into_inner()?)?)
}

impl Row {
    fn cells(&self, flux: &Flux, text: fn(&str) -> String) -> Vec<String> {
        // The id is plain ASCII, which no spreadsheet misreads.
        let job = self.job.iter().flat_map(|it| cells![it.job, clock(it.time), text(&it.queue)]);
        let user = self.user.iter().flat_map(|it| cells![text(&flux.user(it.user)), it.user]);
        let seconds = [
            self.lost_seconds,
            self.lost_node_seconds,
            self.lost_core_seconds,
            self.lost_gpu_seconds,
            self.kept_seconds,
            self.kept_core_seconds,
        ];
        job.chain(user)
            .chain(cells![text(&self.bank), self.jobs])
            .chain(seconds.map(|it| format!("{it:.1}")))
            .collect()
    }
}

/// A spreadsheet takes a cell that begins with no letter for a formula, a number or a date, unless
/// an apostrophe comes first.
fn as_text(name: &str) -> String {
    let guard = if name.starts_with(|c: char| !c.is_alphabetic()) { "'" } else { "" };
    format!("{guard}{}", killbot_sim::text::printable(name))
}

#[test]
fn a_name_stays_text_in_a_spreadsheet() {
    let names = ["lab", "", "=1+1", "@x", "-2", "007", "\t=1"];
    assert_eq!(names.map(as_text), ["lab", "", "'=1+1", "'@x", "'-2", "'007", "'\\t=1"]);
}
