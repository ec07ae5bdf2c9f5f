// SPDX-License-Identifier: LGPL-3.0-only

//! Every job that can be served is.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen};
use crate::faults::accounting::is_charged;
use crate::faults::job::{Job, Phase};

/// `Service`: at rest no job waits, standby jobs aside, that ending lesser jobs would give room and
/// bring within its limits. `EntitledServed` is the same for an entitled job, with borrowed jobs too.
///
/// | Excuse | Why |
/// |---|---|
/// | A better job waits in its list or for its nodes | That one goes first |
/// | It has room, and another list that backfills wants its nodes | The scheduler's reservation keeps it waiting |
/// | An expedited job of such a list wants its nodes | No hold can undo that reservation |
/// | It is over a limit, and a normal job is in SCHED, or an older one of its bank in DEPEND | That one goes first |
/// | It is over a limit, and an unmodelled job of its bank runs | What that counts against the limit is unknown |
/// | It is unmodelled, or `max-plans` of its plans were in vain | Nothing is preempted for it |
/// | The plugin is not in charge, or has a scope or a cap | The kills may be forbidden |
pub struct Service;

fn counts(job: &Job) -> bool {
    !job.is_standby() || job.expedited
}

fn is_neglected_in_line(Scene { world, scheduler, .. }: &Scene, job: &Job) -> bool {
    let has_room = world.fits(job, &world.nodes(|_| true));
    let is_ahead = |other: &Job| {
        let same_list = scheduler.share_a_list(job, other);
        let reserves = (has_room || other.expedited) && !same_list && scheduler.backfills(other);
        let competes = same_list || other.demand.allowed & job.demand.allowed != 0;
        counts(other) && competes && (other.outranks(job) || reserves)
    };
    world.is_in_line(job) && !world.in_line().any(is_ahead)
}

fn is_neglected_over_limit(Scene { world, accounting, .. }: &Scene, job: &Job) -> bool {
    let is_ahead = |other: &Job| match other.phase {
        Phase::Depend => {
            other.facts.bank == job.facts.bank && other.id() < job.id() && !other.is_standby()
        }
        Phase::Sched => counts(other),
        Phase::Run => other.is_unmodelled && other.facts.bank == job.facts.bank,
        _ => false,
    };
    job.over_limit
        && !world.cluster.queues[job.demand.queue].is_stopped
        && !accounting.admits(world, job, is_charged)
        && accounting.admits(world, job, |other| other.outlasts(job))
        && !world.jobs().any(is_ahead)
}

impl Checker for Service {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let Seen::Rest = seen else { return };
        for job in scene.world.jobs().filter(|job| job.is_pending() && !job.is_standby()) {
            let is_neglected = scene.may_kill_freely()
                && !job.is_unmodelled
                && job.futile_plans < scene.settings().max_plans
                && scene.world.fits_after_kills(job)
                && (is_neglected_in_line(scene, job) || is_neglected_over_limit(scene, job));
            let rule = if job.standing.is_entitled { Rule::EntitledServed } else { Rule::Service };
            findings.require(!is_neglected, rule, job);
        }
    }
}
