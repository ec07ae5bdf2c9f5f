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
/// A slightly dearer set is accepted as a way out of a local minimum.
const TOLERANCE: f64 = 1.02;

pub fn local_search(problem: &Problem) -> Vec<usize> {
    let mut greedy = Greedy::new(problem);
    let mut current = Fit::new(problem);
    let shortfall = current.shortfall();
    let width = |at: usize| (problem.parts_of(at).len() as u64).min(shortfall) as f64;
    for (at, candidate) in problem.candidates.iter().enumerate() {
        greedy.prices[at] = candidate.cost / width(at);
    }
    greedy.complete(&mut current);
    current.prune();
    let mut best = current.victims();
    if greedy.work * MIN_ROUNDS > WORK_BUDGET * 2 {
        return best;
    }

    let mut least = problem.cost_of(&best);
    // A fixed seed makes the same question get the same answer.
    let mut rng = Rng::with_seed(0);
    for _ in 0..ROUNDS_PER_VICTIM * best.len().min(shortfall as usize * 2) {
        if greedy.work > WORK_BUDGET {
            break;
        }
        greedy.work += problem.parts.len();
        // How much of a wide job will be of use is unknown, so each round guesses anew.
        for (at, candidate) in problem.candidates.iter().enumerate() {
            let spread = 1.0 + (width(at) - 1.0) * rng.f64();
            greedy.prices[at] = candidate.cost / spread * (1.0 + 0.3 * rng.f64());
        }
        let mut trial = current.clone();
        shake(&mut trial, &mut greedy, &mut rng);
        greedy.complete(&mut trial);
        if !trial.fits() {
            continue;
        }
        trial.prune();
        let victims = trial.victims();
        let cost = problem.cost_of(&victims);
        if cost < least {
            (least, best) = (cost, victims);
        }
        if cost <= least * TOLERANCE {
            current = trial;
        }
    }
    best
}

/// Spares the victims on a few sites, then either shuns one of them or clears another site.
fn shake(fit: &mut Fit, greedy: &mut Greedy, rng: &mut Rng) {
    let problem = fit.problem;
    let victims = fit.victims();
    let mut spared = 0;
    for _ in 0..rng.usize(1..=4) {
        spared = victims[rng.usize(..victims.len())];
        fit.spare(spared);
        if rng.bool() {
            let parts = problem.parts_of(spared);
            let site = parts[rng.usize(..parts.len())].site as usize;
            greedy.tenants_of(site).for_each(|neighbour| fit.spare(neighbour));
        }
    }
    match rng.u8(..3) {
        0 => greedy.prices[spared] *= 1e3,
        1 => {
            // The cheaper of two, for a dear candidate is seldom worth trying.
            let [a, b] = [(); 2].map(|()| rng.usize(..problem.candidates.len()));
            fit.take(if greedy.prices[a] < greedy.prices[b] { a } else { b });
        }
        _ => {}
    }
}
