// SPDX-License-Identifier: LGPL-3.0-only

//! When the jobs that cannot start yet will, and who may go ahead of them meanwhile.
//!
//! The scheduler reckons with time limits alone. Here a job that may be displaced ends when its
//! promise does, so a reservation can be earlier than the scheduler knows.

use super::context::Context;
use super::{Choice, Preemptor, View};
use crate::job::JobFacts;
use crate::model::class::Precedence;
use crate::model::job_id::JobId;
use crate::model::request::Shape;
use crate::model::resources::{self, NodeAmount};
use crate::model::time::{Duration, Instant};
use crate::scheduler::{List, SchedulerModel};
use crate::state::{Job, NodeSet, Place, Running};
use fixedbitset::FixedBitSet;
use std::sync::Arc;

/// Fluxion counts in whole seconds.
const ROUNDING: Duration = Duration::from_seconds(2.0);

#[derive(Clone, Debug)]
pub struct Reservation {
    pub place: Place,
    pub list: List,
    pub begins: Instant,
    /// The scheduler's own is later, so only holds can keep it.
    pub is_hidden: bool,
    /// Only `kill-after` or patience keeps its job waiting.
    pub is_ripening: bool,
    /// The scheduler can see its job.
    pub is_in_list: bool,
    /// Jobs of its level whose delays are shorter than this may pass it.
    pub yields_below: Duration,
    /// None if it displaces nothing.
    rank: Option<Precedence>,
    /// None if the job is unmodelled.
    wants: Option<(Shape, NodeSet)>,
    /// Nodes that the job can do without when it begins.
    spare: u64,
}

impl Reservation {
    /// For a job whose victims are chosen. Any node that it loses costs it another grace.
    pub fn planned(job: &Preemptor, begins: Instant) -> Self {
        Self {
            place: job.place,
            list: job.list.clone(),
            begins,
            is_hidden: true,
            is_ripening: false,
            is_in_list: true,
            yields_below: Duration::ZERO,
            rank: Some(job.precedence),
            wants: Some((job.request.shape, job.nodes.clone())),
            spare: 0,
        }
    }

    /// By the scheduler's word. None if it has reserved nothing for the job.
    pub fn unmodelled(view: View, job: &Job) -> Option<Self> {
        Some(Self {
            place: job.place(),
            list: view.instance.list_of(job),
            begins: estimate(view, job.facts.id)?,
            is_hidden: false,
            is_ripening: false,
            is_in_list: true,
            yields_below: Duration::ZERO,
            rank: None,
            wants: None,
            spare: 0,
        })
    }

    /// None if the job cannot be reserved: it needs a node that is down, or the end of a job that
    /// has no time limit. It displaces others from `presses` on, which may be never.
    pub async fn reckon(cx: &Context, job: &Preemptor, presses: Instant) -> Option<Self> {
        let outlook = async |rank, leaves: &dyn Fn(&Running) -> Instant| {
            let mut returns = cx.returns(job, |_, _, running| leaves(running)).await;
            cx.read(|view| returns.add_planned(view, rank));
            returns.outlook()
        };
        let by_limits = outlook(None, &|job| job.expires).await;
        let mut by_promises = None;
        if presses < Instant::NEVER {
            let reach = cx.reach(job).await;
            let leaves = |job: &Running| match reach.includes(job) {
                true => job.expires.min(job.promise_ends_after(cx.now)),
                false => job.expires,
            };
            by_promises = outlook(Some(job.precedence), &leaves).await;
        }
        let is_ripening = by_promises.is_some_and(|(fits, _)| fits <= cx.now) && presses > cx.now;
        let hidden = by_promises.map(|(fits, spare)| (fits.max(presses), spare));
        let hidden =
            hidden.filter(|(begins, _)| by_limits.is_none_or(|(known, _)| *begins < known));
        let (mut begins, mut spare) = hidden.or(by_limits)?;
        // Fluxion ignores the extension of a time limit, and keeps its reservation at the old end.
        if let Some(told) = cx
            .read(|view| estimate(view, job.id()))
            .filter(|&told| told + ROUNDING < begins && told > cx.now)
        {
            (begins, spare) = (told, 0);
        }
        let rank = (presses < Instant::NEVER).then_some(job.precedence);
        Some(Self {
            is_hidden: hidden.is_some(),
            is_ripening,
            rank,
            spare,
            ..Self::planned(job, begins)
        })
    }

