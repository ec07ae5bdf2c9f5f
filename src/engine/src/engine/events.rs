// SPDX-License-Identifier: LGPL-3.0-only

//! Events about jobs. Each is passed on to the parts that must know of it.

use super::Engine;
use crate::holds::HELD;
use crate::job::{Allocation, History, JobFacts, State};
use crate::model::job_id::JobId;
use crate::record::Outcome;
use crate::state::{Cluster, Stage};

impl Engine {
    /// A job is new, or its jobspec has changed.
    pub fn handle_job(&mut self, now: f64, facts: JobFacts) {
        self.advance(now);
        let id = facts.id;
        match self.facts(id) {
            None => return self.instance_mut().cluster.jobs.set_facts(facts),
            Some(old) if *old == facts => return,
            Some(old) if old.outdates_plan(&facts) => self.plans.close(self.now, id, Outcome::Left),
            Some(_) => {}
        }
        self.instance_mut().cluster.jobs.set_facts(facts);
        let job = &self.instance.cluster.jobs[id];
        self.limits.observe(&self.instance, job);
        self.holds.job_moved(&self.instance, self.now, job);
        self.follow_plans();
        self.pace.touch();
    }

    /// A job has entered a state, or is found to be in it. Unknown jobs are ignored.
    pub fn handle_state(&mut self, now: f64, id: JobId, state: State) {
        let now = self.advance(now);
        let Some(job) = self.instance.cluster.jobs.get(id) else { return };
        match (job.stage, state) {
            (_, State::Inactive) => self.retire(id),
            // A late report cannot take a job back to a state that it has left for good.
            (Stage::Cleanup, _) => {}
            (_, State::Cleanup { allocation }) => self.stop(id, allocation),
            (Stage::Run, State::Run(allocation)) => {
                if self.instance_mut().cluster.jobs.set_expiration(id, allocation.expires()) {
                    self.pace.touch();
                }
            }
            (Stage::Run, _) => {}
            (_, State::Run(allocation)) => self.start(id, allocation),
            (Stage::New, State::Depend) => {
                self.change(id, |cluster| cluster.jobs.enter_depend(now, id))
            }
            (_, State::Depend) => {}
            (_, State::Priority) => {
                // Flux gives a job a new priority when it comes back, so ours is void.
                self.holds.void(id);
                self.change(id, |cluster| cluster.jobs.enter_priority(id));
            }
            (stage, State::Sched { priority, expedited }) => {
                let known =
                    (if self.holds.is_in_force(id) { HELD } else { job.priority }, job.expedited);
                if stage != Stage::Sched || known != (priority, expedited) {
                    self.enter_sched(id, priority, expedited);
                }
            }
        }
        self.follow_plans();
    }

    /// Another plugin has worked out a pending job's priority. Returns what should replace it.
    pub fn handle_priority(&mut self, now: f64, id: JobId, priority: u32) -> Option<u32> {
        self.advance(now);
        let job = self.instance.cluster.jobs.get(id).filter(|job| job.stage == Stage::Sched)?;
        if job.priority == priority {
            self.holds.void(id);
        } else {
            self.enter_sched(id, priority, job.expedited);
            self.follow_plans();
        }
        self.impose_now(id)
    }

    /// The hold that a job should have, for a host that can apply it on the spot: a
    /// job that has just entered SCHED could otherwise start before the next poll.
    pub fn impose_now(&mut self, id: JobId) -> Option<u32> {
        self.holds.hold_now(id).then_some(HELD)
    }

    /// A job older than the engine: nothing is planned until its history has been given.
    pub fn expect_history(&mut self, id: JobId) {
        self.driver.expect_history(id);
    }

    pub fn handle_history(&mut self, now: f64, id: JobId, history: History) {
        let now = self.advance(now);
        if !self.driver.note_history(id) || self.facts(id).is_none() {
            return;
        }
        self.change(id, |cluster| cluster.restore(now, id, &history));
        if history.explained {
            self.explanations.recover(id);
        }
        let stage = self.instance.cluster.jobs[id].stage;
        if let (Stage::Run, Some(warning)) = (stage, history.reprieved) {
            self.plans.recover_reprieve(id, warning);
        }
        if let Some(eviction) = history.eviction {
            self.plans.recover_order(&self.instance, id, eviction);
        }
        match (stage, history.gate, history.warning) {
            (Stage::Depend, Some(label), _) => self.gates.recover(id, label),
            (Stage::Run, _, Some(warning)) => self.plans.recover_warning(id, warning),
            _ => {}
        }
        self.pace.hurry();
    }

    /// A job replaces one that was preempted, and is the `count`th to do so. The host may have gated
    /// it with a label, which is then removed once flux-accounting's limits have room for it.
    pub fn handle_requeued(&mut self, id: JobId, count: u32, gate: Option<String>) {
        if self.facts(id).is_some() {
            self.instance_mut().cluster.jobs.set_preemptions(id, count);
            gate.into_iter().for_each(|label| self.gates.recover(id, label));
        }
    }

    /// A job that has just been reported to run is in its prolog, and may not be ended. That is
    /// over with [`Engine::handle_start`], or with a history that says when it was.
    pub fn handle_prolog(&mut self, now: f64, id: JobId) {
        let now = self.advance(now);
        self.instance_mut().cluster.jobs.set_in_prolog(now, id, true);
    }

