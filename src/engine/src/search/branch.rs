// SPDX-License-Identifier: LGPL-3.0-only

//! Branch and bound, which proves the answer to a small problem.

use super::{Fit, Problem};

/// With more candidates than this the budget would be spent in one corner of the tree.
pub const MAX_CANDIDATES: usize = 32;
/// Parts taken or spared. It always suffices for 12 candidates on 16 nodes.
const WORK_BUDGET: usize = 300_000;

struct Search<'a> {
    /// Dearest first, so that the bound cuts early.
    order: Vec<usize>,
    /// With the candidates taken so far.
    chosen: Fit<'a>,
    /// With every candidate that has not been spared so far.
    possible: Fit<'a>,
    best: Vec<usize>,
    least: f64,
    work: usize,
}

/// The cheapest set found, which is `known` if there is none cheaper.
pub fn improve_on(problem: &Problem, known: Vec<usize>) -> Vec<usize> {
    let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
    order.sort_by(|&a, &b| problem.candidates[b].cost.total_cmp(&problem.candidates[a].cost));
    let mut search = Search {
        chosen: Fit::new(problem),
        possible: Fit::without(problem, order.iter().copied()),
        order,
        least: problem.cost_of(&known),
        best: known,
        work: 0,
    };
    search.descend(0, 0.0);
    search.best
}

impl Search<'_> {
    fn descend(&mut self, depth: usize, cost: f64) {
        if self.chosen.fits() {
            (self.least, self.best) = (cost, self.chosen.victims());
            return;
        }
        let Some(&candidate) = self.order.get(depth) else { return };
        let problem = self.chosen.problem;
        self.work += 4 * problem.parts_of(candidate).len();
        if self.work > WORK_BUDGET {
            return;
        }
        self.possible.spare(candidate);
        if self.possible.fits() {
            self.descend(depth + 1, cost);
        }
        self.possible.take(candidate);

        let cost = cost + problem.candidates[candidate].cost;
        if cost < self.least {
            self.chosen.take(candidate);
            self.descend(depth + 1, cost);
            self.chosen.spare(candidate);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::samples::{any_problem, least_cost};

    #[test]
    fn from_the_dearest_set_it_finds_the_cheapest() {
        let mut compared = 0;
        for seed in 0..1000 {
            let problem = any_problem(seed);
            let Some(least) = least_cost(&problem) else { continue };
            let victims = improve_on(&problem, (0..problem.candidates.len()).collect());
            assert!((problem.cost_of(&victims) - least).abs() < 1e-9, "seed {seed}");
            assert!(Fit::without(&problem, victims).fits(), "seed {seed}");
            compared += usize::from(least > 0.0);
        }
        assert!(compared > 500, "only {compared} problems needed victims and had them");
    }
}
