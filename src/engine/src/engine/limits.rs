//! Jobs that flux-accounting holds back because jobs of a smaller class fill a limit.

use super::Engine;
use super::gates::GATE_PREFIX;
use super::jobs::{Association, Job, JobMap, Stage};
use super::pass::Pass;
use crate::action::Action;
use crate::job::JobFacts;
use crate::model::accounting::{self, Accounting, LIFTABLE, Usage};
use crate::model::job_id::JobId;
use crate::reason::Reason;
use crate::settings::Handler;
use crate::stored;
use crate::survey::LimitSurvey;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// Jobs asked about in one survey.
const BATCH: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Limits {
    /// How many preemptible jobs each association is running.
    preemptible: BTreeMap<Association, usize>,
    pub accounting: Option<Accounting>,
    /// Jobs yet to be considered in this pass, with their dependencies.
    dependents: VecDeque<(JobId, Vec<String>)>,
    /// Associations whose usage has changed since accounting was asked; None if it was not.
    pub unsettled: Option<BTreeSet<Association>>,
    /// The job whose plan each association's allowance is kept for.
    pub reserved: BTreeMap<Association, JobId>,
    pub gates: JobMap<String>,
    /// When to see whether a gate can be opened.
    pub gates_due: f64,
    complained: bool,
}

impl Limits {
    pub fn has_gates(&self) -> bool {
        !self.gates.is_empty()
    }

    pub fn gate_count(&self) -> usize {
        self.gates.len()
    }

    pub fn is_gated(&self, id: JobId) -> bool {
        self.gates.contains_key(&id)
    }

    pub fn begin_survey(&mut self, asks_accounting: bool) {
        self.unsettled = asks_accounting.then(BTreeSet::new);
    }

    pub fn forget(&mut self, id: JobId) {
        self.gates.swap_remove(&id);
    }

    pub fn plan_closed(&mut self, waiter: JobId) {
        self.reserved.retain(|_, job| *job != waiter);
        self.gates_due = 0.0;
    }

    pub fn is_settled(&self, association: &Association) -> bool {
        self.unsettled.as_ref().is_some_and(|changed| !changed.contains(association))
    }
}

pub(super) fn plus(a: Usage, b: Usage) -> Usage {
    std::array::from_fn(|at| a[at].saturating_add(b[at]))
}

impl Engine {
    pub(super) fn count_preemptible(&mut self, id: JobId, running: bool) {
        let job = &self.jobs[&id];
        if job.facts.bank.is_empty() || job.facts.class.is_infinite() || job.stage != Stage::Run {
            return;
        }
        let count = self.limits.preemptible.entry(job.association()).or_default();
        *count = if running { *count + 1 } else { count.saturating_sub(1) };
        if *count == 0 {
            self.limits.preemptible.remove(&job.association());
        }
    }

    pub(super) fn note_usage_change(&mut self, id: JobId) {
        if let Some(unsettled) = &mut self.limits.unsettled {
            unsettled.insert(self.jobs[&id].association());
            self.limits.gates_due = 0.0;
        }
    }

    /// What a job counts against the limits that hold `waiter` back.
    pub(super) fn charge_against(&self, id: JobId, waiter: &JobFacts) -> Usage {
        let facts = &self.jobs[&id].facts;
        match &facts.request {
            Ok(request) if facts.user == waiter.user && facts.bank == waiter.bank => {
                accounting::charge(request.shape, facts.queue == waiter.queue)
            }
            _ => Usage::default(),
        }
    }

    fn lifts_limits(&self) -> bool {
        !self.paused && self.settings.handler == Handler::Minkill
    }

    pub(super) fn limit_survey_due(&self) -> f64 {
        let next_check = self.waiting.limit_checks.first().filter(|_| self.lifts_limits());
        let check = next_check.map_or(f64::INFINITY, |&(time, _)| f64::from_bits(time));
        if self.limits.has_gates() { check.min(self.limits.gates_due) } else { check }
    }

    /// The jobs in DEPEND to ask about now: those with plans, and those that are due.
    pub(super) fn due_dependents(&mut self) -> Vec<JobId> {
        let depends = |id: &JobId| self.jobs.get(id).is_some_and(|job| job.stage == Stage::Depend);
        let warned_for = self.orphans.iter().filter_map(|job| self.tenants.get(job)?.doom.as_ref());
        let planned = self.plans.keys().copied().chain(warned_for.map(|doom| doom.warning.waiter));
        let mut due: BTreeSet<JobId> = planned.filter(depends).collect();
        let (limit, next) = (due.len() + BATCH, self.now + self.settings.kill_repeat);
        for _ in 0..BATCH * BATCH {
            let Some(&(time, id)) = self.waiting.limit_checks.first() else { break };
            if f64::from_bits(time) > self.now || due.len() >= limit {
                break;
            }
            self.update(id, |job| job.limit_check = next);
            if self.limits.preemptible.contains_key(&self.jobs[&id].association()) {
                due.insert(id);
            }
        }
        due.into_iter().collect()
    }

