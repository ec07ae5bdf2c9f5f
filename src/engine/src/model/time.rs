// SPDX-License-Identifier: LGPL-3.0-only

//! Points in time and lengths of time. Unlike the standard library's, they can be infinite.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

/// A point on the host's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Instant(f64);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Duration(f64);

macro_rules! in_seconds {
    ($name:ident) => {
        impl $name {
            #[inline]
            pub const fn from_seconds(seconds: f64) -> Self {
                Self(seconds)
            }

            #[inline]
            pub const fn seconds(self) -> f64 {
                self.0
            }
        }

        impl Eq for $name {}

        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Add<Duration> for $name {
            type Output = Self;

            #[inline]
            fn add(self, later: Duration) -> Self {
                Self(self.0 + later.0)
            }
        }
    };
}

in_seconds!(Instant);
in_seconds!(Duration);

impl Instant {
    /// No clock reads less, so whatever is due then is due at once.
    pub const EPOCH: Self = Self(0.0);
    pub const LONG_AGO: Self = Self(f64::NEG_INFINITY);
    pub const NEVER: Self = Self(f64::INFINITY);

    /// None if it is infinite.
    pub fn finite_seconds(self) -> Option<f64> {
        self.0.is_finite().then_some(self.0)
    }

    /// Zero if `earlier` is not earlier.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration((self.0 - earlier.0).max(0.0))
    }

    /// Brings a time forward to `other`, if that is sooner.
    pub fn bring_forward(&mut self, other: Self) {
        *self = other.min(*self);
    }
}

impl Duration {
    pub const ZERO: Self = Self(0.0);
    pub const FOREVER: Self = Self(f64::INFINITY);

    /// A limit that may be unset.
    pub fn or_forever(seconds: Option<f64>) -> Self {
        seconds.map_or(Self::FOREVER, Self)
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn sub(self, earlier: Duration) -> Self {
        Self(self.0 - earlier.0)
    }
}

impl Mul<f64> for Duration {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self(self.0 * times)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_time_has_passed_since_a_later_instant() {
        let [early, late] = [1.0, 3.5].map(Instant::from_seconds);
        assert_eq!([late.since(early), early.since(late)].map(Duration::seconds), [2.5, 0.0]);
        assert_eq!(Instant::NEVER.since(Instant::NEVER), Duration::ZERO);
        assert_eq!((late + Duration::FOREVER).finite_seconds(), None);
    }
}
