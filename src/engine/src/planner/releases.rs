// SPDX-License-Identifier: LGPL-3.0-only

//! Which jobs may start now. It goes through the waiting jobs in turn, as the scheduler will, and
//! has [`decide`] judge each by the claims ahead. One that is let go counts as placed for the next.

use super::context::Context;
use super::gaps::{self, Gap};
use super::steering::Steerer;
use super::{Detour, Snapshot, Steering, Verdicts};
use crate::claims::{self, Claim, Contender, Decision, Idle, OpenTo, Status, decide};
use crate::model::resources::{self, NodeAmount};
use crate::model::time::{Duration, Instant};
use crate::policy::timing;
use crate::reason::{Hold, HoldCause};
use crate::scheduler::List;
use crate::state::Place;
use fixedbitset::FixedBitSet;
use std::collections::BTreeMap;

/// Just past a moment at which a decision changes.
const MOMENT: Duration = Duration::from_seconds(0.01);

/// What became of a job.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Starts,
    /// It has room, and is held so as not to delay another.
    Withheld,
    /// The scheduler would not start it, or did not.
    Refused,
    HasNoRoom,
}

pub struct Releases<'a> {
    cx: &'a Context,
    snapshot: &'a Snapshot,
    verdicts: Verdicts,
    idle: Idle,
    /// The same, before any job was counted as placed.
    untouched: Idle,
    steerer: Steerer<'a>,
    /// The job past which the scheduler will not look, in each first-come list.
    heads: BTreeMap<List, Place>,
    /// The nodes on which held jobs fit, and the cores that they ask for.
    withheld: (FixedBitSet, u64),
    /// The table's count of stops, when `idle` was taken.
    stops: u64,
}

impl<'a> Releases<'a> {
    pub async fn new(cx: &'a Context, snapshot: &'a Snapshot) -> Self {
        let (idle, stops) = cx
            .over_nodes(|view| {
                (Idle::new(&view.instance.cluster), view.instance.cluster.jobs.stops())
            })
            .await;
        Self {
            cx,
            snapshot,
            verdicts: Verdicts::default(),
            untouched: idle.clone(),
            idle,
            steerer: Steerer::new(&snapshot.holds, &snapshot.pending_limits),
            heads: BTreeMap::new(),
            withheld: Default::default(),
            stops,
        }
    }

    pub fn is_full(&self) -> bool {
        self.idle.ranks.is_empty()
    }

    pub fn claims(&self) -> &[Claim] {
        &self.verdicts.claims
    }

    pub fn holds_any(&self) -> bool {
        !self.verdicts.holds.is_empty()
    }

    /// Whether a first-come list is blocked at this place, or before it.
    pub fn is_stuck_in_list(&self, list: &List, place: Place) -> bool {
        self.heads.get(list).is_some_and(|&head| !place.is_listed_before(head))
    }

    /// Judges a claim's owner, and then has the claim bind the jobs behind it.
    pub async fn add_claim(&mut self, mut claim: Claim) {
        if claim.status != Status::Held {
            let outcome = self.judge(&claim.owner).await;
            claim.status = match outcome {
                _ if self.verdicts.holds.contains_key(&claim.owner.id()) => Status::Held,
                Outcome::Starts => Status::Starting,
                _ => Status::Blocked,
            };
            // It may have room and still be unable to start before the job that it is held for.
            if let Some(&Hold { cause: HoldCause::WouldDelay { from }, .. }) =
                self.verdicts.holds.get(&claim.owner.id())
                && outcome == Outcome::Withheld
            {
                claim.from = claim.from.max(from.map_or(Instant::NEVER, Instant::from_seconds));
            }
            // The jobs ahead may land elsewhere than they are counted, and leave it room after all.
            if outcome == Outcome::HasNoRoom
                && !self.verdicts.trials.is_empty()
                && self.had_room(&claim.owner)
            {
                claim.from = self.cx.now;
                claim.room.get_or_insert_default();
            }
            claim.is_due =
                claim.room.is_some() && claim.from <= self.cx.now && outcome != Outcome::Refused;
        }
        self.keep(claim);
    }

    fn had_room(&self, job: &Contender) -> bool {
        let place = |view: claims::View| view.place(job, &FixedBitSet::new()).is_some();
        self.cx.read(|view| place(view.instance.claims_view(view.now, Some(&self.untouched))))
    }

