// SPDX-License-Identifier: LGPL-3.0-only

//! A queue's `requeue`. Whoever submits a job applies it, for only there is it known whether the
//! job's waiter can follow. The plugin tells submitters, and applies it only to jobs older than that rule.

use super::context::Context;
use super::decode::{self, Latest, Tree};
use super::store::Store;
use crate::ffi::Args;
use killbot_engine::JobId;
use killbot_engine::model::attributes::Wishes;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

pub struct Defaults {
    cx: Rc<Context>,
    store: Rc<Store>,
    /// Where Flux puts a job that names none.
    default_queue: RefCell<String>,
}

impl Defaults {
    pub fn new(cx: &Rc<Context>, store: &Rc<Store>) -> Rc<Self> {
        Rc::new(Self { cx: cx.clone(), store: store.clone(), default_queue: RefCell::default() })
    }

    pub fn configure(&self, args: &Args) -> io::Result<()> {
        self.default_queue.replace(args.read(|args| {
            let path = [c"conf", c"policy", c"jobspec", c"defaults", c"system", c"queue"];
            decode::text(args.at(&path)).to_owned()
        })?);
        Ok(())
    }

    /// All that a submitting command needs to know, so that it asks once.
    pub fn for_submitter(&self, user: u32) -> Value {
        let engine = self.cx.engine();
        let settings = engine.settings();
        let named = settings.queues.keys().chain(settings.parents.keys());
        json!({
            "time": self.cx.now(),
            "queues": BTreeMap::from_iter(named.map(|name| (name, settings.queue(name)))),
            "signal-grace": settings.signal_grace,
            "default-queue": *self.default_queue.borrow(),
            "may-requeue": settings.requeue_guests || user == self.cx.host.owner(),
        })
    }

    pub fn of_queue(&self, queue: &str) -> u32 {
        self.cx.engine().settings().queue(queue).requeue.unwrap_or(0)
    }

    /// Of any job that Flux has not purged.
    pub fn wishes_of(&self, job: JobId) -> Option<Wishes> {
        let args = self.cx.host.look_up(job.0)?;
        let (facts, _) = args.read(|job| decode::facts(job, &mut Latest::default())).ok()?.ok()?;
        let mut wishes = self.cx.engine().settings().wishes_of(&facts);
        let signed_at = args.read(|job| decode::signed_at(job)).ok()??;
        if wishes.requeue == 0 && !wishes.declines_requeue && signed_at < self.store.upgraded_at() {
            wishes.requeue = self.of_queue(&facts.queue);
        }
        Some(wishes)
    }

    /// The most times that an active job may be requeued. For most jobs it looks nothing up.
    pub fn times_of(&self, job: JobId) -> u32 {
        let facts = self.cx.engine().facts(job).map(|it| (it.wishes.requeue, it.queue.clone()));
        match facts {
            Some((0, queue)) if self.of_queue(&queue) > 0 => {
                self.wishes_of(job).map_or(0, |it| it.requeue)
            }
            _ => facts.map_or(0, |(times, _)| times),
        }
    }
}
