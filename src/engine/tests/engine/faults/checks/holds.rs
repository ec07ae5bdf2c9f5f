// SPDX-License-Identifier: LGPL-3.0-only

//! No needless hold.

use super::Rule;
use super::delay::{placements, would_delay};
use super::scene::{Checker, Findings, Scene, Seen};
use super::steering::may_be_steered;
use crate::faults::cluster::{Ranks, ranks_of};
use crate::faults::job::Job;

/// `NoNeedlessHold`: at rest no job is held that the scheduler would start if it were let go, unless
/// some placement of it, kept to its time limit, would delay a job ahead of it. If it may be steered,
/// that must be so on whichever nodes it were kept.
///
/// | Excuse | Why |
/// |---|---|
/// | A job ahead in its first-come list would not start if let go | Flux alone would not start it either |
/// | It is unmodelled, and a job is ahead of it | The engine cannot tell what it would take |
/// | An unmodelled job is ahead of it | The engine cannot tell when the jobs behind that one will start |
pub struct Holds;

/// If it alone were let go, and kept to these nodes.
fn would_start(Scene { world, scheduler, .. }: &Scene, job: &Job, usable: Ranks) -> bool {
    let is_it = |it: &Job| it.id() == job.id();
    let priority = |it: &Job| if is_it(it) { it.own_priority } else { it.priority };
    let open = |it: &Job| if is_it(it) { usable } else { world.open_to(it) };
    scheduler.pass_on(world, priority, &open).iter().any(|start| start.0 == job.id())
}

fn is_excused(scene: &Scene, job: &Job) -> bool {
    let Scene { world, scheduler, .. } = scene;
    world.in_line().any(|other| {
        let blocks_list = !scheduler.backfills(job)
            && scheduler.share_a_list(job, other)
            && other.own_place() < job.own_place()
            && !would_start(scene, other, world.usable_by(other));
        other.outranks(job) && (blocks_list || job.is_unmodelled || other.is_unmodelled)
    })
}

fn is_needless(scene: &Scene, job: &Job) -> bool {
    let own = scene.world.usable_by(job);
    let is_harmless_on = |usable: Ranks| {
        would_start(scene, job, usable)
            && !placements(scene, job, usable).iter().any(|it| would_delay(scene, job, it))
    };
    let can_be_steered = || {
        let mut targets = placements(scene, job, own).into_iter().map(|it| ranks_of(&it));
        targets.any(|ranks| may_be_steered(scene, job, ranks) && is_harmless_on(ranks))
    };
    !is_excused(scene, job) && (is_harmless_on(own) || can_be_steered())
}

impl Checker for Holds {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        if let Seen::Rest = seen {
            for job in scene.world.in_line().filter(|job| job.is_held()) {
                findings.require(!is_needless(scene, job), Rule::NoNeedlessHold, job);
            }
        }
    }
}
