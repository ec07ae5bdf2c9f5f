//! `flux jobs --json`: `{"jobs": [...]}`, a bare list, or one job after another.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::collector::{Collector, NEVER_STARTED, Row, UNFINISHED};
use super::{Trace, TraceJob};

#[derive(Deserialize)]
struct Listing<'a> {
    #[serde(borrow)]
    jobs: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct FluxJob {
    id: Option<serde_json::Value>,
    jobid: Option<String>,
    t_submit: f64,
    t_run: Option<f64>,
    t_cleanup: Option<f64>,
    t_inactive: Option<f64>,
    duration: Option<f64>,
    nnodes: Option<u32>,
    ncores: Option<u32>,
    username: Option<String>,
    userid: Option<u32>,
    bank: Option<String>,
    queue: Option<String>,
}

pub fn recognizes(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('{'), _) | (Some('['), Some('{' | ']')))
}

pub fn read(text: &str) -> Result<Trace> {
    let mut collector = Collector::default();
    let mut lines = LineCounter { text, offset: 0, line: 1 };
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.map_err(|error| located(&error, 1))?;
        let first_line = lines.line_of(document);
        for raw in jobs_of(document).map_err(|error| located(&error, first_line))? {
            let line = lines.line_of(raw);
            let job = serde_json::from_str(raw.get()).map_err(|error| located(&error, line))?;
            let row = convert(job, &mut collector).with_context(|| format!("line {line}"))?;
            collector.add(line, row)?;
        }
    }
    collector.finish("flux jobs --json")
}

fn jobs_of(document: &RawValue) -> serde_json::Result<Vec<&RawValue>> {
    if document.get().starts_with('[') {
        return serde_json::from_str(document.get());
    }
    let listing: Listing = serde_json::from_str(document.get())?;
    Ok(listing.jobs.unwrap_or_else(|| vec![document]))
}

/// Restates an error in a piece that starts at `first_line` in terms of the file.
fn located(error: &serde_json::Error, first_line: u64) -> anyhow::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let line = first_line + (error.line() as u64).saturating_sub(1);
    anyhow!("line {line}: not the output of `flux jobs --json`: {cause}")
}

fn convert(job: FluxJob, collector: &mut Collector) -> Result<Row> {
    // Flux writes 0 for a time that has not come.
    let set = |time: Option<f64>| time.filter(|&time| time > 0.0);
    let Some(start) = set(job.t_run) else {
        return Ok(Row::Skip(NEVER_STARTED));
    };
    let Some(end) = set(job.t_cleanup).or(set(job.t_inactive)) else {
        return Ok(Row::Skip(UNFINISHED));
    };
    ensure!(end >= start, "the job ends before it starts");
    let user = job.username.or(job.userid.map(|id| id.to_string()));
    Ok(Row::Job(TraceJob {
        id: job.jobid.or(job.id.map(|id| id.to_string())).unwrap_or_default().into(),
        submit: job.t_submit,
        wait: Some((start - job.t_submit).max(0.0)),
        runtime: end - start,
        limit: set(job.duration),
        nodes: job.nnodes.filter(|&nodes| nodes > 0),
        cores: job.ncores.filter(|&cores| cores > 0),
        user: collector.name(user.as_deref()),
        bank: collector.name(job.bank.as_deref()),
        queue: collector.name(job.queue.as_deref()),
        ..TraceJob::default()
    }))
}

/// Finds the lines of pieces borrowed from `text`, asked for in order.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: u64,
}

impl LineCounter<'_> {
    fn line_of(&mut self, piece: &RawValue) -> u64 {
        let offset = piece.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count() as u64;
        self.offset = offset;
        self.line
    }
}
