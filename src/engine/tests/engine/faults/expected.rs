// SPDX-License-Identifier: LGPL-3.0-only

//! The rules that the engine is known to break. Take an entry out when its cause is mended.

use super::checks::Rule;
use super::script::Setup;
use super::script::Size::{self, Busy, Small};

pub struct Expected {
    pub rule: Rule,
    /// Seeds that show it. One is tried if a run of its size does not come upon the failure.
    pub shown_by: &'static [(Size, u64)],
    /// In which worlds it is expected.
    pub worlds: fn(&Setup) -> bool,
    /// The rule that the engine has yet to be taught, or the fault.
    pub cause: &'static str,
}

impl Expected {
    pub fn witness(&self, size: Size) -> Option<u64> {
        self.shown_by.iter().find(|shown| shown.0 == size).map(|shown| shown.1)
    }

    pub fn covers(&self, rule: Rule, setup: &Setup) -> bool {
        rule == self.rule && (self.worlds)(setup)
    }
}

const STABLE: &str = "a plan is stable";
const SEEN_THROUGH: &str = "a kill is seen through";
const SEES_THROUGH: &str = "backfill sees through preemptible jobs";
const NEVER_PASSES: &str = "standby never passes";
const OWN_TIME: &str = "a promise is the job's own time";
const NEVER_LOST: &str = "a warned job is never lost";
const EARLY_HOLD: &str = "a fault: a better job is held when nothing has been killed";
const DEPTH: &str = "a fault: the queue depth is taken to be 32";

const ALL: fn(&Setup) -> bool = |_| true;
const BACKFILL: fn(&Setup) -> bool = |setup| setup.scheduler.ever_backfills();
const SHALLOW_BACKFILL: fn(&Setup) -> bool =
    |setup| BACKFILL(setup) && setup.scheduler.is_shallow();
const PROLOGS: fn(&Setup) -> bool = |setup| setup.cluster.longest_prolog > 0.0;

/// A failure counts for the first entry that covers it.
pub const EXPECTED: &[Expected] = &[
    Expected {
        rule: Rule::NotInVain,
        shown_by: &[(Busy, 107)],
        worlds: SHALLOW_BACKFILL,
        cause: DEPTH,
    },
    Expected {
        rule: Rule::StablePlan,
        shown_by: &[(Small, 4700), (Busy, 1)],
        worlds: ALL,
        cause: STABLE,
    },
    Expected {
        rule: Rule::NoRepeatedWarning,
        shown_by: &[(Small, 4700), (Busy, 13)],
        worlds: ALL,
        cause: STABLE,
    },
    Expected {
        rule: Rule::Rest,
        shown_by: &[(Small, 254), (Busy, 107)],
        worlds: BACKFILL,
        cause: STABLE,
    },
    Expected {
        rule: Rule::NotInVain,
        shown_by: &[(Small, 17), (Busy, 0)],
        worlds: ALL,
        cause: SEEN_THROUGH,
    },
    Expected {
        rule: Rule::NotTakenBack,
        shown_by: &[(Small, 552), (Busy, 33)],
        worlds: ALL,
        cause: SEEN_THROUGH,
    },
    Expected {
        rule: Rule::NotStarved,
        shown_by: &[(Small, 1380), (Busy, 7)],
        worlds: BACKFILL,
        cause: SEES_THROUGH,
    },
    Expected {
        rule: Rule::StandbyNeverPasses,
        shown_by: &[(Small, 23), (Busy, 0)],
        worlds: ALL,
        cause: NEVER_PASSES,
    },
    Expected {
        rule: Rule::PromiseAfterProlog,
        shown_by: &[(Small, 6), (Busy, 6)],
        worlds: PROLOGS,
        cause: OWN_TIME,
    },
    Expected {
        rule: Rule::NoEndInProlog,
        shown_by: &[(Small, 30), (Busy, 19)],
        worlds: PROLOGS,
        cause: OWN_TIME,
    },
    Expected {
        rule: Rule::ReprievedRequeued,
        shown_by: &[(Small, 68), (Busy, 6)],
        worlds: ALL,
        cause: NEVER_LOST,
    },
    Expected { rule: Rule::Order, shown_by: &[(Busy, 114)], worlds: ALL, cause: EARLY_HOLD },
];
