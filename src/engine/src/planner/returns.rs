// SPDX-License-Identifier: LGPL-3.0-only

//! When a job would fit, and where, if what is in its way came back at known times.

use super::room::{Posed, choice_of};
use super::{Preemptor, View};
use crate::claims::{Claim, Room};
use crate::model::class::{Precedence, Promise};
use crate::model::job_id::JobId;
use crate::model::resources::{Amount, NodeAmount};
use crate::model::time::{Duration, Instant};
use crate::search::{self, Fit, Part};
use crate::state::{Job, Running};
use smallvec::SmallVec;

/// Later than any time limit. Jobs that have none are taken to end after it, oldest first, so that
/// a job which waits for them claims the same nodes from one pass to the next.
const SOME_DAY: f64 = 1e12;

/// In a list of parts.
type Places = SmallVec<[u32; 4]>;

pub struct Returns {
    posed: Posed,
    parts: Vec<(f64, Part)>,
    /// For a job that takes whole nodes, all that a site gets back is one part, at its last time.
    by_site: bool,
    now: Instant,
    /// Of the job, if it may preempt.
    precedence: Option<Precedence>,
}

impl Returns {
    pub fn new(view: View, job: &Preemptor) -> Self {
        let posed = view.pose(job);
        let by_site = view.instance.scheduler.takes_whole_nodes(job.request.shape)
            && job.excess.iter().all(|&excess| excess == 0);
        let sites = 0..if by_site { posed.problem.sites.len() as u32 } else { 0 };
        let parts = sites.map(|site| (f64::NEG_INFINITY, Part { site, amount: Amount::ZERO }));
        Self { parts: parts.collect(), posed, by_site, now: view.now, precedence: None }
    }

    /// A running job leaves at this time, which may be never.
    #[inline]
    pub fn add(&mut self, view: View, job: &Preemptor, running: (JobId, &Running), time: Instant) {
        let time = time.finite_seconds().unwrap_or(SOME_DAY + running.1.started.seconds());
        let parts = self.posed.layout.parts_in(view, job, running);
        Self::extend(&mut self.parts, self.by_site, time, parts);
    }

    /// The jobs that room is set aside for come and go too. With a `precedence`, those that it may
    /// displace go at the end of their promises.
    pub fn add_planned(&mut self, view: View, precedence: Option<Precedence>) {
        self.precedence = precedence;
        for (id, choice) in view.available.choices() {
            let Job { facts, precedence, .. } = &view.instance.cluster.jobs[id];
            let time = self.leaves(view.now, *precedence, facts.promise(), facts.time_limit());
            let parts = self.posed.layout.parts_of(&choice.placement);
            Self::extend(&mut self.parts, self.by_site, time, parts);
        }
    }

    /// An expedited standby job has no plan that could time out, so nothing counts on displacing it.
    fn leaves(&self, starts: Instant, job: Precedence, promise: Promise, limit: Duration) -> f64 {
        let is_displaced =
            self.precedence.is_some_and(|it| it.may_displace(job)) && !job.is_standby();
        let stay = if is_displaced { limit.min(promise.length()) } else { limit };
        (starts + stay).finite_seconds().unwrap_or(2.0 * SOME_DAY)
    }

    #[inline]
    fn extend(
        all: &mut Vec<(f64, Part)>,
        by_site: bool,
        time: f64,
        new: impl Iterator<Item = Part>,
    ) {
        for part in new {
            match all.get_mut(part.site as usize).filter(|_| by_site) {
                Some((last, sum)) => {
                    (*last, sum.amount) = (last.max(time), sum.amount + part.amount)
                }
                None => all.push((time, part)),
            }
        }
    }

    /// None if it needs a node that is down, or a job that never leaves.
    pub fn time_to_fit(self) -> Option<Instant> {
        let time = search::time_to_fit(&self.posed.problem, self.parts)?;
        (time < SOME_DAY).then(|| Instant::from_seconds(time).max(self.now))
    }

