// SPDX-License-Identifier: LGPL-3.0-only

//! What would be free on each node, if some choices were carried out.

use super::{Choice, Instance};
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use crate::model::time::Instant;
use crate::state::{Cluster, JobMap, JobSet, Ledger, Revision, Stage};
use std::rc::Rc;

#[derive(Debug, Default)]
pub struct Availability {
    choices: JobMap<Rc<Choice>>,
    /// The running jobs on whose end those count.
    leaving: JobSet,
    /// By jobs that go on running, and by what should have come back and has not.
    occupied: Ledger,
    set_aside: Ledger,
    revision: Revision,
}

impl Availability {
    /// What is on its way back counts as free, but only for `plan-timeout`.
    pub fn new(
        instance: &Instance,
        now: Instant,
        choices: impl IntoIterator<Item = (JobId, Rc<Choice>)>,
    ) -> Self {
        let cluster = &instance.cluster;
        let (mut occupied, revision) = (cluster.ledger().clone(), cluster.jobs.revision());
        for (since, shares) in cluster.returning() {
            if since + instance.settings.plan_timeout() <= now {
                occupied.add(shares);
            }
        }
        let mut available = Self { occupied, revision, ..Self::default() };
        choices.into_iter().for_each(|(id, choice)| available.add(cluster, id, choice));
        available
    }

    /// Catches up with the jobs that have come and gone. It must precede any other use.
    pub fn refresh(&mut self, instance: &Instance, now: Instant) {
        if self.revision != instance.cluster.jobs.revision() {
            *self = Self::new(instance, now, std::mem::take(&mut self.choices));
        }
    }

    /// Counts a job's choice, in place of any earlier one, if the job still waits.
    pub fn add(&mut self, cluster: &Cluster, id: JobId, choice: Rc<Choice>) {
        self.remove(cluster, id);
        if cluster.jobs.get(id).is_none_or(|job| job.stage > Stage::Sched) {
            return;
        }
        for (id, job) in cluster.jobs.running_among(choice.leaving()) {
            if self.leaving.insert(id) {
                self.occupied.subtract(&job.shares);
            }
        }
        self.set_aside.add(&choice.placement);
        self.choices.insert(id, choice);
    }

    pub fn remove(&mut self, cluster: &Cluster, id: JobId) {
        let Some(choice) = self.choices.swap_remove(&id) else { return };
        self.set_aside.subtract(&choice.placement);
        for (id, job) in cluster.jobs.running_among(choice.leaving()) {
            if self.leaving.swap_remove(&id) {
                self.occupied.add(&job.shares);
            }
        }
    }

    #[inline]
    pub fn is_leaving(&self, id: JobId) -> bool {
        self.leaving.contains(&id)
    }

    /// What is free or on its way back, and set aside for nobody.
    #[inline]
    pub fn on(&self, cluster: &Cluster, rank: usize) -> Amount {
        self.unoccupied(cluster, rank) - self.set_aside.on(rank)
    }

    /// Likewise, whoever it is set aside for.
    #[inline]
    pub fn unoccupied(&self, cluster: &Cluster, rank: usize) -> Amount {
        cluster.nodes.capacity(rank) - self.occupied.on(rank)
    }

    pub fn has_choice(&self, id: JobId) -> bool {
        self.choices.contains_key(&id)
    }

    pub fn choices(&self) -> impl Iterator<Item = (JobId, &Choice)> {
        self.choices.iter().map(|(&id, choice)| (id, &**choice))
    }

    pub fn set_aside_on(&self, rank: usize) -> Amount {
        self.set_aside.on(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planner::fixtures::*;

    #[test]
    fn a_victim_is_counted_once_whether_or_not_it_has_stopped() {
        let mut instance = instance(2);
        run(&mut instance.cluster, standby(1, 2), 0..2);
        submit(&mut instance.cluster, normal(2, 1), 16);
        let mut available = Availability::new(&instance, at(0.0), [(JobId(2), choice(&[1], 0..1))]);
        for _ in 0..2 {
            assert_eq!(
                [0, 1].map(|rank| available.on(&instance.cluster, rank)),
                [Amount::ZERO, NODE]
            );
            instance.cluster.stop(at(0.0), JobId(1), None);
            available.refresh(&instance, at(0.0));
        }
    }

    #[test]
    fn what_is_in_cleanup_is_free_until_it_is_overdue() {
        let mut instance = instance(1);
        run(&mut instance.cluster, normal(1, 1), 0..1);
        instance.cluster.stop(at(0.0), JobId(1), None);
        let free = |now| Availability::new(&instance, at(now), []).on(&instance.cluster, 0);
        assert_eq!([599.0, 600.0].map(free), [NODE, Amount::ZERO]);
    }
}
