// SPDX-License-Identifier: LGPL-3.0-only

//! The `order` setting, as the costs of a problem's candidates.

use crate::search::{Candidate, Problem};
use crate::settings::Order;

/// Added for each victim, so that of two sets that lose the same work the smaller wins.
const TIE_BREAK: f64 = 0.1;

/// Turns each candidate's lost work into its cost under `order`.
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

/// Admits only the lowest levels that suffice, and makes each outweigh all those below it.
fn by_priority(problem: &mut Problem) {
    /// The span of weights that leaves a float some digits for lost work.
    const WEIGHT_BITS: f64 = 32.0;
    let level = |job: &Candidate| (job.priority, !job.default_repo);
    let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
    order.sort_by_key(|&at| level(&problem.candidates[at]));
    let Some(length @ 1..) = problem.prefix_that_fits(&order) else { return };
    let mut levels: Vec<_> =
        order[..length].iter().map(|&at| level(&problem.candidates[at])).collect();
    levels.dedup();

    let whole = std::mem::take(problem);
    *problem = Problem { sites: whole.sites.clone(), need: whole.need, ..Problem::default() };
    for (at, job) in whole.candidates.iter().enumerate() {
        if levels.binary_search(&level(job)).is_ok() {
            problem.push(job.clone(), whole.parts_of(at).iter().copied());
        }
    }
    let widest = (WEIGHT_BITS / (levels.len() - 1).max(1) as f64).exp2();
    let base = widest.min(problem.candidates.len() as f64 + 1.0);
    rank_by(problem, |job| base.powi(levels.partition_point(|&other| other < level(job)) as i32));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::job_id::JobId;
    use crate::model::resources::Amount;
    use crate::policy::cost::rate;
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
                cost: rate(node.times(nodes)) * age,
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
