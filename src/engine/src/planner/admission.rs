// SPDX-License-Identifier: LGPL-3.0-only

//! Which standby jobs may start: those that have idle room which no normal job is after.
//!
//! The backlog is parked, so the scheduler cannot keep its order. This does, by the same policy or,
//! under `admission=careful`, the overdue up to the first that is blocked, and then the smallest.

use super::context::Context;
use super::reservations::{Reservation, Reservations};
use super::room::choice_of;
use super::{Caution, Preemptor, Snapshot, View};
use crate::job::JobFacts;
use crate::model::job_id::JobId;
use crate::model::request::{Request, Shape};
use crate::model::resources::Amount;
use crate::model::time::Instant;
use crate::policy::admission::overdue_from;
use crate::scheduler::List;
use crate::search::Fit;
use crate::settings;
use crate::state::{Job, JobSet, Ledger, Place};
use fixedbitset::FixedBitSet;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The most jobs of one list that are looked at, if they are like others that did not fit.
const MOST_ALIKE: usize = 1000;
const MOST_UNRESERVED: usize = 32;

/// What the normal jobs leave to the backlog.
pub struct Admission<'a> {
    pub snapshot: &'a Snapshot,
    pub reservations: Reservations,
    /// The first normal job of each list.
    pub heads: BTreeMap<List, Place>,
    /// Normal jobs that are held for a reservation. Room that they could use is not for standby.
    pub held: Vec<Preemptor>,
    /// The nodes that are set aside for jobs whose victims are being ended.
    pub handed_over: FixedBitSet,
}

/// How far one list has come.
#[derive(Default)]
struct Line {
    /// The request and time limit of each, if it is modelled.
    blocked: Vec<Option<(Arc<Request>, Option<f64>)>>,
    alike: usize,
    has_reservation: bool,
    /// An overdue job is blocked, so the rest must meet every condition.
    is_held_up: bool,
    is_closed: bool,
}

impl Line {
    fn has_blocked_one_like(&self, job: &JobFacts) -> bool {
        let mut kinds = self.blocked.iter().rev().flatten();
        kinds
            .any(|(request, limit)| *limit == job.time_limit && job.request.as_ref() == Ok(request))
    }
}

type Lines = BTreeMap<List, Line>;

/// How far one queue's backlog has been gone through.
struct Cursor<'a> {
    queue: &'a str,
    list: List,
    last: Option<Place>,
}

