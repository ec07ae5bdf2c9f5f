//! What Flux itself tells of jobs. It decides how much of that a guest may see.

use std::collections::HashMap;

use anyhow::{Context, Result};
use killbot_engine::JobId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Flux, unless_errno};

/// Job states as job-list numbers them.
const STATE_RUN: u32 = 16;
const STATE_CLEANUP: u32 = 32;
const STATES_ACTIVE: u32 = 62;

/// A job as `flux jobs` shows it.
#[derive(Debug, Deserialize)]
pub struct Listing {
    pub userid: u32,
    #[serde(default)]
    pub queue: String,
    #[serde(default)]
    pub bank: String,
    state: u32,
    exception_type: Option<String>,
    exception_severity: Option<u8>,
    exception_note: Option<String>,
    #[serde(default)]
    annotations: Value,
}

impl Listing {
    pub fn is_running(&self) -> bool {
        self.state == STATE_RUN
    }

    pub fn has_ended(&self) -> bool {
        self.state >= STATE_CLEANUP
    }

    /// The note of a fatal `preempt` exception.
    pub fn preemption_note(&self) -> Option<&str> {
        let fatal = self.exception_severity == Some(0);
        (fatal && self.exception_type.as_deref() == Some("preempt"))
            .then(|| self.exception_note.as_deref().unwrap_or_default())
    }

    pub fn memo(&self) -> Option<&str> {
        self.annotations["user"][killbot_engine::stored::NAME].as_str()
    }
}

impl Flux {
    /// None if there is no such job, or private mode hides it.
    pub fn listing(&self, id: JobId) -> Result<Option<Listing>> {
        #[derive(Deserialize)]
        struct Answer {
            job: Listing,
        }
        let answer = self.rpc::<Answer>("job-list.list-id", &json!({"id": id, "attrs": ["all"]}));
        Ok(unless_errno(answer, &[libc::ENOENT, libc::EPERM])?.map(|answer| answer.job))
    }

    pub fn names_of_running_jobs(&self) -> Result<HashMap<JobId, String>> {
        self.names(json!({"states": [STATE_RUN]}))
    }

    pub fn own_active_jobs(&self) -> Result<Vec<JobId>> {
        let own =
            json!({"and": [{"userid": [uzers::get_current_uid()]}, {"states": [STATES_ACTIVE]}]});
        Ok(self.names(own)?.into_keys().collect())
    }

    fn names(&self, constraint: Value) -> Result<HashMap<JobId, String>> {
        #[derive(Deserialize)]
        struct Named {
            id: JobId,
            #[serde(default)]
            name: String,
        }
        #[derive(Deserialize)]
        struct Answer {
            jobs: Vec<Named>,
        }
        let request = json!({"max_entries": 0, "attrs": ["name"], "constraint": constraint});
        let answer: Answer = self.rpc("job-list.list", &request).context("cannot list jobs")?;
        Ok(answer.jobs.into_iter().map(|job| (job.id, job.name)).collect())
    }

    /// Returns once the job's eventlog is closed.
    pub fn await_end(&self, id: JobId) -> Result<()> {
        let request = json!({"id": id, "path": "eventlog", "flags": 0});
        self.handle.borrow().drain("job-info.eventlog-watch", &request.to_string())
    }

    /// Returns false if the job is no longer active.
    pub fn cancel(&self, id: JobId) -> Result<bool> {
        let request = json!({"id": id, "severity": 0, "type": "cancel", "note": ""});
        Ok(unless_errno(
            self.rpc::<Value>("job-manager.raise", &request),
            &[libc::EINVAL, libc::ENOENT],
        )?
        .is_some())
    }

    /// A key of a job's KVS directory. None if it is absent, or the job is someone else's.
    pub fn job_info(&self, id: JobId, key: &str) -> Result<Option<String>> {
        let answer =
            self.rpc::<Value>("job-info.lookup", &json!({"id": id, "keys": [key], "flags": 0}));
        let answer = unless_errno(answer, &[libc::ENOENT, libc::EPERM])?;
        Ok(answer.and_then(|answer| answer[key].as_str().map(String::from)))
    }
}
