// SPDX-License-Identifier: LGPL-3.0-only

//! The site's cap on kills.

use super::Rule;
use super::decisions::Decisions;
use super::scene::{Checker, Fault, Findings, INSTANT, Scene, Seen, Stop};
use killbot_engine::Action;

/// `KillCap`: no end makes more than `max-kills` in `max-kills-period`. Kills and plans from before
/// a change of settings do not count.
#[derive(Default)]
pub struct KillCap {
    kills: Vec<f64>,
    decisions: Decisions,
}

impl Checker for KillCap {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let (world, settings) = (scene.world, scene.settings());
        self.decisions.observe(world, seen);
        match seen {
            Seen::Fault(Fault::Settings) => self.kills.clear(),
            Seen::Stop { how: Stop::Kill { .. }, .. } => self.kills.push(world.time),
            Seen::Action(&Action::End { job, waiter })
                if settings.max_kills > 0 && self.decisions.is_current(waiter) =>
            {
                let since = world.time + INSTANT - settings.max_kills_period;
                let recent = self.kills.iter().filter(|&&time| time > since).count();
                findings.require(
                    recent < settings.max_kills as usize,
                    Rule::KillCap,
                    world.job(job),
                );
            }
            _ => {}
        }
    }
}
