// SPDX-License-Identifier: LGPL-3.0-only

//! The `order` and `max-preemptions` settings, and lower tiers' going first, as the costs of a problem's candidates.

use super::{Instance, Preemptor};
use crate::model::class::{Class, ShareStatus};
use crate::model::job_id::JobId;
use crate::search::{Candidate, Problem};
use crate::settings::Order;

/// Added for each victim, so that of two sets that lose the same work the smaller wins.
const TIE_BREAK: f64 = 0.1;

/// The span of weights that leaves a float some digits for lost work.
const WEIGHT_BITS: f64 = 32.0;

/// Turns each candidate's lost work into its cost under `order`.
pub fn apply(instance: &Instance, preemptor: &Preemptor, order: Order, problem: &mut Problem) {
    let Instance { settings, cluster, .. } = instance;
    let (most, job) = (settings.max_preemptions, |id| cluster.jobs.running(id));
    // A borrowed job that came back would displace a lower tier: two kills for one.
    let is_reclaimed =
        |it: &Candidate| job(it.id).is_some_and(|it| preemptor.precedence.reclaims(it.precedence));
    let is_mixed = preemptor.precedence.share == ShareStatus::Entitled
        && problem.candidates.iter().any(is_reclaimed)
        && !problem.candidates.iter().all(is_reclaimed);
    if is_mixed {
        keep_lowest_levels(problem, is_reclaimed);
    }
    let is_worn = |it: &Candidate| job(it.id).is_some_and(|it| it.preemptions >= most);
    let any_worn = most > 0 && problem.candidates.iter().any(is_worn);
    if any_worn {
        keep_lowest_levels(problem, is_worn);
    }
    set_costs(order, problem, |id| job(id).and_then(|it| it.precedence.tier).unwrap_or(0));
    // `class` has weighed the tiers already.
    if is_mixed && order != Order::Class {
        let reclaimed = problem.candidates.iter_mut().filter(|it| is_reclaimed(it));
        reclaimed.for_each(|it| it.cost *= WEIGHT_BITS.exp2());
    }
    if any_worn {
        // Where some must go again, as few as can be do.
        let all = total_cost(problem);
        problem.candidates.iter_mut().filter(|it| is_worn(it)).for_each(|it| it.cost += all);
    }
}

fn set_costs(order: Order, problem: &mut Problem, tier: impl Fn(JobId) -> i32) {
    match order {
        Order::LostWork => problem.candidates.iter_mut().for_each(|job| job.cost += TIE_BREAK),
        Order::Count => rank_by(problem, |_| 1.0),
        Order::Priority => {
            let level = |job: &Candidate| (job.priority, !job.default_repo);
            let levels = keep_lowest_levels(problem, level);
            let base = widest_step(&levels).min(problem.candidates.len() as f64 + 1.0);
            rank_by(problem, |job| base.powi(levels.partition_point(|&it| it < level(job)) as i32));
        }
        Order::Class => {
            let level = |job: &Candidate| (tier(job.id), Class::new(job.class));
            let levels = keep_lowest_levels(problem, level);
            for job in &mut problem.candidates {
                let height = levels.partition_point(|&it| it < level(job)) as i32;
                job.cost = (job.cost + TIE_BREAK) * widest_step(&levels).powi(height);
            }
        }
    }
}

fn total_cost(problem: &Problem) -> f64 {
    1.0 + problem.candidates.iter().map(|job| job.cost).sum::<f64>()
}

/// How many times the weight of the one below it a level can have.
fn widest_step<L>(levels: &[L]) -> f64 {
    (WEIGHT_BITS / levels.len().saturating_sub(1).max(1) as f64).exp2()
}

/// Makes `weight` the cost, and leaves lost work to break ties: all of it weighs less than 1.
fn rank_by(problem: &mut Problem, weight: impl Fn(&Candidate) -> f64) {
    let all_work = total_cost(problem);
    for job in &mut problem.candidates {
        job.cost = weight(job) + job.cost / all_work;
    }
}

/// Drops the candidates of all but the lowest levels that suffice, and returns those levels.
fn keep_lowest_levels<L: Ord>(problem: &mut Problem, level: impl Fn(&Candidate) -> L) -> Vec<L> {
    let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
    order.sort_by_cached_key(|&at| level(&problem.candidates[at]));
    let Some(length @ 1..) = problem.prefix_that_fits(&order) else { return Vec::new() };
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
    levels
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::resources::Amount;
    use crate::policy::cost::rate;
    use crate::search::{Cheapest, Chooser, Part, Site};

    /// Whole-node jobs of four cores a node, each given as nodes, age, and priority or tier.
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
        set_costs(order, &mut problem, |id| jobs[id.0 as usize].2 as i32);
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

    #[test]
    fn the_lowest_tier_goes_first_and_within_it_the_least_work() {
        let jobs = [(2, 900.0, 1), (1, 50.0, 1), (1, 50.0, 1), (2, 1.0, 2), (2, 2.0, 2)];
        assert_eq!(victims(Order::Class, 2, &jobs), [1, 2]);
        assert_eq!(victims(Order::Class, 6, &jobs), [0, 1, 2, 3]);
    }
}
