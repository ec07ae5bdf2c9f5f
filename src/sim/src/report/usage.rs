//! Cores in use over time, stacked by kind of work.

use maud::{Markup, html};

use super::chart::{Chart, percent_ticks, time_ticks};
use crate::replay::{Config, Run};

const BINS: usize = 240;
const LAYERS: [(&str, &str); 3] =
    [("normal", "normal jobs"), ("standby", "preemptible jobs"), ("lost", "lost, or spent saving")];

pub fn chart(runs: &[Run], config: &Config) -> Markup {
    let last_end = || runs.iter().map(|run| run.ended).fold(1.0, f64::max);
    let span = config.backlog.as_ref().map_or_else(last_end, |backlog| backlog.until);
    let to_bins = |time: f64| time / span * BINS as f64;
    // Each layer includes those below it.
    let mut tops = [[0.0; BINS]; LAYERS.len()];
    for run in runs {
        let share = f64::from(run.size().cores) / config.cluster.total_cores();
        for top in &mut tops[usize::from(run.job.is_preemptible())..] {
            spread(top, to_bins(run.started), to_bins(run.useful_until()), share);
        }
        if run.preemption.is_some() {
            spread(&mut tops[2], to_bins(run.useful_until()), to_bins(run.ended), share);
        }
    }
    let chart = Chart {
        height: 220.0,
        x_title: "time since the first submission",
        x_ticks: time_ticks(0.0, span),
        y_ticks: percent_ticks(),
    };
    let outline = |top: &[f64; BINS]| {
        let edge = |bin: usize| bin as f64 / BINS as f64;
        let steps = top
            .iter()
            .enumerate()
            .flat_map(|(bin, &share)| [(edge(bin), share), (edge(bin + 1), share)]);
        chart.points(steps.chain([(1.0, 0.0), (0.0, 0.0)]))
    };
    let plot = html! {
        @for (top, (class, _)) in tops.iter().zip(LAYERS).rev() { polygon.(class) points=(outline(top)) {} }
    };
    chart.draw(
        "The share of the cluster's cores in use.",
        &LAYERS.map(|(class, meaning)| (class, meaning.into())),
        plot,
    )
}

/// Adds `share` to each bin for as much of it as lies between `from` and `to`.
fn spread(bins: &mut [f64], from: f64, to: f64, share: f64) {
    for (bin, sum) in bins.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
        *sum += share * (to.min(bin as f64 + 1.0) - from.max(bin as f64));
    }
}
