// SPDX-License-Identifier: LGPL-3.0-only

//! The accounting logs of OpenPBS, PBS Professional and Torque: `TIME;TYPE;ID;KEY=VALUE ...`.

mod size;

use anyhow::{Context, Result};
use killbot_engine::model::quoted;

use super::pairs::Pairs;
use crate::trace::input::Text;
use crate::trace::record::{NEVER_STARTED, Record, Records, Source, TraceJob};
use crate::trace::values;

/// The project of a job that names none.
const NO_PROJECT: &str = "_pbs_project_default";

/// A record's type, id and message.
fn split(line: &str) -> Option<(&str, &str, &str)> {
    let mut parts = line.splitn(4, ';');
    let (time, kind) = (parts.next()?, parts.next()?);
    let is_record = time.matches(['/', ':']).count() == 4
        && kind.len() == 1
        && kind.starts_with(char::is_alphabetic);
    is_record.then_some((kind, parts.next()?, parts.next()?))
}

pub fn recognizes(text: &str) -> bool {
    text.lines().take(50).filter_map(split).any(|(_, _, message)| message.contains('='))
}

pub fn read(text: &mut Text, records: &mut Records) -> Result<Source> {
    for line in text.lines()? {
        let (number, line) = line?;
        let record = match split(line.trim()) {
            Some(("E", id, _)) if id.contains("[]") => Ok(Record::Skip("sums up an array")),
            Some(("E", id, message)) => job(id, &Pairs::of(message), records),
            // Only the record of a job's end has all its times.
            Some(_) => continue,
            None if line.trim().is_empty() => continue,
            None => Err(anyhow::anyhow!("{} is not a PBS accounting record", quoted(&line))),
        };
        records.add(number, record)?;
    }
    Ok(Source::named("PBS"))
}

fn job(id: &str, pairs: &Pairs, records: &mut Records) -> Result<Record> {
    let time = |key| anyhow::Ok(pairs.value(key, values::number)?.filter(|&time| time > 0.0));
    let submit = match time("ctime")? {
        Some(created) => created,
        None => time("qtime")?.context("the record has no ctime")?,
    };
    let Some(start) = time("start")? else { return Ok(Record::Skip(NEVER_STARTED)) };
    let end = time("end")?.context("the record has no end")?;
    let limit = pairs.value("Resource_List.walltime", values::duration);
    let size = size::of(pairs)?;
    let project = pairs.text("project").filter(|&project| project != NO_PROJECT);
    Ok(Record::Job(TraceJob {
        id: id.into(),
        submit,
        wait: Some(start - submit),
        runtime: end - start,
        limit: records.optional("time limit", limit).filter(|&limit| limit > 0.0),
        nodes: Some(size.nodes).filter(|&nodes| nodes > 0),
        cores: Some(size.cores).filter(|&cores| cores > 0),
        gpus: size.gpus,
        user: records.name(pairs.text("user")),
        bank: records.name(pairs.text("account").or(project).or(pairs.text("group"))),
        queue: records.name(pairs.text("queue")),
        ..TraceJob::default()
    }))
}
