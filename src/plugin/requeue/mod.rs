// SPDX-License-Identifier: LGPL-3.0-only

//! Sees to it that a preempted job which asked to be requeued is, exactly once.
//!
//! A job has a debt from its warning on. Once it is inactive its eventlog says whether the requeue
//! is owed, so it does not matter whether the plugin was there when it stopped.

mod arrivals;
mod attempt;
mod bars;
mod obstacles;
mod original;
mod readiness;
mod refusals;
mod replay;
mod request;
mod submission;
mod successor;

pub use arrivals::Arrivals;
pub use attempt::Attempts;

use super::context::Context;
use super::debts::{Debt, Debts};
use super::defaults::Defaults;
use super::dependency::End;
use super::followers::Followers;
use super::runs::{Ending, Line, Runs};
use super::singletons::Singletons;
use super::store::Store;
use super::{decode, eventlog, fate};
use crate::ffi::{Args, Level};
use attempt::Outcome;
use killbot_engine::JobId;
use killbot_engine::record::{Event, Record};
use killbot_engine::stored::{self, Mark, Requeue};
use obstacles::Obstacles;
use original::Verdict;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

/// Tries at a time.
const WORKERS: usize = 16;
/// Flux commits a job's events in batches of 10 ms, on a timer of this thread.
const EVENTS_TAKE: f64 = 0.015;
/// Seconds between looks at a requeue that is being given up.
const WITHDRAWAL_TAKES: f64 = 0.005;

pub struct Requeues {
    cx: Rc<Context>,
    debts: Rc<Debts>,
    runs: Rc<Runs>,
    defaults: Rc<Defaults>,
    store: Rc<Store>,
    followers: Rc<Followers>,
    singletons: Rc<Singletons>,
    attempts: Attempts,
    /// Those to be taken up, if their jobs are inactive.
    due: RefCell<BTreeSet<JobId>>,
    /// Being judged or tried.
    working: RefCell<BTreeSet<JobId>>,
    workers: Cell<usize>,
    obstacles: RefCell<Obstacles>,
}

impl Requeues {
    pub fn new(
        attempts: Attempts,
        defaults: &Rc<Defaults>,
        store: &Rc<Store>,
        followers: &Rc<Followers>,
        singletons: &Rc<Singletons>,
    ) -> Rc<Self> {
        let (due, working, workers, obstacles) = Default::default();
        Rc::new(Self {
            cx: attempts.cx.clone(),
            debts: attempts.debts.clone(),
            runs: attempts.runs.clone(),
            defaults: defaults.clone(),
            store: store.clone(),
            followers: followers.clone(),
            singletons: singletons.clone(),
            attempts,
            due,
            working,
            workers,
            obstacles,
        })
    }

    /// A job is about to be warned or ended, or has stopped on a warning.
    pub fn expect(&self, job: JobId) {
        let times = self.defaults.times_of(job);
        let Some(line) = self.line_of(job).filter(|_| times > 0 && !self.debts.has(job)) else {
            return;
        };
        let name =
            self.cx.host.look_up(job.0).and_then(|it| it.read(|job| decode::job_name(job)).ok()?);
        self.runs.note(line);
        self.debts.add(Debt::new(line, times, name.clone()));
        eventlog::mark(&self.cx, job, Mark::WillRequeue);
        if let Some(name) = name {
            self.singletons.guard(&(line.user, name));
        }
    }

    /// Takes up the debts from before the load.
    pub fn resume(&self) {
        self.due.borrow_mut().extend(self.debts.select(|debt| Some(debt.job)));
    }

    pub fn on_cleanup(&self, job: JobId) {
        self.singletons.on_cleanup(job);
    }

    /// The engine has yet to be told. There are no `args` if Flux has purged the job.
    pub fn on_inactive(self: &Rc<Self>, job: JobId, args: Option<&Args>) {
        self.singletons.on_cleanup(job);
        match self.debts.get(job) {
            // Until then `resume` has yet to take up every debt.
            Some(_) if !self.store.is_loaded() || self.working.borrow().contains(&job) => {}
            // It is judged at once, however many wait to be tried, for a purge would not wait.
            Some(debt) if !debt.is_copied => {
                self.working.borrow_mut().insert(job);
                self.cx.host.spawn(self.clone().judge(job));
            }
            Some(_) if self.obstacle_of(job).is_some() => {}
            Some(_) => _ = self.due.borrow_mut().insert(job),
            None => args.into_iter().for_each(|args| self.note_end(job, args)),
        }
        self.followers.on_change(job);
    }

    /// The jobs that are over and have debts. With a `user`, that user's.
    pub fn owed(&self, user: Option<u32>) -> Vec<JobId> {
        let engine = self.cx.engine();
        self.debts.select(|debt| {
            (user.is_none_or(|it| it == debt.user) && engine.facts(debt.job).is_none())
                .then_some(debt.job)
        })
    }

    /// Why an active job that asks to be requeued would not be.
    pub fn bar_to(&self, job: JobId) -> Option<String> {
        let times = Some(self.defaults.times_of(job)).filter(|&times| times > 0)?;
        self.attempts.bars.of_job(job, times)
    }

    /// Why any preemptible job would not be.
    pub fn why_not(&self, job: JobId) -> Option<String> {
        let facts = self.cx.engine().facts(job).filter(|it| it.class.is_finite()).cloned();
        match facts.filter(|_| self.defaults.times_of(job) == 0) {
            Some(it) if self.defaults.of_queue(&it.queue) > 0 && !it.wishes.declines_requeue => {
                Some("it was not given its queue's default when it was submitted".into())
            }
            Some(_) => Some("it was submitted without --requeue".into()),
            None => self.bar_to(job),
        }
    }