    pub(super) fn take_limit_survey(&mut self, survey: LimitSurvey) {
        let mut dependents = Vec::from_iter(survey.dependencies);
        // Plans that are past recall come first, so that the others take account of them.
        dependents.sort_by_key(|(id, _)| self.plans.get(id).is_none_or(|plan| plan.is_pending()));
        self.limits.dependents = dependents.into();
        self.limits.accounting = match survey.accounting {
            Some(Err(error)) => {
                if !std::mem::replace(&mut self.limits.complained, true) {
                    self.actions.push_back(Action::Log(format!(
                        "flux-accounting's answer is not understood, so jobs that wait on its \
                         limits are left alone: {error}"
                    )));
                }
                None
            }
            answer => answer.and_then(Result::ok),
        };
        if self.limits.has_gates() {
            self.pace.touch();
        }
    }

    /// Those that this pass has not reached are asked about again in the next.
    pub(super) fn put_dependents_off(&mut self) {
        for (id, _) in std::mem::take(&mut self.limits.dependents) {
            self.update(id, |job| job.limit_check = 0.0);
        }
    }

    /// These jobs have no priority yet, so they are served after all that have. Returns false
    /// when none is left.
    pub(super) fn serve_next_dependent(&mut self, pass: &mut Pass) -> bool {
        let Some((id, dependencies)) = self.limits.dependents.pop_front() else { return false };
        let Some(job) = self.jobs.get(&id) else { return true };
        let ended = self.plans.get(&id).is_some_and(|plan| !plan.is_pending());
        if job.stage != Stage::Depend || ended || !self.limits.is_settled(&job.association()) {
            // Whatever was learned of it is out of date. Its plan can wait for the next pass.
            pass.kept.extend(self.plans.contains_key(&id).then_some(id));
            if job.stage == Stage::Depend && !ended {
                self.update(id, |job| job.limit_check = 0.0);
            } else if job.stage == Stage::Depend
                && let Some(waiter) = self.waiter(id)
            {
                self.resume_plan(id);
                self.note_served(pass, waiter);
            }
        } else if self.lifts_limits()
            && let Err(reason) = self.serve_dependent(pass, id, &dependencies)
        {
            self.set_reason(id, reason);
        }
        true
    }

    /// The error has no reason if the job is not ours to explain.
    fn serve_dependent(
        &mut self,
        pass: &mut Pass,
        id: JobId,
        dependencies: &[String],
    ) -> Result<(), Option<Reason>> {
        let job = &self.jobs[&id];
        let (facts, association) = (job.facts.clone(), job.association());
        let accounting = self.limits.accounting.as_ref().ok_or(None)?;
        let account = accounting.association(facts.user, &facts.bank).ok_or(None)?;
        let liftable = |name: &String| LIFTABLE.contains(&name.as_str());
        if !account.holds(id) || !dependencies.iter().any(liftable) {
            return Err(None);
        }
        if dependencies.iter().any(|name| name == stored::HOLD) {
            return Err(Some(Reason::Held));
        }
        if !dependencies.iter().all(|name| liftable(name) || name.starts_with(GATE_PREFIX)) {
            return Err(Some(Reason::Dependencies));
        }
        if self.survey.stopped_queues.contains(&facts.queue) {
            return Err(Some(Reason::QueueStopped));
        }
        let request = facts.request.as_ref();
        let shape = request.map_err(|cause| Reason::Unmodelled { cause: cause.0.clone() })?.shape;

        // An earlier job has first call on the allowance, unless it is standby or could not use it.
        let has_first_call = |other: &JobId| {
            let wants_it = |job: &Job| {
                !job.facts.is_standby()
                    && !matches!(job.reason, Some(Reason::Held | Reason::Dependencies))
            };
            *other < id && self.jobs.get(other).is_some_and(wants_it)
        };
        let shares_a_limit = |(other, waits_on): (JobId, &[String])| {
            let same_queue =
                self.jobs.get(&other).is_some_and(|job| job.facts.queue == facts.queue);
            (same_queue || waits_on.iter().any(|name| name.ends_with("user-limit")))
                .then_some(other)
        };
        let ahead = account.held().filter_map(shares_a_limit).filter(has_first_call).min();
        let reserved = self.limits.reserved.get(&association).copied().filter(|&other| other != id);
        if let job @ Some(_) = reserved.or(ahead) {
            return Err(Some(Reason::Behind { job }));
        }

        // Normal jobs that accounting has let through will use their share of the limits.
        let sum = |jobs: &mut dyn Iterator<Item = JobId>| {
            jobs.map(|other| self.charge_against(other, &facts)).fold(Usage::default(), plus)
        };
        self.work.set(self.work.get() + self.waiting.contenders.len() + self.leavers.len());
        let admitted = sum(&mut self.waiting.contenders.iter().map(|place| place.1));
        let added = plus(accounting::charge(shape, true), admitted);
        let over = accounting.excess(account, &facts.queue, added);
        if over == Usage::default() {
            return Err(None);
        }
        let leaving = sum(&mut self.leavers.keys().copied());

        let mut waiter = self.may_serve(pass, id)?;
        waiter.excess = std::array::from_fn(|at| over[at].saturating_sub(leaving[at]));
        self.begin_service(pass, waiter);
        Ok(())
    }
}
