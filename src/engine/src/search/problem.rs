// SPDX-License-Identifier: LGPL-3.0-only

//! One waiting job's question: which of these candidates must go for it to fit?

use super::Fit;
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
