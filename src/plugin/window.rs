// SPDX-License-Identifier: LGPL-3.0-only

//! Keeps our actions from piling up in other modules. One that has fallen behind answers them all
//! at once, and every other request to the job manager then waits behind those answers.
//!
//! A module answers in order, so its answer to a ping shows that it has dealt with all before it.

use super::context::Context;
use super::survey::Surveyor;
use serde_json::json;
use std::cell::RefCell;
use std::rc::Rc;

/// Actions that a module may have yet to deal with.
const WIDTH: u64 = 8;
/// A module that does not answer is given twice as many after this many seconds, so that holds
/// still end in good time.
const PATIENCE: f64 = 1.0;
const MOST_DOUBLINGS: u32 = 5;

/// Who has work from an action, besides the job manager.
#[derive(Clone, Copy, Debug)]
pub enum Module {
    Scheduler,
    Execution,
}

#[derive(Clone, Copy, Debug, Default)]
struct Window {
    sent: u64,
    /// Actions known to be dealt with, or given up on.
    done: u64,
    last_sent: f64,
    pinging: bool,
    /// Of the width, since the last answer.
    doublings: u32,
}

impl Window {
    fn is_full(self) -> bool {
        self.sent - self.done >= WIDTH << self.doublings
    }

    fn opens_at(self) -> f64 {
        if self.is_full() { self.last_sent + PATIENCE } else { 0.0 }
    }

    fn note_action(&mut self, now: f64) {
        if self.is_full() {
            self.doublings = MOST_DOUBLINGS.min(self.doublings + 1);
            // The ping may have been lost with its module, so another is allowed.
            (self.done, self.pinging) = (self.sent, false);
        }
        (self.sent, self.last_sent) = (self.sent + 1, now);
    }

    /// The count that a ping would confirm, if one is due. A few actions need none.
    fn begin_ping(&mut self) -> Option<u64> {
        let is_due = !self.pinging && self.sent - self.done >= WIDTH / 2;
        self.pinging |= is_due;
        is_due.then_some(self.sent)
    }

    fn end_ping(&mut self, confirmed: u64) {
        (self.done, self.pinging, self.doublings) = (self.done.max(confirmed), false, 0);
    }
}

pub struct Windows {
    cx: Rc<Context>,
    surveyor: Rc<Surveyor>,
    /// By [`Module`].
    windows: RefCell<[Window; 2]>,
}

impl Windows {
    pub fn new(cx: &Rc<Context>, surveyor: &Rc<Surveyor>) -> Rc<Self> {
        Rc::new(Self { cx: cx.clone(), surveyor: surveyor.clone(), windows: RefCell::default() })
    }

    /// No action may be taken before this.
    pub fn open_at(&self) -> f64 {
        self.windows.borrow().iter().map(|window| window.opens_at()).fold(0.0, f64::max)
    }

    pub fn note_action(&self, module: Module) {
        self.windows.borrow_mut()[module as usize].note_action(self.cx.now());
    }

    pub fn start_pings(self: &Rc<Self>) {
        for module in [Module::Scheduler, Module::Execution] {
            let due = self.windows.borrow_mut()[module as usize].begin_ping();
            if let Some(count) = due {
                self.cx.host.spawn(self.clone().ping(module, count));
            }
        }
    }

    async fn ping(self: Rc<Self>, module: Module, count: u64) {
        let services = match module {
            Module::Scheduler => Vec::from_iter(self.surveyor.scheduler_module()),
            // job-exec hands most of its work on to the KVS.
            Module::Execution => vec!["job-exec".into(), "kvs".into()],
        };
        for service in services {
            // An error will do as well: a module that is gone has nothing left to deal with.
            let _ = self.cx.host.rpc(&format!("{service}.ping"), &json!({})).await;
        }
        self.windows.borrow_mut()[module as usize].end_ping(count);
        self.start_pings();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(actions: u64) -> Window {
        let mut window = Window::default();
        (0..actions).for_each(|_| window.note_action(50.0));
        window
    }

    #[test]
    fn a_few_actions_need_no_ping_and_no_wait() {
        let mut window = after(WIDTH / 2 - 1);
        assert_eq!((window.begin_ping(), window.opens_at()), (None, 0.0));
    }

    #[test]
    fn a_full_window_opens_when_its_one_ping_is_answered() {
        let mut window = after(WIDTH);
        assert_eq!((window.begin_ping(), window.begin_ping()), (Some(WIDTH), None));
        assert_eq!(window.opens_at(), 50.0 + PATIENCE);
        window.end_ping(WIDTH);
        assert_eq!((window.begin_ping(), window.opens_at()), (None, 0.0));
    }

    #[test]
    fn a_silent_module_slows_actions_and_never_stops_them() {
        let mut window = after(WIDTH);
        window.begin_ping();
        for _ in 0..2 * WIDTH {
            assert!(window.opens_at() <= 50.0 + PATIENCE);
            window.note_action(50.0 + PATIENCE);
        }
        assert_eq!(window.begin_ping(), Some(3 * WIDTH));
        assert_eq!(window.opens_at(), 50.0 + 2.0 * PATIENCE);
    }
}
