// SPDX-License-Identifier: LGPL-3.0-only

//! A scheduler that, like Fluxion, keeps a list for each queue. The queues share all nodes.
//!
//! Priorities order a list, and mean nothing between lists. A list's reservation is of certain
//! nodes, and binds the other list too, until its own list is next served.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use killbot_engine::SchedulerDetails;
use killbot_engine::model::job_id::JobId;
use killbot_engine::model::resources::{Amount, NodeAmount};
use rustc_hash::FxHashMap;

use super::{Ask, Discipline, Place, Scheduler, Start, describe_fluxion};
use crate::cluster::Cluster;
use crate::replay::pool::Pool;

/// Of normal and of preemptible jobs. Lists are served in order of name.
const QUEUES: [&str; 2] = ["batch", "standby"];
/// Fluxion's default. It counts the head.
const QUEUE_DEPTH: usize = 32;
/// Stands for no time limit, so that one reservation can still come after another.
const LONGEST_LIMIT: f64 = 1e10;

#[derive(Clone, Default)]
struct List {
    pending: BTreeMap<Place, Ask>,
    reservation: Option<Reservation>,
}

#[derive(Clone)]
struct Reservation {
    from: f64,
    until: f64,
    /// In order of rank.
    shares: Vec<NodeAmount>,
}

impl Reservation {
    fn share_at(&self, rank: u32, time: f64) -> Option<Amount> {
        let index = self.shares.binary_search_by_key(&rank, |share| share.rank).ok()?;
        (self.from..self.until).contains(&time).then(|| self.shares[index].amount)
    }
}

/// A running job's part of a node.
#[derive(Clone)]
struct Lease {
    job: JobId,
    expires: f64,
    amount: Amount,
}

#[derive(Clone)]
pub struct SeparateLists {
    discipline: Discipline,
    queues: [Arc<str>; 2],
    lists: [List; 2],
    pool: Pool,
    running: FxHashMap<JobId, (f64, Vec<NodeAmount>)>,
    /// By rank.
    leases: Vec<Vec<Lease>>,
}

impl Scheduler for SeparateLists {
    fn enqueue(&mut self, id: JobId, priority: u32, ask: Ask) {
        if priority > 0 {
            let ask = Ask { limit: ask.limit.min(LONGEST_LIMIT), ..ask };
            self.lists[usize::from(ask.is_preemptible)]
                .pending
                .insert((Reverse(priority), id), ask);
        }
    }

    fn dequeue(&mut self, id: JobId, priority: u32) {
        for list in &mut self.lists {
            list.pending.remove(&(Reverse(priority), id));
        }
    }

    fn release(&mut self, id: JobId, _: f64) {
        let Some((_, shares)) = self.running.remove(&id) else { return };
        self.pool.release(&shares);
        for share in shares {
            self.leases[share.rank as usize].retain(|lease| lease.job != id);
        }
    }

    fn schedule(&mut self, now: f64) -> Vec<Start> {
        let mut starts = Vec::new();
        // The first round is bound by reservations that may be out of date, so it is never the last.
        self.serve_all(now, &mut starts);
        while self.serve_all(now, &mut starts) {}
        starts
    }

    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn duplicate(&self) -> Box<dyn Scheduler> {
        Box::new(self.clone())
    }

    fn queue_of(&self, is_preemptible: bool) -> Arc<str> {
        self.queues[usize::from(is_preemptible)].clone()
    }

    fn describe(&self) -> (killbot_engine::Scheduler, SchedulerDetails) {
        describe_fluxion(self.discipline, &self.queues, QUEUE_DEPTH)
    }
}

impl SeparateLists {
    pub fn new(cluster: Cluster, discipline: Discipline) -> Self {
        Self {
            discipline,
            queues: QUEUES.map(Arc::from),
            lists: Default::default(),
            pool: Pool::new(cluster),
            running: FxHashMap::default(),
            leases: vec![Vec::new(); cluster.nodes as usize],
        }
    }

    /// Returns whether any job started.
    fn serve_all(&mut self, now: f64, starts: &mut Vec<Start>) -> bool {
        let before = starts.len();
        (0..self.lists.len()).for_each(|list| self.serve(list, now, starts));
        starts.len() > before
    }

