// SPDX-License-Identifier: LGPL-3.0-only

//! The pending jobs, in the orders in which they are needed.

use super::{Job, Place};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

#[derive(Debug, Default)]
pub struct Pending {
    normal: BTreeSet<Place>,
    /// By queue.
    backlog: BTreeMap<Arc<str>, BTreeSet<Place>>,
    by_wait: BTreeSet<(Instant, JobId)>,
    /// The normal jobs again, by queue.
    queues: BTreeMap<Arc<str>, BTreeSet<Place>>,
}

impl Pending {
    /// Jobs that no standby job may pass, in order. An expedited standby job is one.
    pub fn normal(&self) -> &BTreeSet<Place> {
        &self.normal
    }

    pub fn normal_after(&self, place: Option<Place>) -> impl Iterator<Item = Place> + '_ {
        let after = place.map_or(Bound::Unbounded, Bound::Excluded);
        self.normal.range((after, Bound::Unbounded)).copied()
    }

    /// The standby jobs, a queue at a time and each in order.
    pub fn backlog(&self) -> impl Iterator<Item = &Place> {
        self.backlog.values().flatten()
    }

    /// A queue's standby jobs, or its normal ones.
    pub fn in_queue_after(
        &self,
        queue: &str,
        is_standby: bool,
        last: Option<Place>,
    ) -> impl Iterator<Item = Place> + use<'_> {
        let after = last.map_or(Bound::Unbounded, Bound::Excluded);
        let places = match is_standby {
            true => self.backlog.get(queue),
            false => self.queues.get(queue),
        };
        places.map(|it| it.range((after, Bound::Unbounded))).unwrap_or_default().copied()
    }

    /// Whether a normal job of this level waits in a queue.
    pub fn has_level(&self, queue: &str, level: i64) -> bool {
        let first = self.queues.get(queue).and_then(|it| it.range(Place::head_of(level)..).next());
        first.is_some_and(|place| place.level() == level)
    }

    pub fn backlog_queues(&self) -> impl Iterator<Item = &Arc<str>> {
        self.backlog.keys()
    }

    /// The queues that have normal jobs, sorted.
    pub fn queues(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.queues.keys()
    }

    /// The first time, from `time` on, at which a job that is not standby began to wait.
    pub fn first_wait_from(&self, time: Instant) -> Option<Instant> {
        self.by_wait.range((time, JobId(0))..).next().map(|first| first.0)
    }

    pub fn first_wait(&self) -> Option<Instant> {
        self.by_wait.first().map(|first| first.0)
    }

    /// Lists or unlists a job according to its fields, which must not change in between.
    pub(super) fn set_listed(&mut self, job: &Job, listed: bool) {
        fn set<T: Ord>(set: &mut BTreeSet<T>, key: T, listed: bool) {
            let changed = if listed { set.insert(key) } else { set.remove(&key) };
            assert!(changed, "a pending job was listed or unlisted twice");
        }
        let Some(since) = job.since.filter(|_| job.is_pending()) else { return };
        if job.is_in_backlog() {
            let backlog = self.backlog.entry(job.facts.queue.clone()).or_default();
            set(backlog, job.place(), listed);
            if backlog.is_empty() {
                self.backlog.remove(&job.facts.queue);
            }
            return;
        }
        set(&mut self.normal, job.place(), listed);
        if !job.is_standby() {
            set(&mut self.by_wait, (since, job.facts.id), listed);
        }
        let queue = self.queues.entry(job.facts.queue.clone()).or_default();
        set(queue, job.place(), listed);
        if queue.is_empty() {
            self.queues.remove(&job.facts.queue);
        }
    }
}

/// Counts one more or one less under a key, and keeps no key with none.
pub(super) fn count<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K, is_more: bool) {
    if is_more {
        return *counts.entry(key).or_default() += 1;
    }
    let count = counts.get_mut(&key).expect("a job was counted out twice");
    *count -= 1;
    if *count == 0 {
        counts.remove(&key);
    }
}
