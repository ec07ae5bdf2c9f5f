// SPDX-License-Identifier: LGPL-3.0-only

//! Meets a resubmitted job as Flux creates it, before its id is known to be ours.
//!
//! It is told by its user, its tasks and its urgency, so a twin that the user submits at that moment
//! is met too. Only the loss of a `singleton` could harm one, so such a job is resubmitted held.

use crate::ffi::Args;
use crate::plugin::context::Context;
use crate::plugin::decode::Tree;
use crate::plugin::gates::Gates;
use killbot_engine::{GATE_PREFIX, JobId};
use serde_json::Value;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;

pub struct Expected {
    pub user: u32,
    pub urgency: u64,
    pub tasks: Value,
    /// Those of the signed request. All were met, and the job has had its turn in a `singleton` chain.
    pub dependencies: Vec<Value>,
}

pub struct Arrivals {
    cx: Rc<Context>,
    gates: Rc<Gates>,
    /// By the old job.
    expected: RefCell<BTreeMap<JobId, Expected>>,
    gated: RefCell<BTreeSet<JobId>>,
}

fn label() -> String {
    format!("{GATE_PREFIX}requeue")
}

impl Arrivals {
    pub fn new(cx: &Rc<Context>, gates: &Rc<Gates>) -> Rc<Self> {
        let (expected, gated) = Default::default();
        Rc::new(Self { cx: cx.clone(), gates: gates.clone(), expected, gated })
    }

    pub fn expect(&self, old: JobId, job: Expected) {
        self.expected.borrow_mut().insert(old, job);
    }

    pub fn expects_any(&self) -> bool {
        !self.expected.borrow().is_empty()
    }

    pub fn has_met(&self, job: JobId) -> bool {
        self.gated.borrow().contains(&job)
    }

    /// Gates a job that is expected, and drops the dependencies that it has met, whose jobs may be
    /// purged by now. Returns whether it dropped any.
    pub fn meet(&self, args: &Args, dependencies: &mut Vec<Value>) -> io::Result<bool> {
        let (mut is_expected, before) = (false, dependencies.len());
        for mut job in self.expected.borrow().values() {
            if args.read_with(&mut job, |new, job| {
                new.get(c"userid").and_then(|it| it.integer()) == Some(job.user.into())
                    && new.get(c"urgency").and_then(|it| it.integer()) == Some(job.urgency as i64)
                    && new.at(&[c"jobspec", c"tasks"]).is_some_and(|it| it.equals(&job.tasks))
            })? {
                is_expected = true;
                dependencies.retain(|it| !job.dependencies.contains(it));
            }
        }
        if is_expected {
            let id = JobId(args.job()?.id);
            self.gated.borrow_mut().insert(id);
            self.gates.add(id, label());
        }
        Ok(dependencies.len() < before)
    }

    /// The job is ours, and ready to go. flux-accounting does not count a job until it runs, and may
    /// have given the old one's allowance to another. So one that has a bank stays gated until the
    /// engine sees room for it.
    pub fn admit(&self, job: JobId, count: u32) {
        let has_bank = self.cx.engine().facts(job).is_some_and(|facts| !facts.bank.is_empty());
        let is_gated = self.gated.borrow_mut().remove(&job);
        self.cx.engine_mut().handle_requeued(job, count, (is_gated && has_bank).then(label));
        if is_gated && !has_bank {
            self.gates.remove(job, &label());
        }
    }

    /// Once nothing is expected, whatever is still gated was a twin, or was refused.
    pub fn stop_expecting(&self, old: JobId) {
        self.expected.borrow_mut().remove(&old);
        if self.expected.borrow().is_empty() {
            self.gated.take().into_iter().for_each(|job| self.gates.remove(job, &label()));
        }
    }
}
