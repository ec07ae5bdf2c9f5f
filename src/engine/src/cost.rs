//! What it costs to end a job, under each `order`.

use crate::model::resources::Amount;
use crate::search::{Candidate, Problem};
use crate::settings::Order;

/// A GPU counts as this many cores.
pub const GPU_WEIGHT: f64 = 8.0;
/// Added for each victim, so that of two sets that lose the same work the smaller wins.
const TIE_BREAK: f64 = 0.1;
/// What ending any job costs besides its work, in seconds of one node.
const CHARGE: f64 = 300.0;
/// The weight of what a victim holds beyond the waiting jobs' needs. It is not wasted: the next
/// jobs to come take it, and need no victims of their own.
const SURPLUS_WEIGHT: f64 = 0.1;
const HOUR: f64 = 3600.0;
/// The least and most time left that make a difference. They weigh 2 and 1/4, and an hour 1.
const TIME_LEFT: (f64, f64) = (HOUR / 16.0, HOUR * 256.0);
/// Until a candidate has run for this long, the charge would drown every difference in work.
pub const SETTLED_AFTER: f64 = 120.0;

/// How fast a job's lost work grows: its cores and weighted GPUs.
#[inline]
pub fn rate(held: Amount) -> f64 {
    f64::from(held.cores) + GPU_WEIGHT * f64::from(held.gpus)
}

/// A job's work since it started or last saved its state.
#[inline]
pub fn of_work(rate: f64, unsaved_seconds: f64) -> f64 {
    rate * unsaved_seconds.max(0.0)
}

/// What victims are wanted for, in the units of [`rate`].
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// What the waiting job lacks.
    pub own: f64,
    /// What the jobs behind it ask for.
    pub later: f64,
    /// The mean size of its nodes.
    pub node: f64,
}

impl Demand {
    /// The waiting job's part of the cost of ending a job, under the default order.
    ///
    /// Choosing the least lost work each time ends many small jobs, and loses no less in the long
    /// run. docs/results.md has the replays from which the weights come.
    #[inline]
    pub fn price(&self, rate: f64, unsaved_seconds: f64, seconds_left: f64) -> f64 {
        let wanted = rate.min(self.own + self.later);
        // Past one node it grows as the root, which favours one wide victim over many narrow ones.
        let size = wanted.min((wanted * self.node).sqrt()) + SURPLUS_WEIGHT * (rate - wanted);
        // A job with far to go may well be preempted before it is done in any case.
        let nearness = (HOUR / seconds_left.clamp(TIME_LEFT.0, TIME_LEFT.1)).sqrt().sqrt();
        let whole = of_work(size, unsaved_seconds) * nearness + CHARGE * self.node;
        if wanted > self.own { whole * self.own / wanted } else { whole }
    }
}

/// Turns each candidate's cost of work into its cost under `order`.
pub fn apply(order: Order, problem: &mut Problem) {
    match order {
        Order::LostWork => problem.candidates.iter_mut().for_each(|job| job.cost += TIE_BREAK),
        Order::Count => rank_by(problem, |_| 1.0),
        Order::Priority => by_priority(problem),
    }
}

/// Makes `weight` the cost, and leaves lost work to break ties: all of it weighs less than 1.
fn rank_by(problem: &mut Problem, weight: impl Fn(&Candidate) -> f64) {
    let all_work = 1.0 + problem.candidates.iter().map(|job| job.cost).sum::<f64>();
    for job in &mut problem.candidates {
        job.cost = weight(job) + job.cost / all_work;
    }
}

/// Admits only the lowest tiers that suffice, and makes each outweigh all those below it.
fn by_priority(problem: &mut Problem) {
    /// The span of weights that leaves a float some digits for lost work.
    const WEIGHT_BITS: f64 = 32.0;
    let tier = |job: &Candidate| (job.priority, !job.default_repo);
    let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
    order.sort_by_key(|&at| tier(&problem.candidates[at]));
    let Some(length @ 1..) = problem.prefix_that_fits(&order) else { return };
    let mut tiers: Vec<_> =
        order[..length].iter().map(|&at| tier(&problem.candidates[at])).collect();
    tiers.dedup();

    let whole = std::mem::take(problem);
    *problem = Problem { sites: whole.sites.clone(), need: whole.need, ..Problem::default() };
    for (at, job) in whole.candidates.iter().enumerate() {
        if tiers.binary_search(&tier(job)).is_ok() {
            problem.push(job.clone(), whole.parts_of(at).iter().copied());
        }
    }
    let widest = (WEIGHT_BITS / (tiers.len() - 1).max(1) as f64).exp2();
    let base = widest.min(problem.candidates.len() as f64 + 1.0);
    rank_by(problem, |job| base.powi(tiers.partition_point(|&other| other < tier(job)) as i32));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::job_id::JobId;
    use crate::search::{Cheapest, Chooser, Part, Site};

    /// Whole-node jobs of four cores a node, each given as nodes, age and priority.
    fn victims(order: Order, need: u64, jobs: &[(u32, f64, u32)]) -> Vec<u64> {
        let node = Amount::new(4, 0);
        let mut problem = Problem { need, ..Problem::default() };
        for (&(nodes, age, priority), id) in jobs.iter().zip(0..) {
            let ranks = problem.sites.len() as u32..problem.sites.len() as u32 + nodes;
            problem.sites.extend(ranks.clone().map(|rank| Site {
                rank: Some(rank),
                free: Amount::ZERO,
                step: node,
                max_steps: 1,
                worth: 1,
            }));
            let job = Candidate {
                id: JobId(id),
                class: 0.0,
                priority,
                default_repo: false,
                started: -age,
                nodes,
                cost: of_work(rate(node.times(nodes)), age),
                parts: 0..0,
            };
            problem.push(job, ranks.map(|site| Part { site, amount: node }));
        }
        apply(order, &mut problem);
        let chosen = Cheapest.choose(&problem).unwrap();
        chosen.iter().map(|&at| problem.candidates[at].id.0).collect()
    }

    #[test]
    fn a_small_old_job_is_cheaper_than_a_large_young_one() {
        assert_eq!(victims(Order::LostWork, 1, &[(1, 6.0, 16), (32, 1.0, 16)]), [0]);
        assert_eq!(victims(Order::LostWork, 1, &[(1, 5.0, 16), (4, 2.5, 16)]), [0]);
    }

    #[test]
    fn one_wide_young_job_is_cheaper_than_many_old_ones() {
        let old = (1, 5.0, 16);
        assert_eq!(victims(Order::LostWork, 4, &[old, old, old, old, (4, 3.0, 16)]), [4]);
    }

    #[test]
    fn two_young_jobs_are_cheaper_than_one_old_unless_jobs_are_counted() {
        let jobs = [(2, 5.0, 16), (1, 1.5, 16), (1, 1.5, 16)];
        assert_eq!(victims(Order::LostWork, 2, &jobs), [1, 2]);
        assert_eq!(victims(Order::Count, 2, &jobs), [0]);
    }

    #[test]
    fn equal_work_goes_to_fewer_victims() {
        assert_eq!(victims(Order::LostWork, 2, &[(1, 0.0, 16), (1, 0.0, 16), (2, 0.0, 16)]), [2]);
    }

    #[test]
    fn low_priorities_are_used_up_before_a_higher_one() {
        let jobs = [(1, 900.0, 4), (1, 900.0, 4), (1, 2.0, 8), (1, 1.0, 8), (3, 1.0, 12)];
        assert_eq!(victims(Order::Priority, 3, &jobs), [0, 1, 3]);
    }
}
