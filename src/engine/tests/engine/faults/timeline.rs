// SPDX-License-Identifier: LGPL-3.0-only

//! Fluxion's view of the future within one pass: allocations and reservations, on nodes and times.

use super::cluster::{Ranks, ranks_of};
use super::job::Job;
use super::world::World;
use crate::placing::{self, Node};
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::NodeAmount;
use std::borrow::Cow;

/// A job that is past its time limit is taken to leave this soon.
const OVERDUE: f64 = 1.0;

struct Reservation {
    begins: f64,
    ends: f64,
    shares: Vec<NodeAmount>,
    ranks: Ranks,
}

pub struct Timeline<'a> {
    world: &'a World,
    /// As they are now.
    nodes: Vec<Node>,
    /// When shares come back, in order. A reservation's end is here too, with none.
    ends: Vec<(f64, Cow<'a, [NodeAmount]>)>,
    reservations: Vec<Reservation>,
}

impl<'a> Timeline<'a> {
    /// Fluxion is not told that a job is in cleanup, and so goes by its time limit still.
    pub fn new(world: &'a World, nodes: Vec<Node>) -> Self {
        let placed = world.jobs().filter(|job| !job.shares.is_empty());
        let end = |job: &'a Job| (job.expires().max(world.time + OVERDUE), job.shares[..].into());
        let mut ends: Vec<_> = placed.map(end).collect();
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self { world, nodes, ends, reservations: Vec::new() }
    }

    pub fn allocate(
        &mut self,
        job: &Job,
        place: impl Fn(&[Node]) -> Option<Vec<NodeAmount>>,
    ) -> Option<Vec<NodeAmount>> {
        let shares = place(&self.unreserved(&self.nodes, self.world.time, job))?;
        placing::occupy(&mut self.nodes, &shares);
        self.add_end(self.world.time + job.time_limit(), shares.clone());
        Some(shares)
    }

    /// Fails for a job that needs a node that is down, or the end of a job with no time limit.
    pub fn reserve(
        &mut self,
        job: &Job,
        place: impl Fn(&[Node]) -> Option<Vec<NodeAmount>>,
    ) -> bool {
        let (shape, usable) = (job.demand.shape, self.world.open_to(job));
        let idle_nodes_needed = match shape {
            Shape::Nodes { count, .. } if self.world.cluster.takes_whole_nodes(shape) => count,
            _ => 0,
        };
        let mut nodes = self.nodes.clone();
        let is_idle = |node: &Node| Ranks::from(node.free == node.capacity) << node.rank;
        let mut idle = nodes.iter().fold(0, |idle, node| idle | is_idle(node));
        let mut ends = self.ends.iter().take_while(|end| end.0.is_finite());
        let found = ends.find_map(|(begins, shares)| {
            placing::vacate(&mut nodes, shares);
            shares.iter().for_each(|share| idle |= is_idle(&nodes[share.rank as usize]));
            // This spares most of the work.
            let open =
                self.overlapping(*begins, job).fold(idle & usable, |open, r| open & !r.ranks);
            if open.count_ones() < idle_nodes_needed {
                return None;
            }
            Some((*begins, place(&self.unreserved(&nodes, *begins, job))?))
        });
        let Some((begins, shares)) = found else { return false };
        let ends = begins + job.time_limit();
        self.reservations.push(Reservation { begins, ends, ranks: ranks_of(&shares), shares });
        self.add_end(ends, Vec::new());
        true
    }

    fn add_end(&mut self, time: f64, shares: Vec<NodeAmount>) {
        let at = self.ends.partition_point(|end| end.0 <= time);
        self.ends.insert(at, (time, shares.into()));
    }

    fn overlapping(&self, begins: f64, job: &Job) -> impl Iterator<Item = &Reservation> {
        let ends = begins + job.time_limit();
        self.reservations.iter().filter(move |other| other.begins < ends && begins < other.ends)
    }

    /// Reservations on one node are added up, even if one follows the other.
    fn unreserved<'n>(&self, nodes: &'n [Node], begins: f64, job: &Job) -> Cow<'n, [Node]> {
        let mut nodes = Cow::Borrowed(nodes);
        self.overlapping(begins, job).for_each(|r| placing::occupy(nodes.to_mut(), &r.shares));
        nodes
    }
}
