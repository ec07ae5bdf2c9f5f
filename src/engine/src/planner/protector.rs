// SPDX-License-Identifier: LGPL-3.0-only

//! Gathers what the jobs that a pass serves need from holds, and which of them must be held.

use super::context::Context;
use super::lists::Lists;
use super::reservations::Reservation;
use super::{Choice, Handover, Preemptor, Protection, Snapshot, View};
use crate::model::resources::{self, Amount};
use crate::model::time::Instant;
use std::collections::BTreeSet;
use std::rc::Rc;

#[derive(Default)]
pub struct Protector {
    protection: Protection,
    /// The jobs that are served, but for the handovers.
    served: Vec<Preemptor>,
}

impl Protector {
    pub fn add_handover(&mut self, job: Preemptor, choice: Rc<Choice>) {
        self.protection.handovers.push(Handover { job, choice });
    }

    /// A job for which nobody has been ended. Its victims, if any, are to be at `ends_at`.
    pub fn add(&mut self, cx: &Context, job: Preemptor, choice: &Choice, ends_at: Option<Instant>) {
        let is_leaky = |View { instance, .. }: View| {
            instance.scheduler.backfills(&job.list)
                && !choice.is_freed_at_once(&instance.cluster.jobs)
        };
        // The scheduler does not know that what is in cleanup is about to come back. If it gave
        // the rest away meanwhile, jobs would have to be ended in its place.
        let awaits_cleanup = |View { instance, .. }: View| {
            let cluster = &instance.cluster;
            choice.awaited.is_empty()
                && cluster.jobs.runs_any_preemptible_job()
                && cluster.is_returning(&choice.placement)
        };
        let begins = ends_at.or_else(|| cx.read(awaits_cleanup).then_some(cx.now));
        let begins = begins.filter(|_| job.place.has_priority() && cx.read(is_leaky));
        let reservation = begins.map(|begins| Reservation::planned(&job, begins));
        self.judge(cx, job, choice, ends_at.is_some());
        self.protection.reservations.extend(reservation);
    }

    /// Notes and returns whether a job would delay one that was served before it.
    pub fn judge(
        &mut self,
        cx: &Context,
        job: Preemptor,
        choice: &Choice,
        has_victims: bool,
    ) -> bool {
        // Until its victims are gone, it could start only on the room that is gathering for others.
        let is_in_the_way = |view: View, it: &Reservation| {
            it.is_threatened_by(view, &job) && (has_victims || it.is_exposed_to(view, &job, choice))
        };
        let would_delay =
            cx.read(|view| self.protection.reservations.iter().any(|it| is_in_the_way(view, it)));
        self.protection.would_delay.insert(job.id(), would_delay);
        self.served.push(job);
        would_delay
    }

    pub async fn finish(self, cx: &Context, snapshot: &Snapshot, lists: &mut Lists) -> Protection {
        let Self { mut protection, served } = self;
        lists.protect(cx, snapshot, &mut protection).await;
        if !protection.handovers.is_empty() {
            protection.slack = cx.over_nodes(slack).await;
        }
        if protection.is_empty() {
            return protection;
        }
        let busy = cx.over_nodes(|view| view.instance.cluster.busy()).await;
        // A plan is closed if its job moves to a stopped queue between two slices.
        let is_new =
            |it: &Handover| snapshot.plans.get(&it.job.id()).is_none_or(|it| it.handover.is_none());
        let is_changing = protection.handovers.iter().any(is_new);
        // A job that is about to be let go has not had its chance at the room set aside for it.
        let is_settled = !served.iter().any(|it| snapshot.held.contains(&it.id()));
        let others = || served.iter().chain(lists.waiting());
        for it in &protection.handovers {
            cx.slices().spend(others().count()).await;
            if cx.read(|view| others().any(|other| hems_in(view, other, it))) {
                protection.hemmed_in.insert(it.job.id());
            }
        }
        // The lists in which idle room is due to a job that is held.
        let mut spoken_for = BTreeSet::new();
        for job in &served {
            let has_room = !is_changing
                && !spoken_for.contains(&job.list)
                && cx.over_nodes(|view| view.fits_beside(job, &busy)).await;
            if !has_room {
                protection.roomless.insert(job.id());
            } else if protection.would_delay[&job.id()] {
                spoken_for.insert(&job.list);
            }
        }
        for job in lists.waiting().filter(|job| !protection.would_delay[&job.id()]) {
            let has_room = |view: View| match is_settled {
                true => view.fits_beside(job, &busy),
                false => view.spare_room(job, &busy).suffices(),
            };
            if is_changing || spoken_for.contains(&job.list) || !cx.over_nodes(has_room).await {
                protection.roomless.insert(job.id());
            }
        }
        protection
    }
}

/// Whether a job of another list could reserve some of a handover's nodes, and not be held for it.
fn hems_in(view: View, other: &Preemptor, Handover { job, choice }: &Handover) -> bool {
    other.list != job.list
        && view.instance.scheduler.backfills(&other.list)
        && !other.nodes.is_disjoint(&job.nodes)
        && resources::ranks(&choice.placement).all(|rank| !other.nodes.contains(rank))
}

fn slack(View { instance, available, .. }: View) -> (Amount, u32) {
    let open =
        instance.cluster.nodes.usable().map(|rank| available.unoccupied(&instance.cluster, rank));
    open.filter(|&open| open != Amount::ZERO)
        .fold((Amount::ZERO, 0), |(sum, count), open| (sum + open, count + 1))
}
