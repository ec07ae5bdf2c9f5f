// SPDX-License-Identifier: LGPL-3.0-only

//! Jobs that flux-accounting holds back because jobs of a smaller class fill a limit.

mod gates;
mod usage;

pub use gates::Gates;

use crate::model::ParseError;
use crate::model::accounting::{self, Accounting, LIFTABLE, Usage};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::planner::{Instance, Limit, PendingLimits};
use crate::reason::Reason;
use crate::settings::Handler;
use crate::state::{Association, Job, JobMap, JobSet, Stage};
use crate::stored::{self, GATE_PREFIX};
use crate::survey::LimitSurvey;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use usage::Tally;

/// Jobs asked about in one survey.
const BATCH: usize = 32;

/// Knows when to ask about each job in DEPEND, and what the answer means for it.
#[derive(Debug, Default)]
pub struct Limits {
    checks: JobMap<Instant>,
    by_time: BTreeSet<(Instant, JobId)>,
    /// Jobs that could not use an allowance if they had one.
    otherwise_held: JobSet,
    accounting: Option<Rc<Accounting>>,
    /// The last answer that was asked for, and when it came.
    pending_limits: (PendingLimits, Instant),
    /// Associations whose usage has changed since accounting was asked; None if it was not.
    unsettled: Option<BTreeSet<Association>>,
    has_complained: bool,
}

impl Limits {
    /// Follows a change of a job's state, jobspec or age.
    pub fn observe(&mut self, instance: &Instance, job: &Job) {
        let may_be_limited =
            job.stage == Stage::Depend && !job.is_standby() && !job.facts.bank.is_empty();
        let since = job.since.filter(|_| may_be_limited);
        self.schedule(
            job.facts.id,
            since.map(|since| since + instance.settings.kill_after_in(&job.facts.queue)),
        );
        self.otherwise_held.swap_remove(&job.facts.id);
    }

    /// What was learned of a job was out of date, or went unused.
    pub fn ask_again(&mut self, id: JobId) {
        if self.checks.contains_key(&id) {
            self.schedule(id, Some(Instant::EPOCH));
        }
    }

    fn schedule(&mut self, id: JobId, time: Option<Instant>) {
        if let Some(old) = self.checks.swap_remove(&id) {
            self.by_time.remove(&(old, id));
        }
        self.checks.extend(time.map(|time| (id, time)));
        self.by_time.extend(time.map(|time| (time, id)));
    }

    /// Returns whether the last answer is spoilt by it.
    pub fn note_usage_change(&mut self, job: &Job) -> bool {
        self.unsettled.as_mut().map(|changed| changed.insert(job.association())).is_some()
    }

    pub fn is_settled(&self, association: &Association) -> bool {
        self.unsettled.as_ref().is_some_and(|changed| !changed.contains(association))
    }

    pub fn next_check(&self, instance: &Instance) -> Instant {
        let lifts = !instance.paused && instance.settings.handler == Handler::Minkill;
        self.by_time.first().filter(|_| lifts).map_or(Instant::NEVER, |check| check.0)
    }

    /// The jobs in DEPEND to ask about now: those of `preemptors`, and those that are due.
    pub fn take_due(
        &mut self,
        instance: &Instance,
        now: Instant,
        preemptors: impl Iterator<Item = JobId>,
    ) -> Vec<JobId> {
        let jobs = &instance.cluster.jobs;
        let depends = |&id: &JobId| jobs.get(id).is_some_and(|job| job.stage == Stage::Depend);
        let mut due: BTreeSet<JobId> = preemptors.filter(depends).collect();
        let most = due.len() + BATCH;
        for _ in 0..BATCH * BATCH {
            let next = self.by_time.first().filter(|check| check.0 <= now && due.len() < most);
            let Some(&(_, id)) = next else { break };
            self.schedule(id, Some(now + instance.settings.kill_repeat()));
            due.extend(jobs.runs_preemptible_jobs(&jobs[id].association()).then_some(id));
        }
        due.into_iter().collect()
    }

    pub fn begin_survey(&mut self, asks_accounting: bool) {
        self.unsettled = asks_accounting.then(BTreeSet::new);
    }

