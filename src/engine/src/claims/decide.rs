// SPDX-License-Identifier: LGPL-3.0-only

//! Whether a job is let go, steered or held. docs/architecture.md gives the same rules, by number.

use super::{Claim, Contender, OpenTo, Room, Status, site};
use crate::model::request::Shape;
use crate::model::resources::NodeAmount;
use crate::model::time::{Duration, Instant};
use crate::reason::{Hold, HoldCause};
use crate::scheduler::SchedulerModel;
use crate::search::Site;
use crate::state::{Cluster, Ledger, Nodes};
use fixedbitset::FixedBitSet;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// It is in nobody's way, whenever it starts.
    Release,
    /// It is in nobody's way if it starts now. The scheduler keeps it off these ranks unaided.
    ReleaseNow(FixedBitSet),
    /// The same, if it is steered off these ranks. If it may not be steered, this is its hold.
    Avoid(FixedBitSet, Hold),
    Hold(Hold),
}

/// What is not in use.
#[derive(Clone, Debug, Default)]
pub struct Idle {
    /// The ranks that running jobs do not fill.
    pub ranks: Vec<usize>,
    pub running: Ledger,
    /// That, with what is in cleanup and what the jobs that have been let go will take.
    pub busy: Ledger,
}

impl Idle {
    pub fn new(cluster: &Cluster) -> Self {
        let (nodes, running) = (&cluster.nodes, cluster.ledger().clone());
        let ranks =
            nodes.usable().filter(|&rank| nodes.capacity(rank).cores > running.on(rank).cores);
        Self { ranks: ranks.collect(), running, busy: cluster.busy() }
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub now: Instant,
    /// A job that would be displaced within this long is not worth starting.
    pub imminent: Duration,
    pub scheduler: &'a dyn SchedulerModel,
    pub nodes: &'a Nodes,
    /// None unless a pass has found that the scheduler would try the job now.
    pub idle: Option<&'a Idle>,
}

/// What one claim asks of a job.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Demand {
    Nothing,
    /// It may start now. Later it could take the room, or it would block the owner meanwhile.
    StartNow,
    /// And leave the owner enough.
    LeaveRoom,
    Wait,
}

pub fn decide<'a>(
    job: &Contender,
    claims: impl IntoIterator<Item = &'a Claim>,
    view: &View,
) -> Decision {
    let (mut first, mut in_the_way) = (None, Vec::new());
    for claim in claims.into_iter().filter(|_| !job.is_expedited) {
        let demand = demand(job, claim, view);
        match demand {
            Demand::Nothing => continue,
            Demand::StartNow => {}
            Demand::LeaveRoom if view.idle.is_some() => in_the_way.push(claim),
            Demand::LeaveRoom | Demand::Wait => return Decision::Hold(hold(job, claim, demand)),
        }
        first.get_or_insert_with(|| hold(job, claim, demand));
    }
    let Some(first) = first else { return Decision::Release };
    // 0. No room now.
    if view.place(job, &FixedBitSet::new()).is_none() {
        return Decision::Hold(first);
    }
    // 3 and 4. Room to spare, or none of it can be taken now.
    let (mut avoid, mut steered_for) = (FixedBitSet::new(), None);
    // A claim that can spare some room has a choice of which, and so chooses after those that cannot.
    in_the_way.sort_by_key(|claim| claim.room.as_ref().map(Room::spare));
    for claim in in_the_way {
        let Some(room) = &claim.room else { continue };
        // A standby job is not worth the kill of another.
        let may_use_spare =
            !(job.is_standby() && room.spare_costs_kills && claim.from <= view.now + view.imminent);
        let mut ranks = room.ranks_to_avoid(job, &avoid, may_use_spare, view);
        if has_first_call(job, claim) {
            ranks.extend(
                view.landings(job).filter(|&rank| view.landing(&claim.owner, rank).is_some()),
            );
        }
        if ranks.is_clear() {
            continue;
        }
        let hold = hold(job, claim, Demand::LeaveRoom);
        avoid.union_with(&ranks);
        // 6. Otherwise hold.
        if view.place(job, &avoid).is_none() {
            return Decision::Hold(hold);
        }
        // 5. It fits elsewhere. The scheduler keeps it off a reservation of its own.
        if !(claim.is_reserved_against(job) && claim.reserved_from <= claim.from) {
            steered_for.get_or_insert(hold);
            // The rest of the room may come free before the job has started.
            avoid.extend(room.ranks.ones().filter(|&rank| view.landing(job, rank).is_none()));
        }
    }
    match steered_for {
        Some(hold) => Decision::Avoid(avoid, hold),
        None => Decision::ReleaseNow(avoid),
    }
}

/// Whether the scheduler's own reservations leave a job no room, wherever it has put them.
/// sched-backfill's is only a time, and binds every node.
pub fn is_reserved_out(job: &Contender, claims: &[Claim], view: &View) -> bool {
    let outstays =
        |it: &&Claim| it.is_reserved_against(job) && view.now + job.time_limit > it.reserved_from;
    claims.iter().filter(outstays).any(|claim| match &claim.room {
        _ if !view.scheduler.reserves_nodes() => true,
        Some(room) if claim.reserved_from <= claim.from => {
            view.place(job, &room.ranks_to_avoid(job, &FixedBitSet::new(), true, view)).is_none()
        }
        _ => false,
    })
}

/// A job is let go, off the ranks that it is to `avoid`. No other may use the same spare room.
pub fn charge(job: &Contender, avoid: &FixedBitSet, claims: &mut [Claim], view: &View) {
    for claim in claims {
        if demand(job, claim, view) == Demand::LeaveRoom
            && let Some(room) = &mut claim.room
        {
            room.charge(job, avoid, view);
        }
    }
}

