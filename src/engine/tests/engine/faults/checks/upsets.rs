// SPDX-License-Identifier: LGPL-3.0-only

//! The injected faults, and how much of them the engine can know. Every excuse comes from here.

use super::scene::{Fault, REACTION, Seen};
use crate::faults::script::STUCK_FOR;
use crate::faults::world::World;
use killbot_engine::Action;

/// The longest that the engine may go without a survey: a lost one, and then `kill-repeat`.
const LONGEST_BLINDNESS: f64 = 90.0;
const ROUND_TRIP: f64 = 0.0025;
/// For housekeeping after a stuck epilog.
const AFTERMATH: f64 = 6.0;

#[derive(Default)]
pub struct Upsets {
    /// Each with the time until which it lasts.
    faults: Vec<(Fault, f64)>,
    /// When the engine's latest survey was true, and the latest on which it has acted in full.
    surveyed: f64,
    acted_on: f64,
    /// When a stuck job last gave back nodes.
    unstuck: f64,
    /// When a job last came into line, started, stopped or moved.
    traffic: f64,
    starting: Option<f64>,
    /// When a job was last held.
    held: f64,
    /// A job has come into line or moved, and the engine has yet to have its turn.
    has_news: bool,
}

impl Upsets {
    pub fn observe(&mut self, world: &World, seen: Seen) {
        // A start is shown before it takes effect, and must not excuse itself.
        if let Some(time) = self.starting.take() {
            self.traffic = time;
        }
        match seen {
            Seen::Action(Action::SetPriority { priority: 0, .. }) => self.held = world.time,
            Seen::Start { .. } => self.starting = Some(world.time),
            Seen::Arrival(_) | Seen::Stop { .. } | Seen::Fault(Fault::Job(_)) => {
                self.traffic = world.time
            }
            _ => {}
        }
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
            Seen::Unstuck => self.unstuck = world.time,
            Seen::Arrival(_) => self.has_news = true,
            // Its group's waiting jobs may be entitled now.
            Seen::Stop { .. } => self.has_news |= world.cluster.has_shares(),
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

    /// Whether the holds among normal jobs may rightly be out of date, for only a pass sets them.
    /// Nodes that come back from cleanup are no excuse: the last pass knew that they would.
    pub fn awaits_pass(&self, world: &World) -> bool {
        // A kill follows the holds that guard it by one survey.
        let is_about_to_kill = world.time <= self.held + ROUND_TRIP;
        self.may_lag(world)
            || is_about_to_kill
            || (self.traffic >= self.acted_on && world.time <= self.traffic + REACTION)
    }

    /// Whether holds may rightly be out of date. That is so until the engine has had its
    /// turn after a job came or moved; and after a fault or a stuck job's return, until it has
    /// acted on a later survey or has had time to ask for one.
    pub fn may_lag(&self, world: &World) -> bool {
        let lags = |&(fault, until): &(Fault, f64)| {
            let allowed = match fault {
                Fault::Job(_) | Fault::Stuck(_) => return false,
                Fault::Queue | Fault::Drain(_) | Fault::Survey => LONGEST_BLINDNESS,
                _ => REACTION,
            };
            until >= self.acted_on && world.time <= until + allowed
        };
        let is_unstuck = self.unstuck >= self.acted_on && world.time <= self.unstuck + REACTION;
        self.has_news || is_unstuck || self.faults.iter().any(lags)
    }
}
