//! The timer's turn: a bounded slice of whatever there is to do.

use super::Killbot;
use std::rc::Rc;

/// Seconds of the job manager's time that one turn may use, counting what its actions bring on.
const TURN: f64 = 0.002;
/// After a full turn the job manager gets this many times as long for its own work.
const BREATHER: f64 = 1.5;

impl Killbot {
    pub(super) fn take_turn(self: &Rc<Self>) {
        self.faults.trip("turn");
        self.start_loading();
        let began = self.clock.now();
        if began < self.breather_ends.get() {
            return;
        }
        let mut owed = 0.0;
        while self.panic.get().is_none() {
            let now = self.clock.now();
            let used = now - began + owed;
            if used > TURN {
                self.breather_ends.set(now + owed + (now - began) * BREATHER);
                break;
            }
            let job = self.backlog.borrow_mut().to_look_up.pop_front();
            if let Some(job) = job {
                self.look_up(job);
                continue;
            }
            if self.write_line() {
                continue;
            }
            if !self.store.borrow().is_loaded() || now < self.windows_open_at() {
                break;
            }
            let action = self.engine.borrow_mut().poll_action(now);
            let Some(action) = action else { break };
            owed += self.act(action);
        }
        self.start_pings();
        self.start_reading_histories();
        self.start_requeues();
        self.start_saving();
    }

    /// Arms the timer for when there is next something to do.
    pub(super) fn schedule(&self) {
        if self.panic.get().is_some() {
            return;
        }
        let store = self.store.borrow();
        let has_chores = store.has_work()
            || self.backlog.borrow().has_work()
            || (store.is_loaded() && self.requeues.borrow().has_work());
        let engine_due = || {
            let due = self.engine.borrow().poll_timeout().filter(|_| store.is_loaded())?;
            Some(due.max(self.windows_open_at()))
        };
        let Some(due) = has_chores.then_some(0.0).or_else(engine_due) else { return };
        let due = due.max(self.breather_ends.get());
        if due < self.alarm.get() {
            let now = self.clock.now();
            // Anything due is due alike, so that a run of events arms the timer once.
            self.alarm.set(if due <= now { 0.0 } else { due });
            self.host.wake_after(due - now);
        }
    }
}
