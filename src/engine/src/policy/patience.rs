// SPDX-License-Identifier: LGPL-3.0-only
//! `patience=auto`: the price of a second of waiting, in core-seconds of lost work.
//!
//! It rises with the share of all waiting that patience has caused, so it finds its own level on
//! any machine. The constants come from replays of the Gaia, KTH, Lassen and HPC2N traces.

use crate::model::time::Instant;

/// Of the machine's cores, for each job that waits.
const BASE_PRICE: f64 = 0.001;
/// The price rises e-fold with each such share of all waiting.
const SHARE: f64 = 0.01;
/// Seconds of patience that do the same where there is no other waiting.
const ALLOWANCE: f64 = 3600.0;
/// Seconds in which what has been waited fades e-fold.
const MEMORY: f64 = 90.0 * 86_400.0;

/// How long normal jobs have waited of late, in job-seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waiting {
    in_all: f64,
    by_patience: f64,
    counted_to: Instant,
    /// Jobs that patience keeps waiting now.
    pub patient_jobs: usize,
}

impl Waiting {
    pub fn new(now: Instant) -> Self {
        Self { counted_to: now, ..Self::default() }
    }

    /// So many normal jobs have waited since the last call.
    pub fn count(&mut self, now: Instant, jobs: usize) {
        let seconds = now.since(std::mem::replace(&mut self.counted_to, now)).seconds();
        let kept = (-seconds / MEMORY).exp();
        self.in_all = self.in_all * kept + seconds * jobs as f64;
        self.by_patience = self.by_patience * kept + seconds * self.patient_jobs.min(jobs) as f64;
    }

    pub fn price(&self, cores: u64, jobs: usize) -> f64 {
        let scarcity = self.by_patience / (ALLOWANCE + SHARE * self.in_all);
        BASE_PRICE * cores as f64 * jobs.max(1) as f64 * scarcity.exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::at;

    #[test]
    fn the_price_rises_with_patience_and_falls_back_in_time() {
        let mut waiting = Waiting { patient_jobs: 1, ..Waiting::default() };
        let first = waiting.price(1000, 1);
        waiting.count(at(4.0 * ALLOWANCE), 1);
        assert!(waiting.price(1000, 1) > 10.0 * first);
        waiting.count(at(10.0 * MEMORY), 0);
        assert!(waiting.price(1000, 1) < 1.01 * first);
    }
}
