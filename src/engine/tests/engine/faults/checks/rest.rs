// SPDX-License-Identifier: LGPL-3.0-only

//! A plan is stable, and with no outside event the engine comes to rest.

use super::Rule;
use super::scene::{Checker, Fault, Findings, Scene, Seen};
use killbot_engine::record::Event;
use killbot_engine::{Action, JobId};
use std::collections::BTreeMap;

/// Longer than a promise, `kill-after`, `patience`, a grace and two timeouts of a plan, end to end.
const SETTLING: f64 = 200.0;
/// Enough for a job to be held and let go around each of those.
const MOST_CHANGES: u32 = 12;
/// Time for a few passes.
const MOMENT: f64 = 0.25;

/// A quiet spell is a time in which no job comes, starts, stops or gives back nodes, and no fault
/// strikes. Nothing else excuses these. In one spell:
///
/// - `NoRepeatedWarning`: no victim is warned twice for one preemptor, unless a stuck job's nodes
///   have become overdue in between.
/// - `StablePlan`: no victim is reprieved, and within a `MOMENT` warned again for the same
///   preemptor. Neither counts a plan that a change of the settings has just overtaken.
/// - `Rest`: no job's priority is set more than `MOST_CHANGES` times. After `SETTLING` there is no
///   priority change, steering, nudge, gate, warning, end or decision at all. A dry run frees
///   nothing, and so records its decision again after each `plan-timeout`.
#[derive(Default)]
pub struct Rest {
    quiet_since: f64,
    settings_changed: f64,
    warned: BTreeMap<(JobId, JobId), f64>,
    reprieved: BTreeMap<(JobId, JobId), f64>,
    changes: BTreeMap<JobId, u32>,
}

impl Checker for Rest {
    fn observe(&mut self, Scene { world, .. }: &Scene, seen: Seen, findings: &mut Findings) {
        if seen.is_change() {
            let is_new = matches!(seen, Seen::Fault(Fault::Settings));
            let settings_changed = if is_new { world.time } else { self.settings_changed };
            *self = Self { quiet_since: world.time, settings_changed, ..Self::default() };
        }
        let Seen::Action(action) = seen else { return };
        let job = match *action {
            Action::Warn { job, warning, .. } => {
                let (pair, victim) = ((job, warning.waiter), world.job(job));
                let timeout = world.plugin.settings.plan_timeout;
                let any_given_up = |since: f64| {
                    let mut leaving = world
                        .jobs()
                        .filter(|it| it.is_stuck)
                        .filter_map(|it| it.history.leaving_since);
                    leaving.any(|time| (since..=world.time).contains(&(time + timeout)))
                };
                let is_new = self.warned.get(&pair).is_none_or(|&since| any_given_up(since));
                findings.require(is_new, Rule::NoRepeatedWarning, victim);
                let flickers = self.reprieved.get(&pair).is_some_and(|t| world.time < t + MOMENT);
                findings.require(!flickers, Rule::StablePlan, victim);
                self.warned.extend(
                    (world.time > self.settings_changed + MOMENT).then_some((pair, world.time)),
                );
                job
            }
            Action::Reprieve { job, waiter } if world.time > self.settings_changed + MOMENT => {
                self.reprieved.insert((job, waiter), world.time);
                job
            }
            Action::SetPriority { job, .. } => {
                let changes = self.changes.entry(job).or_default();
                *changes += 1;
                findings.require(*changes <= MOST_CHANGES, Rule::Rest, world.job(job));
                job
            }
            Action::Nudge { job, .. }
            | Action::Steer { job, .. }
            | Action::Gate { job, .. }
            | Action::End { job, .. } => job,
            Action::Record(ref record) => match record.event {
                Event::Decision { id, dry_run: false, .. } => id.waiter,
                _ => return,
            },
            _ => return,
        };
        findings.require(world.time < self.quiet_since + SETTLING, Rule::Rest, world.job(job));
    }
}
