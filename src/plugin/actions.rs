// SPDX-License-Identifier: LGPL-3.0-only

//! Carries out the engine's actions.

use super::context::Context;
use super::eventlog;
use super::gates::Gates;
use super::pokes::Pokes;
use super::requeue::Requeues;
use super::signals;
use super::store::Store;
use super::survey::Surveyor;
use super::tracker::Tracker;
use super::window::{Module, Windows};
use crate::ffi::Level;
use chrono::{DateTime, Utc};
use killbot_engine::model::duration;
use killbot_engine::record::{Event, HIDDEN};
use killbot_engine::stored::{self, Mark};
use killbot_engine::{Action, JobId, Warning};
use serde_json::json;
use std::rc::Rc;

const FATAL: i32 = 0;
/// `flux jobs` shows a job's most severe exception, and a reprieve should replace its warning.
const REPRIEVE_SEVERITY: i32 = 6;
const WARNING_SEVERITY: i32 = 7;

/// Seconds of work that the job manager will have later, for a job ended or otherwise changed.
const AFTERMATH_OF_END: f64 = 300e-6;
const AFTERMATH_OF_EVENT: f64 = 100e-6;

pub struct Actions {
    cx: Rc<Context>,
    gates: Rc<Gates>,
    pokes: Rc<Pokes>,
    store: Rc<Store>,
    requeues: Rc<Requeues>,
    surveyor: Rc<Surveyor>,
    tracker: Rc<Tracker>,
    windows: Rc<Windows>,
}

impl Actions {
    pub fn new(
        cx: &Rc<Context>,
        gates: &Rc<Gates>,
        store: &Rc<Store>,
        requeues: &Rc<Requeues>,
        surveyor: &Rc<Surveyor>,
        tracker: &Rc<Tracker>,
        windows: &Rc<Windows>,
    ) -> Self {
        Self {
            cx: cx.clone(),
            gates: gates.clone(),
            pokes: Pokes::new(cx, gates),
            store: store.clone(),
            requeues: requeues.clone(),
            surveyor: surveyor.clone(),
            tracker: tracker.clone(),
            windows: windows.clone(),
        }
    }

    /// Returns how much more of the job manager's time the action will take later.
    pub fn carry_out(&self, action: Action) -> f64 {
        let host = &self.cx.host;
        match action {
            Action::SetPriority { .. }
            | Action::Nudge { .. }
            | Action::Steer { .. }
            | Action::Cut { .. }
            | Action::Unsteer { .. } => self.windows.note_action(Module::Scheduler),
            Action::End { .. } | Action::Warn { .. } | Action::Reprieve { .. } => {
                self.windows.note_action(Module::Execution);
            }
            _ => {}
        }
        match action {
            Action::End { job, waiter: preemptor } => {
                self.end(job, preemptor);
                return AFTERMATH_OF_END;
            }
            Action::SetPriority { job, priority: 0 } => {
                // Another plugin may have changed its priority unheard, and the hold would hide that.
                self.tracker.look_up(job);
                let hold = self.cx.engine_mut().impose_now(job);
                if let Some(priority) = hold {
                    self.cx.report_on("reprioritize", job, host.set_priority(job.0, priority));
                }
            }
            Action::SetPriority { job, priority } => {
                self.cx.report_on("reprioritize", job, host.set_priority(job.0, priority));
            }
            Action::Steer { job, avoid } => self.tracker.steering().steer(job, &avoid),
            Action::Cut { job, limit } => self.tracker.steering().cut(job, limit),
            Action::Unsteer { job } => self.tracker.steering().restore(job),
            Action::Nudge { job, priority } => {
                // The scheduler acts on the first change, so a step down would give the room to the next job.
                let other = priority.checked_add(1).unwrap_or_else(|| priority - 1);
                let nudged =
                    [other, priority].iter().try_for_each(|&p| host.set_priority(job.0, p));
                self.cx.report_on("reprioritize", job, nudged);
            }
            Action::Warn { job, warning, signal } => self.warn(job, warning, signal),
            Action::Reprieve { job, waiter: preemptor } => {
                self.tracker.warnings().mark(job, Mark::Reprieved);
                let cause = if preemptor == job {
                    "as it was warned".into()
                } else {
                    format!("for {}", self.name_for(job, preemptor))
                };
                let note = format!("reprieved: this job will not be ended {cause}");
                let raised = host.raise(job.0, c"preempt-reprieve", REPRIEVE_SEVERITY, &note);
                self.cx.report_on("reprieve", job, raised);
            }
            Action::Explain { job, reason } => {
                let memo = json!({stored::NAME: reason}).to_string();
                self.cx.report_on("write a memo on", job, host.post(job.0, "memo", &memo));
            }
            Action::Gate { job, label } => self.gates.add(job, label),
            Action::Ungate { job, label } => self.gates.remove(job, &label),
            Action::PokeAccounting => host.spawn(self.pokes.clone().release_planned_jobs()),
            Action::Survey(query) => host.spawn(self.surveyor.clone().answer_engine(query)),
            Action::Record(record) => {
                self.note_record(&record.event);
                self.store.append_to_log(*record);
                return 0.0;
            }
            Action::Log(text) => host.log(Level::Warning, &text),
            Action::Yield => return 0.0,
        }
        AFTERMATH_OF_EVENT
    }

