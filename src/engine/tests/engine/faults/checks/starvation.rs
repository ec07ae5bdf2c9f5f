// SPDX-License-Identifier: LGPL-3.0-only

//! Backfill sees through preemptible jobs.

use super::Rule;
use super::scene::{Checker, Findings, REACTION, Scene, Seen};
use crate::faults::cluster::ranks_of;
use crate::faults::job::{Job, Phase};

/// `NotStarved`: under backfill, no job starts that puts off the first normal job of its list by more
/// than the grace, the patience and the handover time. That job's start is reckoned with each job
/// that it may displace ending when its promise does, and the rest at their time limits. It is judged
/// once that job has waited for `kill-after`, where that reckoning is earlier than the scheduler's.
///
/// | Excuse | Why |
/// |---|---|
/// | The job that starts is expedited, or owed a start | It goes first by right |
/// | The plugin is not in charge, or has a scope or a cap | The kills may be forbidden |
/// | The first job is unmodelled | Nothing is preempted for it |
/// | A kill for it has failed, or was in vain | Its victims are left alone, or `max-plans` is reached |
/// | Another job goes first on its nodes, or one of them is overdue | The reckoning leaves those out |
/// | `Upsets::awaits_pass` | Only a pass can tell which room a job will have, and when |
pub struct Starvation;

/// When a job that starts at this time is out of the way of `first`.
fn leaves(first: &Job, job: &Job, start: f64) -> f64 {
    let promise =
        if first.may_displace(job) { job.prolog + job.facts.class } else { f64::INFINITY };
    start + job.time_limit().min(promise)
}

fn clears(first: &Job) -> impl Fn(&Job) -> f64 {
    |job| if job.phase == Phase::Run { leaves(first, job, job.started) } else { 0.0 }
}

fn comes_first(scene: &Scene, other: &Job, job: &Job) -> bool {
    let is_better = (!other.is_standby() || other.expedited) && other.outranks(job);
    scene.world.is_in_line(other)
        && (is_better || (other.id() != job.id() && scene.is_owed_a_start(other)))
        && other.demand.allowed & job.demand.allowed != 0
}

fn holds_overdue_nodes(scene: &Scene, other: &Job, job: &Job) -> bool {
    scene.is_overdue(other) && ranks_of(&other.shares) & job.demand.allowed != 0
}

impl Checker for Starvation {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let Seen::Start { job, shares } = seen else { return };
        let (world, settings, job) = (scene.world, scene.settings(), scene.world.job(job));
        let is_exempt = job.expedited || scene.is_owed_a_start(job);
        if !scene.scheduler.backfills(job)
            || !scene.may_kill_freely()
            || is_exempt
            || scene.upsets.awaits_pass(world)
        {
            return;
        }
        let list = world.in_line().filter(|other| scene.scheduler.share_a_list(job, other));
        let first = list
            .filter(|other| !other.is_standby() || other.expedited)
            .reduce(|first, other| if other.outranks(first) { other } else { first });
        let Some(first) = first.filter(|first| first.outranks(job)) else { return };
        let is_ripe = first.waiting_since + settings.kill_after + REACTION <= world.time;
        let may_have_given_up = first.has_failed_kill
            || (first.last_victim.is_finite() && first.last_victim + scene.handover < world.time);
        // The reckoning leaves out when these would be out of its way.
        let is_unreckoned = |other: &Job| {
            comes_first(scene, other, first) || holds_overdue_nodes(scene, other, first)
        };
        if !is_ripe || first.is_unmodelled || may_have_given_up || world.jobs().any(is_unreckoned) {
            return;
        }
        let Some(begins) = world.time_to_fit(first, clears(first)) else { return };
        let patience = settings.patience.min(settings.max_patience);
        let latest = begins + settings.grace + patience + scene.handover;
        let beside = Some((leaves(first, job, world.time), shares));
        let is_later = |time: Option<f64>| time.is_some_and(|time| time > latest);
        let starves = is_later(world.time_to_fit_beside(first, clears(first), beside))
            && is_later(world.time_to_fit(first, |job| {
                if job.phase == Phase::Run { job.expires() } else { 0.0 }
            }));
        findings.require(!starves, Rule::NotStarved, job);
    }
}
