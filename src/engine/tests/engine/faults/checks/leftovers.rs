// SPDX-License-Identifier: LGPL-3.0-only

//! No hold, constraint or gate outlives the plugin's charge.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::faults::job::{Job, Phase};

/// - `PrioritiesRestored`: no hold is left after an unload, or when the engine runs dry in a pause.
/// - `ConstraintsRestored`: no pending job is steered then, or at rest.
/// - `GatesOpen`: no gate is left after an unload, unless histories were still unread. At rest a
///   gate is left only where opening it would overrun a limit.
pub struct Leftovers;

impl Checker for Leftovers {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let world = scene.world;
        let gated = world.jobs_in(Phase::Depend).filter(|job| job.history.gate.is_some());
        let is_off = matches!(seen, Seen::Unloaded)
            || (matches!(seen, Seen::RanDry) && world.plugin.is_paused);
        if is_off || matches!(seen, Seen::Rest) {
            for job in world.jobs_in(Phase::Sched) {
                findings.require(!is_off || !job.is_held(), Rule::PrioritiesRestored, job);
                findings.require(job.avoids == 0, Rule::ConstraintsRestored, job);
            }
        }
        match seen {
            Seen::Unloaded if world.plugin.unread == 0 => {
                gated.for_each(|job| findings.require(false, Rule::GatesOpen, job));
            }
            Seen::Rest => {
                let admitted = |other: &Job| {
                    other.phase == Phase::Run || (other.phase == Phase::Sched && !other.is_held())
                };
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
