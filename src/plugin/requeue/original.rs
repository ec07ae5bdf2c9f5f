// SPDX-License-Identifier: LGPL-3.0-only

//! Judges whether a job that is over is owed a requeue. If it is, all that is needed of it is copied
//! beside its debt, for Flux may purge the job at any moment.

use super::readiness::is_instance_up;
use super::request::Signed;
use super::submission::Submission;
use crate::plugin::context::Context;
use crate::plugin::debts::Debts;
use crate::plugin::fate::{self, Fate};
use crate::plugin::runs::{Ending, Line};
use crate::plugin::{decode, detour, eventlog};
use killbot_engine::JobId;
use killbot_engine::stored::{self, Entry, Mark, Requeue, Stop, Versioned};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io;
use std::rc::Rc;

const REQUEST: &str = "request";
const ORIGINAL: &str = "original";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Original {
    #[serde(flatten)]
    pub submission: Submission,
    /// The one that it ran with, or had before that was cut.
    pub time_limit: Value,
}

pub enum Verdict {
    /// It is owed, and copied.
    Owed,
    /// It was not preempted, or it was cancelled.
    Ended(Ending),
    /// That was before a reload.
    Settled,
}

/// Every request goes out before the first answer is awaited, and so before any purge.
pub async fn judge(cx: &Context, debts: &Rc<Debts>, job: JobId) -> io::Result<Verdict> {
    let args = cx.host.look_up(job.0).ok_or(io::ErrorKind::NotFound)?;
    let (time_limit, end) =
        args.read(|job| (decode::attribute(job, c"duration"), decode::end_event(job)))?;
    drop(args);
    let request = cx.host.kvs_get(&cx.host.job_key(job.0, "J")?);
    let saved = cx.host.kvs_get(&cx.host.job_key(job.0, "eventlog")?);
    let (log, fate) = (eventlog::read(cx, job), fate::read(cx, job).await?);
    let log = match log.await {
        Ok(log) => log,
        Err(error) => {
            let log = saved.await?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
            with_end(job, log, end.ok_or(error)?)
        }
    };

    let begun = match fate {
        Some(Fate { requeue: Requeue::Done { .. } | Requeue::Failed { .. }, .. }) => {
            return Ok(Verdict::Settled);
        }
        Some(Fate { requeue: Requeue::Begun, time }) => Some(time.ok_or(io::Error::other(
            "a reload cut the resubmission short; it may have been made",
        ))?),
        None if !is_preempted(cx, &log).await? => return Ok(Verdict::Ended(Ending::read(&log))),
        _ => None,
    };
    let time_limit = detour::uncut_by(&log).map_or(time_limit, Value::from);
    let original = Original { submission: Submission::read(job, &log)?, time_limit };
    let copies = vec![
        (job, REQUEST, request.await?),
        (job, ORIGINAL, json!(Versioned::new(original)).to_string()),
    ];
    // A debt from an earlier `killbot.state` did not know its line.
    let line = Line::read(job, &log);
    debts.change(job, |debt| {
        (debt.is_copied, debt.begun) = (true, begun);
        if let Some(line) = line {
            (debt.first, debt.restarts) = (line.first, line.restarts);
        }
    });
    debts.save(copies).await.inspect_err(|_| debts.change(job, |debt| debt.is_copied = false))?;
    Ok(Verdict::Owed)
}

/// The eventlog of a job that Flux has just purged. The KVS had all but its last few milliseconds.
fn with_end(job: JobId, mut saved: Vec<Entry>, end: Entry) -> Vec<Entry> {
    if stored::end_event(&saved).is_none() {
        // With no grace, the mark that comes with this exception is the only sign of a preemption.
        let mark = json!(Versioned::new(Mark::Preempted { waiter: job, early: false }));
        let mark = Entry { timestamp: end.timestamp, name: stored::NAME.into(), context: mark };
        let mark = (end.context["type"] == "preempt").then_some(mark);
        saved.extend([end].into_iter().chain(mark));
    }
    saved
}

/// The copies of a job that is owed.
pub async fn read(debts: &Debts, job: JobId) -> io::Result<(Original, Signed)> {
    let original = serde_json::from_str::<Versioned<_>>(&debts.copy(job, ORIGINAL).await?)?.value;
    Ok((original, Signed::read(debts.copy(job, REQUEST).await?)?))
}

/// A shutdown cancels every running job, which is nobody's wish to be rid of one.
async fn is_preempted(cx: &Context, eventlog: &[Entry]) -> io::Result<bool> {
    Ok(match stored::stop(eventlog) {
        Stop::Cancelled { by, at } if by == Some(cx.host.owner().into()) => {
            let answer = cx.ask("attr.get", json!({"name": "broker.starttime"})).await?;
            let started = answer["value"].as_str().and_then(|time| time.parse().ok());
            at < started.unwrap_or(0.0) || !is_instance_up(cx).await?
        }
        stop => stop == Stop::Preempted,
    })
}
