// SPDX-License-Identifier: LGPL-3.0-only

//! Small clusters of whole-node jobs, for the unit tests of every part.

use super::{Cluster, Inventory};
use crate::job::{Allocation, JobFacts};
use crate::model::job_id::JobId;
use crate::model::request::{Request, Shape};
use crate::model::resources::{Amount, NodeAmount};
use crate::model::time::Instant;
use std::ops::Range;

pub const NODE: Amount = Amount::new(4, 0);

pub fn at(seconds: f64) -> Instant {
    Instant::from_seconds(seconds)
}

pub fn cluster(nodes: u32) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.nodes.set_inventory(Inventory::uniform(nodes, NODE));
    cluster
}

pub fn normal(id: u64, count: u32) -> JobFacts {
    JobFacts::new(JobId(id), Request::new(Shape::Nodes { count, each: NODE, exclusive: true }))
}

pub fn standby(id: u64, count: u32) -> JobFacts {
    JobFacts { class: 0.0, ..normal(id, count) }
}

pub fn shares(ranks: Range<u32>) -> Vec<NodeAmount> {
    ranks.map(|rank| NodeAmount { rank, amount: NODE }).collect()
}

/// The job has waited since time 0.
pub fn submit(cluster: &mut Cluster, facts: JobFacts, priority: u32) {
    let id = facts.id;
    cluster.jobs.set_facts(facts);
    cluster.jobs.enter_sched(at(0.0), id, priority, false);
}

/// The job has run since time 0.
pub fn run(cluster: &mut Cluster, facts: JobFacts, ranks: Range<u32>) {
    let (id, expires) = (facts.id, facts.time_limit);
    submit(cluster, facts, 16);
    cluster.start(at(0.0), id, Allocation { shares: shares(ranks), expires, priority: 16 });
}
