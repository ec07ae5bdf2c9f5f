// SPDX-License-Identifier: LGPL-3.0-only

//! Job histories: from bytes, to a format's records, to jobs.
//!
//! A module imports only from those before it: `input` (bytes to lines), `values` (cells to numbers
//! and times), `record`, `formats` (lines to records), `jobs` (records to a trace), and this one.

mod formats;
mod input;
mod jobs;
mod record;
mod values;

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use killbot_engine::model::quoted;

use formats::{Format, foreign};
use input::{MAX_BYTES, Text};
use jobs::{Collector, MAX_JOBS, UNREADABLE};
pub(crate) use jobs::{MAX_NODES, MAX_PER_NODE};
pub use jobs::{Skipped, Trace};
use record::Records;
pub use record::TraceJob;
pub use values::dates::DateOrder;
use values::dates::Dates;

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
        read_text(&mut text, options).map_err(|error| foreign::refusal(&head).unwrap_or(error))
    }
}

fn read_text(text: &mut Text, options: &ReadOptions) -> Result<Trace> {
    let format = Format::of(text, &options.fields)?;
    if format.most_jobs(text) > MAX_JOBS {
        in_either_order(text, options, |text, dates| Pass::over(text, &format, dates, true))?;
    }
    in_either_order(text, options, |text, dates| Pass::over(text, &format, dates, false))
}

/// One reading of the whole text.
struct Pass {
    trace: Trace,
    /// The rows and fields that could not be read.
    failures: u64,
}

impl Pass {
    /// With `only_counts` it keeps no job, and so finds out cheaply whether there are too many.
    fn over(
        text: &mut Text,
        format: &Format,
        dates: &mut Dates,
        only_counts: bool,
    ) -> Result<Self> {
        let mut collector = Collector::new(only_counts);
        let mut take = |line, record| collector.add(line, record);
        let mut records = Records::new(only_counts, &mut take);
        let source = format.read(text, dates, &mut records)?;
        let ignored = records.into_ignored();
        let mut trace = collector.finish(source)?;
        let mut failures = trace.skipped.get(UNREADABLE).map_or(0, |it| it.rows);
        for (field, it) in ignored {
            failures += it.rows;
            trace.notes.push(format!(
                "jobs replayed without their {field}, which is unreadable: {}, the first on {:#}",
                it.rows, it.first
            ));
        }
        Ok(Self { trace, failures })
    }
}

/// Reads with the month first and, if the order matters and was not given, with the day first too.
fn in_either_order(
    text: &mut Text,
    options: &ReadOptions,
    read: impl Fn(&mut Text, &mut Dates) -> Result<Pass>,
) -> Result<Trace> {
    let mut dates = Dates::new(options.date_order.unwrap_or(DateOrder::MonthFirst));
    let first = read(text, &mut dates);
    let (None, Some(example)) = (options.date_order, dates.needed_order_for) else {
        return Ok(first?.trace);
    };
    // One day past the 12th anywhere in the file settles the order for all of it.
    match (first, read(text, &mut Dates::new(DateOrder::DayFirst))) {
        (Ok(one), Ok(other)) if other.failures < one.failures => Ok(other.trace),
        (Ok(one), Ok(other))
            if other.failures == one.failures && one.trace.jobs != other.trace.jobs =>
        {
            bail!(
                "line {}: {} could have the day or the month first: give --date-order=dmy or --date-order=mdy",
                text.first_line_with(&example)?,
                quoted(&example)
            )
        }
        (Ok(one), Ok(other))
            if other.failures == one.failures && one.trace.began != other.trace.began =>
        {
            // The replay is the same either way, but the dates cannot be shown.
            Ok(Trace { began: None, ..one.trace })
        }
        (Ok(pass), _) | (_, Ok(pass)) => Ok(pass.trace),
        (Err(month_first), Err(day_first)) if month_first.to_string() == day_first.to_string() => {
            Err(month_first)
        }
        (Err(month_first), Err(day_first)) => {
            bail!("with the month first, {month_first:#}; with the day first, {day_first:#}")
        }
    }
}
