// SPDX-License-Identifier: LGPL-3.0-only

//! The jobs that a pass could not serve: what they claim, and for which of the jobs behind them
//! room may still be made.

use super::claimant::{self, Wait};
use super::contest::Contest;
use super::context::Context;
use super::{Preemptor, Snapshot, View};
use crate::claims::{Claim, Contender, OpenTo, Room};
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::policy::timing;
use crate::reason::Reason;
use crate::scheduler::List;
use crate::settings::Scope;
use crate::state::{Job, Place};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Of the blocked jobs that cannot be reserved.
const MOST_UNCOUNTED: usize = 256;
/// Nodes and jobs that a pass may have examined, and still work out a claim that the scheduler makes
/// no reservation for. Each takes two sweeps, so this is a few dozen in all but the largest clusters.
const MOST_WORK: usize = 500_000;

/// How far one list is blocked.
struct Blockage {
    first: Place,
    /// Jobs of its level whose delays are shorter than this may pass.
    yields_below: Duration,
    /// Those that count against the scheduler's depth.
    jobs: usize,
    reservations: usize,
    /// The first only has to wait for `kill-after`.
    is_ripening: bool,
    /// One of them is, and no hold could keep it from what is freed behind it.
    is_expedited: bool,
}

struct Blocked {
    claim: Claim,
    /// It is one of those that its list backfills around.
    is_reserved: bool,
    is_ripening: bool,
    yields_below: Duration,
    /// What is left of its spare room for the jobs that are yet to be served.
    unplanned: Option<Room>,
}

/// The job that another may not pass.
pub struct Blocker {
    pub job: JobId,
    /// Only `kill-after` or patience keeps it waiting.
    pub is_ripening: bool,
}

/// How a job gets past the blocked ones.
pub struct Passage {
    /// With only the nodes that it may use.
    pub job: Preemptor,
    /// It needs room that a claim can spare. Whether the scheduler agrees is unknown.
    pub is_beside: bool,
    /// It passes a job that yields to it, and that the scheduler would not let it pass.
    pub jumps: bool,
    /// The job whose nodes it must keep off.
    pub kept_off: Option<JobId>,
    /// What each of those claims could then still spare.
    spares: Vec<(usize, u64)>,
}

#[derive(Default)]
pub struct Lists {
    blockages: BTreeMap<List, Blockage>,
    blocked: Vec<Blocked>,
    contest: OnceCell<Contest>,
}

impl Lists {
    pub fn backfills(&self, view: View, list: &List) -> bool {
        view.instance.scheduler.backfills(list)
            && !self.blockages.get(list).is_some_and(|it| it.is_expedited)
    }

    /// Whether room may be made for a job, and where.
    pub fn pass(&self, view: View, job: &Preemptor) -> Result<Passage, Blocker> {
        let yields = |to: Place, below| job.place.level() == to.level() && job.delay < below;
        let blockage = self
            .blockages
            .get(&job.list)
            .filter(|it| !self.backfills(view, &job.list) && it.first.is_listed_before(job.place));
        if let Some(it) = blockage.filter(|it| !yields(it.first, it.yields_below)) {
            return Err(Blocker { job: it.first.job, is_ripening: it.is_ripening });
        }
        let mut passage = Passage {
            job: job.clone(),
            is_beside: false,
            jumps: blockage.is_some(),
            kept_off: None,
            spares: Vec::new(),
        };
        for (at, it) in self.blocked.iter().enumerate() {
            if !is_outstayed(view, it, &passage.job) {
                continue;
            } else if yields(it.claim.owner.turn.place, it.yields_below) {
                passage.jumps = true;
            } else if !go_around(view, (at, it), &mut passage) {
                return Err(Blocker { job: it.claim.owner.id(), is_ripening: it.is_ripening });
            }
        }
        Ok(passage)
    }

    pub fn charge(&mut self, passage: &Passage) {
        for &(at, spare) in &passage.spares {
            if let Some(room) = &mut self.blocked[at].unplanned {
                room.set_spare(spare);
            }
        }
    }

