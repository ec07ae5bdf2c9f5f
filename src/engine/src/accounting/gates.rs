// SPDX-License-Identifier: LGPL-3.0-only

//! Gates: dependencies of our own, which keep a freed allowance for the job it was freed for.
//!
//! Accounting gives a freed allowance to its held jobs in order of submission, so the others are
//! gated. It may let go of a gated job meanwhile; the gate then stays until the limits have room.

use super::Limits;
use super::usage::{Tally, plus};
use crate::action::Action;
use crate::model::accounting::{Accounting, Usage};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::planner::Instance;
use crate::state::{Association, Job, JobMap, JobSet, Stage};
use crate::stored::GATE_PREFIX;
use std::collections::{BTreeMap, VecDeque};

#[derive(Debug, Default)]
pub struct Gates {
    labels: JobMap<String>,
    /// When to see whether one can be opened.
    review_at: Instant,
    outbox: VecDeque<Action>,
}

impl Gates {
    pub fn count(&self) -> usize {
        self.labels.len()
    }

    pub fn is_gated(&self, id: JobId) -> bool {
        self.labels.contains_key(&id)
    }

    pub fn next_review(&self) -> Instant {
        if self.labels.is_empty() { Instant::NEVER } else { self.review_at }
    }

    pub fn review_soon(&mut self) {
        self.review_at = Instant::EPOCH;
    }

    pub fn has_work(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.outbox.pop_front()
    }

    /// Takes over a gate that the host has put in place. One is enough for a job.
    pub fn recover(&mut self, id: JobId, label: String) {
        let other = self.labels.insert(id, label.clone()).filter(|other| *other != label);
        self.outbox.extend(other.map(|label| Action::Ungate { job: id, label }));
        self.review_soon();
    }

    pub fn forget(&mut self, id: JobId) {
        self.labels.swap_remove(&id);
    }

    /// Gates the rivals of each plan, and opens the gates that have done their work. Returns
    /// whether any job is newly gated.
    pub fn review(
        &mut self,
        instance: &Instance,
        now: Instant,
        limits: &Limits,
        plans: &BTreeMap<Association, JobId>,
        loose: &JobSet,
    ) -> bool {
        if limits.unsettled.is_none() {
            return false;
        }
        self.review_at = now + instance.settings.kill_repeat();
        let Some(accounting) = &limits.accounting else {
            self.open_all();
            return false;
        };
        let mut any_new = false;
        for ((user, bank), &preemptor) in plans {
            self.open(preemptor);
            let held = accounting.association(*user, bank).into_iter().flat_map(|it| it.held());
            for (job, _) in held.filter(|_| !instance.settings.dry_run) {
                let depends =
                    instance.cluster.jobs.get(job).is_some_and(|job| job.stage == Stage::Depend);
                if depends && job != preemptor && !self.is_gated(job) {
                    let label = format!("{GATE_PREFIX}{:.0}", now.seconds() * 1000.0);
                    self.labels.insert(job, label.clone());
                    self.outbox.push_back(Action::Gate { job, label });
                    any_new = true;
                }
            }
        }
        let gated = self.labels.keys().map(|&id| &instance.cluster.jobs[id]);
        let unplanned = gated.filter(|job| !plans.contains_key(&job.association()));
        let (settled, unsettled): (_, Vec<_>) =
            unplanned.partition(|job| limits.is_settled(&job.association()));
        if !unsettled.is_empty() {
            self.review_soon();
        }
        self.open_those_with_room(instance, accounting, settled, loose);
        any_new
    }

    fn open_those_with_room(
        &mut self,
        instance: &Instance,
        accounting: &Accounting,
        mut gated: Vec<&Job>,
        loose: &JobSet,
    ) {
        gated.sort_unstable_by_key(|job| (job.is_standby(), job.facts.id));
        // Jobs that accounting has let through and does not yet count.
        let (jobs, pending) = (&instance.cluster.jobs, instance.cluster.jobs.pending());
        let mut admitted = Tally::of(
            &gated,
            pending
                .normal()
                .iter()
                .map(|place| place.job)
                .chain(loose.iter().copied())
                .map(|id| &jobs[id]),
        );
        // A parked job may never start, so only the standby jobs behind it wait for it, and none
        // if its queue is stopped.
        let stopped = &instance.cluster.survey().stopped_queues;
        let is_next =
            |&id: &JobId| !loose.contains(&id) && !stopped.contains(&jobs[id].facts.queue);
        let mut parked = pending.backlog().map(|it| it.job).filter(is_next);
        for job in gated {
            if job.is_standby() {
                parked.by_ref().for_each(|id| admitted.add(&jobs[id]));
            }
            let facts = &job.facts;
            let account = accounting.association(facts.user, &facts.bank);
            if let Some(account) = account.filter(|account| !account.holds(facts.id)) {
                let with_it = plus(admitted.against(job), facts.charge_against(facts));
                if accounting.excess(account, &facts.queue, with_it) != Usage::default() {
                    continue;
                }
                admitted.add(job);
            }
            self.open(facts.id);
        }
    }

    fn open(&mut self, job: JobId) {
        self.outbox
            .extend(self.labels.swap_remove(&job).map(|label| Action::Ungate { job, label }));
    }

    pub fn open_all(&mut self) {
        self.outbox.extend(self.labels.drain(..).map(|(job, label)| Action::Ungate { job, label }));
    }
}
