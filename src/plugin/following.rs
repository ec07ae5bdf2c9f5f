// SPDX-License-Identifier: LGPL-3.0-only

//! The services for those who submit, wait for and cancel jobs that may be requeued.

use super::context::Context;
use super::defaults::Defaults;
use super::latest::{Finder, Found, Progress};
use super::requeue::Requeues;
use killbot_engine::JobId;
use killbot_engine::view::{Latest, LatestAnswer, MOST_IDS, RunState};
use serde_json::Value;
use std::ffi::c_int;
use std::rc::Rc;

type Refusal = (c_int, String);

pub struct Following {
    pub cx: Rc<Context>,
    pub defaults: Rc<Defaults>,
    pub finder: Rc<Finder>,
    pub requeues: Rc<Requeues>,
}

impl Following {
    pub fn defaults(&self, user: u32) -> Value {
        self.defaults.for_submitter(user)
    }

    /// With a `user`, other users' jobs are as those that do not exist.
    pub async fn latest(&self, user: Option<u32>, ids: &[JobId]) -> Result<LatestAnswer, Refusal> {
        if ids.len() > MOST_IDS {
            return Err((
                libc::EINVAL,
                format!("at most {MOST_IDS} ids can be asked about at once"),
            ));
        }
        let mut jobs = Vec::new();
        for &id in ids {
            let may_see = user.is_none() || self.finder.user_of(id) == user;
            let found = if may_see { self.find(id).await? } else { None };
            jobs.push(found.map(|found| self.describe(found)));
        }
        Ok(LatestAnswer { time: self.cx.now(), jobs })
    }

    /// Gives up the requeue of a job's latest run, if that is over.
    pub async fn withdraw(&self, user: u32, is_owner: bool, id: JobId) -> Result<(), Refusal> {
        if !is_owner && self.finder.user_of(id) != Some(user) {
            return Err((libc::EPERM, "not a job of yours".into()));
        }
        match self.find(id).await? {
            Some(Found { line, progress: Progress::Owed, .. }) => {
                self.requeues.withdraw(line.latest, user).await;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    async fn find(&self, id: JobId) -> Result<Option<Found>, Refusal> {
        self.finder.find(id).await.map_err(|error| (libc::EIO, error.to_string()))
    }

    fn describe(&self, Found { line, next, progress }: Found) -> Latest {
        let state = match progress {
            Progress::Active => RunState::Active,
            Progress::Owed => RunState::Owed { obstacle: self.requeues.obstacle_of(line.latest) },
            Progress::Ended(it) => {
                RunState::Ended { exit_code: it.exit_code, no_requeue: it.no_requeue }
            }
        };
        Latest { job: line.latest, first: line.first, next, restarts: line.restarts, state }
    }
}
