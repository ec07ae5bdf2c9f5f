// SPDX-License-Identifier: LGPL-3.0-only

//! What is taken back, for whom, and that it comes to an end.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen, Stop};
use killbot_engine::{Action, JobId};

/// For each job that came from outside. Each kill moves a job to a better place than its victim's,
/// so the worst is a cascade.
const MOST_KILLS_AT_REST: usize = 3;

/// Of a job that is warned or ended for one of its own tier, where there are shares:
///
/// - `OnlyBorrowers`: it is borrowed at that moment. Nothing excuses this.
/// - `OnlyForEntitled`: the other fits in its share, on top of its group's running jobs. It fits on
///   top of the entitled jobs ahead too, unless `Upsets::may_lag`, or kills were made for a job of its group.
///
/// `SharesRest`: once no more jobs come and no fault strikes, kills come to an end, though every
/// victim is requeued.
///
/// `service` has `EntitledServed`. In the other rules, an entitled job counts as half a tier higher.
#[derive(Default)]
pub struct Shares {
    requeues: usize,
    kills_since_news: usize,
    jobs_at_news: usize,
}

fn check_reclaim(scene: &Scene, (victim, preemptor): (JobId, JobId), findings: &mut Findings) {
    let world = scene.world;
    let (victim, preemptor) = (world.job(victim), world.job(preemptor));
    if preemptor.outranks_by_tier_or_class(victim) {
        return;
    }
    findings.require(victim.standing.is_borrowed, Rule::OnlyBorrowers, victim);
    let is_in_doubt = scene.upsets.may_lag(world) || scene.is_entitlement_unknown(preemptor);
    let standing = preemptor.standing;
    findings.require(
        standing.is_entitled || (standing.could_fit && is_in_doubt),
        Rule::OnlyForEntitled,
        preemptor,
    );
}

impl Checker for Shares {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let world = scene.world;
        match seen {
            _ if !world.cluster.has_shares() => {}
            Seen::Action(&Action::Warn { job, warning, .. }) => {
                check_reclaim(scene, (job, warning.waiter), findings)
            }
            Seen::Action(&Action::End { job, waiter }) => {
                check_reclaim(scene, (job, waiter), findings)
            }
            Seen::Retired { is_requeued: true, .. } => self.requeues += 1,
            Seen::Fault(_) => self.kills_since_news = 0,
            Seen::Stop { job, how: Stop::Kill { .. } } => {
                let jobs = world.every_job_ever().len() - self.requeues;
                if std::mem::replace(&mut self.jobs_at_news, jobs) != jobs {
                    self.kills_since_news = 0;
                }
                self.kills_since_news += 1;
                let rests = self.kills_since_news <= MOST_KILLS_AT_REST * jobs;
                findings.require(rests, Rule::SharesRest, world.job(job));
            }
            _ => {}
        }
    }
}
