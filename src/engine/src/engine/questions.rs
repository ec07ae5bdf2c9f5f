// SPDX-License-Identifier: LGPL-3.0-only

//! The host's questions. None of them changes a decision.

use super::Engine;
use crate::job::JobFacts;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::pace::Activity;
use crate::planner::{Preemptor, View};
use crate::preemption::describe;
use crate::reason::Hold;
use crate::record::Victim;
use crate::report::{self, Sources};
use crate::search::Problem;
use crate::settings::Settings;
use crate::state::Stage;
use crate::survey::Groups;
use crate::view::{Counters, JobSnapshot, Page, Preemptible, Status, Terms, Why};

impl Engine {
    pub fn settings(&self) -> &Settings {
        &self.instance.settings
    }

    pub fn groups(&self) -> &Groups {
        self.instance.cluster.jobs.ranking().groups()
    }

    pub fn terms(&self, id: JobId) -> Terms {
        self.sources().terms(id)
    }

    pub fn hold_of(&self, id: JobId) -> Option<Hold> {
        report::why::hold(self.sources(), id)
    }

    pub fn is_paused(&self) -> bool {
        self.instance.paused
    }

    pub fn facts(&self, id: JobId) -> Option<&JobFacts> {
        self.instance.cluster.jobs.get(id).map(|job| &job.facts)
    }

    /// If a running job has been warned or ended: for which job, and whether only warned. On an
    /// operator's order, that job is itself.
    pub fn preemptor_of(&self, id: JobId) -> Option<(JobId, bool)> {
        self.plans.notice(id).map(|notice| (notice.warning.waiter, !notice.is_ended))
    }

    /// The same for a job that stops at this time. A reprieve does not undo a warning that it has
    /// acted on.
    pub fn preemptor_on_stop(&mut self, now: f64, id: JobId) -> Option<(JobId, bool)> {
        let now = self.advance(now);
        let notice = self.plans.notice_on_stop(now, id);
        notice.map(|it| (it.warning.waiter, !it.is_ended))
    }

    pub fn counters(&self) -> Counters {
        self.sources().counters()
    }

    /// The times of the kills that count against `max-kills`, to be kept over a reload.
    pub fn recent_kills(&self) -> impl Iterator<Item = f64> + '_ {
        self.plans.recent_kills().all.iter().map(|time| time.seconds())
    }

    /// Likewise for `max-kills-per-user`, each with its user.
    pub fn recent_kills_by_user(&self) -> impl Iterator<Item = (f64, u32)> + '_ {
        self.plans.recent_kills().by_user.iter().map(|&(time, user)| (time.seconds(), user))
    }

    /// Whether a job runs on a node that its constraints rule out.
    pub fn is_misplaced(&self, id: JobId) -> bool {
        let cluster = &self.instance.cluster;
        let request = self.facts(id).and_then(|job| job.request.as_ref().ok());
        let both = request.zip(cluster.jobs.running(id));
        both.is_some_and(|(request, job)| {
            cluster.nodes.excludes_any(&request.constraint, job.ranks())
        })
    }

    pub fn active_jobs(&self) -> impl Iterator<Item = &JobFacts> {
        self.instance.cluster.jobs.all().map(|job| &job.facts)
    }

    /// Held or not.
    pub fn jobs_in_sched(&self) -> impl Iterator<Item = JobId> + '_ {
        self.instance
            .cluster
            .jobs
            .all()
            .filter(|job| job.stage == Stage::Sched)
            .map(|job| job.facts.id)
    }

    pub fn is_in_sched(&self, id: JobId) -> bool {
        self.instance.cluster.jobs.get(id).is_some_and(|job| job.stage == Stage::Sched)
    }

    /// Whether a pass or a plan is under way, to which each pending job's priority matters.
    pub fn is_planning(&self) -> bool {
        self.driver.is_planning() || self.activity() == Activity::Plans
    }

    /// The first few pending jobs whose reservations only the scheduler knows: those that are
    /// unmodelled and, while a running job's time limit has been extended, any.
    pub fn wanted_estimates(&self) -> impl Iterator<Item = JobId> + '_ {
        let jobs = &self.instance.cluster.jobs;
        let first = jobs.pending().normal().iter().take(256).map(|place| place.job);
        first.filter(|&id| jobs[id].facts.request.is_err() || jobs.has_extended_limits()).take(32)
    }

    /// The jobs that have plans.
    pub fn planned_jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.plans.all().map(|plan| plan.preemptor)
    }

    /// How many running jobs are past their promise, and how many have yet to be.
    pub fn preemptible_counts(&self, now: f64) -> (usize, usize) {
        let ends = || {
            self.instance
                .cluster
                .jobs
                .all_running()
                .filter_map(|(_, job)| job.promise_ends().finite_seconds())
        };
        (ends().filter(|&ends| ends <= now).count(), ends().filter(|&ends| ends > now).count())
    }

    /// Whether any job that is not standby is waiting for the scheduler.
    pub fn has_waiting_jobs(&self) -> bool {
        self.instance.cluster.jobs.pending().first_wait().is_some()
    }

    /// Why the last survey failed, if it did.
    pub fn trouble(&self) -> Option<&str> {
        self.pace.doubt()
    }

    /// With a `user`, only that user's jobs are counted.
    pub fn status(&self, now: f64, user: Option<u32>) -> Status {
        report::status::status(Sources { now: Instant::from_seconds(now), ..self.sources() }, user)
    }

    pub fn why(&mut self, now: f64, id: JobId) -> Why {
        self.advance(now);
        report::why::why(self.sources(), id)
    }

    /// Running jobs that are or will be preemptible. With a `user`, only that user's.
    pub fn list(&mut self, now: f64, user: Option<u32>, after: Option<JobId>) -> Page<Preemptible> {
        self.advance(now);
        report::pages::list(self.sources(), user, after)
    }

    /// Every active job, in the form in which another engine can take it up.
    pub fn snapshot(&mut self, now: f64, after: Option<JobId>) -> Page<JobSnapshot> {
        self.advance(now);
        report::pages::snapshot(self.sources(), after)
    }

    /// For tests and benchmarks: the search's problem for a pending job, as a pass would pose it.
    pub fn problem_for(&mut self, now: f64, id: JobId) -> Option<Problem> {
        let (now, instance) = (self.advance(now), &*self.instance);
        let job = Preemptor::new(instance, instance.cluster.jobs.get(id)?).ok()?;
        Some(
            View { instance, available: &self.plans.availability(instance, now), now }
                .problem_for(&job),
        )
    }

    /// A running standby job with what it would lose now, and the seconds for which it has run.
    pub fn standby_run(&self, now: f64, id: JobId) -> Option<(Victim, f64)> {
        let (jobs, now) = (&self.instance.cluster.jobs, Instant::from_seconds(now));
        let job = jobs.running(id).filter(|job| job.precedence.is_standby())?;
        Some((describe(jobs, now, id)?, now.since(job.started).seconds()))
    }

    fn sources(&self) -> Sources<'_> {
        let Self { now, instance, plans, holds, gates, explanations, audit, pace, .. } = self;
        let doubt = pace.doubt();
        Sources { now: *now, instance, plans, holds, gates, explanations, audit, doubt }
    }
}
