//! One waiting job's question: which of these candidates must go for it to fit?

use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use std::ops::Range;

/// A node as one request sees it, or an accounting limit in the same form.
///
/// Every kind of request reduces to this: a site yields `worth` units for each `step` that is
/// free, up to `max_steps`, and the job fits when the sites yield enough units together.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// None for a limit.
    pub rank: Option<u32>,
    pub free: Amount,
    pub step: Amount,
    pub max_steps: u32,
    pub worth: u64,
}

impl Site {
    #[inline]
    pub fn steps(&self, free: Amount) -> u32 {
        if self.max_steps == 1 {
            free.covers(self.step).into()
        } else {
            free.holds(self.step).min(self.max_steps)
        }
    }

    #[inline]
    pub fn units(&self, free: Amount) -> u64 {
        u64::from(self.steps(free)) * self.worth
    }

    /// More steps than these are of no use.
    pub fn most_steps(&self, shortfall: u64) -> u32 {
        let wanted = u32::try_from(shortfall.div_ceil(self.worth)).unwrap_or(u32::MAX);
        self.steps(self.free).saturating_add(wanted).min(self.max_steps)
    }
}

/// What a candidate holds on one site.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub site: u32,
    pub amount: Amount,
}

/// A running job that may be ended.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub id: JobId,
    pub class: f64,
    pub priority: u32,
    pub default_repo: bool,
    pub started: f64,
    /// All its nodes, whether or not they are sites.
    pub nodes: u32,
    pub cost: f64,
    /// Where its parts lie in [`Problem::parts`].
    pub parts: Range<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub sites: Vec<Site>,
    pub candidates: Vec<Candidate>,
    pub parts: Vec<Part>,
    /// Units that the job needs.
    pub need: u64,
}

impl Problem {
    #[inline]
    pub fn parts_of(&self, candidate: usize) -> &[Part] {
        let range = &self.candidates[candidate].parts;
        &self.parts[range.start as usize..range.end as usize]
    }

    /// Adds a candidate, unless it has no part on any site.
    #[inline]
    pub fn push(&mut self, candidate: Candidate, parts: impl IntoIterator<Item = Part>) {
        let start = self.parts.len() as u32;
        self.parts.extend(parts);
        let parts = start..self.parts.len() as u32;
        if !parts.is_empty() {
            self.candidates.push(Candidate { parts, ..candidate });
        }
    }

    /// Units missing while no candidate is gone.
    pub fn shortfall(&self) -> u64 {
        self.need.saturating_sub(self.sites.iter().map(|site| site.units(site.free)).sum())
    }

    pub fn cost_of(&self, victims: &[usize]) -> f64 {
        victims.iter().map(|&victim| self.candidates[victim].cost).sum()
    }

    /// The shortest prefix of `order` whose removal lets the job fit.
    pub fn prefix_that_fits(&self, order: &[usize]) -> Option<usize> {
        let mut fit = Fit::new(self);
        let mut length = 0;
        while !fit.fits() {
            fit.take(*order.get(length)?);
            length += 1;
        }
        Some(length)
    }
}

/// The fit test, kept up to date as candidates are taken and spared.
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
        for part in self.problem.parts_of(candidate) {
            let site = &self.problem.sites[part.site as usize];
            let free = &mut self.free[part.site as usize];
            self.units -= site.units(*free);
            *free = if taken { *free + part.amount } else { *free - part.amount };
            self.units += site.units(*free);
        }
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
