// SPDX-License-Identifier: LGPL-3.0-only

//! The nodes and queues of an instance.

use crate::placing::{self, Node};
use fastrand::Rng;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{Amount, NodeAmount};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A set of nodes, a bit for each.
pub type Ranks = u64;

pub fn ranks_of(shares: &[NodeAmount]) -> Ranks {
    shares.iter().fold(0, |ranks, share| ranks | 1 << share.rank)
}

pub fn each_rank(ranks: Ranks) -> impl Iterator<Item = u32> {
    let nonempty = |ranks: Ranks| (ranks != 0).then_some(ranks);
    std::iter::successors(nonempty(ranks), move |ranks| nonempty(ranks & (ranks - 1)))
        .map(Ranks::trailing_zeros)
}

#[derive(Clone)]
pub struct Queue {
    pub name: Arc<str>,
    pub ranks: Ranks,
    pub is_stopped: bool,
    pub tier: Option<i32>,
    pub share: Option<f64>,
}

impl Queue {
    pub fn new(name: &str, ranks: Ranks) -> Self {
        Self { name: name.into(), ranks, is_stopped: false, tier: None, share: None }
    }
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub capacities: Vec<Amount>,
    /// In order of name.
    pub queues: Vec<Queue>,
    pub bank_shares: Vec<(&'static str, f64)>,
    pub down: Ranks,
    /// Every job gets whole nodes.
    pub whole_nodes: bool,
    pub has_housekeeping: bool,
    pub longest_prolog: f64,
}

impl Cluster {
    pub fn has_shares(&self) -> bool {
        !self.bank_shares.is_empty() || self.queues.iter().any(|it| it.share.is_some())
    }

    pub fn ranks(&self) -> Ranks {
        Ranks::MAX >> (Ranks::BITS - self.capacities.len() as u32)
    }

    pub fn takes_whole_nodes(&self, shape: Shape) -> bool {
        self.whole_nodes || matches!(shape, Shape::Nodes { exclusive: true, .. })
    }

    /// Any placement on `usable` may come of it. `nodes` must be all the nodes, in rank order.
    pub fn place_at_random(
        &self,
        rng: &mut Rng,
        shape: Shape,
        nodes: &[Node],
        usable: Ranks,
    ) -> Option<Vec<NodeAmount>> {
        let mut nodes = nodes.to_vec();
        rng.shuffle(&mut nodes);
        nodes.retain(|node| usable & 1 << node.rank != 0);
        let mut placed = match shape {
            Shape::Slots { count, each } if !self.whole_nodes && rng.bool() => {
                let mut taken = BTreeMap::new();
                for _ in 0..count {
                    let open = Vec::from_iter(nodes.iter_mut().filter(|it| it.free.covers(each)));
                    let node = rng.choice(open)?;
                    node.free -= each;
                    *taken.entry(node.rank).or_default() += each;
                }
                taken.into_iter().map(|(rank, amount)| NodeAmount { rank, amount }).collect()
            }
            _ => placing::place(shape, self.whole_nodes, nodes)?,
        };
        placed.sort_by_key(|it| it.rank);
        Some(placed)
    }

    /// How many of a request's slots, or nodes, one node has room for.
    pub fn room_on(&self, shape: Shape, node: &Node) -> u32 {
        match shape {
            _ if self.takes_whole_nodes(shape) && node.free != node.capacity => 0,
            Shape::Slots { each, .. } => node.free.holds(each),
            Shape::Nodes { each, .. } => node.free.covers(each).into(),
        }
    }

    /// Whether it can be placed.
    pub fn fits(&self, shape: Shape, nodes: &[Node], usable: Ranks) -> bool {
        let room = each_rank(usable).map(|rank| self.room_on(shape, &nodes[rank as usize]));
        room.sum::<u32>() >= shape.count()
    }
}
