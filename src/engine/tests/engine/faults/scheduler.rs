// SPDX-License-Identifier: LGPL-3.0-only

//! Models of sched-simple, sched-backfill and Fluxion. A pass only says what it would start.

use super::cluster::{Cluster, Ranks, each_rank};
use super::job::{Job, Phase};
use super::timeline::Timeline;
use super::world::World;
use crate::placing::{self, Node};
use fastrand::Rng;
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::{Depths, JobId, Policy, SchedulerDetails};
use std::cmp::Reverse;

/// Fluxion's default queue depth.
pub const USUAL_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueuePolicy {
    Fcfs,
    Easy,
    Hybrid { reservations: usize },
    Conservative,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// One first-come list.
    Simple,
    /// One list, whose first blocked job has a time reserved on every node.
    Backfill,
    /// A list and a policy for each queue, of which a pass looks at `depth` jobs.
    Fluxion { policies: Vec<QueuePolicy>, depth: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    First,
    Worst,
    /// Any legal nodes. The seed and the job decide, so that a reservation stays where it is.
    Random(u64),
}

#[derive(Clone, Debug)]
pub struct Scheduler {
    pub kind: Kind,
    pub fit: Fit,
}

type Usable<'a> = &'a dyn Fn(&Job) -> Ranks;

pub type Start = (JobId, Vec<NodeAmount>);

impl Scheduler {
    pub fn is_fluxion(&self) -> bool {
        matches!(self.kind, Kind::Fluxion { .. })
    }

    pub fn list_of(&self, job: &Job) -> usize {
        if self.is_fluxion() { job.demand.queue } else { 0 }
    }

    pub fn share_a_list(&self, job: &Job, other: &Job) -> bool {
        self.list_of(job) == self.list_of(other)
    }

    pub fn backfills(&self, job: &Job) -> bool {
        self.policy(self.list_of(job)) != QueuePolicy::Fcfs
    }

    pub fn ever_backfills(&self) -> bool {
        match &self.kind {
            Kind::Fluxion { policies, .. } => policies.iter().any(|&p| p != QueuePolicy::Fcfs),
            kind => *kind == Kind::Backfill,
        }
    }

    fn policy(&self, list: usize) -> QueuePolicy {
        match &self.kind {
            Kind::Simple => QueuePolicy::Fcfs,
            Kind::Backfill => QueuePolicy::Easy,
            Kind::Fluxion { policies, .. } => policies[list],
        }
    }

    /// What a survey says of it.
    pub fn describe(&self, cluster: &Cluster) -> killbot_engine::Scheduler {
        let told = |list| match self.policy(list) {
            QueuePolicy::Fcfs => Policy::FirstCome,
            _ => Policy::Backfill,
        };
        let queues = cluster.queues.iter().enumerate();
        let policies = queues.map(|(list, queue)| (queue.name.to_string(), told(list)));
        killbot_engine::Scheduler {
            policy: told(0),
            queue_policies: self.is_fluxion().then(|| policies.collect()),
            reserves_for_all: (0..cluster.queues.len())
                .any(|list| !matches!(self.policy(list), QueuePolicy::Fcfs | QueuePolicy::Easy)),
            whole_nodes: cluster.whole_nodes,
        }
    }

    pub fn details(&self, cluster: &Cluster) -> SchedulerDetails {
        let Kind::Fluxion { depth: queue, .. } = self.kind else { return Default::default() };
        let depths = |list| Depths { queue, reservations: self.reservations(list, queue) };
        let queues = cluster.queues.iter().enumerate();
        let depths = queues.map(|(list, queue)| (queue.name.clone(), depths(list))).collect();
        SchedulerDetails { depths, ..Default::default() }
    }

    fn reservations(&self, list: usize, depth: usize) -> usize {
        match self.policy(list) {
            QueuePolicy::Fcfs => 0,
            QueuePolicy::Easy => 1,
            QueuePolicy::Hybrid { reservations } => reservations,
            QueuePolicy::Conservative => depth,
        }
    }

    /// The starts of one pass, in order, if the jobs in line had these priorities.
    pub fn pass(&self, world: &World, priority: impl Fn(&Job) -> u32) -> Vec<Start> {
        self.pass_on(world, priority, &|job| world.open_to(job))
    }

    /// The same, if they were constrained to these nodes.
    pub fn pass_on(
        &self,
        world: &World,
        priority: impl Fn(&Job) -> u32,
        usable: Usable,
    ) -> Vec<Start> {
        let mut line: Vec<&Job> = world.in_line().filter(|job| priority(job) > 0).collect();
        if line.is_empty() {
            return Vec::new();
        }
        line.sort_unstable_by_key(|job| (self.list_of(job), Reverse(priority(job)), job.id()));
        let nodes = world.nodes(|_| true);
        let open = nodes.iter().fold(0, |open, n| open | Ranks::from(n.free.cores > 0) << n.rank);
        // Reservations are costly to work out, and matter only to a later job that has room.
        let has_room =
            |job: &&Job| world.cluster.fits(job.demand.shape, &nodes, usable(job) & open);
        line.truncate(line.iter().rposition(has_room).map_or(0, |last| last + 1));
        match self.kind {
            _ if line.is_empty() => Vec::new(),
            Kind::Fluxion { depth, .. } => self.pass_by_queue(world, &line, nodes, depth, usable),
            _ => self.next_in_one_list(world, &line, &nodes, usable).into_iter().collect(),
        }
    }

    fn next_in_one_list(
        &self,
        world: &World,
        line: &[&Job],
        nodes: &[Node],
        usable: Usable,
    ) -> Option<Start> {
        let start =
            |job: &&Job| Some((job.id(), self.place(&world.cluster, job, nodes, usable(job))?));
        let (first, rest) = line.split_first()?;
        if self.kind == Kind::Simple || start(first).is_some() {
            return start(first);
        }
        let leaves =
            |job: &Job| if job.phase == Phase::Run { job.expires() } else { world.time + 5.0 };
        let reserved = world.time_to_fit(first, leaves);
        let ends_in_time = |job: &&&Job| {
            let ends = world.time + job.time_limit();
            reserved.is_none_or(|begins| ends <= begins && ends.is_finite())
        };
        rest.iter().filter(ends_in_time).find_map(start)
    }

    fn pass_by_queue(
        &self,
        world: &World,
        line: &[&Job],
        nodes: Vec<Node>,
        depth: usize,
        usable: Usable,
    ) -> Vec<Start> {
        let (mut timeline, mut starts) = (Timeline::new(world, nodes), Vec::new());
        for list in line.chunk_by(|a, b| self.share_a_list(a, b)) {
            let mut reservations = self.reservations(self.list_of(list[0]), depth);
            let mut seen = 0;
            for job in list {
                let place = |nodes: &[Node]| self.place(&world.cluster, job, nodes, usable(job));
                if let Some(shares) = timeline.allocate(job, place) {
                    starts.push((job.id(), shares));
                } else if !self.backfills(job) {
                    break;
                } else if reservations > 0 {
                    if !timeline.reserve(job, place) {
                        // It is set aside, and does not count towards the depth.
                        continue;
                    }
                    reservations -= 1;
                }
                seen += 1;
                // A first-come pass that reaches the depth goes on at once.
                if seen == depth && self.backfills(job) {
                    break;
                }
            }
        }
        starts
    }

    fn place(
        &self,
        cluster: &Cluster,
        job: &Job,
        nodes: &[Node],
        usable: Ranks,
    ) -> Option<Vec<NodeAmount>> {
        let shape = job.demand.shape;
        if !cluster.fits(shape, nodes, usable) {
            return None;
        }
        let mut open: Vec<Node> = each_rank(usable).map(|rank| nodes[rank as usize]).collect();
        match self.fit {
            Fit::First => {}
            Fit::Worst => open.sort_by_key(|node| Reverse(node.free.cores)),
            Fit::Random(seed) => {
                let rng = &mut Rng::with_seed(seed ^ job.id().0);
                return cluster.place_at_random(rng, shape, nodes, usable);
            }
        }
        let mut shares = placing::place(shape, cluster.whole_nodes, open)?;
        shares.sort_by_key(|share| share.rank);
        Some(shares)
    }
}
