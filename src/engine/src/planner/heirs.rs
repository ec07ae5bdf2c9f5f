// SPDX-License-Identifier: LGPL-3.0-only

//! When a better job may have the room that was freed for a worse one: only if it has no other way
//! to start and needs all of that room, so that no kill is wasted.

use super::context::Context;
use super::{Choice, Handover, Instance, PlanSnapshot, Preemptor, View};
use crate::model::resources::{self, Amount, NodeAmount};
use crate::model::time::Instant;
use crate::policy::timing;
use crate::state::{Job, JobSet};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Each node that an heir might do without takes a sweep over all nodes.
const MOST_TRIED: usize = 4;

/// The worse job's plan, as the heir would have it.
pub async fn inheritance(
    cx: &Context,
    (job, heir): (&Job, &Preemptor),
    Handover { job: worse, choice: freed }: &Handover,
    plan: &PlanSnapshot,
) -> Option<PlanSnapshot> {
    let is_better =
        job.is_pending() && job.place() < worse.place && !worse.precedence.outranks(job.precedence);
    let is_freed = plan.is_done && worse.place.has_priority();
    // One that waited when the kills were decided has had its turn.
    let is_new = job.since.is_some_and(|since| since >= plan.decided);
    if !is_better || !is_new || !is_freed || heir.nodes.is_disjoint(&worse.nodes) {
        return None;
    }
    cx.assume(worse.id(), None);
    let placed = cx.over_nodes(|view| view.refit(heir, view.room(heir), &[])).await;
    let needs_all = cx.over_nodes(|view| needs_all(view, heir, freed, plan.decided)).await;
    cx.assume(worse.id(), Some(freed.clone()));
    let placement = placed?.placement;
    (needs_all && covers(&placement, &freed.placement)).then(|| PlanSnapshot {
        choice: Rc::new(Choice { placement, ..(**freed).clone() }),
        is_inherited: true,
        ..plan.clone()
    })
}

/// Whether an heir can only start on all that was freed. If other room comes first, it leaves some
/// of that unused, and its victims have been ended for nobody.
fn needs_all(view: View, heir: &Preemptor, freed: &Choice, decided: Instant) -> bool {
    let Instance { settings, cluster, .. } = view.instance;
    let victims = JobSet::from_iter(freed.victims.iter().copied());
    let others = cluster.jobs.all_in_cleanup().filter(|it| !victims.contains(&it.0));
    let is_quiet = others
        .flat_map(|it| resources::ranks(&it.1.shares))
        .all(|it| !heir.nodes.contains(it))
        && cluster.turnover().cores_within(view.now, timing::imminent(settings), &heir.nodes) < 1.0
        && !cluster.turnover().any_since(decided, &heir.nodes);
    // It goes first, so what is set aside for others is open to it.
    let does_without = |share: &NodeAmount| {
        let free = |rank| match rank == share.rank as usize {
            true => Amount::ZERO,
            false => view.available.unoccupied(cluster, rank),
        };
        view.room_in(heir, free).suffices()
    };
    is_quiet && !freed.placement.iter().take(MOST_TRIED).any(does_without)
}

fn covers(placement: &[NodeAmount], other: &[NodeAmount]) -> bool {
    let own: BTreeMap<u32, Amount> =
        placement.iter().map(|share| (share.rank, share.amount)).collect();
    other.iter().all(|share| own.get(&share.rank).is_some_and(|own| own.covers(share.amount)))
}
