// SPDX-License-Identifier: LGPL-3.0-only

//! Keeps a requeued job's turn in a `singleton` chain.
//!
//! Flux lets the next link go when the last job of its name ends, which a preempted run is. So that
//! link is made to follow the job, from the job's warning on. Flux holds the later links behind it.

use super::context::Context;
use super::debts::Debts;
use super::decode;
use super::followers::Followers;
use crate::ffi::{Args, JobState};
use killbot_engine::JobId;
use serde_json::Value;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;

/// A user, and a job name.
type Chain = (u32, String);

pub fn is_singleton(dependencies: &[Value]) -> bool {
    dependencies.iter().any(|it| it["scheme"] == "singleton")
}

pub struct Singletons {
    cx: Rc<Context>,
    debts: Rc<Debts>,
    followers: Rc<Followers>,
    links: RefCell<BTreeSet<(Chain, JobId)>>,
    chains: RefCell<BTreeMap<JobId, Chain>>,
}

impl Singletons {
    pub fn new(cx: &Rc<Context>, debts: &Rc<Debts>, followers: &Rc<Followers>) -> Rc<Self> {
        let (cx, debts, followers) = (cx.clone(), debts.clone(), followers.clone());
        Rc::new(Self {
            cx,
            debts,
            followers,
            links: RefCell::default(),
            chains: RefCell::default(),
        })
    }

    pub fn on_new(&self, args: &Args) -> io::Result<()> {
        let name = args.read(|job| {
            is_singleton(&decode::dependencies(job)).then(|| decode::job_name(job))?
        })?;
        let Some(name) = name else { return Ok(()) };
        let header = args.job()?;
        let id = JobId(header.id);
        if let Some(user) = self.cx.user_of(id)
            && matches!(header.state, JobState::New | JobState::Depend)
        {
            self.links.borrow_mut().insert(((user, name.clone()), id));
            self.chains.borrow_mut().insert(id, (user, name.clone()));
            if header.state == JobState::New {
                self.guard(&(user, name));
            }
        }
        Ok(())
    }

    /// A link that is cancelled leaves the next one first. Flux lets that go only at INACTIVE.
    pub fn on_cleanup(&self, job: JobId) {
        let chain = self.chains.borrow_mut().remove(&job);
        if let Some(chain) = chain {
            self.links.borrow_mut().remove(&(chain.clone(), job));
            self.guard(&chain);
        }
    }

    /// Has the first link that waits follow each job of its name that may be requeued.
    pub fn guard(&self, chain: &Chain) {
        let waits =
            |&job: &JobId| matches!(self.cx.state_of(job), Some(JobState::New | JobState::Depend));
        let range = (chain.clone(), JobId(0))..=(chain.clone(), JobId(u64::MAX));
        let next = self.links.borrow().range(range).map(|link| link.1).find(waits);
        let Some(next) = next else { return };
        let (user, name) = chain;
        let owed = self
            .debts
            .select(|it| (it.user == *user && it.name.as_ref() == Some(name)).then_some(it.first));
        owed.into_iter().for_each(|first| self.followers.add(next, first));
    }
}
