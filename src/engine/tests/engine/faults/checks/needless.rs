// SPDX-License-Identifier: LGPL-3.0-only

//! No victim can be spared.

use super::Rule;
use super::scene::{Checker, Fault, Findings, Scene, Seen, Stop};
use crate::faults::cluster::each_rank;
use crate::faults::job::{Job, Phase};
use killbot_engine::JobId;
use std::cmp::Reverse;

/// `Needless`: when a job is ended under `minkill`, its preemptor would not have room, or would be
/// over a limit, with that job spared and the others that are ended with it gone.
///
/// What is in cleanup or housekeeping counts as room, unless it is stuck or has taken
/// `plan-timeout`. What is due to other pending jobs does not. Those are the jobs that have victims
/// of their own, and the better jobs that kills could make room for or that can have a reservation.
/// As the scheduler may put them anywhere, each of their nodes or slots is taken to use up a whole
/// node, the preemptor's best.
///
/// It is excused by a drain, or a queue's stop or start, since the last survey.
#[derive(Default)]
pub struct Needless {
    /// The victims that have been ended in one go, and for whom.
    batch: Vec<(JobId, JobId)>,
}

fn is_due_room(scene: &Scene, job: &Job, preemptor: &Job) -> bool {
    let world = scene.world;
    let has_victims = || {
        scene.is_owed_a_start(job)
            || world.jobs_in(Phase::Run).any(|victim| victim.warned_for() == Some(job.id()))
    };
    // A job that a limit holds back has no place in line yet.
    let is_better = world.is_in_line(job)
        && (job.expedited || !job.is_standby())
        && (job.outranks(preemptor) || preemptor.phase == Phase::Depend);
    (is_better && (scene.scheduler.backfills(job) || world.fits_after_kills(job)))
        || (!job.is_standby() && has_victims())
}

fn can_do_without(scene: &Scene, preemptor: &Job, stays: impl Fn(&Job) -> bool) -> bool {
    let (world, shape) = (scene.world, preemptor.demand.shape);
    let is_overdue = |job: &Job| job.is_stuck || scene.is_overdue(job);
    let (nodes, mut usable) =
        (world.nodes(|job| stays(job) || is_overdue(job)), world.usable_by(preemptor));
    if !world.fits(preemptor, &nodes) {
        return false;
    }
    let others = world.jobs().filter(|job| job.is_pending() && job.id() != preemptor.id());
    let rivals = others.filter(|job| job.demand.allowed & usable != 0);
    let (wanted, count) = rivals
        .filter(|job| is_due_room(scene, job, preemptor))
        .fold((0, 0), |(wanted, count), job| {
            (wanted | job.demand.allowed, count + job.demand.shape.count())
        });
    let mut contested: Vec<u32> = each_rank(wanted & usable).collect();
    contested.sort_by_key(|&rank| Reverse(world.cluster.room_on(shape, &nodes[rank as usize])));
    contested.iter().take(count as usize).for_each(|rank| usable &= !(1 << rank));
    let charged = |job: &Job| stays(job) || is_overdue(job) || job.phase == Phase::Sched;
    world.cluster.fits(shape, &nodes, usable)
        && (preemptor.phase == Phase::Sched || scene.accounting.admits(world, preemptor, charged))
}

impl Checker for Needless {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let world = scene.world;
        let Seen::Stop { job: last, how: Stop::Kill { by } } = seen else {
            if seen.is_change() || matches!(seen, Seen::Time) {
                self.batch.clear();
            }
            return;
        };
        let mut unseen = scene.upsets.since_survey();
        if !world.plugin.is_in_charge()
            || unseen.any(|f| matches!(f, Fault::Drain(_) | Fault::Queue))
        {
            return;
        }
        // The last kill may be the one that makes an earlier one needless.
        self.batch.push((last, by));
        for &(spared, _) in self.batch.iter().filter(|kill| kill.1 == by) {
            let stays =
                |job: &Job| job.id() == spared || (job.phase == Phase::Run && job.id() != last);
            let is_needed = !can_do_without(scene, world.job(by), stays);
            findings.require(is_needed, Rule::Needless, world.job(spared));
        }
    }
}
