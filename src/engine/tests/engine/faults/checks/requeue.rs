// SPDX-License-Identifier: LGPL-3.0-only

//! A warned job is never lost.

use super::Rule;
use super::scene::{Checker, Fault, Findings, Scene, Seen, Stop};
use killbot_engine::{Action, JobId};
use std::collections::BTreeMap;

/// A job that asked for it is requeued by the time that the engine next runs dry or is unloaded:
///
/// - `VictimRequeued`: if it is ended, or exits while its warning stands.
/// - `ReprievedRequeued`: if it was reprieved, and exits before that warning's deadline or
///   before the reprieve reaches it.
///
/// It is excused if the job stops while the plugin is away or reading histories, or the plugin
/// crashes first.
#[derive(Default)]
pub struct Requeue {
    /// In true time.
    deadlines: BTreeMap<JobId, f64>,
    owed: Vec<(JobId, Rule)>,
}

impl Checker for Requeue {
    fn observe(&mut self, Scene { world, .. }: &Scene, seen: Seen, findings: &mut Findings) {
        match seen {
            Seen::Action(&Action::Warn { job, warning, .. }) => {
                self.deadlines.insert(job, warning.deadline + world.skew);
            }
            Seen::Stop { job, how } if world.plugin.is_loaded && world.plugin.unread == 0 => {
                let is_early = self.deadlines.get(&job).is_some_and(|&time| world.time < time);
                let rule = match how {
                    _ if world.job(job).facts.wishes.requeue == 0 => return,
                    Stop::Kill { .. } => Rule::VictimRequeued,
                    Stop::Exit if world.job(job).history.warning.is_some() => Rule::VictimRequeued,
                    Stop::Exit if is_early => Rule::ReprievedRequeued,
                    _ => return,
                };
                self.owed.push((job, rule));
            }
            Seen::Action(Action::Requeue { job, .. }) => self.owed.retain(|owed| owed.0 != *job),
            Seen::Action(Action::Reprieve { job, .. }) => {
                let late = self.owed.iter_mut().filter(|owed| owed.0 == *job);
                late.for_each(|owed| owed.1 = Rule::ReprievedRequeued);
            }
            Seen::Fault(Fault::Outage) => self.owed.clear(),
            Seen::RanDry | Seen::Unloaded => {
                self.owed
                    .drain(..)
                    .for_each(|(job, rule)| findings.require(false, rule, world.job(job)));
            }
            _ => {}
        }
    }
}
