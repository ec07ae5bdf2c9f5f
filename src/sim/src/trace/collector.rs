//! What all readers share: limits, the count of skipped rows, and one order.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::{Skipped, Trace, TraceJob};

const MAX_JOBS: usize = 10_000_000;
/// Ten years.
const MAX_RUNTIME: f64 = 10.0 * 365.0 * 86_400.0;
/// From the first submission to the last.
const MAX_SPAN: f64 = 10.0 * MAX_RUNTIME;

pub const NEVER_STARTED: &str = "never started";
pub const UNFINISHED: &str = "still running";
pub const NO_RUNTIME: &str = "run time unknown";

/// What a reader makes of one row.
pub enum Row {
    Job(TraceJob),
    Skip(&'static str),
}

#[derive(Default)]
pub struct Collector {
    trace: Trace,
    lines: Vec<u64>,
    names: HashSet<Arc<str>>,
}

impl Collector {
    /// Shares one copy of each user, bank and queue name among all jobs.
    pub fn name(&mut self, name: Option<&str>) -> Option<Arc<str>> {
        let name = name.filter(|name| !name.is_empty())?;
        if !self.names.contains(name) {
            self.names.insert(name.into());
        }
        self.names.get(name).cloned()
    }

    pub fn add(&mut self, line: u64, row: Row) -> Result<()> {
        match row {
            Row::Skip(reason) => self.skip(line, reason),
            Row::Job(job) if job.nodes.is_none() && job.cores.is_none() => {
                self.skip(line, "size unknown")
            }
            Row::Job(job) if job.runtime <= 0.0 => self.skip(line, "ran for no time"),
            Row::Job(job) => {
                ensure!(
                    job.runtime <= MAX_RUNTIME,
                    "line {line}: the run time is over the limit of ten years"
                );
                ensure!(
                    self.lines.len() < MAX_JOBS,
                    "line {line}: over the limit of {MAX_JOBS} jobs"
                );
                self.trace.jobs.push(job);
                self.lines.push(line);
            }
        }
        Ok(())
    }

    pub fn skip(&mut self, line: u64, reason: &'static str) {
        let skipped =
            self.trace.skipped.entry(reason).or_insert(Skipped { rows: 0, first_line: line });
        skipped.rows += 1;
        skipped.first_line = skipped.first_line.min(line);
    }

    pub fn finish(mut self, format: &'static str) -> Result<Trace> {
        let jobs = std::mem::take(&mut self.trace.jobs);
        let mut rows: Vec<_> = jobs.into_iter().zip(std::mem::take(&mut self.lines)).collect();
        rows.sort_by(|(a, _), (b, _)| submission_order(a, b));
        let (Some((first, first_line)), Some((last, last_line))) = (rows.first(), rows.last())
        else {
            let reasons = self
                .trace
                .skipped
                .iter()
                .map(|(reason, skipped)| format!("; {} skipped: {reason}", skipped.rows));
            bail!("the trace has no job that ran{}", reasons.collect::<String>());
        };
        ensure!(
            last.submit - first.submit <= MAX_SPAN,
            "lines {first_line} and {last_line}: submitted further apart than the limit of 100 years"
        );
        let origin = first.submit;
        for (mut job, line) in rows {
            job.submit -= origin;
            // Exports of overlapping periods repeat jobs. Without an id, twins are two jobs.
            if !job.id.is_empty() && self.trace.jobs.last() == Some(&job) {
                self.skip(line, "repeats another row");
            } else {
                self.trace.jobs.push(job);
            }
        }
        for (job, number) in self.trace.jobs.iter_mut().zip(1u64..) {
            if job.id.is_empty() {
                job.id = number.to_string().into();
            }
        }
        Ok(Trace { format, ..self.trace })
    }
}

/// Ties are broken by content, so that the order of a file's rows never matters.
fn submission_order(a: &TraceJob, b: &TraceJob) -> Ordering {
    a.submit
        .total_cmp(&b.submit)
        .then_with(|| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)))
        .then_with(|| a.runtime.total_cmp(&b.runtime))
        .then_with(|| format!("{a:?}").cmp(&format!("{b:?}")))
}
