//! Models of a first-come and an EASY scheduler. Like Flux's, they know nothing of preemption.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use killbot_engine::model::job_id::JobId;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{Amount, Share};
use serde::Serialize;

use super::agenda::Time;
use super::pool::Pool;
use crate::cluster::Cluster;
use crate::workload::Job;

/// How many jobs behind the blocked one EASY looks at: Fluxion's default queue depth.
const BACKFILL_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Discipline {
    /// Nothing starts behind the first job that does not fit.
    Fcfs,
    /// Later jobs start if, by their time limits, they do not delay that job.
    Easy,
}

impl FromStr for Discipline {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "fcfs" => Ok(Self::Fcfs),
            "easy" => Ok(Self::Easy),
            _ => Err("expected fcfs or easy"),
        }
    }
}

impl fmt::Display for Discipline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fcfs => "first-come",
            Self::Easy => "EASY",
        })
    }
}

#[derive(Clone, Copy)]
pub struct Ask {
    pub shape: Shape,
    pub limit: f64,
}

impl Ask {
    pub fn of(job: &Job) -> Self {
        Self { shape: job.shape, limit: job.limit }
    }
}

pub struct Start {
    pub id: JobId,
    pub shares: Vec<Share>,
}

/// The earliest that the first blocked job is sure to fit, and what will be free then.
struct Reservation {
    shape: Shape,
    at: f64,
    free: Vec<Amount>,
    spare_units: u64,
}

pub struct Scheduler {
    discipline: Discipline,
    pool: Pool,
    queue: BTreeMap<(Reverse<u32>, JobId), Ask>,
    /// By the end of their time limits.
    running: BTreeMap<(Time, JobId), Vec<Share>>,
}

impl Scheduler {
    pub fn new(cluster: Cluster, discipline: Discipline) -> Self {
        Self {
            discipline,
            pool: Pool::new(cluster),
            queue: BTreeMap::new(),
            running: BTreeMap::new(),
        }
    }

    /// Priority 0 is a hold.
    pub fn enqueue(&mut self, id: JobId, priority: u32, ask: Ask) {
        if priority > 0 {
            self.queue.insert((Reverse(priority), id), ask);
        }
    }

    pub fn dequeue(&mut self, id: JobId, priority: u32) {
        self.queue.remove(&(Reverse(priority), id));
    }

    pub fn release(&mut self, id: JobId, expiration: f64) {
        if let Some(shares) = self.running.remove(&(Time(expiration), id)) {
            self.pool.release(&shares);
        }
    }

    /// Starts every job that can start now.
    pub fn schedule(&mut self, now: f64) -> Vec<Start> {
        let mut starts = Vec::new();
        while let Some((&key, &ask)) = self.queue.first_key_value() {
            match self.pool.place(ask.shape) {
                Some(shares) => starts.push(self.start(key, now + ask.limit, shares)),
                None if self.discipline == Discipline::Fcfs => break,
                None => {
                    self.backfill(now, ask.shape, &mut starts);
                    break;
                }
            }
        }
        starts
    }

    fn start(&mut self, key: (Reverse<u32>, JobId), expiration: f64, shares: Vec<Share>) -> Start {
        let id = key.1;
        self.queue.remove(&key);
        self.pool.take(&shares);
        self.running.insert((Time(expiration), id), shares.clone());
        Start { id, shares }
    }

    fn backfill(&mut self, now: f64, blocked: Shape, starts: &mut Vec<Start>) {
        let behind = self.queue.iter().skip(1).take(BACKFILL_DEPTH);
        let behind: Vec<_> = behind.map(|(&key, &ask)| (key, ask)).collect();
        let mut reservation = None;
        for (key, ask) in behind {
            let Some(shares) = self.pool.place(ask.shape) else { continue };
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
            for share in shares {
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
    fn give_up(&mut self, pool: &Pool, shares: &[Share]) -> bool {
        let units_lost = |share: &Share| {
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
        let mut scheduler = Scheduler::new(Cluster { nodes: 4, cores: 2, gpus: 0 }, discipline);
        for (&(count, limit), id) in jobs.iter().zip(0..) {
            let shape = Shape::Nodes { count, each: Amount::new(1, 0), exclusive: true };
            scheduler.enqueue(JobId(id), 16, Ask { shape, limit });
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
