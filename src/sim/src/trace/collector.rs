// SPDX-License-Identifier: LGPL-3.0-only

//! What all readers share: limits, the count of skipped rows, and one order.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::repeats::{self, Ids};
use super::{Skipped, Trace, TraceJob};
use crate::cluster::{MAX_NODES, MAX_PER_NODE};

pub const MAX_JOBS: u64 = 10_000_000;
const DAY: f64 = 86_400.0;
const MAX_RUNTIME: f64 = 10.0 * 365.0 * DAY;
/// From the middle submission to any other.
const MAX_REACH: f64 = 5.0 * MAX_RUNTIME;
/// One row in so many may be unreadable. More show that the file is misread.
const ROWS_PER_UNREADABLE: u64 = 100;
/// After so many of those, the rest of the file is not waited for.
const MANY_UNREADABLE: u64 = 10_000;

pub const NEVER_STARTED: &str = "never started";
pub const UNFINISHED: &str = "still running";
pub const NO_RUNTIME: &str = "run time unknown";
pub const UNREADABLE: &str = "unreadable";

/// What a reader makes of one row.
pub enum Row {
    Job(TraceJob),
    Skip(&'static str),
    /// It has not run to an end, but may show that an earlier run of that id was not the last.
    Open {
        reason: &'static str,
        id: Box<str>,
        submit: f64,
    },
}

/// Rows of one kind that count against the file.
#[derive(Default)]
struct Faults {
    rows: u64,
    first: Option<Error>,
}

#[derive(Default)]
pub struct Collector {
    /// It keeps no job, and so finds out cheaply whether there are too many.
    only_counts: bool,
    job_count: u64,
    rows: Vec<(TraceJob, u64)>,
    open: Vec<(Box<str>, f64)>,
    trace: Trace,
    unreadable: Faults,
    impossible: Faults,
    names: HashSet<Arc<str>>,
}

fn impossibility(job: &TraceJob) -> Option<&'static str> {
    let per_node = |count: u32| job.nodes.map_or(0, |nodes| count / nodes);
    Some(match () {
        () if job.runtime < 0.0 => "the job ends before it starts",
        () if job.runtime > MAX_RUNTIME => "the run time is over the limit of ten years",
        // Local times repeat an hour when the clocks go back, and clocks are wrong.
        () if job.wait.is_some_and(|wait| wait < -DAY) => "the job starts before it is submitted",
        () if job.nodes.is_some_and(|nodes| nodes > MAX_NODES) => {
            "the job has more nodes than the largest cluster that can be replayed"
        }
        () if per_node(job.cores.unwrap_or(0).max(job.gpus)) > MAX_PER_NODE => {
            "the job has more cores or GPUs on a node than the limit of 4096"
        }
        () => return None,
    })
}

impl Collector {
    pub fn new(only_counts: bool) -> Self {
        Self { only_counts, ..Self::default() }
    }

    /// NodeAmounts one copy of each user, bank and queue name among all jobs.
    pub fn name(&mut self, name: Option<&str>) -> Option<Arc<str>> {
        let name = name.filter(|name| !name.is_empty() && !self.only_counts)?;
        if !self.names.contains(name) {
            self.names.insert(name.into());
        }
        self.names.get(name).cloned()
    }

    pub fn add(&mut self, line: u64, row: Result<Row>) -> Result<()> {
        match row {
            Err(error) => {
                self.skip(line, UNREADABLE);
                self.unreadable.rows += 1;
                self.unreadable.first.get_or_insert_with(|| error.context(format!("line {line}")));
                if self.unreadable.rows >= MANY_UNREADABLE {
                    self.check_faults()?;
                }
            }
            Ok(Row::Skip(reason)) => self.skip(line, reason),
            Ok(Row::Open { reason, id, submit }) => {
                self.open.extend((!self.only_counts).then_some((id, submit)));
                self.skip(line, reason);
            }
            Ok(Row::Job(job)) if job.nodes.is_none() && job.cores.is_none() => {
                self.skip(line, "size unknown")
            }
            Ok(Row::Job(job)) if job.runtime == 0.0 => self.skip(line, "ran for no time"),
            Ok(Row::Job(job)) => match impossibility(&job) {
                Some(reason) => self.skip_impossible(line, reason),
                None => {
                    self.job_count += 1;
                    ensure!(
                        self.job_count <= MAX_JOBS,
                        "line {line}: over the limit of {MAX_JOBS} jobs"
                    );
                    let job = TraceJob { wait: job.wait.map(|wait| wait.max(0.0)), ..job };
                    self.rows.extend((!self.only_counts).then_some((job, line)));
                }
            },
        }
        Ok(())
    }

    pub fn skip(&mut self, line: u64, reason: &'static str) {
        let skipped =
            self.trace.skipped.entry(reason).or_insert(Skipped { rows: 0, first_line: line });
        skipped.rows += 1;
        skipped.first_line = skipped.first_line.min(line);
    }

    fn skip_impossible(&mut self, line: u64, reason: &'static str) {
        self.skip(line, reason);
        self.impossible.rows += 1;
        self.impossible.first.get_or_insert_with(|| anyhow!("line {line}: {reason}"));
    }

    /// Real histories have impossible rows, but not more of them than jobs.
    fn check_faults(&mut self) -> Result<()> {
        let is_misread =
            self.unreadable.rows * ROWS_PER_UNREADABLE > self.job_count + self.unreadable.rows;
        let unreadable = self.unreadable.first.take_if(|_| is_misread);
        unreadable
            .or(self.impossible.first.take_if(|_| self.impossible.rows > self.job_count))
            .map_or(Ok(()), Err)
    }

    pub fn finish(mut self, format: &'static str, ids: Ids) -> Result<Trace> {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by(|(a, _), (b, _)| submission_order(a, b));
        let middle = rows.get(rows.len() / 2).map_or(0.0, |(job, _)| job.submit);
        for (_, line) in rows.extract_if(.., |(job, _)| (job.submit - middle).abs() > MAX_REACH) {
            self.job_count -= 1;
            self.skip_impossible(line, "submitted more than 50 years from the other jobs");
        }
        self.check_faults()?;
        for (line, reason) in repeats::remove(&mut rows, &self.open, ids) {
            self.skip(line, reason);
        }
        if rows.is_empty() && !self.only_counts {
            let reasons = self
                .trace
                .skipped
                .iter()
                .map(|(reason, skipped)| format!("; {} skipped: {reason}", skipped.rows));
            bail!("the trace has no job that ran{}", reasons.collect::<String>());
        }
        let origin = rows.first().map_or(0.0, |(job, _)| job.submit);
        let jobs = rows.into_iter().zip(1u64..).map(|((job, _), number)| TraceJob {
            submit: job.submit - origin,
            id: if job.id.is_empty() { number.to_string().into() } else { job.id },
            ..job
        });
        let began = (origin >= super::row::YEAR_1980).then_some(origin);
        Ok(Trace { format, began, jobs: jobs.collect(), ..self.trace })
    }
}

/// Ties are broken by content, so that the order of a file's rows never matters.
fn submission_order(a: &TraceJob, b: &TraceJob) -> Ordering {
    a.submit
        .total_cmp(&b.submit)
        .then_with(|| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)))
        .then_with(|| a.runtime.total_cmp(&b.runtime))
        .then_with(
            || if a == b { Ordering::Equal } else { format!("{a:?}").cmp(&format!("{b:?}")) },
        )
}
