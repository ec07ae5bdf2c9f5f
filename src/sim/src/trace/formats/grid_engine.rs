// SPDX-License-Identifier: LGPL-3.0-only

//! Grid Engine's accounting file: fields with no names between colons, as in accounting(5).

use anyhow::{Context, Result, ensure};
use killbot_engine::model::quoted;

use crate::trace::input::Text;
use crate::trace::record::{NEVER_STARTED, Record, Records, Source, TraceJob};
use crate::trace::values;

const QUEUE: usize = 0;
const GROUP: usize = 2;
const OWNER: usize = 3;
const ID: usize = 5;
const SUBMIT: usize = 8;
const START: usize = 9;
const END: usize = 10;
const PROJECT: usize = 31;
const SLOTS: usize = 34;
const TASK: usize = 35;
/// The job's options. It may have colons of its own.
const CATEGORY: usize = 39;
/// Univa's releases write milliseconds. As seconds this would be the year 5138.
const MILLISECONDS_FROM: f64 = 1e11;
/// Each site names its own resource for GPUs. These are the usual names.
const GPU_NAMES: [&str; 6] = ["gpu", "gpus", "ngpus", "num_gpus", "gpu_card", "cuda"];

pub fn recognizes(text: &str) -> bool {
    text.lines().take(50).any(|line| {
        let fields = Vec::from_iter(line.split(':'));
        let is_whole = |at: usize| fields[at].parse::<u64>().is_ok();
        fields.len() > CATEGORY && [ID, SUBMIT, START, END].into_iter().all(is_whole)
    })
}

pub fn read(text: &mut Text, records: &mut Records) -> Result<Source> {
    let mut has_gpus = false;
    for line in text.lines()? {
        let (number, line) = line?;
        let line = line.trim();
        if !line.is_empty() && !line.starts_with('#') {
            let record = job(&Vec::from_iter(line.split(':')), records);
            has_gpus |= matches!(&record, Ok(Record::Job(job)) if job.gpus > 0);
            records.add(number, record.context("in Grid Engine's accounting file"))?;
        }
    }
    let note = "a request for GPUs is counted once for its job: the file does not say if it was for each slot";
    Ok(Source {
        notes: Vec::from_iter(has_gpus.then(|| note.into())),
        ..Source::named("Grid Engine")
    })
}

fn job(fields: &[&str], records: &mut Records) -> Result<Record> {
    ensure!(fields.len() > CATEGORY, "too few fields: {}", fields.len());
    // After the category come `iow`, which has a decimal point, and the id of a parallel job's task.
    let is_iow = |field: &&str| field.contains('.') && field.parse::<f64>().is_ok();
    let after = &fields[CATEGORY + 1..];
    let iow = CATEGORY + 1 + after.iter().position(is_iow).unwrap_or(0);
    if fields.get(iow + 1).is_some_and(|task| *task != "NONE") {
        return Ok(Record::Skip("task of a parallel job"));
    }
    let describe = |at: usize| format!("field {} {}", at + 1, quoted(fields[at]));
    let time = |at: usize| {
        let time = values::number(fields[at]).with_context(|| describe(at))?;
        anyhow::Ok(if time < MILLISECONDS_FROM { time } else { time / 1000.0 })
    };
    let (submit, start) = (time(SUBMIT)?, time(START)?);
    if start == 0.0 {
        return Ok(Record::Skip(NEVER_STARTED));
    }
    // Univa's releases write its colons as a byte that is not UTF-8.
    let category = fields[CATEGORY..iow].join(":").replace(char::REPLACEMENT_CHARACTER, ":");
    let request = |name: &str, parse: fn(&str) -> Result<f64>| {
        let mut pairs = category.split([' ', ',']).filter_map(|it| it.split_once('='));
        let read = |(_, text)| parse(text).with_context(|| format!("{name} {}", quoted(text)));
        pairs.find(|(key, _)| *key == name).map(read).transpose()
    };
    let limit = request("h_rt", |text| values::limit(text, values::duration));
    let gpus = GPU_NAMES.iter().find_map(|name| request(name, values::number).transpose());
    Ok(Record::Job(TraceJob {
        id: match fields[TASK] {
            "0" => fields[ID].into(),
            task => format!("{}.{task}", fields[ID]).into(),
        },
        submit,
        wait: Some(start - submit),
        runtime: time(END)? - start,
        limit: records.optional("time limit", limit).filter(|it| *it > 0.0 && it.is_finite()),
        // Only the first host is named, so the slots may lie anywhere.
        cores: Some(values::count(fields[SLOTS]).with_context(|| describe(SLOTS))?)
            .filter(|&it| it > 0),
        gpus: records
            .optional("request for GPUs", gpus.transpose())
            .map_or(0, |it| it.ceil() as u32),
        user: records.name(Some(fields[OWNER])),
        bank: records.name([fields[PROJECT], fields[GROUP]].into_iter().find(|it| *it != "NONE")),
        queue: records.name(Some(fields[QUEUE])),
        ..TraceJob::default()
    }))
}
