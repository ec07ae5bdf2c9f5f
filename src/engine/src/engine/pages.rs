//! The answers to `list` and `jobs`, a page at a time.

use super::Engine;
use super::jobs::{Job, Stage};
use crate::job::{Allocation, History, State};
use crate::model::job_id::JobId;
use crate::view::{JobSnapshot, Page, Preemptible};

const JOBS_ON_PAGE: usize = 256;
/// A page of wide jobs ends sooner, after this many nodes.
const NODES_ON_PAGE: usize = 4096;

impl Engine {
    /// Running jobs that are or will be preemptible. With a `user`, only that user's.
    pub fn list(&mut self, now: f64, user: Option<u32>, after: Option<JobId>) -> Page<Preemptible> {
        self.advance(now);
        let wanted = |job: &Job| {
            job.stage == Stage::Run
                && job.facts.class.is_finite()
                && user.is_none_or(|user| user == job.facts.user)
        };
        self.page(after, wanted, |job| {
            let tenant = self.tenants.get(&job.facts.id)?;
            Some(Preemptible {
                victim: self.as_victim(job.facts.id)?,
                preemptible_after: tenant.class,
                preemptible_from: tenant.promise_ends(),
                warning: tenant.doom.as_ref().map(|doom| doom.warning),
            })
        })
    }

    /// Every active job, in the form in which another engine can take it up.
    pub fn snapshot(&mut self, now: f64, after: Option<JobId>) -> Page<JobSnapshot> {
        self.advance(now);
        self.page(after, |_| true, |job| self.snapshot_of(job))
    }

    fn snapshot_of(&self, job: &Job) -> Option<JobSnapshot> {
        let (id, priority) = (job.facts.id, job.priority);
        let mut history = History { waiting_since: job.since, ..History::default() };
        let state = match job.stage {
            Stage::New | Stage::Depend => State::Depend,
            Stage::Priority => State::Priority,
            Stage::Sched => State::Sched { priority, expedited: job.expedited },
            Stage::Run => {
                let tenant = self.tenants.get(&id)?;
                (history.running_since, history.checkpoint) =
                    (Some(tenant.since), Some(tenant.saved));
                history.warning = tenant.doom.as_ref().map(|doom| doom.warning);
                State::Run(Allocation {
                    shares: tenant.shares.to_vec(),
                    expires: Some(tenant.expires).filter(|time| time.is_finite()),
                    priority: tenant.priority,
                })
            }
            Stage::Cleanup => {
                let leaver = self.leavers.get(&id);
                history.leaving_since = leaver.map(|leaver| leaver.since);
                let allocation = leaver.map(|leaver| Allocation {
                    shares: leaver.shares.to_vec(),
                    expires: None,
                    priority,
                });
                State::Cleanup { cancelled: false, allocation }
            }
        };
        Some(JobSnapshot { facts: job.facts.clone(), state, history })
    }

    fn page<T>(
        &self,
        after: Option<JobId>,
        wanted: impl Fn(&Job) -> bool,
        row: impl Fn(&Job) -> Option<T>,
    ) -> Page<T> {
        let later = self.jobs.iter().filter(|(id, job)| Some(**id) > after && wanted(job));
        let mut ids: Vec<JobId> = later.map(|(&id, _)| id).collect();
        let remaining = ids.len();
        if remaining > JOBS_ON_PAGE {
            ids.select_nth_unstable(JOBS_ON_PAGE);
            ids.truncate(JOBS_ON_PAGE);
        }
        ids.sort_unstable();
        let mut nodes = 0;
        ids.retain(|id| {
            let has_room = nodes < NODES_ON_PAGE;
            nodes += self.tenants.get(id).map_or(0, |tenant| tenant.shares.len());
            has_room
        });
        Page {
            time: self.now,
            jobs: ids.iter().filter_map(|id| row(&self.jobs[id])).collect(),
            next: ids.last().copied().filter(|_| ids.len() < remaining),
        }
    }
}
