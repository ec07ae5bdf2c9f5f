//! The jobs to replay: a trace fitted to a cluster, with its preemptible class chosen.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use killbot_engine::model::class::Precedence;
use killbot_engine::model::request::Shape;
use killbot_engine::model::{duration, quoted};
use killbot_engine::settings::{QueuePolicy, Settings};

use crate::cluster::{Cluster, Surplus, shape_of};
use crate::trace::{Trace, TraceJob};

/// How many of a trace's queues an error message lists.
const QUEUES_SHOWN: usize = 12;

/// A job as it is submitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Its place in the trace, or among the extra jobs.
    pub number: usize,
    /// It is of a backlog, and not of the history.
    pub is_extra: bool,
    pub submit: f64,
    pub runtime: f64,
    /// Infinite if it has none.
    pub limit: f64,
    pub shape: Shape,
    pub surplus: Surplus,
    /// Its `preemptible-after`; infinite for a normal job.
    pub class: f64,
    pub user: Option<Arc<str>>,
    pub bank: Option<Arc<str>>,
    /// Only one that has a tier or times of its own.
    pub queue: Option<Arc<str>>,
    pub tier: Option<i32>,
    /// Under its earlier ids.
    pub preemptions: u32,
}

impl Job {
    /// `job` as a normal job. One that outran its limit gets the time that it really had.
    pub fn new(number: usize, job: &TraceJob) -> Self {
        Self {
            number,
            is_extra: false,
            submit: job.submit,
            runtime: job.runtime,
            limit: job.limit.map_or(f64::INFINITY, |limit| limit.max(job.runtime)),
            shape: shape_of(job),
            surplus: Surplus::of(job),
            class: f64::INFINITY,
            user: job.user.clone(),
            bank: job.bank.clone(),
            queue: None,
            tier: None,
            preemptions: 0,
        }
    }

    pub fn outranks(&self, other: &Self) -> bool {
        let rank = |job: &Self| Precedence::new(job.tier, job.class);
        rank(self).outranks(rank(other))
    }

    pub fn is_preemptible(&self) -> bool {
        self.class.is_finite()
    }
}

/// Which jobs to make preemptible, besides those that the trace marks itself.
#[derive(Clone, Debug, Default)]
pub struct Standby {
    /// Queues, partitions or QOS.
    pub queues: Vec<String>,
    /// The chance for each job, from 0 to 1.
    pub share: f64,
    pub seed: u64,
    /// The `preemptible-after` that the chosen jobs get.
    pub after: f64,
}

impl Standby {
    fn names(&self, job: &TraceJob) -> bool {
        job.queue_names()
            .any(|name| self.queues.iter().any(|queue| queue.eq_ignore_ascii_case(name)))
    }

    /// A misspelt queue would otherwise look like a site where nothing is preempted.
    fn check_queues(&self, trace: &Trace) -> Result<()> {
        let known: BTreeSet<&str> = trace.jobs.iter().flat_map(TraceJob::queue_names).collect();
        let is_known = |queue: &&String| known.iter().any(|name| queue.eq_ignore_ascii_case(name));
        let Some(unknown) = self.queues.iter().find(|queue| !is_known(queue)) else {
            return Ok(());
        };
        ensure!(
            !known.is_empty(),
            "the trace names no queue, partition or QOS: use --standby-share"
        );
        let shown: Vec<String> = known.iter().take(QUEUES_SHOWN).map(|name| quoted(name)).collect();
        let more = if known.len() > QUEUES_SHOWN { ", ..." } else { "" };
        bail!(
            "no job is in the queue, partition or QOS {}; the trace has {}{more}",
            quoted(unknown),
            shown.join(", ")
        )
    }
}

/// Keeps the jobs of the `first` so many seconds, after those that it is to `skip`. Time then counts
/// from the first that is left.
pub fn narrow(
    jobs: &mut Vec<Job>,
    skip: f64,
    first: Option<f64>,
    notes: &mut Vec<String>,
) -> Result<()> {
    if skip > 0.0 {
        jobs.retain(|job| job.submit >= skip);
        let Some(start) = jobs.first().map(|job| job.submit) else {
            bail!("--skip leaves no job: the history is shorter than {}", duration::format(skip))
        };
        jobs.iter_mut().for_each(|job| job.submit -= start);
        notes.push(format!("the jobs of the first {} are left out", duration::format(skip)));
    }
    if let Some((first, start)) = first.zip(jobs.first().map(|job| job.submit)) {
        jobs.retain(|job| job.submit <= start + first);
        notes.push(format!("only {} of submissions are replayed", duration::format(first)));
    }
    Ok(())
}

/// The jobs of `trace` that fit `cluster`, adding a note for each kind of change made to them.
pub fn prepare(
    trace: &Trace,
    cluster: Cluster,
    standby: &Standby,
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Result<Vec<Job>> {
    ensure!((0.0..=1.0).contains(&standby.share), "--standby-share must be from 0 to 1, as in 0.3");
    standby.check_queues(trace)?;
    notes.extend(trace.notes.iter().cloned());
    let mut random = fastrand::Rng::with_seed(standby.seed);
    let mut jobs = Vec::with_capacity(trace.jobs.len());
    let (mut too_large, mut refused, mut overran) = (0, 0, 0);
    for (number, traced) in trace.jobs.iter().enumerate() {
        // Drawn for every job, so that a job's class does not depend on the cluster.
        let chosen = random.f64() < standby.share || standby.names(traced);
        let asked = traced.preemptible_after.or(chosen.then_some(standby.after));
        let queue = traced.queue_names().find(|name| settings.queues.contains_key(*name));
        let job = Job::new(number, traced);
        match queue.map_or(Ok(asked), |queue| settings.class_in_queue(queue, asked)) {
            _ if !cluster.holds(job.shape) => too_large += 1,
            Err(_) => refused += 1,
            Ok(class) => {
                overran += usize::from(traced.limit.is_some_and(|limit| limit < traced.runtime));
                let tier = settings.tier_of(queue.unwrap_or_default(), job.bank.as_deref());
                let has_own_terms = |queue: &&str| {
                    QueuePolicy {
                        preemptible_after: None,
                        max_preemptible_after: None,
                        ..settings.queues[*queue]
                    } != QueuePolicy::default()
                };
                jobs.push(Job {
                    class: class.unwrap_or(f64::INFINITY),
                    queue: queue.filter(has_own_terms).map(Arc::from),
                    tier,
                    ..job
                });
            }
        }
    }
    ensure!(too_large < trace.jobs.len(), "no job fits {cluster}: see --nodes, --cores and --gpus");
    ensure!(!jobs.is_empty(), "every job asks for more than its queue's max-preemptible-after");
    for (count, what) in [
        (too_large, "jobs left out as too large for the cluster"),
        (refused, "jobs left out as over their queue's max-preemptible-after"),
        (overran, "time limits raised to the time that the job really ran"),
    ] {
        if count > 0 {
            notes.push(format!("{what}: {count}"));
        }
    }
    let is_unused = |name: &&String| {
        !trace
            .jobs
            .iter()
            .any(|job| job.queue_names().chain(job.bank.as_deref()).any(|it| it == *name))
    };
    let unused = settings.queues.keys().chain(settings.banks.keys()).filter(is_unused);
    notes.extend(unused.map(|name| {
        format!("the settings name {}, a queue or bank that no job is in", quoted(name))
    }));
    if standby.share > 0.0 {
        notes.push(format!(
            "the preemptible class is synthetic: drawn at random with --seed={}",
            standby.seed
        ));
    }
    Ok(jobs)
}
