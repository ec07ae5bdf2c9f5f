//! Keeps the engine's table of jobs true. Callbacks may come in any order, or not at all, so
//! each one is taken as a look at the job as it now is.

use super::Killbot;
use super::decode::{self, Tree};
use super::history::READERS;
use crate::ffi::{Args, JobHeader, JobState, Level, Observer};
use killbot_engine::stored::Mark;
use killbot_engine::{Allocation, JobId, State};
use std::collections::VecDeque;
use std::io;

/// What must be looked at before the engine may decide anything.
#[derive(Debug, Default)]
pub struct Backlog {
    /// Jobs that are older than the load, or may have changed with no callback to say so.
    pub to_look_up: VecDeque<JobId>,
    /// Jobs that are taken to be in SCHED at the priority that was foreseen for them.
    pub unconfirmed: VecDeque<JobId>,
    /// Jobs whose eventlogs are yet to be read.
    pub to_read: Vec<JobId>,
    pub readers: usize,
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
            if !self.engine.borrow().settings().queues.is_empty() {
                self.enter_queue(args);
            }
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
        match header.state {
            JobState::Priority if !self.hears_every_state.get() => {
                self.foresee_sched(&header, args)
            }
            JobState::Sched => self.impose(JobId(header.id), args),
            _ => Ok(()),
        }
    }

    /// Flux would make the callbacks for DEPEND and SCHED for us alone, and they would be a third
    /// of all that we cost it. So they are asked for only once they are needed: where
    /// flux-accounting may hold a job, or a job's priority is not known at once.
    pub(super) fn hear_every_state(&self) -> io::Result<()> {
        match self.hears_every_state.replace(true) {
            true => Ok(()),
            false => self.host.listen(c"job.state.[ds]*"),
        }
    }

    /// Looks at a job outside any callback.
    pub(super) fn look_up(&self, id: JobId) {
        let Some(args) = self.host.look_up(id.0) else {
            return self.engine.borrow_mut().handle_state(self.clock.now(), id, State::Inactive);
        };
        let observed = args.job().and_then(|header| {
            if header.state == JobState::Priority {
                self.hear_every_state()?;
            }
            self.observe(&header, &args)
        });
        if let Err(error) = observed {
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
            self.hear_every_state()?;
        }
        self.engine.borrow_mut().handle_job(self.clock.now(), facts);
        Ok(())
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
        let doom = self.engine.borrow().preemptor_of(id);
        let Some((waiter, early)) = doom else { return Ok(false) };
        self.mark(id, Mark::Preempted { waiter, early });
        args.read(|job| decode::text(job.at(&[c"end_event", c"context", c"type"])) == "cancel")
    }
}
