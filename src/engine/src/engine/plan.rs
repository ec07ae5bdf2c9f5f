//! A plan's life: made, warned, ended, and closed with an outcome.

use super::Engine;
use super::jobs::{Doom, Stage};
use crate::action::Action;
use crate::job::Warning;
use crate::model::job_id::JobId;
use crate::model::resources::{self, Share};
use crate::record::{DecisionId, Event, Outcome, Victim};
use crate::settings::Handler;
use crate::survey::Policy;

/// The first wait before the scheduler is nudged; each later one is twice the last.
const NUDGE_AFTER: f64 = 1.0;
/// A rest lasts for at most eight times `plan-timeout`.
const MOST_DOUBLINGS: u8 = 3;
/// Warnings that go out within this long of each other name the same deadline.
const WARNING_DELAY: f64 = 0.25;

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
    pub times_out: f64,
    /// The time from which its deadline was counted.
    grace_began: f64,
    /// A pass has ended since it was made, so its lifts and holds have been issued.
    pub claimed: bool,
    /// It has had to wait for jobs ahead of it to start.
    pub deferred: bool,
    /// It is in the record.
    pub announced: bool,
    /// A victim has stopped running for it.
    pub drew_blood: bool,
    /// When next to push the scheduler or flux-accounting, and how often that has been done.
    push: (f64, u32),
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
            times_out: self.now + self.settings.plan_timeout,

            grace_began: self.now,
            claimed: false,
            deferred: false,
            announced: false,
            drew_blood: false,
            push: (self.now + NUDGE_AFTER, 0),
        };
        self.pace.tend_by(plan.push.0.min(plan.times_out));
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

    /// Makes a running job's shares count as coming, or as held again.
    pub(super) fn earmark(&mut self, id: JobId, waiter: Option<JobId>) {
        let Some(tenant) = self.tenants.get_mut(&id) else { return };
        match (std::mem::replace(&mut tenant.earmark, waiter), waiter) {
            (None, Some(_)) => self.cluster.subtract(&tenant.shares, |node| &mut node.running),
            (Some(_), None) => self.cluster.add(&tenant.shares, |node| &mut node.running),
            _ => {}
        }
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
        (plan.times_out, plan.push) = (due + self.settings.plan_timeout, (due + NUDGE_AFTER, 0));
        self.pace.tend_by(plan.push.0.min(plan.times_out));
        match step {
            Step::Warned { .. } => {
                self.pace.wake_by(deadline);
                self.warnings.extend(victims);
            }
            Step::Waiting => self.endings.extend(victims),
            _ => {}
        }
    }

    fn announce(&mut self, waiter: JobId) {
        let plan = &mut self.plans[&waiter];
        plan.announced = true;
        let plan = &self.plans[&waiter];
        let event = Event::Decision {
            id: DecisionId { waiter, decided: plan.decided },
            handler: self.settings.handler,
            dry_run: self.settings.dry_run,
            waiter: (&self.jobs[&waiter].facts).into(),
            victims: plan.victims.iter().filter_map(|&id| self.as_victim(id)).collect(),
        };
        self.counters.decisions += 1;
        self.record(event);
    }

    pub(super) fn as_victim(&self, id: JobId) -> Option<Victim> {
        let tenant = self.tenants.get(&id)?;
        let held = resources::total(&tenant.shares);
        Some(Victim {
            party: (&self.jobs[&id].facts).into(),
            nodes: tenant.shares.len() as u32,
            cores: held.cores,
            gpus: held.gpus,
            lost_seconds: (self.now - tenant.saved).max(0.0),
        })
    }

    /// A job counts as warned only from here, and time spent in the queue is added to its grace.
    pub(super) fn next_warning(&mut self) -> Option<Action> {
        while let Some(job) = self.warnings.pop_front() {
            let Some(tenant) = self.tenants.get_mut(&job) else { continue };
            let Some(waiter) = tenant.earmark.filter(|_| tenant.doom.is_none()) else { continue };
            let Some(plan) = self.plans.get_mut(&waiter) else { continue };
            let Step::Warned { deadline } = &mut plan.step else { continue };
            let delay = self.now - plan.grace_began;
            if delay > WARNING_DELAY {
                plan.grace_began = self.now;
                (*deadline, plan.times_out) = (*deadline + delay, plan.times_out + delay);
            }
            let warning = Warning { waiter, decided: plan.decided, deadline: *deadline };
            tenant.doom = Some(Box::new(Doom { warning, warned: true, ended: None }));
            self.counters.warnings += 1;
            let signal = self.jobs[&job].facts.wishes.signal;
            return Some(Action::Warn { job, warning, signal });
        }
        None
    }

    /// The last check of rules 1 and 2, whatever has happened since the victim was chosen.
    pub(super) fn next_ending(&mut self) -> Option<Action> {
        while let Some(job) = self.endings.pop_front() {
            let Some(tenant) = self.tenants.get_mut(&job) else { continue };
            let Some(waiter) = tenant.earmark else { continue };
            let Some(plan) = self.plans.get(&waiter).filter(|plan| plan.step == Step::Waiting)
            else {
                continue;
            };
            if tenant.promise_ends() > self.now || tenant.class >= self.jobs[&waiter].facts.class {
                self.close_plan(waiter, Outcome::Overtaken);
                continue;
            }
            let warning = Warning { waiter, decided: plan.decided, deadline: self.now };
            let warned = tenant.doom.is_some();
            tenant.doom = Some(Box::new(Doom { warning, warned, ended: Some(self.now) }));
            return Some(Action::End { job, waiter });
        }
        None
    }

    /// [`Action::End`] could not be carried out. The other victims of a set that no longer works
    /// are spared.
    pub fn handle_end_failed(&mut self, now: f64, job: JobId, cause: String) {
        self.advance(now);
        let Some(tenant) = self.tenants.get_mut(&job) else { return };
        let Some(doom) = tenant.doom.take_if(|doom| doom.ended.is_some()) else { return };
        tenant.immune_until = self.now + self.settings.plan_timeout;
        self.earmark(job, None);
        if let Some(plan) = self.plans.get_mut(&doom.warning.waiter) {
            plan.victims.retain(|&victim| victim != job);
        }
        self.counters.failed_kills += 1;
        self.actions.push_back(Action::Log(format!("could not preempt {job}: {cause}")));
        self.record(Event::KillFailed { id: doom.warning.into(), job, cause });
        if doom.warned {
            self.reprieve(job, doom.warning);
        }
        if self.settings.handler == Handler::Minkill {
            self.close_plan(doom.warning.waiter, Outcome::Overtaken);
        }
        self.pace.touch();
    }

    /// Puts on record a job that stops running after it was warned or ended.
    pub(super) fn note_victim_stopped(&mut self, job: JobId, cancelled: bool) {
        let Some(&doom) = self.tenants.get(&job).and_then(|tenant| tenant.doom.as_deref()) else {
            return;
        };
        let (waiter, early) = (doom.warning.waiter, doom.ended.is_none());
        if let Some(plan) = self.plans.get_mut(&waiter) {
            plan.drew_blood = true;
        }
        self.counters.kills += 1;
        if self.settings.max_kills > 0 {
            self.recent_kills.push_back(self.now);
        }
        // Someone who cancels a warned job does not want it back.
        let requeue = if cancelled { 0 } else { self.jobs[&job].facts.wishes.requeue };
        self.actions.push_back(Action::Preempted { job, waiter, early, requeue });
        if let Some(victim) = self.as_victim(job) {
            self.counters.lost_core_hours += victim.lost_core_hours();
            self.record(Event::Kill { id: doom.warning.into(), victim, early });
        }
    }

    /// Lets a job run on, and tells it so if it was warned. One already ended is past saving.
    pub(super) fn spare(&mut self, job: JobId) {
        let Some(tenant) = self.tenants.get_mut(&job) else { return };
        if let Some(doom) = tenant.doom.take_if(|doom| doom.ended.is_none()) {
            self.reprieve(job, doom.warning);
        } else if tenant.doom.is_some() {
            tenant.immune_until = self.now + self.settings.plan_timeout;
        }
        self.earmark(job, None);
    }

    fn reprieve(&mut self, job: JobId, warning: Warning) {
        self.counters.reprieves += 1;
        self.actions.push_back(Action::Reprieve { job, waiter: warning.waiter });
        self.record(Event::Reprieve { id: warning.into(), job });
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

    /// Rebuilds the plans of jobs that were warned before a reload, with their deadlines.
    pub(super) fn adopt_orphans(&mut self) {
        for job in std::mem::take(&mut self.orphans) {
            let Some(doom) = self.tenants.get(&job).and_then(|tenant| tenant.doom.as_deref())
            else {
                continue;
            };
            let Warning { waiter, decided, deadline } = doom.warning;
            let times_out = deadline + self.settings.plan_timeout;
            let stage = self.jobs.get(&waiter).map(|job| job.stage);
            let wanted = matches!(stage, Some(Stage::Depend | Stage::Sched));
            if !wanted || self.paused || self.settings.dry_run || times_out <= self.now {
                self.spare(job);
                continue;
            }
            if !self.plans.contains_key(&waiter) {
                self.open_plan(waiter, Vec::new(), Vec::new());
            }
            self.earmark(job, Some(waiter));
            let plan = &mut self.plans[&waiter];
            plan.victims.push(job);
            (plan.decided, plan.times_out, plan.announced) = (decided, times_out, true);
            plan.step = match plan.step {
                Step::Warned { deadline: other } => Step::Warned { deadline: other.max(deadline) },
                _ => Step::Warned { deadline },
            };
        }
    }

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
            if self.now >= plan.push.0 {
                self.plans[&waiter].push = self.push(waiter);
            }
            let plan = &self.plans[&waiter];
            self.pace.tend_by(plan.push.0.min(plan.times_out));
        }
    }

    fn time_out(&mut self, waiter: JobId) {
        let plan = &self.plans[&waiter];
        if plan.step == Step::Waiting && plan.announced {
            self.actions.push_back(Action::Log(format!("the plan for {waiter} timed out")));
        }
        self.counters.timeouts += u64::from(plan.step != Step::Rehearsed);
        let had_no_turn = plan.step == Step::Chosen;
        self.close_plan(waiter, Outcome::TimedOut);
        self.find_stuck();
        // If there is room and the job has not started, the model is wrong about it.
        let has_room = self.waiter(waiter).is_some_and(|job| self.room(&job).suffices());
        if (has_room || had_no_turn) && self.settings.handler == Handler::Minkill {
            // Each plan holds other jobs, so each rest is twice the last. One turn may be missed.
            let job = &mut self.jobs[&waiter];
            if has_room || job.rests > 0 {
                job.resting_until =
                    self.now + self.settings.plan_timeout * f64::from(1 << job.rests);
            }
            job.rests = MOST_DOUBLINGS.min(job.rests + 1);
        }
        self.pace.hurry();
    }

    /// Returns when to push next, and the count of pushes.
    fn push(&mut self, waiter: JobId) -> (f64, u32) {
        let (plan, job) = (&self.plans[&waiter], &self.jobs[&waiter]);
        let (waited, pushes) = (self.now - plan.decided, plan.push.1);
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
        if may_sleep && job.stage == Stage::Sched && !job.expedited {
            let priority = job.imposed.unwrap_or(job.priority);
            self.actions.push_back(Action::Nudge { job: waiter, priority });
        }
        (later, pushes + 1)
    }

    /// How many more jobs `max-kills` allows to be ended, counting those already planned.
    pub(super) fn kill_allowance(&mut self) -> usize {
        if self.settings.max_kills == 0 {
            return usize::MAX;
        }
        let expired = |time: &mut f64| *time + self.settings.max_kills_period <= self.now;
        while self.recent_kills.pop_front_if(expired).is_some() {}
        let victims = self.plans.values().flat_map(|plan| &plan.victims);
        let planned = victims.filter(|victim| self.tenants.contains_key(*victim)).count();
        (self.settings.max_kills as usize).saturating_sub(self.recent_kills.len() + planned)
    }

    /// When the oldest kill stops counting against `max-kills`.
    pub(super) fn kill_cap_eases(&mut self) -> Option<f64> {
        let eases = self.recent_kills.front()? + self.settings.max_kills_period;
        self.pace.wake_by(eases);
        Some(eases)
    }
}

impl From<Warning> for DecisionId {
    fn from(warning: Warning) -> Self {
        Self { waiter: warning.waiter, decided: warning.decided }
    }
}
