// SPDX-License-Identifier: LGPL-3.0-only

//! What it costs to end a job, in lost work.

use crate::model::resources::Amount;
use crate::model::time::{Duration, Instant};
use crate::state::Running;

/// What ending any job costs besides its work, in seconds of one node.
const CHARGE: f64 = 300.0;
/// The weight of what a victim has beyond the pending jobs' needs. It is not wasted: the next
/// jobs to come take it, and need no victims of their own.
const SURPLUS_WEIGHT: f64 = 0.1;
const HOUR: f64 = 3600.0;
/// The least and most time left that make a difference. They weigh 2 and 1/4, and an hour 1.
const TIME_LEFT: (f64, f64) = (HOUR / 16.0, HOUR * 256.0);
/// Until a candidate has run for this long, the charge would drown every difference in work.
pub const SETTLED_AFTER: Duration = Duration::from_seconds(120.0);

/// How fast a job's lost work grows: its cores and weighted GPUs.
#[inline]
pub fn rate(held: Amount) -> f64 {
    held.weight() as f64
}

/// A job's work since it started or last saved its state.
#[inline]
pub fn lost_work(job: &Running, now: Instant) -> f64 {
    rate(job.size) * now.since(job.saved).seconds()
}

/// Without a demand, a victim costs its lost work.
#[derive(Clone, Copy, Debug)]
pub struct Pricing {
    pub demand: Option<Demand>,
    pub now: Instant,
}

impl Pricing {
    #[inline]
    pub fn of(&self, job: &Running) -> f64 {
        self.demand.map_or_else(|| lost_work(job, self.now), |it| it.price(job, self.now))
    }
}

/// What victims are wanted for, in the units of [`rate`].
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// What the preemptor lacks.
    pub own: f64,
    /// What the jobs behind it ask for.
    pub later: f64,
    /// The mean size of its nodes.
    pub node: f64,
}

impl Demand {
    /// The preemptor's part of the cost of ending a job, under the default order.
    ///
    /// Choosing the least lost work each time ends many small jobs, and loses no less in the long
    /// run. docs/architecture.md gives the weights, and where they come from.
    #[inline]
    pub fn price(&self, job: &Running, now: Instant) -> f64 {
        let (rate, seconds_left) = (rate(job.size), job.expires.since(now).seconds());
        let wanted = rate.min(self.own + self.later);
        // Past one node it grows as the root, which favours one wide victim over many narrow ones.
        let size = wanted.min((wanted * self.node).sqrt()) + SURPLUS_WEIGHT * (rate - wanted);
        // A job with far to go may well be preempted before it is done in any case.
        let nearness = (HOUR / seconds_left.clamp(TIME_LEFT.0, TIME_LEFT.1)).sqrt().sqrt();
        let whole = size * now.since(job.saved).seconds() * nearness + CHARGE * self.node;
        if wanted > self.own { whole * self.own / wanted } else { whole }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::job_id::JobId;
    use crate::state::fixtures::*;

    #[test]
    fn work_is_lost_back_to_the_last_checkpoint() {
        let mut cluster = cluster(2);
        run(&mut cluster, standby(1, 2), 0..2);
        cluster.jobs.checkpoint(at(90.0), JobId(1));
        assert_eq!(lost_work(cluster.jobs.running(JobId(1)).unwrap(), at(100.0)), 80.0);
    }

    #[test]
    fn jobs_behind_share_the_price_of_a_wide_victim() {
        let mut cluster = cluster(2);
        run(&mut cluster, standby(1, 2), 0..2);
        let victim = cluster.jobs.running(JobId(1)).unwrap();
        let price = |later| Demand { own: 4.0, later, node: 4.0 }.price(victim, at(3600.0));
        assert!(price(4.0) < 0.7 * price(0.0));
    }
}
