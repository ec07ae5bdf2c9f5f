// SPDX-License-Identifier: LGPL-3.0-only

//! Steering does no harm.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::faults::cluster::Ranks;
use crate::faults::job::{Job, Phase};
use killbot_engine::Action;

/// `SteeringIsSafe`: a job is steered only if the site allows it, the job is held, and no limit on
/// pending jobs applies to it. Fluxion would reject a job whose nodes are filled by jobs with no time
/// limit, so none such starts on the last nodes of a steered job that the scheduler can see.
pub struct Steering;

fn is_allowed(scene: &Scene) -> bool {
    scene.settings().steer && scene.accounting.limits.is_none_or(|it| it.pending.is_none())
}

/// Whether a held job could safely be kept to these nodes. One that was steered and did not start is
/// not tried again, for each try adds to its eventlog.
pub fn may_be_steered(scene: &Scene, job: &Job, ranks: Ranks) -> bool {
    let could_fill_them = |other: &Job| {
        other.priority > 0 && other.facts.time_limit.is_none() && other.demand.allowed & ranks != 0
    };
    let could_be_rejected =
        scene.scheduler.is_fluxion() && scene.world.jobs_in(Phase::Sched).any(could_fill_them);
    is_allowed(scene) && !job.is_unmodelled && !job.was_steered && !could_be_rejected
}

impl Checker for Steering {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let world = scene.world;
        match seen {
            Seen::Action(&Action::Steer { job, .. }) => {
                let job = world.job(job);
                findings.require(is_allowed(scene) && job.is_held(), Rule::SteeringIsSafe, job);
            }
            Seen::Start { job: id, shares } if scene.scheduler.is_fluxion() => {
                let starts = world.job(id);
                if starts.facts.time_limit.is_some() || starts.expedited || !world.plugin.is_loaded
                {
                    return;
                }
                let mut nodes = world.nodes(|it| it.facts.time_limit.is_none());
                crate::placing::occupy(&mut nodes, shares);
                for job in world.in_line().filter(|it| it.avoids != 0 && it.priority > 0) {
                    let open = job.demand.allowed & !job.avoids;
                    let fits = job.id() == id || world.cluster.fits(job.demand.shape, &nodes, open);
                    findings.require(fits, Rule::SteeringIsSafe, job);
                }
            }
            _ => {}
        }
    }
}
