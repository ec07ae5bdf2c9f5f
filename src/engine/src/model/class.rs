// SPDX-License-Identifier: LGPL-3.0-only

//! What a job's `preemptible-after` and its tier say.

use super::time::{Duration, Instant};

/// Below every tier. Only standby jobs lie lower.
pub const LOWEST_NORMAL_LEVEL: i64 = i64::MIN + 1;

/// Orders jobs that have no tier.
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

    pub fn length(self) -> Duration {
        self.0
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

/// Decides who may displace whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precedence {
    pub tier: Option<i32>,
    pub class: Class,
    pub role: Role,
}

impl Precedence {
    /// If either has a tier, tiers alone decide.
    #[inline]
    pub fn outranks(self, other: Self) -> bool {
        match self.tier.or(other.tier) {
            Some(_) => self.tier.unwrap_or(0) > other.tier.unwrap_or(0),
            None => self.class > other.class,
        }
    }

    /// Once its promise is over.
    #[inline]
    pub fn may_displace(self, other: Self) -> bool {
        self.outranks(other) && other.class < Class::HIGHEST
    }

    pub fn is_standby(self) -> bool {
        self.role == Role::Standby
    }

    /// A waiting job passes those of a lower level. Each tier is one, and standby jobs lie below them all.
    pub fn level(self) -> i64 {
        if self.is_standby() { i64::MIN } else { self.tier.unwrap_or(0).into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn precedence(tier: Option<i32>, class: f64) -> Precedence {
        Precedence { tier, class: Class::new(class), role: Role::Normal }
    }

    #[test]
    fn a_tier_on_either_side_replaces_the_class_rule() {
        let never = f64::INFINITY;
        assert!(precedence(None, 60.0).may_displace(precedence(None, 0.0)));
        assert!(precedence(Some(1), 0.0).may_displace(precedence(None, 60.0)));
        assert!(precedence(None, 0.0).may_displace(precedence(Some(-1), 60.0)));
        assert!(!precedence(Some(-1), 60.0).may_displace(precedence(Some(-1), 0.0)));
        assert!(!precedence(None, never).may_displace(precedence(Some(0), 0.0)));
        assert!(!precedence(Some(9), never).may_displace(precedence(None, never)));
    }
}
