// SPDX-License-Identifier: LGPL-3.0-only

//! When a served job's victims may be ended, given the jobs that were served before it.
//!
//! From its first kill a job goes ahead of all but those that were killed for earlier, and the
//! scheduler places each where it likes. So none may depend on where another lands.

use super::{Choice, Preemptor, View};
use crate::model::request::Shape;
use crate::model::resources::Amount;
use fixedbitset::FixedBitSet;
use std::cell::LazyCell;

/// The jobs served so far that make one request in one list, and are at one stage.
struct Kind {
    job: Preemptor,
    has_kills: bool,
    /// The resources of them all are on their way.
    under_way: bool,
    /// The nodes of the jobs whose ends they wait for, which later plans may count on too.
    yet_to_free: FixedBitSet,
}

/// Whether `second` is as well off wherever on the `open` nodes the scheduler places `first`.
fn interchangeable(view: View, first: &Preemptor, second: &Preemptor, open: &FixedBitSet) -> bool {
    let whole = |shape| view.instance.scheduler.takes_whole_nodes(shape);
    let (a, b) = (first.request.shape, second.request.shape);
    let alike = match (a, b) {
        _ if a == b && a.count() == 1 => true,
        (Shape::Nodes { .. }, Shape::Nodes { .. }) if whole(a) => {
            whole(b) && (second.uniform || a.each().covers(b.each()))
        }
        // It may take a large node where a small one was planned.
        _ if whole(a) && !second.uniform => false,
        (Shape::Slots { .. }, Shape::Slots { .. }) if a.each() == b.each() => true,
        (_, Shape::Slots { each, .. }) => each == Amount::new(1, 0),
        _ => false,
    };
    alike
        && !first.request.elastic
        && (&*first.contender.nodes & open).is_subset(&second.contender.nodes)
}

#[derive(Default)]
pub struct Sequence(Vec<Kind>);

impl Sequence {
    pub fn kinds(&self) -> usize {
        self.0.len()
    }

    /// Whether the job's victims could be ended now. The view must count them as gone.
    pub fn is_next(&self, view: View, job: &Preemptor) -> bool {
        if self.0.is_empty() {
            return true;
        } else if self.only_waits_for_its_turn(view, job) {
            return false;
        }
        let (cluster, scheduler) = (&view.instance.cluster, &view.instance.scheduler);
        let mut open = FixedBitSet::with_capacity(cluster.nodes.len());
        open.extend(
            cluster
                .nodes
                .usable()
                .filter(|&rank| view.available.unoccupied(cluster, rank) != Amount::ZERO),
        );
        let own = &*job.contender.nodes & &open;
        let in_order = !scheduler.backfills(&job.list) || !scheduler.reserves_nodes();
        self.0.iter().all(|Kind { job: earlier, has_kills, under_way, yet_to_free }| {
            // Its guard would hold this job for as long as it takes.
            if *has_kills
                && !under_way
                && !earlier.contender.nodes.is_disjoint(&job.contender.nodes)
            {
                return false;
            } else if earlier.contender.nodes.is_disjoint(&own) {
                // Once it had victims it would not be held, and that job would wait for them too.
                let would_block = *has_kills && job.place.is_listed_before(earlier.place);
                return ((*under_way && !would_block) || !in_order || earlier.list != job.list)
                    && yet_to_free.is_disjoint(&own);
            }
            let (first, second) = if *has_kills { (earlier, job) } else { (job, earlier) };
            *under_way && interchangeable(view, first, second, &open)
        })
    }

    /// Whether a job has idle room, and only waits its turn. A kill would have the one ahead of it
    /// held, and then a whole first-come list could start on the room that this has gathered.
    fn only_waits_for_its_turn(&self, view: View, job: &Preemptor) -> bool {
        let busy = LazyCell::new(|| view.instance.cluster.busy());
        let is_first_come = !view.instance.scheduler.backfills(&job.list);
        let is_ahead = |other: &Preemptor| {
            (is_first_come && other.list == job.list)
                || (!other.nodes.is_disjoint(&job.nodes) && view.fits_beside(other, &busy))
        };
        let mut earlier = self.0.iter().filter(|it| !it.has_kills).peekable();
        earlier.peek().is_some()
            && view.fits_beside(job, &busy)
            && earlier.any(|it| is_ahead(&it.job))
    }

    pub fn push(
        &mut self,
        view: View,
        job: &Preemptor,
        choice: &Choice,
        has_kills: bool,
        under_way: bool,
    ) {
        let same = |kind: &Kind| {
            (&kind.job.request, &kind.job.list, &kind.job.nodes, kind.has_kills)
                == (&job.request, &job.list, &job.nodes, has_kills)
        };
        let at = self.0.iter().position(same).unwrap_or_else(|| {
            self.0.push(Kind {
                job: job.clone(),
                has_kills,
                under_way,
                yet_to_free: FixedBitSet::new(),
            });
            self.0.len() - 1
        });
        let kind = &mut self.0[at];
        kind.under_way &= under_way;
        if !under_way {
            let running = view.instance.cluster.jobs.running_among(choice.leaving());
            kind.yet_to_free.extend(running.flat_map(|(_, job)| job.ranks()));
        }
    }
}
