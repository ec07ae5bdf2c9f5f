// SPDX-License-Identifier: LGPL-3.0-only

//! No hold stops an expedited job, so nothing is ended for a job that one could keep waiting.

use super::{Choice, Preemptor, View};
use crate::model::job_id::JobId;

/// An operator expedites few.
const MOST_LOOKED_AT: usize = 32;

/// One that could block a job with this choice of victims, or reserve its nodes. The view must not
/// count the choice.
pub fn rival(view: View, job: &Preemptor, choice: &Choice) -> Option<JobId> {
    let (cluster, scheduler) = (&view.instance.cluster, &view.instance.scheduler);
    cluster.jobs.running_among(&choice.victims).next()?;
    let is_expedited = cluster.jobs.get(job.id()).is_some_and(|it| it.expedited);
    let is_rival = |other: &Preemptor| match other.list == job.list {
        true => other.place < job.place,
        // Between two of them, Fluxion goes by the names of their lists.
        false => {
            scheduler.backfills(&other.list)
                && !other.nodes.is_disjoint(&job.nodes)
                && (!is_expedited
                    || (other.list < job.list && !view.fits_without(other, &choice.victims)))
        }
    };
    let pending = cluster.jobs.pending().normal().iter().map(|place| &cluster.jobs[place.job]);
    let expedited = pending.take(MOST_LOOKED_AT).take_while(|it| it.expedited);
    let started = expedited.filter(|it| !cluster.survey().stopped_queues.contains(&it.facts.queue));
    started.filter_map(|it| Preemptor::new(view.instance, it).ok()).find(is_rival).map(|it| it.id())
}
