//! Whether a job may start ahead of jobs that outrank it and cannot be served.

use super::Engine;
use super::fit::{self, Waiter};
use super::pass::{Pass, SLICE};
use super::plan::Step;
use super::serve::Task;
use crate::model::job_id::JobId;
use crate::model::resources::{Amount, Share};
use crate::reason::Reason;
use crate::search::Fit;
use fixedbitset::FixedBitSet;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, ready};

/// Allowed for victims to exit, in judging whether a job would end before a reservation.
const EXIT_ALLOWANCE: f64 = 60.0;

/// A job that the scheduler would start first, if it could.
#[derive(Debug)]
pub(super) struct Blocked {
    id: JobId,
    /// None if it is unmodelled.
    waiter: Option<Waiter>,
    lane: Arc<str>,
    /// The scheduler keeps a reservation for it.
    reserves: bool,
    /// When that reservation begins, once it has been worked out.
    shadow: Option<Option<f64>>,
}

impl Blocked {
    pub fn new(id: JobId, waiter: Option<Waiter>, lane: Arc<str>, reserves: bool) -> Self {
        Self { id, waiter, lane, reserves, shadow: None }
    }

    fn behind(&self) -> Reason {
        Reason::Behind { job: Some(self.id) }
    }
}

/// How far a job with a plan has come past the blocked jobs.
#[derive(Default)]
pub(super) struct Overtaking {
    passed: usize,
    /// What is freed would start the job that has a reservation, which then passes to the next.
    passes_on: Option<bool>,
    /// With the plan's victims gone.
    shadows: BTreeMap<JobId, Option<f64>>,
}

impl Engine {
    /// Whether a reservation for `blocked` would stand in the way of a job that ends after it.
    fn binds(&self, blocked: &Blocked, waiter: &Waiter) -> bool {
        let apart = blocked.waiter.as_ref().is_some_and(|job| job.nodes.is_disjoint(&waiter.nodes));
        // Fluxion reserves nodes. sched-backfill reserves only a time, wherever a job would run.
        let reserves_nodes = self.survey.scheduler.queue_policies.is_some();
        let unmodelled_elsewhere = blocked.waiter.is_none() && blocked.lane != waiter.lane;
        !(unmodelled_elsewhere || (reserves_nodes && apart))
    }

    /// When a blocked job could start, by the time limits of the jobs that will go on running.
    fn shadow(&self, blocked: &Blocked) -> Option<f64> {
        self.time_to_fit(blocked.waiter.as_ref()?, |tenant| tenant.expires)
    }

    fn ends_before(&self, waiter: &Waiter, shadow: Option<f64>, start: f64) -> bool {
        let ends = waiter.facts.time_limit.map(|limit| start + limit);
        ends.zip(shadow).is_some_and(|(ends, shadow)| ends <= shadow)
    }

    /// A cheap test before any search: kills can only bring a reservation forward.
    pub(super) fn ends_in_time(
        &self,
        pass: &mut Pass,
        waiter: &Waiter,
    ) -> Poll<Result<(), Reason>> {
        for blocked in pass.blocked.iter_mut().filter(|job| job.reserves && self.binds(job, waiter))
        {
            if waiter.facts.time_limit.is_some() && blocked.shadow.is_none() {
                blocked.shadow = Some(self.shadow(blocked));
                return Poll::Pending;
            }
            if !self.ends_before(waiter, blocked.shadow.flatten(), self.now) {
                return Poll::Ready(Err(blocked.behind()));
            }
        }
        Poll::Ready(Ok(()))
    }

    /// With the job's plan in place: would the scheduler give what is freed to this job?
    pub(super) fn may_overtake(
        &mut self,
        pass: &Pass,
        waiter: &Waiter,
        mut progress: Overtaking,
    ) -> Result<Task, Reason> {
        let plan = &self.plans[&waiter.facts.id];
        // A blocked job has first call on what is freed for any job behind it.
        let behind = pass.served_behind.iter().filter(|_| !plan.victims.is_empty());
        let behind =
            behind.filter(|&&id| id != waiter.facts.id).filter_map(|id| self.plans.get(id));
        let behind = behind.flat_map(|plan| &plan.placement);
        let placement: Vec<Share> = plan.placement.iter().chain(behind).copied().collect();
        self.cluster.subtract(&placement, |node| &mut node.promised);
        let obstacle = self.find_obstacle(pass, waiter, &mut progress);
        self.cluster.add(&placement, |node| &mut node.promised);
        match obstacle {
            Poll::Pending => Ok(Task::Overtake(progress)),
            Poll::Ready(obstacle) => obstacle.map_or(Ok(Task::Served), |job| Err(job.behind())),
        }
    }

