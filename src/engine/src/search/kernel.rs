// SPDX-License-Identifier: LGPL-3.0-only

//! Cuts a problem down to the sites and candidates worth searching, in a few sweeps.

use super::knapsack::Item;
use super::{Part, Problem};
use crate::model::resources::Amount;

/// Sites kept beyond those that would suffice.
const SPARE_SITES: usize = 96;
/// A price is only a floor, so up to this many a kernel has four times the sites that suffice.
const AMPLE_SITES: usize = 288;

/// A site on which ending candidates gains something.
pub struct Prospect {
    site: u32,
    candidates: u32,
    /// Units gained if all its candidates go.
    pub gain: u64,
    /// A floor on its cost per unit.
    price: f64,
}

#[derive(Clone, Copy)]
struct Tally {
    candidates: u32,
    held: Amount,
    price: f64,
    cheapest: f64,
    per_core: f64,
    per_gpu: f64,
}

pub fn prospects(problem: &Problem, shortfall: u64) -> Vec<Prospect> {
    let never = f64::INFINITY;
    let empty = Tally {
        candidates: 0,
        held: Amount::ZERO,
        price: 0.0,
        cheapest: never,
        per_core: never,
        per_gpu: never,
    };
    let lesser = |a: f64, b: f64| if b < a { b } else { a };
    let mut tallies = vec![empty; problem.sites.len()];
    for (index, candidate) in problem.candidates.iter().enumerate() {
        let parts = problem.parts_of(index);
        // A wide job is paid for once, so its cost is spread over the sites that may be used.
        let price = match (parts.len() as u64).min(shortfall) {
            0 | 1 => candidate.cost,
            spread => candidate.cost / spread as f64,
        };
        for part in parts {
            let tally = &mut tallies[part.site as usize];
            tally.candidates += 1;
            tally.held += part.amount;
            tally.price += price;
            tally.cheapest = lesser(tally.cheapest, price);
            tally.per_core = lesser(tally.per_core, price / f64::from(part.amount.cores));
            if part.amount.gpus > 0 {
                tally.per_gpu = lesser(tally.per_gpu, price / f64::from(part.amount.gpus));
            }
        }
    }
    let prospects = problem.sites.iter().zip(tallies).zip(0..).filter_map(|((site, tally), at)| {
        let gain = site.units(site.free + tally.held) - site.units(site.free);
        if gain == 0 {
            return None;
        }
        let lacking = site.step.times(site.steps(site.free) + 1) - site.free;
        let floor = |count: u32, each: f64| if count > 0 { f64::from(count) * each } else { 0.0 };
        let first_step = if lacking == tally.held {
            tally.price
        } else {
            floor(lacking.cores, tally.per_core)
                .max(floor(lacking.gpus, tally.per_gpu))
                .max(tally.cheapest / gain.min(shortfall) as f64)
        };
        let price = first_step / site.worth.min(shortfall) as f64;
        Some(Prospect { site: at, candidates: tally.candidates, gain, price })
    });
    prospects.collect()
}

/// Each candidate's gain, if no candidate's gain depends on which others go.
pub fn independent_gains(problem: &Problem, prospects: &[Prospect]) -> Option<Vec<Item>> {
    let mut useful = vec![false; problem.sites.len()];
    for prospect in prospects {
        let site = &problem.sites[prospect.site as usize];
        let every_core_counts = site.step == Amount::new(1, 0) && site.max_steps == u32::MAX;
        if prospect.candidates > 1 && !every_core_counts {
            return None;
        }
        useful[prospect.site as usize] = true;
    }
    let items = problem.candidates.iter().enumerate().filter_map(|(index, candidate)| {
        let parts = problem.parts_of(index).iter().filter(|part| useful[part.site as usize]);
        let gain = parts.map(|part| gain_from(problem, part)).sum();
        (gain > 0).then_some(Item { index, gain, cost: candidate.cost })
    });
    Some(items.collect())
}

/// A part of a problem, with the same shortfall.
pub struct Kernel {
    pub problem: Problem,
    /// Each candidate's index in the whole.
    origins: Vec<usize>,
}

impl Kernel {
    fn new(
        whole: &Problem,
        sites: impl Iterator<Item = u32>,
        candidates: impl Iterator<Item = usize>,
        shortfall: u64,
    ) -> Self {
        let mut problem = Problem { need: shortfall, ..Problem::default() };
        let mut renumbered = vec![None; whole.sites.len()];
        for at in sites {
            renumbered[at as usize].get_or_insert_with(|| {
                let site = whole.sites[at as usize];
                problem.need += site.units(site.free);
                problem.sites.push(site);
                problem.sites.len() as u32 - 1
            });
        }
        let mut origins = Vec::new();
        let kept = |part: &Part| Some(Part { site: renumbered[part.site as usize]?, ..*part });
        for index in candidates {
            let parts = whole.parts_of(index);
            if parts.iter().any(|part| kept(part).is_some()) {
                problem.push(whole.candidates[index].clone(), parts.iter().filter_map(kept));
                origins.push(index);
            }
        }
        Self { problem, origins }
    }

