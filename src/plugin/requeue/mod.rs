// SPDX-License-Identifier: LGPL-3.0-only

//! Sees to it that a preempted job which asked to be requeued is, exactly once.
//!
//! The store lists a job from its warning on. Once it is inactive its eventlog says whether the
//! requeue is owed, so it does not matter whether the plugin was there when it stopped.

mod arrivals;
mod attempt;
mod bars;
mod obstacles;
mod submission;

pub use arrivals::Arrivals;

use super::context::Context;
use super::followers::Followers;
use super::store::Store;
use super::{eventlog, fate};
use crate::ffi::Level;
use attempt::{Attempts, Original, Outcome};
use killbot_engine::JobId;
use killbot_engine::record::{Event, Record};
use killbot_engine::stored::{Mark, Requeue};
use obstacles::Obstacles;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const WORKERS: usize = 4;

pub struct Requeues {
    cx: Rc<Context>,
    store: Rc<Store>,
    followers: Rc<Followers>,
    attempts: Attempts,
    /// Those to be taken up, if their jobs are inactive.
    due: RefCell<BTreeSet<JobId>>,
    working: RefCell<BTreeSet<JobId>>,
    obstacles: RefCell<Obstacles>,
    /// Of those that have met an obstacle.
    originals: RefCell<BTreeMap<JobId, Original>>,
}

impl Requeues {
    pub fn new(
        cx: &Rc<Context>,
        store: &Rc<Store>,
        followers: &Rc<Followers>,
        arrivals: &Rc<Arrivals>,
    ) -> Rc<Self> {
        let attempts =
            Attempts { cx: cx.clone(), arrivals: arrivals.clone(), bars: bars::Bars::new(cx) };
        let (due, working, obstacles, originals) = Default::default();
        Rc::new(Self {
            cx: cx.clone(),
            store: store.clone(),
            followers: followers.clone(),
            attempts,
            due,
            working,
            obstacles,
            originals,
        })
    }

    /// A job is about to be warned or ended, or has stopped on a warning.
    pub fn expect(&self, job: JobId) {
        let wishes = {
            let engine = self.cx.engine();
            engine.facts(job).map(|facts| engine.settings().wishes_of(facts))
        };
        if let Some(times) = wishes.map(|it| it.requeue).filter(|&times| times > 0)
            && self.store.owed_requeue(job).is_none()
        {
            self.store.owe_requeue(job, times);
            eventlog::mark(&self.cx, job, Mark::WillRequeue);
        }
    }

    /// Takes up those that were listed before the load.
    pub fn resume(&self) {
        self.due.borrow_mut().extend(self.store.owed_requeues());
    }

    pub fn on_inactive(&self, job: JobId) {
        if self.store.owed_requeue(job).is_some()
            && !self.working.borrow().contains(&job)
            && self.obstacle_of(job).is_none()
        {
            self.due.borrow_mut().insert(job);
        }
        self.followers.on_inactive(job);
    }

    /// The listed jobs that have stopped.
    pub fn owed(&self) -> Vec<JobId> {
        let mut jobs = self.store.owed_requeues();
        jobs.retain(|&job| self.cx.engine().facts(job).is_none());
        jobs
    }

    /// Why an active job that asks to be requeued would not be.
    pub fn bar_to(&self, job: JobId) -> Option<String> {
        self.attempts.bars.of_job(job)
    }

    pub fn obstacle_of(&self, job: JobId) -> Option<String> {
        self.obstacles.borrow().cause_of(job).map(String::from)
    }

    /// Gives up a requeue that waits for an obstacle. False if it does not, or is being tried.
    pub async fn withdraw(&self, job: JobId, by: u32) -> bool {
        let is_waiting = self.obstacles.borrow_mut().remove(job);
        if is_waiting {
            self.settle(job, Outcome::Failed(format!("user {by} cancelled it"))).await;
        }
        is_waiting
    }

    /// When there is next something to start.
    pub fn due(&self) -> Option<f64> {
        let first =
            if self.due.borrow().is_empty() { self.obstacles.borrow().due() } else { Some(0.0) };
        first.filter(|_| self.working.borrow().len() < WORKERS)
    }

    /// The engine must know every active job.
    pub fn start(self: &Rc<Self>) {
        let now = self.cx.now();
        while self.due().is_some_and(|due| due <= now) {
            let job = self
                .due
                .borrow_mut()
                .pop_first()
                .or_else(|| self.obstacles.borrow_mut().next_try(now));
            if let Some(job) = job.filter(|&job| self.cx.engine().facts(job).is_none())
                && self.working.borrow_mut().insert(job)
            {
                self.cx.host.spawn(self.clone().requeue(job));
            }
        }
    }

    async fn requeue(self: Rc<Self>, job: JobId) {
        let mut original = self.originals.borrow_mut().remove(&job);
        let outcome =
            self.attempts.make(job, self.store.owed_requeue(job).unwrap_or(0), &mut original).await;
        let obstacle = match &outcome {
            Outcome::Blocked(cause) => Some((self.cx.user_of(job), cause.clone())),
            _ => None,
        };
        let freed = self.obstacles.borrow_mut().note(self.cx.now(), job, obstacle);
        self.due.borrow_mut().extend(freed);
        self.originals.borrow_mut().extend(original.map(|it| (job, it)));
        self.settle(job, outcome).await;
        self.working.borrow_mut().remove(&job);
    }

    async fn settle(&self, job: JobId, outcome: Outcome) {
        let successor = match outcome {
            Outcome::Blocked(_) => return,
            Outcome::NotOwed => None,
            Outcome::Done(new_job) => {
                self.record(job, Requeue::Done { job: new_job }, Event::Requeue { job, new_job })
                    .await;
                Some(new_job)
            }
            Outcome::Failed(cause) => {
                self.cx.host.log(Level::Warning, &format!("{job} is not requeued: {cause}"));
                self.record(
                    job,
                    Requeue::Failed { cause: cause.clone() },
                    Event::RequeueFailed { job, cause },
                )
                .await;
                None
            }
        };
        self.originals.borrow_mut().remove(&job);
        self.store.settle_requeue(job);
        self.followers.on_settled(job, successor);
    }

    async fn record(&self, job: JobId, requeue: Requeue, event: Event) {
        self.store.append_to_log(Record::new(self.cx.now(), event));
        self.cx.report(
            format_args!("note the requeue of {job}"),
            fate::write(&self.cx, job, requeue).await,
        );
    }
}
