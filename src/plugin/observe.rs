//! Keeps the engine's table of jobs true. Callbacks may come in any order, or not at all, so
//! each one is taken as a look at the job as it now is.

use super::Killbot;
use super::decode::{self, Tree};
use crate::ffi::{Args, JobHeader, JobState, Level, Observer};
use killbot_engine::stored::{self, Entry, Mark};
use killbot_engine::{Allocation, History, JobId, State};
use serde::Deserialize;
use serde_json::{Map, json};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

/// Eventlogs asked for at a time.
const READERS: usize = 4;

/// What must be looked at before the engine may decide anything.
#[derive(Debug, Default)]
pub struct Backlog {
    /// Jobs that are older than the load, or may have changed with no callback to say so.
    pub to_look_up: VecDeque<JobId>,
    /// Jobs whose eventlogs are yet to be read.
    to_read: Vec<JobId>,
    readers: usize,
}

impl Backlog {
    pub fn has_work(&self) -> bool {
        !self.to_look_up.is_empty() || (!self.to_read.is_empty() && self.readers < READERS)
    }

    pub fn is_clear(&self) -> bool {
        self.to_look_up.is_empty() && self.to_read.is_empty() && self.readers == 0
    }
}

impl Killbot {
    pub(super) fn on_new(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        if header.state == JobState::New {
            self.learn_facts(args)?;
            self.enter_queue(args);
            return Ok(());
        }
        // Flux announces every active job in one go at load, so the reading is put off.
        self.backlog.borrow_mut().to_look_up.push_back(JobId(header.id));
        Ok(())
    }

    pub(super) fn on_update(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        let id = JobId(header.id);
        if self.engine.borrow().facts(id).is_none() {
            // Before `job.new`, this may be a job that another plugin goes on to refuse.
            return if header.state == JobState::New {
                Ok(())
            } else {
                self.observe(&header, args)
            };
        }
        let moved = args.read(|job| job.at(&[c"updates", c"attributes.system.queue"]).is_some())?;
        if matches!(header.state, JobState::Depend | JobState::Run) {
            // It may have come to DEPEND unheard, and a new time limit reaches R only after this.
            self.backlog.borrow_mut().to_look_up.push_back(id);
        }
        self.learn_facts(args)?;
        if moved && header.state != JobState::Run {
            self.enter_queue(args);
        }
        Ok(())
    }

    pub(super) fn on_state(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        self.observe(&header, args)?;
        if header.state == JobState::Sched {
            // Held now, a rival never reaches the scheduler at all.
            let imposed = self.engine.borrow_mut().impose_now(JobId(header.id));
            self.answer_priority(&header, args, imposed)?;
        }
        Ok(())
    }

    /// Priorities are being recomputed. Our answer stands only if no later plugin gives one,
    /// so the job is looked at again in either case.
    pub(super) fn on_priority(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        let id = JobId(header.id);
        if self.engine.borrow_mut().impose_now(id).is_none() {
            self.backlog.borrow_mut().to_look_up.push_back(id);
            return Ok(());
        }
        let own = args.read_answer(|answer| answer.get(c"priority")?.integer())?;
        let mut engine = self.engine.borrow_mut();
        let imposed = match own.and_then(|own| u32::try_from(own).ok()) {
            Some(own) => engine.handle_priority(self.clock.now(), id, own),
            None => engine.impose_now(id),
        };
        self.backlog.borrow_mut().to_look_up.push_front(id);
        imposed.map_or(Ok(()), |priority| args.answer(&priority_answer(priority)))
    }

    fn answer_priority(
        &self,
        header: &JobHeader,
        args: &Args,
        priority: Option<u32>,
    ) -> io::Result<()> {
        let Some(priority) = priority else { return Ok(()) };
        self.backlog.borrow_mut().to_look_up.push_front(JobId(header.id));
        args.answer(&priority_answer(priority))
    }

    /// Looks at a job outside any callback.
    pub(super) fn look_up(&self, id: JobId) {
        let Some(args) = self.host.look_up(id.0) else {
            return self.engine.borrow_mut().handle_state(self.clock.now(), id, State::Inactive);
        };
        if let Err(error) = args.job().and_then(|header| self.observe(&header, &args)) {
            self.panicked(&format!("job {id}: {error}"));
        }
    }

