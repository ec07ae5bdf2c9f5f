// SPDX-License-Identifier: LGPL-3.0-only

//! The panic barrier. Every call from Flux passes it, and no panic passes it on the way back.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::{Rc, Weak};

/// Hears what happens at the barrier.
pub trait Observer {
    fn panicked(&self, message: &str);
    /// A reply has let a task go on, which may have left work to do.
    fn task_ran(&self);
    /// A timer, request or reply has used this many seconds of the thread's CPU time.
    fn call_took(&self, seconds: f64);
}

#[derive(Default)]
pub(super) struct PanicBarrier(pub OnceCell<Weak<dyn Observer>>);

fn thread_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `time`, and a failure leaves that at zero.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

impl PanicBarrier {
    /// None if `work` panicked.
    pub fn pass<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let payload = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(result) => return Some(result),
            Err(payload) => payload,
        };
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        self.tell(|observer| observer.panicked(message));
        None
    }

    /// For calls straight from the reactor. Callbacks are too many and too short to be timed.
    pub fn pass_timed(&self, work: impl FnOnce()) {
        let began = thread_seconds();
        self.pass(work);
        self.tell(|observer| observer.call_took(thread_seconds() - began));
    }

    pub fn observer(&self) -> Option<Rc<dyn Observer>> {
        self.0.get()?.upgrade()
    }

    fn tell(&self, news: impl FnOnce(&dyn Observer)) {
        if let Some(observer) = self.observer() {
            // A panic here has nowhere left to be reported.
            let _ = catch_unwind(AssertUnwindSafe(|| news(&*observer)));
        }
    }
}
