// SPDX-License-Identifier: LGPL-3.0-only

//! What sets of jobs count against the limits of a few associations.

use crate::model::accounting::{self, Usage};
use crate::state::{Association, Job};
use std::collections::BTreeMap;
use std::sync::Arc;

pub fn plus(a: Usage, b: Usage) -> Usage {
    std::array::from_fn(|at| a[at].saturating_add(b[at]))
}

#[derive(Default)]
struct Charges {
    /// Against the association's own limits.
    overall: Usage,
    /// What is added to that for a job of the same queue.
    in_queue: BTreeMap<Arc<str>, Usage>,
}

pub struct Tally(BTreeMap<Association, Charges>);

impl Tally {
    /// Counts those of `jobs` that share an association with one of `asked`.
    pub fn of<'a>(asked: &[&Job], jobs: impl Iterator<Item = &'a Job>) -> Self {
        let mut tally =
            Self(asked.iter().map(|job| (job.association(), Charges::default())).collect());
        if !asked.is_empty() {
            jobs.for_each(|job| tally.add(job));
        }
        tally
    }

    pub fn add(&mut self, job: &Job) {
        if let (Some(charges), Ok(request)) =
            (self.0.get_mut(&job.association()), &job.facts.request)
        {
            let [overall, both] =
                [false, true].map(|in_queue| accounting::charge(request.shape, in_queue));
            charges.overall = plus(charges.overall, overall);
            let in_queue = charges.in_queue.entry(job.facts.queue.clone()).or_default();
            *in_queue = plus(*in_queue, std::array::from_fn(|at| both[at] - overall[at]));
        }
    }

    /// What they count against the limits of a job that was asked about.
    pub fn against(&self, job: &Job) -> Usage {
        let charges = &self.0[&job.association()];
        plus(charges.overall, charges.in_queue.get(&job.facts.queue).copied().unwrap_or_default())
    }
}
