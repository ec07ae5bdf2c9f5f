// SPDX-License-Identifier: LGPL-3.0-only

//! Whether a job may start ahead of jobs that outrank it and cannot be served.

use super::context::Context;
use super::room::{Room, choice_of};
use super::{Choice, Preemptor, View};
use crate::model::job_id::JobId;
use crate::model::resources::{Amount, Share};
use crate::model::time::{Duration, Instant};
use crate::reason::Reason;
use crate::scheduler::List;
use crate::search::Fit;
use crate::state::Ledger;
use fixedbitset::FixedBitSet;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Allowed for victims to exit, in judging whether a job would end before a reservation.
pub const EXIT_ALLOWANCE: Duration = Duration::from_seconds(60.0);

/// A job that the scheduler would start first, if it could.
struct Blocked {
    id: JobId,
    /// None if it is unmodelled.
    job: Option<Preemptor>,
    list: List,
    /// The scheduler keeps a reservation for it.
    reserves: bool,
}

impl Blocked {
    fn behind(&self) -> Reason {
        Reason::Behind { job: Some(self.id) }
    }

    /// Whether its reservation would stand in the way of a job that ends after it.
    fn binds(&self, cx: &Context, other: &Preemptor) -> bool {
        let reserves_nodes = cx.read(|view| view.instance.scheduler.reserves_nodes());
        match &self.job {
            Some(job) => !(reserves_nodes && job.nodes.is_disjoint(&other.nodes)),
            None => self.list == other.list,
        }
    }
}

/// When blocked jobs could start, by the time limits of the jobs that will go on running.
#[derive(Default)]
struct Reservations {
    /// What is set aside, and yet is theirs for the taking.
    open: Ledger,
    begin: BTreeMap<JobId, Option<Instant>>,
}

impl Reservations {
    fn room(&self, view: View, job: &Preemptor) -> Room {
        let View { available, instance, .. } = view;
        view.room_in(job, |rank| {
            available.unoccupied(&instance.cluster, rank)
                - (available.set_aside_on(rank) - self.open.on(rank))
        })
    }

    async fn has_room(&self, cx: &Context, job: &Preemptor) -> bool {
        cx.over_nodes(|view| self.room(view, job).suffices()).await
    }

    async fn begins(&mut self, cx: &Context, blocked: &Blocked) -> Option<Instant> {
        if !self.begin.contains_key(&blocked.id) {
            let job = blocked.job.as_ref()?;
            let fits =
                |view: View| view.time_to_fit_in(self.room(view, job), job, |_, job| job.expires);
            let begins = cx.over_jobs(fits).await;
            self.begin.insert(blocked.id, begins);
        }
        self.begin[&blocked.id]
    }

    async fn is_passed(
        &mut self,
        cx: &Context,
        blocked: &Blocked,
        job: &Preemptor,
        start: Instant,
    ) -> bool {
        let ends = start + job.facts.time_limit();
        ends < Instant::NEVER && self.begins(cx, blocked).await.is_some_and(|begins| ends <= begins)
    }

    /// Whether a job could have room on nodes that Fluxion has not reserved for `first`. Which
    /// those are is known only if `first` needs every whole node that it could have by then.
    fn fits_beside(&self, view: View, job: &Preemptor, first: &Preemptor, begins: Instant) -> bool {
        // A job that has yet to start may have come and gone by then.
        let is_set_aside =
            |rank| view.available.set_aside_on(rank) - self.open.on(rank) != Amount::ZERO;
        if first.nodes.ones().any(is_set_aside) {
            return true;
        }
        let gone = view.staying().filter(|(_, job)| job.expires <= begins);
        let mut problem = view.pose(self.room(view, first), first, gone, |_| 0.0);
        let everyone = 0..problem.candidates.len();
        let reserved = choice_of(&Fit::without(&problem, everyone.clone())).placement;
        problem.need += 1;
        let nodes = &view.instance.cluster.nodes;
        let is_whole = |share: &Share| share.amount == nodes.capacity(share.rank as usize);
        if Fit::without(&problem, everyone).fits() || !reserved.iter().all(is_whole) {
            return true;
        }
        let mut beside = job.clone();
        let nodes: &mut FixedBitSet = Arc::make_mut(&mut beside.nodes);
        reserved.iter().for_each(|share| nodes.remove(share.rank as usize));
        self.room(view, &beside).suffices()
    }
}

/// The jobs that a pass could not serve and that the scheduler is trying to start.
#[derive(Default)]
pub struct BlockedJobs {
    jobs: Vec<Blocked>,
    reservations: Reservations,
    /// The placements for which jobs behind them have victims.
    freed_behind: Vec<Share>,
}

impl BlockedJobs {
    pub fn push(&mut self, id: JobId, job: Option<Preemptor>, list: List, reserves: bool) {
        self.jobs.push(Blocked { id, job, list, reserves });
    }

    pub fn note_served(&mut self, choice: &Choice) {
        if !self.jobs.is_empty() && !choice.victims.is_empty() {
            self.freed_behind.extend(&choice.placement);
        }
    }

    /// A cheap test before any search: kills can only bring a reservation forward.
    pub async fn ends_in_time(&mut self, cx: &Context, job: &Preemptor) -> Result<(), Reason> {
        for blocked in self.jobs.iter().filter(|blocked| blocked.reserves && blocked.binds(cx, job))
        {
            if !self.reservations.is_passed(cx, blocked, job, cx.now).await {
                return Err(blocked.behind());
            }
        }
        Ok(())
    }

    /// With its choice assumed: would the scheduler give the room to this job, at `start`?
    pub async fn may_overtake(
        &self,
        cx: &Context,
        job: &Preemptor,
        choice: &Choice,
        start: Instant,
    ) -> Result<(), Reason> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        let (mut after, frees) = (Reservations::default(), !choice.victims.is_empty());
        after.open.add(&choice.placement);
        // A blocked job has first call on what is freed for any job behind it.
        after.open.add(if frees { &self.freed_behind } else { &[] });
        // If what is freed would start a job that has a reservation, that passes to the next.
        let mut passes_on = false;
        for reserving in self.jobs.iter().filter(|blocked| frees && blocked.reserves) {
            if let Some(reserving) = reserving.job.as_ref().filter(|_| !passes_on) {
                passes_on = after.has_room(cx, reserving).await;
            }
        }
        for blocked in &self.jobs {
            let reserves = (blocked.reserves || passes_on) && blocked.binds(cx, job);
            if reserves && !after.is_passed(cx, blocked, job, start).await {
                return Err(blocked.behind());
            }
            if let Some(rival) = blocked.job.as_ref().filter(|_| frees)
                && !rival.nodes.is_disjoint(&job.nodes)
                && after.has_room(cx, rival).await
                && self.could_start(cx, rival, &mut after).await
            {
                return Err(blocked.behind());
            }
        }
        Ok(())
    }

    /// Whether only room keeps a blocked job from starting.
    async fn could_start(&self, cx: &Context, job: &Preemptor, after: &mut Reservations) -> bool {
        let first = self.jobs.iter().find(|blocked| blocked.list == job.list);
        let Some(first) = first.filter(|first| first.reserves && first.id != job.id()) else {
            return true;
        };
        let (Some(begins), Some(first)) = (after.begins(cx, first).await, &first.job) else {
            return true;
        };
        let beside = |view: View| {
            view.instance.scheduler.reserves_nodes() && after.fits_beside(view, job, first, begins)
        };
        cx.now + job.facts.time_limit() <= begins || cx.over_jobs(beside).await
    }
}
