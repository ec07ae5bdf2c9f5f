// SPDX-License-Identifier: LGPL-3.0-only

//! Local search: spare some victims, complete the set anew, and keep what is cheaper.

use super::greedy::Greedy;
use super::{Fit, Problem};
use fastrand::Rng;

/// Candidates examined in all: a few milliseconds.
const WORK_BUDGET: usize = 300_000;
/// Rounds for each victim of the first answer.
const ROUNDS_PER_VICTIM: usize = 24;
/// A kernel on which fewer rounds than this can be afforded gains nothing from them.
const MIN_ROUNDS: usize = 16;

/// The job must fit with every candidate gone, and not with none.
pub fn local_search(problem: &Problem) -> Vec<usize> {
    let mut greedy = Greedy::new(problem);
    let mut best = Fit::new(problem);
    let shortfall = best.shortfall();
    // A wide job is paid for once, so its cost is spread over the sites that may be used.
    let width = |at: usize| (problem.parts_of(at).len() as u64).min(shortfall) as f64;
    for (at, candidate) in problem.candidates.iter().enumerate() {
        greedy.prices[at] = candidate.cost / width(at);
    }
    greedy.complete(&mut best);
    best.prune();
    let mut victims = best.victims();
    if greedy.work * MIN_ROUNDS > WORK_BUDGET * 2 {
        return victims;
    }

    // A fixed seed makes the same question get the same answer.
    let mut rng = Rng::with_seed(0);
    for _ in 0..ROUNDS_PER_VICTIM * victims.len().min(shortfall as usize * 2) {
        if greedy.work > WORK_BUDGET {
            break;
        }
        greedy.work += problem.parts.len();
        // How much of a wide job will be of use is unknown, so each round guesses anew.
        for (at, candidate) in problem.candidates.iter().enumerate() {
            let spread = 1.0 + (width(at) - 1.0) * rng.f64();
            greedy.prices[at] = candidate.cost / spread * (1.0 + 0.3 * rng.f64());
        }
        let mut trial = best.clone();
        for _ in 0..rng.usize(1..=4) {
            trial.spare(victims[rng.usize(..victims.len())]);
        }
        greedy.complete(&mut trial);
        trial.prune();
        let others = trial.victims();
        if trial.fits() && problem.cost_of(&others) <= problem.cost_of(&victims) {
            (best, victims) = (trial, others);
        }
    }
    victims
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::samples::slots;

    #[test]
    fn it_drops_a_wide_job_that_only_seemed_cheap() {
        // The first seems to cost 2.5 a slot, but frees only one.
        let jobs: [(_, &[u32], _); 3] = [(5.0, &[0, 1], 2), (3.0, &[2], 2), (3.0, &[3], 2)];
        let mut problem = slots(2, 2, &jobs);
        problem.parts[1].amount.cores = 1;
        assert_eq!(local_search(&problem), [1, 2]);
    }
}