    pub fn obstacle_of(&self, job: JobId) -> Option<String> {
        self.obstacles.borrow().cause_of(job).map(String::from)
    }

    /// Gives up the requeue of a job that is over. A new job that is on its way is cancelled.
    pub async fn withdraw(self: &Rc<Self>, job: JobId, by: u32) {
        self.debts.change(job, |debt| debt.withdrawn = Some(by));
        while self.debts.has(job) {
            if self.working.borrow_mut().insert(job) {
                self.obstacles.borrow_mut().remove(job);
                self.workers.update(|workers| workers + 1);
                self.clone().requeue(job).await;
            }
            if self.debts.has(job) {
                self.cx.host.sleep(WITHDRAWAL_TAKES).await;
            }
        }
    }

    /// When there is next something to start.
    pub fn due(&self) -> Option<f64> {
        let first =
            if self.due.borrow().is_empty() { self.obstacles.borrow().due() } else { Some(0.0) };
        first.filter(|_| self.workers.get() < WORKERS)
    }

    pub fn start(self: &Rc<Self>) {
        let now = self.cx.now();
        while self.due().is_some_and(|due| due <= now) {
            let job = self
                .due
                .borrow_mut()
                .pop_first()
                .or_else(|| self.obstacles.borrow_mut().next_try(now));
            if let Some(job) = job.filter(|&job| !self.cx.is_active(job))
                && self.working.borrow_mut().insert(job)
            {
                self.workers.update(|workers| workers + 1);
                self.cx.host.spawn(self.clone().requeue(job));
            }
        }
    }

    fn line_of(&self, job: JobId) -> Option<Line> {
        let own = || Some(Line::new(self.cx.engine().facts(job)?.user, job));
        self.runs.line_of(job).or_else(own)
    }

    /// Its followers may look only after Flux has purged it.
    fn note_end(&self, job: JobId, args: &Args) {
        if self.store.is_loaded()
            && self.defaults.times_of(job) > 0
            && let Some(line) = self.line_of(job).filter(|line| line.latest == job)
            && let Ok((has_run, end)) =
                args.read(|job| (job.get(c"R").is_some(), decode::end_event(job)))
        {
            let exit_code = stored::exit_code(end.as_slice());
            let end = End::of(has_run || line.restarts > 0, end.as_ref());
            self.runs.end(line, Ending { end, exit_code, no_requeue: None });
        }
    }

    async fn judge(self: Rc<Self>, job: JobId) {
        match self.outcome_of_judging(job).await {
            Some(outcome) => self.conclude(job, outcome).await,
            None => _ = self.due.borrow_mut().insert(job),
        }
        self.working.borrow_mut().remove(&job);
    }

    /// None if it is owed.
    async fn outcome_of_judging(&self, job: JobId) -> Option<Outcome> {
        match original::judge(&self.cx, &self.debts, job).await {
            Ok(Verdict::Owed) => {
                self.runs.note(self.debts.get(job)?.line());
                None
            }
            Ok(Verdict::Ended(ending)) => Some(Outcome::NotOwed(Some(ending))),
            Ok(Verdict::Settled) => Some(Outcome::NotOwed(None)),
            Err(error) => Some(error.into()),
        }
    }

    async fn requeue(self: Rc<Self>, job: JobId) {
        let judged = match self.debts.get(job) {
            Some(debt) if !debt.is_copied => self.outcome_of_judging(job).await,
            _ => None,
        };
        let outcome = match (judged, self.debts.get(job)) {
            (Some(outcome), _) => outcome,
            (None, Some(debt)) => self.attempts.make(debt).await,
            (None, None) => Outcome::NotOwed(None),
        };
        self.conclude(job, outcome).await;
        self.working.borrow_mut().remove(&job);
        self.workers.update(|workers| workers - 1);
    }

    async fn conclude(&self, job: JobId, outcome: Outcome) {
        let debt = self.debts.get(job);
        let obstacle = match &outcome {
            Outcome::Blocked(cause) => Some((debt.as_ref().map(|debt| debt.user), cause.clone())),
            _ => None,
        };
        let freed = self.obstacles.borrow_mut().note(self.cx.now(), job, obstacle);
        self.due.borrow_mut().extend(freed);
        let Some(debt) = debt else { return };
        // After a crash, no debt may be found settled by events that were not saved.
        self.cx.host.sleep(EVENTS_TAKE).await;
        match outcome {
            Outcome::Blocked(cause) => return self.write_fate(job, Requeue::Owed { cause }).await,
            Outcome::NotOwed(ending) => {
                ending.into_iter().for_each(|it| self.runs.end(debt.line(), it))
            }
            Outcome::Done(new_job) => {
                self.record(Event::Requeue { job, new_job });
                self.write_fate(job, Requeue::Done { job: new_job }).await;
                if let Some(user) = self.debts.get(job).and_then(|debt| debt.withdrawn) {
                    self.attempts.cancel(new_job, &format!("user {user} cancelled it"));
                }
            }
            Outcome::Failed(cause) => {
                self.cx.host.log(Level::Warning, &format!("{job} is not requeued: {cause}"));
                self.record(Event::RequeueFailed { job, cause: cause.clone() });
                self.write_fate(job, Requeue::Failed { cause: cause.clone() }).await;
                self.runs.end(
                    debt.line(),
                    Ending { end: End::Exception, exit_code: 1, no_requeue: Some(cause) },
                );
            }
        }
        self.debts.settle(job);
        self.followers.on_change(job);
    }

    fn record(&self, event: Event) {
        self.store.append_to_log(Record::new(self.cx.now(), event));
    }

    async fn write_fate(&self, job: JobId, requeue: Requeue) {
        let written = fate::write(&self.cx, job, requeue).await;
        self.cx.report(format_args!("note the requeue of {job}"), written);
    }
}
