// SPDX-License-Identifier: LGPL-3.0-only

//! Gives each job that has not started its queue's default and cap, as the job stands after any
//! update, load or change of the settings. A running job keeps the terms on which it began.
//!
//! The class is written into the jobspec, where its owner can see it, and where no later default can
//! shorten it. The engine is told at once, whenever that is.

use super::context::Context;
use super::decode::{self, Standing};
use super::eventlog;
use crate::ffi::{Args, JobHeader, JobState, Level};
use killbot_engine::model::duration;
use killbot_engine::stored::Versioned;
use killbot_engine::{JobFacts, JobId, Settings};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;

pub const QUEUE_DEFAULT_KEY: &str = "attributes.system.killbot-queue-default";

/// Why a job is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// It is new, or older than the load or the settings.
    Found,
    /// Flux is in the middle of its update.
    Updated,
}

pub struct Caps {
    cx: Rc<Context>,
    /// Classes that are written when their jobs start, for flux-accounting would count a job that is
    /// updated in SCHED twice.
    deferred: RefCell<BTreeMap<JobId, f64>>,
    /// The terms of each pending job that has been moved, as they were before.
    moved: RefCell<BTreeMap<JobId, JobFacts>>,
    /// Running jobs that began without their queue's default or cap.
    exempt: RefCell<BTreeSet<JobId>>,
    /// Jobs that the settings may have changed for.
    unreviewed: RefCell<BTreeSet<JobId>>,
}

/// The class that a job's queue gives it in place of the one that it has, if any.
fn class_due(settings: &Settings, job: &Standing, effective: f64, has_moved: bool) -> Option<f64> {
    let cap = settings.queue(&job.queue).max_preemptible_after.unwrap_or(f64::INFINITY);
    let wants_default = job.own_class() == Ok(None) && (has_moved || job.class == Ok(None));
    let due = match settings.class_in_queue(&job.queue, None) {
        Ok(default) if wants_default => default.unwrap_or(f64::INFINITY),
        // A bad attribute makes a job unpreemptible, whatever it asked for.
        _ if effective > cap => job.class.clone().ok().flatten().unwrap_or(cap).min(cap),
        _ => return None,
    };
    Some(due).filter(|&due| due != effective)
}

/// Whether a change of bank is one of tier or share. flux-accounting fills in a job's first bank.
pub fn changes_terms(settings: &Settings, old: &str, new: &str) -> bool {
    old != new
        && !old.is_empty()
        && [old, new].iter().any(|&bank| settings.banks.contains_key(bank))
}

/// The marker tells a requeue not to replay the update.
fn giving(class: f64) -> Value {
    let class = duration::to_number(class);
    json!({
        QUEUE_DEFAULT_KEY: Versioned::new(json!({"preemptible-after": class})),
        "attributes.system.preemptible-after": class,
    })
}

impl Caps {
    pub fn new(cx: &Rc<Context>) -> Self {
        let (deferred, moved, exempt, unreviewed) = Default::default();
        Self { cx: cx.clone(), deferred, moved, exempt, unreviewed }
    }

    /// Corrects the facts that were read from a jobspec, and has the jobspec follow.
    pub fn review(&self, args: &Args, facts: &mut JobFacts, occasion: Occasion) -> io::Result<()> {
        let (header, id) = (args.job()?, facts.id);
        let mut old = self.cx.engine().facts(id).cloned();
        let has_started = matches!(header.state, JobState::Run | JobState::Cleanup);
        if has_started {
            // Its move has just been undone.
            let before = self.moved.borrow_mut().remove(&id);
            old = before.filter(|_| self.cx.engine().is_misplaced(id)).or(old);
            old.iter().for_each(|old| self.keep_terms(old, facts));
        }
        self.deferred.borrow_mut().remove(&id);
        self.exempt.borrow_mut().remove(&id);
        let old = old.filter(|old| !has_started && old.queue != facts.queue);
        let has_moved = old.is_some();
        self.moved.borrow_mut().extend(old.map(|old| (id, old)));
        // Most sites end here.
        if self.cx.engine().settings().queues.is_empty() && !has_moved {
            return Ok(());
        }
        let job =
            Standing { queue: facts.queue.clone(), ..args.read(|job| decode::standing(job))? };
        match class_due(self.cx.engine().settings(), &job, facts.class, has_moved) {
            Some(_) if has_started => _ = self.exempt.borrow_mut().insert(id),
            Some(class) => {
                facts.class = class;
                self.write(&header, facts, occasion);
            }
            None => {}
        }
        Ok(())
    }