    pub fn keep(&mut self, mut claim: Claim) {
        if let Some(room) = &mut claim.room {
            room.keep_only(|rank| self.idle.ranks.binary_search(&rank).is_ok());
            // Jobs that the last pass let go may have started since the room was worked out.
            self.cx.read(|view| {
                let let_go =
                    view.instance.cluster.jobs.running_among(&self.snapshot.holds.on_trial);
                let_go.for_each(|(_, job)| room.take(&job.shares));
            });
        }
        self.verdicts.claims.push(claim);
    }

    /// Lets a job go that can never have room, for only the scheduler can reject it.
    pub fn leave_to_scheduler(&mut self, job: &Contender) {
        self.verdicts.trials.insert(job.id(), None);
    }

    pub async fn judge(&mut self, job: &Contender) -> Outcome {
        self.cx.slices().spend(4 + self.idle.ranks.len() + self.claims().len() / 4).await;
        let (id, holds, anywhere) = (job.id(), &self.snapshot.holds, FixedBitSet::new());
        let has_room = self.look(true, |view| view.place(job, &anywhere)).is_some();
        let is_resting = holds.resting.contains(&id);
        let is_next = has_room && !self.is_stuck_in_list(&job.list, job.turn.place);
        if is_next
            && !is_resting
            && let Some(outcome) = self.cut_to_fit(job)
        {
            return outcome;
        }
        let fits =
            is_next && !self.look(true, |view| claims::is_reserved_out(job, self.claims(), view));
        let waits = if has_room { Outcome::Refused } else { Outcome::HasNoRoom };
        let claims = self.claims().iter().chain(&holds.waiting);
        let outcome = match self.look(fits && !is_resting, |view| decide(job, claims, view)) {
            Decision::Hold(hold) if fits && !is_resting => self.withhold_for(job, hold),
            Decision::Hold(hold) => {
                self.verdicts.holds.insert(id, hold);
                waits
            }
            Decision::Release if !fits => {
                // A standby job stays parked.
                if !job.is_standby() {
                    self.note_loose(job);
                }
                waits
            }
            Decision::Release => self.let_go(job, &anywhere, None),
            Decision::ReleaseNow(avoid) => self.let_go(job, &avoid, None),
            Decision::Avoid(avoid, hold) => self.steer(job, &avoid, hold),
        };
        let is_first_come = self.cx.read(|view| !view.instance.scheduler.backfills(&job.list));
        if is_first_come
            && matches!(outcome, Outcome::HasNoRoom | Outcome::Refused)
            && !self.is_stuck_in_list(&job.list, job.turn.place)
        {
            self.heads.insert(job.list.clone(), job.turn.place);
        }
        outcome
    }

    /// Lets a job go with a shorter time limit, if it asks for that and needs it.
    fn cut_to_fit(&mut self, job: &Contender) -> Option<Outcome> {
        let least = self.cx.read(|view| {
            let (settings, jobs) = (&view.instance.settings, &view.instance.cluster.jobs);
            timing::least_limit(settings, jobs.ranking(), jobs.get(job.id())?)
        })?;
        let claims = [&self.verdicts.claims[..], &self.snapshot.holds.waiting];
        let present = self.steerer.present_cut(job.id());
        let is_new = present.is_none();
        let Gap { limit, owner } =
            present.or_else(|| self.look(true, |view| gaps::find(job, least, claims, view)))?;
        let job = Contender { time_limit: limit, ..job.clone() };
        let avoid = match self.look(true, |view| gaps::judge(&job, claims, view)).ok()? {
            Decision::ReleaseNow(avoid) => avoid,
            _ => FixedBitSet::new(),
        };
        let is_safe = !is_new || self.cx.read(|view| self.steerer.cut(view.instance, &job, owner));
        let steering = Steering { detour: Detour::Cut(limit), owner };
        is_safe.then(|| self.let_go(&job, &avoid, Some(steering)))
    }

    fn withhold_for(&mut self, job: &Contender, hold: Hold) -> Outcome {
        self.verdicts.holds.insert(job.id(), hold);
        self.withheld.0.union_with(&job.nodes);
        self.withheld.1 += self.cores_of(job);
        Outcome::Withheld
    }

