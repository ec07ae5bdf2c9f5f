// SPDX-License-Identifier: LGPL-3.0-only

//! Nodes that are down in Fluxion alone. It walks its whole graph to find them, and matches no
//! job meanwhile, so an answer is kept for longer the longer it took.

use super::answers;
use super::context::Context;
use killbot_engine::model::idset::IdSet;
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// The share of Fluxion's time that the question may take, unless a kill may rest on the answer.
const SHARE: f64 = 0.05;
/// Seconds for which an answer is good enough for a kill.
const FRESH: f64 = 5.0;

#[derive(Clone, Copy, Debug, Default)]
struct Answered {
    at: f64,
    took: f64,
}

impl Answered {
    fn is_stale(self, now: f64, may_kill: impl FnOnce() -> bool) -> bool {
        let age = now - self.at;
        age >= self.took / SHARE || (age >= FRESH && may_kill())
    }
}

pub struct DownNodes {
    cx: Rc<Context>,
    answered: Cell<Answered>,
    ranks: RefCell<IdSet>,
}

impl DownNodes {
    pub fn new(cx: &Rc<Context>) -> Self {
        Self { cx: cx.clone(), answered: Cell::default(), ranks: RefCell::default() }
    }

    /// Every rank of which Fluxion has any part down, if it is time to ask. One that cannot say
    /// is taken to have none, for that must not stop all preemption.
    pub async fn ask(&self) -> Option<IdSet> {
        let (cx, began) = (&self.cx, self.cx.now());
        let may_kill = || cx.engine().is_planning() || cx.engine().preemptible_counts(began).0 > 0;
        if !self.answered.get().is_stale(began, may_kill) {
            return None;
        }
        let found = cx.host.rpc("sched-fluxion-resource.find", &json!({"criteria": "status=down"}));
        let ranks = found.await.and_then(|answer| answers::found_ranks(&answer));
        self.answered.set(Answered { at: cx.now(), took: cx.now() - began });
        Some(ranks.unwrap_or_default())
    }

    /// Adds to the ranks that Flux itself has as `unusable`. Those are not kept from an answer,
    /// so that they are seen to come back at once.
    pub fn add_to(&self, unusable: &IdSet, answer: Option<IdSet>) -> IdSet {
        if let Some(down) = answer {
            self.ranks.replace(down.iter().filter(|&rank| !unusable.contains(rank)).collect());
        }
        [unusable, &self.ranks.borrow()].into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dear_answer_is_kept_longer_but_not_for_a_kill() {
        let stale = |took, age, may_kill| Answered { at: 0.0, took }.is_stale(age, || may_kill);
        assert!(stale(0.001, 0.1, false));
        assert!(!stale(1.0, FRESH - 1.0, true) && stale(1.0, FRESH, true));
        assert!(!stale(1.0, 19.0, false) && stale(1.0, 21.0, false));
    }
}
