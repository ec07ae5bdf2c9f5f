// SPDX-License-Identifier: LGPL-3.0-only

//! A job of `flux jobs --json`.

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;

use crate::trace::record::{NEVER_STARTED, Record, Records, TraceJob, UNFINISHED};

/// The fields that a replay needs.
#[derive(Deserialize)]
struct Job {
    t_submit: f64,
    t_run: Option<f64>,
    t_cleanup: Option<f64>,
    t_inactive: Option<f64>,
    nnodes: Option<u32>,
    ncores: Option<u32>,
}

pub fn convert(all: Value, records: &mut Records) -> serde_json::Result<Record> {
    let job = Job::deserialize(&all)?;
    let label = |key: &str| match &all[key] {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    // Flux writes 0 for a time that has not come.
    let set = |time: Option<f64>| time.filter(|&time| time > 0.0);
    let Some(start) = set(job.t_run) else { return Ok(Record::Skip(NEVER_STARTED)) };
    let Some(end) = set(job.t_cleanup).or(set(job.t_inactive)) else {
        return Ok(Record::Skip(UNFINISHED));
    };
    let user = label("username").or_else(|| label("userid"));
    let limit = Option::deserialize(&all["duration"]).context("duration");
    Ok(Record::Job(TraceJob {
        id: label("jobid").or_else(|| label("id")).unwrap_or_default().into(),
        submit: job.t_submit,
        wait: Some(start - job.t_submit),
        runtime: end - start,
        limit: set(records.optional("time limit", limit)),
        nodes: job.nnodes.filter(|&nodes| nodes > 0),
        cores: job.ncores.filter(|&cores| cores > 0),
        user: records.name(user.as_deref()),
        bank: records.name(label("bank").as_deref()),
        queue: records.name(label("queue").as_deref()),
        ..TraceJob::default()
    }))
}
