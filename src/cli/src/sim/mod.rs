//! `flux killbot sim`.

mod advice;
mod args;
mod progress;
mod tables;

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use killbot_sim::backlog::{Backlog, BacklogOptions};
use killbot_sim::cluster::{Cluster, ClusterOptions};
use killbot_sim::policy::Policy;
use killbot_sim::recommend::Recommendation;
use killbot_sim::replay::Config;
use killbot_sim::study::{Findings, Study};
use killbot_sim::text::printable;
use killbot_sim::trace::{ReadOptions, Trace};
use killbot_sim::workload::{self, Standby};
use killbot_sim::{recommend, report, synthetic};

use crate::output::{ascii_json, print};
pub use args::Args;
use progress::Progress;

/// Fewer say nothing of a site.
const FEWEST_JOBS: usize = 100;

pub fn run(args: Args) -> Result<()> {
    let study = prepare(&args)?;
    if args.recommend {
        ensure!(
            study.jobs.len() >= FEWEST_JOBS,
            "--recommend needs a history of at least {FEWEST_JOBS} jobs"
        );
        ensure!(
            study.config.backlog.is_some() || study.jobs.iter().any(|job| job.is_preemptible()),
            "--recommend needs preemptible jobs: give --standby-backlog, --standby-queue or --standby-share"
        );
        let found = try_settings(&study, None)?;
        return print(&if args.json {
            advice::json(&study, &found)?
        } else {
            advice::render(&study, &found)
        });
    }
    // Opened first, so that a bad path does not cost a long replay.
    let report_file = args.report.as_deref().map(|path| create_report(path, &args)).transpose()?;
    let policies = if args.compare { &Policy::ALL[..] } else { &[study.config.policy] };
    let findings = replay_with_progress(&study, policies)?;
    if let Some(mut file) = report_file {
        let found = try_settings(&study, Some(&findings))?;
        file.write_all(report::html(&study, &findings, &found).as_bytes())
            .context("cannot write the report")?;
    }
    let text = if args.json {
        ascii_json(&format!("{:#}", study.json(&findings, args.list_kills)))?
    } else {
        tables::render(&study, &findings, args.list_kills)
    };
    print(&text)
}

fn prepare(args: &Args) -> Result<Study> {
    let (policy, settings) = args.settings.resolve()?;
    let mut given = ClusterOptions { nodes: args.nodes, cores: args.cores, gpus: args.gpus };
    let mut standby = Standby {
        queues: args.standby_queue.clone(),
        share: args.standby_share.unwrap_or(0.0),
        seed: args.seed,
        after: args.preemptible_after,
    };
    let (source, trace) = match args.generate {
        None => read_trace(args)?,
        Some(count) => {
            given = given.or(synthetic::CLUSTER);
            if standby.queues.is_empty() && args.standby_share.is_none() {
                standby.queues.push(synthetic::STANDBY_QUEUE.into());
            }
            ("a made-up workload".into(), synthetic::trace(count as usize, args.seed))
        }
    };
    let mut notes = Vec::new();
    let cluster = Cluster::for_trace(&trace, given, &mut notes)?;
    let mut jobs = workload::prepare(&trace, cluster, &standby, &settings, &mut notes)?;
    workload::narrow(&mut jobs, args.skip, args.first, &mut notes)?;
    let backlog = args.standby_backlog.map(|waiting| {
        let options = BacklogOptions {
            jobs: waiting,
            max_nodes: args.backlog_nodes,
            max_time: args.backlog_time,
        };
        Backlog::new(&jobs, cluster, &settings, options)
    });
    if backlog.is_none() && !jobs.iter().any(|job| job.is_preemptible()) {
        notes.push(
            "no job is preemptible: give --standby-backlog, --standby-queue or --standby-share"
                .into(),
        );
    }
    let config = Config {
        cluster,
        discipline: args.scheduler,
        separate_lists: args.separate_lists,
        policy,
        settings,
        exit_delay: args.exit_delay,
        epilog: args.epilog,
        checkpoint_every: args.checkpoint_every,
        checkpoint_on_warning: args.checkpoint_on_warning,
        checkpoint_share: args.checkpoint_share.unwrap_or(1.0),
        min_time: args.min_time,
        setup: args.setup,
        smallest_first: args.smallest_first,
        backlog: backlog.transpose()?,
        seed: args.seed,
    };
    Ok(Study { source, trace, jobs, config, notes })
}

fn read_trace(args: &Args) -> Result<(String, Trace)> {
    let options = ReadOptions { fields: args.fields.clone(), date_order: args.date_order };
    let (source, trace) = match &args.trace {
        None if io::stdin().is_terminal() => {
            bail!("name a trace, pipe one in, or try --generate=2000")
        }
        Some(path) if path != Path::new("-") => (shown(path), Trace::open(path, &options)),
        _ => ("standard input".into(), Trace::read(io::stdin().lock(), &options)),
    };
    let trace = trace.with_context(|| source.clone())?;
    Ok((source, trace))
}

fn create_report(path: &Path, args: &Args) -> Result<File> {
    let trace = args.trace.as_ref().and_then(|trace| fs::canonicalize(trace).ok());
    ensure!(
        trace.is_none() || trace != fs::canonicalize(path).ok(),
        "the report would overwrite the trace"
    );
    File::create(path).with_context(|| format!("cannot write the report to {}", shown(path)))
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

fn replay_with_progress(study: &Study, policies: &[Policy]) -> Result<Findings> {
    let bar = Progress::new("replaying", study.jobs.len() * policies.len())?;
    study.run(policies, &|| bar.step())
}

fn try_settings(study: &Study, known: Option<&Findings>) -> Result<Recommendation> {
    let bar = Progress::new("trying settings", recommend::steps(study))?;
    recommend::recommend(study, known, &|| bar.step())
}
