// SPDX-License-Identifier: LGPL-3.0-only

//! When a served job's victims may be ended, given the jobs that were served before it.
//!
//! The scheduler chooses its own placements, so jobs of unlike shapes that compete for the same
//! nodes must start one after the other.

use super::{Choice, Instance, Preemptor};
use crate::model::request::Shape;
use crate::model::resources::{self, Amount};
use crate::scheduler::{List, SchedulerModel};
use fixedbitset::FixedBitSet;

/// The jobs served so far that make one request in one list.
struct Kind {
    job: Preemptor,
    /// The resources of them all are on their way, and no earlier job can spoil them.
    under_way: bool,
    /// The nodes set aside for those of them that have victims, and for later jobs that the
    /// scheduler may put there instead, whose own nodes would then be needed.
    paid_for: FixedBitSet,
    /// The nodes of the jobs whose ends they wait for, which later plans may count on too.
    yet_to_free: FixedBitSet,
}

/// Whether `later` is as well off wherever the scheduler places `earlier`.
fn interchangeable(earlier: &Preemptor, later: &Preemptor, scheduler: &dyn SchedulerModel) -> bool {
    let whole =
        |shape| scheduler.whole_nodes() || matches!(shape, Shape::Nodes { exclusive: true, .. });
    let (first, second) = (earlier.request.shape, later.request.shape);
    let alike = match (first, second) {
        _ if first == second && first.count() == 1 => true,
        (Shape::Nodes { each: a, .. }, Shape::Nodes { each: b, .. }) if whole(first) => {
            whole(second) && (later.uniform || a.covers(b))
        }
        // It may take a large node where a small one was planned.
        _ if whole(first) && !later.uniform => false,
        (Shape::Slots { each: a, .. }, Shape::Slots { each: b, .. }) if a == b => true,
        (_, Shape::Slots { each, .. }) => each == Amount::new(1, 0),
        _ => false,
    };
    alike && !earlier.request.elastic && earlier.nodes.is_subset(&later.nodes)
}

/// Whether the scheduler starts `earlier` before it looks at `later`.
fn comes_after(earlier: &Preemptor, later: &Preemptor, scheduler: &dyn SchedulerModel) -> bool {
    earlier.list == later.list && !scheduler.backfills(&later.list)
}

#[derive(Default)]
pub struct Sequence(Vec<Kind>);

impl Sequence {
    pub fn kinds(&self) -> usize {
        self.0.len()
    }

    /// Whether no job ahead could spoil what this one's victims free, or keep it waiting while
    /// that lies idle. A job that a limit holds back has no priority yet, and may come to be first.
    pub fn is_next(&self, instance: &Instance, job: &Preemptor, has_priority: bool) -> bool {
        let scheduler = &*instance.scheduler;
        let in_order = !scheduler.backfills(&job.list) || !scheduler.reserves_nodes();
        let alike = |first, second| interchangeable(first, second, scheduler);
        self.0.iter().all(|Kind { job: earlier, under_way, yet_to_free, .. }| {
            if earlier.nodes.is_disjoint(&job.nodes) {
                (*under_way || !in_order || earlier.list != job.list)
                    && yet_to_free.is_disjoint(&job.nodes)
            } else {
                *under_way && alike(earlier, job) && (has_priority || alike(job, earlier))
            }
        })
    }

    /// Whether the scheduler could start this job before an earlier one, on nodes freed for that.
    pub fn could_spoil(&self, instance: &Instance, job: &Preemptor, under_way: bool) -> bool {
        let scheduler = &*instance.scheduler;
        self.0.iter().any(|Kind { job: earlier, paid_for, .. }| {
            // Its own room will do as well, or the earlier job has first pick of all that it needs.
            let harmless = interchangeable(job, earlier, scheduler)
                && (under_way || (earlier.list == job.list && earlier.request.shape.count() == 1));
            !(harmless || comes_after(earlier, job, scheduler) || paid_for.is_disjoint(&job.nodes))
        })
    }

    /// A job that `yields` is held until those ahead have started.
    pub fn push(
        &mut self,
        instance: &Instance,
        job: Preemptor,
        choice: &Choice,
        under_way: bool,
        yields: bool,
    ) {
        let placed = || resources::ranks(&choice.placement);
        // It may take an earlier job's nodes and leave that its own, so those need a guard too.
        for earlier in self.0.iter_mut().filter(|_| !yields) {
            let may_swap = !comes_after(&earlier.job, &job, &*instance.scheduler);
            if may_swap && !earlier.paid_for.is_disjoint(&job.nodes) {
                earlier.paid_for.extend(placed());
            }
        }
        let same = |kind: &Kind| kind.job.request == job.request && kind.job.list == job.list;
        let at = self.0.iter().position(same).unwrap_or_else(|| {
            let (paid_for, yet_to_free) = Default::default();
            self.0.push(Kind { job, under_way, paid_for, yet_to_free });
            self.0.len() - 1
        });
        let kind = &mut self.0[at];
        kind.under_way &= under_way;
        if !choice.victims.is_empty() {
            kind.paid_for.extend(placed());
        }
        if !under_way {
            let running = instance.cluster.jobs.running_among(choice.leaving());
            kind.yet_to_free.extend(running.flat_map(|(_, job)| job.ranks()));
        }
    }

    pub fn paid_for(&self) -> impl Iterator<Item = (&List, &FixedBitSet)> {
        self.0.iter().map(|kind| (&kind.job.list, &kind.paid_for))
    }
}
