//! The host's own questions about the engine's state. None of them changes a decision.

use super::Engine;
use super::jobs::Stage;
use crate::job::JobFacts;
use crate::model::job_id::JobId;
use crate::view::Counters;

impl Engine {
    pub fn facts(&self, id: JobId) -> Option<&JobFacts> {
        self.jobs.get(&id).map(|job| &job.facts)
    }

    /// If a running job has been warned or ended: for which job, and whether only warned.
    pub fn doom_of(&self, id: JobId) -> Option<(JobId, bool)> {
        let doom = self.tenants.get(&id)?.doom.as_ref()?;
        Some((doom.warning.waiter, doom.ended.is_none()))
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// The jobs in SCHED, held or not.
    pub fn jobs_in_line(&self) -> impl Iterator<Item = JobId> + '_ {
        self.jobs.values().filter(|job| job.stage == Stage::Sched).map(|job| job.facts.id)
    }

    pub fn is_in_line(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.stage == Stage::Sched)
    }

    /// Whether a pass or a plan is under way, to which each waiting job's priority matters.
    pub fn is_planning(&self) -> bool {
        self.pass.is_some() || !self.plans.is_empty()
    }

    /// The waiting jobs that have plans.
    pub fn planned_jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.plans.keys().copied()
    }

    /// How many running jobs are past their promise, and how many have yet to be.
    pub fn preemptible_counts(&self, now: f64) -> (usize, usize) {
        let preemptible = self.tenants.values().filter(|tenant| tenant.class.is_finite());
        preemptible.fold((0, 0), |(past, ahead), tenant| match tenant.promise_ends() <= now {
            true => (past + 1, ahead),
            false => (past, ahead + 1),
        })
    }

    /// Whether any job that is not standby is waiting for the scheduler.
    pub fn has_waiting_jobs(&self) -> bool {
        !self.waiting.by_wait.is_empty()
    }

    /// Why the last survey failed, if it did.
    pub fn trouble(&self) -> Option<&str> {
        self.pace.doubt.as_deref()
    }

    /// For tests and benchmarks: the search's problem for a waiting job, as a pass would pose it.
    pub fn problem_for(&mut self, now: f64, id: JobId) -> Option<crate::search::Problem> {
        self.advance(now);
        let waiter = self.waiter(id)?;
        let scope = self.scope_of(&waiter);
        let room = self.room(&waiter);
        let mut problem = self.victim_problem(room, &waiter, scope.as_ref(), self.tenants.iter());
        crate::cost::apply(self.settings.order, &mut problem);
        Some(problem)
    }
}