fn demand(job: &Contender, claim: &Claim, view: &View) -> Demand {
    let (owner, scheduler) = (&claim.owner, view.scheduler);
    let competes = || !job.nodes.is_disjoint(&owner.nodes);
    if claim.open_to == OpenTo::JobsWithTimeLimits {
        let could_fill_it = job.time_limit == Duration::FOREVER && job.id() != owner.id();
        return if could_fill_it && competes() { Demand::Wait } else { Demand::Nothing };
    }
    let is_outranked = job.level < owner.level;
    if !(is_outranked || claim.binds_peers()) || job.turn <= owner.turn || job.id() == owner.id() {
        return Demand::Nothing;
    }
    if takes_allowance(job, claim) {
        return Demand::Wait;
    }

    // 1. Not in the way. A standby job is parked all the same, for the next normal job may be behind it.
    let (shares_list, backfills) = (job.list == owner.list, scheduler.backfills(&job.list));
    let is_listed_behind = owner.is_listed_before(job) && claim.status != Status::Held;
    let goes_first_anyway = || {
        owner.is_no_larger_than(job, scheduler)
            || claim.room.as_ref().is_some_and(|room| room.is_freed_at_once)
    };
    if is_listed_behind
        && !job.is_standby()
        && (!backfills || (!is_outranked && goes_first_anyway()))
    {
        return Demand::Nothing;
    }
    if !competes() {
        let would_block = job.is_listed_before(owner) && !(backfills && scheduler.reserves_nodes());
        let must_fit = would_block || (shares_list && is_outranked);
        return if must_fit { Demand::StartNow } else { Demand::Nothing };
    }
    if !is_outranked && !shares_list && claim.open_to == OpenTo::Peers {
        return Demand::Nothing;
    }
    // Where it will land is unknown, but will not be for long.
    if is_outranked && claim.status == Status::Starting {
        return Demand::Wait;
    }

    // 2. Gone in time.
    let could_use =
        |ranks: &FixedBitSet| job.nodes.intersection(ranks).any(|it| owner.nodes.contains(it));
    if claim.room.as_ref().is_some_and(|room| could_use(&room.ranks) || has_first_call(job, claim))
        && view.now > claim.open_until(job, view.imminent)
    {
        Demand::LeaveRoom
    } else if is_outranked || (shares_list && !is_listed_behind) {
        Demand::StartNow
    } else {
        Demand::Nothing
    }
}

/// Whether the owner is to start on whichever room comes back first, though the
/// scheduler may come to the job before it.
fn has_first_call(job: &Contender, claim: &Claim) -> bool {
    let passes_held = claim.status == Status::Held && job.list == claim.owner.list;
    claim.is_due && (job.level < claim.owner.level || passes_held)
}

fn takes_allowance(job: &Contender, claim: &Claim) -> bool {
    claim.needs_allowance
        && job.association == claim.owner.association
        && (job.is_standby() || claim.open_to == OpenTo::Nobody)
}

fn hold(job: &Contender, claim: &Claim, demand: Demand) -> Hold {
    let cause = match claim.open_to {
        OpenTo::JobsWithTimeLimits => HoldCause::Steering,
        _ if takes_allowance(job, claim) => HoldCause::Allowance,
        OpenTo::Nobody => HoldCause::Preempted,
        _ if demand > Demand::StartNow => {
            HoldCause::WouldDelay { from: claim.from.finite_seconds() }
        }
        _ if job.level == claim.owner.level && claim.status == Status::Held => HoldCause::Behind,
        _ => HoldCause::NoRoom,
    };
    Hold { job: Some(claim.owner.id()), cause }
}

impl View<'_> {
    /// A node as the job sees it, if it could start there now or once a cleanup is over. An
    /// unmodelled job may take all of it.
    pub(super) fn landing(&self, job: &Contender, rank: usize) -> Option<Site> {
        let capacity = self.nodes.capacity(rank);
        let open = capacity - self.idle?.running.on(rank);
        let shape =
            job.request.as_ref().map_or(Shape::Slots { count: 1, each: open }, |it| it.shape);
        let site = site(shape, self.scheduler.whole_nodes(), rank, capacity, open)?;
        (job.nodes.contains(rank) && open.cores > 0 && site.steps(open) > 0).then_some(site)
    }

    pub(super) fn landings(&self, job: &Contender) -> impl Iterator<Item = usize> {
        let ranks = self.idle.into_iter().flat_map(|idle| &idle.ranks);
        ranks.copied().filter(|&rank| self.landing(job, rank).is_some())
    }

    /// Where a job could start now, off the ranks that it is to `avoid`. An unmodelled job is offered any
    /// idle core, and the scheduler has the last word.
    pub fn place(&self, job: &Contender, avoid: &FixedBitSet) -> Option<Vec<NodeAmount>> {
        let (idle, shape) =
            (self.idle?, job.request.as_ref().map_or(Shape::ONE_CORE, |it| it.shape));
        let (mut missing, mut placement) = (u64::from(shape.count()), Vec::new());
        for &rank in idle.ranks.iter().filter(|&&it| job.nodes.contains(it) && !avoid.contains(it))
        {
            let capacity = self.nodes.capacity(rank);
            let free = capacity - idle.busy.on(rank);
            let Some(site) = site(shape, self.scheduler.whole_nodes(), rank, capacity, free) else {
                continue;
            };
            let steps = u64::from(site.steps(free)).min(missing.div_ceil(site.worth));
            if steps > 0 {
                placement
                    .push(NodeAmount { rank: rank as u32, amount: site.step.times(steps as u32) });
                missing = missing.saturating_sub(steps * site.worth);
            }
            if missing == 0 {
                return Some(placement);
            }
        }
        None
    }
}
