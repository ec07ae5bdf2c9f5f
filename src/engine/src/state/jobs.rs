// SPDX-License-Identifier: LGPL-3.0-only

//! The table of active jobs, with the indexes that keep each event's cost constant.

use super::pending::{self, Pending};
use super::running::NodeAmounts;
use super::{JobMap, JobSet, Ranking, Running, Seniority, Shares};
use crate::job::{Allocation, History, JobFacts};
use crate::model::class::{Class, Precedence, ShareStatus};
use crate::model::duration;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

/// Without configured queues, a job may name any.
const MOST_QUEUES: usize = 1024;

/// A place in the order in which pending jobs should start; less is earlier. But for tiers,
/// that is the scheduler's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    level: Reverse<i64>,
    priority: Reverse<u32>,
    pub job: JobId,
}

impl Place {
    /// Ahead of every job of a level.
    pub(super) fn head_of(level: i64) -> Self {
        Self { level: Reverse(level), priority: Reverse(u32::MAX), job: JobId(0) }
    }

    pub fn level(self) -> i64 {
        self.level.0
    }

    /// In the order of the scheduler, which knows only priorities and ids.
    pub fn is_listed_before(self, other: Self) -> bool {
        (self.priority, self.job) < (other.priority, other.job)
    }

    /// Its own level, as far back in the scheduler's order as `other` if that is further.
    pub fn or_later(self, other: Self) -> Self {
        if self.is_listed_before(other) { Self { level: self.level, ..other } } else { self }
    }
}

/// A user in a bank.
pub type Association = (u32, Arc<str>);

/// The one mark of change. It grows whenever a job's state, place or jobspec changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    New,
    Depend,
    Priority,
    Sched,
    Run,
    Cleanup,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub facts: JobFacts,
    pub stage: Stage,
    /// For a running job, only [`Running`]'s says whether it is borrowed.
    pub precedence: Precedence,
    /// Which of [`Ranking::shares`] it draws on.
    pub group: Option<usize>,
    /// How often it was preempted under its earlier ids.
    pub preemptions: u32,
    /// An operator has made its promise last at least until then.
    pub protected_until: Instant,
    /// Its own, whatever hold is in force.
    pub priority: u32,
    pub expedited: bool,
    /// When it began to wait for what it now waits for; None while its own priority is 0.
    pub since: Option<Instant>,
    /// The table's, when this job last changed.
    pub revision: Revision,
}

impl Job {
    pub fn place(&self) -> Place {
        let level = Reverse(if self.expedited { i64::MAX } else { self.precedence.level() });
        Place { level, priority: Reverse(self.priority), job: self.facts.id }
    }

    pub fn is_standby(&self) -> bool {
        self.precedence.is_standby()
    }

    /// In SCHED, and held by nobody but us.
    pub fn is_pending(&self) -> bool {
        self.stage == Stage::Sched && self.priority > 0
    }

    /// Whether it waits as a standby job. Flux lets nothing pass or hold an expedited one.
    pub fn is_in_backlog(&self) -> bool {
        self.is_standby() && !self.expedited
    }

    /// Whether it waits for the scheduler as a normal job, if only between two visits to SCHED.
    pub fn may_be_entitled(&self) -> bool {
        matches!(self.stage, Stage::Priority | Stage::Sched)
            && self.since.is_some()
            && !self.is_standby()
    }

    pub fn association(&self) -> Association {
        (self.facts.user, self.facts.bank.clone())
    }
}

/// A job in CLEANUP that has resources to give back.
#[derive(Debug)]
pub struct Cleanup {
    pub since: Instant,
    pub shares: NodeAmounts,
}

#[derive(Debug, Default)]
pub struct JobTable {
    jobs: JobMap<Job>,
    ranking: Ranking,
    shares: Shares,
    /// What shares are percentages of.
    instance_weight: u64,
    pending: Pending,
    running: JobMap<Running>,
    cleanup: JobMap<Cleanup>,
    /// How many preemptible jobs each association is running.
    preemptible: BTreeMap<Association, usize>,
    all_preemptible: usize,
    /// Running jobs whose time limits have been extended.
    extended: JobSet,
    revision: Revision,
    stops: u64,
    /// Jobs share their queue's name, which a sweep then finds in the cache.
    queue_names: BTreeSet<Arc<str>>,
}

impl Index<JobId> for JobTable {
    type Output = Job;

    fn index(&self, id: JobId) -> &Job {
        &self.jobs[&id]
    }
}

