//! What a replay yields: one record each time a job gives back its resources.

use killbot_engine::model::job_id::JobId;
use killbot_engine::model::resources::{self, Amount, NodeAmount};

use crate::workload::Job;

/// One stay of a job on the machine. A preempted job has several.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// As in Flux, a resubmitted job has a new id.
    pub id: JobId,
    pub job: Job,
    pub queued: f64,
    pub started: f64,
    /// When it gave back its resources, after its epilog.
    pub ended: f64,
    pub shares: Vec<NodeAmount>,
    pub preemption: Option<Preemption>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preemption {
    /// The job that it had to leave for.
    pub waiter: JobId,
    /// When it stopped working.
    pub at: f64,
    /// Until when its work was saved: its start, or its last checkpoint.
    pub saved_until: f64,
    /// The seconds that it took to save its state on a warning.
    pub saving: f64,
}

impl Run {
    pub fn size(&self) -> Amount {
        resources::total(&self.shares)
    }

    /// From here to its end, the run held resources for nothing.
    pub fn useful_until(&self) -> f64 {
        let finished = self.ended.min(self.started + self.job.runtime);
        self.preemption.map_or(finished, |preemption| preemption.saved_until)
    }

    /// Whether it left because its time limit was cut to fit a gap, and for no other job.
    pub fn was_cut_short(&self) -> bool {
        self.preemption.is_some_and(|preemption| preemption.waiter == self.id)
    }

    /// When it finished or was preempted.
    pub fn stopped(&self) -> f64 {
        self.preemption.map_or_else(|| self.useful_until(), |preemption| preemption.at)
    }

    /// Seconds of work that must be done again.
    pub fn lost_seconds(&self) -> f64 {
        self.preemption.map_or(0.0, |preemption| {
            (preemption.at - preemption.saved_until - preemption.saving).max(0.0)
        })
    }

    pub fn lost_core_hours(&self) -> f64 {
        self.lost_seconds() * f64::from(self.size().cores) / 3600.0
    }

    /// Whether the two have a node in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_on = |rank| other.shares.binary_search_by_key(&rank, |share| share.rank).is_ok();
        self.shares.iter().any(|share| is_on(share.rank))
    }
}
