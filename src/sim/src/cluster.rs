//! The simulated machine: equal nodes, given by the user or judged from the trace.

use std::fmt;

use anyhow::{Result, bail, ensure};
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{Amount, NodeAmount};
use serde::Serialize;

use crate::text::count;
use crate::trace::{MAX_NODES, MAX_PER_NODE, Trace, TraceJob};

/// How busy to make a machine whose size nothing in the trace gives away.
const ASSUMED_LOAD: f64 = 0.8;
/// A job that is so many times as wide as all the others at once is taken for a mistake.
const STRAY_WIDTH: f64 = 50.0;
/// So is one that has this many times the cores of any other on a node, and more than any node has.
const STRAY_CORES: (u32, u32) = (8, 512);
/// One row in so many may be a stray, and one in any case.
const ROWS_PER_STRAY: usize = 1000;

/// `cores` and `gpus` are per node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cluster {
    pub nodes: u32,
    pub cores: u32,
    pub gpus: u32,
}

/// As much of a [`Cluster`] as the user gave.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClusterOptions {
    pub nodes: Option<u32>,
    pub cores: Option<u32>,
    pub gpus: Option<u32>,
}

impl ClusterOptions {
    /// With whatever was not given taken from `cluster`.
    pub fn or(self, cluster: Cluster) -> Self {
        Self {
            nodes: self.nodes.or(Some(cluster.nodes)),
            cores: self.cores.or(Some(cluster.cores)),
            gpus: self.gpus.or(Some(cluster.gpus)),
        }
    }
}

impl Cluster {
    /// Fills in from `trace` what `given` leaves open, adding a note for each guess.
    pub fn for_trace(
        trace: &Trace,
        given: ClusterOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let largest = |part: fn(Amount) -> u32| {
            let mut sizes = Vec::from_iter(trace.jobs.iter().map(|job| part(shape_of(job).each())));
            sizes.sort_unstable();
            let usual = sizes.get(without_strays(sizes.len()) - 1).copied().unwrap_or(0);
            sizes
                .into_iter()
                .rfind(|&size| size <= STRAY_CORES.1.max(STRAY_CORES.0.saturating_mul(usual)))
                .unwrap_or(0)
        };
        let mut guess = |option: &str, (value, why): (u32, &str)| {
            notes.push(format!("--{option}={value} taken from the trace: {why}"));
            value
        };
        let cores = given.cores.unwrap_or_else(|| {
            let stated = trace.stated_cores.zip(given.nodes.or(trace.stated_nodes));
            guess(
                "cores",
                match stated {
                    Some((cores, nodes)) => (
                        cores.div_ceil(nodes.max(1)),
                        "its header's processors, spread over the nodes",
                    ),
                    None if trace
                        .jobs
                        .iter()
                        .any(|job| job.nodes.is_some() && job.cores.is_some()) =>
                    {
                        (largest(|each| each.cores), "the most that a job had on one node")
                    }
                    None => {
                        (largest(|each| each.cores), "it does not say how many cores a node has")
                    }
                },
            )
        });
        let gpus = given.gpus.unwrap_or_else(|| match largest(|each| each.gpus) {
            0 => 0,
            gpus => guess("gpus", (gpus, "the most that a job had on one node")),
        });
        ensure!(
            (1..=MAX_PER_NODE).contains(&cores),
            "--cores must be from 1 to {MAX_PER_NODE}, not {cores}"
        );
        ensure!(gpus <= MAX_PER_NODE, "--gpus must be at most {MAX_PER_NODE}, not {gpus}");
        let nodes = given
            .nodes
            .unwrap_or_else(|| guess("nodes", guess_nodes(trace, Amount::new(cores, gpus))));
        if given.nodes.is_none() && nodes > MAX_NODES {
            let width = |job| nodes_needed(shape_of(job), Amount::new(cores, gpus)).unwrap_or(0);
            let widest = trace.jobs.iter().max_by_key(|job| width(job));
            let (id, width) = widest.map_or(("", 0), |job| (&*job.id, width(job)));
            bail!(
                "the trace needs {nodes} nodes of {}, and the limit is {MAX_NODES}. \
                 Its widest job, {id:?}, has {width}: mend that row, or give --cores or --nodes",
                count(cores as usize, "core")
            );
        }
        ensure!(
            (1..=MAX_NODES).contains(&nodes),
            "--nodes must be from 1 to {MAX_NODES}, not {nodes}"
        );
        Ok(Self { nodes, cores, gpus })
    }

    pub fn node(self) -> Amount {
        Amount::new(self.cores, self.gpus)
    }

    pub fn total_cores(self) -> f64 {
        f64::from(self.nodes) * f64::from(self.cores)
    }

    /// Whether `shape` could start with the machine to itself.
    pub fn holds(self, shape: Shape) -> bool {
        self.nodes_for(shape).is_some_and(|nodes| nodes <= self.nodes)
    }

    /// The fewest that would hold `shape`. None if a node is too small for it.
    pub fn nodes_for(self, shape: Shape) -> Option<u32> {
        nodes_needed(shape, self.node())
    }

    pub fn cores_for(self, shape: Shape) -> u32 {
        let is_exclusive = matches!(shape, Shape::Nodes { exclusive: true, .. });
        shape.count().saturating_mul(if is_exclusive { self.cores } else { shape.each().cores })
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {}",
            count(self.nodes as usize, "node"),
            count(self.cores as usize, "core")
        )?;
        if self.gpus > 0 {
            write!(f, " and {}", count(self.gpus as usize, "GPU"))?;
        }
        Ok(())
    }
}

