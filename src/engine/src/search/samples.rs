// SPDX-License-Identifier: LGPL-3.0-only

//! Problems for the unit tests, and their answers by brute force.

use super::{Candidate, Fit, Part, Problem, Site};
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use fastrand::Rng;

/// `need` slots of `step` cores on full nodes. A job is its cost, its nodes and its cores on each.
pub fn slots(need: u64, step: u32, jobs: &[(f64, &[u32], u32)]) -> Problem {
    let (free, step) = (Amount::ZERO, Amount::new(step, 0));
    let site = |rank| Site { rank: Some(rank), free, step, max_steps: u32::MAX, worth: 1 };
    let last = *jobs.iter().flat_map(|job| job.1).max().unwrap();
    let mut problem = Problem { need, sites: (0..=last).map(site).collect(), ..Problem::default() };
    for &(cost, sites, cores) in jobs {
        let parts = sites.iter().map(|&site| Part { site, amount: Amount::new(cores, 0) });
        problem.push(candidate(cost), parts);
    }
    problem
}

/// Ten candidates on four sites. Most need victims, and most of those have them.
pub fn any_problem(seed: u64) -> Problem {
    let rng = &mut Rng::with_seed(seed);
    let amount = |rng: &mut Rng, least| Amount::new(rng.u32(least..4), rng.u32(..2));
    let (step, max_steps) = (amount(rng, 2), if rng.bool() { 1 } else { u32::MAX });
    let mut problem = Problem { need: rng.u64(2..7), ..Problem::default() };
    for rank in 0..4 {
        let (free, worth) = (amount(rng, 0), rng.u64(1..3));
        problem.sites.push(Site { rank: Some(rank), free, step, max_steps, worth });
    }
    for _ in 0..10 {
        let sites = (rng.u32(..4)..4).take(rng.choice([1, 1, 2, 3]).unwrap());
        let job = candidate(0.1 + rng.f64());
        problem.push(job, sites.map(|site| Part { site, amount: amount(rng, 1) }));
    }
    problem
}

fn candidate(cost: f64) -> Candidate {
    let (id, parts) = (JobId(0), 0..0);
    Candidate {
        id,
        class: 0.0,
        priority: 16,
        default_repo: false,
        started: 0.0,
        nodes: 1,
        cost,
        parts,
    }
}

/// None if no set works.
pub fn least_cost(problem: &Problem) -> Option<f64> {
    let count = problem.candidates.len();
    let subset = |mask: u32| Fit::without(problem, (0..count).filter(|at| mask >> at & 1 == 1));
    let fitting = (0..1 << count).map(subset).filter(Fit::fits);
    fitting.map(|fit| problem.cost_of(&fit.victims())).reduce(f64::min)
}
