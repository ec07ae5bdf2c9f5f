// SPDX-License-Identifier: LGPL-3.0-only

//! Keeps the engine's table of jobs true. Callbacks may come in any order, or not at all, so
//! each one is taken as a look at the job as it now is.

use super::caps::{Caps, Occasion};
use super::context::Context;
use super::decode::{self, Latest, Tree};
use super::eventlog;
use super::gates::Gates;
use super::history::Histories;
use super::priorities::Priorities;
use super::prologs::Prologs;
use super::requeue::Requeues;
use super::steering::Steering;
use super::warnings::Warnings;
use crate::ffi::{Args, JobHeader, JobState, Level};
use killbot_engine::stored::Mark;
use killbot_engine::{Allocation, JobId, State};
use std::cell::RefCell;
use std::io;
use std::rc::Rc;

pub struct Tracker {
    cx: Rc<Context>,
    gates: Rc<Gates>,
    priorities: Rc<Priorities>,
    prologs: Rc<Prologs>,
    histories: Rc<Histories>,
    requeues: Rc<Requeues>,
    warnings: Rc<Warnings>,
    steering: Rc<Steering>,
    caps: Caps,
    latest: RefCell<Latest>,
}

impl Tracker {
    pub fn new(
        cx: &Rc<Context>,
        gates: &Rc<Gates>,
        priorities: &Rc<Priorities>,
        prologs: &Rc<Prologs>,
        histories: &Rc<Histories>,
        requeues: &Rc<Requeues>,
        warnings: &Rc<Warnings>,
    ) -> Rc<Self> {
        Rc::new(Self {
            cx: cx.clone(),
            gates: gates.clone(),
            priorities: priorities.clone(),
            prologs: prologs.clone(),
            histories: histories.clone(),
            requeues: requeues.clone(),
            warnings: warnings.clone(),
            steering: Steering::new(cx),
            caps: Caps::new(cx),
            latest: RefCell::default(),
        })
    }

    pub fn steering(&self) -> &Steering {
        &self.steering
    }

    pub fn caps(&self) -> &Caps {
        &self.caps
    }

    pub fn on_settings(&self) {
        self.caps.on_settings().into_iter().for_each(|id| self.priorities.queue_lookup(id));
    }

    pub fn warnings(&self) -> &Rc<Warnings> {
        &self.warnings
    }

    pub fn on_new(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        if header.state == JobState::New {
            return self.learn_facts(args, Occasion::Found);
        }
        // Flux announces every active job in one go at load, so the reading is put off.
        self.priorities.queue_lookup(JobId(header.id));
        Ok(())
    }

    pub fn on_update(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        let id = JobId(header.id);
        if self.cx.engine().facts(id).is_none() {
            // Before `job.new`, this may be a job that another plugin goes on to refuse.
            return if header.state == JobState::New {
                Ok(())
            } else {
                self.observe(&header, args)
            };
        }
        if matches!(header.state, JobState::Depend | JobState::Run) {
            // It may have come to DEPEND unheard, and a new time limit reaches R only after this.
            self.priorities.queue_lookup(id);
        }
        let was_preemptible = self.prologs.is_preemptible(id);
        self.learn_facts(args, Occasion::Updated)?;
        if header.state == JobState::Run && !was_preemptible && self.prologs.is_preemptible(id) {
            // Its start went unheard. If that is past, its eventlog says when it was.
            self.prologs.watch(id);
            self.histories.want(id);
        }
        Ok(())
    }

    pub fn on_state(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        self.observe(&header, args)?;
        if header.state == JobState::Run {
            self.caps.on_run(JobId(header.id));
            self.prologs.watch(JobId(header.id));
        }
        match header.state {
            JobState::Priority => self.priorities.foresee_sched(&header, args),
            JobState::Sched => self.priorities.impose(JobId(header.id), args).map(drop),
            _ => Ok(()),
        }
    }

    /// A plugin before us that fails in INACTIVE hides that callback, as flux-accounting does after a
    /// restart. This one still comes.
    pub fn on_inactive_add(&self, args: &Args) -> io::Result<()> {
        let header = args.job()?;
        let is_missed = self.cx.engine().facts(JobId(header.id)).is_some();
        if is_missed { self.observe(&header, args) } else { Ok(()) }
    }

    /// Whether every job that was to be looked up or read has been.
    pub fn is_caught_up(&self) -> bool {
        !self.priorities.has_lookups() && self.histories.are_all_read()
    }

    /// Returns false if no job is left to look up.
    pub fn look_up_next(&self) -> bool {
        self.priorities.next_lookup().map(|id| self.look_up(id)).is_some()
    }

    /// Looks at a job outside any callback.
    pub fn look_up(&self, id: JobId) {
        let Some(args) = self.cx.host.look_up(id.0) else {
            self.retire(id, None);
            return self.cx.engine_mut().handle_state(self.cx.now(), id, State::Inactive);
        };
        let observed = args.job().and_then(|header| {
            if header.state == JobState::Priority {
                self.priorities.hear_every_state()?;
            }
            self.observe(&header, &args)
        });
        if let Err(error) = observed {
            self.cx.stop(&format!("job {id}: {error}"));
        }
    }

