// SPDX-License-Identifier: LGPL-3.0-only

//! The fit test, kept up to date as candidates are taken and spared.

use super::{Part, Problem};
use crate::model::resources::Amount;

/// What the sites yield with some candidates gone.
#[derive(Clone, Debug)]
pub struct Fit<'a> {
    pub problem: &'a Problem,
    free: Vec<Amount>,
    taken: Vec<bool>,
    units: u64,
}

impl<'a> Fit<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            free: problem.sites.iter().map(|site| site.free).collect(),
            taken: vec![false; problem.candidates.len()],
            units: problem.sites.iter().map(|site| site.units(site.free)).sum(),
        }
    }

    /// With these candidates gone.
    pub fn without(problem: &'a Problem, victims: impl IntoIterator<Item = usize>) -> Self {
        let mut fit = Self::new(problem);
        victims.into_iter().for_each(|victim| fit.take(victim));
        fit
    }

    #[inline]
    pub fn fits(&self) -> bool {
        self.units >= self.problem.need
    }

    /// Units still missing.
    #[inline]
    pub fn shortfall(&self) -> u64 {
        self.problem.need.saturating_sub(self.units)
    }

    #[inline]
    pub fn free(&self, site: usize) -> Amount {
        self.free[site]
    }

    #[inline]
    pub fn is_taken(&self, candidate: usize) -> bool {
        self.taken[candidate]
    }

    #[inline]
    pub fn take(&mut self, candidate: usize) {
        self.set(candidate, true);
    }

    #[inline]
    pub fn spare(&mut self, candidate: usize) {
        self.set(candidate, false);
    }

    /// Spares a victim if the job still fits without it, and says whether it did.
    #[inline]
    pub fn try_spare(&mut self, candidate: usize) -> bool {
        self.spare(candidate);
        let spared = self.fits();
        if !spared {
            self.take(candidate);
        }
        spared
    }

    #[inline]
    fn set(&mut self, candidate: usize, taken: bool) {
        if std::mem::replace(&mut self.taken[candidate], taken) == taken {
            return;
        }
        self.problem.parts_of(candidate).iter().for_each(|part| self.set_part(part, taken));
    }

    #[inline]
    pub(super) fn set_part(&mut self, part: &Part, is_freed: bool) {
        let site = &self.problem.sites[part.site as usize];
        let free = &mut self.free[part.site as usize];
        self.units -= site.units(*free);
        *free = if is_freed { *free + part.amount } else { *free - part.amount };
        self.units += site.units(*free);
    }

    pub fn victims(&self) -> Vec<usize> {
        (0..self.taken.len()).filter(|&candidate| self.taken[candidate]).collect()
    }

    /// Spares every victim that can be spared, dearest first.
    pub fn prune(&mut self) {
        let mut spareable = self.victims();
        // Sparing others never makes a victim spareable, and most are not: sort only the rest.
        spareable.retain(|&victim| {
            let spared = self.try_spare(victim);
            self.take(victim);
            spared
        });
        let cost = |victim: usize| self.problem.candidates[victim].cost;
        spareable.sort_by(|&a, &b| cost(b).total_cmp(&cost(a)));
        for victim in spareable {
            self.try_spare(victim);
        }
    }

    /// Where the job would run, as sites and what it takes of each. The tightest sites are
    /// filled first, which leaves the roomy ones to later jobs.
    pub fn placement(&self) -> Vec<Part> {
        let sites = &self.problem.sites;
        let mut open: Vec<usize> =
            (0..sites.len()).filter(|&at| sites[at].steps(self.free[at]) > 0).collect();
        open.sort_by_key(|&at| (sites[at].rank.is_some(), self.free[at].gpus, self.free[at].cores));
        let mut missing = self.problem.need;
        let parts = open.into_iter().map_while(|at| {
            let site = &sites[at];
            let steps = missing.div_ceil(site.worth).min(site.steps(self.free[at]).into());
            missing = missing.saturating_sub(steps * site.worth);
            (steps > 0).then(|| Part { site: at as u32, amount: site.step.times(steps as u32) })
        });
        parts.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::samples::slots;

    #[test]
    fn pruning_spares_the_dearest_first() {
        let problem = slots(1, 2, &[(1.0, &[0], 1), (3.0, &[0], 1), (2.0, &[0], 1)]);
        let mut fit = Fit::without(&problem, 0..3);
        fit.prune();
        assert_eq!(fit.victims(), [0, 2]);
    }
}
