//! A round of claims: every waiting job is judged by the plans that stand, a slice at a time.

use super::Engine;
use super::claim::HELD;
use super::guard::RivalNodes;
use super::jobs::{Job, JobMap};
use super::pass::{DEPTH, Pass, SLICE};
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use crate::settings::Handler;
use std::sync::Arc;

/// Judging a job takes as long as examining this many.
const JUDGING_WORK: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Round {
    number: u64,
    /// Jobs that may be yet to judge.
    left: Vec<JobId>,
    /// Lifts alone will not do.
    holds_rivals: bool,
    /// It has lifted or held a job anew.
    pub any_new: bool,
}

impl Round {
    pub fn is_over(&self) -> bool {
        self.left.is_empty()
    }
}

impl Engine {
    /// Begins a round that finds no job to lift or hold.
    pub(super) fn release_claims(&mut self) {
        let claims = &mut self.claims;
        claims.guards.clear();
        let left = claims.wanted.keys().copied().collect();
        claims.round = Round { number: claims.round.number + 1, left, ..Round::default() };
    }

    /// Begins a round, and judges at once the jobs that the pass has served.
    pub(super) fn stake_claims(&mut self, pass: &Pass) {
        self.release_claims();
        let settings = &self.settings;
        if self.plans.is_empty() || settings.dry_run || settings.handler != Handler::Minkill {
            return;
        }
        (self.claims.guards, self.claims.rival_nodes) = (self.guards(pass), RivalNodes::default());
        self.claims.slack = self.cluster.usable().fold((Amount::ZERO, 0), |(sum, count), node| {
            let open = node.capacity - (node.running + node.stuck);
            (sum + open, count + u32::from(open != Amount::ZERO))
        });

        let in_front = pass.lanes.values().flat_map(|lane| &lane.front);
        let mut served: JobMap<Option<u32>> =
            in_front.chain(self.plans.keys()).map(|&id| (id, None)).collect();
        let lifted = self.claims.guards.values().flat_map(|guard| &guard.lifted);
        let raised = lifted.filter(|(place, lift)| *lift != self.jobs[&place.1].priority);
        served.extend(raised.map(|&(place, lift)| (place.1, Some(lift))));
        let in_line = |id: &&JobId| self.jobs.get(*id).is_some_and(Job::is_in_line);
        served.extend(pass.yielding.iter().filter(in_line).map(|&id| (id, Some(HELD))));
        served.iter().for_each(|(&id, &priority)| self.stake(id, priority));
        // No lift may pass a job that the walk has missed.
        let missed = self.latecomers.iter().filter(|id| !served.contains_key(*id));
        let in_line = |id: &&JobId| self.jobs.get(*id).is_some_and(Job::is_in_line);
        for id in missed.filter(in_line).copied().collect::<Vec<_>>() {
            self.reclaim(id);
        }

        let one_lane =
            self.survey.scheduler.queue_policies.is_none() || self.pace.queues == [Arc::default()];
        if !one_lane || self.claims.guards.values().any(|guard| guard.leaky || guard.obstructed) {
            let waiting = self.waiting.backlog.iter().chain(&self.waiting.contenders);
            self.claims.round.holds_rivals = true;
            self.claims.deep_from = self.waiting.backlog.iter().nth(2 * DEPTH).copied();
            self.claims.round.left.extend(waiting.rev().map(|place| place.1));
        }
    }

    pub(super) fn continue_round(&mut self) {
        let left = &mut self.claims.round.left;
        let slice = left.split_off(left.len().saturating_sub(SLICE / JUDGING_WORK));
        self.work.set(self.work.get() + JUDGING_WORK * slice.len());
        slice.into_iter().rev().for_each(|id| self.judge(id));
    }

    /// A job is about to be judged on its own, which the round must not undo.
    pub(super) fn leave_round(&mut self, id: JobId) {
        if self.claims.wanted.contains_key(&id) {
            self.judge(id);
        }
        self.jobs[&id].judged = self.claims.round.number;
    }

    fn judge(&mut self, id: JobId) {
        let round = &self.claims.round;
        if let Some(job) = self.jobs.get(&id).filter(|job| job.judged != round.number) {
            let held = round.holds_rivals && job.is_in_line() && self.is_rival(id);
            self.stake(id, held.then_some(HELD));
        }
    }

    fn stake(&mut self, id: JobId, priority: Option<u32>) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.judged = self.claims.round.number;
        if self.claims.wanted.get(&id).copied() != priority {
            self.claims.round.any_new |= priority.is_some();
            self.want(id, priority);
        }
    }
}
