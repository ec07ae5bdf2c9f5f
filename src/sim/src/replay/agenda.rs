//! What is due to happen, in order of time.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use killbot_engine::model::job_id::JobId;

/// Seconds that can be a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub f64);

impl Eq for Time {}

impl Ord for Time {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Something that a running job does. Of those due together, the first listed comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// It has done all its work.
    Finishes,
    /// It has saved its state of its own accord.
    Checkpoints,
    /// It has saved its state after a warning, and leaves.
    HeedsWarning,
    /// Its processes are gone, and its epilog is over.
    Exits,
}

/// Events are never withdrawn: one that no longer applies is ignored when it is due.
#[derive(Default)]
pub struct Agenda(BinaryHeap<Reverse<(Time, Event, JobId)>>);

impl Agenda {
    pub fn add(&mut self, at: f64, event: Event, id: JobId) {
        self.0.push(Reverse((Time(at), event, id)));
    }

    pub fn next_time(&self) -> Option<f64> {
        self.0.peek().map(|Reverse((at, ..))| at.0)
    }

    pub fn pop_due(&mut self, now: f64) -> Option<(Event, JobId)> {
        self.next_time().filter(|&at| at <= now)?;
        self.0.pop().map(|Reverse((_, event, id))| (event, id))
    }
}
