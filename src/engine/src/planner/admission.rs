// SPDX-License-Identifier: LGPL-3.0-only

//! The order in which the held jobs that have no claim are offered idle room: the normal jobs that
//! lie deeper than the scheduler looks, and then the standby jobs.
//!
//! The scheduler cannot keep the order of jobs that it does not see. This does, by the same policy.

use super::claimant::{self, Wait};
use super::context::Context;
use super::releases::{Outcome, Releases};
use super::{Preemptor, View};
use crate::claims::{Claim, Contender, OpenTo, Status};
use crate::job::JobFacts;
use crate::model::time::{Duration, Instant};
use crate::scheduler::List;
use crate::state::{Job, JobSet, Place};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Of one list, at least so many jobs are looked past if they are like others that cannot start.
const LEAST_ALIKE: usize = 1000;
/// Fluxion looks past the jobs that it cannot reserve, so more are judged than its depth.
const MOST_UNRESERVED: usize = 32;
/// Jobs that are looked past in one go.
const STRIDE: usize = 1000;

/// A job that cannot start, and the later ones that are like it.
struct Kind {
    facts: JobFacts,
    contender: Contender,
    outcome: Outcome,
    alike: u64,
}

impl Kind {
    fn includes(&self, job: &Job) -> bool {
        let (own, other) = (&self.facts, &job.facts);
        let least = |it: &JobFacts| Duration::or_forever(it.wishes.min_time);
        let stays_as_long = || {
            own.time_limit() <= other.time_limit()
                && least(own) <= least(other)
                && self.contender.precedence == job.precedence
                && (own.user, &own.bank) == (other.user, &other.bank)
        };
        own.request.is_ok()
            && own.request == other.request
            && (self.outcome == Outcome::HasNoRoom || stays_as_long())
    }
}

/// How far one list has come.
#[derive(Default)]
struct Line {
    blocked: Vec<Kind>,
    has_claim: bool,
    is_closed: bool,
}

/// How far one queue has been gone through.
struct Cursor<'a> {
    queue: &'a str,
    list: List,
    last: Option<Place>,
}

pub struct Admission<'a, 'b> {
    cx: &'a Context,
    releases: &'a mut Releases<'b>,
    lines: BTreeMap<List, Line>,
    /// Those that have been judged out of the order of their lists.
    seen: JobSet,
}

impl<'a, 'b> Admission<'a, 'b> {
    /// `seen` are the jobs that have been judged already.
    pub fn new(cx: &'a Context, releases: &'a mut Releases<'b>, seen: JobSet) -> Self {
        Self { cx, releases, lines: BTreeMap::new(), seen }
    }

    pub async fn offer_normal_jobs(&mut self, surveyed: &[Arc<str>]) {
        let mut cursors = self.cursors(surveyed);
        self.go_through(&mut cursors, false).await;
    }

    pub async fn offer_standby_jobs(&mut self, surveyed: &[Arc<str>]) {
        let mut cursors = self.cursors(surveyed);
        self.go_through(&mut cursors, true).await;
    }

