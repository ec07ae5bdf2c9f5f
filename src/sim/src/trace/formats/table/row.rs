//! From one row of a table to a job.

use anyhow::{Context, Result};
use killbot_engine::model::quoted;

use super::columns::{Column, Layout};
use crate::trace::formats::tres::{self, CPU, GPU, NODE, Resource};
use crate::trace::record::{
    NEVER_STARTED, NO_RUNTIME, Record, Records, TraceJob, UNFINISHED, YEAR_1980,
};
use crate::trace::values::{self, SLURM_NO_VALUE, dates::Dates, is_unknown};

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

    /// A count, from its own column or else from one of Slurm's lists of resources. Zero is unknown.
    fn count(&self, column: Column, list: Column, resource: Resource) -> Result<Option<u32>> {
        match self.value(column, values::count)? {
            Some(count @ 1..) => Ok(Some(count)),
            _ => Ok(self
                .value(list, |list| tres::amount(list, resource))?
                .filter(|&count| count > 0)),
        }
    }

    /// What the job got or, failing that, what it asked for.
    fn size(&self, got: Column, asked: Column, resource: Resource) -> Result<Option<u32>> {
        match self.count(got, Column::Tres, resource)? {
            None => self.count(asked, Column::AskedTres, resource),
            count => Ok(count),
        }
    }

    fn on_each(&self, column: Column, nodes: Option<u32>) -> Result<Option<u32>> {
        let each = self.value(column, values::count)?.filter(|&count| count > 0);
        Ok(each.map(|each| each.saturating_mul(nodes.unwrap_or(1))))
    }

    fn cores(&self, nodes: Option<u32>) -> Result<Option<u32>> {
        match self.size(Column::Cores, Column::AskedCores, CPU)? {
            None => self.on_each(Column::CoresPerNode, nodes),
            cores => Ok(cores),
        }
    }

    fn gpus(&self, nodes: Option<u32>, records: &mut Records) -> Result<u32> {
        use Column::*;
        if let Some(gpus) = self.count(Gpus, Tres, GPU)? {
            return Ok(gpus);
        }
        if let Some(gpus @ 1..) = self.value(Gres, tres::gres_gpus)? {
            return Ok(gpus);
        }
        if self.text(Gpus).is_some_and(|none| !is_unknown(none)) {
            return Ok(0);
        }
        // A site may leave GPUs out of its lists of resources, so a request still counts.
        let asked = match self.asked_gpus(nodes) {
            asked if self.layout.is_outranked(AskedGpus) => {
                records.optional("request for GPUs", asked)
            }
            asked => asked?,
        };
        if asked.is_none() {
            self.value(if self.layout.has(Tres) { Tres } else { AskedTres }, tres::check_numbers)?;
        }
        Ok(asked.unwrap_or(0))
    }

    fn asked_gpus(&self, nodes: Option<u32>) -> Result<Option<u32>> {
        let in_all = self.count(Column::AskedGpus, Column::AskedTres, GPU)?;
        if let Some(gpus) = in_all.or(self.on_each(Column::GpusPerNode, nodes)?) {
            return Ok(Some(gpus));
        }
        let listed = self.value(Column::AskedGres, |list| tres::requested_gpus(list, nodes))?;
        Ok(listed.filter(|&gpus| gpus > 0))
    }

    fn in_state(&self, states: &[&str]) -> bool {
        self.text(Column::State)
            .is_some_and(|state| states.iter().any(|name| state.eq_ignore_ascii_case(name)))
    }

    fn limit(&self) -> Result<Option<f64>> {
        let seconds = self.value(Column::Limit, |text| values::limit(text, values::duration))?;
        let limit = match seconds {
            None => self.value(Column::LimitMinutes, values::limit_in_minutes)?,
            seconds => seconds,
        };
        Ok(limit.filter(|&limit| limit > 0.0 && limit.is_finite()))
    }
}

pub fn parse(
    layout: &Layout,
    cells: &[&str],
    float_ids: bool,
    dates: &mut Dates,
    records: &mut Records,
) -> Result<Record> {
    let row = Cells { layout, cells };
    // A pod's name is its id.
    let name = row.text(Column::Name).filter(|_| layout.has(Column::MilliCores));
    let id = row.text(Column::Id).or(name).unwrap_or_default();
    let id = id.strip_suffix(".0").filter(|_| float_ids).unwrap_or(id);
    if is_step(id) {
        return Ok(Record::Skip("job step"));
    }
    let Some(submit) = row.value(Column::Submit, |text| dates.parse(text))? else {
        return Ok(Record::Skip("submit time unknown"));
    };
    let is_task = |task: &&str| !is_unknown(task) && task.parse() != Ok(SLURM_NO_VALUE);
    let id = match row.text(Column::Task).filter(is_task).filter(|_| !id.is_empty()) {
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
    let (start, end) = (time(Column::Start), time(Column::End));
    let lacks = |column, time: &Result<_>| layout.has(column) && matches!(time, Ok(None));
    if lacks(Column::Start, &start) || row.in_state(&["pending", "sched", "depend"]) {
        return Ok(Record::Open { reason: NEVER_STARTED, id, submit });
    }
    if lacks(Column::End, &end) || row.in_state(&["running", "run", "suspended"]) {
        return Ok(Record::Open { reason: UNFINISHED, id, submit });
    }
    let seconds = |column| row.value(column, |text| values::with_sign(text, values::duration));
    let elapsed = seconds(Column::Elapsed)?;
    let (start, end) = match elapsed {
        Some(_) => (records.optional("start", start), records.optional("end", end)),
        None => (start?, end?),
    };
    let runtime = match (elapsed, start.zip(end)) {
        (Some(_), _) => elapsed,
        (None, Some((start, end))) => {
            // Slurm's database may have left the date of a suspension here.
            let suspended = records.optional("time suspended", seconds(Column::Suspended));
            Some(end - start - suspended.filter(|&it| it < end - start).unwrap_or(0.0))
        }
        (None, None) => seconds(Column::Duration)?,
    };
    let Some(runtime) = runtime else { return Ok(Record::Skip(NO_RUNTIME)) };
    // A Kubernetes pod lies on one node, and Flux allocates only whole cores.
    let pod_cores =
        row.value(Column::MilliCores, values::count)?.map(|milli| milli.div_ceil(1000).max(1));
    let nodes = row.size(Column::Nodes, Column::AskedNodes, NODE)?.or(pod_cores.map(|_| 1));
    Ok(Record::Job(TraceJob {
        id,
        submit,
        wait: start.map(|start| start - submit),
        runtime,
        limit: records.optional("time limit", row.limit()),
        nodes,
        cores: row.cores(nodes)?.or(pod_cores),
        gpus: row.gpus(nodes, records)?,
        user: records.name(row.text(Column::User)),
        bank: records.name(row.text(Column::Bank)),
        queue: records.name(row.text(Column::Queue)),
        partition: records.name(row.text(Column::Partition)),
        qos: records.name(row.text(Column::Qos)),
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
