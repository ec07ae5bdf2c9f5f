// SPDX-License-Identifier: LGPL-3.0-only

//! Steers pending jobs or cuts their time limits, and gives them their own back. They are listed apart
//! from the engine, so that this can be done whatever state it is in.

use super::context::Context;
use super::{decode, detour, eventlog};
use crate::ffi::{Args, JobState};
use killbot_engine::JobId;
use killbot_engine::model::idset::IdSet;
use serde_json::Value;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// Fluxion counts in whole seconds.
const ROUNDING: f64 = 2.0;

pub struct Steering {
    cx: Rc<Context>,
    steered: RefCell<BTreeSet<JobId>>,
    /// The own limits of those that were cut. A jobspec's marker may be its owner's work.
    own_limits: RefCell<BTreeMap<JobId, f64>>,
    /// Each job's own limit and its last cut one, until it starts.
    last_cuts: RefCell<BTreeMap<JobId, (f64, f64)>>,
}

impl Steering {
    pub fn new(cx: &Rc<Context>) -> Rc<Self> {
        Rc::new(Self {
            cx: cx.clone(),
            steered: RefCell::default(),
            own_limits: RefCell::default(),
            last_cuts: RefCell::default(),
        })
    }

    pub fn steer(&self, job: JobId, avoid: &IdSet) {
        let own = self.pending(job).and_then(|args| {
            args.read(|job| decode::steered(job).or_else(|| decode::constraints(job))).ok()?
        });
        if let Some(own) = own {
            self.steered.borrow_mut().insert(job);
            let uncut = self.own_limit(job).map(detour::restoring_limit);
            self.own_limits.borrow_mut().remove(&job);
            eventlog::update_jobspec(&self.cx, job, &detour::then(uncut, detour::add(own, avoid)));
        }
    }

    pub fn cut(&self, job: JobId, limit: f64) {
        let present = self.pending(job).and_then(|args| {
            args.read(|job| decode::attribute(job, c"duration").as_f64().unwrap_or(0.0)).ok()
        });
        if let Some(own) = self.own_limit(job).or(present).filter(|&own| own > limit || own == 0.0)
        {
            self.steered.borrow_mut().insert(job);
            self.own_limits.borrow_mut().insert(job, own);
            self.last_cuts.borrow_mut().insert(job, (own, limit));
            let unsteered = self.own_constraints(job).as_ref().map(detour::restoring);
            eventlog::update_jobspec(
                &self.cx,
                job,
                &detour::then(unsteered, detour::cut(own, limit)),
            );
        }
    }

    /// The scheduler may grant a cut request just as the job gets its own limit back. Its jobspec is
    /// then made to say so, or the job would time out with no warning.
    pub fn on_run(&self, job: JobId, is_marked: bool, seconds_left: f64) {
        let last = self.last_cuts.borrow_mut().remove(&job);
        if let Some((own, limit)) = last.filter(|it| !is_marked && seconds_left <= it.1 + ROUNDING)
        {
            eventlog::update_jobspec(&self.cx, job, &detour::cut(own, limit));
        }
    }

    /// Of a pending job whose limit is still the one that it was cut to.
    fn own_limit(&self, job: JobId) -> Option<f64> {
        let is_cut = self.pending(job)?.read(|job| decode::uncut_limit(job).is_some()).ok()?;
        self.own_limits.borrow().get(&job).copied().filter(|_| is_cut)
    }

    /// Of a pending job that is steered.
    fn own_constraints(&self, job: JobId) -> Option<Value> {
        self.pending(job)?.read(|job| decode::steered(job)).ok()?
    }

    /// Flux lets nobody change the constraints of a job that has started.
    pub fn restore(&self, job: JobId) {
        let own_limit = self.own_limit(job);
        self.steered.borrow_mut().remove(&job);
        self.own_limits.borrow_mut().remove(&job);
        if let Some(own) = own_limit {
            eventlog::update_jobspec(&self.cx, job, &detour::restoring_limit(own));
        }
        if let Some(own) = self.own_constraints(job) {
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
        self.last_cuts.borrow_mut().remove(&job);
    }

    fn pending(&self, job: JobId) -> Option<Args> {
        use JobState::{Depend, New, Priority, Sched};
        let args = self.cx.host.look_up(job.0)?;
        matches!(args.job().ok()?.state, New | Depend | Priority | Sched).then_some(args)
    }
}