    pub fn job(&self) -> JobId {
        self.place.job
    }

    /// How long a job would be in its way. One that it may displace is so until its promise ends.
    fn stay(&self, (job, rank): (&JobFacts, Precedence)) -> Duration {
        let promise = job.promise().ends(Instant::EPOCH).since(Instant::EPOCH);
        let is_seen_through = self.is_hidden
            && self.rank.is_some_and(|own| own.may_displace(rank))
            && promise > Duration::ZERO;
        job.time_limit().min(if is_seen_through { promise } else { Duration::FOREVER })
    }

    /// Whether a job that started now on some of `nodes` could outstay it. None is any nodes.
    pub fn is_outstayed_by(
        &self,
        now: Instant,
        job: (&JobFacts, Precedence),
        list: &List,
        nodes: Option<&FixedBitSet>,
    ) -> bool {
        let competes = match (&self.wants, nodes) {
            (Some((_, own)), Some(nodes)) => !own.is_disjoint(nodes),
            (Some(_), None) => true,
            (None, _) => self.list == *list,
        };
        competes && now + self.stay(job) > self.begins
    }

    /// Whether the scheduler would start its own job wherever it could start this one behind it.
    pub fn has_first_pick_over(
        &self,
        shape: Shape,
        list: &List,
        nodes: &FixedBitSet,
        scheduler: &dyn SchedulerModel,
    ) -> bool {
        let Some((own, own_nodes)) =
            self.wants.as_ref().filter(|_| self.is_in_list && self.list == *list)
        else {
            return false;
        };
        let is_whole = |shape| scheduler.takes_whole_nodes(shape);
        let is_no_smaller = match (*own, shape) {
            (Shape::Nodes { .. }, Shape::Slots { .. }) if own.count() > 1 => false,
            (Shape::Slots { count: 1, each }, _) => shape.each().covers(each),
            _ => {
                shape.count() >= own.count()
                    && shape.each().covers(own.each())
                    && (is_whole(shape) || !is_whole(*own))
            }
        };
        is_no_smaller && nodes.is_subset(own_nodes)
    }

    /// Whether a job behind its own could outstay it on room that its own could not yet start on.
    pub fn is_threatened_by(&self, view: View, job: &Preemptor) -> bool {
        self.place < job.place
            && self.is_outstayed_by(
                view.now,
                (&job.facts, job.precedence),
                &job.list,
                Some(&job.nodes),
            )
            && !self.has_first_pick_over(
                job.request.shape,
                &job.list,
                &job.nodes,
                &*view.instance.scheduler,
            )
    }

    /// Whether the scheduler could put a job that has room on its nodes, and leave it no others in
    /// exchange.
    pub fn is_exposed_to(&self, view: View, job: &Preemptor, choice: &Choice) -> bool {
        let (Some((shape, own)), cluster) = (&self.wants, &view.instance.cluster) else {
            return false;
        };
        let planned = view.available.choices().find(|it| it.0 == self.job());
        let spoken_for = || planned.into_iter().flat_map(|it| resources::ranks(&it.1.placement));
        let will_do = |&NodeAmount { rank, amount }: &NodeAmount| {
            let (rank, whole) = (rank as usize, cluster.nodes.capacity(rank as usize));
            let idle = whole - cluster.ledger().on(rank);
            let is_whole = view.instance.scheduler.takes_whole_nodes(*shape);
            let is_another = matches!(shape, Shape::Slots { .. })
                || amount == whole
                || spoken_for().all(|it| it != rank);
            own.contains(rank)
                && is_another
                && idle.covers(amount)
                && idle.covers(if is_whole { whole } else { shape.each() })
        };
        let open = |rank| view.available.unoccupied(cluster, rank);
        !choice.placement.iter().all(will_do) && view.could_land(job, spoken_for(), open)
    }

    /// The most of its nodes that a job could take.
    fn loss_to(&self, job: &Preemptor) -> u64 {
        let shared =
            self.wants.as_ref().map_or(usize::MAX, |(_, own)| own.intersection_count(&job.nodes));
        u64::from(job.request.shape.count()).min(shared as u64)
    }
}

/// `sched.t_estimate`, if the scheduler was asked for it.
fn estimate(view: View, id: JobId) -> Option<Instant> {
    let mut estimates = view.instance.cluster.scheduler_details.estimates.iter();
    estimates.find(|it| it.0 == id).map(|it| Instant::from_seconds(it.1))
}

