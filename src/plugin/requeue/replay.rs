// SPDX-License-Identifier: LGPL-3.0-only

//! Gives a requeued job the updates of the old one, as its user's own requests. So Flux and every
//! plugin judge them by what holds today.

use super::refusals;
use super::submission::Submission;
use crate::ffi::Credential;
use crate::plugin::context::Context;
use crate::plugin::{decode, eventlog};
use killbot_engine::JobId;
use killbot_engine::stored::Mark;
use serde_json::{Map, Value, json};
use std::ffi::CString;
use std::io;

const SYSTEM: &str = "attributes.system.";
/// As a reprieve's, so that `flux jobs` shows it.
const SEVERITY: i32 = 6;

/// An update that is refused for good is dropped. The error is a refusal that will pass.
pub async fn updates(cx: &Context, job: JobId, submission: &Submission) -> io::Result<()> {
    let user = submission.user;
    let who = Some(Credential { user, as_owner: user == cx.host.owner() });
    let send = async |updates: Value| match cx
        .host
        .rpc_as(who, "job-manager.update", &json!({"id": job, "updates": updates}))
        .await
    {
        Err(refusal) if refusals::will_pass(&refusal) => Err(refusal),
        result => Ok(result.err()),
    };
    let mut left: Map<_, _> = submission.updates.clone();
    left.retain(|key, value| !has(cx, job, key, value));
    // Some are valid only together, such as a queue and a time limit that fits it.
    if left.is_empty() || (left.len() > 1 && send(json!(left)).await?.is_none()) {
        return Ok(());
    }
    loop {
        let mut refused = Vec::new();
        for (key, value) in &left {
            refused.extend(send(json!({key: value})).await?.map(|cause| (key.clone(), cause)));
        }
        if refused.is_empty() || refused.len() == left.len() {
            refused.into_iter().for_each(|(key, cause)| tell(cx, job, key, cause.to_string()));
            return Ok(());
        }
        // Those that were accepted may have made the others valid.
        left.retain(|key, _| refused.iter().any(|(other, _)| other == key));
    }
}

/// Flux refuses to move a job to the queue that it is in.
fn has(cx: &Context, job: JobId, key: &str, value: &Value) -> bool {
    let name = key.strip_prefix(SYSTEM).and_then(|name| CString::new(name).ok());
    let now = name.zip(cx.host.look_up(job.0)).and_then(|(mut name, args)| {
        args.read_with(&mut name, |job, name| decode::attribute(job, name)).ok()
    });
    now.is_some_and(|now| now == *value || (now.is_number() && now.as_f64() == value.as_f64()))
}

fn tell(cx: &Context, job: JobId, key: String, cause: String) {
    if cx.is_active(job) {
        let note =
            format!("requeued without its update of {}: {cause}", key.trim_start_matches(SYSTEM));
        eventlog::mark(cx, job, Mark::Dropped { key, cause });
        cx.report_on("tell", job, cx.host.raise(job.0, c"requeue", SEVERITY, &note));
    }
}
