// SPDX-License-Identifier: LGPL-3.0-only

//! Rows that share an id: repeats from exports that overlap, a requeued job's runs, or an array's tasks.

use std::collections::HashMap;

use crate::trace::record::{Ids, TraceJob};

/// Slurm submits a requeued job anew within so many seconds of its run's end.
const REQUEUE_TAKES: f64 = 120.0;

/// Takes out the rows that are no jobs of their own, and returns their lines with the reasons.
/// `rows` are in order of submission, and `open` are the ids and submit times of unfinished jobs.
pub fn remove(
    rows: &mut Vec<(TraceJob, u64)>,
    open: &[(Box<str>, f64)],
    ids: Ids,
) -> Vec<(u64, &'static str)> {
    let is_task = |a: &TraceJob, b: &TraceJob| {
        !a.id.is_empty() && (&a.id, a.submit) == (&b.id, b.submit) && a != b
    };
    let are_shared = ids
        .are_shared
        .unwrap_or_else(|| rows.windows(2).any(|pair| is_task(&pair[0].0, &pair[1].0)));
    let mut reasons = vec![None; rows.len()];
    // Without an id, twins are two jobs.
    let mut first = 0;
    for twins in rows.chunk_by(|a, b| !a.0.id.is_empty() && a.0 == b.0) {
        let export = |line: u64| ids.joints.partition_point(|&joint| joint < line);
        for (at, twin) in twins.iter().enumerate().skip(1) {
            reasons[first + at] = (!are_shared || export(twin.1) != export(twins[0].1))
                .then_some("repeats another row");
        }
        first += twins.len();
    }
    if !are_shared {
        earlier_runs(rows, open)
            .for_each(|at| _ = reasons[at].get_or_insert("an earlier run of a requeued job"));
    }
    let (mut reasons, mut removed) = (reasons.into_iter(), Vec::new());
    rows.retain(|&(_, line)| {
        let reason = reasons.next().flatten();
        removed.extend(reason.map(|reason| (line, reason)));
        reason.is_none()
    });
    removed
}

/// Their places in `rows`.
fn earlier_runs<'a>(
    rows: &'a [(TraceJob, u64)],
    open: &'a [(Box<str>, f64)],
) -> impl Iterator<Item = usize> {
    let start = |job: &TraceJob| job.submit + job.wait.unwrap_or(0.0);
    let runs = rows.iter().map(|(job, _)| (&*job.id, job.submit, start(job)));
    let mut by_id: HashMap<&str, Vec<(f64, f64)>> = HashMap::new();
    for (id, submit, start) in runs.chain(open.iter().map(|(id, submit)| (&**id, *submit, *submit)))
    {
        by_id.entry(id).or_default().push((start, submit));
    }
    by_id.values_mut().for_each(|runs| runs.sort_by(|a, b| a.0.total_cmp(&b.0)));
    rows.iter().enumerate().filter_map(move |(at, (job, _))| {
        let (runs, end) = (&by_id[&*job.id], start(job) + job.runtime);
        let next = runs
            .get(runs.partition_point(|run| run.0 <= start(job) || run.0 < end - REQUEUE_TAKES))?;
        // An id that has come round again was submitted long after.
        (!job.id.is_empty() && next.1 <= end + REQUEUE_TAKES).then_some(at)
    })
}
