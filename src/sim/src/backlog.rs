// SPDX-License-Identifier: LGPL-3.0-only

//! Extra standby jobs, which a history lacks because it holds only the jobs that did run.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, ensure};
use fastrand::Rng;
use killbot_engine::Settings;
use killbot_engine::model::duration;
use serde::Serialize;

use crate::cluster::Cluster;
use crate::text::{count, grouped};
use crate::workload::Job;

const MAX_WAITING: usize = 10_000;
/// As many as a trace may have.
const MAX_DRAWS: f64 = 1e7;
/// A shorter job does no work to speak of, and one of no length would be drawn without end.
const SHORTEST: f64 = 1.0;
/// By default a job takes at most this part of the nodes. Wide jobs seldom fit, so with no bound
/// they would soon be all that waits.
const WIDEST: u32 = 32;
/// And runs for at most this long, as is usual for a standby queue.
const LONGEST: f64 = 86_400.0;

/// As much of a [`Backlog`] as the user gave.
#[derive(Clone, Copy, Debug, Default)]
pub struct BacklogOptions {
    pub jobs: usize,
    pub max_nodes: Option<u32>,
    pub max_time: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Backlog {
    /// How many are kept waiting.
    pub jobs: usize,
    pub max_nodes: u32,
    #[serde(rename = "max_seconds")]
    pub max_time: f64,
    /// The history's first submission.
    #[serde(rename = "from_seconds")]
    pub from: f64,
    /// Its last.
    #[serde(rename = "until_seconds")]
    pub until: f64,
    #[serde(skip)]
    shapes: Arc<[Job]>,
}

impl Backlog {
    /// Of jobs like those of `history`, which is in order of submission and fits `cluster`.
    pub fn new(
        history: &[Job],
        cluster: Cluster,
        settings: &Settings,
        options: BacklogOptions,
    ) -> Result<Self> {
        let submit = |job: Option<&Job>| job.map_or(0.0, |job| job.submit);
        let (from, until) = (submit(history.first()), submit(history.last()));
        ensure!(options.jobs <= MAX_WAITING, "--standby-backlog must be at most {MAX_WAITING}");
        ensure!(until > from, "--standby-backlog needs jobs that were not all submitted at once");

        // A default gives way to a history that has nothing so small.
        let nodes = |job: &Job| cluster.nodes_for(job.shape).unwrap_or(u32::MAX);
        let mut like = Vec::from_iter(history.iter().filter(|job| job.runtime >= SHORTEST));
        like.retain(|job| options.max_time.is_none_or(|most| job.runtime <= most));
        let narrowest = like.iter().map(|job| nodes(job)).min().unwrap_or(1);
        let max_nodes = options.max_nodes.unwrap_or(narrowest.max(cluster.nodes / WIDEST));
        like.retain(|job| nodes(job) <= max_nodes);
        let shortest = like.iter().map(|job| job.runtime).reduce(f64::min).unwrap_or(0.0);
        let max_time = options.max_time.unwrap_or(shortest.max(LONGEST));
        like.retain(|job| job.runtime <= max_time);
        ensure!(
            !like.is_empty(),
            "no job of the history has at most {} and ran for 1s to {}: \
             raise --backlog-nodes or --backlog-time",
            count(max_nodes as usize, "node"),
            duration::format(max_time)
        );

        let area = |job: &Job| job.runtime * f64::from(cluster.cores_for(job.shape));
        let mean_area = like.iter().copied().map(area).sum::<f64>() / like.len() as f64;
        let idle = cluster.total_cores() * (until - from) - history.iter().map(area).sum::<f64>();
        ensure!(
            idle / mean_area <= MAX_DRAWS,
            "it would take about {} extra jobs to fill the idle time, and the limit is {}: \
             raise --backlog-nodes or --backlog-time, or replay less with --first",
            grouped(idle / mean_area),
            grouped(MAX_DRAWS)
        );

        let as_standby = |job: &Job| Job {
            limit: job.limit.min(max_time),
            class: 0.0,
            queue: None,
            tier: None,
            // A bank's own terms could make it a normal job.
            bank: job.bank.clone().filter(|bank| !settings.banks.contains_key(&**bank)),
            is_extra: true,
            ..job.clone()
        };
        let shapes = like.into_iter().map(as_standby).collect();
        Ok(Self { jobs: options.jobs, max_nodes, max_time, from, until, shapes })
    }

    /// The same period, with no extra jobs.
    pub fn emptied(&self) -> Self {
        Self { jobs: 0, ..self.clone() }
    }

    /// An endless stream, the same for one seed under every policy.
    pub fn draws(&self, seed: u64) -> impl Iterator<Item = Job> + use<> {
        // Forked, so that the draws do not follow those that choose the preemptible class.
        let (shapes, mut random) = (self.shapes.clone(), Rng::with_seed(seed).fork());
        let mut draw = move || shapes[random.u64(..shapes.len() as u64) as usize].clone();
        (0..).map(move |number| Job { number, ..draw() })
    }
}

impl fmt::Display for Backlog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} kept waiting for {}, drawn from the history's {} of at most {} and {}",
            count(self.jobs, "extra preemptible job"),
            duration::format(self.until - self.from),
            grouped(self.shapes.len() as f64),
            count(self.max_nodes as usize, "node"),
            duration::format(self.max_time)
        )
    }
}
