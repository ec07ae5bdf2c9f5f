//! Carries out the engine's actions.

use super::Killbot;
use super::window::Module;
use crate::ffi::Level;
use killbot_engine::model::duration;
use killbot_engine::record::Event;
use killbot_engine::stored::{self, Mark, Versioned};
use killbot_engine::{Action, JobId, Warning};
use serde_json::json;
use std::io::{self, ErrorKind};
use std::rc::Rc;

const FATAL: i32 = 0;
/// `flux jobs` shows a job's most severe exception, and a reprieve should replace its warning.
const REPRIEVE_SEVERITY: i32 = 6;
const WARNING_SEVERITY: i32 = 7;

/// Seconds of work that the job manager will have later, for a job ended or otherwise changed.
const AFTERMATH_OF_END: f64 = 300e-6;
const AFTERMATH_OF_EVENT: f64 = 100e-6;

impl Killbot {
    /// Returns how much more of the job manager's time the action will take later.
    pub(super) fn act(self: &Rc<Self>, action: Action) -> f64 {
        let host = &self.host;
        match action {
            Action::SetPriority { .. } | Action::Nudge { .. } => self.burden(Module::Scheduler),
            Action::End { .. } | Action::Warn { .. } | Action::Reprieve { .. } => {
                self.burden(Module::Execution);
            }
            _ => {}
        }
        match action {
            Action::End { job, waiter } => {
                self.end(job, waiter);
                return AFTERMATH_OF_END;
            }
            Action::SetPriority { job, priority } => {
                self.on_job("reprioritize", job, host.set_priority(job.0, priority));
            }
            Action::Nudge { job, priority } => {
                let other = if priority > 1 { priority - 1 } else { priority + 1 };
                let nudged =
                    [other, priority].iter().try_for_each(|&p| host.set_priority(job.0, p));
                self.on_job("reprioritize", job, nudged);
            }
            Action::Warn { job, warning, signal } => self.warn(job, warning, signal),
            Action::Reprieve { job, waiter } => {
                self.mark(job, Mark::Reprieved);
                let note = format!("reprieved: this job will not be ended for job {waiter}");
                let raised = host.raise(job.0, c"preempt-reprieve", REPRIEVE_SEVERITY, &note);
                self.on_job("reprieve", job, raised);
            }
            Action::Explain { job, reason } => {
                let memo = json!({stored::NAME: reason}).to_string();
                self.on_job("write a memo on", job, host.post(job.0, "memo", &memo));
            }
            Action::Gate { job, label } => {
                self.on_job("gate", job, host.add_dependency(job.0, &label));
                self.gates.borrow_mut().insert(job, label);
            }
            Action::Ungate { job, label } => {
                self.gates.borrow_mut().remove(&job);
                self.on_job("ungate", job, host.remove_dependency(job.0, &label));
            }
            Action::PokeAccounting => host.spawn(self.clone().poke_accounting()),
            Action::Survey(query) => host.spawn(self.clone().survey_for_engine(query)),
            Action::Requeue { job, times } => {
                self.want_requeue(job, times);
                return 0.0;
            }
            Action::Record(record) => {
                self.note_decision(&record.event);
                self.append_to_log(*record);
                return 0.0;
            }
            Action::Log(text) => host.log(Level::Warning, &text),
            Action::Yield => return 0.0,
        }
        AFTERMATH_OF_EVENT
    }

    /// Logs a failure, unless it is only that the job has gone.
    fn on_job(&self, attempt: &str, job: JobId, result: io::Result<()>) {
        if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            self.report(format_args!("{attempt} {job}"), result);
        }
    }

    pub(super) fn mark(&self, job: JobId, mark: Mark) {
        let context = json!(Versioned::new(mark)).to_string();
        self.on_job("write to the eventlog of", job, self.host.post(job.0, stored::NAME, &context));
    }

    fn end(&self, job: JobId, waiter: JobId) {
        let note = format!("preempted to make room for job {waiter}");
        let raise = |()| self.host.raise(job.0, c"preempt", FATAL, &note);
        if let Err(error) = self.faults.before_kill(job).and_then(raise) {
            self.engine.borrow_mut().handle_end_failed(self.clock.now(), job, error.to_string());
        }
    }

    fn warn(self: &Rc<Self>, job: JobId, warning: Warning, signal: Option<u8>) {
        let deadline = warning.deadline - self.clock.shift();
        self.mark(job, Mark::Warned(Warning { deadline, ..warning }));
        let note = format!(
            "will be preempted in {} to make room for job {} (deadline={:.0})",
            duration::format(warning.deadline - self.clock.now()),
            warning.waiter,
            deadline.floor()
        );
        self.on_job("warn", job, self.host.raise(job.0, c"preempt", WARNING_SEVERITY, &note));
        if let Some(signal) = signal {
            self.host.spawn(self.clone().signal(job, signal));
        }
    }

    /// A signal sent before the job's shell has started is lost, so this waits for that.
    async fn signal(self: Rc<Self>, job: JobId, signal: u8) {
        let request = json!({"id": job, "keys": ["guest.exec.eventlog"], "flags": 0});
        let mut pause: f64 = 0.1;
        loop {
            let eventlog = self.host.rpc("job-info.lookup", &request).await;
            if !self.engine.borrow().preemptor_of(job).is_some_and(|(_, only_warned)| only_warned) {
                return;
            }
            if eventlog.is_ok_and(|eventlog| eventlog.contains("shell.start")) {
                let sent = self.host.rpc("job-manager.kill", &json!({"id": job, "signum": signal}));
                return self.on_job("signal", job, sent.await.map(drop));
            }
            self.host.sleep(pause).await;
            pause = (pause * 1.5).min(5.0);
        }
    }

    async fn poke_accounting(self: Rc<Self>) {
        let poked = self.host.rpc("job-manager.mf_priority.reprioritize", &json!({})).await;
        self.report("have flux-accounting look at its held jobs", poked);
    }

    fn note_decision(&self, event: &Event) {
        if let Event::Decision { waiter, victims, dry_run, .. } = event {
            let verb = if *dry_run { "would preempt" } else { "preempting" };
            let text = format!("{verb} {} job(s) for {}", victims.len(), waiter.job);
            self.host.log(Level::Info, &text);
            // Another plugin can hold a job with no callback to say so. Look before anything dies.
            self.look_up(waiter.job);
        }
    }
}
