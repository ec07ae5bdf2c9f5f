// SPDX-License-Identifier: LGPL-3.0-only

//! Resubmits preempted jobs that asked for it, by replaying their own signed requests.

use super::context::Context;
use super::eventlog;
use super::store::Store;
use crate::ffi::{Credential, KvsChange, Level};
use killbot_engine::JobId;
use killbot_engine::record::{Event, Record};
use killbot_engine::stored::{self, Entry, Mark, Requeue, Versioned};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::rc::Rc;

const WORKERS: usize = 4;
const QUEUE_KEY: &str = "attributes.system.queue";
const HOLD: u64 = 0;
/// The most that a guest may submit with.
const DEFAULT_URGENCY: u64 = 16;
const EXPEDITE: u64 = 31;

/// What the signed request does not say about a job.
#[derive(Debug, Default)]
struct Submission {
    user: u32,
    /// Never `expedite`, which an operator gave to one run alone.
    urgency: u64,
    /// The queue to which the job was moved after it was submitted.
    queue: Option<Value>,
    requeues: u32,
}

impl Submission {
    fn read(eventlog: &[Entry]) -> io::Result<Self> {
        let submit = eventlog.first().filter(|entry| entry.name == "submit");
        let user = submit.and_then(|entry| u32::try_from(entry.context["userid"].as_u64()?).ok());
        let latest_first = |names: &'static [&str], key: &'static str| {
            let named = eventlog.iter().filter(|entry| names.contains(&entry.name.as_str()));
            named.rev().filter_map(move |entry| entry.context.get(key))
        };
        let mut urgencies =
            latest_first(&["submit", "urgency"], "urgency").filter_map(Value::as_u64);
        let urgency = match urgencies.next() {
            // A hold before it was lifted by it.
            Some(EXPEDITE) => urgencies.find(|&it| it != EXPEDITE).filter(|&it| it != HOLD),
            last => last,
        };
        Ok(Self {
            user: user.ok_or(io::Error::other("its eventlog names no user"))?,
            urgency: urgency.unwrap_or(DEFAULT_URGENCY),
            queue: latest_first(&["jobspec-update"], QUEUE_KEY).next().cloned(),
            requeues: stored::requeue_count(eventlog),
        })
    }
}

/// The store lists the requeues that are owed, for they must survive a reload.
pub struct Requeues {
    cx: Rc<Context>,
    store: Rc<Store>,
    /// Those to be taken up, if their jobs are inactive.
    due: RefCell<BTreeSet<JobId>>,
    working: RefCell<BTreeSet<JobId>>,
}

impl Requeues {
    pub fn new(cx: &Rc<Context>, store: &Rc<Store>) -> Rc<Self> {
        Rc::new(Self {
            cx: cx.clone(),
            store: store.clone(),
            due: RefCell::default(),
            working: RefCell::default(),
        })
    }

    pub fn want(&self, job: JobId, times: u32) {
        self.store.owe_requeue(job, times);
        self.due.borrow_mut().insert(job);
    }

    /// Takes up those that were owed before the load.
    pub fn resume(&self) {
        self.due.borrow_mut().extend(self.store.owed_requeues());
    }

    pub fn on_inactive(&self, job: JobId) {
        if self.store.owed_requeue(job).is_some() && !self.working.borrow().contains(&job) {
            self.due.borrow_mut().insert(job);
        }
    }

    pub fn has_work(&self) -> bool {
        !self.due.borrow().is_empty() && self.working.borrow().len() < WORKERS
    }

    /// The engine must know every active job.
    pub fn start(self: &Rc<Self>) {
        while self.has_work() {
            let job = self.due.borrow_mut().pop_first();
            if let Some(job) = job.filter(|&job| self.cx.engine().facts(job).is_none()) {
                self.working.borrow_mut().insert(job);
                self.cx.host.spawn(self.clone().requeue(job));
            }
        }
    }

    async fn requeue(self: Rc<Self>, job: JobId) {
        let (fate, event) = match self.resubmit(job).await {
            Ok(None) => return self.settle(job),
            Ok(Some(new_job)) => (Requeue::Done { job: new_job }, Event::Requeue { job, new_job }),
            Err(error) => {
                let cause = error.to_string();
                self.cx.host.log(Level::Warning, &format!("{job} is not requeued: {cause}"));
                (Requeue::Failed { cause: cause.clone() }, Event::RequeueFailed { job, cause })
            }
        };
        self.store.append_to_log(Record::new(self.cx.now(), event));
        // A purged job has no directory, and must not be given a new one.
        if self.cx.host.look_up(job.0).is_some() {
            self.cx.report(
                format_args!("note the requeue of {job}"),
                self.write_fate(job, fate).await,
            );
        }
        self.settle(job);
    }

    fn settle(&self, job: JobId) {
        self.working.borrow_mut().remove(&job);
        self.store.settle_requeue(job);
    }

