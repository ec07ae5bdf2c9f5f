// SPDX-License-Identifier: LGPL-3.0-only

//! Holds keep the scheduler's order among normal jobs.

use super::Rule;
use super::delay::is_in_the_way;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::faults::job::Job;
use crate::placing;

/// `Order`: no job starts by the hold of one ahead of it in its list, so that this one loses room
/// that the scheduler would give it now with no holds and no standby jobs.
///
/// | Excuse | Why |
/// |---|---|
/// | Another job is owed a start | A kill is seen through, whoever has to wait for it |
/// | The held job would delay one ahead of it | It could not have had the room |
/// | The held job is unmodelled | The engine cannot tell that it has room |
/// | `Upsets::may_lag` | The engine cannot know yet |
pub struct Order;

impl Checker for Order {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let Seen::Start { job, shares } = seen else { return };
        let (world, scheduler, job) = (scene.world, scene.scheduler, scene.world.job(job));
        let passed = world.in_line().filter(|other| {
            other.is_held()
                && !other.is_standby()
                && other.outranks(job)
                && other.own_place() < job.own_place()
                && scheduler.share_a_list(job, other)
        });
        for other in passed {
            let mut nodes = world.nodes(|_| true);
            placing::occupy(&mut nodes, shares);
            let undisturbed =
                |job: &Job| if job.is_standby() && !job.expedited { 0 } else { job.own_priority };
            let is_robbed = !world.fits(other, &nodes)
                && scheduler.pass(world, undisturbed).iter().any(|start| start.0 == other.id());
            let is_excused = || {
                world.jobs().any(|it| it.id() != other.id() && scene.is_owed_a_start(it))
                    || other.is_unmodelled
                    || scene.upsets.may_lag(world)
                    || is_in_the_way(scene, other)
            };
            findings.require(!is_robbed || is_excused(), Rule::Order, other);
        }
    }
}
