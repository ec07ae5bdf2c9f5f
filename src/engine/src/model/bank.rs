//! Bank names, read as `facility:repo[@cluster]`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU64;

/// A bank and its facility as 64-bit hashes, which a sweep over all jobs compares without
/// fetching their names. An empty name has none.
#[derive(Clone, Copy, Debug)]
pub struct Kin {
    pub facility: Option<NonZeroU64>,
    pub bank: Option<NonZeroU64>,
}

impl Kin {
    pub fn of(bank: &str) -> Self {
        let hash = |name: &str| {
            let hasher = BuildHasherDefault::<DefaultHasher>::new();
            (!name.is_empty()).then(|| NonZeroU64::MIN | hasher.hash_one(name))
        };
        Self { facility: hash(facility(bank)), bank: hash(bank) }
    }
}

/// The part before the colon. A name without one is its own facility.
pub fn facility(bank: &str) -> &str {
    bank.split_once(':').map_or(bank, |(facility, _)| facility)
}

/// Whether the bank is its facility's `default` repo.
pub fn is_default_repo(bank: &str) -> bool {
    bank.split_once(':').is_some_and(|(_, rest)| rest.split('@').next() == Some("default"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_the_colon() {
        assert_eq!(["a:b@c", "a@c", "a"].map(facility), ["a", "a@c", "a"]);
        let banks = ["a:default", "a:default@c", "a:defaults", "default"];
        assert_eq!(banks.map(is_default_repo), [true, true, false, false]);
    }
}
