// SPDX-License-Identifier: LGPL-3.0-only

//! The search for the cheapest set of victims.
//!
//! docs/architecture.md gives the method, and `stages` the order of its parts.

mod branch;
mod fit;
mod greedy;
mod improve;
mod kernel;
mod knapsack;
mod problem;
#[cfg(test)]
mod samples;
mod stages;
mod timeline;

pub use fit::Fit;
pub use problem::{Candidate, Part, Problem, Site};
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
