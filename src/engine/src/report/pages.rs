// SPDX-License-Identifier: LGPL-3.0-only

//! The answers to `list` and `jobs`, a page at a time.

use super::Sources;
use crate::job::{Allocation, History, State};
use crate::model::class::Class;
use crate::model::duration;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::preemption::describe;
use crate::state::{Job, Stage};
use crate::view::{JobSnapshot, Page, Preemptible, Terms};

const JOBS_ON_PAGE: usize = 256;
/// A page of wide jobs ends sooner, after this many nodes.
const NODES_ON_PAGE: usize = 4096;

pub fn list(from: Sources, user: Option<u32>, after: Option<JobId>) -> Page<Preemptible> {
    let jobs = &from.instance.cluster.jobs;
    let wanted = |job: &Job| {
        job.stage == Stage::Run
            && job.facts.class() < Class::HIGHEST
            && user.is_none_or(|user| user == job.facts.user)
    };
    page(from, after, wanted, |id| {
        Some(Preemptible {
            victim: describe(jobs, from.now, id)?,
            preemptible_after: jobs[id].facts.class,
            preemptible_from: duration::to_number(jobs.running(id)?.promise_ends().seconds()),
            terms: from.terms(id),
            warning: from.plans.warning_of(id),
        })
    })
}

pub fn snapshot(from: Sources, after: Option<JobId>) -> Page<JobSnapshot> {
    page(from, after, |_| true, |id| snapshot_of(from, id))
}

fn snapshot_of(from: Sources, id: JobId) -> Option<JobSnapshot> {
    let jobs = &from.instance.cluster.jobs;
    let Job { ref facts, stage, priority, expedited, since, .. } = jobs[id];
    let Terms { preemptions, protected_until, .. } = from.terms(id);
    let mut history = History {
        waiting_since: since.map(Instant::seconds),
        preemptions,
        protected_until,
        ..History::default()
    };
    let state = match stage {
        Stage::New | Stage::Depend => State::Depend,
        Stage::Priority => State::Priority,
        Stage::Sched => State::Sched { priority, expedited },
        Stage::Run => {
            let job = jobs.running(id)?;
            (history.running_since, history.checkpoint) =
                (Some(job.started.seconds()), Some(job.saved.seconds()));
            history.allocated = Some(job.allocated.seconds());
            history.running_since.take_if(|_| job.is_in_prolog);
            history.warning = from.plans.warning_of(id);
            let (shares, expires) = (job.shares.to_vec(), job.expires.finite_seconds());
            State::Run(Allocation { shares, expires, priority: job.priority })
        }
        Stage::Cleanup => {
            let job = jobs.in_cleanup(id);
            history.leaving_since = job.map(|job| job.since.seconds());
            let allocation =
                job.map(|job| Allocation { shares: job.shares.to_vec(), expires: None, priority });
            State::Cleanup { allocation }
        }
    };
    Some(JobSnapshot { facts: facts.clone(), state, history })
}

fn page<T>(
    from: Sources,
    after: Option<JobId>,
    wanted: impl Fn(&Job) -> bool,
    row: impl Fn(JobId) -> Option<T>,
) -> Page<T> {
    let jobs = &from.instance.cluster.jobs;
    let later = jobs.all().filter(|job| Some(job.facts.id) > after && wanted(job));
    let mut ids: Vec<JobId> = later.map(|job| job.facts.id).collect();
    let remaining = ids.len();
    if remaining > JOBS_ON_PAGE {
        ids.select_nth_unstable(JOBS_ON_PAGE);
        ids.truncate(JOBS_ON_PAGE);
    }
    ids.sort_unstable();
    let mut nodes = 0;
    ids.retain(|&id| {
        let has_room = nodes < NODES_ON_PAGE;
        nodes += jobs.running(id).map_or(0, |job| job.shares.len());
        has_room
    });
    Page {
        time: from.now.seconds(),
        next: ids.last().copied().filter(|_| ids.len() < remaining),
        jobs: ids.into_iter().filter_map(row).collect(),
    }
}
