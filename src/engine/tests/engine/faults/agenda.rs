// SPDX-License-Identifier: LGPL-3.0-only

//! What is due to happen, in order of time.

use killbot_engine::{JobId, LimitSurvey, Query, Survey};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Answer {
    pub load: u32,
    pub ticket: u64,
    /// When it was true.
    pub taken: f64,
    pub content: Result<Box<(Survey, LimitSurvey)>, String>,
}

pub enum Event {
    /// A user submits a job, and the standby backlog is filled up.
    Submit,
    Fault,
    /// Submissions and faults are over.
    Calm,
    Schedule,
    PrologOver(JobId),
    Finish(JobId),
    /// A warned job has saved its state. It cannot take that back on a reprieve.
    ExitOnWarning(JobId),
    Retire(JobId),
    ReleaseNode(JobId),
    Load,
    TakeSurvey {
        load: u32,
        query: Query,
    },
    Answer(Answer),
    History {
        load: u32,
        job: JobId,
    },
}

#[derive(Default)]
pub struct Agenda {
    /// The bits of positive times sort as the times do.
    events: BTreeMap<(u64, usize), Event>,
    added: usize,
}

impl Agenda {
    pub fn add(&mut self, time: f64, event: Event) {
        self.added += 1;
        self.events.insert((time.to_bits(), self.added), event);
    }

    pub fn next_time(&self) -> f64 {
        self.events.first_key_value().map_or(f64::INFINITY, |(key, _)| f64::from_bits(key.0))
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.events.pop_first().map(|(_, event)| event)
    }
}
