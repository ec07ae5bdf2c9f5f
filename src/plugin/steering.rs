// SPDX-License-Identifier: LGPL-3.0-only

//! Steers pending jobs or cuts their time limits, and gives them their own back. They are listed apart
//! from the engine, so that this can be done whatever state it is in.

use super::context::Context;
use super::{decode, detour, eventlog};
use crate::ffi::{Args, JobState};
use killbot_engine::JobId;
use killbot_engine::model::idset::IdSet;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub struct Steering {
    cx: Rc<Context>,
    steered: RefCell<BTreeSet<JobId>>,
    /// The own limits of those that were cut. A jobspec's marker may be its owner's work.
    own_limits: RefCell<BTreeMap<JobId, f64>>,
}

impl Steering {
    pub fn new(cx: &Rc<Context>) -> Rc<Self> {
        Rc::new(Self {
            cx: cx.clone(),
            steered: RefCell::default(),
            own_limits: RefCell::default(),
        })
    }

    pub fn steer(&self, job: JobId, avoid: &IdSet) {
        let own = self.pending(job).and_then(|args| {
            args.read(|job| decode::steered(job).or_else(|| decode::constraints(job))).ok()?
        });
        if let Some(own) = own {
            self.steered.borrow_mut().insert(job);
            eventlog::update_jobspec(&self.cx, job, &detour::add(own, avoid));
        }
    }

    pub fn cut(&self, job: JobId, limit: f64) {
        let present = self.pending(job).and_then(|args| {
            args.read(|job| decode::attribute(job, c"duration").as_f64().unwrap_or(0.0)).ok()
        });
        if let Some(own) = present.filter(|&own| own > limit || own == 0.0) {
            self.steered.borrow_mut().insert(job);
            self.own_limits.borrow_mut().insert(job, own);
            eventlog::update_jobspec(&self.cx, job, &detour::cut(own, limit));
        }
    }

    /// Flux lets nobody change the constraints of a job that has started.
    pub fn restore(&self, job: JobId) {
        let own_limit = self.own_limits.borrow().get(&job).copied();
        self.forget(job);
        let is_cut =
            |args: Args| args.read(|job| decode::uncut_limit(job)).is_ok_and(|it| it.is_some());
        if let Some(own) = own_limit.filter(|_| self.pending(job).is_some_and(is_cut)) {
            eventlog::update_jobspec(&self.cx, job, &detour::restoring_limit(own));
        }
        let own = self.pending(job).and_then(|args| args.read(|job| decode::steered(job)).ok()?);
        if let Some(own) = own {
            eventlog::update_jobspec(&self.cx, job, &detour::restoring(&own));
        }
    }

    /// For a job that a crash has left steered, or that was submitted as a copy of such a job. Flux
    /// may be in the middle of one of its events.
    pub fn restore_soon(self: &Rc<Self>, job: JobId) {
        self.steered.borrow_mut().insert(job);
        let steering = self.clone();
        self.cx.host.spawn(async move {
            steering.cx.host.sleep(0.0).await;
            steering.restore(job);
        });
    }

    /// For a job that a crash has left with a time limit that was cut.
    pub fn restore_limit_soon(self: &Rc<Self>, job: JobId) {
        let steering = self.clone();
        self.cx.host.spawn(async move {
            steering.cx.host.sleep(0.0).await;
            let eventlog = eventlog::read(&steering.cx, job).await;
            if let Some(own) = eventlog.ok().and_then(|it| detour::uncut_by(&it)) {
                steering.own_limits.borrow_mut().insert(job, own);
                steering.restore(job);
            }
        });
    }

    pub fn restore_all(&self) {
        for job in self.steered.take() {
            self.restore(job);
        }
    }

    pub fn forget(&self, job: JobId) {
        self.steered.borrow_mut().remove(&job);
        self.own_limits.borrow_mut().remove(&job);
    }

    fn pending(&self, job: JobId) -> Option<Args> {
        use JobState::{Depend, New, Priority, Sched};
        let args = self.cx.host.look_up(job.0)?;
        matches!(args.job().ok()?.state, New | Depend | Priority | Sched).then_some(args)
    }
}
