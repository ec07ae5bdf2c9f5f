// SPDX-License-Identifier: LGPL-3.0-only

//! The answers to the plugin's services. Nothing here changes a decision.

pub mod pages;
pub mod status;
pub mod why;

use crate::accounting::Gates;
use crate::audit::Audit;
use crate::explanations::Explanations;
use crate::model::time::Instant;
use crate::planner::Instance;
use crate::preemption::Plans;
use crate::priority::Overrides;

/// All that the answers are drawn from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub now: Instant,
    pub instance: &'a Instance,
    pub plans: &'a Plans,
    pub overrides: &'a Overrides,
    pub gates: &'a Gates,
    pub explanations: &'a Explanations,
    pub audit: &'a Audit,
    /// Why the last survey failed.
    pub doubt: Option<&'a str>,
}