    /// For a kernel of a kernel: makes its candidates stand for those of the whole.
    pub fn within(self, outer: &Self) -> Self {
        Self { origins: outer.in_whole(self.origins), ..self }
    }

    pub fn in_whole(&self, victims: Vec<usize>) -> Vec<usize> {
        victims.into_iter().map(|victim| self.origins[victim]).collect()
    }
}

pub fn on_cheapest_sites(whole: &Problem, mut prospects: Vec<Prospect>, shortfall: u64) -> Kernel {
    // Every prospect gains at least one unit, so `shortfall` of them always suffice.
    let enough = usize::try_from(shortfall).unwrap_or(usize::MAX);
    let ample = enough.saturating_mul(4).min(AMPLE_SITES);
    let keep = enough.saturating_add(enough / 4).max(ample).saturating_add(SPARE_SITES);
    if keep < prospects.len() {
        prospects.select_nth_unstable_by(keep, |a, b| a.price.total_cmp(&b.price));
        prospects.truncate(keep);
    }
    let sites = prospects.iter().map(|prospect| prospect.site);
    Kernel::new(whole, sites, 0..whole.candidates.len(), shortfall)
}

/// None unless some candidate suffices alone. No dearer set is then worth searching.
pub fn no_dearer_than_one_victim(whole: &Problem, shortfall: u64) -> Option<Kernel> {
    let yields = whole.sites.iter().map(|site| site.worth.saturating_mul(site.max_steps.into()));
    let least_parts = shortfall.div_ceil(yields.max()?);
    let (mut bound, mut alone, mut cheap) = (f64::INFINITY, None, Vec::new());
    // Young jobs tend to come last, and bring the bound down at once.
    for (index, candidate) in whole.candidates.iter().enumerate().rev() {
        if candidate.cost <= bound {
            cheap.push(index);
            let parts = whole.parts_of(index);
            let gain = || parts.iter().map(|part| gain_from(whole, part)).sum::<u64>();
            if parts.len() as u64 >= least_parts && gain() >= shortfall {
                (bound, alone) = (candidate.cost, Some(index));
            }
        }
    }
    let alone = alone?;
    let cost = |index: usize| whole.candidates[index].cost;
    // Any other needs a second victim beside it.
    let least = cheap.iter().copied().map(cost).fold(bound, f64::min);
    cheap.retain(|&index| index == alone || cost(index) + least <= bound);
    cheap.reverse();
    let sites = cheap.iter().flat_map(|&index| whole.parts_of(index)).map(|part| part.site);
    Some(Kernel::new(whole, sites, cheap.iter().copied(), shortfall))
}

/// The units gained if this part alone is freed.
fn gain_from(problem: &Problem, part: &Part) -> u64 {
    let site = &problem.sites[part.site as usize];
    site.units(site.free + part.amount) - site.units(site.free)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::samples::slots;

    #[test]
    fn what_cannot_beat_a_single_victim_is_dropped() {
        let jobs: [(_, &[u32], _); 4] =
            [(6.0, &[0], 2), (5.0, &[1], 2), (4.5, &[2], 1), (1.0, &[2], 1)];
        assert_eq!(no_dearer_than_one_victim(&slots(1, 2, &jobs), 1).unwrap().origins, [1, 3]);
        assert!(no_dearer_than_one_victim(&slots(2, 2, &jobs), 2).is_none());
    }

    #[test]
    fn of_many_sites_the_cheapest_are_kept() {
        let ranks = Vec::from_iter(0..500);
        let jobs = ranks.chunks(1).map(|rank| (f64::from(500 - rank[0]), rank, 2));
        let problem = slots(1, 2, &Vec::from_iter(jobs));
        let kernel = on_cheapest_sites(&problem, prospects(&problem, 1), 1);
        assert_eq!(kernel.origins, Vec::from_iter(400..500));
    }

    #[test]
    fn jobs_on_one_node_are_independent_only_if_every_core_counts() {
        let gains = |step| {
            let problem = slots(2, step, &[(1.0, &[0], 1), (1.0, &[0], 3)]);
            let items = independent_gains(&problem, &prospects(&problem, 2))?;
            Some(Vec::from_iter(items.iter().map(|item| item.gain)))
        };
        assert_eq!([gains(1), gains(2)], [Some(vec![1, 3]), None]);
    }
}
