// SPDX-License-Identifier: LGPL-3.0-only

//! Standby never passes.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::placing;

/// `StandbyNeverPasses`: no standby job starts so that a normal job in line, which had room at that
/// moment, has it no longer. Lists, priorities and `kill-after` do not matter.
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
        let passes = normal.any(|other| world.fits(other, &before) && !world.fits(other, &after));
        findings.require(!passes, Rule::StandbyNeverPasses, job);
    }
}
