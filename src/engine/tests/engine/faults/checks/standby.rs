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
/// `TierNeverPasses`: the same for a job of a lower tier against one of a higher, with no job of a
/// lower tier than that in line, both if it alone were let go and if all were.
/// A kill that is being seen through for the lower job excuses it,
/// and so does a hold on the higher for one that is higher still, and `Upsets::awaits_pass`.
///
/// Both are excused if the job that starts is expedited, if the plugin is not in charge, and by
/// `Upsets::may_lag`.
pub struct Standby;

pub fn may_be_held_for_a_tier(scene: &Scene, job: &Job) -> bool {
    scene
        .world
        .in_line()
        .any(|it| it.level() > job.level() && it.demand.allowed & job.demand.allowed != 0)
}

impl Checker for Standby {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let Seen::Start { job, shares } = seen else { return };
        let (world, job) = (scene.world, scene.world.job(job));
        if job.expedited || !world.plugin.is_in_charge() || scene.upsets.may_lag(world) {
            return;
        }
        let before = world.nodes(|_| true);
        let mut after = before.clone();
        placing::occupy(&mut after, shares);
        let is_robbed = |other: &Job, is_lower: &dyn Fn(&Job) -> bool| {
            let undisturbed =
                |job: &Job| if is_lower(job) && !job.expedited { 0 } else { job.own_priority };
            is_lower(job)
                && world.fits(other, &before)
                && !world.fits(other, &after)
                && scene
                    .scheduler
                    .pass(world, undisturbed)
                    .iter()
                    .any(|start| start.0 == other.id())
        };
        let passes_tier = world.in_line().any(|other| {
            let is_lower = |it: &Job| it.tier_against(other).is_lt();
            !(other.is_held() && may_be_held_for_a_tier(scene, other))
                && is_robbed(other, &is_lower)
                && is_robbed(other, &|it| is_lower(it) || (it.is_held() && it.id() != other.id()))
        });
        let is_excused = scene.is_owed_a_start(job) || scene.upsets.awaits_pass(world);
        findings.require(!passes_tier || is_excused, Rule::TierNeverPasses, job);
        let mut normal =
            world.in_line().filter(|other| other.facts.class.is_infinite() && !other.is_standby());
        let passes = normal.any(|other| is_robbed(other, &Job::is_standby));
        findings.require(!passes, Rule::StandbyNeverPasses, job);
    }
}
