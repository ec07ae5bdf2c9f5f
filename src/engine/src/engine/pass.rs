//! A pass: the walk over waiting jobs in the scheduler's order (rule 6), a slice at a time.

use super::Engine;
use super::backfill::Blocked;
use super::jobs::{JobSet, Rank};
use super::turns::Kind;
use crate::model::job_id::JobId;
use crate::model::resources::{Amount, Share};
use crate::reason::Reason;
use crate::record::Outcome;
use crate::settings::Handler;
use crate::survey::Policy;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

/// Nodes and jobs examined in one slice.
const SLICE: usize = 10_000;
/// How many jobs past the first that cannot be served a pass considers in each lane.
pub(super) const DEPTH: usize = 32;
/// Nothing is ended on the strength of a survey older than this.
const SURVEY_SHELF_LIFE: f64 = 10.0;

/// One of the scheduler's lists, as far as the pass has come.
#[derive(Debug, Default)]
pub(super) struct Lane {
    /// The first job that cannot be served.
    pub blocker: Option<JobId>,
    /// The blocker may yet be served, when it has waited long enough.
    pub blocker_is_young: bool,
    unserved: usize,
    /// The jobs served before the blocker, in order.
    pub front: Vec<JobId>,
    /// One of its served jobs yields, which leaves a gap that later ones could slip through.
    pub has_gap: bool,
}

#[derive(Debug, Default)]
pub(super) struct Pass {
    cursor: Option<Rank>,
    walked: bool,
    pub lanes: BTreeMap<Arc<str>, Lane>,
    /// Unserved jobs that the scheduler is trying to start.
    pub blocked: Vec<Blocked>,
    /// What is promised to served jobs that have victims and come after a blocked job.
    pub promised_behind: Vec<Share>,
    pub served: Vec<Kind>,
    /// Served jobs that are held, because by starting early they could spoil an earlier plan.
    pub yielding: JobSet,
    /// Set aside, for this pass only, for jobs that fit but have not waited long enough.
    pub set_aside: Vec<Share>,
    /// Jobs whose plans stand.
    pub kept: JobSet,
    /// Jobs whose plans may take their next step.
    pub ready: Vec<JobId>,
    pub fruitful: bool,
}

impl Engine {
    pub(super) fn begin_pass(&mut self) {
        self.work.set(0);
        self.find_stuck();
        self.adopt_orphans();
        self.suspend_plans();
        (self.pass, self.passing) = (Some(Pass::default()), true);
    }

    pub(super) fn abandon_pass(&mut self) {
        self.resume_plans();
        if let Some(pass) = self.pass.take() {
            self.cluster.subtract(&pass.set_aside, |node| &mut node.promised);
        }
        self.passing = false;
    }

    /// Rule 5: what is on its way back counts as free, but only for `plan-timeout`.
    pub(super) fn find_stuck(&mut self) {
        self.cluster.nodes.iter_mut().for_each(|node| node.stuck = Amount::ZERO);
        let cleaning = self.leavers.values().map(|job| (job.since, &job.shares[..]));
        let housekeeping = self.survey.housekeeping.iter();
        for (since, shares) in cleaning.chain(housekeeping.map(|job| (job.since, &job.shares[..])))
        {
            let overdue = since + self.settings.plan_timeout;
            if overdue <= self.now {
                self.cluster.add(shares, |node| &mut node.stuck);
            } else {
                self.pace.wake_by(overdue);
            }
        }
    }

    pub(super) fn continue_pass(&mut self) {
        let Some(mut pass) = self.pass.take() else { return };
        let slice_ends = self.work.get() + SLICE;
        if self.paused {
            pass.walked = true;
        } else if self.settings.handler != Handler::Minkill {
            self.blunt_pass(&mut pass);
            pass.walked = true;
        }
        while self.work.get() < slice_ends {
            self.work.set(self.work.get() + 4);
            if !pass.walked {
                self.walk(&mut pass);
            } else if !self.serve_next_dependent(&mut pass) {
                return self.finish_pass(pass);
            }
        }
        self.pass = Some(pass);
    }