    fn end(&self, job: JobId, preemptor: JobId) {
        self.requeues.expect(job);
        self.mark_if_borrowed(job, preemptor);
        let note =
            format!("preempted {}{}", self.purpose(job, preemptor), self.reason(job, preemptor));
        let raise = |()| self.cx.host.raise(job.0, c"preempt", FATAL, &note);
        if let Err(error) = self.cx.faults.before_kill(job).and_then(raise) {
            self.cx.engine_mut().handle_end_failed(self.cx.now(), job, error.to_string());
        }
    }

    fn warn(&self, job: JobId, warning: Warning, signal: Option<u8>) {
        let deadline = warning.deadline - self.cx.clock.shift();
        self.tracker.warnings().warn(job, Warning { deadline, ..warning });
        self.mark_if_borrowed(job, warning.waiter);
        self.requeues.expect(job);
        let time = DateTime::from_timestamp(deadline as i64, 0).unwrap_or(DateTime::<Utc>::MAX_UTC);
        let bar = self
            .requeues
            .bar_to(job)
            .map(|bar| format!("; it will not be requeued, because {bar}"));
        let note = format!(
            "will be preempted in {} {} (deadline={}), at {time}{}{}",
            duration::format(warning.deadline - self.cx.now()),
            self.purpose(job, warning.waiter),
            time.timestamp(),
            bar.unwrap_or_default(),
            self.reason(job, warning.waiter)
        );
        let raised = self.cx.host.raise(job.0, c"preempt", WARNING_SEVERITY, &note);
        self.cx.report_on("warn", job, raised);
        if let Some(signal) = signal {
            let warnings = self.tracker.warnings().clone();
            self.cx.host.spawn(signals::send(self.cx.clone(), warnings, job, signal));
        }
    }

    fn name_for(&self, job: JobId, other: JobId) -> String {
        match self.cx.shown_to(job, other) {
            HIDDEN => "another user's job".into(),
            other => format!("job {other}"),
        }
    }

    fn purpose(&self, job: JobId, preemptor: JobId) -> String {
        let terms = self.cx.engine().terms(job);
        let ordered = terms.eviction.map_or(f64::INFINITY, |order| order.deadline);
        if preemptor == job && terms.cut_at.is_some_and(|time| time < ordered) {
            "before its time limit, which was cut to fit a gap".into()
        } else if preemptor == job {
            "on an operator's order".into()
        } else {
            format!("to make room for {}", self.name_for(job, preemptor))
        }
    }

    /// It ends a note, so that an operator's words cannot be taken for a part of it that programs read.
    fn reason(&self, job: JobId, preemptor: JobId) -> String {
        let engine = self.cx.engine();
        match engine.terms(job).eviction.and_then(|order| order.reason) {
            Some(reason) if preemptor == job => format!("; the reason given is: {reason}"),
            _ if engine.reclaims(preemptor, job) => "; it ran on borrowed resources".into(),
            _ => String::new(),
        }
    }

    fn mark_if_borrowed(&self, job: JobId, preemptor: JobId) {
        if self.cx.engine().reclaims(preemptor, job) {
            let group = self.cx.engine().terms(job).share.and_then(|it| it.group);
            eventlog::mark(&self.cx, job, Mark::Borrowed { waiter: preemptor, group });
        }
    }

    fn note_record(&self, event: &Event) {
        if let Event::OrderWithdrawn { job } = event {
            eventlog::mark(&self.cx, *job, Mark::OrderWithdrawn);
        }
        if let Event::Decision { waiter: preemptor, victims, dry_run, .. } = event {
            let verb = if *dry_run { "would preempt" } else { "preempting" };
            let text = format!("{verb} {} job(s) for {}", victims.len(), preemptor.job);
            self.cx.host.log(Level::Info, &text);
            // Another plugin can hold a job with no callback to say so. Look before anything dies.
            self.tracker.look_up(preemptor.job);
        }
    }
}