    /// One for each queue that is started. Every list begins afresh.
    fn cursors<'q>(&mut self, surveyed: &'q [Arc<str>]) -> Vec<Cursor<'q>> {
        self.lines.clear();
        self.cx.read(|View { instance, .. }| {
            let stopped = &instance.cluster.survey().stopped_queues;
            let started = surveyed.iter().filter(|queue| !stopped.contains(*queue));
            started
                .map(|queue| Cursor { queue, list: instance.scheduler.list_of(queue), last: None })
                .collect()
        })
    }

    fn line(&mut self, list: &List) -> &mut Line {
        self.lines.entry(list.clone()).or_default()
    }

    async fn go_through(&mut self, cursors: &mut [Cursor<'_>], is_standby: bool) {
        let cx = self.cx;
        loop {
            let mut looked_past = 0;
            let next = cx.read(|view| self.next(view, cursors, is_standby, &mut looked_past));
            cx.slices().spend(4 + looked_past).await;
            match next {
                Some((job, list)) => self.offer(&job, &list).await,
                None if looked_past < STRIDE => break,
                None => {}
            }
        }
        for kind in self.lines.values().flat_map(|line| &line.blocked) {
            if kind.outcome == Outcome::Withheld {
                self.releases.withhold_more(&kind.contender, kind.alike);
            }
        }
    }

    /// The first job in order that is worth a look, with its list. None also after a full stride.
    fn next(
        &mut self,
        View { instance, .. }: View,
        cursors: &mut [Cursor],
        is_standby: bool,
        looked_past: &mut usize,
    ) -> Option<(Job, List)> {
        let (jobs, mut first) = (&instance.cluster.jobs, None::<(Place, &mut Cursor)>);
        for cursor in cursors {
            let line = self.lines.entry(cursor.list.clone()).or_default();
            let most = instance.scheduler.sight(&cursor.list).max(LEAST_ALIKE) as u64;
            let mut alike: u64 = line.blocked.iter().map(|kind| kind.alike).sum();
            for place in jobs.pending().in_queue_after(cursor.queue, is_standby, cursor.last) {
                if line.is_closed || alike >= most {
                    break;
                } else if *looked_past == STRIDE {
                    return None;
                } else if let Some(kind) =
                    line.blocked.iter_mut().rfind(|it| it.includes(&jobs[place.job]))
                {
                    (kind.alike, alike) = (kind.alike + 1, alike + 1);
                } else if !self.seen.contains(&place.job) {
                    if first.as_ref().is_none_or(|it| place < it.0) {
                        first = Some((place, cursor));
                    }
                    break;
                }
                (cursor.last, *looked_past) = (Some(place), *looked_past + 1);
            }
        }
        let (place, cursor) = first?;
        cursor.last = Some(place);
        Some((Job::clone(&jobs[place.job]), cursor.list.clone()))
    }

    async fn offer(&mut self, job: &Job, list: &List) {
        let cx = self.cx;
        let preemptor = cx.preemptor(job).await.ok();
        let contender = cx.read(|view| view.contender(job, preemptor.as_ref()));
        let outcome = self.releases.judge(&contender).await;
        if outcome == Outcome::Starts {
            return;
        }
        if let Some(it) = preemptor.filter(|_| job.is_in_backlog()) {
            self.claim_for(&it, outcome).await;
        }
        let depth = cx.read(|view| view.instance.scheduler.queue_depth(list));
        let is_stuck = self.releases.is_stuck_in_list(list, job.place());
        let line = self.line(list);
        line.blocked.push(Kind { facts: job.facts.clone(), contender, outcome, alike: 0 });
        line.is_closed = is_stuck || line.blocked.len() >= depth + MOST_UNRESERVED;
    }

    /// Under backfill the first standby job that has no room gets a claim, as it would a reservation.
    async fn claim_for(&mut self, job: &Preemptor, outcome: Outcome) {
        let cx = self.cx;
        if outcome != Outcome::HasNoRoom {
            return;
        } else if !cx.over_nodes(|view| view.could_ever_fit(job)).await {
            if cx.read(|view| view.instance.cluster.jobs.pending().normal().is_empty()) {
                self.releases.leave_to_scheduler(&job.contender);
            }
            return;
        } else if self.line(&job.list).has_claim
            || cx.read(|it| !it.instance.scheduler.backfills(&job.list))
        {
            return;
        }
        let mut claim = Claim::new(job.contender.clone());
        let wait = Wait { presses: Instant::NEVER, earliest: cx.now, is_reserved: false };
        let ahead = Vec::from_iter(self.releases.claims().iter().filter(|it| !it.is_planned));
        claimant::size(cx, job, wait, &ahead, &mut claim).await;
        if claim.room.is_some() && claim.from < Instant::NEVER {
            self.line(&job.list).has_claim = true;
            self.releases.keep(Claim { open_to: OpenTo::Peers, status: Status::Held, ..claim });
        }
    }
}
