// SPDX-License-Identifier: LGPL-3.0-only

//! LSF's accounting log, `lsb.acct`. A record's fields have no names, and lists come after their lengths.

mod size;

use anyhow::{Context, Result};
use killbot_engine::model::quoted;

use crate::trace::input::Text;
use crate::trace::record::{NEVER_STARTED, Record, Records, Source, TraceJob};
use crate::trace::values;
use size::Slots;

const END: usize = 2;
const ID: usize = 3;
const SUBMIT: usize = 7;
const START: usize = 10;
const USER: usize = 11;
const QUEUE: usize = 12;
const REQUIREMENT: usize = 13;
const ASKED_HOSTS: usize = 22;
// Counted from the first field after the execution hosts.
const PROJECT: usize = 24;
const ARRAY_INDEX: usize = 29;
const EXTENSIONS: usize = 53;
/// Fields for each host whose usage is given. The time limit follows them.
const HOST_USAGE: usize = 6;
/// Counted from the time limit.
const NETWORKS: usize = 15;
/// Counted from the first field after the networks.
const ALLOCATED_SLOTS: usize = 6;

pub fn recognizes(text: &str) -> bool {
    text.lines().take(50).any(|line| line.trim_start().starts_with("\"JOB_"))
}

pub fn read(text: &mut Text, records: &mut Records) -> Result<Source> {
    text.stream()?.each_record(b' ', |line, fields| {
        let Some(first) = fields.iter().position(|field| !field.trim().is_empty()) else {
            return Ok(());
        };
        let fields = &fields[first..];
        let record = match fields[0] {
            "JOB_FINISH" => job(Fields(fields), records).context("not a record of LSF's lsb.acct"),
            _ => Ok(Record::Skip("not a JOB_FINISH record of LSF")),
        };
        records.add(line, record)
    })?;
    Ok(Source::named("LSF"))
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a [&'a str]);

impl<'a> Fields<'a> {
    fn text(self, at: usize) -> Result<&'a str> {
        self.0.get(at).copied().context("too few fields")
    }

    fn number(self, at: usize) -> Result<f64> {
        let text = self.text(at)?;
        values::number(text).with_context(|| format!("field {} {}", at + 1, quoted(text)))
    }

    /// Where the list ends whose length is at `at`, and whose items have `each` fields.
    fn after_list(self, at: usize, each: usize) -> Result<usize> {
        Ok(at + 1 + each * (self.number(at)? as usize).min(self.0.len()))
    }

    /// A host is listed once for each slot, or as `4*host`.
    fn slots(self, at: usize) -> Result<Vec<Slots<'a>>> {
        let list = self.0.get(at + 1..self.after_list(at, 1)?).context("too few fields")?;
        let short =
            |it: &'a str| it.split_once('*').and_then(|(n, host)| Some((n.parse().ok()?, host)));
        Ok(list.iter().map(|it| short(it).unwrap_or((1, it))).collect())
    }
}

fn job(fields: Fields, records: &mut Records) -> Result<Record> {
    let (submit, start) = (fields.number(SUBMIT)?, fields.number(START)?);
    if start == 0.0 {
        return Ok(Record::Skip(NEVER_STARTED));
    }
    let hosts = fields.after_list(ASKED_HOSTS, 1)?;
    let (tasks, rest) = (fields.slots(hosts)?, fields.after_list(hosts, 1)?);
    // Older releases end before the limit, and before the allocation.
    let usage = fields.after_list(rest + EXTENSIONS, 2);
    let limit = usage.and_then(|at| fields.after_list(at, HOST_USAGE)).ok();
    // An exclusive job, or one with several cores for each task, holds more slots than it has tasks.
    let allocated = limit.and_then(|at| fields.after_list(at + NETWORKS, 2).ok());
    let allocated = allocated.and_then(|at| fields.slots(at + ALLOCATED_SLOTS).ok());
    let allocated =
        allocated.filter(|it| it.iter().any(|it| Some(it.1) == tasks.first().map(|it| it.1)));
    let cores = size::total(&tasks).max(allocated.map_or(0, |it| size::total(&it)));
    Ok(Record::Job(TraceJob {
        id: match fields.text(rest + ARRAY_INDEX).unwrap_or("0") {
            "0" => fields.text(ID)?.into(),
            index => format!("{}[{index}]", fields.text(ID)?).into(),
        },
        submit,
        wait: Some(start - submit),
        runtime: fields.number(END)? - start,
        limit: limit.and_then(|at| fields.number(at).ok()).filter(|&limit| limit > 0.0),
        nodes: Some(size::hosts(&tasks)).filter(|&it| it > 0),
        cores: Some(cores).filter(|&it| it > 0),
        gpus: gpus(fields, rest, &tasks).context("its GPUs")?,
        user: records.name(fields.text(USER).ok()),
        bank: records.name(fields.text(rest + PROJECT).ok()),
        queue: records.name(fields.text(QUEUE).ok()),
        ..TraceJob::default()
    }))
}

/// From the effective requirement, which has the queue's too, or else from what the job asked for.
/// Releases differ in where these stand, so they are found by their form.
fn gpus(fields: Fields, rest: usize, tasks: &[Slots]) -> Result<u32> {
    let mut late = fields.0.iter().skip(rest + PROJECT);
    let effective = late.clone().rfind(|field| field.contains("rusage["));
    let reserved = size::reserved_gpus(effective.unwrap_or(&fields.text(REQUIREMENT)?), tasks)?;
    match late.find(|field| field.starts_with("num=")) {
        Some(option) if reserved == 0 => size::requested_gpus(option, tasks),
        _ => Ok(reserved),
    }
}
