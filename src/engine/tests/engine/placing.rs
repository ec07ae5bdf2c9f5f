// SPDX-License-Identifier: LGPL-3.0-only

//! Places a request slot by slot, as a scheduler would. It shares no code with the engine's fit.

use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{Amount, NodeAmount};

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub rank: u32,
    pub capacity: Amount,
    pub free: Amount,
}

pub fn idle(capacities: &[Amount]) -> Vec<Node> {
    capacities
        .iter()
        .zip(0..)
        .map(|(&capacity, rank)| Node { rank, capacity, free: capacity })
        .collect()
}

/// `nodes` must be all the nodes, in rank order.
pub fn occupy(nodes: &mut [Node], shares: &[NodeAmount]) {
    shares.iter().for_each(|share| nodes[share.rank as usize].free -= share.amount);
}

pub fn vacate(nodes: &mut [Node], shares: &[NodeAmount]) {
    shares.iter().for_each(|share| nodes[share.rank as usize].free += share.amount);
}

/// Fills the nodes in the order given.
pub fn place(
    shape: Shape,
    whole_nodes: bool,
    nodes: impl IntoIterator<Item = Node>,
) -> Option<Vec<NodeAmount>> {
    let (mut missing, each, per_node, whole) = match shape {
        Shape::Slots { count, each } => (count, each, u32::MAX, whole_nodes),
        Shape::Nodes { count, each, exclusive } => (count, each, 1, whole_nodes || exclusive),
    };
    let mut shares = Vec::new();
    for Node { rank, capacity, free } in nodes {
        let (mut left, mut slots) = (free, 0);
        while slots < missing.min(per_node) && left.cores >= each.cores && left.gpus >= each.gpus {
            left -= each;
            slots += 1;
        }
        if slots > 0 && (!whole || free == capacity) {
            shares.push(NodeAmount { rank, amount: if whole { capacity } else { free - left } });
            missing -= slots;
        }
    }
    (missing == 0).then_some(shares)
}
