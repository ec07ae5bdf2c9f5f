// SPDX-License-Identifier: LGPL-3.0-only

//! Marks what each warned job has been told, and keeps that at hand for the moment when it stops.

use super::context::Context;
use super::eventlog;
use killbot_engine::stored::{Awareness, Entry, Mark};
use killbot_engine::{JobId, Warning};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

pub struct Warnings {
    cx: Rc<Context>,
    by_job: RefCell<BTreeMap<JobId, Awareness>>,
}

impl Warnings {
    pub fn new(cx: &Rc<Context>) -> Rc<Self> {
        Rc::new(Self { cx: cx.clone(), by_job: RefCell::default() })
    }

    /// Its deadline is in Flux's time.
    pub fn warn(&self, job: JobId, warning: Warning) {
        self.mark(job, Mark::Warned(warning));
        let watches = self.cx.engine().facts(job).is_some_and(|it| it.wishes.declines_signal);
        if !watches {
            self.mark(job, Mark::Unaware);
        }
    }

    pub fn mark(&self, job: JobId, mark: Mark) {
        self.by_job.borrow_mut().entry(job).or_default().note(self.cx.wall_time(), &mark);
        eventlog::mark(&self.cx, job, mark);
    }

    /// Takes the eventlog of a job that is older than the load.
    pub fn recover(&self, job: JobId, eventlog: &[Entry]) {
        let awareness = Awareness::read(eventlog);
        if awareness != Awareness::default() && self.cx.is_active(job) {
            self.by_job.borrow_mut().insert(job, awareness);
        }
    }

    pub fn has_run_its_course(&self, job: JobId, end: &Entry) -> bool {
        self.by_job.borrow().get(&job).is_some_and(|it| it.has_run_its_course(end))
    }

    /// In the engine's time.
    pub fn saved_at(&self, job: JobId, end: &Entry) -> Option<f64> {
        Some(self.by_job.borrow().get(&job)?.saved_at(end)? + self.cx.clock.shift())
    }

    /// Takes a relay's word that a task has exited. Returns false if it was given no signal, or is over.
    pub fn hear_of_stop(&self, job: JobId, saved: bool) -> bool {
        let Some(before) = self.by_job.borrow().get(&job).copied().filter(Awareness::is_relayed)
        else {
            return false;
        };
        let (mut after, mark) = (before, Mark::Stopping { saved });
        after.note(self.cx.wall_time(), &mark);
        let is_running = self.cx.engine_mut().handle_task_exit(self.cx.now(), job);
        if is_running && after != before {
            self.mark(job, mark);
        }
        is_running
    }

    pub fn forget(&self, job: JobId) {
        self.by_job.borrow_mut().remove(&job);
    }
}
