// SPDX-License-Identifier: LGPL-3.0-only

//! Which normal jobs must be held: the rivals of a job that others were ended for, and the jobs
//! that would delay a reservation or a claim which the scheduler does not know of.

use crate::model::job_id::JobId;
use crate::model::request::Shape;
use crate::model::resources::{self, Amount};
use crate::model::time::Instant;
use crate::planner::{Claim, Instance, Protection, Reservation};
use crate::scheduler::List;
use crate::state::{Association, Job, JobMap, JobSet, NodeSet, Place, Revision, Stage};
use fixedbitset::FixedBitSet;

/// What one job needs while its victims leave.
#[derive(Debug)]
struct Guard {
    reservation: Reservation,
    /// The nodes set aside for it, and those that it may be left in exchange.
    nodes: FixedBitSet,
    /// Jobs behind it in its list could slip in.
    is_leaky: bool,
    /// Whose accounting limits it waits on.
    allowance: Option<Association>,
}

#[derive(Debug, Default)]
pub struct Guards {
    /// In order of precedence.
    handovers: JobMap<Guard>,
    reservations: Vec<Reservation>,
    claims: Vec<Claim>,
    would_delay: JobMap<bool>,
    slack: (Amount, u32),
    roomless: JobSet,
    /// The table's, when the pass ended.
    revision: Revision,
    /// The first job that is held in each list, for each set of nodes.
    first_held: Vec<(List, Option<NodeSet>, Place)>,
}

impl Guards {
    pub fn new(instance: &Instance, protection: Protection) -> Self {
        let Protection {
            handovers,
            reservations,
            claims,
            would_delay,
            roomless,
            slack,
            hemmed_in,
            ..
        } = protection;
        let revision = instance.cluster.jobs.revision();
        let mut guards = Self {
            reservations,
            claims,
            would_delay,
            slack,
            roomless,
            revision,
            ..Self::default()
        };
        let set_aside: FixedBitSet =
            handovers.iter().flat_map(|it| resources::ranks(&it.choice.placement)).collect();
        let jobs = &instance.cluster.jobs;
        for handover in &handovers {
            let (preemptor, Some(job)) = (&handover.job, jobs.get(handover.job.id())) else {
                continue;
            };
            let has_gaps = instance.scheduler.backfills(&preemptor.list)
                && !handover.choice.is_freed_at_once(jobs);
            // A job that is held, by a limit or for an earlier kill, keeps nobody behind it.
            let is_absent = !job.is_pending()
                || hemmed_in.contains(&preemptor.id())
                || guards.is_rival(instance, job, Some(&preemptor.nodes));
            let mut reservation = Reservation::planned(preemptor, Instant::EPOCH);
            reservation.is_in_list = !is_absent;
            let guard = Guard {
                reservation,
                nodes: &set_aside & &*preemptor.nodes,
                is_leaky: has_gaps || is_absent,
                allowance: (job.stage == Stage::Depend).then(|| job.association()),
            };
            guards.handovers.insert(preemptor.id(), guard);
        }
        guards
    }

    /// A pass that was cut short knows nothing of the jobs behind the cut.
    pub fn hand_on_reservations(&mut self, to: &mut Protection) {
        to.reservations = std::mem::take(&mut self.reservations);
        to.claims = std::mem::take(&mut self.claims);
        to.would_delay = std::mem::take(&mut self.would_delay);
    }

    pub fn is_empty(&self) -> bool {
        self.handovers.is_empty() && self.reservations.is_empty() && self.claims.is_empty()
    }

    pub fn sees_through(&self, id: JobId) -> bool {
        self.handovers.contains_key(&id)
    }

    /// `nodes` are the job's, or None if it must be taken to want them all.
    pub fn holds(
        &self,
        instance: &Instance,
        now: Instant,
        job: &Job,
        nodes: Option<&NodeSet>,
    ) -> bool {
        let (id, list, nodes) = (job.facts.id, instance.list_of(job), nodes.map(|nodes| &**nodes));
        let would_delay = || match self.would_delay.get(&id) {
            Some(&judged) => judged,
            None => self.reservations.iter().any(|it| {
                it.place < job.place()
                    && it.is_outstayed_by(now, (&job.facts, job.precedence), &list, nodes)
                    && !has_first_pick(instance, it, job, nodes)
            }),
        };
        let is_passed =
            || self.claims.iter().any(|it| it.binds(now, &job.facts, job.place(), &list, nodes));
        let follows_held = || {
            (self.roomless.contains(&id) || job.revision > self.revision)
                && self.first_held.iter().any(|(theirs, their_nodes, place)| {
                    *theirs == list
                        && *place < job.place()
                        && place.is_listed_before(job.place())
                        && nodes.zip(their_nodes.as_ref()).is_none_or(|(a, b)| !a.is_disjoint(b))
                })
        };
        self.is_rival(instance, job, nodes)
            || (!self.sees_through(id) && (would_delay() || is_passed() || follows_held()))
    }