    async fn write_fate(&self, job: JobId, fate: Requeue) -> io::Result<()> {
        let (key, value) =
            (self.cx.host.job_key(job.0, stored::NAME)?, json!(Versioned::new(fate)));
        self.cx.host.kvs_commit(&[KvsChange::Put { key, value: value.to_string() }]).await.map(drop)
    }

    /// None if the requeue was settled before a reload.
    async fn resubmit(&self, job: JobId) -> io::Result<Option<JobId>> {
        match self.cx.host.kvs_get(&self.cx.host.job_key(job.0, stored::NAME)?).await {
            Ok(fate)
                if serde_json::from_str::<Versioned<Requeue>>(&fate)?.value == Requeue::Begun =>
            {
                return Err(io::Error::other(
                    "a reload cut the resubmission short; it may have been made",
                ));
            }
            Ok(_) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let old = Submission::read(&eventlog::read(&self.cx, job).await?)?;
        let most = self.store.owed_requeue(job).unwrap_or(0);
        if old.requeues >= most {
            return Err(io::Error::other(format!("its killbot.requeue={most} is used up")));
        }
        if old.user != self.cx.host.owner() && !self.cx.engine().settings().requeue_guests {
            return Err(io::Error::other("the site has not set requeue-guests"));
        }
        let lookup =
            self.cx.host.rpc("job-info.lookup", &json!({"id": job, "keys": ["J"], "flags": 0}));
        let signed = serde_json::from_str::<Value>(&lookup.await?)?["J"].take();

        self.write_fate(job, Requeue::Begun).await?;
        // A job that is to be moved must not start where it was first submitted.
        let urgency = if old.queue.is_some() { HOLD } else { old.urgency.min(DEFAULT_URGENCY) };
        let new =
            self.submit(old.user, &json!({"J": signed, "urgency": urgency, "flags": 0})).await?;
        eventlog::mark(&self.cx, new, Mark::RequeueOf { job, count: old.requeues + 1 });
        if let Some(queue) = old.queue {
            let update = json!({"id": new, "updates": {QUEUE_KEY: queue}});
            self.cx.host.rpc("job-manager.update", &update).await.map_err(|error| {
                io::Error::other(format!("it was resubmitted as {new}, which is held: {error}"))
            })?;
        }
        if urgency != old.urgency {
            let set = self
                .cx
                .host
                .rpc("job-manager.urgency", &json!({"id": new, "urgency": old.urgency}));
            self.cx.report(format_args!("set the urgency of {new}"), set.await);
        }
        Ok(Some(new))
    }

    /// job-ingest checks that the request is signed by the user on whose behalf it is sent.
    async fn submit(&self, user: u32, request: &Value) -> io::Result<JobId> {
        // Only the owner can have submitted an unsigned request, so only the owner can again.
        let is_unsigned = request["J"].as_str().is_some_and(|signed| signed.ends_with(".none"));
        let who = Credential { user, as_owner: is_unsigned || user == self.cx.host.owner() };
        let answer = self.cx.host.rpc_as(Some(who), "job-ingest.submit", request).await?;
        let id = serde_json::from_str::<Value>(&answer)?["id"].as_u64();
        id.map(JobId).ok_or(io::Error::other("job-ingest gave no job id"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(events: &[(&str, Value)]) -> io::Result<Submission> {
        let entries = events
            .iter()
            .map(|(name, context)| json!({"timestamp": 1.0, "name": name, "context": context}));
        Submission::read(&serde_json::from_str::<Vec<Entry>>(
            &Value::from_iter(entries).to_string(),
        )?)
    }

    #[test]
    fn the_last_urgency_and_the_last_move_count() {
        let job = read(&[
            ("submit", json!({"userid": 5001, "urgency": 16})),
            ("jobspec-update", json!({QUEUE_KEY: "short"})),
            ("urgency", json!({"userid": 0, "urgency": 20})),
            ("jobspec-update", json!({QUEUE_KEY: "long"})),
            ("jobspec-update", json!({"attributes.system.duration": 60})),
        ]);
        let Submission { user, urgency, queue, requeues } = job.unwrap();
        assert_eq!((user, urgency, queue, requeues), (5001, 20, Some(json!("long")), 0));
    }

    #[test]
    fn an_expedite_is_not_kept() {
        for (urgencies, kept) in [(&[10, 20, 31, 31][..], 20), (&[31], 16), (&[0, 31], 16)] {
            let names = std::iter::once("submit").chain(std::iter::repeat("urgency"));
            let contexts = urgencies.iter().map(|urgency| json!({"userid": 0, "urgency": urgency}));
            assert_eq!(read(&Vec::from_iter(names.zip(contexts))).unwrap().urgency, kept);
        }
    }

    #[test]
    fn only_the_submit_event_names_the_user() {
        assert!(read(&[("urgency", json!({"userid": 0, "urgency": 20}))]).is_err());
    }
}
