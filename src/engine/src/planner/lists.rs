// SPDX-License-Identifier: LGPL-3.0-only

//! The jobs that a pass could not serve, and what they mean for those behind them in each list.

use super::context::Context;
use super::reservations::{Passage, Reservation, Reservations};
use super::{Claim, Preemptor, Protection, Snapshot, View};
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::policy::timing;
use crate::reason::Reason;
use crate::scheduler::List;
use crate::state::{Job, JobSet, Place};
use std::collections::BTreeMap;

/// Of the blocked jobs that cannot be reserved.
const MOST_UNCOUNTED: usize = 256;

/// How far one list is blocked.
struct Blockage {
    first: Place,
    /// Jobs of its level whose delays are shorter than this may pass.
    yields_below: Duration,
    /// Those that count against the scheduler's depth.
    jobs: usize,
    /// The first only has to wait for `kill-after`.
    is_ripening: bool,
    /// One of them is, and no hold could keep it from what is freed behind it.
    is_expedited: bool,
}

#[derive(Default)]
pub struct Lists {
    reservations: Reservations,
    /// Reservations of first-come lists, which the scheduler keeps by passing nobody.
    heads_of_line: Vec<Reservation>,
    blockages: BTreeMap<List, Blockage>,
    heads: BTreeMap<List, Place>,
    /// Jobs that cannot start yet, each with the count of reservations ahead of it.
    waiting: Vec<(Preemptor, usize)>,
    claims: Vec<Claim>,
    /// Jobs that have passed others that yield to them.
    jumpers: JobSet,
}

impl Lists {
    pub fn note_head(&mut self, list: &List, job: &Job) {
        self.heads.entry(list.clone()).or_insert(job.place());
    }

    pub fn backfills(&self, view: View, list: &List) -> bool {
        view.instance.scheduler.backfills(list)
            && !self.blockages.get(list).is_some_and(|it| it.is_expedited)
    }

    /// Lets a job past the blocked ones, or gives the one that it may not pass, and whether that
    /// only has to wait for `kill-after`.
    pub fn pass(&self, view: View, job: &Preemptor) -> Result<Passage, (JobId, bool)> {
        if let Some(claim) = self.claims.iter().find(|it| !it.has_room && binds(it, view.now, job))
        {
            return Err((claim.job(), claim.is_ripening));
        }
        let blockage = self.blockages.get(&job.list).filter(|_| !self.backfills(view, &job.list));
        let yields =
            |it: &Blockage| job.place.level() == it.first.level() && job.delay < it.yields_below;
        if let Some(it) = blockage.filter(|it| !yields(it)) {
            return Err((it.first.job, it.is_ripening));
        }
        let mut passage =
            self.reservations.pass(view, job, |_| true).map_err(|it| (it.job(), it.is_ripening))?;
        passage.jumps |= blockage.is_some();
        Ok(passage)
    }

    pub fn charge(&mut self, passage: &Passage) {
        self.reservations.charge(passage);
        self.jumpers.extend(passage.jumps.then_some(passage.job.id()));
    }

    /// A job that has been served will have its room by `begins`.
    pub fn claim_room(&mut self, view: View, job: &Preemptor, begins: Instant, has_room: bool) {
        let passes_peers = has_room && self.jumpers.contains(&job.id());
        if job.place.has_priority() && (passes_peers || has_lower_tiers(view, job)) {
            let mut claim = Claim::new(job, begins);
            (claim.has_room, claim.passes_peers) = (has_room, passes_peers);
            if !self.claims.iter_mut().any(|it| it.absorb(&claim)) {
                self.claims.push(claim);
            }
        }
    }

    /// Room that a job fits on is for a lower tier, however briefly, only once the scheduler has
    /// passed that job over.
    pub async fn claim_if_untried(
        &mut self,
        cx: &Context,
        snapshot: &Snapshot,
        job: &Preemptor,
        is_held: bool,
    ) {
        if !cx.read(|view| has_lower_tiers(view, job))
            || !cx.over_nodes(|view| view.fits_without(job, &[])).await
        {
            return;
        }
        let is_idle = |view: View| view.fits_beside(job, &view.instance.cluster.busy());
        if is_held || snapshot.held.contains(&job.id()) || !cx.over_nodes(is_idle).await {
            let mut claim = Claim::new(job, Instant::EPOCH);
            claim.is_in_list = !is_held;
            self.claims.push(claim);
        }
    }

    pub fn is_claimed_against(&self, now: Instant, job: &Preemptor) -> bool {
        self.claims.iter().any(|it| binds(it, now, job))
    }

    /// Returns the claim of a blocked job, if it needs one of its own.
    fn claim_for(&mut self, view: View, job: &Preemptor, reason: &Reason) -> Option<Claim> {
        let is_worthwhile =
            !matches!(reason, Reason::NotStarting { .. }) && has_lower_tiers(view, job);
        let claim = is_worthwhile.then(|| Claim::new(job, Instant::EPOCH))?;
        let is_new = !self.claims.iter_mut().any(|it| it.absorb(&claim));
        (is_new && view.could_ever_fit(job)).then_some(claim)
    }

