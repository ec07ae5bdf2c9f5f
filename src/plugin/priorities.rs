// SPDX-License-Identifier: LGPL-3.0-only

//! A pending job's priority: what other plugins make it, and our hold in its place.
//!
//! The last plugin to answer wins, and may come after us. Any plugin can also change a priority
//! with no callback to say so. So a priority is looked up again before a decision rests on it.

use super::context::Context;
use super::lookups::Lookups;
use super::store::Store;
use crate::ffi::{Args, JobHeader};
use killbot_engine::{JobId, State};
use serde_json::Map;
use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

pub struct Priorities {
    cx: Rc<Context>,
    store: Rc<Store>,
    lookups: RefCell<Lookups>,
    hears_every_state: Cell<bool>,
}

impl Priorities {
    pub fn new(cx: &Rc<Context>, store: &Rc<Store>) -> Rc<Self> {
        let (lookups, hears_every_state) = Default::default();
        Rc::new(Self { cx: cx.clone(), store: store.clone(), lookups, hears_every_state })
    }

    /// Flux would make the callbacks for DEPEND and SCHED for us alone, and they would be a third
    /// of all that we cost it. So they are asked for only once they are needed: where
    /// flux-accounting may hold a job, or a job's priority is not known at once.
    pub fn hear_every_state(&self) -> io::Result<()> {
        match self.hears_every_state.replace(true) {
            true => Ok(()),
            false => self.cx.host.listen(c"job.state.[ds]*"),
        }
    }

    pub fn on_recompute(&self, args: &Args) -> io::Result<()> {
        let id = JobId(args.job()?.id);
        let Some(ours) = self.hold_of(id) else {
            self.queue_lookup(id);
            return Ok(());
        };
        let answer = answered_priority(args)?;
        if ours == 0 && self.accounting_is_yet_to_answer(id, args, answer)? {
            // It would undo the hold, and the job could start before that was mended.
            args.pass_on_as_held()?;
        } else if let Some(own) = answer {
            self.cx.engine_mut().handle_priority(self.cx.now(), id, own);
        }
        if !self.impose(id, args)? {
            self.lookups.borrow_mut().push_first(id);
        }
        Ok(())
    }

    /// A job in PRIORITY goes on to SCHED at once, if a plugin has given it a priority.
    pub fn foresee_sched(&self, header: &JobHeader, args: &Args) -> io::Result<()> {
        if self.hears_every_state.get() {
            return Ok(());
        }
        let Some(answer) = answered_priority(args)? else { return self.hear_every_state() };
        let (id, JobHeader { held, expedited, .. }) = (JobId(header.id), *header);
        let priority = match (held, expedited) {
            (true, _) => 0,
            (_, true) => u32::MAX,
            _ => answer,
        };
        self.cx.engine_mut().handle_state(self.cx.now(), id, State::Sched { priority, expedited });
        // A job that is taken to be held brings on no pass that would show otherwise.
        let matters_now = self.cx.engine().is_planning() || (priority == 0 && !held);
        match self.impose(id, args)? {
            true => {}
            false if matters_now => self.queue_lookup(id),
            false => self.lookups.borrow_mut().defer(id, |id| self.is_pending(id)),
        }
        Ok(())
    }

    /// Answers a callback with the job's hold, and returns whether it has one. Held now,
    /// a rival never reaches the scheduler. A lookup will show whether the answer stood.
    pub fn impose(&self, id: JobId, args: &Args) -> io::Result<bool> {
        let Some(priority) = self.hold_of(id) else { return Ok(false) };
        self.lookups.borrow_mut().push_first(id);
        args.answer(&Map::from_iter([("priority".into(), priority.into())]))?;
        Ok(true)
    }

    /// Has the priorities looked up that a pass is about to rest on.
    pub fn recheck(&self) {
        let (engine, mut lookups) = (self.cx.engine(), self.lookups.borrow_mut());
        lookups.push_deferred(|id| self.is_pending(id));
        lookups.sweep(self.cx.now(), engine.jobs_in_sched());
        engine.planned_jobs().for_each(|id| lookups.push(id));
    }

    pub fn queue_lookup(&self, id: JobId) {
        self.lookups.borrow_mut().push(id);
    }

    pub fn has_lookups(&self) -> bool {
        !self.lookups.borrow().is_empty()
    }

    pub fn next_lookup(&self) -> Option<JobId> {
        self.lookups.borrow_mut().pop()
    }

    /// Whether a job that has a bank has so far only Flux's default, which is its urgency. Not if
    /// that has been changed, for the job's own priority must then be learned anew.
    fn accounting_is_yet_to_answer(
        &self,
        id: JobId,
        args: &Args,
        answer: Option<u32>,
    ) -> io::Result<bool> {
        let has_bank = self.cx.engine().facts(id).is_some_and(|facts| !facts.bank.is_empty());
        Ok(has_bank
            && answer.map(i64::from) == args.read(|job| job.get(c"urgency")?.integer())?
            && !self.cx.host.has_event(id.0, c"urgency"))
    }

    /// The engine takes what it returns to be in force. Until the stored state is read no action is
    /// taken, so a hold would never end.
    fn hold_of(&self, id: JobId) -> Option<u32> {
        self.store.is_loaded().then(|| self.cx.engine_mut().impose_now(id))?
    }

    fn is_pending(&self, id: JobId) -> bool {
        self.cx.engine().is_in_sched(id)
    }
}

/// What earlier plugins have made of it. None if they cannot tell yet.
fn answered_priority(args: &Args) -> io::Result<Option<u32>> {
    args.read_answer(|answer| u32::try_from(answer.get(c"priority")?.integer()?).ok())
}
