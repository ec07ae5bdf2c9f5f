// SPDX-License-Identifier: LGPL-3.0-only

//! Many seeds, on several threads if there are enough, and the sum of what they found.

use super::checks::{Figures, Rule};
use super::sabotage::Sabotage;
use super::script::{Setup, Size};
use super::simulation::{Outcome, simulate};
use crate::seeds::setting;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;

const SEEDS_SHOWN: usize = 12;

#[derive(Default)]
pub struct Campaign {
    /// The seeds that break each rule.
    broken: BTreeMap<Rule, BTreeSet<u64>>,
    by_scheduler: BTreeMap<&'static str, Figures>,
    pub figures: Figures,
}

fn family(Setup { scheduler, .. }: &Setup) -> &'static str {
    match (scheduler.is_fluxion(), scheduler.ever_backfills()) {
        (false, false) => "sched-simple",
        (false, true) => "sched-backfill",
        (true, false) => "Fluxion, fcfs",
        (true, true) => "Fluxion, backfill",
    }
}

fn some_of(seeds: &BTreeSet<u64>) -> String {
    format!("{} seeds, from {:?}", seeds.len(), Vec::from_iter(seeds.iter().take(SEEDS_SHOWN)))
}

impl Campaign {
    /// More seeds than `usual` are spread over all cores, or over `KILLBOT_THREADS`.
    pub fn run(size: Size, seeds: Range<u64>, usual: u64) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let is_long = seeds.end - seeds.start > usual;
        let threads = setting("KILLBOT_THREADS").unwrap_or(if is_long { cores } else { 1 });
        let (seeds, campaign) = (Mutex::new(seeds), Mutex::new(Self::default()));
        let next_seed = || seeds.lock().unwrap().next();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while let Some(seed) = next_seed() {
                        let outcome = simulate(size, seed, Sabotage::None);
                        campaign.lock().unwrap().add(seed, &outcome);
                    }
                });
            }
        });
        campaign.into_inner().unwrap()
    }

    fn add(&mut self, seed: u64, Outcome { setup, broken, figures }: &Outcome) {
        self.figures.merge(figures);
        self.by_scheduler.entry(family(setup)).or_default().merge(figures);
        for &rule in broken {
            self.broken.entry(rule).or_default().insert(seed);
        }
    }

    pub fn print_figures(&self) {
        self.by_scheduler.iter().for_each(|(name, figures)| println!("{name:>17}: {figures}"));
        println!("{:>17}: {}", "all", self.figures);
    }

    pub fn judge(&self) {
        for (rule, seeds) in &self.broken {
            println!("BROKEN: {rule:?}: {}", some_of(seeds));
        }
        assert!(self.broken.is_empty(), "broken: {:?}", self.broken.keys());
    }
}
