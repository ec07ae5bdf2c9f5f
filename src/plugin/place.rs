// SPDX-License-Identifier: LGPL-3.0-only

//! Keeps a requeued job's place among the waiting jobs.
//!
//! Flux orders jobs of one priority by id, which would put it behind all that came after it. One more
//! point of priority puts it before them, where it was when it started.

use super::context::Context;
use super::decode::Tree;
use super::runs::Runs;
use crate::ffi::Args;
use killbot_engine::JobId;
use serde_json::Map;
use std::ffi::CStr;
use std::io;
use std::rc::Rc;

const RESTART: &[&CStr] = &[c"jobspec", c"attributes", c"system", c"killbot-restart"];

pub struct Places {
    cx: Rc<Context>,
    runs: Rc<Runs>,
}

impl Places {
    pub fn new(cx: &Rc<Context>, runs: &Rc<Runs>) -> Self {
        Self { cx: cx.clone(), runs: runs.clone() }
    }

    /// Amends what earlier plugins have answered. The rest of ours then takes that for the job's own.
    pub fn keep(&self, args: &Args, is_loading: bool) -> io::Result<()> {
        if !args.read(|job| job.at(RESTART).is_some())? {
            return Ok(());
        }
        // A user can write that attribute too. It is believed only until the eventlogs have been read.
        let id = JobId(args.job()?.id);
        let is_requeued = is_loading || self.runs.line_of(id).is_some_and(|it| it.first != id);
        let answer = args.read_answer(|answer| answer.get(c"priority")?.integer())?;
        // With a bank, the bare urgency shows that flux-accounting comes after us and has the last word.
        let is_overruled = self.cx.engine().facts(id).is_some_and(|facts| !facts.bank.is_empty())
            && answer == args.read(|job| job.get(c"urgency")?.integer())?;
        // The lowest priority is a hold, and the highest an expedite.
        match answer.filter(|answer| (1..i64::from(u32::MAX) - 1).contains(answer)) {
            Some(own) if is_requeued && !is_overruled => {
                args.answer(&Map::from_iter([("priority".into(), (own + 1).into())]))
            }
            _ => Ok(()),
        }
    }
}