    fn serve(&mut self, list: usize, now: f64, starts: &mut Vec<Start>) {
        self.lists[list].reservation = None;
        let mut unseen = self.first_jobs(list);
        while let Some((place, ask)) = unseen.pop() {
            if let Some(shares) = self.place_now(ask, now) {
                self.lists[list].pending.remove(&place);
                starts.push(self.start(place.1, now + ask.limit, shares));
                if self.lists[list].reservation.is_none() {
                    // The depth limits backfill, and not how many jobs start from the head.
                    unseen = self.first_jobs(list);
                }
            } else if self.discipline == Discipline::Fcfs {
                return;
            } else if self.lists[list].reservation.is_none() {
                self.lists[list].reservation = self.reserve(ask, now);
            }
        }
    }

    /// Last first.
    fn first_jobs(&self, list: usize) -> Vec<(Place, Ask)> {
        let first = self.lists[list].pending.iter().take(QUEUE_DEPTH);
        let mut first: Vec<_> = first.map(|(&place, &ask)| (place, ask)).collect();
        first.reverse();
        first
    }

    fn start(&mut self, id: JobId, expires: f64, shares: Vec<NodeAmount>) -> Start {
        self.pool.take(&shares);
        for share in &shares {
            self.leases[share.rank as usize].push(Lease { job: id, expires, amount: share.amount });
        }
        self.running.insert(id, (expires, shares.clone()));
        Start { id, shares }
    }

    fn place_now(&self, ask: Ask, now: f64) -> Option<Vec<NodeAmount>> {
        // A job in its epilog may be past its limit, and still has its nodes.
        let room = self
            .pool
            .open()
            .map(|(rank, free)| (rank, least(free, self.room(rank, now, now + ask.limit))));
        self.pool.place_in(ask.shape, room).map(|shares| ask.surplus.trim(shares))
    }

    fn reserve(&self, ask: Ask, now: f64) -> Option<Reservation> {
        let expirations = self.running.values().map(|&(expires, _)| expires);
        let ends = expirations.chain(self.reservations().map(|it| it.until));
        let mut times: Vec<f64> = ends.filter(|&end| end > now).chain([now]).collect();
        times.sort_by(f64::total_cmp);
        times.dedup();
        let ranks = || 0..self.leases.len() as u32;
        // But for reservations, room only grows with time.
        let too_early = times.partition_point(|&time| {
            let free = ranks().map(|rank| (rank, self.free_at(rank, time)));
            self.pool.place_in(ask.shape, free).is_none()
        });
        times[too_early..].iter().find_map(|&from| {
            let until = from + ask.limit;
            let room = ranks().map(|rank| (rank, self.room(rank, from, until)));
            Some(Reservation { from, until, shares: self.pool.place_in(ask.shape, room)? })
        })
    }

    fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.lists.iter().filter_map(|list| list.reservation.as_ref())
    }

    /// By the time limits of the jobs that run now.
    fn free_at(&self, rank: u32, time: f64) -> Amount {
        let expired = self.leases[rank as usize].iter().filter(|lease| lease.expires <= time);
        expired.fold(self.pool.free()[rank as usize], |free, lease| free + lease.amount)
    }

    /// What is neither in use nor reserved on a node for the whole of a period.
    fn room(&self, rank: u32, from: f64, until: f64) -> Amount {
        let room_at = |time| {
            let reserved = self.reservations().filter_map(|it| it.share_at(rank, time));
            reserved.fold(self.free_at(rank, time), |free, share| free - least(free, share))
        };
        let drops = self.reservations().map(|it| it.from).filter(|at| (from..until).contains(at));
        drops.map(room_at).fold(room_at(from), least)
    }
}

