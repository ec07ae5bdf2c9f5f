// SPDX-License-Identifier: LGPL-3.0-only

//! What one job claims: the room of its plan or, if it is blocked, the room that is free soonest.
//!
//! The scheduler reckons with time limits alone. Here a job that may be displaced ends when its
//! promise does, so a claim can begin earlier than the scheduler knows.

use super::context::Context;
use super::{Choice, Preemptor, View};
use crate::claims::{Claim, Room};
use crate::model::class::Precedence;
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use crate::model::time::{Duration, Instant};
use crate::state::{Ledger, Running};

/// Fluxion counts in whole seconds.
const ROUNDING: Duration = Duration::from_seconds(2.0);

/// The room of a job whose choice the view counts, and what else will be free by then. If it `is_due`,
/// other jobs' cleanups do not count: waiting for one after another, it might never start.
pub fn planned_room(view: View, job: &Preemptor, choice: &Choice, is_due: bool) -> Room {
    let (cluster, mut own, mut late) =
        (&view.instance.cluster, Ledger::default(), Ledger::default());
    own.add(&choice.placement);
    if is_due {
        for (_, amounts) in cluster.returning() {
            late.add(amounts);
        }
        for victim in choice.victims.iter().filter_map(|&id| cluster.jobs.in_cleanup(id)) {
            late.subtract(&victim.shares);
        }
    }
    let is_counted = view.available.has_choice(job.id());
    let pool = view.pose_in(job, |rank| {
        let others =
            view.available.on(cluster, rank) - if is_counted { Amount::ZERO } else { own.on(rank) };
        own.on(rank) + (others - late.on(rank))
    });
    let need = job.request.shape.count().into();
    let mut room = Room::new(choice.placement.clone(), pool.problem.sites, need);
    room.is_freed_at_once = choice.is_freed_at_once(&cluster.jobs);
    room
}

/// What keeps a blocked job waiting, besides room.
#[derive(Clone, Copy)]
pub struct Wait {
    /// From then on it displaces others, which may be never.
    pub presses: Instant,
    /// The jobs that it may not pass start no sooner than this.
    pub earliest: Instant,
    /// The scheduler makes a reservation for it, if it can.
    pub is_reserved: bool,
}

/// Gives a blocked job's claim its room and its time, after the claims `ahead`. Returns whether only
/// `kill-after` or patience keeps it waiting.
pub async fn size(
    cx: &Context,
    job: &Preemptor,
    wait: Wait,
    ahead: &[&Claim],
    claim: &mut Claim,
) -> bool {
    let limit = job.facts.time_limit();
    let soonest = async |precedence: Option<Precedence>, leaves: &dyn Fn(&Running) -> Instant| {
        let mut returns = cx.returns(job, |_, _, running| leaves(running)).await;
        cx.read(|view| returns.add_planned(view, precedence));
        returns.soonest(wait.earliest.max(cx.now), limit, ahead.iter().copied())
    };
    let (mut best, mut is_ripening) = (None, false);
    if wait.presses < Instant::NEVER {
        let reach = cx.reach(job).await;
        let leaves = |job: &Running| match reach.includes(job) {
            true => job.expires.min(job.promise_ends_after(cx.now)),
            false => job.expires,
        };
        let Some((fits, mut room)) = soonest(Some(job.precedence), &leaves).await else {
            return false;
        };
        is_ripening = fits <= cx.now.max(wait.earliest) && wait.presses > cx.now;
        room.spare_costs_kills = true;
        best = Some((fits.max(wait.presses), room));
        claim.may_preempt = !reach.is_scoped();
    }
    let Some((by_limits, room)) = soonest(None, &|job| job.expires).await else { return false };
    let (mut from, mut room) = best
        .filter(|it| it.0 < by_limits || by_limits == Instant::NEVER)
        .unwrap_or((by_limits, room));
    if wait.is_reserved {
        claim.reserved_from = by_limits;
    }
    // Fluxion ignores the extension of a time limit, and keeps its reservation at the old end.
    let told = cx.read(|view| estimate(view, job.id()));
    if let Some(told) = told.filter(|&told| told + ROUNDING < from && told > cx.now) {
        (from, claim.reserved_from) = (told, told);
        room.set_spare(0);
    }
    (claim.from, claim.room) = (from, Some(room));
    is_ripening
}

/// `sched.t_estimate`, if the scheduler was asked for it.
pub fn estimate(view: View, id: JobId) -> Option<Instant> {
    let mut estimates = view.instance.cluster.scheduler_details.estimates.iter();
    estimates.find(|it| it.0 == id).map(|it| Instant::from_seconds(it.1))
}