    fn learn_facts(&self, args: &Args, occasion: Occasion) -> io::Result<()> {
        let (mut facts, fault) = args
            .read_with(&mut *self.latest.borrow_mut(), |job, latest| {
                decode::facts(job, latest)
            })??;
        self.caps.review(args, &mut facts, occasion)?;
        let is_new = self.cx.engine().facts(facts.id).is_none();
        if let Some(fault) = fault.filter(|_| is_new && facts.class.is_infinite()) {
            self.cx.host.log(Level::Warning, &format!("{} is not preemptible: {fault}", facts.id));
        }
        if !facts.bank.is_empty() {
            self.priorities.hear_every_state()?;
        }
        if is_new && args.read(|job| decode::steered(job).is_some())? {
            self.steering.restore_soon(facts.id);
        }
        if is_new && args.read(|job| decode::uncut_limit(job).is_some())? {
            self.steering.restore_limit_soon(facts.id);
        }
        // Only a job that will come back may be cut short.
        if facts.user != self.cx.host.owner() && !self.cx.engine().settings().requeue_guests {
            facts.wishes.min_time = None;
        }
        self.cx.engine_mut().handle_job(self.cx.now(), facts);
        Ok(())
    }

    fn observe(&self, header: &JobHeader, args: &Args) -> io::Result<()> {
        let (now, id) = (self.cx.now(), JobId(header.id));
        let is_old = header.state != JobState::Inactive && self.cx.engine().facts(id).is_none();
        if is_old || (self.caps.take_unreviewed(id) && header.state != JobState::Inactive) {
            self.learn_facts(args, Occasion::Found)?;
        }
        if is_old {
            self.histories.want(id);
        }
        let state = match header.state {
            JobState::New => return Ok(()),
            JobState::Depend => State::Depend,
            JobState::Priority => State::Priority,
            JobState::Sched => {
                State::Sched { priority: header.priority, expedited: header.expedited }
            }
            JobState::Run => State::Run(self.allocation(header, args)?),
            JobState::Cleanup => {
                self.mark_if_preempted(now, id, args)?;
                self.requeues.on_cleanup(id);
                let allocation = is_old.then(|| self.allocation(header, args)).transpose()?;
                State::Cleanup { allocation }
            }
            JobState::Inactive => {
                self.retire(id, Some(args));
                State::Inactive
            }
        };
        let expires = if let State::Run(it) = &state { it.expires } else { None };
        self.cx.engine_mut().handle_state(now, id, state);
        if header.state == JobState::Run {
            // A job that is not preemptible can only have copied the marker.
            let is_cut = self.prologs.is_preemptible(id)
                && args.read(|job| decode::uncut_limit(job).is_some())?;
            if is_cut && !is_old && self.cx.engine().terms(id).cut_at.is_none() {
                // It must come back even if the plugin is out when that limit ends.
                eventlog::mark(&self.cx, id, Mark::Cut);
                self.requeues.expect(id);
            }
            self.cx.engine_mut().handle_cut(now, id, is_cut);
            self.steering.on_run(id, is_cut, expires.map_or(f64::INFINITY, |time| time - now));
        }
        if is_old && header.state == JobState::Run {
            self.prologs.watch(id);
        }
        Ok(())
    }

    /// It has no `args` if Flux has purged it.
    fn retire(&self, id: JobId, args: Option<&Args>) {
        self.caps.forget(id);
        self.gates.forget(id);
        self.steering.forget(id);
        self.warnings.forget(id);
        self.requeues.on_inactive(id, args);
    }

    fn allocation(&self, header: &JobHeader, args: &Args) -> io::Result<Allocation> {
        // The scheduler never knew of an alloc-bypass job, so its end frees nothing. Its R may
        // come straight from its owner, so it is not even read.
        if args.read(|job| job.at(&[c"entry", c"context", c"bypass"]).is_some())? {
            return Ok(Allocation::default());
        }
        let (shares, expires) = args.read(|job| decode::allocated(job))??;
        let expires = expires.map(|time| time + self.cx.clock.shift());
        Ok(Allocation { shares, expires, priority: header.priority })
    }

    /// Marks a victim now, for its eventlog may be closed by the next turn.
    fn mark_if_preempted(&self, now: f64, id: JobId, args: &Args) -> io::Result<()> {
        let preempted = self.cx.engine_mut().preemptor_on_stop(now, id);
        let Some((preemptor, early)) = preempted else { return Ok(()) };
        let end = args.read(|job| decode::end_event(job))?;
        if let Some(time) = end.as_ref().and_then(|end| self.warnings.saved_at(id, end)) {
            self.cx.engine_mut().handle_save(id, time);
        }
        let end = end.filter(|end| early && self.warnings.has_run_its_course(id, end));
        let preempted = Mark::Preempted { waiter: preemptor, early };
        let Some(end) = end else {
            self.requeues.expect(id);
            eventlog::mark(&self.cx, id, preempted);
            return Ok(());
        };
        self.cx.engine_mut().handle_finish(id);
        if !end.is_fatal() {
            eventlog::mark(&self.cx, id, preempted);
            eventlog::mark(&self.cx, id, Mark::Finished);
        }
        Ok(())
    }
}
