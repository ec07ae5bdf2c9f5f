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
    tenants: Vec<(u32, Amount)>,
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
        let mut tenants = vec![(0, Amount::ZERO); problem.parts.len()];
        for candidate in 0..problem.candidates.len() {
            for part in problem.parts_of(candidate) {
                offsets[part.site as usize] -= 1;
                tenants[offsets[part.site as usize] as usize] = (candidate as u32, part.amount);
            }
        }
        let prices = vec![0.0; problem.candidates.len()];
        Self { offsets, tenants, prices, work: 0, chosen: Vec::new() }
    }

    pub fn tenants_of(&self, site: usize) -> impl Iterator<Item = usize> + '_ {
        let range = self.offsets[site] as usize..self.offsets[site + 1] as usize;
        self.tenants[range].iter().map(|tenant| tenant.0 as usize)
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

    /// Leaves the site's best move in `chosen`, and returns its price per unit.
    fn best_move(&mut self, fit: &Fit, at: usize) -> Option<f64> {
        let (site, free, shortfall) = (&fit.problem.sites[at], fit.free(at), fit.shortfall());
        let steps = site.steps(free);
        if steps == site.max_steps || shortfall == 0 {
            return None;
        }
        let tenants = &self.tenants[self.offsets[at] as usize..self.offsets[at + 1] as usize];
        self.work += tenants.len();
        let (chosen, prices) = (&mut self.chosen, &self.prices);
        chosen.clear();
        let standing = tenants.iter().filter(|tenant| !fit.is_taken(tenant.0 as usize));
        chosen.extend(standing.map(|&(candidate, amount)| (0.0, candidate, amount)));
        let gain = |freed: Amount| {
            (u64::from(site.steps(free + freed) - steps) * site.worth).min(shortfall)
        };
        let price_of = |candidate: u32| prices[candidate as usize];

        let held = chosen.iter().fold(Amount::ZERO, |sum, tenant| sum + tenant.2);
        let reach = gain(held).div_ceil(site.worth) as u32;
        if reach == 0 {
            return None;
        }
        let wanted = site.step.times(steps + reach) - free;
        if reach == 1 && wanted == held {
            return Some(chosen.iter().map(|t| price_of(t.1)).sum::<f64>() / gain(held) as f64);
        }

        let fraction = |part: u32, whole: u32| f64::from(part.min(whole)) / f64::from(whole.max(1));
        for (key, candidate, amount) in chosen.iter_mut() {
            let progress =
                fraction(amount.cores, wanted.cores) + fraction(amount.gpus, wanted.gpus);
            *key = if progress > 0.0 { price_of(*candidate) / progress } else { f64::INFINITY };
        }
        chosen.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let single = chosen
            .iter()
            .filter(|tenant| gain(tenant.2) > 0)
            .map(|tenant| (price_of(tenant.1) / gain(tenant.2) as f64, *tenant))
            .min_by(|a, b| a.0.total_cmp(&b.0));

        let slack = if chosen.len() > CROWDED { 1.5 } else { 1.0 };
        let (mut freed, mut price, mut least) = (Amount::ZERO, 0.0, f64::INFINITY);
        let (mut length, mut best_freed, mut best_price) = (0, freed, price);
        for (position, tenant) in chosen.iter().enumerate() {
            freed += tenant.2;
            price += price_of(tenant.1);
            let gained = gain(freed);
            if gained > gain(best_freed) && price / gained as f64 <= least * slack {
                least = least.min(price / gained as f64);
                (length, best_freed, best_price) = (position + 1, freed, price);
            }
        }
        chosen.truncate(length);
        let gained = gain(best_freed);
        for position in (0..length).rev() {
            let (_, candidate, amount) = chosen[position];
            if gain(best_freed - amount) == gained {
                best_freed -= amount;
                best_price = (best_price - price_of(candidate)).max(0.0);
                chosen.swap_remove(position);
            }
        }
        let together = best_price / gained as f64;
        match single {
            Some((alone, tenant)) if alone * slack < together => {
                *chosen = vec![tenant];
                Some(alone)
            }
            _ => Some(together),
        }
    }
}
