// SPDX-License-Identifier: LGPL-3.0-only

//! When a job would fit, if what is in its way came back at known times.

use super::room::Room;
use super::{Preemptor, View};
use crate::model::class::Precedence;
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use crate::model::time::Instant;
use crate::search::{self, Part};
use crate::state::{Job, Running};

pub struct Returns {
    room: Room,
    parts: Vec<(f64, Part)>,
    /// For a job that takes whole nodes, all that a site gets back is one part, at its last time.
    by_site: bool,
    now: Instant,
}

impl Returns {
    pub fn new(view: View, job: &Preemptor) -> Self {
        let room = view.room(job);
        let by_site = view.instance.scheduler.takes_whole_nodes(job.request.shape)
            && job.excess.iter().all(|&excess| excess == 0);
        let sites = 0..if by_site { room.problem.sites.len() as u32 } else { 0 };
        let parts = sites.map(|site| (f64::NEG_INFINITY, Part { site, amount: Amount::ZERO }));
        Self { parts: parts.collect(), room, by_site, now: view.now }
    }

    /// A running job leaves at this time, which may be never.
    #[inline]
    pub fn add(&mut self, view: View, job: &Preemptor, running: (JobId, &Running), time: Instant) {
        let parts = self.room.layout.parts_in(view, job, running);
        Self::extend(&mut self.parts, self.by_site, time, parts);
    }

    /// The jobs that room is set aside for come and go too, at the end of their promises if
    /// a job of this `rank` may displace them. An expedited standby job has no plan that could time
    /// out, so nothing is held on the strength of its start.
    pub fn add_planned(&mut self, view: View, rank: Option<Precedence>) {
        for (id, choice) in view.available.choices() {
            let Job { facts, precedence: own, .. } = &view.instance.cluster.jobs[id];
            let promise_ends = if rank.is_some_and(|it| it.may_displace(*own)) && !own.is_standby()
            {
                facts.promise().ends(view.now)
            } else {
                Instant::NEVER
            };
            let time = promise_ends.min(view.now + facts.time_limit());
            let parts = self.room.layout.parts_of(&choice.placement);
            Self::extend(&mut self.parts, self.by_site, time, parts);
        }
    }

    #[inline]
    fn extend(
        all: &mut Vec<(f64, Part)>,
        by_site: bool,
        time: Instant,
        new: impl Iterator<Item = Part>,
    ) {
        let Some(time) = time.finite_seconds() else { return };
        new.for_each(|part| match all.get_mut(part.site as usize).filter(|_| by_site) {
            Some((last, sum)) => (*last, sum.amount) = (last.max(time), sum.amount + part.amount),
            None => all.push((time, part)),
        });
    }

    pub fn time_to_fit(self) -> Option<Instant> {
        let time = search::time_to_fit(&self.room.problem, self.parts)?;
        Some(Instant::from_seconds(time).max(self.now))
    }

    /// The same, and how many nodes the job could then spare.
    pub fn outlook(self) -> Option<(Instant, u64)> {
        let problem = self.room.problem;
        let time = search::time_to_fit(&problem, self.parts.clone())?.max(self.now.seconds());
        let mut sites = problem.sites;
        for (_, part) in self.parts.into_iter().filter(|it| it.0 <= time) {
            sites[part.site as usize].free += part.amount;
        }
        let units = || sites.iter().map(|site| site.units(site.free));
        let spare = (units().sum::<u64>() - problem.need) / units().max()?.max(1);
        Some((Instant::from_seconds(time), spare))
    }
}
