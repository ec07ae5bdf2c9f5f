// SPDX-License-Identifier: LGPL-3.0-only

//! Operators' orders to preempt a job, and when each is next due. What a job has been told is in
//! [`Victims`], as for a plan, so no job is warned twice. A time limit that was cut is kept as an
//! order too, in a table of its own that no operator changes.

use super::journal::Journal;
use super::victims::Victims;
use crate::action::Action;
use crate::job::{Eviction, Warning};
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::Instance;
use crate::policy::timing::{self, BEFORE_CUT_LIMIT, PROLOG_RECHECK, WARNING_DELAY};
use crate::reason::Refusal;
use crate::record::Event;
use crate::state::JobMap;
use std::collections::BTreeSet;

#[derive(Debug)]
struct Order {
    eviction: Eviction,
    /// Its job's grace has begun, so its deadline is fixed.
    is_told: bool,
    due: Instant,
}

#[derive(Debug, Default)]
pub struct Orders {
    orders: JobMap<Order>,
    by_time: BTreeSet<(Instant, JobId)>,
    /// The plugin is paused or in a dry run. The orders stand, and none is carried out.
    are_suspended: bool,
    /// They stand for time limits, so nothing can put them off.
    are_limits: bool,
}

/// The order as it would be carried out: by its deadline, or as soon after as the grace allows.
pub fn judge(
    instance: &Instance,
    now: Instant,
    victims: &Victims,
    (id, wanted): (JobId, Eviction),
) -> Result<Eviction, Refusal> {
    let jobs = &instance.cluster.jobs;
    let job = jobs.running(id).ok_or(Refusal::NotRunning)?;
    if jobs[id].facts.class.is_infinite() {
        return Err(Refusal::NotPreemptible);
    }
    let grace_ends = victims.deadline(id).unwrap_or(now + timing::grace(&instance.settings, job));
    let deadline = Instant::from_seconds(wanted.deadline).max(grace_ends).max(now);
    match job.promise_ends_after(now) {
        until if wanted.force || until <= deadline => {
            Ok(Eviction { deadline: deadline.seconds(), ..wanted })
        }
        until if until == jobs[id].protected_until => {
            Err(Refusal::Protected { until: until.finite_seconds() })
        }
        until => Err(Refusal::Promised { until: until.seconds() }),
    }
}

impl Orders {
    pub fn of_limits() -> Self {
        Self { are_limits: true, ..Self::default() }
    }

    pub fn get(&self, id: JobId) -> Option<Eviction> {
        self.orders.get(&id).map(|order| order.eviction.clone())
    }

