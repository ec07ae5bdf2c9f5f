// SPDX-License-Identifier: LGPL-3.0-only

//! No lift, hold or gate outlives its purpose.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use super::standby::may_be_held_for_a_tier;
use super::starvation::may_be_held_for_a_reservation;
use crate::faults::job::{Job, Phase};

/// - `PrioritiesRestored`: no lift or hold is left after an unload, or when the engine runs dry in
///   a pause.
/// - `NothingStaysHeld`: at rest no job is held that the scheduler would start, both if it alone
///   were let go and if all were. A standby job may stay held while a normal or expedited one is in
///   line, and
///   any job to protect a reservation, or while one of a higher tier waits for its nodes.
/// - `GatesOpen`: no gate is left after an unload, unless histories were still unread. At rest a
///   gate is left only where opening it would overrun a limit.
pub struct Leftovers;

fn is_stranded(scene: &Scene, job: &Job) -> bool {
    let world = scene.world;
    let has_cause = || match job.is_standby() {
        true => world.in_line().any(|other| !other.is_standby() || other.expedited),
        false => may_be_held_for_a_reservation(scene, job) || may_be_held_for_a_tier(scene, job),
    };
    let starts = |priority: &dyn Fn(&Job) -> u32| {
        scene.scheduler.pass(world, priority).iter().any(|start| start.0 == job.id())
    };
    job.is_held()
        && !has_cause()
        && starts(&|other| if other.id() == job.id() { other.own_priority } else { other.priority })
        && starts(&|other| other.own_priority)
}

impl Checker for Leftovers {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let world = scene.world;
        let gated = world.jobs_in(Phase::Depend).filter(|job| job.history.gate.is_some());
        if matches!(seen, Seen::Unloaded)
            || (matches!(seen, Seen::RanDry) && world.plugin.is_paused)
        {
            for job in world.jobs_in(Phase::Sched) {
                findings.require(job.priority == job.own_priority, Rule::PrioritiesRestored, job);
            }
        }
        match seen {
            Seen::Unloaded if world.plugin.unread == 0 => {
                gated.for_each(|job| findings.require(false, Rule::GatesOpen, job));
            }
            Seen::Rest => {
                for job in world.in_line() {
                    findings.require(!is_stranded(scene, job), Rule::NothingStaysHeld, job);
                }
                let admitted = |other: &Job| matches!(other.phase, Phase::Sched | Phase::Run);
                for job in gated {
                    let is_needed =
                        !job.over_limit && !scene.accounting.admits(world, job, admitted);
                    findings.require(is_needed, Rule::GatesOpen, job);
                }
            }
            _ => {}
        }
    }
}
