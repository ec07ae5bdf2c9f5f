//! Resubmits preempted jobs that asked for it, by replaying their own signed requests.

use super::Killbot;
use crate::ffi::{Credential, KvsChange, Level};
use killbot_engine::JobId;
use killbot_engine::record::{Event, Record};
use killbot_engine::stored::{self, Entry, Mark, Requeue, Versioned};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::rc::Rc;

const WORKERS: usize = 4;
const QUEUE_KEY: &str = "attributes.system.queue";
const HOLD: u64 = 0;
/// The most that a guest may submit with.
const DEFAULT_URGENCY: u64 = 16;

#[derive(Debug, Default)]
pub struct Requeues {
    /// Victims whose requeue is not settled, each with the most times that it asked for.
    wanted: BTreeMap<JobId, u32>,
    /// Those to be taken up, if they are inactive.
    due: BTreeSet<JobId>,
    working: BTreeSet<JobId>,
}

impl Requeues {
    pub fn has_work(&self) -> bool {
        !self.due.is_empty() && self.working.len() < WORKERS
    }

    pub fn outstanding(&self) -> Vec<(JobId, u32)> {
        self.wanted.iter().map(|(&job, &times)| (job, times)).collect()
    }
}

/// What the signed request does not say about a job.
#[derive(Debug, Default)]
struct Submission {
    user: u32,
    urgency: u64,
    /// The queue to which the job was moved after it was submitted.
    queue: Option<Value>,
    requeues: u32,
}

impl Submission {
    fn read(eventlog: &[Entry]) -> io::Result<Self> {
        let submit = eventlog.first().filter(|entry| entry.name == "submit");
        let user = submit.and_then(|entry| u32::try_from(entry.context["userid"].as_u64()?).ok());
        let last = |names: &[&str], key: &str| {
            let mut named = eventlog.iter().filter(|entry| names.contains(&entry.name.as_str()));
            named
                .rfind(|entry| entry.context.get(key).is_some())
                .map(|entry| entry.context[key].clone())
        };
        Ok(Self {
            user: user.ok_or(io::Error::other("its eventlog names no user"))?,
            urgency: last(&["submit", "urgency"], "urgency")
                .and_then(|u| u.as_u64())
                .unwrap_or(DEFAULT_URGENCY),
            queue: last(&["jobspec-update"], QUEUE_KEY),
            requeues: stored::requeue_count(eventlog),
        })
    }
}

impl Killbot {
    pub(super) fn want_requeue(&self, job: JobId, times: u32) {
        self.resume_requeues(&[(job, times)]);
        self.store.borrow_mut().touch(None);
    }

    pub(super) fn resume_requeues(&self, jobs: &[(JobId, u32)]) {
        let mut requeues = self.requeues.borrow_mut();
        requeues.wanted.extend(jobs.iter().copied());
        requeues.due.extend(jobs.iter().map(|job| job.0));
    }

    pub(super) fn requeue_if_wanted(&self, job: JobId) {
        let mut requeues = self.requeues.borrow_mut();
        if requeues.wanted.contains_key(&job) && !requeues.working.contains(&job) {
            requeues.due.insert(job);
        }
    }

    pub(super) fn start_requeues(self: &Rc<Self>) {
        // Until the backlog is read, a job that the engine does not know may still be active.
        while self.backlog.borrow().to_look_up.is_empty() && self.requeues.borrow().has_work() {
            let job = self.requeues.borrow_mut().due.pop_first();
            if let Some(job) = job.filter(|&job| self.engine.borrow().facts(job).is_none()) {
                self.requeues.borrow_mut().working.insert(job);
                self.host.spawn(self.clone().requeue(job));
            }
        }
    }

    async fn requeue(self: Rc<Self>, job: JobId) {
        let (fate, event) = match self.resubmit(job).await {
            Ok(None) => return self.settle(job),
            Ok(Some(new_job)) => (Requeue::Done { job: new_job }, Event::Requeue { job, new_job }),
            Err(error) => {
                let cause = error.to_string();
                self.host.log(Level::Warning, &format!("{job} is not requeued: {cause}"));
                (Requeue::Failed { cause: cause.clone() }, Event::RequeueFailed { job, cause })
            }
        };
        self.append_to_log(Record::new(self.clock.now(), event));
        // A purged job has no directory, and must not be given a new one.
        if self.host.look_up(job.0).is_some() {
            self.report(
                format_args!("note the requeue of {job}"),
                self.write_fate(job, fate).await,
            );
        }
        self.settle(job);
    }

    fn settle(&self, job: JobId) {
        let mut requeues = self.requeues.borrow_mut();
        requeues.wanted.remove(&job);
        requeues.working.remove(&job);
        drop(requeues);
        self.store.borrow_mut().touch(None);
        self.schedule();
    }

    async fn write_fate(&self, job: JobId, fate: Requeue) -> io::Result<()> {
        let (key, value) = (self.host.job_key(job.0, stored::NAME)?, json!(Versioned::new(fate)));
        self.host.kvs_commit(&[KvsChange::Put { key, value: value.to_string() }]).await.map(drop)
    }

    /// None if the requeue was settled before a reload.
    async fn resubmit(&self, job: JobId) -> io::Result<Option<JobId>> {
        match self.host.kvs_get(&self.host.job_key(job.0, stored::NAME)?).await {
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
        let old = Submission::read(&self.eventlog(job).await?)?;
        let most = self.requeues.borrow().wanted.get(&job).copied().unwrap_or(0);
        if old.requeues >= most {
            return Err(io::Error::other(format!("its killbot.requeue={most} is used up")));
        }
        if old.user != self.host.owner() && !self.engine.borrow().settings().requeue_guests {
            return Err(io::Error::other("the site has not set requeue-guests"));
        }
        let lookup =
            self.host.rpc("job-info.lookup", &json!({"id": job, "keys": ["J"], "flags": 0}));
        let signed = serde_json::from_str::<Value>(&lookup.await?)?["J"].take();

        self.write_fate(job, Requeue::Begun).await?;
        // A job that is to be moved must not start where it was first submitted.
        let urgency = if old.queue.is_some() { HOLD } else { old.urgency.min(DEFAULT_URGENCY) };
        let new =
            self.submit(old.user, &json!({"J": signed, "urgency": urgency, "flags": 0})).await?;
        self.mark(new, Mark::RequeueOf { job, count: old.requeues + 1 });
        if let Some(queue) = old.queue {
            let update = json!({"id": new, "updates": {QUEUE_KEY: queue}});
            self.host.rpc("job-manager.update", &update).await.map_err(|error| {
                io::Error::other(format!("it was resubmitted as {new}, which is held: {error}"))
            })?;
        }
        if urgency != old.urgency {
            let set =
                self.host.rpc("job-manager.urgency", &json!({"id": new, "urgency": old.urgency}));
            self.report(format_args!("set the urgency of {new}"), set.await);
        }
        Ok(Some(new))
    }

    /// job-ingest checks that the request is signed by the user on whose behalf it is sent.
    async fn submit(&self, user: u32, request: &Value) -> io::Result<JobId> {
        // Only the owner can have submitted an unsigned request, so only the owner can again.
        let is_unsigned = request["J"].as_str().is_some_and(|signed| signed.ends_with(".none"));
        let who = Credential { user, as_owner: is_unsigned || user == self.host.owner() };
        let answer = self.host.rpc_as(Some(who), "job-ingest.submit", request).await?;
        let id = serde_json::from_str::<Value>(&answer)?["id"].as_u64();
        id.map(JobId).ok_or(io::Error::other("job-ingest gave no job id"))
    }
}