    fn write(&self, header: &JobHeader, job: &JobFacts, occasion: Occasion) {
        let (cx, update) = (&self.cx, giving(job.class));
        if occasion == Occasion::Updated && header.state != JobState::New {
            cx.report(
                "apply a queue's default or cap",
                cx.host.update_jobspec(&update.to_string()),
            );
        } else if header.state == JobState::Sched && !job.bank.is_empty() {
            self.deferred.borrow_mut().insert(job.id, job.class);
        } else {
            eventlog::update_once_accepted(cx, job.id, update);
        }
    }

    fn keep_terms(&self, old: &JobFacts, new: &mut JobFacts) {
        let changes_bank = changes_terms(self.cx.engine().settings(), &old.bank, &new.bank);
        if changes_bank || old.queue != new.queue || old.class < new.class {
            (new.queue, new.class) = (old.queue.clone(), old.class.min(new.class));
            if changes_bank {
                new.bank = old.bank.clone();
            }
            self.undo_late_update(new, changes_bank);
        }
    }

    /// Flux asks the scheduler about a move, and makes it even if the job has started meanwhile. The
    /// job would then run on one queue's nodes with another's tier, share and cap.
    fn undo_late_update(&self, job: &JobFacts, with_bank: bool) {
        let text = format!("{} started before its update was made, which is undone", job.id);
        self.cx.host.log(Level::Info, &text);
        let unmarked = || json!({QUEUE_DEFAULT_KEY: Versioned::new(json!({}))});
        let mut update = if job.class.is_finite() { giving(job.class) } else { unmarked() };
        if !job.queue.is_empty() {
            update["attributes.system.queue"] = json!(job.queue);
        }
        if with_bank {
            update["attributes.system.bank"] = json!(job.bank);
        }
        eventlog::update_jobspec(&self.cx, job.id, &update);
    }

    /// The scheduler may grant a job's old request just after its move.
    pub fn on_run(&self, id: JobId) {
        let before = self.moved.borrow().get(&id).cloned();
        match before.filter(|_| self.cx.engine().is_misplaced(id)) {
            Some(before) => self.undo_late_update(&before, false),
            None => _ = self.moved.borrow_mut().remove(&id),
        }
        let class = self.deferred.borrow_mut().remove(&id);
        class.into_iter().for_each(|it| eventlog::update_jobspec(&self.cx, id, &giving(it)));
    }

    /// Returns the jobs that are to be looked up, and reviewed then.
    pub fn on_settings(&self) -> Vec<JobId> {
        let engine = self.cx.engine();
        let is_in_doubt = |job: &&JobFacts| {
            let asked = Some(job.class).filter(|class| class.is_finite());
            engine.settings().class_in_queue(&job.queue, asked) != Ok(asked)
                || self.exempt.borrow().contains(&job.id)
        };
        let jobs = Vec::from_iter(engine.active_jobs().filter(is_in_doubt).map(|job| job.id));
        self.unreviewed.borrow_mut().extend(&jobs);
        jobs
    }

    pub fn take_unreviewed(&self, id: JobId) -> bool {
        self.unreviewed.borrow_mut().remove(&id)
    }

    pub fn exempt(&self) -> Vec<JobId> {
        self.exempt.borrow().iter().copied().collect()
    }

    pub fn forget(&self, id: JobId) {
        self.moved.borrow_mut().remove(&id);
        self.deferred.borrow_mut().remove(&id);
        self.exempt.borrow_mut().remove(&id);
        self.unreviewed.borrow_mut().remove(&id);
    }
}