    /// For the jobs that were passed over as being like one that is withheld.
    pub fn withhold_more(&mut self, job: &Contender, count: u64) {
        self.withheld.1 += count * self.cores_of(job);
    }

    fn cores_of(&self, job: &Contender) -> u64 {
        let placement = self.look(true, |view| view.place(job, &FixedBitSet::new()));
        placement.map_or(0, |it| resources::total(&it).cores.into())
    }

    fn steer(&mut self, job: &Contender, avoid: &FixedBitSet, hold: Hold) -> Outcome {
        let (owner, idle) = (hold.job.unwrap_or(job.id()), &self.idle);
        let steered = self.cx.read(|view| {
            let (instance, judge) =
                (view.instance, view.instance.claims_view(view.now, Some(idle)));
            let fits_on = |nodes: FixedBitSet| {
                let job = Contender { nodes: nodes.into(), ..job.clone() };
                judge.place(&job, &FixedBitSet::new()).is_some()
            };
            let steering = self.steerer.steer(instance, job, (avoid, owner), fits_on)?;
            let Detour::Avoid(ranks) = &steering.detour else { return None };
            let guarded = instance.scheduler.rejects_jobs_on_filled_nodes();
            let guarded = guarded.then(|| self.steerer.safe_nodes(instance, job, ranks));
            Some((guarded, FixedBitSet::from_iter(ranks.iter().map(|it| it as usize)), steering))
        });
        let Some((guarded, avoid, steering)) = steered else { return self.withhold_for(job, hold) };
        if let Some(nodes) = guarded {
            let claim = Claim::new(Contender { nodes: nodes.into(), ..job.clone() });
            self.verdicts.claims.push(Claim { open_to: OpenTo::JobsWithTimeLimits, ..claim });
        }
        self.let_go(job, &avoid, Some(steering))
    }

    fn let_go(
        &mut self,
        job: &Contender,
        avoid: &FixedBitSet,
        steering: Option<Steering>,
    ) -> Outcome {
        let (claims, idle) = (&mut self.verdicts.claims, &self.idle);
        let placement: Option<Vec<NodeAmount>> = self.cx.read(|view| {
            let view = view.instance.claims_view(view.now, Some(idle));
            claims::charge(job, avoid, claims, &view);
            view.place(job, avoid)
        });
        self.verdicts.trials.insert(job.id(), steering);
        self.note_loose(job);
        if self.snapshot.holds.refused.contains(&job.id()) {
            return Outcome::Refused;
        }
        self.idle.busy.add(&placement.unwrap_or_default());
        Outcome::Starts
    }

    /// A job that the scheduler can see may start at any time, so it is judged again when it would no
    /// longer be gone in time.
    fn note_loose(&mut self, job: &Contender) {
        self.steerer.note_let_go(job);
        let imminent = self.look(false, |view| view.imminent);
        for claim in
            self.claims().iter().filter(|it| it.binds_peers() || job.level < it.owner.level)
        {
            let until = claim.open_until(job, imminent);
            // A claim that begins one time limit from now moves on as fast as time does.
            if until > self.cx.now + MOMENT {
                self.cx.wake_by(until + MOMENT);
            }
        }
    }

    fn look<T>(&self, sees_idle: bool, look: impl FnOnce(&claims::View) -> T) -> T {
        let idle = sees_idle.then_some(&self.idle);
        self.cx.read(|view| look(&view.instance.claims_view(view.now, idle)))
    }

    pub fn finish(mut self) -> Verdicts {
        let (nodes, asked) = &self.withheld;
        let (idle, is_stale) = self.cx.read(|view| {
            let cluster = &view.instance.cluster;
            let idle =
                |rank| u64::from((cluster.nodes.capacity(rank) - self.idle.busy.on(rank)).cores);
            (nodes.ones().map(idle).sum::<u64>(), cluster.jobs.stops() != self.stops)
        });
        // What a job has left since may be claimed, and the jobs that were let go could land on it.
        if is_stale && !self.claims().is_empty() {
            self.verdicts.trials.clear();
        }
        Verdicts {
            withheld_cores: idle.min(*asked),
            wants_limits: self.steerer.wants_limits,
            ..self.verdicts
        }
    }
}