    pub async fn block(
        &mut self,
        cx: &Context,
        snapshot: &Snapshot,
        job: &Job,
        preemptor: Option<Preemptor>,
        reason: &Reason,
    ) {
        let list = cx.read(|view| view.instance.list_of(job));
        let is_first = !self.blockages.contains_key(&list);
        let depth = cx.read(|view| view.instance.scheduler.reservation_depth(&list));
        let may_reserve = self.reservations.count_in(&list) < depth;
        let claim =
            preemptor.as_ref().and_then(|it| cx.read(|view| self.claim_for(view, it, reason)));
        let is_of_use = snapshot.has_parked
            || !snapshot.plans.is_empty()
            || cx.read(|view| view.instance.settings.has_delays_by_queue());
        let presses = match reason {
            Reason::NoRoom
            | Reason::Promised { .. }
            | Reason::TooSoon { .. }
            | Reason::Behind { .. } => cx.read(|view| snapshot.presses_from(view.instance, job)),
            Reason::Patient { until, .. } => Instant::from_seconds(*until),
            _ => Instant::NEVER,
        };
        let mut reservation = match &preemptor {
            _ if !(may_reserve || (is_first && is_of_use) || claim.is_some()) => None,
            None => cx.read(|view| Reservation::unmodelled(view, job)),
            Some(it) => Reservation::reckon(cx, it, presses).await,
        };
        let is_ripening = reservation.as_ref().is_some_and(|it| it.is_ripening);
        // One user's cap, or one queue's long delay, must not keep the others' jobs from preempting.
        let yields_below = match (reason, &preemptor) {
            (Reason::UserKillCap { .. }, _) => Duration::FOREVER,
            (Reason::TooSoon { .. } | Reason::Patient { .. }, Some(it))
                if is_ripening || !is_first =>
            {
                it.delay
            }
            (Reason::Behind { .. }, Some(it)) if is_ripening => it.delay,
            _ => Duration::ZERO,
        };
        reservation.iter_mut().for_each(|it| it.yields_below = yields_below);
        self.claims.extend(claim.map(|mut claim| {
            claim.begins = reservation.as_ref().map_or(Instant::EPOCH, |it| it.begins);
            claim.is_ripening = is_ripening;
            claim
        }));
        self.waiting.extend(preemptor.map(|job| (job, self.reservations.len())));
        let first = Blockage {
            first: job.place(),
            yields_below,
            jobs: 0,
            is_ripening,
            is_expedited: false,
        };
        let blockage = self.blockages.entry(list).or_insert(first);
        blockage.is_expedited |= job.expedited;
        if job.expedited {
            blockage.yields_below = Duration::ZERO;
        } else if !matches!(reason, Reason::Behind { .. }) {
            blockage.yields_below = blockage.yields_below.min(yields_below);
        }
        // Fluxion looks past a job that it cannot reserve. So that a pass ends, few go uncounted.
        blockage.jobs += usize::from(
            !may_reserve || reservation.is_some() || self.waiting.len() > MOST_UNCOUNTED,
        );
        match reservation {
            Some(reservation) if may_reserve => self.reservations.push(reservation),
            reservation => self.heads_of_line.extend(reservation),
        }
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

    /// Adds the hidden reservations, and says which of the blocked jobs would delay any.
    pub async fn protect(
        &mut self,
        cx: &Context,
        snapshot: &Snapshot,
        protection: &mut Protection,
    ) {
        let waiting = std::mem::take(&mut self.waiting);
        for (job, ahead) in &waiting {
            cx.slices().spend(4 + protection.reservations.len()).await;
            let is_threat = cx.read(|view| {
                protection.reservations.iter().any(|it| it.is_threatened_by(view, job))
            });
            let would_delay = is_threat
                || self.is_claimed_against(cx.now, job)
                || !self.reservations.tolerate(cx, job, *ahead);
            protection.would_delay.insert(job.id(), would_delay);
            self.claim_if_untried(cx, snapshot, job, would_delay).await;
        }
        self.waiting = waiting;
        protection.reservations.extend(self.reservations.hidden().cloned());
        protection.claims = std::mem::take(&mut self.claims);
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Preemptor> {
        self.waiting.iter().map(|it| &it.0)
    }

    /// The blocked jobs that only a hold of ours may be keeping from starting.
    pub fn held(&self, protection: &Protection) -> Vec<Preemptor> {
        let is_held = |job: &&Preemptor| protection.would_delay.get(&job.id()) == Some(&true);
        self.waiting().filter(is_held).cloned().collect()
    }

    /// What binds standby jobs, and the first normal job of each list.
    pub fn for_standby(mut self, view: View) -> (Reservations, BTreeMap<List, Place>) {
        let horizon = view.now + timing::imminent(&view.instance.settings);
        let imminent =
            self.heads_of_line.into_iter().filter(|it| it.is_ripening || it.begins <= horizon);
        imminent.for_each(|it| self.reservations.push_for_standby(it));
        (self.reservations, self.heads)
    }
}

fn binds(claim: &Claim, now: Instant, job: &Preemptor) -> bool {
    claim.binds(now, &job.facts, job.place, &job.list, Some(&job.nodes))
}

/// Whether any job that is not standby lies below this one, or is likely to arrive.
fn has_lower_tiers(View { instance, .. }: View, job: &Preemptor) -> bool {
    let jobs = &instance.cluster.jobs;
    let lowest = || jobs.pending().normal().last().map_or(0, |place| place.level().min(0));
    jobs.ranking().has_tiers() && job.place.level() > lowest()
}