    pub fn jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.orders.keys().copied()
    }

    pub fn is_told(&self, id: JobId) -> bool {
        self.orders.get(&id).is_some_and(|order| order.is_told)
    }

    pub fn due(&self) -> Instant {
        self.by_time.first().filter(|_| !self.are_suspended).map_or(Instant::NEVER, |first| first.0)
    }

    /// In place of any earlier order for the job.
    pub fn add(&mut self, instance: &Instance, id: JobId, eviction: Eviction) {
        let Some(job) = instance.cluster.jobs.running(id) else { return };
        let due = Instant::from_seconds(eviction.deadline) - timing::grace(&instance.settings, job);
        self.set(id, Order { eviction, is_told: false, due });
    }

    /// A job that has been warned is reprieved, and has its whole grace again when the orders go on.
    pub fn set_suspended(
        &mut self,
        (instance, now): (&Instance, Instant),
        are_suspended: bool,
        victims: &mut Victims,
        journal: &mut Journal,
    ) {
        self.are_suspended = are_suspended;
        for id in Vec::from_iter(self.jobs().filter(|&id| are_suspended && !victims.is_ended(id))) {
            if victims.notice(id).is_some_and(|notice| notice.is_by_order(id)) {
                victims.spare(now, id, journal);
            }
            self.remove(id).into_iter().for_each(|eviction| self.add(instance, id, eviction));
        }
    }

    /// A job that has been ended is past saving. One that a plan needs stays warned.
    pub fn withdraw(
        &mut self,
        now: Instant,
        id: JobId,
        victims: &mut Victims,
        journal: &mut Journal,
    ) {
        if victims.is_ended(id) || self.remove(id).is_none() {
            return;
        }
        journal.record(now, Event::OrderWithdrawn { job: id });
        if victims.notice(id).is_some_and(|notice| notice.is_by_order(id)) {
            victims.spare(now, id, journal);
        }
    }

    pub fn next_step(
        &mut self,
        instance: &Instance,
        now: Instant,
        victims: &mut Victims,
    ) -> Option<Action> {
        let &(due, id) = self.by_time.first().filter(|_| self.due() <= now)?;
        let (mut order, job) = (self.take(id)?, instance.cluster.jobs.running(id)?);
        let grace = timing::grace(&instance.settings, job);
        let promise_ends = if order.eviction.force { Instant::EPOCH } else { job.promise_ends() };
        let latest = if self.are_limits { job.expires - BEFORE_CUT_LIMIT } else { Instant::NEVER };
        let earliest = Instant::from_seconds(order.eviction.deadline).max(promise_ends).min(latest);
        let warning = |deadline: Instant| Warning {
            waiter: id,
            decided: now.seconds(),
            deadline: deadline.seconds(),
        };
        let mut action = Action::Yield;
        // A plan whose kill failed has taken the warning back.
        order.is_told &= victims.notice(id).is_some();
        // A plan's kill may yet fail, and no event tells when a prolog will end.
        if victims.is_ended(id) || job.is_in_prolog {
            order.due = now + PROLOG_RECHECK;
            order.eviction.deadline = order.eviction.deadline.max((order.due + grace).seconds());
        } else if let Some(deadline) = victims.deadline(id).filter(|_| !order.is_told) {
            (order.is_told, order.due) = (true, earliest.max(deadline).min(latest));
        } else if !order.is_told && grace > Duration::ZERO {
            let from = if now.since(due) > WARNING_DELAY { now } else { due };
            (order.is_told, order.due) = (true, earliest.max(from + grace).min(latest));
            order.eviction.deadline = order.due.seconds();
            action = victims.warn(instance, id, warning(order.due));
        } else if earliest > now {
            order.due = earliest;
        } else {
            (order.is_told, order.due) = (true, Instant::NEVER);
            action = victims.end(id, warning(now));
        }
        self.set(id, order);
        Some(action)
    }

    /// Has each job warned anew whose warning was taken back for another cause.
    pub fn warn_again(&mut self, now: Instant, victims: &Victims) {
        let is_reprieved = |&id: &JobId| self.is_told(id) && victims.notice(id).is_none();
        for id in Vec::from_iter(self.jobs().filter(is_reprieved)) {
            self.take(id).into_iter().for_each(|order| self.set(id, Order { due: now, ..order }));
        }
    }

    pub fn remove(&mut self, id: JobId) -> Option<Eviction> {
        self.take(id).map(|order| order.eviction)
    }

    fn set(&mut self, id: JobId, order: Order) {
        self.take(id);
        self.by_time.insert((order.due, id));
        self.orders.insert(id, order);
    }

    fn take(&mut self, id: JobId) -> Option<Order> {
        let order = self.orders.swap_remove(&id)?;
        self.by_time.remove(&(order.due, id));
        Some(order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::JobFacts;
    use crate::planner::fixtures::*;

    const JOB: JobId = JobId(1);

    fn with_promise(class: f64) -> Instance {
        let mut instance = instance(1);
        instance.settings.grace = 10.0;
        run(&mut instance.cluster, JobFacts { class, ..normal(1, 1) }, 0..1);
        instance
    }

    fn by(deadline: f64, force: bool) -> Eviction {
        Eviction { deadline, force, ..Eviction::default() }
    }

    #[test]
    fn only_force_breaks_a_promise_and_nothing_ends_a_job_that_has_none() {
        let deadline = |class, wanted| {
            let ruling = judge(&with_promise(class), at(5.0), &Victims::default(), (JOB, wanted));
            ruling.map(|it| it.deadline)
        };
        assert_eq!(deadline(60.0, by(0.0, false)), Err(Refusal::Promised { until: 60.0 }));
        assert_eq!(deadline(60.0, by(90.0, false)), Ok(90.0));
        assert_eq!(deadline(60.0, by(0.0, true)), Ok(15.0));
        assert_eq!(deadline(f64::INFINITY, by(0.0, true)), Err(Refusal::NotPreemptible));
    }

    #[test]
    fn a_job_is_warned_as_late_as_can_be_and_a_late_warning_keeps_its_grace() {
        for (warned, ended) in [(90.0, 100.0), (95.0, 105.0)] {
            let (instance, mut orders) = (with_promise(0.0), Orders::default());
            let mut victims = Victims::default();
            orders.add(&instance, JOB, by(100.0, false));
            assert_eq!(orders.due(), at(90.0));
            let step = orders.next_step(&instance, at(warned), &mut victims);
            assert!(matches!(step, Some(Action::Warn { .. })));
            assert_eq!(orders.due(), at(ended));
            let step = orders.next_step(&instance, at(ended), &mut victims);
            assert!(matches!(step, Some(Action::End { .. })));
        }
    }
}
