//! Events about jobs. Each is idempotent, and costs no more for there being many jobs.

use super::Engine;
use super::jobs::{Doom, Job, Leaver, Stage, Tenant};
use crate::cost;
use crate::job::{Allocation, History, JobFacts, State};
use crate::model::bank::Kin;
use crate::model::job_id::JobId;
use crate::model::{bank, resources};
use crate::reason::Reason;
use crate::record::{Event, Outcome};

impl Engine {
    /// A job is new, or its jobspec has changed.
    pub fn handle_job(&mut self, now: f64, facts: JobFacts) {
        self.advance(now);
        let id = facts.id;
        let Some(job) = self.jobs.get(&id) else {
            self.jobs.insert(id, Job::new(facts));
            return;
        };
        if job.facts == facts {
            return;
        }
        self.close_plan(id, Outcome::Left);
        self.count_preemptible(id, false);
        if let Some(tenant) = self.tenants.get_mut(&id) {
            (tenant.class, tenant.queue) = (facts.class, facts.queue.clone());
            tenant.kin = Kin::of(&facts.bank);
        }
        self.update(id, |job| job.facts = facts);
        self.count_preemptible(id, true);
        self.pace.touch();
    }

    /// A job has entered a state, or is found to be in it. Unknown jobs are ignored.
    pub fn handle_state(&mut self, now: f64, id: JobId, state: State) {
        self.advance(now);
        let Some(job) = self.jobs.get(&id) else { return };
        match state {
            State::Inactive => self.retire(id),
            State::Cleanup { cancelled, allocation } => self.clean_up(id, cancelled, allocation),
            // A late report cannot take a job back to a state that it has left for good.
            _ if job.stage == Stage::Cleanup => {}
            State::Run(allocation) => self.run(id, allocation),
            _ if job.stage == Stage::Run => {}
            State::Depend if job.stage == Stage::New => {
                let (now, check) = (self.now, self.now + self.settings.kill_after);
                self.update(id, |job| {
                    (job.stage, job.since, job.limit_check) = (Stage::Depend, Some(now), check);
                });
            }
            State::Depend => {}
            State::Priority => self.leave_line(id),
            State::Sched { priority, expedited } => self.wait(id, priority, expedited),
        }
    }

    /// Another plugin has worked out a waiting job's priority. Returns what should replace it.
    pub fn handle_priority(&mut self, now: f64, id: JobId, priority: u32) -> Option<u32> {
        self.advance(now);
        let job = self.jobs.get_mut(&id).filter(|job| job.stage == Stage::Sched)?;
        let expedited = job.expedited;
        job.imposed = None;
        self.wait(id, priority, expedited);
        self.impose_now(id)
    }

    /// A job older than the engine: nothing is planned until its history has been given.
    pub fn expect_history(&mut self, id: JobId) {
        self.unread.insert(id);
    }

    pub fn handle_history(&mut self, now: f64, id: JobId, history: History) {
        self.advance(now);
        if !self.unread.swap_remove(&id) || !self.jobs.contains_key(&id) {
            return;
        }
        let (now, kill_after) = (self.now, self.settings.kill_after);
        self.update(id, |job| {
            if let (Some(_), Some(since)) = (job.since, history.waiting_since) {
                (job.since, job.limit_check) = (Some(since.min(now)), since.min(now) + kill_after);
            }
            if history.explained && job.shown.is_none() {
                // A kind that is never shown, so that the memo is rewritten or taken down.
                job.shown = Some(std::mem::discriminant(&Reason::Standby));
            }
        });
        if let Some(label) = history.gate {
            self.adopt_gate(id, label);
        }
        if let Some(leaver) = self.leavers.get_mut(&id) {
            leaver.since = history.leaving_since.unwrap_or(leaver.since);
        }
        if let Some(tenant) = self.tenants.get_mut(&id) {
            let reported_since = (tenant.saved > tenant.since).then_some(tenant.saved);
            tenant.since = history.running_since.unwrap_or(tenant.since).min(tenant.since);
            tenant.saved = reported_since.or(history.checkpoint).unwrap_or(tenant.since);
            if history.bypassed_scheduler {
                self.cluster.subtract(&std::mem::take(&mut tenant.shares), |n| &mut n.running);
            }
            if let Some(warning) = history.warning {
                tenant.doom = Some(Box::new(Doom { warning, warned: true, ended: None }));
                self.orphans.push(id);
            }
        }
        self.pace.hurry();
    }

    /// A running job has just saved its state. Returns whether it is running.
    pub fn handle_checkpoint(&mut self, now: f64, id: JobId) -> bool {
        self.advance(now);
        self.tenants.get_mut(&id).map(|tenant| tenant.saved = self.now).is_some()
    }

