// SPDX-License-Identifier: LGPL-3.0-only

//! Instances and choices, for unit tests.

pub use crate::state::fixtures::*;

use super::{Choice, Instance};
use crate::model::job_id::JobId;
use crate::scheduler::model_of;
use crate::settings::Settings;
use crate::survey::Scheduler;
use std::ops::Range;
use std::rc::Rc;

/// Under sched-simple, with no `kill-after`.
pub fn instance(nodes: u32) -> Instance {
    Instance {
        settings: Settings { kill_after: 0.0, ..Settings::default() },
        paused: false,
        cluster: cluster(nodes),
        scheduler: model_of(&Scheduler::default(), &Default::default()),
    }
}

pub fn choice(victims: &[u64], ranks: Range<u32>) -> Rc<Choice> {
    let victims = victims.iter().copied().map(JobId).collect();
    Rc::new(Choice { victims, awaited: Vec::new(), placement: shares(ranks) })
}
