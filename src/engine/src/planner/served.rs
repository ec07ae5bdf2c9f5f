// SPDX-License-Identifier: LGPL-3.0-only

//! The claims of the jobs that a pass has found room for.

use super::context::Context;
use super::{Choice, Preemptor, Snapshot, View, claimant};
use crate::claims::{Claim, OpenTo, Room, Status};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::state::{Job, JobSet, NodeSet, Stage};
use fixedbitset::FixedBitSet;

/// What a job could spare takes memory for each node. Past so many jobs, they spare nothing.
const MOST_POOLS: usize = 64;

/// How far a plan has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// It needs no job ended.
    Free,
    KillsAt(Instant),
    Killed,
}

#[derive(Default)]
pub struct Served {
    claims: Vec<Claim>,
    /// Jobs that have passed others which yield to them.
    jumpers: JobSet,
}

impl Served {
    pub fn note_jump(&mut self, id: JobId) {
        self.jumpers.insert(id);
    }

    pub fn bind_peers(&self) -> bool {
        self.claims.iter().any(Claim::binds_peers)
    }

    pub async fn add(
        &mut self,
        cx: &Context,
        snapshot: &Snapshot,
        (job, preemptor): (&Job, &Preemptor),
        choice: &Choice,
        progress: Progress,
    ) {
        let is_due = !matches!(progress, Progress::KillsAt(_)) && choice.awaited.is_empty();
        let room = match self.claims.len() < MOST_POOLS {
            true => {
                cx.over_nodes(|view| claimant::planned_room(view, preemptor, choice, is_due)).await
            }
            false => Room::exactly(choice.placement.clone()),
        };
        let needs_allowance = job.stage == Stage::Depend;
        let mut claim = Claim {
            room: Some(room),
            from: cx.now,
            needs_allowance,
            status: if needs_allowance { Status::Held } else { Status::Blocked },
            is_due: needs_allowance && is_due,
            is_planned: true,
            ..Claim::new(preemptor.contender.clone())
        };
        let turn = &mut claim.owner.turn;
        match progress {
            Progress::Killed => {
                (*turn, claim.open_to) = (turn.after_kill(self.claims.len()), OpenTo::Nobody)
            }
            Progress::KillsAt(deadline) => {
                (claim.from, claim.open_to) = (deadline, OpenTo::JobsGoneInTime)
            }
            Progress::Free => cx.read(|view| {
                let awaited = view.instance.cluster.jobs.running_among(&choice.awaited);
                claim.from = awaited.map(|it| it.1.expires).fold(cx.now, Instant::max);
                let jumps = self.jumpers.contains(&job.facts.id) && choice.awaited.is_empty();
                if jumps {
                    *turn = turn.first_of_tier();
                }
                if jumps || awaits_cleanup(view, snapshot, preemptor, choice) {
                    claim.open_to = OpenTo::JobsGoneInTime;
                }
            }),
        }
        self.claims.push(claim);
    }

    /// The scheduler may put a job that had a kill on another's room, and leave it its own in exchange.
    pub fn into_claims(mut self) -> impl Iterator<Item = Claim> {
        let killed = self.claims.iter_mut().filter(|claim| claim.open_to == OpenTo::Nobody);
        let rooms = Vec::from_iter(killed.filter_map(|claim| claim.room.as_mut()));
        let mut all = FixedBitSet::new();
        for room in &rooms {
            all.union_with(&room.ranks);
        }
        let all = NodeSet::new(all);
        for room in rooms {
            room.ranks = all.clone();
        }
        self.claims.into_iter()
    }
}

/// The scheduler does not know that what is in cleanup is about to come back. If it backfilled the
/// rest meanwhile, jobs would have to be ended in its place, or a claim would have been kept in vain.
fn awaits_cleanup(
    View { instance, .. }: View,
    snapshot: &Snapshot,
    job: &Preemptor,
    choice: &Choice,
) -> bool {
    let cluster = &instance.cluster;
    instance.scheduler.backfills(&job.list)
        && choice.awaited.is_empty()
        && (cluster.jobs.runs_any_preemptible_job() || snapshot.holds.guarded.contains(&job.id()))
        && cluster.is_returning(&choice.placement)
}
