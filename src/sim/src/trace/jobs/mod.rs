// SPDX-License-Identifier: LGPL-3.0-only

//! From records to a trace: the limits, the count of skipped rows, and one order.

mod repeats;

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::{Error, Result, anyhow, bail, ensure};
use killbot_engine::model::bounds::MAX_ID;
use serde::Serialize;

use crate::trace::record::{Record, Source, TraceJob, YEAR_1980};

pub const MAX_NODES: u32 = MAX_ID + 1;
pub const MAX_PER_NODE: u32 = 4096;
pub const MAX_JOBS: u64 = 10_000_000;
const DAY: f64 = 86_400.0;
const MAX_RUNTIME: f64 = 10.0 * 365.0 * DAY;
/// From the middle submission to any other.
const MAX_REACH: f64 = 5.0 * MAX_RUNTIME;
/// One row in so many may be unreadable. More show that the file is misread.
const ROWS_PER_UNREADABLE: u64 = 100;
/// After so many of those, the rest of the file is not waited for.
const MANY_UNREADABLE: u64 = 10_000;

pub const UNREADABLE: &str = "unreadable";

/// A job history, sorted by submission.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub format: &'static str,
    pub jobs: Vec<TraceJob>,
    pub skipped: BTreeMap<&'static str, Skipped>,
    /// The first submission, in seconds since 1970, if the file's times are dates.
    pub began: Option<f64>,
    /// What a user should know of how the file was read.
    pub notes: Vec<String>,
    /// The machine's size, where the file states it.
    pub stated_nodes: Option<u32>,
    pub stated_cores: Option<u32>,
}

/// The rows left out for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub rows: u64,
    pub first_line: u64,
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
    skipped: BTreeMap<&'static str, Skipped>,
    unreadable: Faults,
    impossible: Faults,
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

    pub fn add(&mut self, line: u64, record: Result<Record>) -> Result<()> {
        match record {
            Err(error) => {
                self.skip(line, UNREADABLE);
                self.unreadable.rows += 1;
                self.unreadable.first.get_or_insert_with(|| error.context(format!("line {line}")));
                if self.unreadable.rows >= MANY_UNREADABLE {
                    self.check_faults()?;
                }
            }
            Ok(Record::Skip(reason)) => self.skip(line, reason),
            Ok(Record::Open { reason, id, submit }) => {
                self.open.extend((!self.only_counts).then_some((id, submit)));
                self.skip(line, reason);
            }
            Ok(Record::Job(job)) if job.nodes.is_none() && job.cores.is_none() => {
                self.skip(line, "size unknown")
            }
            Ok(Record::Job(job)) if job.runtime == 0.0 => self.skip(line, "ran for no time"),
            Ok(Record::Job(job)) => match impossibility(&job) {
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

    fn skip(&mut self, line: u64, reason: &'static str) {
        let skipped = self.skipped.entry(reason).or_insert(Skipped { rows: 0, first_line: line });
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

    pub fn finish(mut self, source: Source) -> Result<Trace> {
        let Source { format, ids, stated_nodes, stated_cores, notes } = source;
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
        let began = (origin >= YEAR_1980).then_some(origin);
        Ok(Trace {
            format,
            jobs: jobs.collect(),
            skipped: self.skipped,
            began,
            notes,
            stated_nodes,
            stated_cores,
        })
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
