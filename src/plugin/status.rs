// SPDX-License-Identifier: LGPL-3.0-only

//! The answer to `status`: the engine's, with what only the plugin knows.

use super::config::Config;
use super::context::Context;
use super::followers::Followers;
use super::notices::Notices;
use super::requeue::Requeues;
use super::tracker::Tracker;
use killbot_engine::JobId;
use killbot_engine::view::{OwedRequeue, Status};
use std::rc::Rc;

const JOBS_LISTED: usize = 100;
const JOBS_NAMED: usize = 10;

pub struct Reporter {
    pub cx: Rc<Context>,
    pub config: Rc<Config>,
    pub followers: Rc<Followers>,
    pub notices: Rc<Notices>,
    pub requeues: Rc<Requeues>,
    pub tracker: Rc<Tracker>,
}

/// The first few, and how many more there are.
pub fn some_of(jobs: &[JobId]) -> String {
    let named = Vec::from_iter(jobs.iter().take(JOBS_NAMED).map(JobId::to_string)).join(" ");
    match jobs.len().saturating_sub(JOBS_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

impl Reporter {
    /// With a `user`, for that guest.
    pub fn status(&self, user: Option<u32>) -> Status {
        let mut status = self.cx.engine().status(self.cx.now(), user);
        let shown = |mut jobs: Vec<JobId>| {
            jobs.retain(|&job| user.is_none() || self.cx.user_of(job) == user);
            jobs
        };
        let owed = self.requeues.owed(user);
        let describe = |&job| OwedRequeue { job, obstacle: self.requeues.obstacle_of(job) };
        status.owed_requeues = owed.iter().take(JOBS_LISTED).map(describe).collect();
        status.owed_requeue_count = owed.len();
        status.exempt = shown(self.tracker.caps().exempt());
        status.exempt_count = status.exempt.len();
        status.exempt.truncate(JOBS_LISTED);
        status.followers = shown(self.followers.waiting()).len();
        status.notices = if user.is_none() { self.notices.all() } else { Vec::new() };
        if user.is_some() && self.config.is_private() {
            (status.counters, status.other_plans) = (None, None);
            status.shares.clear();
        }
        status
    }
}
