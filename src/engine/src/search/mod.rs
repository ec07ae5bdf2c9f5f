//! The search for the cheapest set of victims.
//!
//! If one candidate suffices alone, all dearer ones are dropped first. Where each candidate frees
//! a fixed number of units, as whole-node jobs do, what is left is a knapsack problem and is
//! solved exactly. Otherwise the most promising sites form a kernel, which is solved exactly if
//! few jobs link its sites. Failing that, a greedy answer is improved by local search and, if it
//! is small, proved by branch and bound. Every answer is pruned, so no victim in it can be spared.

mod branch;
mod greedy;
mod groups;
mod improve;
mod kernel;
mod knapsack;
mod problem;

pub use problem::{Candidate, Fit, Part, Problem, Site};

/// A way to choose victims. The simulator's models of other schedulers are others.
pub trait Chooser {
    /// Indexes of candidates whose removal lets the job fit, or None if there are none.
    fn choose(&self, problem: &Problem) -> Option<Vec<usize>>;
}

/// The plugin's own choice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cheapest;

impl Chooser for Cheapest {
    fn choose(&self, problem: &Problem) -> Option<Vec<usize>> {
        let shortfall = problem.shortfall();
        if shortfall == 0 {
            return Some(Vec::new());
        }
        match kernel::no_dearer_than_one_victim(problem, shortfall) {
            Some(cheap) => Some(cheap.in_whole(search(&cheap.problem, shortfall)?)),
            None => search(problem, shortfall),
        }
    }
}

fn search(problem: &Problem, shortfall: u64) -> Option<Vec<usize>> {
    let prospects = kernel::prospects(problem, shortfall);
    if prospects.iter().map(|site| site.gain).sum::<u64>() < shortfall {
        return None;
    }
    let victims = match kernel::independent_gains(problem, &prospects) {
        Some(items) => knapsack::cheapest_cover(items, shortfall),
        None => {
            let kernel = kernel::on_cheapest_sites(problem, prospects, shortfall);
            let found = groups::solve(&kernel.problem);
            kernel.in_whole(found.unwrap_or_else(|| search_tangled(&kernel.problem)))
        }
    };
    let mut fit = Fit::without(problem, victims);
    fit.prune();
    fit.fits().then(|| fit.victims())
}

fn search_tangled(kernel: &Problem) -> Vec<usize> {
    let found = improve::local_search(kernel);
    if kernel.candidates.len() > branch::MAX_CANDIDATES {
        return found;
    }
    branch::improve_on(kernel, found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::job_id::JobId;
    use crate::model::resources::Amount;
    use fastrand::Rng;

    fn any_problem(rng: &mut Rng) -> Problem {
        let mut amount = |least| Amount::new(rng.u32(least..4), rng.u32(..2));
        let step = amount(2);
        let amounts: Vec<Amount> = (0..40).map(|at| amount((at >= 4).into())).collect();
        let (max_steps, mut amounts) = (if rng.bool() { 1 } else { u32::MAX }, amounts.into_iter());
        let mut problem = Problem { need: rng.u64(2..7), ..Problem::default() };
        for (rank, free) in (0..4).zip(&mut amounts) {
            let worth = rng.u64(1..3);
            problem.sites.push(Site { rank: Some(rank), free, step, max_steps, worth });
        }
        for id in 0..10 {
            let job = Candidate {
                id: JobId(id),
                class: 0.0,
                priority: 16,
                default_repo: false,
                started: 0.0,
                nodes: 1,
                cost: 0.1 + rng.f64(),
                parts: 0..0,
            };
            let first = rng.u32(..4);
            let sites = (first..4).take(rng.choice([1, 1, 2, 3]).unwrap());
            problem.push(job, sites.zip(&mut amounts).map(|(site, amount)| Part { site, amount }));
        }
        problem
    }

    #[test]
    fn halving_finds_the_ceiling_that_sorting_does() {
        for seed in 0..300 {
            let problem = any_problem(&mut Rng::with_seed(seed));
            let cost = |at: &usize| problem.candidates[*at].cost;
            let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
            order.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
            let last = |length| order[..length].last().map_or(f64::NEG_INFINITY, cost);
            assert_eq!(problem.least_ceiling(), problem.prefix_that_fits(&order).map(last));
        }
    }

    #[test]
    fn both_searches_of_a_kernel_find_the_same_least_cost() {
        let problems = (0..1000).map(|seed| (seed, any_problem(&mut Rng::with_seed(seed))));
        let mut compared = 0;
        for (seed, problem) in problems.filter(|(_, problem)| problem.shortfall() > 0) {
            let Some(by_groups) = groups::solve(&problem) else {
                assert!(!Fit::without(&problem, 0..problem.candidates.len()).fits(), "{seed}");
                continue;
            };
            let [a, b] = [by_groups, search_tangled(&problem)].map(|victims| {
                assert!(Fit::without(&problem, victims.iter().copied()).fits(), "{seed}");
                problem.cost_of(&victims)
            });
            assert!((a - b).abs() < 1e-9, "seed {seed}: {a} and {b}");
            compared += 1;
        }
        assert!(compared > 500, "only {compared} problems needed victims and had them");
    }
}
