// SPDX-License-Identifier: LGPL-3.0-only

//! Backfill sees through preemptible jobs.

use super::Rule;
use super::scene::{Checker, Findings, REACTION, Scene, Seen};
use crate::faults::cluster::ranks_of;
use crate::faults::job::{Job, Phase};
use killbot_engine::settings::Scope;

/// `NotStarved`: under backfill, no job starts that puts off the first job of its list, standby
/// jobs aside unless expedited, by more than the grace, `patience` and the handover time. That job's start is
/// reckoned with each job that it may displace ending when its promise does, and the rest at their
/// time limits. It is judged once that job has waited for `kill-after`, and only where that
/// reckoning is earlier than the scheduler's own.
///
/// It is excused if the job that starts is expedited or has had a kill made for it; if `scope`,
/// a cap or `max-plans` could forbid the kills; if a better job of another list, or one that is
/// owed a start, waits for the same nodes, or one of them is overdue from cleanup; if the plugin is not in charge; and by
/// `Upsets::awaits_pass`.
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

/// Whether a job would outlast such a reservation of any better job, in a list that backfills.
/// This is generous, as it only says which holds the rule could demand.
pub fn may_be_held_for_a_reservation(scene: &Scene, job: &Job) -> bool {
    let world = scene.world;
    world.in_line().any(|first| {
        let competes = scene.scheduler.share_a_list(first, job)
            || first.demand.allowed & job.demand.allowed != 0;
        let is_reckoned = || {
            world.time_to_fit(first, clears(first)).is_some_and(|begins| {
                let seen_through =
                    world.time_to_fit(first, Job::expires).is_none_or(|t| begins < t);
                seen_through && leaves(first, job, world.time) > begins
            })
        };
        // That reckoning leaves out the jobs that start before it, and nodes that are overdue.
        let may_be_later = || {
            let mut in_its_way = world.jobs().filter(|it| first.may_displace(it));
            let any_overdue = world.jobs().any(|it| holds_overdue_nodes(scene, it, first));
            in_its_way.any(|it| match it.phase {
                Phase::Run => {
                    any_overdue || world.in_line().any(|it| comes_first(scene, it, first))
                }
                _ => !it.is_standby() && comes_first(scene, it, first),
            })
        };
        !first.is_standby()
            && first.outranks(job)
            && competes
            && scene.scheduler.backfills(first)
            && (is_reckoned() || may_be_later())
    })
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
        let may_kill = world.plugin.is_in_charge()
            && settings.scope == Scope::Any
            && settings.max_kills == 0
            && settings.max_kills_per_user == 0;
        let is_exempt = job.expedited || scene.is_owed_a_start(job);
        if !scene.scheduler.backfills(job)
            || !may_kill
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
        if !is_ripe || may_have_given_up || world.jobs().any(is_unreckoned) {
            return;
        }
        let Some(begins) = world.time_to_fit(first, clears(first)) else { return };
        let latest = begins + settings.grace + settings.patience + scene.handover;
        let beside = Some((leaves(first, job, world.time), shares));
        let is_later = |time: Option<f64>| time.is_some_and(|time| time > latest);
        let starves = is_later(world.time_to_fit_beside(first, clears(first), beside))
            && is_later(world.time_to_fit(first, |job| {
                if job.phase == Phase::Run { job.expires() } else { 0.0 }
            }));
        findings.require(!starves, Rule::NotStarved, job);
    }
}
