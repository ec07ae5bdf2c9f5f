//! A copy of the plugin's state, on which `plan` and `report` work at no cost to the job manager.

use anyhow::{Context, Result};
use killbot_engine::model::idset::IdSet;
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::preview::{Preview, preview};
use killbot_engine::view::{ClusterSnapshot, JobSnapshot};
use killbot_engine::{Inventory, LimitSurvey, State};
use serde_json::json;

use crate::flux::{Flux, reword};
use crate::words::hostlist;

pub struct Snapshot {
    pub cluster: ClusterSnapshot,
    pub inventory: Inventory,
    /// In order of id.
    pub jobs: Vec<JobSnapshot>,
    limits: LimitSurvey,
}

impl Snapshot {
    pub fn take(flux: &Flux) -> Result<Self> {
        const OWNER_ONLY: &str =
            "only the instance owner may see every job; try `flux killbot why`";
        let jobs: Vec<JobSnapshot> =
            flux.ask_all("jobs").map_err(|error| reword(error, libc::EPERM, OWNER_ONLY))?.jobs;
        let may_be_limited =
            |job: &&JobSnapshot| job.state == State::Depend && !job.facts.bank.is_empty();
        let limits =
            flux.limits(&jobs.iter().filter(may_be_limited).map(|job| job.facts.id).collect())?;
        // Asked last, so that no job has a time later than the cluster's.
        let cluster: ClusterSnapshot = flux.ask("cluster", json!({}))?;
        let inventory = Inventory::from_r(&cluster.execution).context("cannot read R")?;
        Ok(Self { cluster, inventory, jobs, limits })
    }

    pub fn preview(&self) -> Result<Preview> {
        Ok(preview(&self.cluster, self.jobs.iter().cloned(), &self.limits)?)
    }

    /// Makes this the only waiting job, and one that has waited long enough.
    pub fn replace_queue(&mut self, job: JobSnapshot) {
        self.jobs.retain(|job| !is_pending(job));
        self.jobs.push(job);
        self.limits = LimitSurvey::default();
        self.cluster.settings.kill_after = 0.0;
        self.cluster.settings.queues.values_mut().for_each(|queue| queue.kill_after = None);
    }

    /// Each job in RUN, with what it holds.
    pub fn running(&self) -> impl Iterator<Item = (&JobSnapshot, &[NodeAmount])> {
        self.jobs.iter().filter_map(|job| match &job.state {
            State::Run(allocation) => Some((job, &allocation.shares[..])),
            _ => None,
        })
    }

    /// The hosts of these ranks, as a hostlist.
    pub fn hosts(&self, ranks: &IdSet) -> String {
        let Inventory { nodes, hosts, .. } = &self.inventory;
        let host = |rank| hosts.get(nodes.binary_search_by_key(&rank, |node| node.rank).ok()?);
        hostlist(ranks.iter().filter_map(host).map(String::as_str))
    }
}

pub fn is_pending(job: &JobSnapshot) -> bool {
    matches!(job.state, State::Depend | State::Priority | State::Sched { .. })
}
