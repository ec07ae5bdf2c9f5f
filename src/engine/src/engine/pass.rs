//! A pass: the walk over waiting jobs in the scheduler's order (rule 6), a slice at a time.

use super::Engine;
use super::backfill::Blocked;
use super::blunt::Strike;
use super::jobs::{JobMap, JobSet, Place};
use super::serve::Service;
use super::turns::Kind;
use crate::model::job_id::JobId;
use crate::model::resources::{Amount, Share};
use crate::reason::Reason;
use crate::record::Outcome;
use crate::settings::Handler;
use crate::survey::Policy;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

/// Nodes and jobs examined in one slice.
pub(super) const SLICE: usize = 10_000;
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

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Walk,
    /// Of `overkill` and `onekill`.
    Strike,
    Dependents,
    Settle,
    Finish,
}

#[derive(Default)]
pub(super) struct Pass {
    phase: Phase,
    cursor: Option<Place>,
    /// The engine's count of releases when the pass began.
    releases: u64,
    pub service: Option<Service>,
    pub strikes: VecDeque<Strike>,
    pub lanes: BTreeMap<Arc<str>, Lane>,
    /// Unserved jobs that the scheduler is trying to start.
    pub blocked: Vec<Blocked>,
    /// Served jobs that have victims and come after a blocked job.
    pub served_behind: JobSet,
    pub served: Vec<Kind>,
    /// Served jobs that are held, because by starting early they could spoil an earlier plan.
    pub yielding: JobSet,
    /// Set aside, for this pass only, for jobs that fit but have not waited long enough.
    pub set_aside: JobMap<Vec<Share>>,
    /// Jobs whose plans stand.
    pub kept: JobSet,
    /// Jobs whose plans may take their next step.
    pub ready: Vec<JobId>,
    pub fruitful: bool,
}

impl Engine {
    pub(super) fn begin_pass(&mut self) {
        self.work.set(0);
        self.latecomers.clear();
        self.find_stuck();
        self.adopt_orphans();
        self.suspend_plans();
        (self.pass, self.passing) =
            (Some(Pass { releases: self.releases, ..Pass::default() }), true);
    }

    pub(super) fn abandon_pass(&mut self) {
        self.resume_plans();
        if let Some(mut pass) = self.pass.take() {
            self.end_promises(&mut pass);
        }
        self.passing = false;
    }

    fn end_promises(&mut self, pass: &mut Pass) {
        for (_, placement) in pass.set_aside.drain(..) {
            self.cluster.subtract(&placement, |node| &mut node.promised);
        }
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

    /// One slice. It ends early where the next part may be long, so that no two add up.
    pub(super) fn continue_pass(&mut self) {
        let Some(mut pass) = self.pass.take() else { return };
        match pass.phase {
            Phase::Walk if self.paused => pass.phase = Phase::Dependents,
            Phase::Walk if self.settings.handler != Handler::Minkill => {
                self.find_strikes(&mut pass);
                pass.phase = Phase::Strike;
            }
            Phase::Strike => match pass.strikes.pop_front() {
                Some(strike) => self.continue_strike(&mut pass, strike),
                None => pass.phase = Phase::Dependents,
            },
            Phase::Walk | Phase::Dependents => self.serve_for_a_slice(&mut pass),
            Phase::Settle => {
                self.settle(&mut pass);
                pass.phase = Phase::Finish;
            }
            Phase::Finish => return self.finish_pass(&pass),
        }
        self.pass = Some(pass);
    }

    fn serve_for_a_slice(&mut self, pass: &mut Pass) {
        if let Some(service) = pass.service.take() {
            return self.continue_service(pass, service);
        }
        let slice_ends = self.work.get() + SLICE;
        while self.work.get() < slice_ends && pass.service.is_none() && pass.phase != Phase::Settle
        {
            self.work.set(self.work.get() + 4);
            if pass.phase == Phase::Walk {
                self.walk(pass);
            } else if !self.serve_next_dependent(pass) {
                pass.phase = Phase::Settle;
            }
        }
    }

    fn walk(&mut self, pass: &mut Pass) {
        let after = pass.cursor.map_or(Bound::Unbounded, Bound::Excluded);
        let Some(&place) = self.waiting.contenders.range((after, Bound::Unbounded)).next() else {
            pass.phase = Phase::Dependents;
            return;
        };
        pass.cursor = Some(place);
        let id = place.1;
        if pass.kept.contains(&id) {
            // Its priority has been lowered since it was served.
            return;
        }
        self.resume_plan(id);
        let queue = self.jobs[&id].facts.queue.clone();
        if self.pace.queues.binary_search(&queue).is_err() {
            // It came after the survey, so whether it can start is unknown.
            return self.cut_short(pass);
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
            if deep >= lanes && pass.kept.len() >= self.plans.len() {
                pass.phase = Phase::Dependents;
            }
            return;
        }
        // Matching a long hostlist takes as long as a slice.
        let request = self.jobs[&id].facts.request.as_ref();
        let terms =
            request.map_or(Some(0), |request| request.constraint.terms_within(SLICE as u64));
        self.work.set(self.work.get() + terms.map_or(SLICE, |terms| terms as usize));
        match self.may_serve(pass, id) {
            Ok(waiter) => self.begin_service(pass, waiter),
            Err(reason) => self.note_unserved(pass, id, reason),
        }
    }

    /// A job cannot be judged, and so neither can those behind it. Their plans wait for the next pass.
    pub(super) fn cut_short(&mut self, pass: &mut Pass) {
        pass.kept.extend(self.plans.keys());
        pass.phase = Phase::Settle;
        self.put_dependents_off();
        self.pace.touch();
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

    pub(super) fn note_unserved(&mut self, pass: &mut Pass, id: JobId, reason: Reason) {
        let name = self.survey.scheduler.lane(&self.jobs[&id].facts.queue);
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

    /// Lets go of the plans that the walk did not keep, and stakes the claims of the rest.
    fn settle(&mut self, pass: &mut Pass) {
        self.resume_plans();
        self.end_promises(pass);
        let fallen = self.plans.keys().filter(|waiter| !pass.kept.contains(*waiter));
        for waiter in fallen.copied().collect::<Vec<_>>() {
            self.close_plan(waiter, Outcome::Overtaken);
        }
        self.passing = false;
        let newly_gated = self.tend_gates();
        self.stake_claims(pass);
        self.claims.round.any_new |= newly_gated;
        self.blockers =
            pass.lanes.iter().filter_map(|(n, l)| Some((n.clone(), l.blocker?))).collect();
    }

    /// The claims have been issued, and the plans that are ready take their next step.
    fn finish_pass(&mut self, pass: &Pass) {
        let fruitful = pass.fruitful || !pass.ready.is_empty();
        self.pace.rest_after_pass(self.now, self.work.get(), fruitful);
        // New claims must reach the scheduler before anything is freed: the next survey sees
        // to that. They may also start the job with no victim at all.
        let fresh = self.now <= self.pace.surveyed_at + SURVEY_SHELF_LIFE;
        // A job that has ended or come during the search may likewise change the answer.
        let is_settled = !self.claims.round.any_new
            && self.releases == pass.releases
            && self.latecomers.is_empty();
        let claimed =
            |waiter: &JobId| is_settled || self.plans.get(waiter).is_none_or(|plan| plan.claimed);
        let count = pass.ready.iter().take_while(|waiter| fresh && claimed(waiter)).count();
        if count < pass.ready.len() {
            self.pace.hurry();
        }
        pass.ready[..count].iter().for_each(|&waiter| self.commit(waiter));
        self.plans.values_mut().for_each(|plan| plan.claimed = true);
    }
}