    /// The room that is free soonest, and from when, for a job that runs for `limit`. It starts no
    /// sooner than `earliest`, and delays none of the claims `ahead`. None if it needs a node that is down.
    pub fn soonest<'a>(
        mut self,
        earliest: Instant,
        limit: Duration,
        ahead: impl Iterator<Item = &'a Claim>,
    ) -> Option<(Instant, Room)> {
        let mut ahead = Vec::from_iter(ahead.filter(|claim| claim.from < Instant::NEVER));
        let (mut from, mut on_sites) = (earliest, None);
        loop {
            for claim in ahead.extract_if(.., |claim| claim.from < from + limit) {
                let on_sites = on_sites.get_or_insert_with(|| self.parts_by_site());
                self.yield_to(claim, on_sites);
            }
            let fits = search::time_to_fit(&self.posed.problem, self.parts.clone())?;
            from = from.max(Instant::from_seconds(fits));
            if ahead.iter().all(|claim| claim.from >= from + limit) {
                let is_known = from.seconds() < SOME_DAY;
                let room = self.room(fits, if is_known { from.seconds() } else { fits });
                return Some((if is_known { from } else { Instant::NEVER }, room));
            }
        }
    }

    /// For each site, the places of its parts.
    fn parts_by_site(&self) -> Vec<Places> {
        let mut on_sites = Vec::from_iter(self.posed.problem.sites.iter().map(|_| Places::new()));
        for (at, (_, part)) in (0..).zip(&self.parts) {
            on_sites[part.site as usize].push(at);
        }
        on_sites
    }

    /// A claim's room is what is free soonest on its nodes. That comes back only when its owner has run.
    fn yield_to(&mut self, Claim { owner, room, from, .. }: &Claim, on_sites: &mut [Places]) {
        let needed: &[NodeAmount] = room.as_ref().map_or(&[], |room| &room.needed);
        let leaves = self.leaves(*from, owner.precedence, owner.promise, owner.time_limit);
        for Part { site, amount: needed } in self.posed.layout.parts_of(needed) {
            let (places, parts) = (&mut on_sites[site as usize], &mut self.parts);
            let mut owed = needed;
            let mut pay = |source: &mut Amount| {
                let amount = source.min(owed);
                (owed, *source) = (owed - amount, *source - amount);
            };
            pay(&mut self.posed.problem.sites[site as usize].free);
            places.sort_by(|&a, &b| parts[a as usize].0.total_cmp(&parts[b as usize].0));
            places.iter().for_each(|&at| pay(&mut parts[at as usize].1.amount));
            let returned = (leaves, Part { site, amount: needed - owed });
            match places.iter().find(|&&at| parts[at as usize].1.amount == Amount::ZERO) {
                Some(&at) => parts[at as usize] = returned,
                None => {
                    places.push(parts.len() as u32);
                    parts.push(returned);
                }
            }
        }
    }

    /// What has come back when the job first `fits`, in a pool of all that is back by `from`.
    fn room(self, fits: f64, from: f64) -> Room {
        let (mut problem, mut later) = (self.posed.problem, Vec::new());
        for (time, part) in self.parts {
            if time < fits {
                problem.sites[part.site as usize].free += part.amount;
            } else if time <= from {
                later.push((time, part));
            }
        }
        let mut missing = problem.shortfall();
        let (last, later): (Vec<_>, Vec<_>) = later.into_iter().partition(|it| it.0 == fits);
        let mut parts = last.into_iter().chain(later).map(|it| it.1);
        while missing > 0
            && let Some(part) = parts.next()
        {
            let site = &mut problem.sites[part.site as usize];
            missing =
                missing.saturating_sub(site.units(site.free + part.amount) - site.units(site.free));
            site.free += part.amount;
        }
        let needed = choice_of(&Fit::new(&problem)).placement;
        parts.for_each(|part| problem.sites[part.site as usize].free += part.amount);
        Room::new(needed, problem.sites, problem.need)
    }
}
