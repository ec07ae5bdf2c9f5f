// SPDX-License-Identifier: LGPL-3.0-only

//! A warned job is never lost.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen, Stop};
use killbot_engine::{Action, JobId};
use std::collections::BTreeMap;

/// A job that asked for it is requeued, as the plugin decides that: from its eventlog.
///
/// - `VictimRequeued`: if it is ended, or exits on a warning that stands. One that outlives its
///   deadline while the plugin is out, or still reading histories, has simply finished.
/// - `ReprievedRequeued`: if it was reprieved, and exits before that warning's deadline.
#[derive(Default)]
pub struct Requeue {
    /// In true time.
    deadlines: BTreeMap<JobId, f64>,
    owed: BTreeMap<JobId, Rule>,
}

impl Checker for Requeue {
    fn observe(&mut self, Scene { world, .. }: &Scene, seen: Seen, findings: &mut Findings) {
        match seen {
            Seen::Action(&Action::Warn { job, warning, .. })
            | Seen::Ordered(&Action::Warn { job, warning, .. }) => {
                self.deadlines.insert(job, warning.deadline + world.skew);
            }
            Seen::Stop { job, how } if world.job(job).facts.wishes.requeue > 0 => {
                let is_early = self.deadlines.get(&job).is_some_and(|&time| world.time < time);
                let is_seen = world.plugin.is_loaded && world.plugin.unread == 0;
                let stands = world.job(job).history.warning.is_some();
                let rule = match how {
                    Stop::Kill { .. } | Stop::Order => Rule::VictimRequeued,
                    Stop::Exit if stands && (is_early || is_seen) => Rule::VictimRequeued,
                    Stop::Exit if is_early => Rule::ReprievedRequeued,
                    _ => return,
                };
                self.owed.insert(job, rule);
            }
            Seen::Retired { job, is_requeued } => {
                if let Some(rule) = self.owed.remove(&job) {
                    findings.require(is_requeued, rule, world.job(job));
                }
            }
            _ => {}
        }
    }
}