    /// Changes a job while keeping the indexes true.
    pub(super) fn update(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        if let Some(job) = self.jobs.get_mut(&id) {
            self.waiting.set_listed(job, false);
            change(job);
            self.waiting.set_listed(job, true);
        }
    }

    /// A job is about to change its state or place. That is important if the last pass saw it wait.
    fn note_move(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if !job.facts.is_standby() && job.since.is_some_and(|since| since <= self.pace.passed_at) {
            self.pace.touch();
        } else {
            self.pace.note_traffic();
        }
    }

    /// Flux gives a job a new priority when it comes back, so ours is void.
    fn leave_line(&mut self, id: JobId) {
        self.note_move(id);
        self.claims.forget(id);
        self.update(id, |job| {
            let was_in_line = matches!(job.stage, Stage::Sched | Stage::Priority);
            job.since = job.since.filter(|_| was_in_line);
            (job.stage, job.imposed) = (Stage::Priority, None);
        });
    }

    fn wait(&mut self, id: JobId, priority: u32, expedited: bool) {
        let job = &self.jobs[&id];
        let in_line = job.stage == Stage::Sched;
        if in_line && job.expedited == expedited && job.imposed.unwrap_or(job.priority) == priority
        {
            return;
        }
        if !in_line {
            self.leave_line(id);
        }
        self.note_move(id);
        let now = self.now;
        self.update(id, |job| {
            job.since = (priority > 0).then_some(job.since.unwrap_or(now));
            (job.stage, job.priority, job.expedited) = (Stage::Sched, priority, expedited);
            job.imposed = None;
        });
        if priority == 0 {
            self.claims.forget(id);
            self.close_plan(id, Outcome::Left);
        } else {
            let is_contender = expedited || !self.jobs[&id].facts.is_standby();
            self.latecomers.extend((self.passing && is_contender).then_some(id));
            self.reclaim(id);
        }
        if !in_line || priority == 0 {
            self.set_reason(id, None);
        }
    }

    fn run(&mut self, id: JobId, allocation: Allocation) {
        let expires = allocation.expires.unwrap_or(f64::INFINITY);
        if let Some(tenant) = self.tenants.get_mut(&id) {
            if std::mem::replace(&mut tenant.expires, expires) != expires {
                self.pace.touch();
            }
            return;
        }
        let job = &self.jobs[&id];
        let tenant = Tenant {
            class: job.facts.class,
            since: self.now,
            saved: self.now,
            rate: cost::rate(resources::total(&allocation.shares)),
            expires,
            grace: job.facts.wishes.grace.unwrap_or(f64::INFINITY),
            immune_until: 0.0,
            priority: if job.stage == Stage::Sched { job.priority } else { allocation.priority },
            default_repo: bank::is_default_repo(&job.facts.bank),
            user: job.facts.user,
            kin: Kin::of(&job.facts.bank),
            queue: job.facts.queue.clone(),
            shares: allocation.shares.into(),
            earmark: None,
            doom: None,
        };
        if job.failed_plans > 0 && !self.plans.get(&id).is_some_and(|plan| plan.announced) {
            self.record(Event::LateStart { job: id });
        }
        self.cluster.add(&tenant.shares, |node| &mut node.running);
        self.holdings += 1;
        self.tenants.insert(id, tenant);
        self.stop_waiting(id, Stage::Run, Outcome::Started);
        self.count_preemptible(id, true);
        self.note_usage_change(id);
    }

    fn clean_up(&mut self, id: JobId, cancelled: bool, allocation: Option<Allocation>) {
        if self.jobs[&id].stage == Stage::Cleanup {
            return;
        }
        self.note_victim_stopped(id, cancelled);
        self.count_preemptible(id, false);
        let shares = match self.tenants.swap_remove(&id) {
            Some(tenant) => {
                if tenant.earmark.is_none() {
                    self.cluster.subtract(&tenant.shares, |node| &mut node.running);
                    self.releases += 1;
                }
                Some(tenant.shares)
            }
            None => allocation.map(|allocation| allocation.shares.into()),
        };
        if let Some(shares) = shares {
            self.leavers.insert(id, Leaver { since: self.now, shares });
        }
        self.stop_waiting(id, Stage::Cleanup, Outcome::Left);
    }

    fn stop_waiting(&mut self, id: JobId, stage: Stage, outcome: Outcome) {
        self.note_move(id);
        self.update(id, |job| (job.stage, job.imposed, job.since) = (stage, None, None));
        self.claims.forget(id);
        self.limits.forget(id);
        self.close_plan(id, outcome);
        self.set_reason(id, None);
    }

    fn retire(&mut self, id: JobId) {
        self.clean_up(id, false, None);
        if self.leavers.swap_remove(&id).is_some() {
            self.note_usage_change(id);
        }
        self.unread.swap_remove(&id);
        self.jobs.swap_remove(&id);
        self.pace.note_traffic();
    }
}