fn least(a: Amount, b: Amount) -> Amount {
    Amount::new(a.cores.min(b.cores), a.gpus.min(b.gpus))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Discipline::{Easy, Fcfs};
    use killbot_engine::model::request::Shape;
    use killbot_engine::{Depths, Policy};

    const NEVER: f64 = f64::INFINITY;

    fn normal(nodes: u32, limit: f64) -> Ask {
        let shape = Shape::Nodes { count: nodes, each: Amount::new(1, 0), exclusive: true };
        Ask { shape, surplus: Default::default(), limit, is_preemptible: false }
    }

    fn standby(nodes: u32, limit: f64) -> Ask {
        Ask { is_preemptible: true, ..normal(nodes, limit) }
    }

    fn four_nodes(discipline: Discipline) -> SeparateLists {
        SeparateLists::new(Cluster { nodes: 4, cores: 2, gpus: 0 }, discipline)
    }

    fn started(scheduler: &mut SeparateLists, now: f64) -> Vec<u64> {
        scheduler.schedule(now).iter().map(|start| start.id.0).collect()
    }

    /// Submits jobs one by one at time 0, and gives the positions of those that start.
    fn submit(scheduler: &mut SeparateLists, jobs: &[Ask]) -> Vec<u64> {
        let submit = |(&ask, id)| {
            scheduler.enqueue(JobId(id), 16, ask);
            started(scheduler, 0.0)
        };
        jobs.iter().zip(0..).flat_map(submit).collect()
    }

    #[test]
    fn a_blocked_job_stops_only_its_own_list() {
        let jobs = [normal(2, 100.0), normal(4, 10.0), normal(1, 10.0), standby(1, 500.0)];
        assert_eq!(submit(&mut four_nodes(Fcfs), &jobs), [0, 3]);
    }

    #[test]
    fn lists_are_served_by_name_whatever_the_priorities() {
        let mut scheduler = four_nodes(Fcfs);
        scheduler.enqueue(JobId(0), 1000, standby(4, 10.0));
        scheduler.enqueue(JobId(1), 1, normal(4, 10.0));
        assert_eq!(started(&mut scheduler, 0.0), [1]);
    }

    #[test]
    fn a_reservation_binds_the_other_list() {
        let jobs = [normal(2, 100.0), normal(4, 10.0), standby(1, 101.0), standby(1, 100.0)];
        assert_eq!(submit(&mut four_nodes(Easy), &jobs), [0, 3]);
        let jobs = [normal(2, 100.0), standby(4, 10.0), normal(1, 101.0), normal(1, 100.0)];
        assert_eq!(submit(&mut four_nodes(Easy), &jobs), [0, 3]);
    }

    #[test]
    fn a_held_job_loses_its_reservation() {
        let mut scheduler = four_nodes(Easy);
        let jobs = [normal(2, 100.0), standby(4, 10.0), normal(1, 101.0)];
        assert_eq!(submit(&mut scheduler, &jobs), [0]);
        scheduler.dequeue(JobId(1), 16);
        scheduler.enqueue(JobId(1), 0, jobs[1]);
        assert_eq!(started(&mut scheduler, 0.0), [2]);
    }

    #[test]
    fn the_depth_counts_the_head() {
        let starts_behind = |blocked: usize| {
            let jobs =
                [vec![normal(2, 100.0)], vec![normal(4, 10.0); blocked], vec![normal(1, 1.0)]];
            submit(&mut four_nodes(Easy), &jobs.concat()).len() == 2
        };
        assert_eq!([31, 32].map(starts_behind), [true, false]);
    }

    #[test]
    fn a_job_past_its_limit_keeps_its_nodes_and_leaves_no_deadlock() {
        let mut scheduler = four_nodes(Easy);
        let jobs = [normal(4, 100.0), standby(4, 50.0), normal(4, 50.0)];
        assert_eq!(submit(&mut scheduler, &jobs), [0]);
        assert!(started(&mut scheduler, 101.0).is_empty());
        scheduler.release(JobId(0), 100.0);
        assert_eq!(started(&mut scheduler, 102.0).len(), 1);
    }

    #[test]
    fn jobs_without_limits_start_in_the_order_of_their_reservations() {
        let mut scheduler = four_nodes(Easy);
        assert_eq!(submit(&mut scheduler, &[normal(2, NEVER), standby(4, NEVER)]), [0]);
        scheduler.enqueue(JobId(2), 16, normal(1, NEVER));
        assert!(started(&mut scheduler, 1.0).is_empty());
        scheduler.release(JobId(0), NEVER);
        assert_eq!(started(&mut scheduler, 5.0), [1]);
    }

    #[test]
    fn it_describes_each_jobs_list() {
        let scheduler = four_nodes(Easy);
        let (kind, details) = scheduler.describe();
        let lists = [normal(1, 1.0), standby(1, 1.0)]
            .map(|ask| kind.lane(&scheduler.queue_of(ask.is_preemptible)));
        assert!(lists[0] < lists[1]);
        for list in lists {
            assert_eq!(kind.policy_of(&list), Policy::Backfill);
            assert_eq!(details.depths[&list], Depths { queue: 32, reservations: 1 });
        }
    }
}
