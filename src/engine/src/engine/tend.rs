//! Plans that are waiting: they are pushed along, and in the end time out.

use super::Engine;
use super::jobs::Stage;
use super::plan::Step;
use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::resources::Share;
use crate::record::Outcome;
use crate::settings::Handler;
use crate::survey::Policy;
use fixedbitset::FixedBitSet;

/// The least time between two pushes of one plan.
pub(super) const NUDGE_AFTER: f64 = 1.0;

/// A rest lasts for at most eight times `plan-timeout`.
const MOST_DOUBLINGS: u8 = 3;

impl Engine {
    /// Times plans out, and pushes those whose victims are gone. This needs no survey, so
    /// lifts and holds end on time even when the instance does not answer.
    pub(super) fn tend_plans(&mut self) {
        if self.now < self.pace.tend_at {
            return;
        }
        self.pace.tend_at = f64::INFINITY;
        for waiter in self.plans.keys().copied().collect::<Vec<_>>() {
            let plan = &self.plans[&waiter];
            if self.now >= plan.times_out {
                self.time_out(waiter);
                continue;
            }
            if self.now >= plan.push_at {
                let pushed = self.push(waiter);
                let plan = &mut self.plans[&waiter];
                (plan.push_at, plan.pushes) = pushed;
            }
            let plan = &self.plans[&waiter];
            self.pace.tend_by(plan.push_at.min(plan.times_out));
        }
    }

    fn time_out(&mut self, waiter: JobId) {
        let plan = &self.plans[&waiter];
        if plan.step == Step::Waiting && plan.announced {
            self.actions.push_back(Action::Log(format!("the plan for {waiter} timed out")));
        }
        self.counters.timeouts += u64::from(plan.step != Step::Rehearsed);
        let had_no_turn = plan.step == Step::Chosen;
        let awaits_cleanup = self.is_being_cleaned(&plan.placement);
        self.close_plan(waiter, Outcome::TimedOut);
        self.find_stuck();
        // If there is room and the job has not started, the model is wrong about it.
        let has_room = self.waiter(waiter).is_some_and(|job| self.room(&job).suffices());
        if (has_room || had_no_turn) && self.settings.handler == Handler::Minkill {
            // Each plan holds other jobs, so each rest is twice the last. One turn may be missed.
            let job = &mut self.jobs[&waiter];
            if (has_room && !awaits_cleanup) || job.rests > 0 {
                job.resting_until =
                    self.now + self.settings.plan_timeout * f64::from(1 << job.rests);
            }
            job.rests = MOST_DOUBLINGS.min(job.rests + 1);
        }
        self.pace.hurry();
    }

    /// Whether something is still on its way back on one of these nodes.
    fn is_being_cleaned(&self, placement: &[Share]) -> bool {
        let ranks: FixedBitSet = placement.iter().map(|share| share.rank as usize).collect();
        let cleaning = self.leavers.values().flat_map(|job| &job.shares[..]);
        let housekeeping = self.survey.housekeeping.iter().flat_map(|job| &job.shares);
        cleaning.chain(housekeeping).any(|share| ranks.contains(share.rank as usize))
    }

    /// Returns when to push next, and the count of pushes.
    fn push(&mut self, waiter: JobId) -> (f64, u32) {
        let (plan, job) = (&self.plans[&waiter], &self.jobs[&waiter]);
        let (waited, pushes) = (self.now - plan.decided, plan.pushes);
        let later = self.now + (waited / 2.0).max(NUDGE_AFTER);
        let victims_gone = plan.victims.iter().all(|victim| !self.jobs.contains_key(victim));
        if plan.step != Step::Waiting || self.settings.dry_run || !victims_gone {
            return (later, pushes);
        }
        if job.stage == Stage::Depend {
            return (self.poke_accounting(pushes).unwrap_or(later), pushes + 1);
        }
        // Fluxion's backfill can sleep through resources that another queue's job gives back.
        let scheduler = &self.survey.scheduler;
        let may_sleep = scheduler.queue_policies.is_some()
            && scheduler.policy_of(&job.facts.queue) == Policy::Backfill;
        self.nudges.extend((may_sleep && !job.expedited).then_some(waiter));
        (later, pushes + 1)
    }

    /// A nudge changes the job's priority for a moment, which would let a held job start.
    pub(super) fn next_nudge(&mut self) -> Option<Action> {
        std::iter::from_fn(|| self.nudges.pop_front()).find_map(|id| {
            let job = self.jobs.get(&id).filter(|job| job.is_in_line())?;
            let priority = job.imposed.unwrap_or(job.priority);
            (priority > 0).then_some(Action::Nudge { job: id, priority })
        })
    }
}
