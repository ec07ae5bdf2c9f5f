//! From one row of a table to a job.

use anyhow::{Context, Result};

use super::collector::{Collector, NEVER_STARTED, NO_RUNTIME, Row, UNFINISHED};
use super::columns::{Column, Layout};
use super::dates::Dates;
use super::{TraceJob, quoted, values};

/// How Slurm, spreadsheets and data frames write that they have no value.
const UNKNOWN: [&str; 12] =
    ["", "-", "-1", "unknown", "none", "null", "n/a", "#n/a", "na", "nan", "nat", "invalid"];

/// Seconds since 1970 that no submission precedes, unless the times count from the trace's start.
pub const YEAR_1980: f64 = 3.2e8;

pub fn is_unknown(cell: &str) -> bool {
    UNKNOWN.iter().any(|unknown| cell.eq_ignore_ascii_case(unknown))
}

struct Cells<'a> {
    layout: &'a Layout,
    cells: &'a [&'a str],
}

impl<'a> Cells<'a> {
    fn text(&self, column: Column) -> Option<&'a str> {
        Some(self.cells[self.layout.position(column)?])
    }

    /// Parses a cell that has a value, naming the column and the value on failure.
    fn value<T>(&self, column: Column, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(position) = self.layout.position(column) else { return Ok(None) };
        let cell = self.cells[position];
        if is_unknown(cell) {
            return Ok(None);
        }
        let heading = self.layout.headings[position].trim();
        parse(cell)
            .map(Some)
            .with_context(|| format!("{} {}", heading.escape_debug(), quoted(cell)))
    }

    /// A count, from its own column or else from Slurm's list of resources. Zero is unknown.
    fn size(&self, column: Column, tres_name: &str) -> Result<Option<u32>> {
        match self.value(column, values::count)? {
            Some(count @ 1..) => Ok(Some(count)),
            _ => Ok(self
                .value(Column::Tres, |list| values::tres(list, tres_name))?
                .filter(|&count| count > 0)),
        }
    }

    fn in_state(&self, states: &[&str]) -> bool {
        self.text(Column::State)
            .is_some_and(|state| states.iter().any(|name| state.eq_ignore_ascii_case(name)))
    }

    fn limit(&self) -> Result<Option<f64>> {
        let seconds = self.value(Column::Limit, |text| values::limit(text, values::duration))?;
        let minutes =
            self.value(Column::LimitMinutes, |text| values::limit(text, values::number))?;
        let limit = seconds.or(minutes.map(|minutes| minutes * 60.0));
        Ok(limit.filter(|&limit| limit > 0.0 && limit.is_finite()))
    }
}

pub fn parse(
    layout: &Layout,
    cells: &[&str],
    float_ids: bool,
    dates: &mut Dates,
    collector: &mut Collector,
) -> Result<Row> {
    let row = Cells { layout, cells };
    // A pod's name is its id.
    let name = row.text(Column::Name).filter(|_| layout.has(Column::MilliCores));
    let id = row.text(Column::Id).or(name).unwrap_or_default();
    let id = id.strip_suffix(".0").filter(|_| float_ids).unwrap_or(id);
    if is_step(id) {
        return Ok(Row::Skip("job step"));
    }
    let Some(submit) = row.value(Column::Submit, |text| dates.parse(text))? else {
        return Ok(Row::Skip("submit time unknown"));
    };
    let id = match row.text(Column::Task).filter(|task| !is_unknown(task) && !id.is_empty()) {
        Some(task) => format!("{id}_{task}").into(),
        None => id.into(),
    };
    // Databases write 0 for a time that has not come.
    let mut time = |column| {
        anyhow::Ok(
            row.value(column, |text| dates.parse(text))?
                .filter(|&time| time > 86_400.0 || submit < YEAR_1980),
        )
    };
    let (start, end) = (time(Column::Start)?, time(Column::End)?);
    if layout.has(Column::Start) && start.is_none() || row.in_state(&["pending", "sched", "depend"])
    {
        return Ok(Row::Open { reason: NEVER_STARTED, id, submit });
    }
    if layout.has(Column::End) && end.is_none() || row.in_state(&["running", "run", "suspended"]) {
        return Ok(Row::Open { reason: UNFINISHED, id, submit });
    }
    let seconds = |column| row.value(column, |text| values::with_sign(text, values::duration));
    let runtime = match seconds(Column::Elapsed)?.or(start.zip(end).map(|(start, end)| end - start))
    {
        None => seconds(Column::Duration)?,
        known => known,
    };
    let Some(runtime) = runtime else { return Ok(Row::Skip(NO_RUNTIME)) };
    // A Kubernetes pod lies on one node, and Flux allocates only whole cores.
    let pod_cores =
        row.value(Column::MilliCores, values::count)?.map(|milli| milli.div_ceil(1000).max(1));
    let nodes = row.size(Column::Nodes, "node")?.or(pod_cores.map(|_| 1));
    let gres = row.value(Column::Gres, values::gpus_per_node)?.unwrap_or(0);
    Ok(Row::Job(TraceJob {
        id,
        submit,
        wait: start.map(|start| start - submit),
        runtime,
        limit: row.limit()?,
        nodes,
        cores: row.size(Column::Cores, "cpu")?.or(pod_cores),
        gpus: row
            .size(Column::Gpus, "gres/gpu")?
            .unwrap_or(gres.saturating_mul(nodes.unwrap_or(1))),
        user: collector.name(row.text(Column::User)),
        bank: collector.name(row.text(Column::Bank)),
        queue: collector.name(row.text(Column::Queue)),
        partition: collector.name(row.text(Column::Partition)),
        qos: collector.name(row.text(Column::Qos)),
        preemptible_after: row
            .value(Column::PreemptibleAfter, |text| values::limit(text, values::duration))?
            .filter(|after| after.is_finite()),
    }))
}

/// Slurm's `123.batch`, `123.bat+` or `123_4.0`, but not PBS's `123.server`.
pub fn is_step(id: &str) -> bool {
    id.split_once('.').is_some_and(|(job, step)| {
        job.starts_with(|c: char| c.is_ascii_digit())
            && (step.chars().all(|c| c.is_ascii_digit() || c == '+')
                || ["batch", "extern", "interactive"].iter().any(|name| {
                    step.eq_ignore_ascii_case(name)
                        || step.strip_suffix('+').is_some_and(|cut| name.starts_with(cut))
                }))
    })
}
