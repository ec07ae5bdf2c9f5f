//! The search for the cheapest set of victims.
//!
//! docs/architecture.md gives the method, and `stages` the order of its parts.

mod bound;
mod branch;
mod greedy;
mod groups;
mod improve;
mod kernel;
mod knapsack;
mod problem;
mod relaxation;
mod stages;
mod table;
mod timeline;

pub use problem::{Candidate, Fit, Part, Problem, Site};
pub use stages::{Search, Unfinished};
pub use timeline::time_to_fit;

/// A way to choose victims. The simulator's models of other schedulers are others.
pub trait Chooser {
    /// Indexes of candidates whose removal lets the job fit, or None if there are none.
    fn choose(&self, problem: &Problem) -> Option<Vec<usize>>;

    /// The first slice of the same choice.
    fn begin(&self, problem: &Problem) -> Search {
        Search::Done(self.choose(problem))
    }
}

/// The plugin's own choice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cheapest;

impl Chooser for Cheapest {
    fn choose(&self, problem: &Problem) -> Option<Vec<usize>> {
        let mut search = self.begin(problem);
        loop {
            match search {
                Search::Done(victims) => return victims,
                Search::Unfinished(rest) => search = rest.resume(problem),
            }
        }
    }

    fn begin(&self, problem: &Problem) -> Search {
        Search::begin(problem)
    }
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
    fn halving_finds_the_time_that_sorting_does() {
        for seed in 0..300 {
            let problem = any_problem(&mut Rng::with_seed(seed));
            let time = |at: &usize| problem.candidates[*at].cost;
            let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
            let parts = |&at: &usize| problem.parts_of(at).iter().map(move |&p| (time(&at), p));
            let returns = order.iter().flat_map(parts).collect();
            order.sort_by(|a, b| time(a).total_cmp(&time(b)));
            let last = |length| order[..length].last().map_or(f64::NEG_INFINITY, time);
            assert_eq!(time_to_fit(&problem, returns), problem.prefix_that_fits(&order).map(last));
        }
    }

    #[test]
    fn all_searches_of_a_kernel_find_the_same_least_cost() {
        let problems = (0..1000).map(|seed| (seed, any_problem(&mut Rng::with_seed(seed))));
        let mut compared = 0;
        for (seed, problem) in problems.filter(|(_, problem)| problem.shortfall() > 0) {
            let Some(by_groups) = groups::solve(&problem) else {
                assert!(!Fit::without(&problem, 0..problem.candidates.len()).fits(), "{seed}");
                continue;
            };
            // Each starts from the dearest set that works.
            let everyone: Vec<usize> = (0..problem.candidates.len()).collect();
            let mut bounding = bound::Bounding::new(&problem, &everyone).unwrap();
            while !bounding.is_over() {
                bounding.resume(&problem);
            }
            let by_branching = branch::improve_on(&problem, everyone);
            let [a, b, c] = [by_groups, by_branching, bounding.into_best()].map(|victims| {
                assert!(Fit::without(&problem, victims.iter().copied()).fits(), "{seed}");
                problem.cost_of(&victims)
            });
            assert!((a - b).abs() < 1e-9, "seed {seed}: {a} and {b}");
            assert!(c <= a * 1.005, "seed {seed}: {c} for {a}");
            compared += 1;
        }
        assert!(compared > 500, "only {compared} problems needed victims and had them");
    }
}
