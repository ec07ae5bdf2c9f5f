// SPDX-License-Identifier: LGPL-3.0-only

//! Finds what stands for a job now, by any id that it has had. Every follower is answered from here.

use super::context::Context;
use super::debts::Debts;
use super::runs::{Ending, Line, Runs};
use super::{eventlog, fate};
use killbot_engine::JobId;
use killbot_engine::stored::Requeue;
use std::io;
use std::rc::Rc;

pub enum Progress {
    Active,
    /// The run is over, and its requeue is yet to be made or ruled out.
    Owed,
    Ended(Ending),
}

pub struct Found {
    pub line: Line,
    /// The run after the one that was asked about.
    pub next: Option<JobId>,
    pub progress: Progress,
}

pub struct Finder {
    cx: Rc<Context>,
    debts: Rc<Debts>,
    runs: Rc<Runs>,
}

impl Finder {
    pub fn new(cx: &Rc<Context>, debts: &Rc<Debts>, runs: &Rc<Runs>) -> Rc<Self> {
        Rc::new(Self { cx: cx.clone(), debts: debts.clone(), runs: runs.clone() })
    }

    pub fn user_of(&self, id: JobId) -> Option<u32> {
        let remembered = || Some(self.runs.line_of(id)?.user);
        self.cx.user_of(id).or_else(remembered).or_else(|| Some(self.debts.get(id)?.user))
    }

    /// Whether the job has been requeued, or may be about to be.
    pub fn may_come_back(&self, id: JobId) -> bool {
        self.runs.line_of(id).is_some_and(|line| line.restarts > 0 || self.debts.has(line.latest))
    }

    /// None if Flux has purged its last run, and the plugin did not see that end.
    pub async fn find(&self, id: JobId) -> io::Result<Option<Found>> {
        let (mut job, mut next) = (id, None);
        loop {
            let known = self.runs.line_of(job);
            job = known.map_or(job, |line| line.latest);
            let found = |line, progress| {
                Some(Found { line, next: next.or_else(|| self.runs.run_after(id)), progress })
            };
            let is_active = self.cx.is_active(job);
            if is_active || self.debts.has(job) {
                let line = known.or_else(|| Some(Line::new(self.user_of(job)?, job)));
                let progress = if is_active { Progress::Active } else { Progress::Owed };
                return Ok(line.and_then(|line| found(line, progress)));
            }
            // It is inactive and has no debt, so what is stored of it is final.
            let (log, fate) = (eventlog::read(&self.cx, job), fate::read(&self.cx, job).await?);
            let log = log.await;
            if self.cx.state_of(job).is_none() {
                let remembered = known.zip(self.runs.ending_of(job));
                return Ok(remembered.and_then(|(line, it)| found(line, Progress::Ended(it))));
            }
            let log = log?;
            let Some(line) = known.or_else(|| Line::read(job, &log)) else { return Ok(None) };
            let later = self.runs.line_of(line.first).filter(|it| it.restarts > line.restarts);
            let no_requeue = match (fate.map(|it| it.requeue), later) {
                (Some(Requeue::Done { job: successor }), _) => {
                    next = next.or((job == id).then_some(successor));
                    job = later.map_or(successor, |line| line.latest);
                    continue;
                }
                (Some(Requeue::Failed { cause }), _) => Some(cause),
                _ => None,
            };
            return Ok(found(line, Progress::Ended(Ending { no_requeue, ..Ending::read(&log) })));
        }
    }
}