/// The request that Flux would make of a job's counts: `-N`, `-N -n` or `-n`.
pub fn shape_of(job: &TraceJob) -> Shape {
    let cores = job.cores.unwrap_or(1);
    let spread = |count: u32| Amount::new(cores.div_ceil(count), job.gpus.div_ceil(count));
    match (job.nodes, job.gpus) {
        (Some(count), _) => {
            Shape::Nodes { count, each: spread(count), exclusive: job.cores.is_none() }
        }
        (None, 0) => Shape::Slots { count: cores, each: spread(cores) },
        (None, count) => Shape::Slots { count, each: spread(count) },
    }
}

/// What [`shape_of`] adds to a job whose cores or GPUs do not divide by its nodes.
///
/// A request is the same on each node, so 17 cores on 2 nodes need 9 free on both. The job then
/// takes 9 and 8.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Surplus(Amount);

impl Surplus {
    pub fn of(job: &TraceJob) -> Self {
        let shape = shape_of(job);
        let over = |each: u32, total: u32| {
            (u64::from(each) * u64::from(shape.count()) - u64::from(total)) as u32
        };
        let cores = job.cores.map_or(0, |cores| over(shape.each().cores, cores));
        Self(Amount::new(cores, over(shape.each().gpus, job.gpus)))
    }

    /// Takes it off the nodes that were found for the request, one at a time from the last.
    pub fn trim(self, mut shares: Vec<NodeAmount>) -> Vec<NodeAmount> {
        let mut left = self.0;
        while left != Amount::ZERO {
            let before = left;
            for NodeAmount { amount, .. } in shares.iter_mut().rev() {
                // A job has at least one core on each of its nodes.
                let spare = Amount::new(amount.cores - 1, amount.gpus);
                let cut = left.min(spare).min(Amount::new(1, 1));
                *amount -= cut;
                left -= cut;
            }
            if left == before {
                break;
            }
        }
        shares
    }
}

fn nodes_needed(shape: Shape, node: Amount) -> Option<u32> {
    node.covers(shape.each()).then(|| match shape {
        Shape::Slots { count, each } => count.div_ceil(node.holds(each)),
        Shape::Nodes { count, .. } => count,
    })
}

/// How many nodes' worth a job uses, by the resource of which it takes most.
fn node_share(job: &TraceJob, node: Amount) -> f64 {
    let share = |used: u32, all: u32| f64::from(used) / f64::from(all.max(1));
    let nodes = job.nodes.unwrap_or(1);
    match job.cores {
        Some(cores) => share(cores.max(nodes), node.cores).max(share(job.gpus, node.gpus)),
        None => f64::from(nodes),
    }
}

fn guess_nodes(trace: &Trace, node: Amount) -> (u32, &'static str) {
    let stated = trace.stated_cores.map(|cores| cores.div_ceil(node.cores));
    if let Some(nodes) = stated.or(trace.stated_nodes) {
        return (nodes, "the size in its header");
    }
    let mut jobs = Vec::from_iter(
        trace.jobs.iter().filter_map(|job| Some((nodes_needed(shape_of(job), node)?, job))),
    );
    jobs.sort_by_key(|(nodes, _)| *nodes);
    let (usual, _) = nodes_for(&jobs[..without_strays(jobs.len()).min(jobs.len())], node);
    jobs.retain(|&(nodes, _)| f64::from(nodes) <= STRAY_WIDTH * f64::from(usual));
    nodes_for(&jobs, node)
}

/// How many of so many rows are surely no strays. Of a handful, none can be told to be one.
fn without_strays(rows: usize) -> usize {
    if rows < 5 { rows.max(1) } else { rows - rows.div_ceil(ROWS_PER_STRAY) }
}

/// The jobs come with the nodes that each needs, narrowest first.
fn nodes_for(jobs: &[(u32, &TraceJob)], node: Amount) -> (u32, &'static str) {
    let has_starts = jobs.iter().any(|(_, job)| job.wait.is_some());
    let mut changes = Vec::new();
    for (_, job) in jobs.iter().filter(|(_, job)| job.wait.is_some() == has_starts) {
        let (start, share) = (job.submit + job.wait.unwrap_or(0.0), node_share(job, node));
        changes.extend([(start, share), (start + job.runtime, -share)]);
    }
    changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    // The nodes in use, and for how long.
    let steps = Vec::from_iter(changes.windows(2).scan(0.0, |sum, pair| {
        *sum += pair[0].1;
        Some((*sum, pair[1].0 - pair[0].0))
    }));
    let (nodes, why) = if has_starts {
        (
            steps.iter().map(|step| step.0).fold(0.0, f64::max),
            "enough for the most that was in use at once",
        )
    } else {
        // Time in which next to nothing is asked for, as around a stray row, says nothing of the size.
        let work: f64 = steps.iter().map(|(nodes, time)| nodes * time).sum();
        let typical = steps.iter().map(|(nodes, time)| nodes * nodes * time).sum::<f64>() / work;
        let span: f64 =
            steps.iter().filter(|step| step.0 > typical / 10.0).map(|step| step.1).sum();
        (work / span / ASSUMED_LOAD, "it has no start times, so enough to be 80% busy")
    };
    let widest = jobs.last().map_or(1, |job| job.0);
    // The sum of fractions may be a hair over a whole number.
    match (nodes - 1e-6).ceil() as u32 {
        nodes if nodes >= widest => (nodes, why),
        _ => (widest, "enough for its widest job"),
    }
}
