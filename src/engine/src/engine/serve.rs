//! What a pass does for one waiting job: keep its plan, make one, or say why not.
//!
//! That may take several sweeps over all running jobs, so it goes a task at a time, with one
//! sweep in each. What happens between two tasks is met as if it had happened after them all:
//! the next pass revises the plan, and each victim has a last check before it is ended.

use super::Engine;
use super::backfill::Overtaking;
use super::draft::Draft;
use super::fit::{self, Waiter};
use super::jobs::{Job, Stage};
use super::pass::Pass;
use crate::model::job_id::JobId;
use crate::reason::Reason;
use crate::record::Outcome;
use crate::survey::Policy;

/// The waiting job that a pass has in hand.
pub(super) struct Service {
    waiter: Waiter,
    /// DEPEND for a job that a limit holds back, and otherwise SCHED.
    stage: Stage,
    /// It has a plan from an earlier pass that still works.
    standing: bool,
    task: Task,
}

pub(super) enum Task {
    Revise,
    Admit,
    Draft(Draft),
    Overtake(Overtaking),
    /// The job will have room: it has a plan, or needs none.
    Served,
}

impl Engine {
    /// The job as a waiter, if it is modelled and not stuck behind another.
    pub(super) fn may_serve(&mut self, pass: &Pass, id: JobId) -> Result<Waiter, Reason> {
        let facts = &self.jobs[&id].facts;
        if let Err(cause) = &facts.request {
            return Err(Reason::Unmodelled { cause: cause.0.clone() });
        }
        let lane = self.survey.scheduler.lane(&facts.queue);
        match pass.lanes.get(&lane).and_then(|lane| lane.blocker) {
            job @ Some(_) if self.survey.scheduler.policy_of(&lane) == Policy::FirstCome => {
                Err(Reason::Behind { job })
            }
            _ => self.waiter(id).ok_or(Reason::NoRoom),
        }
    }

    pub(super) fn begin_service(&mut self, pass: &mut Pass, waiter: Waiter) {
        let stage = self.jobs[&waiter.facts.id].stage;
        self.continue_service(pass, Service { waiter, stage, standing: false, task: Task::Revise });
    }

    /// Does one task, and leaves the service in the pass if there are more.
    pub(super) fn continue_service(&mut self, pass: &mut Pass, mut service: Service) {
        let id = service.waiter.facts.id;
        if self.is_outdated(&service) {
            if service.standing {
                pass.kept.insert(id);
            } else {
                self.discard_plan(id);
            }
            let may_still_wait = |job: &Job| job.is_in_line() || job.stage == Stage::Priority;
            if self.jobs.get(&id).is_some_and(may_still_wait) {
                return self.cut_short(pass);
            }
            return self.pace.touch();
        }
        let waiter = &service.waiter;
        let next = match service.task {
            Task::Revise => {
                self.resume_plan(id);
                service.standing = self.plans.contains_key(&id) && self.revise(pass, waiter);
                if service.standing { Ok(Self::overtake(pass)) } else { self.admit(pass, waiter) }
            }
            Task::Admit => self.admit(pass, waiter),
            Task::Draft(draft) => self.draft(waiter, draft).map(|next| match next {
                Some(draft) => Task::Draft(draft),
                None => Self::overtake(pass),
            }),
            Task::Overtake(progress) => self.may_overtake(pass, waiter, progress),
            Task::Served => Ok(Task::Served),
        };
        let is_limited = service.stage == Stage::Depend;
        match next {
            Ok(Task::Served) => {
                let plan = self.plans.get(&id);
                pass.fruitful |= !service.standing && plan.is_some_and(|plan| plan.is_pending());
                if is_limited && plan.is_some() {
                    self.limits.reserved.insert(self.jobs[&id].association(), id);
                }
                self.note_served(pass, service.waiter);
            }
            Ok(task) => pass.service = Some(Service { task, ..service }),
            Err(reason) => {
                if !service.standing {
                    self.discard_plan(id);
                }
                if is_limited {
                    self.set_reason(id, Some(reason));
                } else {
                    self.note_unserved(pass, id, reason);
                }
            }
        }
    }

    /// Whether the job, or its plan, has changed since the last task.
    fn is_outdated(&self, Service { waiter, stage, task, .. }: &Service) -> bool {
        let id = waiter.facts.id;
        let Some(job) = self.jobs.get(&id) else { return true };
        let is_held = job.stage == Stage::Sched && !job.is_in_line();
        let lost_plan = matches!(task, Task::Overtake(_)) && !self.plans.contains_key(&id);
        job.stage != *stage || is_held || lost_plan || job.facts != waiter.facts
    }

    /// What is left to do for a job that has a plan.
    fn overtake(pass: &Pass) -> Task {
        if pass.blocked.is_empty() { Task::Served } else { Task::Overtake(Overtaking::default()) }
    }

    /// Whether a job with no plan may have one, and needs victims for it.
    fn admit(&mut self, pass: &mut Pass, waiter: &Waiter) -> Result<Task, Reason> {
        let id = waiter.facts.id;
        let job = &self.jobs[&id];
        if job.resting_until > self.now {
            self.pace.wake_by(job.resting_until);
            return Err(Reason::NotStarting { until: job.resting_until });
        }
        if self.ends_in_time(pass, waiter)?.is_pending() {
            return Ok(Task::Admit);
        }
        let (room, ripens) = (self.room(waiter), self.ripens(id));
        if !room.suffices() {
            return match ripens > self.now {
                true if waiter.facts.is_standby() => Err(Reason::Standby),
                true => Err(Reason::TooSoon { until: ripens }),
                false => Ok(Task::Draft(Draft::new(&self.settings))),
            };
        }
        let placement = fit::placement(&room.problem, &[]);
        if ripens <= self.now {
            self.open_plan(id, Vec::new(), placement);
            return Ok(Self::overtake(pass));
        }
        self.cluster.add(&placement, |node| &mut node.promised);
        pass.set_aside.entry(id).or_default().extend(placement);
        self.pace.wake_by(ripens);
        Ok(Task::Served)
    }

    /// Drops a plan that has only just been made, without calling for another pass.
    fn discard_plan(&mut self, id: JobId) {
        let news = self.pace.news;
        self.close_plan(id, Outcome::Overtaken);
        self.pace.news = news;
    }
}
