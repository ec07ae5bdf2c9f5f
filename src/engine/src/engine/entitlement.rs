// SPDX-License-Identifier: LGPL-3.0-only

//! When the entitled jobs are worked out. That may look at every waiting job of a group, so it is
//! not done for each event: only before a pass or a kill, and otherwise with rests between.

use super::Engine;
use crate::model::class::Precedence;
use crate::model::job_id::JobId;
use crate::model::request::Request;
use crate::model::time::{Duration, Instant};
use crate::planner::Instance;
use crate::state::{JobSet, Staleness};
use std::sync::Arc;

/// For each job examined: about fifty times what examining it takes.
const REST_PER_JOB: Duration = Duration::from_seconds(5e-6);

/// A constraint that is new takes a sweep over the nodes. So many take as long as one job.
const NODES_IN_JOB: usize = 16;

impl Engine {
    pub(crate) fn precedence_of(&self, id: JobId) -> Option<Precedence> {
        let jobs = &self.instance.cluster.jobs;
        jobs.running(id).map(|it| it.precedence).or(jobs.get(id).map(|it| it.precedence))
    }

    /// Whether it is by its share that a waiting job may displace a running one.
    pub fn reclaims(&self, preemptor: JobId, victim: JobId) -> bool {
        let both = self.precedence_of(preemptor).zip(self.precedence_of(victim));
        preemptor != victim && both.is_some_and(|(preemptor, victim)| preemptor.reclaims(victim))
    }

    pub(super) fn entitlements_due(&self) -> Instant {
        match self.instance.cluster.jobs.shares().staleness() {
            Staleness::Fresh => Instant::NEVER,
            Staleness::MayHaveLapsed if self.plans.are_telling() => Instant::EPOCH,
            _ => self.entitlements_rested_at,
        }
    }

    pub(super) fn review_entitlements_if_due(&mut self) {
        if self.entitlements_due() <= self.now {
            self.review_entitlements();
        }
    }

    pub(super) fn review_entitlements_if_rested(&mut self) {
        if self.entitlements_rested_at <= self.now {
            self.review_entitlements();
        }
    }

    pub(super) fn review_entitlements(&mut self) {
        if self.instance.cluster.jobs.shares().staleness() == Staleness::Fresh {
            return;
        }
        let nodes = &self.instance.cluster.nodes;
        let evaluations = nodes.evaluations();
        let (entitled, jobs) = find(&self.instance, &self.plans.seen_through());
        let examined =
            jobs + (nodes.evaluations() - evaluations) as usize * nodes.len() / NODES_IN_JOB;
        self.entitlements_rested_at = self.now + REST_PER_JOB * examined as f64;
        for id in self.instance_mut().cluster.jobs.set_entitled(entitled) {
            let job = &self.instance.cluster.jobs[id];
            if job.is_pending() {
                self.holds.job_moved(&self.instance, self.now, job);
                self.pace.touch();
            }
        }
    }
}

/// Jobs for which others have been ended come `first`, or a newcomer would make those kills vain.
fn find(Instance { cluster, scheduler, .. }: &Instance, first: &[JobId]) -> (JobSet, usize) {
    // Jobs come in runs of one kind, which share their request.
    let mut last: Option<(&Arc<Request>, Option<u64>)> = None;
    let size_of = |id| {
        let facts = &cluster.jobs[id].facts;
        let is_started = !cluster.survey().stopped_queues.contains(&facts.queue);
        let request = facts.request.as_ref().ok().filter(|_| is_started)?;
        if last.is_none_or(|(last, _)| !Arc::ptr_eq(last, request)) {
            let size = cluster.nodes.most_for(request, scheduler.takes_whole_nodes(request.shape));
            last = Some((request, size));
        }
        last?.1
    };
    cluster.jobs.shares().find_entitled(first.iter().map(|&id| &cluster.jobs[id]), size_of)
}
