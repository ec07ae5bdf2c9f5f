// SPDX-License-Identifier: LGPL-3.0-only

//! A scheduler with one list for all jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use killbot_engine::SchedulerDetails;
use killbot_engine::model::job_id::JobId;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{Amount, NodeAmount};

use super::{Ask, Discipline, Place, Scheduler, Start, describe_fluxion};
use crate::cluster::Cluster;
use crate::replay::agenda::Time;
use crate::replay::pool::Pool;

/// How many jobs behind the blocked one EASY looks at.
const BACKFILL_DEPTH: usize = 32;

/// The earliest that the first blocked job is sure to fit, and what will be free then.
struct Reservation {
    shape: Shape,
    at: f64,
    free: Vec<Amount>,
    spare_units: u64,
}

#[derive(Clone)]
pub struct OneList {
    discipline: Discipline,
    pool: Pool,
    queue: BTreeMap<Place, Ask>,
    /// By the end of their time limits.
    running: BTreeMap<(Time, JobId), Rc<[NodeAmount]>>,
}

impl Scheduler for OneList {
    fn enqueue(&mut self, id: JobId, priority: u32, ask: Ask) {
        if priority > 0 {
            self.queue.insert((Reverse(priority), id), ask);
        }
    }

    fn dequeue(&mut self, id: JobId, priority: u32) {
        self.queue.remove(&(Reverse(priority), id));
    }

    fn release(&mut self, id: JobId, expiration: f64) {
        if let Some(shares) = self.running.remove(&(Time(expiration), id)) {
            self.pool.release(&shares);
        }
    }

    fn schedule(&mut self, now: f64) -> Vec<Start> {
        let mut starts = Vec::new();
        while let Some((&key, &ask)) = self.queue.first_key_value() {
            match self.pool.place(ask.shape) {
                Some(shares) => {
                    starts.push(self.start(key, now + ask.limit, ask.surplus.trim(shares)))
                }
                None if self.discipline == Discipline::Fcfs => break,
                None => {
                    self.backfill(now, ask.shape, &mut starts);
                    break;
                }
            }
        }
        starts
    }

    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn duplicate(&self) -> Box<dyn Scheduler> {
        Box::new(self.clone())
    }

    fn queue_of(&self, _: bool) -> Arc<str> {
        Arc::default()
    }

    fn describe(&self) -> (killbot_engine::Scheduler, SchedulerDetails) {
        match self.discipline {
            Discipline::Fcfs => Default::default(),
            // Like Fluxion, and unlike sched-backfill, it gives out what a reservation leaves over.
            Discipline::Easy => {
                describe_fluxion(self.discipline, &[Arc::default()], BACKFILL_DEPTH + 1)
            }
        }
    }
}

impl OneList {
    pub fn new(cluster: Cluster, discipline: Discipline) -> Self {
        Self {
            discipline,
            pool: Pool::new(cluster),
            queue: BTreeMap::new(),
            running: BTreeMap::new(),
        }
    }

    fn start(&mut self, key: Place, expiration: f64, shares: Vec<NodeAmount>) -> Start {
        let id = key.1;
        self.queue.remove(&key);
        self.pool.take(&shares);
        self.running.insert((Time(expiration), id), shares[..].into());
        Start { id, shares }
    }

    fn backfill(&mut self, now: f64, blocked: Shape, starts: &mut Vec<Start>) {
        let behind = self.queue.iter().skip(1).take(BACKFILL_DEPTH);
        let behind: Vec<_> = behind.map(|(&key, &ask)| (key, ask)).collect();
        let mut reservation = None;
        for (key, ask) in behind {
            let Some(shares) = self.pool.place(ask.shape) else { continue };
            let shares = ask.surplus.trim(shares);
            let reservation = reservation.get_or_insert_with(|| self.reserve(blocked));
            let expiration = now + ask.limit;
            let ends_in_time = expiration.is_finite() && expiration <= reservation.at;
            if ends_in_time || reservation.give_up(&self.pool, &shares) {
                starts.push(self.start(key, expiration, shares));
            }
        }
    }

    fn reserve(&self, shape: Shape) -> Reservation {
        let units = |free: Amount| u64::from(self.pool.units(shape, free));
        let mut free = self.pool.free().to_vec();
        let mut available: u64 = free.iter().copied().map(units).sum();
        let needed = u64::from(shape.count());
        let mut at = 0.0;
        for (&(Time(expiration), _), shares) in &self.running {
            // Limits that end together free their resources together; no limit is no promise.
            if available >= needed && (expiration > at || at.is_infinite()) {
                break;
            }
            at = expiration;
            for share in shares.iter() {
                let free = &mut free[share.rank as usize];
                available += units(*free + share.amount) - units(*free);
                *free += share.amount;
            }
        }
        Reservation { shape, at, free, spare_units: available - needed }
    }
}

impl Reservation {
    /// Lets a job keep `shares` past the reservation, if the blocked job can do without them.
    fn give_up(&mut self, pool: &Pool, shares: &[NodeAmount]) -> bool {
        let units_lost = |share: &NodeAmount| {
            let free = self.free[share.rank as usize];
            u64::from(pool.units(self.shape, free) - pool.units(self.shape, free - share.amount))
        };
        let Some(left) = self.spare_units.checked_sub(shares.iter().map(units_lost).sum()) else {
            return false;
        };
        self.spare_units = left;
        for share in shares {
            self.free[share.rank as usize] -= share.amount;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Queues jobs of `(nodes, limit)` on four nodes, and gives the positions of those that start.
    fn started(discipline: Discipline, jobs: &[(u32, f64)]) -> Vec<u64> {
        let mut scheduler = OneList::new(Cluster { nodes: 4, cores: 2, gpus: 0 }, discipline);
        for (&(count, limit), id) in jobs.iter().zip(0..) {
            let shape = Shape::Nodes { count, each: Amount::new(1, 0), exclusive: true };
            scheduler.enqueue(
                JobId(id),
                16,
                Ask { shape, surplus: Default::default(), limit, is_preemptible: false },
            );
        }
        scheduler.schedule(0.0).iter().map(|start| start.id.0).collect()
    }

    #[test]
    fn first_come_starts_nothing_behind_a_blocked_job() {
        assert_eq!(started(Discipline::Fcfs, &[(2, 100.0), (4, 10.0), (1, 10.0)]), [0]);
    }

    #[test]
    fn easy_starts_only_what_ends_before_the_reservation() {
        assert_eq!(
            started(Discipline::Easy, &[(2, 100.0), (4, 10.0), (1, 101.0), (1, 100.0)]),
            [0, 3]
        );
    }

    #[test]
    fn easy_gives_out_the_nodes_that_the_reservation_leaves_over_once() {
        assert_eq!(
            started(Discipline::Easy, &[(2, 100.0), (3, 10.0), (1, 500.0), (1, 500.0)]),
            [0, 2]
        );
    }

    #[test]
    fn easy_does_not_let_jobs_without_limits_starve_the_blocked_job() {
        let never = f64::INFINITY;
        assert_eq!(started(Discipline::Easy, &[(2, never), (4, never), (1, never)]), [0]);
    }
}
