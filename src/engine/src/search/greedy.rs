// SPDX-License-Identifier: LGPL-3.0-only

//! Completes a set of victims site by site, always where a unit is cheapest.

use super::{Fit, Problem};
use crate::model::resources::Amount;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// On a site with more candidates than this, moves are made long so that there are few.
const CROWDED: usize = 64;

pub struct Greedy {
    /// Each site's candidates lie between its offset and the next.
    offsets: Vec<u32>,
    by_site: Vec<(u32, Amount)>,
    /// What each candidate seems to cost on one of its sites. Callers vary these.
    pub prices: Vec<f64>,
    /// Candidates examined so far.
    pub work: usize,
    /// The last move priced: sort key, candidate and what it frees.
    chosen: Vec<(f64, u32, Amount)>,
}

impl Greedy {
    pub fn new(problem: &Problem) -> Self {
        let mut offsets = vec![0u32; problem.sites.len() + 1];
        for part in &problem.parts {
            offsets[part.site as usize] += 1;
        }
        for at in 1..offsets.len() {
            offsets[at] += offsets[at - 1];
        }
        let mut by_site = vec![(0, Amount::ZERO); problem.parts.len()];
        for candidate in 0..problem.candidates.len() {
            for part in problem.parts_of(candidate) {
                offsets[part.site as usize] -= 1;
                by_site[offsets[part.site as usize] as usize] = (candidate as u32, part.amount);
            }
        }
        let prices = vec![0.0; problem.candidates.len()];
        Self { offsets, by_site, prices, work: 0, chosen: Vec::new() }
    }

    /// Takes candidates until the job fits, or until nothing more helps.
    pub fn complete(&mut self, fit: &mut Fit) {
        let problem = fit.problem;
        // Prices are never negative, so their bits sort as they do.
        let entry = |price: f64, site: usize| Reverse((price.to_bits(), site));
        let sites = 0..if fit.fits() { 0 } else { problem.sites.len() };
        let mut heap: BinaryHeap<_> =
            sites.filter_map(|site| Some(entry(self.best_move(fit, site)?, site))).collect();
        let mut touched = Vec::new();
        while !fit.fits() {
            let Some(Reverse((listed, site))) = heap.pop() else { return };
            let Some(price) = self.best_move(fit, site) else { continue };
            if price.to_bits() > listed {
                heap.push(entry(price, site));
                continue;
            }
            touched.clear();
            for &(_, candidate, _) in &self.chosen {
                fit.take(candidate as usize);
                touched.extend(problem.parts_of(candidate as usize).iter().map(|part| part.site));
            }
            touched.sort_unstable();
            touched.dedup();
            for site in touched.iter().map(|&site| site as usize) {
                heap.extend(self.best_move(fit, site).map(|price| entry(price, site)));
            }
        }
    }

    /// Leaves the site's best move in `chosen`, and returns its price per unit. A move is a
    /// prefix of the candidates, in order of price for their share of what is wanted.
    fn best_move(&mut self, fit: &Fit, at: usize) -> Option<f64> {
        let (site, free, shortfall) = (&fit.problem.sites[at], fit.free(at), fit.shortfall());
        let steps = site.steps(free);
        if steps == site.max_steps || shortfall == 0 {
            return None;
        }
        let here = &self.by_site[self.offsets[at] as usize..self.offsets[at + 1] as usize];
        self.work += here.len();
        let (chosen, prices) = (&mut self.chosen, &self.prices);
        chosen.clear();
        let running = here.iter().filter(|(candidate, _)| !fit.is_taken(*candidate as usize));
        chosen.extend(running.map(|&(candidate, amount)| (0.0, candidate, amount)));
        let gain = |freed: Amount| {
            (u64::from(site.steps(free + freed) - steps) * site.worth).min(shortfall)
        };
        let price_of = |candidate: u32| prices[candidate as usize];

        let held = chosen.iter().fold(Amount::ZERO, |sum, &(.., amount)| sum + amount);
        let reach = gain(held).div_ceil(site.worth) as u32;
        if reach == 0 {
            return None;
        }
        let wanted = site.step.times(steps + reach) - free;
        // A node that must be emptied leaves no choice, and is the commonest case.
        if reach == 1 && wanted == held {
            let price: f64 = chosen.iter().map(|&(_, candidate, _)| price_of(candidate)).sum();
            return Some(price / gain(held) as f64);
        }

        let fraction = |part: u32, whole: u32| f64::from(part.min(whole)) / f64::from(whole.max(1));
        for (key, candidate, amount) in chosen.iter_mut() {
            let progress =
                fraction(amount.cores, wanted.cores) + fraction(amount.gpus, wanted.gpus);
            *key = if progress > 0.0 { price_of(*candidate) / progress } else { f64::INFINITY };
        }
        chosen.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let slack = if chosen.len() > CROWDED { 1.5 } else { 1.0 };
        let (mut freed, mut price, mut least) = (Amount::ZERO, 0.0, f64::INFINITY);
        let (mut length, mut gained, mut per_unit) = (0, 0, least);
        for (position, &(_, candidate, amount)) in chosen.iter().enumerate() {
            freed += amount;
            price += price_of(candidate);
            let units = gain(freed);
            if units > gained && price / units as f64 <= least * slack {
                (length, gained, per_unit) = (position + 1, units, price / units as f64);
                least = least.min(per_unit);
            }
        }
        chosen.truncate(length);
        Some(per_unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::samples::slots;

    /// The victims, and the work of finding them.
    fn complete(problem: &Problem) -> (Vec<usize>, usize) {
        let (mut greedy, mut fit) = (Greedy::new(problem), Fit::new(problem));
        greedy.prices = problem.candidates.iter().map(|job| job.cost).collect();
        greedy.complete(&mut fit);
        (fit.victims(), greedy.work)
    }

    #[test]
    fn it_takes_the_cheapest_slot_and_not_the_cheapest_job() {
        let jobs: [(_, &[u32], _); 5] =
            [(1.0, &[0], 1), (9.0, &[0], 1), (3.0, &[1], 1), (8.0, &[1], 1), (2.0, &[1], 1)];
        assert_eq!(complete(&slots(1, 2, &jobs)).0, [2, 4]);
    }

    #[test]
    fn a_crowded_site_takes_few_moves() {
        let jobs = Vec::from_iter((1..=1000).map(|cost| (f64::from(cost), &[0][..], 1)));
        let (victims, work) = complete(&slots(250, 2, &jobs));
        assert_eq!(victims, Vec::from_iter(0..500));
        assert!(work < 50 * jobs.len(), "{work}");
    }
}
