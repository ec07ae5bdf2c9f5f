// SPDX-License-Identifier: LGPL-3.0-only

//! How far the last pass can still be trusted, when a victim is about to be ended.

use crate::model::job_id::JobId;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Doubt {
    /// Nothing has happened that the pass did not allow for.
    #[default]
    None,
    /// Jobs have come or gone, so a plan's fit must be checked again before its kills.
    Fit,
    /// The same, but this job's plan has passed that check.
    FitBut(JobId),
    /// Only a new pass can tell: a kill has failed, or an accounting limit has more room.
    Pass,
}

impl Doubt {
    pub fn note_change(&mut self) {
        if *self != Self::Pass {
            *self = Self::Fit;
        }
    }

    /// Whether the plan of this job may go on. `still_fits` is asked at most once for each change.
    pub fn allows(self, id: JobId, still_fits: impl FnOnce() -> bool) -> Option<Self> {
        match self {
            Self::None => Some(self),
            Self::FitBut(checked) if checked == id => Some(self),
            Self::Fit | Self::FitBut(_) => still_fits().then_some(Self::FitBut(id)),
            Self::Pass => None,
        }
    }
}
