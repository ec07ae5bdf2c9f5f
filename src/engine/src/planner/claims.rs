// SPDX-License-Identifier: LGPL-3.0-only
//! How a job passes others that the scheduler would start first: those of lower tiers, and those
//! that only the settings keep waiting. The scheduler knows of neither, so they are held.

use super::Preemptor;
use crate::job::JobFacts;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::scheduler::List;
use crate::state::{NodeSet, Place};
use fixedbitset::FixedBitSet;

#[derive(Clone, Debug)]
pub struct Claim {
    job: JobId,
    /// Of the last job that it stands for.
    place: Place,
    list: List,
    nodes: NodeSet,
    /// A job that has ended by then is not in its way.
    pub begins: Instant,
    /// Otherwise it is blocked, and nothing is ended for the jobs that it binds.
    pub has_room: bool,
    /// Only the settings keep it waiting.
    pub is_ripening: bool,
    /// It passes the jobs of its own level too.
    pub passes_peers: bool,
    /// The scheduler can see its job.
    pub is_in_list: bool,
}

impl Claim {
    pub fn new(job: &Preemptor, begins: Instant) -> Self {
        Self {
            job: job.id(),
            place: job.place,
            list: job.list.clone(),
            nodes: job.nodes.clone(),
            begins,
            has_room: false,
            is_ripening: false,
            passes_peers: false,
            is_in_list: true,
        }
    }

    pub fn job(&self) -> JobId {
        self.job
    }

    /// Has it stand for a later job too, if that binds the same jobs but for its place.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let kind = |it: &Self| (it.place.level(), it.has_room, it.passes_peers, it.is_in_list);
        let is_alike = !self.passes_peers
            && (kind(self), &self.list, &self.nodes) == (kind(other), &other.list, &other.nodes);
        if is_alike {
            self.place = self.place.or_later(other.place);
        }
        is_alike
    }

    /// Whether a job could block it or take its room. With no `nodes` the job wants them all.
    pub fn binds(
        &self,
        now: Instant,
        job: &JobFacts,
        place: Place,
        list: &List,
        nodes: Option<&FixedBitSet>,
    ) -> bool {
        let is_ahead = *list == self.list && place.is_listed_before(self.place);
        if place.level() >= self.place.level() {
            return self.passes_peers && is_ahead && place.level() == self.place.level();
        }
        let competes = nodes.is_none_or(|nodes| !nodes.is_disjoint(&self.nodes));
        match *list == self.list && self.is_in_list {
            true => is_ahead && (competes || self.has_room),
            false => competes && now + job.time_limit() > self.begins,
        }
    }
}
