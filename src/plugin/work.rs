// SPDX-License-Identifier: LGPL-3.0-only

//! Sums what standby jobs get done, for the log. A line for each job would crowd out the kills.

use super::context::Context;
use super::decode;
use super::store::Store;
use super::warnings::Warnings;
use crate::ffi::Args;
use killbot_engine::JobId;
use killbot_engine::record::{Event, Party, Record, StandbyWork};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

/// Seconds from a job's end to its line in the log, at most.
const PERIOD: f64 = 900.0;

/// A user, a bank and a queue.
type Group = (u32, Arc<str>, Arc<str>);

pub struct Work {
    cx: Rc<Context>,
    store: Rc<Store>,
    warnings: Rc<Warnings>,
    unrecorded: RefCell<BTreeMap<Group, StandbyWork>>,
}

impl Work {
    pub fn new(cx: &Rc<Context>, store: &Rc<Store>, warnings: &Rc<Warnings>) -> Rc<Self> {
        let (cx, store, warnings) = (cx.clone(), store.clone(), warnings.clone());
        Rc::new(Self { cx, store, warnings, unrecorded: RefCell::default() })
    }

    /// The engine has yet to be told.
    pub fn on_cleanup(self: &Rc<Self>, args: &Args) -> io::Result<()> {
        let (now, id) = (self.cx.now(), JobId(args.job()?.id));
        let Some((job, ran)) = self.cx.engine().standby_run(now, id) else { return Ok(()) };
        let Some(end) = args.read(|job| decode::end_event(job))? else { return Ok(()) };
        let notice = self.cx.engine_mut().preemptor_on_stop(now, id);
        let is_preempted =
            notice.is_some_and(|(_, early)| !(early && self.warnings.has_run_its_course(id, &end)));
        let cores = f64::from(job.cores);
        let mut work = StandbyWork::default();
        let undone = if is_preempted {
            let since_save = self.warnings.saved_at(id, &end).map(|time| (now - time).max(0.0));
            let lost = since_save.unwrap_or(f64::INFINITY).min(job.lost_seconds);
            (work.preempted, work.lost_core_seconds) = (1, lost * cores);
            lost
        } else if end.name == "finish" && end.context["status"] == 0 {
            work.finished = 1;
            0.0
        } else {
            (work.failed, work.failed_core_seconds) = (1, job.lost_seconds * cores);
            job.lost_seconds
        };
        work.done_core_seconds = (ran - undone) * cores;
        work.done_gpu_seconds = (ran - undone) * f64::from(job.gpus);
        self.add(job.party, &work);
        Ok(())
    }

    fn add(self: &Rc<Self>, Party { user, bank, queue, .. }: Party, work: &StandbyWork) {
        if self.unrecorded.borrow().is_empty() {
            let this = self.clone();
            self.cx.host.spawn(async move {
                this.cx.host.sleep(PERIOD).await;
                this.record();
            });
        }
        self.unrecorded.borrow_mut().entry((user, bank, queue)).or_default().add(work);
    }

    pub fn record(&self) {
        for ((user, bank, queue), work) in self.unrecorded.take() {
            let event = Event::StandbyWork { user, bank, queue, work };
            self.store.append_to_log(Record::new(self.cx.now(), event));
        }
    }
}
