// SPDX-License-Identifier: LGPL-3.0-only

//! Which plans were made under the present settings. Older ones stand as they were made.

use super::scene::{Fault, Seen};
use crate::faults::world::World;
use killbot_engine::record::Event;
use killbot_engine::{Action, JobId};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Decisions {
    /// When each preemptor's latest plan was decided, by the host's clock.
    decided: BTreeMap<JobId, f64>,
    /// In true time, which is never behind that clock.
    settings_changed: f64,
}

impl Decisions {
    pub fn observe(&mut self, world: &World, seen: Seen) {
        match seen {
            Seen::Fault(Fault::Settings) => self.settings_changed = world.time,
            Seen::Action(Action::Record(record)) => {
                if let Event::Decision { id, .. } = record.event {
                    self.decided.insert(id.waiter, id.decided);
                }
            }
            _ => {}
        }
    }

    pub fn is_current(&self, preemptor: JobId) -> bool {
        self.decided.get(&preemptor).is_none_or(|&time| time > self.settings_changed)
    }
}
