// SPDX-License-Identifier: LGPL-3.0-only

//! Which seeds the random tests try.

use fastrand::Rng;
use std::ops::Range;

pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

/// `KILLBOT_SEEDS` seeds, or `usual` of them, from `KILLBOT_FIRST_SEED`.
pub fn seeds(usual: u64) -> Range<u64> {
    let first = setting("KILLBOT_FIRST_SEED").unwrap_or(0);
    first..first + setting("KILLBOT_SEEDS").unwrap_or(usual)
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn one_in(rng: &mut Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}
