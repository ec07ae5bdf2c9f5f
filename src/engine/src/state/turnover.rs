// SPDX-License-Identifier: LGPL-3.0-only

//! How fast room comes back with no kill, from the last jobs that ended by themselves.

use super::running::NodeAmounts;
use crate::model::time::{Duration, Instant};
use fixedbitset::FixedBitSet;
use std::collections::VecDeque;

const MOST_KEPT: usize = 64;
/// Fewer tell nothing.
const FEWEST: usize = 8;

#[derive(Debug)]
struct Exit {
    stopped: Instant,
    cleanup: Duration,
    shares: NodeAmounts,
}

#[derive(Debug, Default)]
pub struct Turnover(VecDeque<Exit>);

impl Turnover {
    pub(super) fn add(&mut self, now: Instant, stopped: Instant, shares: NodeAmounts) {
        if self.0.len() == MOST_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(Exit { stopped, cleanup: now.since(stopped), shares });
    }

    /// The median time from a job's end until it has left its nodes.
    pub fn cleanup(&self) -> Duration {
        let mut times = Vec::from_iter(self.0.iter().map(|it| it.cleanup));
        if times.len() < FEWEST {
            return Duration::ZERO;
        }
        *times.select_nth_unstable(self.0.len() / 2).1
    }

    /// Whether a job has left any of these nodes since a time.
    pub fn any_since(&self, time: Instant, nodes: &FixedBitSet) -> bool {
        let recent = self.0.iter().filter(|it| it.stopped + it.cleanup >= time);
        recent.flat_map(|it| &it.shares).any(|share| nodes.contains(share.rank as usize))
    }

    /// The cores of these nodes that are likely to come free within a time.
    pub fn cores_within(&self, now: Instant, time: Duration, nodes: &FixedBitSet) -> f64 {
        let Some(first) = self.0.front().filter(|_| self.0.len() >= FEWEST) else { return 0.0 };
        let shares = self.0.iter().flat_map(|it| &it.shares);
        let own = shares.filter(|share| nodes.contains(share.rank as usize));
        let cores: f64 = own.map(|share| f64::from(share.amount.cores)).sum();
        cores * time.seconds() / now.since(first.stopped).max(time).seconds()
    }
}
