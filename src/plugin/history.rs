// SPDX-License-Identifier: LGPL-3.0-only

//! Reads the eventlogs of jobs that are older than the load.

use super::context::Context;
use super::eventlog;
use super::gates::Gates;
use super::runs::Runs;
use super::warnings::Warnings;
use killbot_engine::{JobId, stored};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Eventlogs asked for at a time.
const READERS: usize = 4;

pub struct Histories {
    cx: Rc<Context>,
    gates: Rc<Gates>,
    runs: Rc<Runs>,
    warnings: Rc<Warnings>,
    unread: RefCell<Vec<JobId>>,
    readers: Cell<usize>,
}

impl Histories {
    pub fn new(
        cx: &Rc<Context>,
        gates: &Rc<Gates>,
        runs: &Rc<Runs>,
        warnings: &Rc<Warnings>,
    ) -> Rc<Self> {
        let (cx, gates, runs, warnings) =
            (cx.clone(), gates.clone(), runs.clone(), warnings.clone());
        Rc::new(Self {
            cx,
            gates,
            runs,
            warnings,
            unread: RefCell::default(),
            readers: Cell::new(0),
        })
    }

    /// The engine decides nothing until it has been given this job's history.
    pub fn want(&self, id: JobId) {
        self.cx.engine_mut().expect_history(id);
        self.unread.borrow_mut().push(id);
    }

    pub fn has_work(&self) -> bool {
        !self.unread.borrow().is_empty() && self.readers.get() < READERS
    }

    pub fn are_all_read(&self) -> bool {
        self.unread.borrow().is_empty() && self.readers.get() == 0
    }

    pub fn start_reading(self: &Rc<Self>) {
        while self.has_work() {
            self.readers.update(|readers| readers + 1);
            self.cx.host.spawn(self.clone().read());
        }
    }

    async fn read(self: Rc<Self>) {
        let cx = &self.cx;
        let next = || self.unread.borrow_mut().pop();
        while let Some(id) = next() {
            let log = eventlog::read(cx, id).await;
            // Without its history a job counts as having begun at the load, which is safe.
            let log = cx.report(format_args!("read the eventlog of {id}"), log).unwrap_or_default();
            let history = stored::history(&log, cx.clock.shift());
            self.runs.recover(id, &log);
            self.warnings.recover(id, &log);
            if let Some(label) = &history.gate {
                self.gates.remember(id, label.clone());
            }
            cx.engine_mut().handle_history(cx.now(), id, history);
        }
        self.readers.update(|readers| readers - 1);
    }
}