impl Admission<'_> {
    pub async fn run(mut self, cx: &Context, surveyed: &[Arc<str>]) -> JobSet {
        let mut admitted = JobSet::default();
        let Some(mut busy) = cx.over_nodes(busy_unless_full).await else { return admitted };
        self.keep_held_with_room(cx, &busy).await;
        let (mut cursors, is_careful) = cx.read(|View { instance, .. }| {
            let stopped = &instance.cluster.survey().stopped_queues;
            let started = surveyed.iter().filter(|queue| !stopped.contains(*queue));
            let cursors = started.map(|queue| Cursor {
                queue,
                list: instance.scheduler.list_of(queue),
                last: None,
            });
            (Vec::from_iter(cursors), instance.settings.admission == settings::Admission::Careful)
        });
        let mut lines =
            Lines::from_iter(cursors.iter().map(|it| (it.list.clone(), Line::default())));
        let caution = if is_careful { Some(cx.over_nodes(Caution::new).await) } else { None };
        if let Some(caution) = &caution {
            let mut last = None;
            while let Some((job, list)) =
                cx.read(|view| next_overdue(cx, view, &cursors, &lines, &mut last))
            {
                cx.slices().spend(4).await;
                let line = lines.entry(list).or_default();
                line.is_closed =
                    !self.consider(cx, &job, None, line, &mut busy, &mut admitted).await;
                line.is_held_up = line.is_closed || !admitted.contains(&job.facts.id);
            }
            if cx.read(|view| caution.bars_all(view)) {
                return admitted;
            }
        }
        while let Some((job, list)) = cx.read(|view| self.next(view, &mut cursors, &mut lines)) {
            cx.slices().spend(4).await;
            let line = lines.entry(list).or_default();
            line.is_closed = !admitted.contains(&job.facts.id)
                && !self.consider(cx, &job, caution.as_ref(), line, &mut busy, &mut admitted).await;
        }
        admitted
    }

    /// Of those that are held or about to be, one for each request is enough.
    async fn keep_held_with_room(&mut self, cx: &Context, busy: &Ledger) {
        let mut held = std::mem::take(&mut self.held);
        for &id in &self.snapshot.held {
            if let Some(job) = cx.read(|view| view.instance.cluster.jobs.get(id).cloned()) {
                held.extend(cx.preemptor(&job).await);
            }
        }
        for (at, job) in held.iter().enumerate() {
            cx.slices().spend(at).await;
            if held[..at].iter().all(|it| it.request != job.request)
                && cx.over_nodes(|view| view.fits_beside(job, busy)).await
            {
                self.held.push(job.clone());
            }
        }
    }

    /// The first job in order that is worth a look, with its list.
    fn next(&self, view: View, cursors: &mut [Cursor], lines: &mut Lines) -> Option<(Job, List)> {
        let jobs = &view.instance.cluster.jobs;
        let firsts = cursors.iter_mut().filter_map(|cursor| {
            let line = lines.get_mut(&cursor.list).filter(|line| !line.is_closed)?;
            for place in jobs.pending().backlog_after(cursor.queue, cursor.last) {
                let job = &jobs[place.job];
                if !line.has_blocked_one_like(&job.facts) && !self.has_limit_plan(job) {
                    return Some((place, cursor));
                } else if line.alike == MOST_ALIKE {
                    break;
                }
                (line.alike, cursor.last) = (line.alike + 1, Some(place));
            }
            None
        });
        let (place, cursor) = firsts.min_by_key(|it| it.0)?;
        cursor.last = Some(place);
        Some((Job::clone(&jobs[place.job]), cursor.list.clone()))
    }

    /// The room under its association's limits is being freed for another job.
    fn has_limit_plan(&self, job: &Job) -> bool {
        let plans = &self.snapshot.limit_plans;
        !plans.is_empty() && plans.contains_key(&job.association())
    }

    /// Returns whether later jobs of the list may still start.
    async fn consider(
        &mut self,
        cx: &Context,
        job: &Job,
        caution: Option<&Caution>,
        line: &mut Line,
        busy: &mut Ledger,
        admitted: &mut JobSet,
    ) -> bool {
        // An unmodelled job is offered any idle core, and the scheduler has the last word.
        let (is_modelled, mut job) = (job.facts.request.is_ok(), job.clone());
        let least = || Request::new(Shape::Slots { count: 1, each: Amount::new(1, 0) }).into();
        let request = job.facts.request.clone().unwrap_or_else(|_| least());
        job.facts.request = Ok(request.clone());
        let kind = is_modelled.then_some((request, job.facts.time_limit));
        if self.has_limit_plan(&job) {
            return true;
        }
        let Ok(standby) = cx.preemptor(&job).await else { return true };
        let (backfills, depth) = cx.read(|View { instance, .. }| {
            (
                instance.scheduler.backfills(&standby.list),
                instance.scheduler.queue_depth(&standby.list),
            )
        });
        if !backfills
            && self
                .heads
                .get(&standby.list)
                .is_some_and(|head| head.is_listed_before(standby.place))
        {
            return false;
        }
        let is_alone = self.heads.is_empty() && self.snapshot.plans.is_empty();
        let is_barred = match caution {
            Some(it) => cx.over_nodes(|view| it.obstacle(view, &standby, busy).is_some()).await,
            None => false,
        };
        let is_open = cx.read(|view| view.instance.settings.admission == settings::Admission::Open);
        if is_barred {
            // It reserves nothing, for it is not waiting for room.
        } else if self.snapshot.refused.contains(&job.facts.id) {
            // The scheduler has left it waiting. It is harmless, as long as no normal job waits.
            admitted.extend(is_alone.then_some(job.facts.id));
        } else if cx.over_nodes(|view| self.admit(view, &standby, busy)).await {
            return admitted.insert(job.facts.id);
        } else if !cx.read(|view| view.could_ever_fit(&standby)) {
            // Only the scheduler can refuse it, or pass over it while its nodes are down.
            admitted.insert(job.facts.id);
        } else if caution.is_some() {
            // Smaller jobs may pass it until it is overdue.
        } else if self.snapshot.is_quiet && is_alone && is_open {
            // The scheduler knows best what may pass it.
            admitted.insert(job.facts.id);
        } else if !backfills {
            return false;
        } else if !line.has_reservation
            && let Some(reservation) = Reservation::reckon(cx, &standby, Instant::NEVER).await
        {
            line.has_reservation = true;
            self.reservations.push_for_standby(reservation);
        }
        line.blocked.push(kind);
        // Fluxion looks past the jobs that it cannot reserve.
        line.blocked.len() < depth + if self.snapshot.is_quiet { MOST_UNRESERVED } else { 0 }
    }

    fn admit(&mut self, view: View, job: &Preemptor, busy: &mut Ledger) -> bool {
        let (cluster, available) = (&view.instance.cluster, view.available);
        // The scheduler may put it anywhere, so it must not fit where another's room is gathering.
        let set_aside =
            job.nodes.ones().filter(|&rank| available.set_aside_on(rank) != Amount::ZERO);
        let exposed = |rank| match self.handed_over.contains(rank) {
            true => available.unoccupied(cluster, rank),
            false => cluster.nodes.capacity(rank) - cluster.ledger().on(rank),
        };
        if view.could_land(job, set_aside, exposed) {
            return false;
        }
        let unused = |rank| cluster.nodes.capacity(rank) - busy.on(rank);
        if self.held.iter().any(|it| view.could_land(job, it.nodes.ones(), unused)) {
            return false;
        }
        let is_trusted = self.snapshot.refused.is_empty();
        let Ok(passage) = self.reservations.pass(view, job, |it| is_trusted && !it.is_ripening)
        else {
            return false;
        };
        let room = view.spare_room(&passage.job, busy);
        if room.suffices() {
            busy.add(&choice_of(&Fit::new(&room.problem)).placement);
            self.reservations.charge(&passage);
        }
        room.suffices()
    }
}

fn busy_unless_full(View { instance, .. }: View) -> Option<Ledger> {
    let (cluster, busy) = (&instance.cluster, instance.cluster.busy());
    let has_room =
        cluster.nodes.usable().any(|rank| cluster.nodes.capacity(rank).cores > busy.on(rank).cores);
    has_room.then_some(busy)
}

/// The oldest job after `last` whose list is not held up, if it is overdue.
fn next_overdue(
    cx: &Context,
    View { instance, now, .. }: View,
    cursors: &[Cursor],
    lines: &Lines,
    last: &mut Option<(Instant, JobId)>,
) -> Option<(Job, List)> {
    let jobs = &instance.cluster.jobs;
    let open = cursors.iter().filter(|it| !lines[&it.list].is_held_up);
    let oldest =
        open.filter_map(|it| jobs.pending().backlog_by_wait_after(it.queue, *last)).min()?;
    let (due, job) = (overdue_from(&instance.settings, oldest.0), &jobs[oldest.1]);
    if due > now {
        cx.wake_by(due);
        return None;
    }
    *last = Some(oldest);
    Some((Job::clone(job), instance.list_of(job)))
}
