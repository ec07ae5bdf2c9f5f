// SPDX-License-Identifier: LGPL-3.0-only

//! What stands for a job now. The plugin says; without it, what it has left on the job's runs does.

use anyhow::Result;
use killbot_engine::JobId;
use killbot_engine::stored::{self, Requeue};
use killbot_engine::view::{Latest, LatestAnswer, MOST_IDS, RunState};
use serde::Deserialize;
use serde_json::json;

use super::{Flux, unless_errno};
use crate::life::Life;

/// The plugin is not loaded, is being removed, is slow to load, or has stopped.
const ABSENT: [i32; 4] = [libc::ENOSYS, libc::ECANCELED, libc::EAGAIN, libc::EIO];

impl Flux {
    /// For each id, None if there is no such job or it is someone else's.
    pub fn latest(&self, ids: &[JobId]) -> Result<Vec<Option<Latest>>> {
        let mut all = Vec::new();
        for ids in ids.chunks(MOST_IDS) {
            match unless_errno(self.ask::<LatestAnswer>("latest", json!({"ids": ids})), &ABSENT)? {
                Some(answer) => all.extend(answer.jobs),
                None => {
                    for &id in ids {
                        all.push(self.latest_on_record(id)?);
                    }
                }
            }
        }
        Ok(all)
    }

    /// Whether the plugin would answer for a job that Flux has purged.
    pub fn has_plugin(&self) -> Result<bool> {
        Ok(unless_errno(self.ask::<LatestAnswer>("latest", json!({"ids": []})), &ABSENT)?.is_some())
    }

    /// The caller's jobs that are owed a requeue.
    pub fn own_owed_jobs(&self) -> Result<Vec<JobId>> {
        #[derive(Deserialize)]
        struct Answer {
            jobs: Vec<JobId>,
        }
        Ok(self.ask::<Answer>("owed", json!({}))?.jobs)
    }

    fn latest_on_record(&self, id: JobId) -> Result<Option<Latest>> {
        let Some(mut life) = Life::read(self, id)? else { return Ok(None) };
        let next = life.successor();
        while let Some(successor) = life.successor() {
            let Some(later) = Life::read(self, successor)? else { return Ok(None) };
            life = later;
        }
        let state = match &life.fate {
            _ if !life.eventlog.iter().any(|entry| entry.name == "clean") => RunState::Active,
            _ if life.is_unsettled() => {
                RunState::Owed { obstacle: Some("killbot is not loaded".into()) }
            }
            fate => RunState::Ended {
                exit_code: stored::exit_code(&life.eventlog),
                no_requeue: match fate {
                    Some(Requeue::Failed { cause }) => Some(cause.clone()),
                    _ => None,
                },
            },
        };
        let first = stored::restart(&life.eventlog).map_or(life.job, |restart| restart.first);
        let restarts = stored::requeue_count(&life.eventlog);
        Ok(Some(Latest { job: life.job, first, next, restarts, state }))
    }
}
