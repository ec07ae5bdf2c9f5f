// SPDX-License-Identifier: LGPL-3.0-only

//! The claims in force between two passes. A job that no pass has reached has one too, with no room.

use crate::claims::{Claim, Contender, Status, Turn};
use crate::model::class::LOWEST_NORMAL_LEVEL;
use crate::model::job_id::JobId;
use crate::planner::Instance;
use crate::state::{JobMap, Place};
use std::sync::Arc;

#[derive(Debug, Default)]
pub struct Claims {
    /// The last pass's, in turn.
    sized: Vec<Claim>,
    /// Of those owners that go before their places.
    turns: JobMap<Turn>,
    /// One for all the normal jobs of a level and a list.
    waiting: Vec<Claim>,
    /// The same, for those that have come since the last pass began.
    unseen: Vec<Claim>,
    /// The same, for those that are held.
    held: Vec<Claim>,
}

/// Has one claim stand for its like. Returns whether that binds any job that it did not.
fn merge(claims: &mut Vec<Claim>, new: Claim, place: impl Fn(Place, Place) -> Place) -> bool {
    let kind = |it: &Claim| (it.owner.turn.place.level(), it.owner.level);
    let Some(Claim { owner, .. }) =
        claims.iter_mut().find(|it| kind(it) == kind(&new) && it.owner.list == new.owner.list)
    else {
        claims.push(new);
        return true;
    };
    let before = owner.turn.place;
    owner.turn = Turn::new(place(before, new.owner.turn.place));
    let is_within =
        Arc::ptr_eq(&new.owner.nodes, &owner.nodes) || new.owner.nodes.is_subset(&owner.nodes);
    if !is_within {
        Arc::make_mut(&mut owner.nodes).union_with(&new.owner.nodes);
    }
    !is_within || owner.turn.place != before
}

fn unsized_claim(job: &Contender) -> Claim {
    Claim::new(Contender { request: None, turn: Turn::new(job.turn.place), ..job.clone() })
}

impl Claims {
    pub fn all(&self) -> impl Iterator<Item = &Claim> {
        self.sized.iter().chain(&self.waiting).chain(&self.held)
    }

    pub fn waiting(&self) -> &[Claim] {
        &self.waiting
    }

    pub fn unseen(&self) -> &[Claim] {
        &self.unseen
    }

    pub fn sized(&self) -> &[Claim] {
        &self.sized
    }

    pub fn turn_of(&self, id: JobId) -> Option<Turn> {
        self.turns.get(&id).copied()
    }

    /// A normal job waits. Returns whether it may outrank a job that no other did. If it
    /// `binds_only_standby`, the jobs of lower tiers are left to the scheduler.
    pub fn note_waiting(
        &mut self,
        job: &Contender,
        binds_only_standby: bool,
        is_new: bool,
    ) -> bool {
        let mut claim = unsized_claim(job);
        if binds_only_standby {
            claim.owner.level = LOWEST_NORMAL_LEVEL;
        }
        if is_new {
            merge(&mut self.unseen, claim.clone(), Place::or_later);
        }
        merge(&mut self.waiting, claim, Place::or_later)
    }

    /// Returns whether the jobs behind it must be judged again.
    pub fn note_held(&mut self, job: &Contender) -> bool {
        merge(&mut self.held, Claim { status: Status::Held, ..unsized_claim(job) }, Place::min)
    }

    /// Its priority has changed, and with that who is ahead of it in its list.
    pub fn note_move(&mut self, place: Place) -> bool {
        let Some(turn) = self.turns.get_mut(&place.job) else { return false };
        turn.place = place;
        for claim in self.sized.iter_mut().filter(|it| it.owner.id() == place.job) {
            claim.owner.turn.place = place;
        }
        true
    }

    pub fn begin_pass(&mut self) {
        self.unseen.clear();
    }

    /// The held jobs are to be judged again after this.
    pub fn set_sized(&mut self, claims: Vec<Claim>) {
        let early = claims.iter().map(|it| it.owner.turn).filter(|it| *it != Turn::new(it.place));
        self.turns = early.map(|turn| (turn.place.job, turn)).collect();
        self.sized = claims;
        self.held.clear();
    }

    /// Drops those that stand for no job any more.
    pub fn prune(&mut self, Instance { cluster, scheduler, .. }: &Instance) {
        let pending = cluster.jobs.pending();
        self.waiting.retain(|Claim { owner, .. }| {
            let mut queues = pending.queues().filter(|it| scheduler.list_of(it) == owner.list);
            queues.any(|queue| pending.has_level(queue, owner.turn.place.level()))
        });
    }

    pub fn forget_waiting(&mut self) {
        self.waiting.clear();
        self.held.clear();
    }
}
