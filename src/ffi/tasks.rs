// SPDX-License-Identifier: LGPL-3.0-only

//! Runs async tasks on Flux's reactor, so that a series of requests reads from top to bottom.
//!
//! The executors on crates.io keep thread-locals with destructors, which do not survive `dlclose`.

use super::barrier::PanicBarrier;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Waker};

type Task = Pin<Box<dyn Future<Output = ()>>>;

/// A task may wait only on a `Reply`, which resumes it by its number.
#[derive(Default)]
pub(super) struct Tasks {
    waiting: RefCell<BTreeMap<u64, Task>>,
    spawned: Cell<u64>,
    current: Cell<u64>,
    closed: Cell<bool>,
    pub barrier: PanicBarrier,
}

impl Tasks {
    pub fn spawn(&self, task: Task) {
        if !self.closed.get() {
            self.spawned.set(self.spawned.get() + 1);
            self.run(self.spawned.get(), task);
        }
    }

    pub fn current(&self) -> u64 {
        self.current.get()
    }

    pub fn resume(&self, number: u64) {
        let task = self.waiting.borrow_mut().remove(&number);
        if let Some(task) = task {
            self.run(number, task);
            if let Some(observer) = self.barrier.observer() {
                observer.task_ran();
            }
        }
    }

    fn run(&self, number: u64, mut task: Task) {
        let outer = self.current.replace(number);
        let waits = task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
        self.current.set(outer);
        if waits {
            self.waiting.borrow_mut().insert(number, task);
        }
    }

    /// Drops every task, and with it every Flux future.
    pub fn close(&self) {
        self.closed.set(true);
        drop(self.waiting.take());
    }
}
