// SPDX-License-Identifier: LGPL-3.0-only

//! The engine's time: the wall clock's at load, and steady from then on.
//!
//! A step of the wall clock therefore shortens no promise and no grace.

use std::time::{Instant, SystemTime};

pub struct Clock {
    loaded: Instant,
    wall_at_load: f64,
}

fn wall() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |elapsed| elapsed.as_secs_f64())
}

impl Clock {
    pub fn new() -> Self {
        // Read in this order, it is never behind a timestamp that Flux has already written.
        let loaded = Instant::now();
        Self { loaded, wall_at_load: wall() }
    }

    pub fn now(&self) -> f64 {
        self.wall_at_load + self.loaded.elapsed().as_secs_f64()
    }

    /// What to add to one of Flux's times. Zero unless the wall clock has been stepped.
    pub fn shift(&self) -> f64 {
        const JITTER: f64 = 0.5;
        let shift = self.now() - wall();
        if shift.abs() < JITTER { 0.0 } else { shift }
    }
}
