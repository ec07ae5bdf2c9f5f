// SPDX-License-Identifier: LGPL-3.0-only

//! Each group's use of its share: which of its running jobs are borrowed, and which of its waiting
//! jobs are entitled. docs/policies.md gives the rules. Sizes are in cores and weighted GPUs.

use super::{Job, JobMap, JobSet, Running};
use crate::model::class::Class;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A running job's place in its group's line. The first jobs fill the share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority {
    tier: Reverse<i32>,
    is_preemptible: bool,
    allocated: Instant,
    job: JobId,
}

impl Seniority {
    pub fn of(job: JobId, running: &Running) -> Self {
        Self {
            tier: Reverse(running.precedence.tier.unwrap_or(0)),
            is_preemptible: running.precedence.class < Class::HIGHEST,
            allocated: running.allocated,
            job,
        }
    }
}

/// A waiting job's turn in its group: by tier, and then in the scheduler's order.
type Turn = (Reverse<i32>, Reverse<u32>, JobId);

fn turn_of(job: &Job) -> Turn {
    (Reverse(job.precedence.tier.unwrap_or(0)), Reverse(job.priority), job.facts.id)
}

/// How far the entitled jobs may be out of date.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Staleness {
    #[default]
    Fresh,
    /// More jobs may be entitled, and none fewer.
    MayHaveGrown,
    MayHaveLapsed,
}

/// One group.
#[derive(Debug, Default)]
pub struct Account {
    share: u64,
    /// The line, cut where it passes the share.
    within: BTreeMap<Seniority, u64>,
    borrowed: BTreeMap<Seniority, u64>,
    used_within: u64,
    used_by_tier: BTreeMap<i32, u64>,
    waiting: BTreeSet<Turn>,
}

impl Account {
    pub fn share(&self) -> u64 {
        self.share
    }

    pub fn used(&self) -> u64 {
        self.used_from(i32::MIN)
    }

    pub fn borrowed(&self) -> u64 {
        self.used() - self.used_within
    }

    /// By the running jobs of this tier or above.
    fn used_from(&self, tier: i32) -> u64 {
        self.used_by_tier.range(tier..).map(|(_, used)| used).sum()
    }

    fn add(&mut self, job: Seniority, size: u64) -> bool {
        *self.used_by_tier.entry(job.tier.0).or_default() += size;
        let is_borrowed = self.borrowed.first_key_value().is_some_and(|(first, _)| *first < job);
        if is_borrowed {
            self.borrowed.insert(job, size);
        } else {
            self.within.insert(job, size);
            self.used_within += size;
        }
        is_borrowed
    }

    fn remove(&mut self, job: Seniority) {
        let within = self.within.remove(&job).inspect(|size| self.used_within -= size);
        let size = within.or_else(|| self.borrowed.remove(&job)).expect("it was in the line");
        *self.used_by_tier.entry(job.tier.0).or_default() -= size;
    }

    /// Moves the cut, and tells of each job that it passes whether that is now borrowed.
    fn cut(&mut self, mut tell: impl FnMut(JobId, bool)) {
        while self.used_within > self.share
            && let Some((job, size)) = self.within.pop_last()
        {
            self.used_within -= size;
            self.borrowed.insert(job, size);
            tell(job.job, true);
        }
        while let Some(first) = self.borrowed.first_entry()
            && self.used_within + first.get() <= self.share
        {
            let (job, size) = first.remove_entry();
            self.used_within += size;
            self.within.insert(job, size);
            tell(job.job, false);
        }
    }
}

#[derive(Debug, Default)]
pub struct Shares {
    /// In the order of [`super::Ranking::shares`].
    accounts: Vec<Account>,
    /// Where each running job is in line, and in which group's.
    lined_up: JobMap<(usize, Seniority)>,
    entitled: JobSet,
    staleness: Staleness,
    /// How often a job has ceased to be borrowed while it ran.
    repaid: u64,
}

