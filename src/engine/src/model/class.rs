// SPDX-License-Identifier: LGPL-3.0-only

//! The three things that a job's `preemptible-after` says.

use super::time::{Duration, Instant};

/// A job's rank: it may displace only jobs of a smaller class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(Duration);

/// How long a job runs before it may be ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Promise(Duration);

/// Whether a pending job exerts pressure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It only fills what would lie idle.
    Standby,
    Normal,
}

impl Class {
    /// Of jobs that are never preempted.
    pub const HIGHEST: Self = Self(Duration::FOREVER);

    pub fn new(preemptible_after: f64) -> Self {
        Self(Duration::from_seconds(preemptible_after))
    }

    pub fn preemptible_after(self) -> f64 {
        self.0.seconds()
    }
}

impl Promise {
    pub fn new(preemptible_after: f64) -> Self {
        Self(Duration::from_seconds(preemptible_after))
    }

    #[inline]
    pub fn ends(self, started: Instant) -> Instant {
        started + self.0
    }
}

impl Role {
    pub fn new(preemptible_after: f64) -> Self {
        if preemptible_after == 0.0 { Self::Standby } else { Self::Normal }
    }
}
