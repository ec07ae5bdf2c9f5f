// SPDX-License-Identifier: LGPL-3.0-only

//! A job of `sacct --json`, from Slurm 21.08 on.

use serde::de::Error as _;
use serde_json::{Error, Value};

use crate::trace::record::{NEVER_STARTED, Record, Records, TraceJob, UNFINISHED};
use crate::trace::values::SLURM_NO_VALUE;

/// From 23.02 on it is `{set, infinite, number}`. Zero is unset too.
fn number(value: &Value) -> Option<f64> {
    let is_unset = value["set"] == false || value["infinite"] == true;
    value
        .as_f64()
        .or(value["number"].as_f64())
        .filter(|&it| !is_unset && it > 0.0 && it < SLURM_NO_VALUE)
}

/// The count of a resource. A GPU is listed by its type as well as, or in place of, without one.
fn tres(list: &Value, kind: &str, name: &str) -> Option<u32> {
    let of_kind = || list.as_array().into_iter().flatten().filter(|it| it["type"] == kind);
    let plain = of_kind().find(|it| it["name"].as_str().unwrap_or_default() == name);
    let typed = of_kind().filter(|it| {
        it["name"].as_str().and_then(|it| it.split_once(':')).is_some_and(|it| it.0 == name)
    });
    let count = |it: &Value| number(&it["count"]);
    plain
        .and_then(count)
        .or(typed.filter_map(count).reduce(|a, b| a + b))
        .map(|count| count.ceil() as u32)
}

pub fn convert(job: Value, records: &mut Records) -> serde_json::Result<Record> {
    let (time, allocated) = (&job["time"], &job["tres"]["allocated"]);
    let missing =
        || Error::custom("it has no time.submission; squeue and scontrol give no history");
    let (id, submit) =
        (job["job_id"].to_string().into(), number(&time["submission"]).ok_or_else(missing)?);
    // From 23.11 on the state is a list.
    let state = &job["state"]["current"];
    let is_in =
        |name: &str| *state == name || state.as_array().is_some_and(|it| it.contains(&name.into()));
    let Some(start) = number(&time["start"]).filter(|_| !is_in("PENDING")) else {
        return Ok(Record::Open { reason: NEVER_STARTED, id, submit });
    };
    let Some(end) = number(&time["end"]).filter(|_| !is_in("RUNNING") && !is_in("SUSPENDED"))
    else {
        return Ok(Record::Open { reason: UNFINISHED, id, submit });
    };
    let count = |value: &Value| number(value).map(|count| count.ceil() as u32);
    Ok(Record::Job(TraceJob {
        id,
        submit,
        wait: Some(start - submit),
        runtime: time["elapsed"].as_f64().unwrap_or(end - start),
        limit: number(&time["limit"]).map(|minutes| 60.0 * minutes),
        nodes: tres(allocated, "node", "").or(count(&job["allocation_nodes"])),
        cores: tres(allocated, "cpu", "").or(count(&job["required"]["CPUs"])),
        gpus: tres(allocated, "gres", "gpu").unwrap_or(0),
        user: records.name(job["user"].as_str().or(job["association"]["user"].as_str())),
        bank: records.name(job["account"].as_str()),
        partition: records.name(job["partition"].as_str()),
        qos: records.name(job["qos"].as_str()),
        ..TraceJob::default()
    }))
}
