//! How a replay's time and memory grow, and what the engine adds to them.
//!
//! `cargo bench -p killbot-sim --bench scaling [-- TRACE NODES CORES STANDBY-QUEUE]`

use std::hint::black_box;
use std::path::Path;

use anyhow::{Result, bail};
use cpu_time::ThreadTime;
use killbot_sim::cluster::Cluster;
use killbot_sim::policy::Policy;
use killbot_sim::replay::{Config, Discipline, replay};
use killbot_sim::study::Study;
use killbot_sim::synthetic;
use killbot_sim::trace::{ReadOptions, Trace};
use killbot_sim::workload::{self, Standby};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MILLION: usize = 1_000_000;
/// The least CPU time of this many runs is the one least disturbed by other work.
const REPEATS: usize = 3;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args[..] {
        [] => {
            engine_memory()?;
            growth()
        }
        [trace, nodes, cores, queue] => {
            let cluster = Cluster { nodes: nodes.parse()?, cores: cores.parse()?, gpus: 0 };
            engine_time(Path::new(trace), cluster, queue)
        }
        _ => bail!("give no arguments, or TRACE NODES CORES STANDBY-QUEUE"),
    }
}

fn config(cluster: Cluster, policy: Policy) -> Config {
    Config { exit_delay: 5.0, ..Config::new(cluster, policy) }
}

/// Jobs are made as they are needed and runs are dropped, so the heap holds only the engine
/// and the simulated machine.
fn engine_memory() -> Result<()> {
    const STRETCH: usize = MILLION / 10;
    let mut peaks = Vec::with_capacity(10);
    let mut finished = 0;
    HEAP.reset_peak_usage();
    replay(
        synthetic::workload(1).take(MILLION),
        &config(synthetic::CLUSTER, Policy::Minkill),
        |run| {
            finished += usize::from(run.preemption.is_none());
            if finished == STRETCH {
                peaks.push(HEAP.peak_usage());
                HEAP.reset_peak_usage();
                finished = 0;
            }
        },
    )?;
    let kib: Vec<usize> = peaks.iter().map(|bytes| bytes >> 10).collect();
    println!("Peak heap of engine and machine in each {STRETCH} of a million jobs (KiB): {kib:?}");
    println!("  last / first: {:.2}", peaks[peaks.len() - 1] as f64 / peaks[0] as f64);
    Ok(())
}

/// Everything that the command does for a generated trace, apart from printing.
fn growth() -> Result<()> {
    let cost_of = |jobs: usize| {
        HEAP.reset_peak_usage();
        let seconds = least_time(|| {
            simulate(
                synthetic::trace(jobs, 1),
                config(synthetic::CLUSTER, Policy::Minkill),
                synthetic::STANDBY_QUEUE,
            )
        })?;
        let mib = f64::from(HEAP.peak_usage_as_mb());
        println!("{jobs} jobs: {seconds:.2} s, {mib:.0} MiB");
        anyhow::Ok((seconds, mib))
    };
    let (few, many) = (cost_of(MILLION / 10)?, cost_of(MILLION)?);
    println!(
        "  ten times the jobs: {:.1} times the time, {:.1} times the memory",
        many.0 / few.0,
        many.1 / few.1
    );
    Ok(())
}

fn engine_time(path: &Path, cluster: Cluster, queue: &str) -> Result<()> {
    let read = || Trace::open(path, &ReadOptions::default());
    let reading = least_time(|| read().map(drop))?;
    let trace = read()?;
    println!("Reading the trace: {reading:.3} s");
    for discipline in [Discipline::Fcfs, Discipline::Easy] {
        let time = |policy| {
            least_time(|| {
                simulate(trace.clone(), Config { discipline, ..config(cluster, policy) }, queue)
            })
        };
        let (none, minkill) = (time(Policy::None)?, time(Policy::Minkill)?);
        println!("{discipline}: none {none:.3} s, minkill {minkill:.3} s");
        println!(
            "  minkill / none: {:.1}, or {:.1} with reading",
            minkill / none,
            (minkill + reading) / (none + reading)
        );
    }
    Ok(())
}

fn simulate(trace: Trace, config: Config, queue: &str) -> Result<()> {
    let standby = Standby { queues: vec![queue.into()], ..Standby::default() };
    let mut notes = Vec::new();
    let jobs = workload::prepare(&trace, config.cluster, &standby, &config.settings, &mut notes)?;
    let study = Study { source: String::new(), trace, jobs, config, notes };
    black_box(study.run(&[study.config.policy], &|| {})?);
    Ok(())
}

fn least_time(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..REPEATS).try_fold(f64::INFINITY, |least, _| {
        let start = ThreadTime::now();
        work()?;
        Ok(least.min(start.elapsed().as_secs_f64()))
    })
}
