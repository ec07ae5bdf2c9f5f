// SPDX-License-Identifier: LGPL-3.0-only

//! For whom a job may be warned or ended.

use super::Rule;
use super::scene::{Checker, Fault, Findings, INSTANT, Scene, Seen};
use crate::faults::job::Job;
use killbot_engine::settings::Handler;
use killbot_engine::{Action, Settings};

/// - `Pressure`: a job is ended only for one that is pending and not held by its owner, and never
///   in a pause or a dry run.
/// - `KillAfter`: a job is warned or ended only for one that has waited for `kill-after` since its
///   submission or its owner's release. Plans outlive a change of settings, so this is the least
///   `kill-after` in force during that wait.
/// - `FitBeforeKill`: under `minkill`, a job is ended only for one that would fit if all that it
///   may displace were gone. Nodes that are down count only if a drain has struck since the last
///   survey.
pub struct Pressure {
    kill_after: f64,
    /// Each earlier `kill-after`, and until when it was in force.
    former: Vec<(f64, f64)>,
}

impl Pressure {
    pub fn new(settings: &Settings) -> Self {
        Self { kill_after: settings.kill_after, former: Vec::new() }
    }

    fn check_wait(&self, scene: &Scene, preemptor: &Job, findings: &mut Findings) {
        let during = self.former.iter().filter(|former| former.1 >= preemptor.waiting_since);
        let least = during.fold(self.kill_after, |least, former| least.min(former.0));
        let waited = scene.world.time + INSTANT - preemptor.waiting_since;
        findings.require(waited >= least, Rule::KillAfter, preemptor);
    }
}

impl Checker for Pressure {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let (world, settings) = (scene.world, scene.settings());
        match seen {
            Seen::Fault(Fault::Settings) => {
                self.former.push((self.kill_after, world.time));
                self.kill_after = settings.kill_after;
            }
            Seen::Action(Action::Warn { warning, .. }) => {
                self.check_wait(scene, world.job(warning.waiter), findings);
            }
            Seen::Action(&Action::End { waiter, .. }) => {
                let preemptor = world.job(waiter);
                self.check_wait(scene, preemptor, findings);
                let waits = preemptor.is_pending() && preemptor.own_priority > 0;
                let may_act = !world.plugin.is_paused && !settings.dry_run;
                findings.require(waits && may_act, Rule::Pressure, preemptor);
                if settings.handler == Handler::Minkill {
                    let down =
                        scene.upsets.since_survey().fold(world.cluster.down, |down, fault| {
                            if let Fault::Drain(unseen) = fault { down & !unseen } else { down }
                        });
                    // Whether it is entitled is for `OnlyForEntitled` to judge.
                    let is_reclaimed =
                        |job: &Job| job.standing.is_borrowed && preemptor.could_reclaim(job);
                    let stays = |job: &Job| job.outlasts(preemptor) && !is_reclaimed(job);
                    let (nodes, demand) = (world.nodes(stays), preemptor.demand);
                    let fits = world.cluster.fits(demand.shape, &nodes, demand.allowed & !down);
                    findings.require(fits, Rule::FitBeforeKill, preemptor);
                }
            }
            _ => {}
        }
    }
}
