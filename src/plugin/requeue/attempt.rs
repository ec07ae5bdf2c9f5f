// SPDX-License-Identifier: LGPL-3.0-only

//! One try at resubmitting a job, by replaying its own signed request.
//!
//! Its debt says `begun` before the submission. A try that finds it so looks for the job that an
//! earlier one may have made, so that none is made twice.

use super::arrivals::{Arrivals, Expected};
use super::bars::{self, Bars};
use super::original::{self, Original};
use super::readiness::Readiness;
use super::request::Signed;
use super::submission::Submission;
use super::{refusals, replay, successor};
use crate::ffi::{Credential, JobState};
use crate::plugin::context::Context;
use crate::plugin::debts::{Debt, Debts};
use crate::plugin::runs::{Ending, Line, Runs};
use crate::plugin::singletons::is_singleton;
use crate::plugin::{decode, eventlog, fate};
use killbot_engine::JobId;
use killbot_engine::stored::{Mark, Requeue};
use serde_json::{Value, json};
use std::io::{self, ErrorKind};
use std::rc::Rc;

pub enum Outcome {
    Done(JobId),
    /// It was not preempted, it was cancelled, or with no ending it was settled before a reload.
    NotOwed(Option<Ending>),
    Blocked(String),
    Failed(String),
}

impl From<io::Error> for Outcome {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => {
                Self::Failed("Flux purged it while killbot was not loaded".into())
            }
            ErrorKind::Other | ErrorKind::InvalidData => Self::Failed(error.to_string()),
            // A service that is not there yet, or no longer.
            _ => Self::Blocked(error.to_string()),
        }
    }
}

pub struct Attempts {
    pub(super) cx: Rc<Context>,
    pub(super) debts: Rc<Debts>,
    pub(super) runs: Rc<Runs>,
    pub(super) bars: Bars,
    arrivals: Rc<Arrivals>,
    readiness: Readiness,
}

impl Attempts {
    pub fn new(
        cx: &Rc<Context>,
        arrivals: &Rc<Arrivals>,
        debts: &Rc<Debts>,
        runs: &Rc<Runs>,
    ) -> Self {
        let (arrivals, debts, runs) = (arrivals.clone(), debts.clone(), runs.clone());
        Self {
            cx: cx.clone(),
            debts,
            runs,
            bars: Bars::new(cx),
            arrivals,
            readiness: Readiness::default(),
        }
    }

    /// For a job that is owed, and has been copied.
    pub async fn make(&self, debt: Debt) -> Outcome {
        let outcome = self.try_to(&debt).await;
        self.arrivals.stop_expecting(debt.job);
        outcome.unwrap_or_else(Outcome::from)
    }

    async fn try_to(&self, debt: &Debt) -> io::Result<Outcome> {
        let cx = &*self.cx;
        let (Original { submission, time_limit }, signed) =
            original::read(&self.debts, debt.job).await?;
        let moved_to = submission.moved_to();
        let for_its_queue = moved_to
            .filter(|_| debt.user == cx.host.owner())
            .and_then(|queue| signed.for_queue(debt.user, queue, &time_limit));

        // 1. Has it been made already?
        let requests =
            Vec::from_iter([&signed].into_iter().chain(&for_its_queue).map(|it| &*it.text));
        let marked = self.runs.line_of(debt.job).map(|it| it.latest).filter(|&it| it != debt.job);
        let made = match debt.made.or(marked) {
            None => successor::find(cx, debt, &requests)
                .await?
                .filter(|&it| !self.cancel_if_out_of_turn(it)),
            Some(made) if successor::was_dropped(cx, made).await => None,
            made => made,
        };
        if let Some(new) = made {
            return self.complete(debt, &submission, &signed, new).await;
        }

        // 2. Can it be made now?
        if let Some(bar) = self.bar_to(debt, &submission) {
            return Ok(Outcome::Failed(bar));
        }
        if let Some(obstacle) = self.readiness.obstacle(cx).await? {
            return Ok(Outcome::Blocked(obstacle.into()));
        }
        if let Some(queue) = moved_to
            && let Ok(status) = cx.ask("job-manager.queue-status", json!({"name": queue})).await
            && status["enable"] == false
        {
            let reason = status["disable_reason"].as_str().unwrap_or_default();
            return Ok(Outcome::Blocked(format!(
                "job submission to {queue} is disabled: {reason}"
            )));
        }

        // 3. Make it. The queue that it has left has no say.
        self.debts.change(debt.job, |debt| debt.begun = Some(cx.wall_time()));
        let saved = self.debts.save(Vec::new());
        fate::write(cx, debt.job, Requeue::Begun).await?;
        saved.await?;
        cx.faults.stall_requeue("before").await;
        let mut result = self.submit(debt, &submission, &signed).await;
        if let (Err(_), Some(request)) = (&result, &for_its_queue) {
            result = self.submit(debt, &submission, request).await;
        }
        let refusal = match result {
            Ok(new) => {
                cx.faults.stall_requeue("after").await;
                return self.complete(debt, &submission, &signed, new).await;
            }
            Err(refusal) => refusal,
        };
        self.debts.change(debt.job, |debt| debt.begun = None);
        Ok(match moved_to.filter(|_| for_its_queue.is_none()) {
            Some(queue) if !refusals::is_of_the_account(&refusal) => Outcome::Blocked(format!(
                "it ran in {queue}, but its signed request must pass the queue that it was first \
                 submitted to: {refusal}"
            )),
            _ if refusals::will_pass(&refusal) => Outcome::Blocked(refusal.to_string()),
            _ => Outcome::Failed(refusal.to_string()),
        })
    }

