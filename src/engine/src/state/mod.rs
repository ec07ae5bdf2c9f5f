// SPDX-License-Identifier: LGPL-3.0-only

//! What is known of the instance: its jobs, its nodes, and what is allocated on each.
//!
//! It holds only what has happened. What is planned belongs to `preemption`.

#[cfg(test)]
pub mod fixtures;
mod jobs;
mod ledger;
mod nodes;
mod pending;
mod ranking;
mod running;
mod shares;

pub use jobs::{Association, Job, JobTable, Place, Revision, Stage};
pub use ledger::Ledger;
pub use nodes::{Inventory, Matching, NodeSet, Nodes};
pub use pending::Pending;
pub use ranking::Ranking;
pub use running::Running;
pub use shares::{Seniority, Shares, Staleness};

use crate::job::{Allocation, History};
use crate::model::job_id::JobId;
use crate::model::resources::{self, NodeAmount};
use crate::model::time::Instant;
use crate::survey::{SchedulerDetails, Survey};
use fixedbitset::FixedBitSet;

/// Iteration order depends only on the operations, so a replay gives the same result.
pub type JobMap<T> = indexmap::IndexMap<JobId, T, rustc_hash::FxBuildHasher>;
pub type JobSet = indexmap::IndexSet<JobId, rustc_hash::FxBuildHasher>;

/// Keeps the ledger in step with the table of jobs.
#[derive(Debug, Default)]
pub struct Cluster {
    pub jobs: JobTable,
    pub nodes: Nodes,
    ledger: Ledger,
    survey: Survey,
    pub scheduler_details: SchedulerDetails,
}

impl Cluster {
    /// All that the scheduler could not give out at this moment.
    pub fn busy(&self) -> Ledger {
        let mut busy = self.ledger().clone();
        self.returning().for_each(|(_, shares)| busy.add(shares));
        busy
    }

    /// What running jobs have. Jobs in CLEANUP are not in it: see [`Cluster::returning`].
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    pub fn set_inventory(&mut self, inventory: Inventory) {
        self.nodes.set_inventory(inventory);
        self.jobs.set_instance_weight(self.nodes.weight());
    }

    pub fn set_survey(&mut self, survey: Survey) {
        self.nodes.set_unusable(&survey.unusable);
        self.survey = survey;
    }

    pub fn start(&mut self, now: Instant, id: JobId, allocation: Allocation) {
        self.ledger.add(&allocation.shares);
        self.jobs.start(now, id, allocation);
    }

    /// A job enters CLEANUP. `allocation` counts only if it was not seen to run.
    pub fn stop(&mut self, now: Instant, id: JobId, allocation: Option<Allocation>) {
        if let Some(job) = self.jobs.running(id) {
            self.ledger.subtract(&job.shares);
        }
        self.jobs.stop(now, id, allocation);
    }

    pub fn restore(&mut self, now: Instant, id: JobId, history: &History) {
        if let Some(job) = self.jobs.running(id).filter(|_| history.bypassed_scheduler) {
            self.ledger.subtract(&job.shares);
        }
        self.jobs.restore(now, id, history);
    }

    /// Whether anything is on its way back on the nodes of these shares.
    pub fn is_returning(&self, shares: &[NodeAmount]) -> bool {
        let ranks: FixedBitSet = resources::ranks(shares).collect();
        self.returning()
            .flat_map(|(_, shares)| resources::ranks(shares))
            .any(|rank| ranks.contains(rank))
    }

    /// What is on its way back from cleanup or housekeeping, and since when.
    pub fn returning(&self) -> impl Iterator<Item = (Instant, &[NodeAmount])> {
        let housekeeping = self.survey.housekeeping.iter();
        let cleanup = self.jobs.all_in_cleanup().map(|(_, job)| (job.since, &job.shares[..]));
        cleanup.chain(housekeeping.map(|job| (Instant::from_seconds(job.since), &job.shares[..])))
    }
}

#[cfg(test)]
mod tests {
    use super::fixtures::*;
    use super::*;
    use crate::model::resources::Amount;

    #[test]
    fn a_job_that_stops_moves_from_the_ledger_to_what_is_returning() {
        let mut cluster = cluster(2);
        run(&mut cluster, standby(1, 1), 0..1);
        assert_eq!(cluster.ledger().on(0), NODE);
        cluster.stop(at(5.0), JobId(1), None);
        assert_eq!(cluster.ledger().on(0), Amount::ZERO);
        assert_eq!(Vec::from_iter(cluster.returning()), [(at(5.0), &shares(0..1)[..])]);
    }

    #[test]
    fn a_job_that_bypassed_the_scheduler_is_taken_out_of_the_ledger_once() {
        let mut cluster = cluster(1);
        run(&mut cluster, standby(1, 1), 0..1);
        let history = History { bypassed_scheduler: true, ..History::default() };
        cluster.restore(at(1.0), JobId(1), &history);
        cluster.stop(at(2.0), JobId(1), None);
        assert_eq!(cluster.ledger().on(0), Amount::ZERO);
    }
}
