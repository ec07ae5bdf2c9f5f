// SPDX-License-Identifier: LGPL-3.0-only

//! The stages of the plugin's search, each short enough for one turn of the job manager.

use super::kernel::{self, Kernel};
use super::knapsack::{Cover, Item};
use super::{Fit, Problem, branch, improve};

pub enum Search {
    /// The victims, or None if no set works.
    Done(Option<Vec<usize>>),
    Unfinished(Box<Unfinished>),
}

pub struct Unfinished {
    /// The part of the problem that is still in question; None for all of it.
    kernel: Option<Kernel>,
    stage: Stage,
}

enum Stage {
    /// Each candidate frees a fixed number of units, whichever others go.
    Knapsack(Vec<Item>),
    Cover(Cover),
    /// Of these sites, the most promising are to be the kernel.
    Narrow(Vec<kernel::Prospect>),
    Guess,
    /// This set works, and there are few enough candidates to try the others.
    Branch(Vec<usize>),
    Prune(Vec<usize>),
}

impl Search {
    pub(super) fn begin(whole: &Problem) -> Self {
        let shortfall = whole.shortfall();
        if shortfall == 0 {
            return Self::Done(Some(Vec::new()));
        }
        let kernel = kernel::no_dearer_than_one_victim(whole, shortfall);
        let problem = kernel.as_ref().map_or(whole, |kernel| &kernel.problem);
        let prospects = kernel::prospects(problem, shortfall);
        if prospects.iter().map(|site| site.gain).sum::<u64>() < shortfall {
            return Self::Done(None);
        }
        let stage = match kernel::independent_gains(problem, &prospects) {
            Some(items) => Stage::Knapsack(items),
            None => Stage::Narrow(prospects),
        };
        Self::Unfinished(Box::new(Unfinished { kernel, stage }))
    }
}

impl Unfinished {
    /// Takes the next stage, or a slice of it. `whole` is the problem that the search began with.
    pub fn resume(mut self: Box<Self>, whole: &Problem) -> Search {
        let problem = self.kernel.as_ref().map_or(whole, |kernel| &kernel.problem);
        self.stage = match self.stage {
            Stage::Knapsack(items) => Stage::Cover(Cover::new(items, problem.shortfall())),
            Stage::Cover(mut cover) => cover.resume().map_or(Stage::Cover(cover), Stage::Prune),
            Stage::Narrow(prospects) => {
                let inner = kernel::on_cheapest_sites(problem, prospects, problem.shortfall());
                self.kernel = Some(match &self.kernel {
                    Some(outer) => inner.within(outer),
                    None => inner,
                });
                Stage::Guess
            }
            Stage::Guess if problem.candidates.len() <= branch::MAX_CANDIDATES => {
                Stage::Branch(improve::local_search(problem))
            }
            Stage::Guess => Stage::Prune(improve::local_search(problem)),
            Stage::Branch(guess) => Stage::Prune(branch::improve_on(problem, guess)),
            Stage::Prune(victims) => {
                let mut fit = Fit::without(problem, victims);
                fit.prune();
                let victims = fit.fits().then(|| fit.victims());
                return Search::Done(match &self.kernel {
                    Some(kernel) => victims.map(|victims| kernel.in_whole(victims)),
                    None => victims,
                });
            }
        };
        Search::Unfinished(self)
    }
}
