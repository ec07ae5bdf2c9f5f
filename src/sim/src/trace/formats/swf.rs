//! The Standard Workload Format of the Parallel Workloads Archive.

use anyhow::{Context, Result, ensure};
use killbot_engine::model::quoted;

use crate::trace::input::Text;
use crate::trace::record::{NO_RUNTIME, Record, Records, Source, TraceJob};
use crate::trace::values;

const FIELDS: [&str; 18] = [
    "job number",
    "submit time",
    "wait time",
    "run time",
    "allocated processors",
    "CPU time",
    "memory",
    "requested processors",
    "requested time",
    "requested memory",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];
/// How many lines of title may stand above the first job.
const MAX_TITLE_LINES: usize = 20;

pub fn recognizes(text: &str) -> bool {
    let records = text.lines().map(without_comment).filter(|line| !line.is_empty());
    records.take(MAX_TITLE_LINES).any(is_record)
}

fn without_comment(line: &str) -> &str {
    line.split(';').next().unwrap_or_default().trim()
}

/// Loose on purpose: a damaged first job must be reported, not taken for a title.
fn is_record(line: &str) -> bool {
    line.split_whitespace().filter(|field| field.parse::<f64>().is_ok()).count() > FIELDS.len() / 2
}

pub fn read(text: &mut Text, records: &mut Records) -> Result<Source> {
    let head = text.head()?;
    let mut in_title = true;
    for line in text.lines()? {
        let (number, line) = line?;
        let line = without_comment(&line);
        if line.is_empty() {
            continue;
        }
        in_title = in_title && !is_record(line);
        if in_title {
            records.add(number, Ok(Record::Skip("text above the first job")))?;
            continue;
        }
        let record = parse_record(line, records);
        records.add(number, record)?;
    }
    Ok(Source {
        stated_nodes: header_value(&head, "MaxNodes"),
        stated_cores: header_value(&head, "MaxProcs"),
        ..Source::named("SWF")
    })
}

fn header_value(text: &str, key: &str) -> Option<u32> {
    let comments = text.lines().filter_map(|line| line.trim().strip_prefix(';'));
    let (_, value) = comments
        .filter_map(|comment| comment.split_once(':'))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
    value.trim().parse().ok().filter(|&count| count > 0)
}

fn parse_record(line: &str, records: &mut Records) -> Result<Record> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    ensure!(
        fields.len() >= FIELDS.len(),
        "{} fields, but an SWF job has {}",
        fields.len(),
        FIELDS.len()
    );
    let known = |index: usize| Some(fields[index]).filter(|field| field.parse() != Ok(-1.0));
    let describe = |index: usize| format!("{} {}", FIELDS[index], quoted(fields[index]));
    let seconds =
        |index| known(index).map(values::number).transpose().with_context(|| describe(index));
    let count =
        |index| known(index).map(values::count).transpose().with_context(|| describe(index));

    let Some(submit) = seconds(1)? else {
        return Ok(Record::Skip("submit time unknown"));
    };
    let signed =
        |index| known(index).map(values::signed).transpose().with_context(|| describe(index));
    let Some(runtime) = signed(3)? else {
        return Ok(Record::Skip(NO_RUNTIME));
    };
    // Statuses 2 to 4 mark the pieces of a job that another line sums up.
    if matches!(records.optional("status", count(10)), Some(2..=4)) {
        return Ok(Record::Skip("part of a job"));
    }
    let cores = match count(4)? {
        None | Some(0) => count(7)?,
        allocated => allocated,
    };
    Ok(Record::Job(TraceJob {
        id: fields[0].into(),
        submit,
        wait: records.optional("wait", signed(2)),
        runtime,
        limit: records.optional("time limit", signed(8)).filter(|&limit| limit > 0.0),
        cores: cores.filter(|&cores| cores > 0),
        user: records.name(known(11)),
        bank: records.name(known(12)),
        queue: records.name(known(14)),
        // Queues and partitions are both small numbers here, and must not be confused.
        partition: records.name(known(15).map(|number| format!("partition{number}")).as_deref()),
        ..TraceJob::default()
    }))
}
