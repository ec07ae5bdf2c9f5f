//! Job histories: one entry point that detects the format, and what it yields.

mod collector;
mod columns;
mod dates;
mod flux_json;
mod input;
mod row;
mod swf;
mod table;
mod values;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Serialize;

pub use dates::DateOrder;
use input::MAX_BYTES;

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
    /// The machine's size, where the file states it.
    pub stated_nodes: Option<u32>,
    pub stated_cores: Option<u32>,
}

/// What a file cannot always say for itself.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The columns of a table that has no header.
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
        let text = input::read_text(source, MAX_BYTES)?;
        if text.trim().is_empty() {
            bail!("the trace is empty");
        }
        if flux_json::recognizes(&text) {
            return flux_json::read(&text);
        }
        input::check_line_lengths(&text)?;
        if options.fields.is_empty() && swf::recognizes(&text) {
            return swf::read(&text);
        }
        table::read(&text, options)
    }
}

/// A piece of a file, made short and harmless enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