    fn find_obstacle<'a>(
        &self,
        pass: &'a Pass,
        waiter: &Waiter,
        progress: &mut Overtaking,
    ) -> Poll<Option<&'a Blocked>> {
        let (plan, slice_ends) = (&self.plans[&waiter.facts.id], self.work.get() + SLICE);
        let start = match plan.step {
            Step::Chosen => self.now + self.settings.grace + EXIT_ALLOWANCE,
            Step::Warned { deadline } => deadline.max(self.now) + EXIT_ALLOWANCE,
            _ => self.now,
        };
        let frees = !plan.victims.is_empty();
        let has_room = |job: &Waiter| self.room(job).suffices();
        let passes_on = *progress.passes_on.get_or_insert_with(|| {
            let reserving = pass.blocked.iter().filter(|job| frees && job.reserves);
            reserving.filter_map(|job| job.waiter.as_ref()).any(has_room)
        });
        while let Some(blocked) = pass.blocked.get(progress.passed) {
            if self.work.get() >= slice_ends {
                return Poll::Pending;
            }
            if (blocked.reserves || passes_on)
                && self.binds(blocked, waiter)
                && !self.ends_before(waiter, ready!(self.known_shadow(blocked, progress)), start)
            {
                return Poll::Ready(Some(blocked));
            }
            if let Some(rival) = blocked.waiter.as_ref().filter(|_| frees)
                && !rival.nodes.is_disjoint(&waiter.nodes)
                && has_room(rival)
                && ready!(self.could_start(pass, rival, progress))
            {
                return Poll::Ready(Some(blocked));
            }
            progress.passed += 1;
        }
        Poll::Ready(None)
    }

    /// Working a shadow out is a sweep, which ends the task.
    fn known_shadow(&self, blocked: &Blocked, progress: &mut Overtaking) -> Poll<Option<f64>> {
        if let Some(&shadow) = progress.shadows.get(&blocked.id) {
            return Poll::Ready(shadow);
        }
        progress.shadows.insert(blocked.id, self.shadow(blocked));
        Poll::Pending
    }

    /// Whether only room keeps a blocked job from starting.
    fn could_start(&self, pass: &Pass, job: &Waiter, progress: &mut Overtaking) -> Poll<bool> {
        let scheduler = &self.survey.scheduler;
        let first = pass.blocked.iter().find(|blocked| blocked.lane == job.lane);
        let Some(first) = first.filter(|first| first.reserves && first.id != job.facts.id) else {
            return Poll::Ready(true);
        };
        Poll::Ready(ready!(self.known_shadow(first, progress)).is_none_or(|begins| {
            self.ends_before(job, Some(begins), self.now)
                || (scheduler.queue_policies.is_some() && self.fits_beside(job, first, begins))
        }))
    }

    /// Whether a job could have room on nodes that Fluxion has not reserved for `first`. Which
    /// those are is known only if `first` needs every whole node that it could have by then.
    fn fits_beside(&self, job: &Waiter, first: &Blocked, begins: f64) -> bool {
        let Some(first) = &first.waiter else { return true };
        // A job that has yet to start may have come and gone by then.
        if first.nodes.ones().any(|rank| self.cluster.nodes[rank].promised != Amount::ZERO) {
            return true;
        }
        let mut problem = self.populate(self.room(first), first, self.tenants.iter(), |tenant| {
            (tenant.expires <= begins).then_some(0.0)
        });
        let everyone: Vec<usize> = (0..problem.candidates.len()).collect();
        let reserved = fit::placement(&problem, &everyone);
        problem.need += 1;
        let whole =
            |share: &Share| share.amount == self.cluster.nodes[share.rank as usize].capacity;
        if Fit::without(&problem, everyone).fits() || !reserved.iter().all(whole) {
            return true;
        }
        let mut nodes = FixedBitSet::clone(&job.nodes);
        reserved.iter().for_each(|share| nodes.remove(share.rank as usize));
        self.room(&Waiter { nodes: Arc::new(nodes), ..job.clone() }).suffices()
    }
}
