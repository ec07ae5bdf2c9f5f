// SPDX-License-Identifier: LGPL-3.0-only

//! Standby never passes.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::faults::job::Job;
use crate::placing;

/// `StandbyNeverPasses`: no standby job starts so that a normal job loses its room, which the
/// scheduler would start at that moment if there were no standby jobs in line and nothing were held.
/// Lists, priorities and `kill-after` do not matter.
///
/// It is excused if the standby job is expedited, if the plugin is not in charge, and by
/// `Upsets::may_lag`.
pub struct Standby;

impl Checker for Standby {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let Seen::Start { job, shares } = seen else { return };
        let (world, job) = (scene.world, scene.world.job(job));
        if !job.is_standby()
            || job.expedited
            || !world.plugin.is_in_charge()
            || scene.upsets.may_lag(world)
        {
            return;
        }
        let before = world.nodes(|_| true);
        let mut after = before.clone();
        placing::occupy(&mut after, shares);
        let mut normal = world.in_line().filter(|other| other.facts.class.is_infinite());
        let undisturbed =
            |job: &Job| if job.is_standby() && !job.expedited { 0 } else { job.own_priority };
        let would_start =
            |id| scene.scheduler.pass(world, undisturbed).iter().any(|start| start.0 == id);
        let passes = normal.any(|other| {
            world.fits(other, &before) && !world.fits(other, &after) && would_start(other.id())
        });
        findings.require(!passes, Rule::StandbyNeverPasses, job);
    }
}
