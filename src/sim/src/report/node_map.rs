//! One preemption as a picture: nodes down, time across, each job as high as its cores.

use std::collections::BTreeSet;

use killbot_engine::model::duration;
use maud::{Markup, html};

use super::chart::{Chart, tenths, time_ticks};
use crate::kills::{Kill, Verdict, kills};
use crate::replay::Run;
use crate::study::Study;
use crate::text::{amount, printable};

const ROWS: usize = 16;
const ROW_HEIGHT: f64 = 28.0;
/// The part of a row that is left empty between nodes.
const GAP: f64 = 0.12;
/// More victims than this make the picture no more telling.
const ENOUGH_VICTIMS: usize = 3;
const LEGEND: [(&str, &str); 4] = [
    ("normal", "normal job"),
    ("standby", "preemptible job"),
    ("lost", "interrupted job"),
    ("waiter", "the waiting job"),
];

pub fn picture(study: &Study, runs: &[Run]) -> Markup {
    let kills = kills(runs, &study.config);
    let Some(plan) = most_telling(&kills) else {
        return html! { p { "No job was preempted." } };
    };
    let Kill { waiter, at, .. } = plan[0];
    let oldest = plan.iter().map(|kill| at - kill.victim.started).fold(10.0, f64::max);
    let (from, to) = (at - 1.5 * oldest, at + oldest);
    let ranks = ranks_to_show(plan, study.config.cluster.nodes);
    let rows = ranks.len() as f64;
    let chart = Chart {
        height: rows * ROW_HEIGHT,
        x_title: "time from the preemption",
        x_ticks: time_ticks(from - at, to - at),
        y_ticks: ranks
            .iter()
            .enumerate()
            .map(|(row, rank)| (1.0 - (row as f64 + 0.5) / rows, format!("node {rank}")))
            .collect(),
    };
    let mut visible: Vec<&Run> =
        runs.iter().filter(|run| run.ended > from && run.started < to).collect();
    visible.sort_by(|a, b| a.started.total_cmp(&b.started).then(a.id.cmp(&b.id)));
    let class = |run: &Run| match run {
        _ if run.id == waiter.id => "waiter",
        _ if plan.iter().any(|kill| kill.victim.id == run.id) => "lost",
        _ if run.job.is_preemptible() => "standby",
        _ => "normal",
    };
    let cores = study.config.cluster.cores;
    let x = |time: f64| chart.x((time - from) / (to - from));
    let y = |row: usize, core: u32| {
        chart.y(1.0
            - (row as f64 + GAP / 2.0 + (1.0 - GAP) * f64::from(core) / f64::from(cores)) / rows)
    };
    let plot = html! {
        @for (row, &rank) in ranks.iter().enumerate() {
            @for block in blocks(&visible, rank, cores) {
                @let (left, top) = (x(block.run.started), y(row, block.first_core));
                rect.(class(block.run)) x=(left) y=(top) width=(tenths(x(block.run.ended) - left)) height=(tenths(y(row, block.end_core) - top)) {
                    title { (tooltip(study, block.run)) }
                }
            }
        }
        line.moment x1=(x(at)) x2=(x(at)) y1=(chart.y(0.0)) y2=(chart.y(1.0)) {}
    };
    chart.draw(&caption(study, plan), &LEGEND.map(|(class, meaning)| (class, meaning.into())), plot)
}

/// The kills made together for one job: by choice large ones that worked and fit the picture.
fn most_telling<'k, 'r>(kills: &'k [Kill<'r>]) -> Option<&'k [Kill<'r>]> {
    kills.chunk_by(|a, b| a.waiter.id == b.waiter.id && a.at == b.at).max_by_key(|plan| {
        let useful = plan.iter().all(|kill| kill.verdict == Verdict::Useful);
        let cores: u64 = plan.iter().map(|kill| u64::from(kill.victim.size().cores)).sum();
        (useful, ranks_involved(plan).len() <= ROWS, plan.len().min(ENOUGH_VICTIMS), cores)
    })
}

fn ranks_involved(plan: &[Kill]) -> BTreeSet<u32> {
    let runs = plan.iter().map(|kill| kill.victim).chain([plan[0].waiter]);
    runs.flat_map(|run| &run.shares).map(|share| share.rank).collect()
}

/// The nodes involved, and then their neighbours, to show what was spared.
fn ranks_to_show(plan: &[Kill], nodes: u32) -> BTreeSet<u32> {
    let mut ranks: BTreeSet<u32> = ranks_involved(plan).into_iter().take(ROWS).collect();
    let first = ranks.first().copied().unwrap_or(0);
    for rank in (first..nodes).chain((0..first).rev()) {
        if ranks.len() == ROWS {
            break;
        }
        ranks.insert(rank);
    }
    ranks
}

/// Adjacent cores that one run holds on one node.
struct Block<'a> {
    run: &'a Run,
    first_core: u32,
    end_core: u32,
}

/// The replay only counts cores, so they are numbered here. `runs` are in order of start.
fn blocks<'a>(runs: &[&'a Run], rank: u32, cores: u32) -> Vec<Block<'a>> {
    let mut busy_until = vec![f64::NEG_INFINITY; cores as usize];
    let mut blocks: Vec<Block> = Vec::new();
    for &run in runs {
        let Some(share) = run.shares.iter().find(|share| share.rank == rank) else { continue };
        let free = (0..).zip(&mut busy_until).filter(|(_, until)| **until <= run.started);
        for (core, until) in free.take(share.amount.cores as usize) {
            *until = run.ended;
            match blocks.last_mut() {
                Some(block) if block.run.id == run.id && block.end_core == core => {
                    block.end_core += 1
                }
                _ => blocks.push(Block { run, first_core: core, end_core: core + 1 }),
            }
        }
    }
    blocks
}

fn tooltip(study: &Study, run: &Run) -> String {
    let (size, user) = (run.size(), run.job.user.as_deref().unwrap_or("an unknown user"));
    let ran = duration::format(run.ended - run.started);
    printable(&format!(
        "Job {} of {user}. Cores: {}, GPUs: {}, ran: {ran}",
        study.id_of(run),
        size.cores,
        size.gpus
    ))
}

fn caption(study: &Study, plan: &[Kill]) -> String {
    let Kill { waiter, at, .. } = plan[0];
    format!(
        "Job {} had waited {} when {} ended for it, losing {} core-hours. It started {} later. \
         A job is as high as its share of the node's cores; point at one for details.",
        printable(&study.id_of(waiter)),
        duration::format(at - waiter.queued),
        if plan.len() == 1 { "one job was".into() } else { format!("{} jobs were", plan.len()) },
        amount(plan.iter().map(|kill| kill.victim.lost_core_hours()).sum()),
        duration::format(waiter.started - at),
    )
}
