// SPDX-License-Identifier: LGPL-3.0-only

//! The log of Slurm's `jobcomp/filetxt` plugin, which sites without slurmdbd keep.

use anyhow::{Context, Result};

use super::pairs::Pairs;
use super::tres;
use crate::trace::input::Text;
use crate::trace::record::{NEVER_STARTED, Record, Records, Source, TraceJob};
use crate::trace::values::{self, dates::Dates};

pub fn recognizes(text: &str) -> bool {
    let is_record =
        |line: &str| ["JobId=", " NodeCnt=", " ProcCnt="].iter().all(|it| line.contains(it));
    text.lines().take(50).any(is_record)
}

pub fn read(text: &mut Text, dates: &mut Dates, records: &mut Records) -> Result<Source> {
    for line in text.lines()? {
        let (number, line) = line?;
        if !line.trim().is_empty() {
            let record = job(&Pairs::of(line.trim()), dates, records);
            records.add(number, record.context("in Slurm's jobcomp log"))?;
        }
    }
    Ok(Source::named("Slurm jobcomp"))
}

fn job(pairs: &Pairs, dates: &mut Dates, records: &mut Records) -> Result<Record> {
    let id = pairs.text("JobId").context("the record has no JobId")?.into();
    let mut time = |key| {
        pairs
            .value(key, |text| dates.parse(text))?
            .with_context(|| format!("the record has no {key}"))
    };
    let submit = time("SubmitTime")?;
    let nodes = pairs.count("NodeCnt")?;
    let has_start = pairs.text("StartTime").is_some_and(|start| !values::is_unknown(start));
    if nodes.is_none() || !has_start {
        return Ok(Record::Open { reason: NEVER_STARTED, id, submit });
    }
    let (start, end) = (time("StartTime")?, time("EndTime")?);
    let limit = pairs.value("TimeLimit", values::limit_in_minutes);
    let gpus = match pairs.value("Tres", |list| tres::amount(list, tres::GPU))? {
        None | Some(0) => pairs.value("Gres", |list| tres::requested_gpus(list, nodes))?,
        gpus => gpus,
    };
    Ok(Record::Job(TraceJob {
        id,
        submit,
        wait: Some(start - submit),
        runtime: end - start,
        limit: records.optional("time limit", limit).filter(|it| *it > 0.0 && it.is_finite()),
        nodes,
        cores: pairs.count("ProcCnt")?,
        gpus: gpus.unwrap_or(0),
        // As in `ann(1001)`.
        user: records.name(pairs.text("UserId").and_then(|user| user.split('(').next())),
        bank: records.name(pairs.text("Account")),
        partition: records.name(pairs.text("Partition")),
        qos: records.name(pairs.text("QOS")),
        ..TraceJob::default()
    }))
}