impl JobTable {
    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values()
    }

    pub fn pending(&self) -> &Pending {
        &self.pending
    }

    pub fn running(&self, id: JobId) -> Option<&Running> {
        self.running.get(&id)
    }

    pub fn all_running(&self) -> impl ExactSizeIterator<Item = (JobId, &Running)> {
        self.running.iter().map(|(&id, job)| (id, job))
    }

    /// At most `count` of them, from a position in that order. A job that stops gives its position
    /// to the last.
    pub fn running_from(&self, at: usize, count: usize) -> impl Iterator<Item = (JobId, &Running)> {
        let rest = self.running.get_range(at..).into_iter().flatten();
        rest.take(count).map(|(&id, job)| (id, job))
    }

    /// Those of `ids` that still run.
    pub fn running_among<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a JobId>,
    ) -> impl Iterator<Item = (JobId, &Running)> {
        ids.into_iter().filter_map(|&id| Some((id, self.running(id)?)))
    }

    pub fn in_cleanup(&self, id: JobId) -> Option<&Cleanup> {
        self.cleanup.get(&id)
    }

    pub fn all_in_cleanup(&self) -> impl Iterator<Item = (JobId, &Cleanup)> {
        self.cleanup.iter().map(|(&id, job)| (id, job))
    }

    pub fn runs_preemptible_jobs(&self, association: &Association) -> bool {
        self.preemptible.contains_key(association)
    }

    pub fn runs_any_preemptible_job(&self) -> bool {
        self.all_preemptible > 0
    }

    pub fn has_extended_limits(&self) -> bool {
        !self.extended.is_empty()
    }

    /// How many jobs have stopped running.
    pub fn stops(&self) -> u64 {
        self.stops
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Adds a job, or takes up its new jobspec.
    pub fn set_facts(&mut self, mut facts: JobFacts) {
        match self.queue_names.get(&facts.queue) {
            Some(name) => facts.queue = name.clone(),
            None if self.queue_names.len() < MOST_QUEUES => {
                _ = self.queue_names.insert(facts.queue.clone())
            }
            None => {}
        }
        let id = facts.id;
        if !self.jobs.contains_key(&id) {
            let (stage, revision) = (Stage::New, self.revision);
            let precedence = self.ranking.precedence_of(&facts);
            let job = Job {
                group: self.ranking.group_of(&facts),
                facts,
                stage,
                precedence,
                preemptions: 0,
                protected_until: Instant::EPOCH,
                priority: 0,
                expedited: false,
                since: None,
                revision,
            };
            self.jobs.insert(id, job);
            return;
        }
        let (precedence, group) = self.filing_of(&facts);
        self.change_terms(id, |job| {
            (job.facts, job.precedence, job.group) = (facts, precedence, group)
        });
    }

    /// For a job that is in the table. One that stays in its group stays entitled until the next review.
    fn filing_of(&self, facts: &JobFacts) -> (Precedence, Option<usize>) {
        let (mut precedence, group) =
            (self.ranking.precedence_of(facts), self.ranking.group_of(facts));
        let old = &self.jobs[&facts.id];
        if old.precedence.share == ShareStatus::Entitled && group == old.group {
            precedence.share = ShareStatus::Entitled;
        }
        (precedence, group)
    }

    pub fn ranking(&self) -> &Ranking {
        &self.ranking
    }

    /// Files anew the jobs for which it makes a difference, and returns those whose place it changes.
    pub fn set_ranking(&mut self, ranking: Ranking) -> Vec<JobId> {
        if ranking == self.ranking {
            return Vec::new();
        }
        self.ranking = ranking;
        for (id, job) in &mut self.running {
            job.update(&self.jobs[id], &self.ranking);
        }
        let is_misfiled = |job: &&Job| self.filing_of(&job.facts) != (job.precedence, job.group);
        let moved: Vec<JobId> = self.all().filter(is_misfiled).map(|job| job.facts.id).collect();
        // Until every job is filed anew, the numbers of groups mean nothing.
        self.shares.reset(std::iter::empty());
        moved.iter().for_each(|&id| self.set_facts(self[id].facts.clone()));
        self.divide_instance();
        moved
    }

    pub fn shares(&self) -> &Shares {
        &self.shares
    }

    pub(super) fn set_instance_weight(&mut self, weight: u64) {
        self.instance_weight = weight;
        self.divide_instance();
    }

    fn divide_instance(&mut self) {
        // The addend keeps a product that should be whole from falling just short.
        let share = |percent: f64| (self.instance_weight as f64 * percent / 100.0 + 1e-6) as u64;
        self.shares.reset(self.ranking.shares().iter().map(|it| share(it.1)));
        if !self.ranking.shares().is_empty() {
            self.jobs.values().for_each(|job| self.shares.set_listed(job, true));
            Vec::from_iter(self.running.keys().copied())
                .into_iter()
                .for_each(|id| self.line_up(id));
        }
    }

    /// Follows any change of a running job, or its end.
    fn line_up(&mut self, id: JobId) {
        if self.shares.accounts().is_empty() {
            return;
        }
        let running = self.jobs[&id].group.zip(self.running.get(&id));
        // One that bypassed the scheduler takes nothing of the instance.
        let running = running.filter(|(_, job)| !job.shares.is_empty());
        let place = running.map(|(group, job)| (group, Seniority::of(id, job), job.size.weight()));
        self.shares.line_up(id, place, |id, is_borrowed| {
            self.running[&id].precedence.share =
                if is_borrowed { ShareStatus::Borrowed } else { ShareStatus::Neutral };
        });
    }

    /// The nodes, the queues or the plans have changed, and with them perhaps who is entitled.
    pub fn doubt_entitlements(&mut self) {
        self.shares.mark_stale();
    }

    /// Files these jobs as the entitled ones, and returns those for which that is a change.
    pub fn set_entitled(&mut self, entitled: JobSet) -> Vec<JobId> {
        let is_entitled = |job: &Job| job.precedence.share == ShareStatus::Entitled;
        let changes = |id: &&JobId| {
            self.get(**id).is_some_and(|it| is_entitled(it) != entitled.contains(*id))
        };
        let moved =
            Vec::from_iter(self.shares.entitled().union(&entitled).filter(changes).copied());
        for &id in &moved {
            let is_new = entitled.contains(&id);
            let share = if is_new { ShareStatus::Entitled } else { ShareStatus::Neutral };
            self.change(id, |job| job.precedence.share = share);
        }
        self.shares.set_entitled(entitled);
        moved
    }

    pub fn set_preemptions(&mut self, id: JobId, count: u32) {
        self.change_terms(id, |job| job.preemptions = count);
    }

    pub fn protect(&mut self, id: JobId, until: Instant) {
        self.change_terms(id, |job| job.protected_until = until);
    }

    /// For a change of which a running job has a copy.
    fn change_terms(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        self.change(id, change);
        if let Some(job) = self.running.get_mut(&id) {
            job.update(&self.jobs[&id], &self.ranking);
            self.line_up(id);
        }
    }

    pub fn enter_depend(&mut self, now: Instant, id: JobId) {
        self.change(id, |job| (job.stage, job.since) = (Stage::Depend, Some(now)));
    }

    /// A job that comes back from SCHED, as after an update, keeps its age.
    pub fn enter_priority(&mut self, id: JobId) {
        self.change(id, |job| {
            job.since = job.since.filter(|_| job.stage > Stage::Depend);
            job.stage = Stage::Priority;
        });
    }

    pub fn enter_sched(&mut self, now: Instant, id: JobId, priority: u32, expedited: bool) {
        self.change(id, |job| {
            let since = job.since.filter(|_| job.stage > Stage::Depend);
            job.since = (priority > 0).then_some(since.unwrap_or(now));
            (job.stage, job.priority, job.expedited) = (Stage::Sched, priority, expedited);
        });
    }

    /// Returns whether that is news.
    pub fn set_expiration(&mut self, id: JobId, expires: Instant) -> bool {
        let old = self.running.get_mut(&id).map(|job| std::mem::replace(&mut job.expires, expires));
        self.extended.extend(old.filter(|&old| old < expires).map(|_| id));
        old.is_some_and(|old| old != expires)
    }

    /// Returns whether that is news.
    pub fn set_in_prolog(&mut self, now: Instant, id: JobId, is_in_prolog: bool) -> bool {
        let job = self.running.get_mut(&id).filter(|job| job.is_in_prolog != is_in_prolog);
        job.map(|job| (job.is_in_prolog, job.started, job.saved) = (is_in_prolog, now, now))
            .is_some()
    }

    /// Returns whether the job is running.
    pub fn checkpoint(&mut self, now: Instant, id: JobId) -> bool {
        self.running.get_mut(&id).map(|job| job.saved = now).is_some()
    }

    /// Forgets a job that has been through CLEANUP.
    pub fn remove(&mut self, id: JobId) {
        self.jobs.swap_remove(&id);
        self.cleanup.swap_remove(&id);
        self.revision.0 += 1;
    }

    pub(super) fn start(&mut self, now: Instant, id: JobId, allocation: Allocation) {
        self.running.insert(id, Running::new(now, &self.jobs[&id], &self.ranking, allocation));
        self.change(id, |job| (job.stage, job.since) = (Stage::Run, None));
        self.line_up(id);
    }

    pub(super) fn stop(&mut self, now: Instant, id: JobId, allocation: Option<Allocation>) {
        self.extended.swap_remove(&id);
        let running = self.running.swap_remove(&id).map(|job| job.shares);
        self.stops += u64::from(running.is_some());
        if let Some(shares) = running.or(allocation.map(|allocation| allocation.shares.into())) {
            self.cleanup.insert(id, Cleanup { since: now, shares });
        }
        self.change(id, |job| (job.stage, job.since) = (Stage::Cleanup, None));
        self.line_up(id);
    }

    /// Gives a job that is older than the engine its true times.
    pub(super) fn restore(&mut self, now: Instant, id: JobId, history: &History) {
        let instant = |seconds: Option<f64>| seconds.map(Instant::from_seconds);
        self.change_terms(id, |job| {
            job.preemptions = job.preemptions.max(history.preemptions);
            job.protected_until = instant(history.protected_until.map(duration::from_number))
                .unwrap_or(job.protected_until);
            if let (Some(_), Some(since)) = (job.since, instant(history.waiting_since)) {
                job.since = Some(since.min(now));
            }
        });
        if let Some(job) = self.cleanup.get_mut(&id) {
            job.since = instant(history.leaving_since).unwrap_or(job.since);
        }
        if let Some(job) = self.running.get_mut(&id) {
            let checkpoint = job.checkpoint().or(instant(history.checkpoint));
            self.extended.extend(history.limit_changed.then_some(id));
            job.is_in_prolog &= history.running_since.is_none();
            job.started.bring_forward(instant(history.running_since).unwrap_or(Instant::NEVER));
            job.saved = checkpoint.unwrap_or(job.started);
            job.allocated.bring_forward(instant(history.allocated).unwrap_or(job.started));
            if history.bypassed_scheduler {
                job.shares.clear();
            }
            self.line_up(id);
        }
    }

    /// Every change of a job goes through here, which keeps the indexes true.
    fn change(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        let job = &mut self.jobs[&id];
        let mut set_listed = |job: &Job, listed| {
            self.pending.set_listed(job, listed);
            self.shares.set_listed(job, listed);
            let is_preemptible = job.stage == Stage::Run && job.facts.class() < Class::HIGHEST;
            if is_preemptible {
                self.all_preemptible =
                    if listed { self.all_preemptible + 1 } else { self.all_preemptible - 1 };
            }
            if is_preemptible && !job.facts.bank.is_empty() {
                pending::count(&mut self.preemptible, job.association(), listed);
            }
        };
        set_listed(job, false);
        change(job);
        set_listed(job, true);
        self.revision.0 += 1;
        job.revision = self.revision;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::*;

    fn ids<'a>(places: impl IntoIterator<Item = &'a Place>) -> Vec<u64> {
        places.into_iter().map(|place| place.job.0).collect()
    }

    #[test]
    fn pending_jobs_are_listed_by_role_in_the_schedulers_order() {
        let mut cluster = cluster(1);
        for (facts, priority) in
            [(normal(1, 1), 8), (normal(2, 1), 16), (standby(3, 1), 16), (normal(4, 1), 0)]
        {
            submit(&mut cluster, facts, priority);
        }
        let jobs = &mut cluster.jobs;
        assert_eq!(
            (ids(jobs.pending().normal()), ids(jobs.pending().backlog())),
            ([2, 1].into(), [3].into())
        );
        jobs.set_facts(standby(2, 1));
        assert_eq!(ids(jobs.pending().backlog()), [2, 3]);
    }

    #[test]
    fn an_update_keeps_a_jobs_age_and_a_hold_does_not() {
        let mut cluster = cluster(1);
        submit(&mut cluster, normal(1, 1), 16);
        let jobs = &mut cluster.jobs;
        jobs.enter_priority(JobId(1));
        jobs.enter_sched(at(5.0), JobId(1), 16, false);
        assert_eq!(jobs.pending().first_wait(), Some(at(0.0)));
        jobs.enter_sched(at(6.0), JobId(1), 0, false);
        jobs.enter_sched(at(7.0), JobId(1), 16, false);
        assert_eq!(jobs.pending().first_wait(), Some(at(7.0)));
    }
}
