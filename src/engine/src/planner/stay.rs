// SPDX-License-Identifier: LGPL-3.0-only

//! Where jobs end all the time, their room can reach a preemptor before its victims' does, and
//! those are then ended for nothing. So the victims that it may well replace are ended last.

use super::{Choice, Instance, PlanSnapshot, Preemptor, View};
use crate::model::time::Instant;
use crate::state::JobSet;

/// A stay's length, and how far ahead it counts on other jobs' ends, in usual cleanups. Longer
/// ones spare more jobs, but keep the room of the first victims idle.
const LENGTH: f64 = 0.4;
const HORIZON: f64 = 0.8;

/// Victims that are not to be ended yet.
#[derive(Debug, PartialEq)]
pub struct Stay {
    pub victims: JobSet,
    pub until: Instant,
}

impl Stay {
    /// When the stay of a plan that is due would end, unless it has. A plan has only one.
    pub fn ends(view: View, job: &Preemptor, plan: &PlanSnapshot) -> Option<Instant> {
        let Instance { settings, cluster, .. } = view.instance;
        let length = || {
            (cluster.turnover().cleanup() * LENGTH).min(settings.kill_after_in(&job.facts.queue))
        };
        let until = plan.stayed_until.unwrap_or_else(|| view.now + length());
        (until > view.now && !settings.dry_run).then_some(until)
    }

    /// The view must not count the choice.
    pub fn new(view: View, job: &Preemptor, choice: &Choice, until: Instant) -> Option<Self> {
        let (cluster, shape) = (&view.instance.cluster, job.request.shape);
        let horizon = cluster.turnover().cleanup() * HORIZON;
        let coming = cluster.turnover().cores_within(view.now, horizon, &job.nodes);
        let placed: f64 = choice.placement.iter().map(|it| f64::from(it.amount.cores)).sum();
        let mut room = view.room(job);
        let units = (coming * f64::from(shape.count()) / placed) as u64;
        room.problem.need -= units.min(shape.count().into());
        let first = JobSet::from_iter(view.refit(job, room, &choice.victims)?.victims);
        let running = cluster.jobs.running_among(&choice.victims).map(|it| it.0);
        let victims = JobSet::from_iter(running.filter(|id| !first.contains(id)));
        (units > 0 && !victims.is_empty()).then_some(Self { victims, until })
    }
}