/// How a job gets past the reservations ahead of it.
pub struct Passage {
    /// With only the nodes that it may use.
    pub job: Preemptor,
    /// It needs nodes that a reservation can spare. Whether the scheduler agrees is unknown.
    pub is_beside: bool,
    /// It passes a job that yields to it, and that the scheduler would not let it pass.
    pub jumps: bool,
    /// The job whose nodes it must keep off.
    pub kept_off: Option<JobId>,
    losses: Vec<(usize, u64)>,
}

/// In the order in which they were made.
#[derive(Default)]
pub struct Reservations(Vec<Reservation>);

impl Reservations {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn count_in(&self, list: &List) -> usize {
        self.0.iter().filter(|it| it.list == *list).count()
    }

    /// Only a list's first is reckoned exactly. The others come no earlier, and spare nothing.
    pub fn push(&mut self, mut new: Reservation) {
        if let Some(last) = self.0.iter().rfind(|it| it.list == new.list) {
            (new.begins, new.spare, new.is_hidden) = (new.begins.max(last.begins), 0, false);
        }
        self.0.push(new);
    }

    /// One that binds only standby jobs, whatever the list's others.
    pub fn push_for_standby(&mut self, new: Reservation) {
        self.0.push(new);
    }

    pub fn hidden(&self) -> impl Iterator<Item = &Reservation> {
        self.0.iter().filter(|it| it.is_hidden)
    }

    /// Lets a job past, or gives the reservation that it would delay. It may use what they can
    /// spare if `may_go_beside` says so.
    pub fn pass(
        &self,
        view: View,
        job: &Preemptor,
        may_go_beside: impl Fn(&Reservation) -> bool,
    ) -> Result<Passage, &Reservation> {
        let mut passage = Passage {
            job: job.clone(),
            is_beside: false,
            jumps: false,
            kept_off: None,
            losses: Vec::new(),
        };
        let reserves_nodes = view.instance.scheduler.reserves_nodes();
        for (at, it) in self.0.iter().enumerate() {
            let nodes = reserves_nodes.then_some(&*passage.job.nodes);
            if !it.is_outstayed_by(view.now, (&job.facts, job.precedence), &job.list, nodes) {
                continue;
            }
            if job.place.level() == it.place.level() && job.delay < it.yields_below {
                passage.jumps = true;
                continue;
            }
            let loss = it.loss_to(&passage.job);
            if reserves_nodes && may_go_beside(it) && loss <= it.spare {
                passage.losses.push((at, loss));
                passage.is_beside = true;
                continue;
            }
            // It may keep off the reserved job's nodes, unless the scheduler could put it there.
            let (_, theirs) = it.wants.as_ref().filter(|_| reserves_nodes).ok_or(it)?;
            let open = |rank| view.available.unoccupied(&view.instance.cluster, rank);
            if job.nodes.is_subset(theirs)
                || (it.is_hidden && view.could_land(job, theirs.ones(), open))
            {
                return Err(it);
            }
            passage.kept_off = Some(it.job());
            Arc::make_mut(&mut passage.job.nodes).difference_with(theirs);
            if passage.job.nodes.count_ones(..) < job.least_nodes() {
                return Err(it);
            }
        }
        Ok(passage)
    }

    pub fn charge(&mut self, passage: &Passage) {
        passage.losses.iter().for_each(|&(at, loss)| self.0[at].spare -= loss);
    }

    /// For a job that was not served, and that the scheduler may start whenever room appears:
    /// whether the hidden ones among the first `count` can do without holding it.
    pub fn tolerate(&mut self, cx: &Context, job: &Preemptor, count: usize) -> bool {
        self.0[..count].iter_mut().filter(|it| it.is_hidden).all(|it| {
            let (shape, nodes) = (job.request.shape, &*job.nodes);
            if cx.read(|view| {
                it.has_first_pick_over(shape, &job.list, nodes, &*view.instance.scheduler)
            }) {
                return true;
            }
            if !it.is_outstayed_by(cx.now, (&job.facts, job.precedence), &job.list, Some(nodes)) {
                let outstays_from = it.begins - it.stay((&job.facts, job.precedence))
                    + Duration::from_seconds(0.01);
                cx.wake_by(if outstays_from > cx.now { outstays_from } else { Instant::NEVER });
                return true;
            }
            it.spare.checked_sub(it.loss_to(job)).map(|left| it.spare = left).is_some()
        })
    }
}
