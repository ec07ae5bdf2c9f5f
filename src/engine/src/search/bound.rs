//! Branch and bound on the wide jobs, for a kernel that they tangle. It goes a slice at a time.
//!
//! The floor comes from the [`Relaxation`], and is raised by shifting each wide job's cost onto
//! those of its parts that are chosen (Lagrangian decomposition). Where that does not reach the
//! best set so far, the job that pays least of its cost is settled each way in turn.

use super::relaxation::Relaxation;
use super::{Fit, Problem};

/// The relaxation's work in one slice: about two milliseconds.
const SLICE: usize = 1_000_000;
const MOST_SLICES: usize = 40;
/// The search ends when no set can be cheaper than its best by this factor.
const TOLERANCE: f64 = 1.005;
/// Shifts of cost before the first branching, and before each later one.
const FIRST_SHIFTS: usize = 30;
const LATER_SHIFTS: usize = 6;
/// The logarithm of the most by which one shift multiplies a share.
const LONGEST_SHIFT: f64 = 2.0;
/// No part's share falls below this much of an even one, from where it could not recover.
const LEAST_SHARE: f64 = 0.01;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Open,
    Ended,
    Spared,
}

pub struct Bounding {
    relaxation: Relaxation,
    /// The share of its job's cost that each part bears.
    shares: Vec<f64>,
    /// The candidate of each part.
    owners: Vec<usize>,
    fates: Vec<Fate>,
    /// The jobs settled so far, and whether each has yet to be tried the other way.
    path: Vec<(usize, bool)>,
    /// How much of each job's cost has gone unpaid since the last branching.
    unpaid: Vec<f64>,
    shifts_left: usize,
    best: Vec<usize>,
    least: f64,
    is_proved: bool,
}

impl Bounding {
    /// `known` is a set that works. None if the problem is too large for this.
    pub fn new(problem: &Problem, known: &[usize]) -> Option<Self> {
        let jobs = problem.candidates.iter().enumerate();
        let owners: Vec<usize> =
            jobs.flat_map(|(at, job)| job.parts.clone().map(move |_| at)).collect();
        let mut search = Self {
            relaxation: Relaxation::new(problem)?,
            shares: owners.iter().map(|&job| 1.0 / problem.parts_of(job).len() as f64).collect(),
            owners,
            fates: vec![Fate::Open; problem.candidates.len()],
            path: Vec::new(),
            unpaid: vec![0.0; problem.candidates.len()],
            shifts_left: FIRST_SHIFTS,
            best: known.to_vec(),
            least: problem.cost_of(known),
            is_proved: false,
        };
        (0..problem.candidates.len()).for_each(|job| search.settle(problem, job, Fate::Open));
        Some(search)
    }

    pub fn is_over(&self) -> bool {
        self.is_proved || self.relaxation.work >= MOST_SLICES * SLICE
    }

    pub fn into_best(self) -> Vec<usize> {
        self.best
    }

    pub fn resume(&mut self, problem: &Problem) {
        let ends = self.relaxation.work + SLICE;
        while !self.is_proved && self.relaxation.work < ends {
            self.step(problem);
        }
    }

    fn step(&mut self, problem: &Problem) {
        let (floor, mut parts) = self.relaxation.solve(problem);
        self.relaxation.work += problem.parts.len() * 8;
        let ended = self.path.iter().filter(|step| self.fates[step.0] == Fate::Ended);
        let floor = floor + ended.map(|step| problem.candidates[step.0].cost).sum::<f64>();
        if floor.is_finite() {
            self.try_set(problem, &parts);
        }
        if floor * TOLERANCE >= self.least {
            return self.backtrack(problem);
        }
        parts.retain(|&part| self.fates[self.owners[part]] == Fate::Open);
        parts.sort_unstable();
        self.shift_costs(problem, &parts, self.least - floor);
        if self.shifts_left > 0 {
            self.shifts_left -= 1;
        } else {
            self.branch(problem);
        }
    }

    /// The jobs to which the parts belong are a set that works.
    fn try_set(&mut self, problem: &Problem, parts: &[usize]) {
        let mut fit = Fit::without(problem, parts.iter().map(|&part| self.owners[part]));
        fit.prune();
        let victims = fit.victims();
        let cost = problem.cost_of(&victims);
        if cost < self.least {
            (self.least, self.best) = (cost, victims);
        }
    }

    /// Shifts twice as much as would close the `gap` if the same parts went again.
    fn shift_costs(&mut self, problem: &Problem, parts: &[usize], gap: f64) {
        let jobs = parts.chunk_by(|&a, &b| self.owners[a] == self.owners[b]);
        let jobs: Vec<(usize, &[usize], f64)> = jobs
            .map(|parts| {
                (self.owners[parts[0]], parts, parts.iter().map(|&p| self.shares[p]).sum())
            })
            .filter(|(job, parts, _)| parts.len() < problem.parts_of(*job).len())
            .collect();
        let cost = |job: usize| problem.candidates[job].cost;
        let slope: f64 = jobs.iter().map(|&(job, _, paid)| cost(job) * paid * (1.0 - paid)).sum();
        let factor = (2.0 * gap / slope).min(LONGEST_SHIFT).exp();
        for (job, chosen, paid) in jobs {
            self.unpaid[job] += cost(job) * (1.0 - paid);
            chosen.iter().for_each(|&part| self.shares[part] *= factor);
            let range = &problem.candidates[job].parts;
            let shares = &mut self.shares[range.start as usize..range.end as usize];
            let least = LEAST_SHARE / shares.len() as f64;
            shares.iter_mut().for_each(|share| *share = share.max(least));
            let sum: f64 = shares.iter().sum();
            shares.iter_mut().for_each(|share| *share /= sum);
            self.settle(problem, job, Fate::Open);
        }
    }

    fn branch(&mut self, problem: &Problem) {
        let worst =
            (0..self.unpaid.len()).max_by(|&a, &b| self.unpaid[a].total_cmp(&self.unpaid[b]));
        let Some(job) = worst.filter(|&job| self.unpaid[job] > 0.0) else {
            return self.backtrack(problem);
        };
        self.path.push((job, true));
        self.enter(problem, job, if self.best.contains(&job) { Fate::Ended } else { Fate::Spared });
    }

    fn backtrack(&mut self, problem: &Problem) {
        while let Some((job, is_first_try)) = self.path.pop() {
            if is_first_try {
                self.path.push((job, false));
                let other = if self.fates[job] == Fate::Ended { Fate::Spared } else { Fate::Ended };
                return self.enter(problem, job, other);
            }
            self.settle(problem, job, Fate::Open);
        }
        self.is_proved = true;
    }

    fn enter(&mut self, problem: &Problem, job: usize, fate: Fate) {
        self.settle(problem, job, fate);
        self.unpaid.fill(0.0);
        self.shifts_left = LATER_SHIFTS;
    }

    /// Prices a job's parts for its fate. One that is ended is paid for apart from them.
    fn settle(&mut self, problem: &Problem, job: usize, fate: Fate) {
        self.fates[job] = fate;
        let candidate = &problem.candidates[job];
        for part in candidate.parts.clone().map(|part| part as usize) {
            let price = match fate {
                Fate::Open => candidate.cost * self.shares[part],
                Fate::Ended => 0.0,
                Fate::Spared => f64::INFINITY,
            };
            self.relaxation.set_price(problem, part, price);
        }
    }
}
