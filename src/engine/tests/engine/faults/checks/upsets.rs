// SPDX-License-Identifier: LGPL-3.0-only

//! The injected faults, and how much of them the engine can know. Every excuse comes from here.

use super::scene::{Fault, REACTION, Seen};
use crate::faults::script::STUCK_FOR;
use crate::faults::world::World;

/// The longest that the engine may go without a survey: a lost one, and then `kill-repeat`.
const LONGEST_BLINDNESS: f64 = 90.0;
/// For housekeeping after a stuck epilog.
const AFTERMATH: f64 = 6.0;

#[derive(Default)]
pub struct Upsets {
    /// Each with the time until which it lasts.
    faults: Vec<(Fault, f64)>,
    /// When the engine's latest survey was true, and the latest on which it has acted in full.
    surveyed: f64,
    acted_on: f64,
    /// A job has come into line or moved, and the engine has yet to have its turn.
    has_news: bool,
}

impl Upsets {
    pub fn observe(&mut self, world: &World, seen: Seen) {
        match seen {
            Seen::Fault(fault) => {
                let lasting = match fault {
                    Fault::Stuck(_) => STUCK_FOR + AFTERMATH,
                    // The engine's time stands still until the clock has caught up.
                    Fault::Clock => world.skew,
                    _ => 0.0,
                };
                self.faults.push((fault, world.time + lasting));
                self.has_news |= matches!(fault, Fault::Job(_));
            }
            Seen::Arrival(_) => self.has_news = true,
            // Time passes only when the engine does not want to be polled.
            Seen::Time => self.has_news = false,
            Seen::Surveyed { taken } => self.surveyed = taken,
            Seen::RanDry => (self.acted_on, self.has_news) = (self.surveyed, false),
            _ => {}
        }
    }

    /// The faults that struck, or still lasted, when or after the latest survey was taken.
    pub fn since_survey(&self) -> impl Iterator<Item = Fault> {
        self.faults.iter().filter(|fault| fault.1 >= self.surveyed).map(|fault| fault.0)
    }

    /// Whether lifts and holds may rightly be out of date. That is so until the engine has had its
    /// turn after a job came or moved; and after a fault, until it has acted on a later
    /// survey or has had time to ask for one.
    pub fn may_lag(&self, world: &World) -> bool {
        let lags = |&(fault, until): &(Fault, f64)| {
            let allowed = match fault {
                Fault::Job(_) | Fault::Stuck(_) => return false,
                Fault::Queue | Fault::Drain(_) | Fault::Survey => LONGEST_BLINDNESS,
                _ => REACTION,
            };
            until >= self.acted_on && world.time <= until + allowed
        };
        self.has_news || self.faults.iter().any(lags)
    }
}