impl Shares {
    /// Starts over with no job filed. Those that were entitled stay so until the next review.
    pub(super) fn reset(&mut self, shares: impl Iterator<Item = u64>) {
        self.accounts = shares.map(|share| Account { share, ..Account::default() }).collect();
        self.lined_up.clear();
        self.repaid += 1;
        self.mark_stale();
    }

    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    pub fn entitled(&self) -> &JobSet {
        &self.entitled
    }

    pub fn staleness(&self) -> Staleness {
        self.staleness
    }

    pub fn repaid(&self) -> u64 {
        self.repaid
    }

    /// Something else that entitlement rests on has changed, such as the nodes.
    pub(super) fn mark_stale(&mut self) {
        if !(self.accounts.is_empty() && self.entitled.is_empty()) {
            self.staleness = Staleness::MayHaveLapsed;
        }
    }

    /// Lists or unlists a job according to its fields, which must not change in between.
    pub(super) fn set_listed(&mut self, job: &Job, listed: bool) {
        let account = job.group.and_then(|group| self.accounts.get_mut(group));
        if let Some(account) = account.filter(|_| job.may_be_entitled()) {
            let turn = turn_of(job);
            _ = if listed { account.waiting.insert(turn) } else { account.waiting.remove(&turn) };
            self.staleness = Staleness::MayHaveLapsed;
        }
    }

    /// Puts a job in its group's line, or with None takes it out. Each job of which that may change
    /// whether it is borrowed is told of.
    pub(super) fn line_up(
        &mut self,
        id: JobId,
        new: Option<(usize, Seniority, u64)>,
        mut tell: impl FnMut(JobId, bool),
    ) {
        let old = self.lined_up.swap_remove(&id);
        if let Some((group, job)) = old {
            self.accounts[group].remove(job);
        }
        if let Some((group, job, size)) = new {
            tell(id, self.accounts[group].add(job, size));
            self.lined_up.insert(id, (group, job));
        }
        for group in old.map(|it| it.0).into_iter().chain(new.map(|it| it.0)) {
            let account = &mut self.accounts[group];
            account.cut(|job, is_borrowed| {
                self.repaid += u64::from(!is_borrowed);
                tell(job, is_borrowed);
            });
            if !account.waiting.is_empty() {
                let grows_only = new.is_none() && self.staleness != Staleness::MayHaveLapsed;
                self.staleness =
                    if grows_only { Staleness::MayHaveGrown } else { Staleness::MayHaveLapsed };
            }
        }
    }

    /// The jobs that are entitled now, and how many were examined. Those that come `first` are ahead
    /// of their groups. A job that has no size is not entitled.
    pub fn find_entitled<'a>(
        &self,
        first: impl Iterator<Item = &'a Job> + Clone,
        mut size_of: impl FnMut(JobId) -> Option<u64>,
    ) -> (JobSet, usize) {
        let (mut entitled, mut examined) = (JobSet::default(), 0);
        for (group, account) in self.accounts.iter().enumerate() {
            let first = first.clone().filter(|it| it.group == Some(group) && it.may_be_entitled());
            let first = first.map(|job| (turn_of(job), true));
            let mut promised = 0;
            for ((Reverse(tier), _, id), is_first) in
                first.chain(account.waiting.iter().map(|&turn| (turn, false)))
            {
                let left = account.share.saturating_sub(account.used_from(tier) + promised);
                // No lower tier has more left.
                if left == 0 && !is_first {
                    break;
                }
                examined += 1;
                if let Some(size) = size_of(id).filter(|&size| size <= left)
                    && entitled.insert(id)
                {
                    promised += size;
                }
            }
        }
        (entitled, examined)
    }

    /// The table has filed these as entitled.
    pub(super) fn set_entitled(&mut self, entitled: JobSet) {
        (self.entitled, self.staleness) = (entitled, Staleness::Fresh);
    }
}
