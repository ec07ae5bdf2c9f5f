// SPDX-License-Identifier: LGPL-3.0-only

//! The instance as it truly is. The checkers judge from this, never from the engine's state.

use super::cluster::{Cluster, Ranks};
use super::job::{Demand, Job, Phase};
use super::shares;
use crate::placing::{self, Node};
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::settings::Handler;
use killbot_engine::{JobId, Settings};

/// When every run begins.
pub const DAWN: f64 = 1000.0;

#[derive(Default)]
pub struct Plugin {
    pub settings: Settings,
    pub is_paused: bool,
    pub is_loaded: bool,
    pub loads: u32,
    /// Histories that this load has yet to be given.
    pub unread: usize,
}

impl Plugin {
    /// Whether it is there and set to keep every rule.
    pub fn is_in_charge(&self) -> bool {
        let Settings { handler, dry_run, .. } = self.settings;
        let is_ready = self.is_loaded && self.unread == 0;
        is_ready && !self.is_paused && !dry_run && handler == Handler::Minkill
    }
}

pub struct World {
    pub time: f64,
    /// How far the host's clock has been set back.
    pub skew: f64,
    pub cluster: Cluster,
    pub plugin: Plugin,
    /// A job's id is its index.
    jobs: Vec<Job>,
    /// Those that are not gone, in order.
    present: Vec<JobId>,
}

impl World {
    pub fn new(cluster: Cluster, settings: Settings) -> Self {
        let plugin = Plugin { settings, ..Plugin::default() };
        Self { time: DAWN, skew: 0.0, cluster, plugin, jobs: Vec::new(), present: Vec::new() }
    }

    pub fn clock(&self) -> f64 {
        self.time - self.skew
    }

    pub fn next_id(&self) -> JobId {
        JobId(self.jobs.len() as u64)
    }

    pub fn add(&mut self, job: Job) {
        let id = job.id();
        self.present.push(id);
        self.jobs.push(Job { waiting_since: self.time, ..job });
        self.join_group(id);
    }

    /// A share with no tier means tier 0.
    fn join_group(&mut self, id: JobId) {
        let (group, job) = (shares::group_of(self, self.job(id)), self.job_mut(id));
        (job.group, job.demand.tier) = (group, job.demand.tier.or(group.map(|_| 0)));
    }

    pub fn enter(&mut self, id: JobId, phase: Phase) {
        let (time, clock, job) = (self.time, Some(self.clock()), self.job_mut(id));
        job.phase = phase;
        match phase {
            Phase::Depend | Phase::Sched => job.history.waiting_since = clock,
            Phase::Run => {
                (job.history.allocated, job.history.running_since, job.started) =
                    (clock, clock, time)
            }
            Phase::Cleanup | Phase::Housekeeping => job.history.leaving_since = clock,
            Phase::Gone => {
                job.shares.clear();
                self.present.retain(|&other| other != id);
            }
        }
    }

    /// An owner's hold, which is priority 0, makes a job begin its wait again.
    pub fn reprioritize(&mut self, id: JobId, own: u32, effective: u32) {
        let (time, clock, job) = (self.time, self.clock(), self.job_mut(id));
        if own == 0 {
            job.history.waiting_since = None;
        } else if job.own_priority == 0 {
            (job.waiting_since, job.history.waiting_since) = (time, Some(clock));
        }
        (job.own_priority, job.priority) = (own, effective);
    }

    pub fn update(&mut self, id: JobId, demand: Demand) {
        let (queue, job) = (self.cluster.queues[demand.queue].name.clone(), self.job_mut(id));
        (job.demand, job.priority) = (demand, job.own_priority);
        (job.facts.queue, job.facts.request) = (queue, Ok(demand.request().into()));
        self.join_group(id);
    }

    pub fn job(&self, id: JobId) -> &Job {
        &self.jobs[id.0 as usize]
    }

    pub fn job_mut(&mut self, id: JobId) -> &mut Job {
        &mut self.jobs[id.0 as usize]
    }

    pub fn every_job_ever(&self) -> &[Job] {
        &self.jobs
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> + Clone {
        self.present.iter().map(|&id| self.job(id))
    }

    pub fn jobs_in(&self, phase: Phase) -> impl Iterator<Item = &Job> + Clone {
        self.jobs().filter(move |job| job.phase == phase)
    }

    /// Whether the scheduler would consider the job, were it not for the plugin.
    pub fn is_in_line(&self, job: &Job) -> bool {
        job.phase == Phase::Sched
            && job.own_priority > 0
            && !self.cluster.queues[job.demand.queue].is_stopped
    }

    pub fn in_line(&self) -> impl Iterator<Item = &Job> + Clone {
        self.jobs().filter(|job| self.is_in_line(job))
    }

    /// The nodes, with only those jobs on them for which `stays` is true.
    pub fn nodes(&self, stays: impl Fn(&Job) -> bool) -> Vec<Node> {
        let mut nodes = placing::idle(&self.cluster.capacities);
        for job in self.jobs().filter(|job| !job.shares.is_empty() && stays(job)) {
            placing::occupy(&mut nodes, &job.shares);
        }
        nodes
    }

    pub fn usable_by(&self, job: &Job) -> Ranks {
        job.demand.allowed & !self.cluster.down
    }

    /// The same, less what the plugin has steered it off.
    pub fn open_to(&self, job: &Job) -> Ranks {
        self.usable_by(job) & !job.avoids
    }

    pub fn fits(&self, job: &Job, nodes: &[Node]) -> bool {
        self.cluster.fits(job.demand.shape, nodes, self.usable_by(job))
    }

    pub fn fits_after_kills(&self, job: &Job) -> bool {
        self.fits(job, &self.nodes(|other| other.outlasts(job)))
    }

    /// When a job would first fit, if each job with nodes left them at the time that `leaves`
    /// gives. It is infinite if that takes a job that never leaves, and None if no time would do.
    pub fn time_to_fit(&self, job: &Job, leaves: impl Fn(&Job) -> f64) -> Option<f64> {
        self.time_to_fit_beside(job, leaves, None)
    }

    /// The same, with some more shares taken until a time.
    pub fn time_to_fit_beside(
        &self,
        job: &Job,
        leaves: impl Fn(&Job) -> f64,
        more: Option<(f64, &[NodeAmount])>,
    ) -> Option<f64> {
        let placed = self.jobs().filter(|other| !other.shares.is_empty());
        let mut ends: Vec<_> =
            placed.map(|other| (leaves(other), &other.shares[..])).chain(more).collect();
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut nodes = placing::idle(&self.cluster.capacities);
        ends.iter().for_each(|(_, shares)| placing::occupy(&mut nodes, shares));
        let found = std::iter::once((self.time, &[][..])).chain(ends).find(|(_, shares)| {
            placing::vacate(&mut nodes, shares);
            self.fits(job, &nodes)
        });
        found.map(|(time, _)| time.max(self.time))
    }
}