    fn walk(&mut self, pass: &mut Pass) {
        let after = pass.cursor.map_or(Bound::Unbounded, Bound::Excluded);
        let Some(&rank) = self.waiting.contenders.range((after, Bound::Unbounded)).next() else {
            pass.walked = true;
            return;
        };
        pass.cursor = Some(rank);
        let id = rank.1;
        if pass.kept.contains(&id) {
            // Its priority has been lowered since it was served.
            return;
        }
        self.resume_plan(id);
        let queue = self.jobs[&id].facts.queue.clone();
        if self.pace.queues.binary_search(&queue).is_err() {
            // It came after the survey, so whether it can start is unknown. The next pass will see.
            pass.kept.extend(self.plans.keys());
            pass.walked = true;
            self.pace.touch();
            return;
        }
        if self.survey.stopped_queues.contains(&queue) {
            self.close_plan(id, Outcome::Left);
            return self.conclude(id, Reason::QueueStopped);
        }
        let lane = self.survey.scheduler.lane(&queue);
        if pass.lanes.get(&lane).is_some_and(|lane| lane.unserved > DEPTH) {
            self.keep_if_only_delayed(pass, id, &lane);
            let lanes = if lane.is_empty() { 1 } else { self.waiting.queues.len() };
            let deep = pass.lanes.values().filter(|lane| lane.unserved > DEPTH).count();
            pass.walked = deep >= lanes && pass.kept.len() >= self.plans.len();
            return;
        }
        // Matching a long hostlist takes as long as a slice.
        let request = self.jobs[&id].facts.request.as_ref();
        let terms =
            request.map_or(Some(0), |request| request.constraint.terms_within(SLICE as u64));
        self.work.set(self.work.get() + terms.map_or(SLICE, |terms| terms as usize));
        match self.serve(pass, id, &lane) {
            Ok(waiter) => self.note_served(pass, waiter),
            Err(reason) => self.note_unserved(pass, id, lane, reason),
        }
    }

    /// A plan stands behind a job that has merely not waited long enough, and falls otherwise.
    fn keep_if_only_delayed(&mut self, pass: &mut Pass, id: JobId, lane: &str) {
        if self.plans.contains_key(&id) {
            if pass.lanes.get(lane).is_some_and(|lane| lane.blocker_is_young) {
                pass.kept.insert(id);
            } else {
                self.close_plan(id, Outcome::Overtaken);
            }
        }
    }

    fn note_unserved(&mut self, pass: &mut Pass, id: JobId, name: Arc<str>, reason: Reason) {
        let backfills = self.survey.scheduler.policy_of(&name) == Policy::Backfill;
        let lane = pass.lanes.entry(name.clone()).or_default();
        let is_first = lane.blocker.is_none();
        if is_first {
            lane.blocker = Some(id);
            lane.blocker_is_young = matches!(reason, Reason::TooSoon { .. });
        }
        lane.unserved += 1;
        if is_first || backfills {
            let reserves = backfills && (is_first || self.survey.scheduler.reserves_for_all);
            pass.blocked.push(Blocked::new(id, self.waiter(id), name.clone(), reserves));
        }
        if matches!(reason, Reason::Behind { .. }) {
            self.keep_if_only_delayed(pass, id, &name);
        }
        self.conclude(id, reason);
    }

    /// When a job has waited for `kill-after`. One with a plan has, and a standby job never does.
    pub(super) fn ripens(&self, id: JobId) -> f64 {
        let job = &self.jobs[&id];
        match job.since {
            _ if self.plans.contains_key(&id) => 0.0,
            Some(since) if !job.facts.is_standby() => since + self.settings.kill_after,
            _ => f64::INFINITY,
        }
    }

    fn finish_pass(&mut self, pass: Pass) {
        self.resume_plans();
        self.cluster.subtract(&pass.set_aside, |node| &mut node.promised);
        let fallen = self.plans.keys().filter(|waiter| !pass.kept.contains(*waiter));
        for waiter in fallen.copied().collect::<Vec<_>>() {
            self.close_plan(waiter, Outcome::Overtaken);
        }
        self.passing = false;
        let newly_gated = self.tend_gates();
        let newly_claimed = self.stake_claims(&pass) || newly_gated;
        self.blockers =
            pass.lanes.iter().filter_map(|(n, l)| Some((n.clone(), l.blocker?))).collect();
        self.pace.rest_after_pass(
            self.now,
            self.work.get(),
            pass.fruitful || !pass.ready.is_empty(),
        );

        // New claims must reach the scheduler before anything is freed: the next survey sees
        // to that. They may also start the job with no victim at all.
        let fresh = self.now <= self.pace.surveyed_at + SURVEY_SHELF_LIFE;
        let claimed = |waiter: &JobId| self.plans.get(waiter).is_none_or(|plan| plan.claimed);
        let count =
            pass.ready.iter().take_while(|w| fresh && (!newly_claimed || claimed(w))).count();
        if count < pass.ready.len() {
            self.pace.hurry();
        }
        pass.ready[..count].iter().for_each(|&waiter| self.commit(waiter));
        self.plans.values_mut().for_each(|plan| plan.claimed = true);
    }
}
