//! Job histories: one entry point that detects the format, and what it yields.

mod collector;
mod columns;
mod dates;
mod fixed_width;
mod free_text;
mod header;
mod input;
mod json;
mod lsf;
mod pbs;
mod repeats;
mod row;
mod swf;
mod table;
mod values;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use killbot_engine::model::quoted;
use serde::Serialize;

use collector::MAX_JOBS;
pub use dates::DateOrder;
use input::{MAX_BYTES, Text};

/// One job that ran, as its history tells it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceJob {
    pub id: Box<str>,
    /// Seconds since the trace's first submission.
    pub submit: f64,
    /// How long it waited on the real machine.
    pub wait: Option<f64>,
    pub runtime: f64,
    pub limit: Option<f64>,
    pub nodes: Option<u32>,
    /// Over all its nodes. Without it, the job had whole nodes.
    pub cores: Option<u32>,
    /// Over all its nodes.
    pub gpus: u32,
    pub user: Option<Arc<str>>,
    pub bank: Option<Arc<str>>,
    pub queue: Option<Arc<str>>,
    pub partition: Option<Arc<str>>,
    pub qos: Option<Arc<str>>,
    pub preemptible_after: Option<f64>,
}

impl TraceJob {
    /// The names by which `--standby-queue` can pick this job.
    pub fn queue_names(&self) -> impl Iterator<Item = &str> {
        [&self.queue, &self.partition, &self.qos].into_iter().filter_map(Option::as_deref)
    }
}

/// The rows left out for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub rows: u64,
    pub first_line: u64,
}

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

/// What a file cannot always say for itself.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The columns of a table, in place of any header that it has.
    pub fields: Vec<String>,
    pub date_order: Option<DateOrder>,
}

impl Trace {
    /// Reads a file, gzipped or not.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        Self::read(input::open(path)?, options)
    }

    /// Reads a stream, gzipped or not.
    pub fn read(source: impl Read, options: &ReadOptions) -> Result<Self> {
        let mut text = Text::read(source, MAX_BYTES)?;
        let head = text.head()?;
        ensure!(!head.trim().is_empty(), "the trace is empty");
        let has_header = options.fields.is_empty();
        let mut may_be_too_long = text.line_count > MAX_JOBS;
        let reader: Reader = if json::recognizes(&head) {
            // Its jobs need not have a line each.
            may_be_too_long |= text.bytes / json::SHORTEST_JOB > MAX_JOBS;
            |text, _, only_counts| json::read(text, only_counts)
        } else {
            text.check_line_lengths()?;
            match () {
                () if has_header && lsf::recognizes(&head) => {
                    |text, _, only_counts| lsf::read(text, only_counts)
                }
                () if has_header && pbs::recognizes(&head) => {
                    |text, _, only_counts| pbs::read(text, only_counts)
                }
                () if has_header && swf::recognizes(&head) && !header::is_in(&head) => {
                    |text, _, only_counts| swf::read(text, only_counts)
                }
                () => table::read,
            }
        };
        if may_be_too_long {
            reader(&mut text, options, true)?;
        }
        reader(&mut text, options, false)
    }
}

/// With `true` it only counts the jobs, and keeps none.
type Reader = fn(&mut Text, &ReadOptions, bool) -> Result<Trace>;
