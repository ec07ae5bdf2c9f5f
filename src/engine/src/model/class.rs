// SPDX-License-Identifier: LGPL-3.0-only

//! What a job's `preemptible-after`, its tier and its group's share say.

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

/// What a job has to do with shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShareStatus {
    Neutral,
    /// It waits, and would fit in its group's share.
    Entitled,
    /// It runs beyond its group's share, or is in no group and so has none.
    Borrowed,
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
    pub share: ShareStatus,
}

impl Precedence {
    /// By its tier and its `preemptible-after` alone.
    pub fn new(tier: Option<i32>, preemptible_after: f64) -> Self {
        let (class, role) = (Class::new(preemptible_after), Role::new(preemptible_after));
        Self { tier, class, role, share: ShareStatus::Neutral }
    }

    /// If either has a tier, tiers alone decide.
    #[inline]
    pub fn outranks(self, other: Self) -> bool {
        match self.tier.or(other.tier) {
            Some(_) => self.tier.unwrap_or(0) > other.tier.unwrap_or(0),
            None => self.class > other.class,
        }
    }

    /// Whether its share is what lets it displace the other. A group that has an entitled job has
    /// no borrowed one in that tier, so the two are of different groups.
    #[inline]
    pub fn reclaims(self, other: Self) -> bool {
        (self.share, other.share) == (ShareStatus::Entitled, ShareStatus::Borrowed)
            && self.tier.unwrap_or(0) == other.tier.unwrap_or(0)
    }

    /// Once its promise is over.
    #[inline]
    pub fn may_displace(self, other: Self) -> bool {
        (self.outranks(other) || self.reclaims(other)) && other.class < Class::HIGHEST
    }

    pub fn is_standby(self) -> bool {
        self.role == Role::Standby
    }

    /// A waiting job passes those of a lower level. Each tier is two, of which its entitled jobs
    /// have the upper. Standby jobs lie below them all.
    pub fn level(self) -> i64 {
        let of_tier = 2 * i64::from(self.tier.unwrap_or(0));
        match self.role {
            Role::Standby => i64::MIN,
            Role::Normal => of_tier + i64::from(self.share == ShareStatus::Entitled),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tier_on_either_side_replaces_the_class_rule() {
        let never = f64::INFINITY;
        assert!(Precedence::new(None, 60.0).may_displace(Precedence::new(None, 0.0)));
        assert!(Precedence::new(Some(1), 0.0).may_displace(Precedence::new(None, 60.0)));
        assert!(Precedence::new(None, 0.0).may_displace(Precedence::new(Some(-1), 60.0)));
        assert!(!Precedence::new(Some(-1), 60.0).may_displace(Precedence::new(Some(-1), 0.0)));
        assert!(!Precedence::new(None, never).may_displace(Precedence::new(Some(0), 0.0)));
        assert!(!Precedence::new(Some(9), never).may_displace(Precedence::new(None, never)));
    }
}
