// SPDX-License-Identifier: LGPL-3.0-only

//! What a format's reader yields: one record for each row, in terms that all formats share.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Error, Result};

pub const NEVER_STARTED: &str = "never started";
pub const UNFINISHED: &str = "still running";
pub const NO_RUNTIME: &str = "run time unknown";

/// Seconds since 1970 that no submission precedes, unless the times count from the trace's start.
pub const YEAR_1980: f64 = 3.2e8;

/// One job that ran, as its history tells it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceJob {
    pub id: Box<str>,
    /// In a trace, seconds since its first submission. In a record, the file's own time.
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

pub enum Record {
    Job(TraceJob),
    Skip(&'static str),
    /// It has not run to an end, but may show that an earlier run of that id was not the last.
    Open {
        reason: &'static str,
        id: Box<str>,
        submit: f64,
    },
}

/// What a reader knows of the file as a whole.
#[derive(Default)]
pub struct Source {
    pub format: &'static str,
    pub ids: Ids,
    pub stated_nodes: Option<u32>,
    pub stated_cores: Option<u32>,
    pub notes: Vec<String>,
}

impl Source {
    /// Of a format in which each job has an id of its own.
    pub fn named(format: &'static str) -> Self {
        Self { format, ids: Ids { are_shared: Some(false), joints: Vec::new() }, ..Self::default() }
    }
}

/// What a file's format says of its ids.
#[derive(Default)]
pub struct Ids {
    /// An array's tasks may share one. With None, the rows must show whether they do.
    pub are_shared: Option<bool>,
    /// The lines on which a header begins another export.
    pub joints: Vec<u64>,
}

/// The rows in which one field, which a replay can do without, could not be read.
pub struct Ignored {
    pub rows: u64,
    pub first: Error,
}

/// Where a reader puts its records.
pub struct Records<'a> {
    take: &'a mut dyn FnMut(u64, Result<Record>) -> Result<()>,
    /// None if the records are only counted.
    names: Option<HashSet<Arc<str>>>,
    ignored_in_row: Vec<(&'static str, Error)>,
    ignored: BTreeMap<&'static str, Ignored>,
}

impl<'a> Records<'a> {
    pub fn new(
        only_counts: bool,
        take: &'a mut dyn FnMut(u64, Result<Record>) -> Result<()>,
    ) -> Self {
        let names = (!only_counts).then(HashSet::new);
        Self { take, names, ignored_in_row: Vec::new(), ignored: BTreeMap::new() }
    }

    /// Takes the record of a row, or the reason that it is unreadable. An error ends the reading.
    pub fn add(&mut self, line: u64, record: Result<Record>) -> Result<()> {
        let is_job = matches!(record, Ok(Record::Job(_)));
        for (field, error) in self.ignored_in_row.drain(..).filter(|_| is_job) {
            let first = || Ignored { rows: 0, first: error.context(format!("line {line}")) };
            self.ignored.entry(field).or_insert_with(first).rows += 1;
        }
        (self.take)(line, record)
    }

    /// Shares one copy of each user, bank and queue name among all jobs.
    pub fn name(&mut self, name: Option<&str>) -> Option<Arc<str>> {
        let (name, names) = (name.filter(|name| !name.is_empty())?, self.names.as_mut()?);
        if !names.contains(name) {
            names.insert(name.into());
        }
        names.get(name).cloned()
    }

    /// The value of a field that a replay can do without. If it is unreadable, the user is told.
    pub fn optional<T>(&mut self, field: &'static str, value: Result<Option<T>>) -> Option<T> {
        value.map_err(|error| self.ignored_in_row.push((field, error))).ok().flatten()
    }

    pub fn into_ignored(self) -> BTreeMap<&'static str, Ignored> {
        self.ignored
    }
}