    fn learn_facts(&self, args: &Args) -> io::Result<()> {
        let (mut facts, fault) = args.read(|job| decode::facts(job))??;
        self.latest.borrow_mut().share(&mut facts);
        let is_new = self.engine.borrow().facts(facts.id).is_none();
        if let Some(fault) = fault.filter(|_| is_new) {
            self.host.log(Level::Warning, &format!("{} is not preemptible: {fault}", facts.id));
        }
        if !facts.bank.is_empty() {
            self.watch_for_limits()?;
        }
        self.engine.borrow_mut().handle_job(self.clock.now(), facts);
        Ok(())
    }

    /// DEPEND matters only where flux-accounting may hold a job there. Elsewhere Flux would make
    /// that callback for us alone, at a sixth of all that we cost it.
    fn watch_for_limits(&self) -> io::Result<()> {
        if self.hears_depend.replace(true) { Ok(()) } else { self.host.listen(c"job.state.depend") }
    }

    fn observe(&self, header: &JobHeader, args: &Args) -> io::Result<()> {
        let id = JobId(header.id);
        let is_old = header.state != JobState::Inactive && self.engine.borrow().facts(id).is_none();
        if is_old {
            self.learn_facts(args)?;
            self.engine.borrow_mut().expect_history(id);
            self.backlog.borrow_mut().to_read.push(id);
        }
        let state = match header.state {
            JobState::New => return Ok(()),
            JobState::Depend => State::Depend,
            JobState::Priority => State::Priority,
            JobState::Sched => {
                State::Sched { priority: header.priority, expedited: header.expedited }
            }
            JobState::Run => State::Run(self.allocation(header, args)?),
            JobState::Cleanup => State::Cleanup {
                cancelled: self.mark_if_preempted(id, args)?,
                allocation: is_old.then(|| self.allocation(header, args)).transpose()?,
            },
            JobState::Inactive => {
                self.gates.borrow_mut().remove(&id);
                self.requeue_if_wanted(id);
                State::Inactive
            }
        };
        self.engine.borrow_mut().handle_state(self.clock.now(), id, state);
        Ok(())
    }

    fn allocation(&self, header: &JobHeader, args: &Args) -> io::Result<Allocation> {
        // The scheduler never knew of an alloc-bypass job, so its end frees nothing. Its R may
        // come straight from its owner, so it is not even read.
        if args.read(|job| job.at(&[c"entry", c"context", c"bypass"]).is_some())? {
            return Ok(Allocation::default());
        }
        let (shares, expires) = args.read(|job| decode::holding(job))??;
        let expires = expires.map(|time| time + self.clock.shift());
        Ok(Allocation { shares, expires, priority: header.priority })
    }

    /// Marks a victim now, for its eventlog may be closed by the next turn. Returns whether it
    /// was cancelled.
    fn mark_if_preempted(&self, id: JobId, args: &Args) -> io::Result<bool> {
        let doom = self.engine.borrow().doom_of(id);
        let Some((waiter, early)) = doom else { return Ok(false) };
        self.mark(id, Mark::Preempted { waiter, early });
        args.read(|job| decode::text(job.at(&[c"end_event", c"context", c"type"])) == "cancel")
    }

    pub(super) fn start_reading_histories(self: &Rc<Self>) {
        loop {
            let mut backlog = self.backlog.borrow_mut();
            if backlog.readers >= READERS.min(backlog.to_read.len() + backlog.readers) {
                return;
            }
            backlog.readers += 1;
            drop(backlog);
            self.host.spawn(self.clone().read_histories());
        }
    }

    async fn read_histories(self: Rc<Self>) {
        let next = || self.backlog.borrow_mut().to_read.pop();
        while let Some(id) = next() {
            // Without its history a job counts as having begun at the load, which is safe.
            let eventlog =
                self.report(format_args!("read the eventlog of {id}"), self.eventlog(id).await);
            let history = eventlog
                .map_or_else(History::default, |log| stored::history(&log, self.clock.shift()));
            self.gates.borrow_mut().extend(history.gate.clone().map(|label| (id, label)));
            self.engine.borrow_mut().handle_history(self.clock.now(), id, history);
        }
        self.backlog.borrow_mut().readers -= 1;
        self.schedule();
    }

    pub(super) fn eventlog(
        &self,
        id: JobId,
    ) -> impl Future<Output = io::Result<Vec<Entry>>> + use<> {
        #[derive(Deserialize)]
        struct Answer {
            eventlog: Vec<Entry>,
        }
        let reply = self.host.rpc("job-manager.getattr", &json!({"id": id, "attrs": ["eventlog"]}));
        async { Ok(serde_json::from_str::<Answer>(&reply.await?)?.eventlog) }
    }
}

fn priority_answer(priority: u32) -> Map<String, serde_json::Value> {
    Map::from_iter([("priority".into(), priority.into())])
}