    /// Notes a job that cannot be served, and gives it its claim. With `any_held`, the claims of the
    /// jobs that were served may hold it.
    pub async fn block(
        &mut self,
        cx: &Context,
        snapshot: &Snapshot,
        (job, preemptor): (&Job, Option<&Preemptor>),
        reason: &Reason,
        any_held: bool,
    ) {
        let mut claim = Claim::new(cx.read(|view| view.contender(job, preemptor)));
        let list = claim.owner.list.clone();
        let blockage = self.blockages.get(&list);
        let (is_first, reservations) =
            (blockage.is_none(), blockage.map_or(0, |it| it.reservations));
        let may_reserve =
            reservations < cx.read(|view| view.instance.scheduler.reservation_depth(&list));
        let mut is_ripening = false;
        match preemptor {
            None if may_reserve => {
                if let Some(time) = cx.read(|view| claimant::estimate(view, job.facts.id)) {
                    (claim.from, claim.reserved_from) = (time, time);
                }
            }
            // There was room for it, so the scheduler knows something that we do not.
            Some(_) if matches!(reason, Reason::NotStarting { .. }) && !may_reserve => {}
            Some(preemptor) => 'sized: {
                let earliest = cx.read(|view| self.earliest_start(view, &claim.owner, reason));
                let Some(earliest) = earliest else { break 'sized };
                let wait = cx.read(|view| Wait {
                    presses: presses_from(view, snapshot, job, reason),
                    earliest,
                    // sched-backfill reserves for its first job or for none.
                    is_reserved: may_reserve
                        && (is_first || view.instance.scheduler.reserves_nodes()),
                });
                if !may_reserve
                    && !self.is_worth_sizing(cx, snapshot, (&claim.owner, wait), is_first, any_held)
                {
                    break 'sized;
                }
                // As in the scheduler, a reservation makes way only for others, and for higher tiers.
                let goes_first = |it: &&Blocked| {
                    !may_reserve || it.is_reserved || it.claim.owner.level > claim.owner.level
                };
                let ahead =
                    Vec::from_iter(self.blocked.iter().filter(goes_first).map(|it| &it.claim));
                is_ripening = claimant::size(cx, preemptor, wait, &ahead, &mut claim).await;
            }
            _ => {}
        }
        let has_time = claim.room.is_some() && claim.from < Instant::NEVER;
        let is_reserved = may_reserve && (has_time || claim.reserved_from < Instant::NEVER);
        // The scheduler would let jobs in until its own reservation. Later ones are left to it.
        if is_reserved && reservations == 0 && claim.from < claim.reserved_from {
            claim.open_to = OpenTo::JobsGoneInTime;
        }
        // One user's cap, or one queue's long delay, must not keep the others' jobs from preempting.
        let yields_below = match (reason, preemptor) {
            (Reason::UserKillCap { .. }, _) => Duration::FOREVER,
            (Reason::TooSoon { .. } | Reason::Patient { .. }, Some(it))
                if is_ripening || !is_first =>
            {
                it.delay
            }
            (Reason::Behind { .. }, Some(it)) if is_ripening => it.delay,
            _ => Duration::ZERO,
        };
        let unplanned = claim.room.clone();
        self.blocked.push(Blocked { claim, is_reserved, is_ripening, yields_below, unplanned });
        let blockage = self.blockages.entry(list).or_insert(Blockage {
            first: job.place(),
            yields_below,
            jobs: 0,
            reservations: 0,
            is_ripening,
            is_expedited: false,
        });
        // A job of a lower tier may be ahead in the list. It is held, and so blocks only its own tier.
        if job.place().is_listed_before(blockage.first) {
            (blockage.first, blockage.yields_below, blockage.is_ripening) =
                (job.place(), yields_below, is_ripening);
        }
        blockage.reservations += usize::from(is_reserved);
        blockage.is_expedited |= job.expedited;
        if job.expedited {
            blockage.yields_below = Duration::ZERO;
        } else if !matches!(reason, Reason::Behind { .. }) {
            blockage.yields_below = blockage.yields_below.min(yields_below);
        }
        // Fluxion looks past a job that it cannot reserve. So that a pass ends, few go uncounted.
        blockage.jobs +=
            usize::from(!may_reserve || is_reserved || self.blocked.len() > MOST_UNCOUNTED);
    }

    /// Whether any decision of this pass could rest on the room that a job claims.
    fn is_worth_sizing(
        &self,
        cx: &Context,
        snapshot: &Snapshot,
        (job, wait): (&Contender, Wait),
        is_first: bool,
        any_held: bool,
    ) -> bool {
        let any_held = any_held
            || snapshot.holds.any_normal_bound
            || snapshot.holds.any_parked
            || self.blocked.iter().any(|it| it.claim.binds_peers());
        let is_of_use = |view: View| {
            let (cluster, settings) = (&view.instance.cluster, &view.instance.settings);
            let lowest = cluster.jobs.pending().normal().last();
            let is_contested = || {
                let reserved = self.blocked.iter().find(|it| it.is_reserved).map(|it| &it.claim);
                let preempts = wait.presses < Instant::NEVER && settings.scope == Scope::Any;
                let contest = self
                    .contest
                    .get_or_init(|| Contest::new(view, reserved, &snapshot.holds.waiting));
                // The claims behind the first in a list rest on its own.
                (is_first && !matches!(contest, Contest::NoRoom))
                    || contest.concerns(job, wait.earliest.max(view.now), preempts)
            };
            lowest.is_some_and(|it| it.level() < job.turn.place.level())
                || (any_held && is_contested())
                || (is_first && (!snapshot.plans.is_empty() || settings.has_delays_by_queue()))
        };
        (is_first || cx.slices().work() < MOST_WORK) && cx.read(is_of_use)
    }

