//! The search for the cheapest set of victims.
//!
//! Where each candidate frees a fixed number of units, as whole-node jobs do, this is a
//! knapsack problem and is solved exactly. Otherwise the most promising sites form a kernel,
//! on which a greedy answer is improved by local search and, if it is small, proved by
//! branch and bound. Every answer is pruned, so no victim in it can be spared.

mod branch;
mod greedy;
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
        let mut fit = Fit::new(problem);
        let shortfall = fit.shortfall();
        if shortfall == 0 {
            return Some(Vec::new());
        }
        let prospects = kernel::prospects(problem, shortfall);
        if prospects.iter().map(|site| site.gain).sum::<u64>() < shortfall {
            return None;
        }
        let victims = match kernel::independent_gains(problem, &prospects) {
            Some(items) => knapsack::cheapest_cover(items, shortfall),
            None => {
                let (kernel, origins) = kernel::extract(problem, prospects, shortfall);
                search_kernel(&kernel).into_iter().map(|victim| origins[victim]).collect()
            }
        };
        victims.into_iter().for_each(|victim| fit.take(victim));
        fit.prune();
        fit.fits().then(|| fit.victims())
    }
}

fn search_kernel(kernel: &Problem) -> Vec<usize> {
    let found = improve::local_search(kernel);
    if kernel.candidates.len() > branch::MAX_CANDIDATES {
        return found;
    }
    branch::improve_on(kernel, found)
}
