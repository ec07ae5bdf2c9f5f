// SPDX-License-Identifier: LGPL-3.0-only

//! Lifts and holds keep the scheduler's order among jobs that are not standby.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use super::standby::may_be_held_for_a_tier;
use super::starvation::may_be_held_for_a_reservation;
use crate::faults::job::Job;
use crate::placing;

/// A job is passed when it is in line and not standby, and a job of its list that it outranks
/// starts ahead of it by a lift or a hold.
///
/// - `Order`: no job is passed that the scheduler would start now, with no lifts, holds or standby
///   jobs, if it then no longer has room.
/// - `LiftOrder`: in a first-come list, no lifted job passes any job, with room or without.
///
/// A kill that is being seen through excuses both, if the passed job is held, or is one that the
/// preemptor may displace. So does a hold for a reservation or a higher tier, and
/// `Upsets::awaits_pass`.
pub struct Order;

fn yields_to_a_kill(scene: &Scene, passed: &Job) -> bool {
    let mut preemptors = scene.world.jobs().filter(|job| scene.is_owed_a_start(job));
    preemptors.any(|job| job.id() != passed.id() && (passed.is_held() || job.may_displace(passed)))
}

impl Checker for Order {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let Seen::Start { job, shares } = seen else { return };
        let (world, scheduler, job) = (scene.world, scene.scheduler, scene.world.job(job));
        let passed = world.in_line().filter(|other| {
            !other.is_standby()
                && other.outranks(job)
                && other.own_place() < job.own_place()
                && job.place() < other.place()
                && scheduler.share_a_list(job, other)
                && !scene.upsets.awaits_pass(world)
                && !yields_to_a_kill(scene, other)
                && !(other.is_held()
                    && (may_be_held_for_a_reservation(scene, other)
                        || may_be_held_for_a_tier(scene, other)))
        });
        for other in passed {
            findings.require(!job.is_lifted() || scheduler.backfills(job), Rule::LiftOrder, other);
            let mut nodes = world.nodes(|_| true);
            placing::occupy(&mut nodes, shares);
            let undisturbed =
                |job: &Job| if job.is_standby() && !job.expedited { 0 } else { job.own_priority };
            let would_start =
                || scheduler.pass(world, undisturbed).iter().any(|s| s.0 == other.id());
            findings.require(world.fits(other, &nodes) || !would_start(), Rule::Order, other);
        }
    }
}
