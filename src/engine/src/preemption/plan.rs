// SPDX-License-Identifier: LGPL-3.0-only

//! One plan: its step, and the timers and victims that go with that.

use super::step::{Input, Step};
use crate::job::Warning;
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::{Choice, Instance, PlanSnapshot};
use crate::policy::timing::WARNING_DELAY;
use crate::record::DecisionId;
use crate::state::{JobSet, JobTable, Seniority};
use crate::view::{PlanStatus, PlanStep};
use std::cmp::Reverse;
use std::rc::Rc;

/// The least time between two pushes of one plan.
const PUSH_AFTER: Duration = Duration::from_seconds(1.0);

#[derive(Debug)]
pub struct Plan {
    pub preemptor: JobId,
    pub decided: Instant,
    pub choice: Rc<Choice>,
    /// Its job was held back by an accounting limit.
    pub lifts_limit: bool,
    /// The victims that the record names for it.
    pub announced: Vec<JobId>,
    /// Its place among the plans that are being seen through, once it is one.
    pub handover: Option<u64>,
    /// A victim has stopped running for it.
    pub has_killed: bool,
    step: Step,
    /// The step's own time: when it began, or when the last warning went out.
    since: Instant,
    /// How many of the victims have been told of the step.
    told: usize,
    times_out: Instant,
    /// When next to push the scheduler or flux-accounting, and how often that has been done.
    push_at: Instant,
    pushes: i32,
}

impl Plan {
    pub fn new(instance: &Instance, now: Instant, preemptor: JobId, choice: Rc<Choice>) -> Self {
        let awaited = instance.cluster.jobs.running_among(&choice.awaited);
        let due = awaited.map(|(_, job)| job.expires).fold(now, Instant::max);
        Self {
            preemptor,
            decided: now,
            choice,
            lifts_limit: false,
            announced: Vec::new(),
            handover: None,
            has_killed: false,
            step: Step::FIRST,
            since: now,
            told: 0,
            times_out: due + instance.settings.plan_timeout(),
            push_at: now + PUSH_AFTER,
            pushes: 0,
        }
    }

    pub fn id(&self) -> DecisionId {
        DecisionId { waiter: self.preemptor, decided: self.decided.seconds() }
    }

    pub fn step(&self) -> Step {
        self.step
    }

    pub fn snapshot(&self) -> PlanSnapshot {
        PlanSnapshot {
            choice: self.choice.clone(),
            decided: self.decided,
            is_deferred: self.step == Step::Chosen { is_deferred: true },
            is_done: self.step.is_done(),
            handover: self.handover,
        }
    }

    /// The victims that the record has yet to name. From now on it does.
    pub fn take_unannounced(&mut self) -> Vec<JobId> {
        let known: JobSet = self.announced.iter().copied().collect();
        let new: Vec<JobId> =
            self.choice.victims.iter().copied().filter(|it| !known.contains(it)).collect();
        self.announced.extend(&new);
        new
    }

    /// The only way in which a plan's step changes.
    pub fn apply(&mut self, instance: &Instance, now: Instant, input: Input) {
        let before = self.step;
        self.step = before.after(input);
        let due = match (self.step, input) {
            _ if self.step == before && !matches!(input, Input::Warn { .. }) => return,
            (_, Input::Defer | Input::Halt | Input::NoVictimsLeft) => return,
            (Step::Warned { deadline }, _) => deadline,
            _ => now,
        };
        if let Input::Warn { .. } | Input::End = input {
            self.told = 0;
        }
        (self.since, self.times_out) = (now, due + instance.settings.plan_timeout());
        (self.push_at, self.pushes) = (due + PUSH_AFTER, 0);
    }

    /// The next running victim that has yet to be told of the step.
    pub fn next_untold(&mut self, instance: &Instance) -> Option<JobId> {
        while let Some(&victim) = self.choice.victims.get(self.told) {
            self.told += 1;
            if instance.cluster.jobs.running(victim).is_some() {
                return Some(victim);
            }
        }
        None
    }

    /// A job's end may bring those behind it in line within their share. In this order, each victim
    /// is still borrowed when it is ended.
    pub fn put_juniors_first(&mut self, jobs: &JobTable) {
        if !jobs.shares().accounts().is_empty() && self.step != Step::Ending {
            let seniority = |&id: &JobId| Reverse(jobs.running(id).map(|it| Seniority::of(id, it)));
            Rc::make_mut(&mut self.choice).victims.sort_by_cached_key(seniority);
        }
    }

    pub fn remove_victim(&mut self, victim: JobId) {
        if let Some(at) = self.choice.victims.iter().position(|&other| other == victim) {
            Rc::make_mut(&mut self.choice).victims.remove(at);
            self.told -= usize::from(at < self.told);
        }
    }

    /// What a victim is told now. Time that its warning has spent queued is added to the grace.
    pub fn warning(&mut self, instance: &Instance, now: Instant) -> Warning {
        let delay = now.since(self.since);
        if delay > WARNING_DELAY {
            self.apply(instance, now, Input::Delay(delay));
        }
        let deadline = if let Step::Warned { deadline } = self.step { deadline } else { now };
        Warning {
            waiter: self.preemptor,
            decided: self.decided.seconds(),
            deadline: deadline.seconds(),
        }
    }

    pub fn has_timed_out(&self, now: Instant) -> bool {
        now >= self.times_out
    }

    pub fn next_timer(&self) -> Instant {
        self.push_at.min(self.times_out)
    }

    /// Whether a push is due. They begin when the victims are gone, and then thin out.
    pub fn take_push(&mut self, instance: &Instance, now: Instant) -> bool {
        if now < self.push_at {
            return false;
        }
        let is_gone = |&victim: &JobId| instance.cluster.jobs.get(victim).is_none();
        let is_due = self.step == Step::Freeing && self.choice.victims.iter().all(is_gone);
        self.push_at = now + PUSH_AFTER * 1.5f64.powi(self.pushes);
        self.pushes += i32::from(is_due);
        is_due && !instance.settings.dry_run
    }

    pub fn status(&self, instance: &Instance) -> PlanStatus {
        let awaited = instance.cluster.jobs.running_among(&self.choice.awaited);
        let until = awaited.map(|(_, job)| job.expires).max().and_then(Instant::finite_seconds);
        let step = match (self.step, until) {
            (_, Some(until)) => PlanStep::Patient { until },
            (Step::Chosen { .. }, _) => PlanStep::Chosen,
            (Step::Warned { deadline }, _) => {
                PlanStep::Warned { deadline: deadline.max(self.decided).seconds() }
            }
            (Step::Ending | Step::Freeing, _) => PlanStep::Freeing,
            (Step::Rehearsed, _) => PlanStep::DryRun,
        };
        PlanStatus {
            waiter: self.preemptor,
            decided: self.decided.seconds(),
            victims: self.choice.victims.len(),
            step,
            times_out: self.times_out.seconds(),
        }
    }
}
