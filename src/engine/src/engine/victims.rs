//! What happens to a victim: it is earmarked, warned, and then ended or reprieved.

use super::Engine;
use super::jobs::{Doom, Stage};
use super::plan::Step;
use crate::action::Action;
use crate::job::Warning;
use crate::model::job_id::JobId;
use crate::model::resources::Share;
use crate::record::{Event, Outcome};
use crate::settings::Handler;

/// Warnings that go out within this long of each other name the same deadline.
const WARNING_DELAY: f64 = 0.25;

impl Engine {
    /// Makes a running job's shares count as coming, or as held again.
    pub(super) fn earmark(&mut self, id: JobId, waiter: Option<JobId>) {
        let Some(tenant) = self.tenants.get_mut(&id) else { return };
        match (std::mem::replace(&mut tenant.earmark, waiter), waiter) {
            (None, Some(_)) => self.cluster.subtract(&tenant.shares, |node| &mut node.running),
            (Some(_), None) => {
                self.cluster.add(&tenant.shares, |node| &mut node.running);
                self.holdings += 1;
            }
            _ => {}
        }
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

    /// The last check of rules 1, 2 and 4, whatever has happened since the victim was chosen.
    pub(super) fn next_ending(&mut self) -> Option<Action> {
        while let Some(job) = self.endings.pop_front() {
            let Some(tenant) = self.tenants.get_mut(&job) else { continue };
            let Some(waiter) = tenant.earmark else { continue };
            let Some(plan) = self.plans.get_mut(&waiter).filter(|plan| plan.step == Step::Waiting)
            else {
                continue;
            };
            if tenant.promise_ends() > self.now || tenant.class >= self.jobs[&waiter].facts.class {
                self.close_plan(waiter, Outcome::Overtaken);
                continue;
            }
            let is_taken = |share: &Share| {
                let node = &self.cluster.nodes[share.rank as usize];
                !node.capacity.covers(node.running + node.stuck + share.amount)
            };
            if plan.checked != Some(self.holdings) && plan.placement.iter().any(is_taken) {
                // The next pass places the job again, and ends those that are still needed.
                plan.step = Step::Warned { deadline: self.now };
                self.pace.hurry();
                continue;
            }
            plan.checked = Some(self.holdings);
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
        let waiter = doom.warning.waiter;
        if doom.warned {
            self.reprieve(job, doom);
        }
        if self.settings.handler == Handler::Minkill {
            self.close_plan(waiter, Outcome::Overtaken);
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
        let times = if cancelled { 0 } else { self.jobs[&job].facts.wishes.requeue };
        self.actions.extend((times > 0).then_some(Action::Requeue { job, times }));
        if let Some(victim) = self.as_victim(job) {
            self.counters.lost_core_hours += victim.lost_core_hours();
            self.record(Event::Kill { id: doom.warning.into(), victim, early });
        }
    }

    /// Lets a job run on, and tells it so if it was warned. One already ended is past saving.
    pub(super) fn spare(&mut self, job: JobId) {
        let Some(tenant) = self.tenants.get_mut(&job) else { return };
        if let Some(doom) = tenant.doom.take_if(|doom| doom.ended.is_none()) {
            self.reprieve(job, doom);
        } else if tenant.doom.is_some() {
            tenant.immune_until = self.now + self.settings.plan_timeout;
        }
        self.earmark(job, None);
    }

    fn reprieve(&mut self, job: JobId, doom: Box<Doom>) {
        self.counters.reprieves += 1;
        self.reprieves.push_back((job, doom));
    }

    pub(super) fn next_reprieve(&mut self) -> Option<Action> {
        let (job, doom) = self.reprieves.pop_front()?;
        let warning = doom.warning;
        self.record(Event::Reprieve { id: warning.into(), job });
        Some(Action::Reprieve { job, waiter: warning.waiter })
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
}