    /// Whether a job that has just been reported to run has the time limit of an [`Action::Cut`](crate::Action::Cut).
    pub fn handle_cut(&mut self, now: f64, id: JobId, is_cut: bool) {
        let now = self.advance(now);
        self.plans.set_cut(&self.instance, now, id, is_cut);
    }

    /// A job's `start` event: its promise and its work count from now.
    pub fn handle_start(&mut self, now: f64, id: JobId) {
        let now = self.advance(now);
        if self.instance_mut().cluster.jobs.set_in_prolog(now, id, false) {
            self.pace.note_move(None);
        }
    }

    /// A warned job has [run its course](crate::stored::Awareness::has_run_its_course), and so is no
    /// kill. Its CLEANUP is reported next.
    pub fn handle_finish(&mut self, id: JobId) {
        self.plans.job_finished(self.now, id);
    }

    /// A victim has saved the work that it had done by `time`, when it was signalled. Its CLEANUP is
    /// reported next.
    pub fn handle_save(&mut self, id: JobId, time: f64) {
        self.plans.job_saved(id, time);
    }

    /// A task of a warned job has exited. The job cannot go on, so no reprieve undoes its preemption.
    /// Returns whether it is running.
    pub fn handle_task_exit(&mut self, now: f64, id: JobId) -> bool {
        let now = self.advance(now);
        self.plans.task_exited(now, id);
        self.instance.cluster.jobs.running(id).is_some()
    }

    /// A running job has just saved its state. Returns whether it is running.
    pub fn handle_checkpoint(&mut self, now: f64, id: JobId) -> bool {
        let now = self.advance(now);
        self.instance_mut().cluster.jobs.checkpoint(now, id)
    }

    /// [`Action::End`] could not be carried out.
    pub fn handle_end_failed(&mut self, now: f64, job: JobId, cause: String) {
        self.advance(now);
        self.plans.end_failed(&self.instance, self.now, job, cause);
        self.follow_plans();
        self.pace.touch();
    }

    fn enter_sched(&mut self, id: JobId, priority: u32, expedited: bool) {
        let (now, was_in_sched, job) =
            (self.now, self.is_in_sched(id), &self.instance.cluster.jobs[id]);
        let is_back = job.stage == Stage::Priority
            && job.since.is_some()
            && (job.priority, job.expedited) == (priority, expedited);
        self.change(id, |cluster| cluster.jobs.enter_sched(now, id, priority, expedited));
        self.holds.void(id);
        // An entitled job is spared a hold that would be undone at once.
        self.review_entitlements_if_rested();
        let job = &self.instance.cluster.jobs[id];
        if is_back {
            self.holds.job_returned(&self.instance, now, job);
        } else {
            self.holds.job_moved(&self.instance, now, job);
        }
        if priority == 0 {
            self.plans.close(now, id, Outcome::Left);
        }
        if priority == 0 || !was_in_sched {
            self.explanations.clear(id);
        }
    }

    fn start(&mut self, id: JobId, allocation: Allocation) {
        let now = self.now;
        self.change(id, |cluster| cluster.start(now, id, allocation));
        self.audit.job_started(&self.instance, id);
        self.plans.job_started(now, id);
        self.stop_waiting(id);
        self.note_usage_change(id);
    }

    fn stop(&mut self, id: JobId, allocation: Option<Allocation>) {
        let now = self.now;
        if let Some(notice) = self.plans.notice_on_stop(now, id).filter(|it| !it.is_by_order(id)) {
            let is_kill = !self.plans.has_finished(id);
            self.audit.victim_stopping(&self.instance, now, notice.warning.into(), id, is_kill);
        }
        self.plans.job_stopping(&self.instance, now, id);
        let frees_room = self.instance.cluster.jobs.running(id).is_some();
        self.change(id, |cluster| cluster.stop(now, id, allocation));
        self.stop_waiting(id);
        if frees_room {
            self.holds.job_stopped(now);
        }
    }

    fn retire(&mut self, id: JobId) {
        if self.instance.cluster.jobs[id].stage != Stage::Cleanup {
            self.stop(id, None);
        }
        if self.instance.cluster.jobs.in_cleanup(id).is_some() {
            self.note_usage_change(id);
        }
        self.driver.note_history(id);
        self.instance_mut().cluster.jobs.remove(id);
        self.pace.note_move(None);
    }

    fn stop_waiting(&mut self, id: JobId) {
        self.holds.forget(&self.instance, self.now, id);
        self.gates.forget(id);
        self.explanations.clear(id);
    }

    fn note_usage_change(&mut self, id: JobId) {
        if self.limits.note_usage_change(&self.instance.cluster.jobs[id]) {
            self.gates.review_soon();
        }
    }

    /// Changes a job's state, place or age.
    fn change(&mut self, id: JobId, change: impl FnOnce(&mut Cluster)) {
        let job = &self.instance.cluster.jobs[id];
        self.pace.note_move(job.since.filter(|_| !job.is_standby()));
        change(&mut self.instance_mut().cluster);
        self.limits.observe(&self.instance, &self.instance.cluster.jobs[id]);
    }
}
