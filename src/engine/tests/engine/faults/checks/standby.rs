// SPDX-License-Identifier: LGPL-3.0-only

//! Standby never passes.

use super::Rule;
use super::delay::is_in_the_way;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::faults::job::Job;
use crate::placing;

/// `StandbyNeverPasses`: no standby job starts so that a normal job loses its room, which the
/// scheduler would start at that moment if there were no standby jobs in line and nothing were held.
/// Lists, priorities and `kill-after` do not matter.
///
/// `TierNeverPasses`: the same for a job of a lower tier against one of a higher, with no job of a
/// lower tier than that in line, both if it alone were let go and if all were.
///
/// | Excuse | Why |
/// |---|---|
/// | The job that starts is expedited | Nothing can hold it |
/// | It is owed a start | A kill is seen through |
/// | The other job is held, and would itself delay one ahead | It could not have had the room |
/// | They are of one tier, and `Scene::is_entitlement_unknown` | Either may be the entitled one |
/// | The other job is unmodelled | The engine cannot tell that it has room |
/// | The plugin is not in charge, or `Upsets::may_lag` | It cannot know, or may not act |
pub struct Standby;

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
        for other in world.in_line().filter(|other| !other.is_unmodelled) {
            let is_lower = |it: &Job| it.level() < other.level();
            let is_passed = is_robbed(other, &is_lower)
                && is_robbed(other, &|it| is_lower(it) || (it.is_held() && it.id() != other.id()))
                && !scene.is_owed_a_start(job)
                && !(job.tier_against(other).is_eq()
                    && [job, other].iter().any(|it| scene.is_entitlement_unknown(it)))
                && !(other.is_held() && is_in_the_way(scene, other));
            let rule =
                if job.is_standby() { Rule::StandbyNeverPasses } else { Rule::TierNeverPasses };
            findings.require(!is_passed, rule, job);
        }
    }
}
