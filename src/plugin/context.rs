// SPDX-License-Identifier: LGPL-3.0-only

//! What every part works with: Flux, the clock and the engine, and whether the plugin has stopped.

use super::clock::Clock;
use super::faults::Faults;
use crate::ffi::{Host, JobState, Level};
use killbot_engine::record::HIDDEN;
use killbot_engine::{Action, Engine, JobId, Settings};
use serde_json::Value;
use std::cell::{Cell, OnceCell, Ref, RefCell, RefMut};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::rc::Rc;

pub const STOPPED: &str = "killbot has stopped, and preempts nothing until it is reloaded";

pub struct Context {
    pub host: Rc<Host>,
    pub clock: Clock,
    pub faults: Faults,
    /// Flux's `access.private-mode`: guests may not know of each other's jobs.
    pub is_private: Cell<bool>,
    engine: RefCell<Engine>,
    /// What went wrong, once it has. The engine is then never run again.
    panic: OnceCell<String>,
}

impl Context {
    pub fn new(host: Rc<Host>) -> Rc<Self> {
        let engine = RefCell::new(Engine::new(Settings::default()));
        let (clock, faults) = (Clock::new(), Faults::default());
        Rc::new(Self {
            host,
            clock,
            faults,
            is_private: Cell::new(false),
            engine,
            panic: OnceCell::new(),
        })
    }

    pub fn now(&self) -> f64 {
        self.clock.now()
    }

    /// As Flux's timestamps have it.
    pub fn wall_time(&self) -> f64 {
        self.now() - self.clock.shift()
    }

    /// Of any job that Flux has not purged.
    pub fn user_of(&self, job: JobId) -> Option<u32> {
        let user = self.host.look_up(job.0)?.read(|job| job.get(c"userid")?.integer());
        u32::try_from(user.ok()??).ok()
    }

    /// Another job, as a job's user may know it: [`HIDDEN`] if that is a guest in private mode.
    pub fn shown_to(&self, job: JobId, other: JobId) -> JobId {
        let may_know = |user| user == self.host.owner() || self.user_of(other) == Some(user);
        if !self.is_private.get() || self.user_of(job).is_some_and(may_know) {
            other
        } else {
            HIDDEN
        }
    }

    /// None if Flux has purged it.
    pub fn state_of(&self, job: JobId) -> Option<JobState> {
        Some(self.host.look_up(job.0)?.job().ok()?.state)
    }

    /// Whether Flux has the job, and it is not inactive.
    pub fn is_active(&self, job: JobId) -> bool {
        self.state_of(job).is_some_and(|state| state != JobState::Inactive)
    }

    /// One request, and its answer.
    pub async fn ask(&self, topic: &str, request: Value) -> io::Result<Value> {
        let answer = self.host.rpc(topic, &request).await?;
        Ok(if answer.is_empty() { Value::Null } else { serde_json::from_str(&answer)? })
    }

    pub fn engine(&self) -> Ref<'_, Engine> {
        self.engine.borrow()
    }

    pub fn engine_mut(&self) -> RefMut<'_, Engine> {
        self.engine.borrow_mut()
    }

    /// Returns its last actions. An empty engine takes its place, for those re-enter the plugin.
    pub fn shut_down_engine(&self) -> Vec<Action> {
        let empty = Engine::new(self.engine().settings().clone());
        self.engine.replace(empty).shut_down(self.now())
    }

    /// Stops preemption until a reload.
    pub fn stop(&self, message: &str) {
        self.host.log(Level::Error, &format!("panic: {message}; {STOPPED}"));
        if self.panic.set(message.into()).is_ok() {
            // Flux may be in the middle of an event, so the undoing waits for the timer.
            self.host.wake_after(0.0);
        }
    }

    pub fn has_stopped(&self) -> bool {
        self.panic().is_some()
    }

    pub fn panic(&self) -> Option<&String> {
        self.panic.get()
    }

    /// Logs a failure to `attempt` something.
    pub fn report<T>(&self, attempt: impl Display, result: Result<T, impl Display>) -> Option<T> {
        let log = |error| self.host.log(Level::Error, &format!("could not {attempt}: {error}"));
        result.map_err(log).ok()
    }

    /// Logs a failure, unless it is only that the job has gone.
    pub fn report_on(&self, attempt: &str, job: JobId, result: io::Result<()>) {
        if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            self.report(format_args!("{attempt} {job}"), result);
        }
    }
}