    fn bar_to(&self, debt: &Debt, submission: &Submission) -> Option<String> {
        if let Some(user) = debt.withdrawn {
            return Some(format!("user {user} cancelled it"));
        }
        if submission.is_waitable {
            return Some("it is waitable, and flux job wait cannot follow a requeue".into());
        }
        let (user, times, signed_at) = (debt.user, debt.times, submission.restart.submitted);
        self.bars.of(bars::Request { user, times, used: debt.restarts, signed_at })
    }

    /// A job that came while no plugin expected it is last in its singleton chain, behind a link that
    /// waits for it.
    fn cancel_if_out_of_turn(&self, new: JobId) -> bool {
        let is_link =
            |args: crate::ffi::Args| args.read(|job| is_singleton(&decode::dependencies(job)));
        let is_out_of_turn = self.cx.state_of(new) == Some(JobState::Depend)
            && self.cx.host.look_up(new.0).is_some_and(|args| is_link(args).unwrap_or(false));
        if is_out_of_turn {
            self.cancel(new, "it is submitted again, to keep its turn");
        }
        is_out_of_turn
    }

    pub fn cancel(&self, job: JobId, note: &str) {
        if self.cx.is_active(job) {
            self.cx.report_on("cancel", job, self.cx.host.raise(job.0, c"cancel", 0, note));
        }
    }

    /// job-ingest checks that the request is signed by the user on whose behalf it is sent.
    async fn submit(
        &self,
        debt: &Debt,
        submission: &Submission,
        signed: &Signed,
    ) -> io::Result<JobId> {
        let (user, dependencies) = (debt.user, signed.dependencies().to_vec());
        let urgency = submission.first_urgency(is_singleton(&dependencies));
        self.arrivals.expect(
            debt.job,
            Expected { user, urgency, tasks: signed.tasks().clone(), dependencies },
        );
        let who = Credential { user, as_owner: user == self.cx.host.owner() };
        let request = json!({"J": signed.text, "urgency": urgency, "flags": 0});
        let answer = self.cx.host.rpc_as(Some(who), "job-ingest.submit", &request).await?;
        let id = serde_json::from_str::<Value>(&answer)?["id"].as_u64();
        id.map(JobId).ok_or(io::Error::other("job-ingest gave no job id"))
    }

    /// Makes the new job the old one. It does no harm to do so twice.
    async fn complete(
        &self,
        debt: &Debt,
        submission: &Submission,
        signed: &Signed,
        new: JobId,
    ) -> io::Result<Outcome> {
        let (cx, count) = (&*self.cx, submission.restart.count);
        let is_marked = self.runs.line_of(new).is_some();
        self.debts.change(debt.job, |debt| debt.made = Some(new));
        if !is_marked && cx.is_active(new) {
            eventlog::mark(cx, new, Mark::RequeueOf { job: debt.job, count });
            eventlog::update_jobspec(cx, new, &submission.origin());
            if !submission.memos.is_empty() {
                let memos = json!(submission.memos).to_string();
                cx.report_on("write a memo on", new, cx.host.post(new.0, "memo", &memos));
            }
        }
        self.runs.note(Line { latest: new, restarts: count, ..debt.line() });
        let waits = || {
            matches!(
                cx.state_of(new),
                Some(JobState::Depend | JobState::Priority | JobState::Sched)
            )
        };
        if waits() && debt.withdrawn.is_none() {
            if let Err(refusal) = replay::updates(cx, new, submission).await {
                return Ok(Outcome::Blocked(format!(
                    "{new} is held until it can be updated: {refusal}"
                )));
            }
            if waits()
                && submission.first_urgency(is_singleton(signed.dependencies()))
                    != submission.urgency
            {
                let set = cx
                    .ask("job-manager.urgency", json!({"id": new, "urgency": submission.urgency}));
                cx.report(
                    format_args!("set the urgency of {new}"),
                    set.await.or_else(|error| if waits() { Err(error) } else { Ok(Value::Null) }),
                );
            }
        }
        self.arrivals.admit(new, count);
        Ok(Outcome::Done(new))
    }
}
