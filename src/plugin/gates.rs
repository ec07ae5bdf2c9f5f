// SPDX-License-Identifier: LGPL-3.0-only

//! Our dependencies on jobs. They are listed apart from the engine, so that they can be removed
//! whatever state it is in.

use super::context::Context;
use killbot_engine::JobId;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

pub struct Gates {
    cx: Rc<Context>,
    labels: RefCell<BTreeMap<JobId, String>>,
}

impl Gates {
    pub fn new(cx: &Rc<Context>) -> Rc<Self> {
        Rc::new(Self { cx: cx.clone(), labels: RefCell::default() })
    }

    pub fn add(&self, job: JobId, label: String) {
        self.cx.report_on("gate", job, self.cx.host.add_dependency(job.0, &label));
        self.remember(job, label);
    }

    pub fn remove(&self, job: JobId, label: &str) {
        self.forget(job);
        self.cx.report_on("ungate", job, self.cx.host.remove_dependency(job.0, label));
    }

    pub fn remove_all(&self) {
        for (job, label) in self.labels.take() {
            self.remove(job, &label);
        }
    }

    /// Lists a gate that the job already has.
    pub fn remember(&self, job: JobId, label: String) {
        self.labels.borrow_mut().insert(job, label);
    }

    pub fn is_gated(&self, job: JobId) -> bool {
        self.labels.borrow().contains_key(&job)
    }

    pub fn forget(&self, job: JobId) {
        self.labels.borrow_mut().remove(&job);
    }
}
