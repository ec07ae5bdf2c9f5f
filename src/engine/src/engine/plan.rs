//! A plan's life: made, warned, ended, and closed with an outcome.

use super::Engine;
use super::tend::NUDGE_AFTER;
use crate::job::Warning;
use crate::model::job_id::JobId;
use crate::model::resources::Share;
use crate::record::{DecisionId, Event, Outcome};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Victims are chosen, and know nothing of it.
    Chosen,
    Warned {
        deadline: f64,
    },
    /// Nothing is left but to wait for the resources, and for the job to start.
    Waiting,
    /// A dry run: the victims count as gone, so that the next job does not count on them.
    Rehearsed,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub decided: f64,
    pub step: Step,
    /// Those that have not been spared; some may have stopped running.
    pub victims: Vec<JobId>,
    /// Jobs whose time limits will make the room.
    pub awaited: Vec<JobId>,
    /// What is promised to the waiting job.
    pub placement: Vec<Share>,
    /// While it is suspended, what stands in the ledger in place of `placement`.
    suspended: Option<Vec<Share>>,
    /// The engine's count of holdings when the placement was last found to be whole.
    pub checked: Option<u64>,
    pub times_out: f64,
    /// The time from which its deadline was counted.
    pub grace_began: f64,
    /// A pass has ended since it was made, so its lifts and holds have been issued.
    pub claimed: bool,
    /// It has had to wait for jobs ahead of it to start.
    pub deferred: bool,
    /// It is in the record.
    pub announced: bool,
    /// A victim has stopped running for it.
    pub drew_blood: bool,
    /// When next to push the scheduler or flux-accounting, and how often that has been done.
    pub push_at: f64,
    pub pushes: u32,
}

impl Plan {
    pub fn is_in_grace(&self) -> bool {
        matches!(self.step, Step::Warned { .. })
    }

    /// Whether it has victims that have yet to be ended.
    pub fn is_pending(&self) -> bool {
        matches!(self.step, Step::Chosen | Step::Warned { .. })
    }
}

impl Engine {
    pub(super) fn open_plan(&mut self, waiter: JobId, victims: Vec<JobId>, placement: Vec<Share>) {
        let plan = Plan {
            decided: self.now,
            step: if victims.is_empty() { Step::Waiting } else { Step::Chosen },
            victims,
            awaited: Vec::new(),
            placement,
            suspended: None,
            checked: None,
            times_out: self.now + self.settings.plan_timeout,
            grace_began: self.now,
            claimed: false,
            deferred: false,
            announced: false,
            drew_blood: false,
            push_at: self.now + NUDGE_AFTER,
            pushes: 0,
        };
        self.pace.tend_by(plan.push_at.min(plan.times_out));
        self.cluster.add(&plan.placement, |node| &mut node.promised);
        for &victim in &plan.victims {
            self.earmark(victim, Some(waiter));
        }
        self.plans.insert(waiter, plan);
    }

    /// Takes the plans for which nothing has died out of the ledger, until the pass reaches them.
    /// A job ahead of one must neither yield to its promise nor count on its victims.
    pub(super) fn suspend_plans(&mut self) {
        for plan in
            self.plans.values_mut().filter(|plan| plan.is_pending() || plan.victims.is_empty())
        {
            let running =
                plan.victims.iter().chain(&plan.awaited).filter_map(|id| self.tenants.get(id));
            let still_held: Vec<Share> =
                running.flat_map(|tenant| &tenant.shares).copied().collect();
            self.cluster.subtract(&plan.placement, |node| &mut node.promised);
            self.cluster.add(&still_held, |node| &mut node.promised);
            plan.suspended = Some(still_held);
        }
    }

    pub(super) fn is_suspended(&self, waiter: JobId) -> bool {
        self.plans.get(&waiter).is_some_and(|plan| plan.suspended.is_some())
    }

    pub(super) fn resume_plan(&mut self, waiter: JobId) {
        if let Some(plan) = self.plans.get_mut(&waiter)
            && let Some(still_held) = plan.suspended.take()
        {
            self.cluster.subtract(&still_held, |node| &mut node.promised);
            self.cluster.add(&plan.placement, |node| &mut node.promised);
        }
    }

    pub(super) fn resume_plans(&mut self) {
        self.plans
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.resume_plan(id));
    }

    /// Takes a plan's next step. The pass has found that it still works.
    pub(super) fn commit(&mut self, waiter: JobId) {
        let Some(plan) = self.plans.get(&waiter) else { return };
        let (victims, now, grace) = (plan.victims.clone(), self.now, self.settings.grace);
        let running = victims.iter().filter_map(|id| self.tenants.get(id));
        let deadline = running
            .map(|tenant| (now + tenant.grace.min(grace)).max(tenant.promise_ends()))
            .fold(now, f64::max);
        let step = match plan.step {
            Step::Chosen if self.settings.dry_run => Step::Rehearsed,
            Step::Chosen if deadline > now => Step::Warned { deadline },
            Step::Chosen | Step::Warned { .. } => Step::Waiting,
            Step::Waiting | Step::Rehearsed => return,
        };
        if !plan.announced {
            self.announce(waiter);
        }
        let plan = &mut self.plans[&waiter];
        (plan.step, plan.grace_began) = (step, now);
        let due = if let Step::Warned { deadline } = step { deadline } else { now };
        plan.times_out = due + self.settings.plan_timeout;
        (plan.push_at, plan.pushes) = (due + NUDGE_AFTER, 0);
        self.pace.tend_by(plan.push_at.min(plan.times_out));
        match step {
            Step::Warned { .. } => {
                self.pace.wake_by(deadline);
                self.warnings.extend(victims);
            }
            Step::Waiting => self.endings.extend(victims),
            _ => {}
        }
    }

    pub(super) fn close_plan(&mut self, waiter: JobId, outcome: Outcome) {
        self.resume_plan(waiter);
        let Some(plan) = self.plans.swap_remove(&waiter) else { return };
        self.cluster.subtract(&plan.placement, |node| &mut node.promised);
        for &job in plan.victims.iter().chain(&plan.awaited) {
            self.spare(job);
        }
        if plan.drew_blood && outcome.is_futile() {
            self.counters.futile_plans += 1;
            self.update(waiter, |job| job.failed_plans += 1);
        }
        if plan.announced {
            self.record(Event::Outcome {
                id: DecisionId { waiter, decided: plan.decided },
                outcome,
            });
        }
        self.limits.plan_closed(waiter);
        // A pass works the claims out anew when it ends.
        if self.plans.is_empty() && !self.passing {
            self.release_claims();
        }
        self.pace.touch();
    }

    pub(super) fn close_all_plans(&mut self, outcome: Outcome) {
        self.abandon_pass();
        while let Some((&waiter, _)) = self.plans.last() {
            self.close_plan(waiter, outcome);
        }
        for job in std::mem::take(&mut self.orphans) {
            self.spare(job);
        }
        self.release_claims();
    }
}

impl From<Warning> for DecisionId {
    fn from(warning: Warning) -> Self {
        Self { waiter: warning.waiter, decided: warning.decided }
    }
}
