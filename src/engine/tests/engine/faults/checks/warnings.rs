// SPDX-License-Identifier: LGPL-3.0-only

//! A warning, and the grace that follows it.

use super::Rule;
use super::decisions::Decisions;
use super::scene::{Checker, Findings, INSTANT, Scene, Seen};
use crate::faults::job::{Job, Phase};
use killbot_engine::{Action, JobId};
use std::collections::BTreeMap;

/// A warning may go out this long after its grace began.
const WARNING_DELAY: f64 = 0.25;

/// - `OneWarning`: a job whose warning stands gets no other.
/// - `Grace`: a job is not ended before its warning's deadline, nor before it has had the lesser of
///   the site's grace and its own. Only the deadline binds a plan made under other settings.
/// - `WarningsEnd`: at rest, no running job has a warning that stands.
#[derive(Default)]
pub struct Warnings {
    graces_end: BTreeMap<JobId, f64>,
    decisions: Decisions,
}

impl Warnings {
    fn grace_due(&self, scene: &Scene, victim: &Job, preemptor: JobId) -> f64 {
        let site = if self.decisions.is_current(preemptor) { scene.settings().grace } else { 0.0 };
        victim.facts.wishes.grace.map_or(site, |own| own.min(site))
    }
}

impl Checker for Warnings {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let world = scene.world;
        self.decisions.observe(world, seen);
        // Plans and orders are bound alike.
        let seen = if let Seen::Ordered(action) = seen { Seen::Action(action) } else { seen };
        match seen {
            Seen::Action(&Action::Warn { job, warning, .. }) => {
                let victim = world.job(job);
                findings.require(victim.history.warning.is_none(), Rule::OneWarning, victim);
                let ends = world.time + self.grace_due(scene, victim, warning.waiter);
                self.graces_end.insert(job, (ends - WARNING_DELAY).max(warning.deadline));
            }
            Seen::Action(Action::Reprieve { job, .. }) => drop(self.graces_end.remove(job)),
            Seen::Action(&Action::End { job, waiter }) => {
                let had_grace = match self.graces_end.get(&job) {
                    Some(&ends) => ends <= world.time + INSTANT,
                    None => self.grace_due(scene, world.job(job), waiter) == 0.0,
                };
                findings.require(had_grace, Rule::Grace, world.job(job));
            }
            Seen::Rest => world.jobs_in(Phase::Run).for_each(|job| {
                findings.require(job.history.warning.is_none(), Rule::WarningsEnd, job);
            }),
            _ => {}
        }
    }
}