    /// Returns whether the jobs behind it must be judged again.
    pub fn note_held(&mut self, list: &List, nodes: &Option<NodeSet>, place: Place) -> bool {
        match self.first_held.iter_mut().find(|it| it.0 == *list && it.1 == *nodes) {
            Some((.., first)) if *first <= place => return false,
            Some((.., first)) => *first = place,
            None => self.first_held.push((list.clone(), nodes.clone(), place)),
        }
        true
    }

    /// Whether a job could take or block the room of one that has precedence.
    fn is_rival(&self, instance: &Instance, job: &Job, nodes: Option<&FixedBitSet>) -> bool {
        let (scheduler, list) = (&instance.scheduler, instance.list_of(job));
        let could_fit = job.facts.request.as_deref().ok().is_none_or(|request| {
            let (shape, (slack, open_nodes)) = (request.shape, self.slack);
            slack.covers(shape.each().times(shape.count()))
                && (matches!(shape, Shape::Slots { .. }) || shape.count() <= open_nodes)
        });
        let has_room_coming = self.sees_through(job.facts.id);
        let mut ahead = self.handovers.iter().take_while(|(id, _)| **id != job.facts.id);
        ahead.any(|(&id, Guard { reservation, nodes: guarded, is_leaky, allowance })| {
            // Its priority may have changed since the pass.
            let place = instance.cluster.jobs.get(id).map_or(reservation.place, Job::place);
            let competes = nodes.is_none_or(|nodes| !nodes.is_disjoint(guarded));
            let reserves_nodes = scheduler.backfills(&list) && scheduler.reserves_nodes();
            match reservation.list == list {
                _ if allowance.as_ref().is_some_and(|it| *it == job.association()) => true,
                // It would block the list, unless room is on its way to it too.
                true if job.place().is_listed_before(place) => {
                    competes || !(reserves_nodes || has_room_coming)
                }
                true => {
                    *is_leaky
                        && competes
                        && could_fit
                        && !has_first_pick(instance, reservation, job, nodes)
                }
                // In another list, even a job that does not fit can reserve the nodes.
                false => competes && (could_fit || reserves_nodes),
            }
        })
    }
}

fn has_first_pick(
    instance: &Instance,
    ahead: &Reservation,
    job: &Job,
    nodes: Option<&FixedBitSet>,
) -> bool {
    let request = job.facts.request.as_ref().ok();
    request.zip(nodes).is_some_and(|(request, nodes)| {
        ahead.has_first_pick_over(
            request.shape,
            &instance.list_of(job),
            nodes,
            &*instance.scheduler,
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planner::fixtures::*;
    use crate::planner::{Handover, Preemptor};
    use crate::survey::{Policy, Scheduler};

    /// Job 5 is to have both nodes. Job 4 is ahead of it, and jobs 6 and 7 are behind.
    fn held_under(policy: Policy) -> Vec<u64> {
        let mut instance = instance(2);
        let scheduler = Scheduler { policy, ..Scheduler::default() };
        instance.scheduler = crate::scheduler::model_of(&scheduler, &Default::default());
        for (id, nodes) in [(4, 1), (5, 2), (6, 1), (7, 2)] {
            submit(&mut instance.cluster, normal(id, nodes), 16);
        }
        let jobs = &instance.cluster.jobs;
        let job = Preemptor::new(&instance, &jobs[JobId(5)]).unwrap();
        let nodes = job.nodes.clone();
        let handovers = vec![Handover { job, choice: choice(&[1, 2], 0..2) }];
        let protection = Protection { handovers, slack: (NODE.times(2), 2), ..Default::default() };
        let guards = Guards::new(&instance, protection);
        (4..8)
            .filter(|&id| guards.holds(&instance, at(0.0), &jobs[JobId(id)], Some(&nodes)))
            .collect()
    }

    #[test]
    fn jobs_ahead_are_held_and_under_backfill_so_are_smaller_ones_behind() {
        assert_eq!([Policy::FirstCome, Policy::Backfill].map(held_under), [&[4][..], &[4, 6]]);
    }
}