    /// Keeps accounting's answer. Returns the dependencies, and the first error in reading one.
    pub fn take_survey(
        &mut self,
        now: Instant,
        survey: LimitSurvey,
    ) -> (BTreeMap<JobId, Vec<String>>, Option<ParseError>) {
        let error = survey.accounting.as_ref().and_then(|answer| answer.as_ref().err().cloned());
        let error = error.filter(|_| !std::mem::replace(&mut self.has_complained, true));
        let answer = survey.accounting.map(|it| it.map(Rc::new).map_err(drop));
        self.accounting = answer.clone().and_then(Result::ok);
        self.pending_limits.0.is_fresh = false;
        if self.unsettled.is_some() {
            self.pending_limits = (PendingLimits { is_fresh: true, answer }, now);
        }
        (survey.dependencies, error)
    }

    /// An answer can be long, so a limit that was found is not asked about again for `kill-repeat`.
    pub fn pending_limits(&mut self, instance: &Instance, now: Instant) -> PendingLimits {
        if self.pending_limits.1 + instance.settings.kill_repeat() < now {
            self.pending_limits.0 = PendingLimits::default();
        }
        self.pending_limits.0.clone()
    }

    /// What the limits mean for each of these jobs.
    pub fn judge(
        &mut self,
        instance: &Instance,
        dependencies: BTreeMap<JobId, Vec<String>>,
    ) -> Vec<(JobId, Limit)> {
        let jobs = &instance.cluster.jobs;
        let asked: Vec<&Job> = dependencies.keys().filter_map(|&id| jobs.get(id)).collect();
        // Normal jobs that accounting has let through will use their share of the limits.
        let admitted =
            Tally::of(&asked, jobs.pending().normal().iter().map(|place| &jobs[place.job]));
        let leaving = Tally::of(&asked, jobs.all_in_cleanup().map(|(id, _)| &jobs[id]));
        let judge = |job: &Job| {
            let id = job.facts.id;
            if !self.is_settled(&job.association()) {
                self.ask_again(id);
                return (id, Limit::Unknown);
            }
            let excess = self.excess(instance, job, &dependencies[&id], admitted.against(job));
            match excess {
                Err(Some(Reason::Held | Reason::Dependencies)) => self.otherwise_held.insert(id),
                _ => self.otherwise_held.swap_remove(&id),
            };
            let leaving = leaving.against(job);
            let left = |over: Usage| std::array::from_fn(|at| over[at].saturating_sub(leaving[at]));
            (id, excess.map_or_else(Limit::Beyond, |over| Limit::Exceeded(left(over))))
        };
        asked.iter().copied().map(judge).collect()
    }

    fn excess(
        &self,
        instance: &Instance,
        job: &Job,
        dependencies: &[String],
        mut admitted: Usage,
    ) -> Result<Usage, Option<Reason>> {
        let (facts, jobs) = (&job.facts, &instance.cluster.jobs);
        let accounting = self.accounting.as_ref().ok_or(None)?;
        let account = accounting.association(facts.user, &facts.bank).ok_or(None)?;
        let liftable = |name: &String| LIFTABLE.contains(&name.as_str());
        if !account.holds(facts.id) || !dependencies.iter().any(liftable) {
            return Err(None);
        }
        if dependencies.iter().any(|name| name == stored::HOLD) {
            return Err(Some(Reason::Held));
        }
        if !dependencies.iter().all(|name| liftable(name) || name.starts_with(GATE_PREFIX)) {
            return Err(Some(Reason::Dependencies));
        }
        if instance.cluster.survey().stopped_queues.contains(&facts.queue) {
            return Err(Some(Reason::QueueStopped));
        }
        let request = facts.request.as_ref();
        let shape = request.map_err(|cause| Reason::Unmodelled { cause: cause.0.clone() })?.shape;

        // An earlier job has first call on the allowance, unless it is standby or could not use it.
        let has_first_call = |&(id, waits_on): &(JobId, &[String])| {
            jobs.get(id)
                .filter(|_| id < facts.id && !self.otherwise_held.contains(&id))
                .is_some_and(|other| {
                    let shares_a_limit = other.facts.queue == facts.queue
                        || waits_on.iter().any(|name| name.ends_with("user-limit"));
                    shares_a_limit && !other.is_standby()
                })
        };
        if let job @ Some(_) = account.held().filter(has_first_call).map(|held| held.0).min() {
            return Err(Some(Reason::Behind { job }));
        }
        let [.., nodes_in_queue] = &mut admitted;
        *nodes_in_queue =
            accounting.pending_nodes(facts.id, account, &facts.queue, shape).max(*nodes_in_queue);
        let added = usage::plus(accounting::charge(shape, true), admitted);
        Some(accounting.excess(account, &facts.queue, added))
            .filter(|over| *over != Usage::default())
            .ok_or(None)
    }
}

#[cfg(test)]
mod tests;
