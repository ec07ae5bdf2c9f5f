// SPDX-License-Identifier: LGPL-3.0-only

//! A running job.

use super::{Job, Ranking, Stage};
use crate::job::Allocation;
use crate::model::bank::{self, Kin};
use crate::model::class::{Precedence, Promise};
use crate::model::resources::{self, Amount, NodeAmount};
use crate::model::time::{Duration, Instant};
use std::sync::Arc;

/// Most jobs are on one node.
pub type NodeAmounts = smallvec::SmallVec<[NodeAmount; 1]>;

/// What a sweep over all running jobs reads is copied here, to lie together in memory.
#[derive(Debug)]
pub struct Running {
    pub precedence: Precedence,
    promise: Promise,
    protected_until: Instant,
    pub preemptions: u32,
    pub allocated: Instant,
    /// Its promise and its work count from here. In its prolog, this is its allocation.
    pub started: Instant,
    pub is_in_prolog: bool,
    /// When it started or last saved its state.
    pub saved: Instant,
    pub expires: Instant,
    /// The most grace that it wants.
    pub grace: Duration,
    /// Its queue's or its signal's, in place of the instance's.
    pub special_grace: Option<Duration>,
    pub size: Amount,
    pub priority: u32,
    pub user: u32,
    pub default_repo: bool,
    pub kin: Kin,
    pub queue: Arc<str>,
    pub shares: NodeAmounts,
}

impl Running {
    pub(super) fn new(now: Instant, job: &Job, ranking: &Ranking, allocation: Allocation) -> Self {
        let facts = &job.facts;
        Self {
            precedence: job.precedence,
            promise: facts.promise(),
            protected_until: job.protected_until,
            preemptions: job.preemptions,
            special_grace: ranking.special_grace(facts),
            allocated: now,
            started: now,
            is_in_prolog: false,
            saved: now,
            expires: allocation.expires(),
            grace: Duration::or_forever(facts.wishes.grace),
            size: resources::total(&allocation.shares),
            priority: if job.stage == Stage::Sched { job.priority } else { allocation.priority },
            user: facts.user,
            default_repo: bank::is_default_repo(&facts.bank),
            kin: Kin::of(&facts.bank),
            queue: facts.queue.clone(),
            shares: NodeAmounts::from_slice(&allocation.shares),
        }
    }

    pub(super) fn update(&mut self, job: &Job, ranking: &Ranking) {
        let facts = &job.facts;
        (self.precedence, self.promise) = (job.precedence, facts.promise());
        (self.protected_until, self.preemptions) = (job.protected_until, job.preemptions);
        self.special_grace = ranking.special_grace(facts);
        (self.queue, self.kin) = (facts.queue.clone(), Kin::of(&facts.bank));
    }

    #[inline]
    pub fn promise_ends(&self) -> Instant {
        self.promise.ends(self.started).max(self.protected_until)
    }

    /// The same, if a prolog that is not over were to end now.
    #[inline]
    pub fn promise_ends_after(&self, now: Instant) -> Instant {
        self.promise
            .ends(if self.is_in_prolog { now } else { self.started })
            .max(self.protected_until)
    }

    pub fn checkpoint(&self) -> Option<Instant> {
        (self.saved > self.started).then_some(self.saved)
    }

    pub fn ranks(&self) -> impl Iterator<Item = usize> + '_ {
        resources::ranks(&self.shares)
    }
}
