// SPDX-License-Identifier: LGPL-3.0-only

//! Where a victim may be.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::faults::cluster::{Ranks, ranks_of};
use crate::faults::job::{Job, Phase};
use killbot_engine::settings::{Handler, Scope};
use killbot_engine::{Action, JobId};

/// `Scope`: under `minkill` with `scope` set, a job that is warned, or ended with no warning, lies
/// wholly on nodes where the preemptor's bank or facility runs a job. A job that has stopped during
/// the preemptor's wait still counts, for the choice may be older than that. Nothing excuses it.
#[derive(Default)]
pub struct InScope {
    stopped: Vec<(JobId, Ranks, f64)>,
}

fn are_kin(scope: Scope, job: &Job, other: &Job) -> bool {
    let (bank, other) = (&job.facts.bank, &other.facts.bank);
    if scope == Scope::Bank {
        bank == other
    } else {
        bank.split(':').next() == other.split(':').next()
    }
}

impl Checker for InScope {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let (world, scope) = (scene.world, scene.settings().scope);
        let (victim, preemptor) = match seen {
            _ if scope == Scope::Any || scene.settings().handler != Handler::Minkill => return,
            Seen::Stop { job, .. } => {
                return self.stopped.push((job, ranks_of(&world.job(job).shares), world.time));
            }
            Seen::Action(&Action::Warn { job, warning, .. }) => (job, warning.waiter),
            Seen::Action(&Action::End { job, waiter })
                if world.job(job).history.warning.is_none() =>
            {
                (job, waiter)
            }
            _ => return,
        };
        let (victim, preemptor) = (world.job(victim), world.job(preemptor));
        let running = world.jobs_in(Phase::Run).map(|job| (job, ranks_of(&job.shares)));
        let stopped = self.stopped.iter().filter(|stopped| stopped.2 >= preemptor.waiting_since);
        let jobs = running.chain(stopped.map(|&(job, ranks, _)| (world.job(job), ranks)));
        let kin = jobs.filter(|(job, _)| are_kin(scope, job, preemptor));
        let outside = kin.fold(ranks_of(&victim.shares), |outside, (_, ranks)| outside & !ranks);
        findings.require(outside == 0, Rule::Scope, victim);
    }
}
