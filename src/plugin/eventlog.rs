// SPDX-License-Identifier: LGPL-3.0-only

//! Reads a job's eventlog, and writes our marks in it.

use super::context::Context;
use killbot_engine::stored::{self, Entry, Mark, Versioned};
use killbot_engine::{JobId, Warning};
use serde::Deserialize;
use serde_json::{Value, json};
use std::io;
use std::rc::Rc;

/// The request is sent at once, so that several can be under way.
pub fn read(cx: &Context, id: JobId) -> impl Future<Output = io::Result<Vec<Entry>>> + use<> {
    #[derive(Deserialize)]
    struct Answer {
        eventlog: Vec<Entry>,
    }
    let reply = cx.host.rpc("job-manager.getattr", &json!({"id": id, "attrs": ["eventlog"]}));
    async { Ok(serde_json::from_str::<Answer>(&reply.await?)?.eventlog) }
}

/// A job's user can read its eventlog. A warning that names no job still stands after a reload, and
/// the first pass finds whom it is for.
pub fn mark(cx: &Context, job: JobId, mut mark: Mark) {
    if let Mark::Warned(Warning { waiter, .. })
    | Mark::Preempted { waiter, .. }
    | Mark::Borrowed { waiter, .. } = &mut mark
    {
        *waiter = cx.shown_to(job, *waiter);
    }
    let context = json!(Versioned::new(mark)).to_string();
    cx.report_on("write to the eventlog of", job, cx.host.post(job.0, stored::NAME, &context));
}

/// Flux applies the dotted keys to the jobspec, and asks no plugin's leave.
pub fn update_jobspec(cx: &Context, job: JobId, updates: &Value) {
    cx.report_on("update", job, cx.host.post(job.0, "jobspec-update", &updates.to_string()));
}

/// For a job that Flux is still creating. flux-accounting fails a job that is updated before its
/// own `job.new`, which may come after ours. Flux holds the job's events until the KVS has it, so
/// the update still comes before the job leaves DEPEND.
pub fn update_once_accepted(cx: &Rc<Context>, job: JobId, updates: Value) {
    let cx = cx.clone();
    cx.host.clone().spawn(async move {
        cx.host.sleep(0.0).await;
        update_jobspec(&cx, job, &updates);
    });
}
