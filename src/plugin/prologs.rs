// SPDX-License-Identifier: LGPL-3.0-only

//! Tells the engine when a preemptible job's prolog is over.
//!
//! A subscription would have Flux make a callback for each of the job's events. Asking whether
//! `start` has been posted is a lookup in a table, and a late answer only lengthens a promise.

use super::context::Context;
use killbot_engine::JobId;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

/// Seconds between rounds of questions, and more for each job when there are thousands.
const PERIOD: f64 = 0.1;
const PERIOD_PER_JOB: f64 = 50e-6;
/// A round skips a job that was last asked about less than this share of its prolog ago.
const BACKOFF: f64 = 0.1;
/// Jobs asked about in one go.
const BATCH: usize = 256;

struct Prolog {
    job: JobId,
    began: f64,
    asked: f64,
}

pub struct Prologs {
    cx: Rc<Context>,
    /// In the order in which they began to run, if no round is under way.
    jobs: RefCell<VecDeque<Prolog>>,
    left_in_round: Cell<usize>,
    next_round: Cell<f64>,
}

impl Prologs {
    pub fn new(cx: &Rc<Context>) -> Rc<Self> {
        let (jobs, left_in_round, next_round) = Default::default();
        Rc::new(Self { cx: cx.clone(), jobs, left_in_round, next_round })
    }

    pub fn is_preemptible(&self, id: JobId) -> bool {
        self.cx.engine().facts(id).is_some_and(|facts| facts.class.is_finite())
    }

    /// Takes a running job to be in its prolog until Flux says otherwise, if it is preemptible.
    pub fn watch(&self, id: JobId) {
        if !self.is_preemptible(id) {
            return;
        }
        let (now, mut jobs) = (self.cx.now(), self.jobs.borrow_mut());
        self.cx.engine_mut().handle_prolog(now, id);
        if jobs.is_empty() {
            self.next_round.set(now + PERIOD);
        }
        jobs.push_back(Prolog { job: id, began: now, asked: now });
    }

    pub fn due(&self) -> Option<f64> {
        (!self.jobs.borrow().is_empty()).then(|| self.next_round.get())
    }

    /// Returns false if no question is due.
    pub fn ask_next(&self, now: f64) -> bool {
        let is_due = self.due().is_some_and(|due| due <= now);
        if is_due {
            self.ask(BACKOFF);
        }
        is_due
    }

    /// For a decision or an answer that should not miss a job that has only just started.
    pub fn ask_now(&self) {
        self.ask(0.0);
    }

    fn ask(&self, backoff: f64) {
        let (now, mut jobs) = (self.cx.now(), self.jobs.borrow_mut());
        let left = if self.left_in_round.get() > 0 { self.left_in_round.get() } else { jobs.len() };
        for _ in 0..left.min(BATCH) {
            let Some(prolog) = jobs.pop_front() else { break };
            if now - prolog.asked < backoff * (now - prolog.began) {
                jobs.push_back(prolog);
            } else if !self.is_over(prolog.job) {
                jobs.push_back(Prolog { asked: now, ..prolog });
            }
        }
        self.left_in_round.set(left.saturating_sub(BATCH));
        if left <= BATCH {
            self.next_round.set(now + PERIOD.max(jobs.len() as f64 * PERIOD_PER_JOB));
        }
    }

    fn is_over(&self, id: JobId) -> bool {
        if self.cx.engine().facts(id).is_none() {
            return true;
        }
        let has_started = self.cx.host.has_event(id.0, c"start");
        if has_started {
            self.cx.engine_mut().handle_start(self.cx.now(), id);
        }
        has_started
    }
}