    /// A job that is stuck behind another in its list starts no sooner than that one. None if there is no
    /// telling when that will be.
    fn earliest_start(&self, view: View, job: &Contender, reason: &Reason) -> Option<Instant> {
        let scheduler = &view.instance.scheduler;
        let is_in_its_way = |claim: &&Claim| {
            let binds_by_time = !scheduler.reserves_nodes()
                && *reason == Reason::Behind { job: Some(claim.owner.id()) };
            claim.owner.is_listed_before(job) && (!self.backfills(view, &job.list) || binds_by_time)
        };
        let is_known = |claim: &Claim| claim.room.is_some() || claim.reserved_from < Instant::NEVER;
        let mut ahead = self.blocked.iter().map(|it| &it.claim).filter(is_in_its_way);
        ahead
            .try_fold(Instant::EPOCH, |time, claim| is_known(claim).then_some(time.max(claim.from)))
    }

    pub fn is_too_deep(&self, view: View, list: &List) -> bool {
        let depth = view.instance.scheduler.queue_depth(list);
        self.blockages.get(list).is_some_and(|blockage| blockage.jobs >= depth)
    }

    pub fn are_at_full_depth(&self, view: View) -> bool {
        let mut queues = view.instance.cluster.jobs.pending().queues();
        queues.all(|queue| self.is_too_deep(view, &view.instance.scheduler.list_of(queue)))
    }

    pub fn blockers(&self) -> BTreeMap<List, JobId> {
        self.blockages.iter().map(|(list, it)| (list.clone(), it.first.job)).collect()
    }

    pub fn into_claims(self) -> impl Iterator<Item = Claim> {
        self.blocked.into_iter().map(|it| it.claim)
    }
}

fn presses_from(view: View, snapshot: &Snapshot, job: &Job, reason: &Reason) -> Instant {
    match *reason {
        Reason::NoRoom
        | Reason::Promised { .. }
        | Reason::TooSoon { .. }
        | Reason::Behind { .. } => snapshot.presses_from(view.instance, job),
        Reason::Patient { until, .. } => Instant::from_seconds(until),
        _ => Instant::NEVER,
    }
}

/// sched-backfill's reservation is only a time, and so is what Fluxion tells of an unmodelled job's.
fn binds_every_node(view: View, blocked: &Blocked, job: &Preemptor) -> bool {
    let Claim { owner, room, .. } = &blocked.claim;
    blocked.is_reserved
        && (room.is_none() || !view.instance.scheduler.reserves_nodes())
        && owner.list == job.list
        && owner.turn.place.is_listed_before(job.place)
}

/// Whether a job could still be running when a blocked one is due the same nodes.
fn is_outstayed(view: View, blocked: &Blocked, job: &Preemptor) -> bool {
    let (claim, contender) = (&blocked.claim, &job.contender);
    let binds =
        claim.room.is_some() && (blocked.is_reserved || contender.level < claim.owner.level);
    (binds_every_node(view, blocked, job) || (binds && !job.nodes.is_disjoint(&claim.owner.nodes)))
        && view.now > claim.open_until(contender, timing::imminent(&view.instance.settings))
}

/// Has a job take what a claim can spare, or else keep off its owner's nodes. Returns whether it can.
fn go_around(view: View, (at, blocked): (usize, &Blocked), passage: &mut Passage) -> bool {
    let (claim, job) = (&blocked.claim, &mut passage.job);
    let Some(room) = blocked.unplanned.as_ref().filter(|_| !binds_every_node(view, blocked, job))
    else {
        return false;
    };
    let is_whole = view.instance.scheduler.takes_whole_nodes(job.request.shape);
    if let Some(spare) = room.spare_beside(job.request.shape, &job.nodes, is_whole) {
        passage.spares.push((at, spare));
        passage.is_beside = true;
        return true;
    }
    // After a kill it is not held, so it must be unable to land there, or be kept off by the scheduler.
    let open = |rank| view.available.unoccupied(&view.instance.cluster, rank);
    let is_kept_off = blocked.is_reserved && claim.reserved_from <= claim.from;
    if !is_kept_off && view.could_land(job, claim.owner.nodes.ones(), open) {
        return false;
    }
    passage.kept_off = Some(claim.owner.id());
    Arc::make_mut(&mut job.nodes).difference_with(&claim.owner.nodes);
    job.nodes.count_ones(..) >= job.least_nodes()
}
