//! What is free on each node, and where a request would go.

use std::collections::BTreeSet;

use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{Amount, NodeAmount};

use crate::cluster::Cluster;

#[derive(Clone)]
pub struct Pool {
    node: Amount,
    free: Vec<Amount>,
    /// The ranks with a free core, so that a full machine is not scanned.
    open: BTreeSet<u32>,
    free_cores: u64,
}

impl Pool {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            node: cluster.node(),
            free: vec![cluster.node(); cluster.nodes as usize],
            open: (0..cluster.nodes).collect(),
            free_cores: u64::from(cluster.nodes) * u64::from(cluster.cores),
        }
    }

    pub fn free(&self) -> &[Amount] {
        &self.free
    }

    pub fn free_cores(&self) -> u64 {
        self.free_cores
    }

    /// The ranks with a free core, and what is free on each.
    pub fn open(&self) -> impl Iterator<Item = (u32, Amount)> + '_ {
        self.open.iter().map(|&rank| (rank, self.free[rank as usize]))
    }

    /// How many of `shape`'s slots or nodes a node with `free` can give.
    pub fn units(&self, shape: Shape, free: Amount) -> u32 {
        match shape {
            Shape::Slots { each, .. } => free.holds(each),
            Shape::Nodes { exclusive: true, .. } => u32::from(free == self.node),
            Shape::Nodes { each, .. } => u32::from(free.covers(each)),
        }
    }

    pub fn fits(&self, shape: Shape) -> bool {
        let needed = u64::from(shape.count());
        let mut units = 0;
        needed * u64::from(shape.each().cores) <= self.free_cores
            && self.open().any(|(_, free)| {
                units += u64::from(self.units(shape, free));
                units >= needed
            })
    }

    /// First fit, from the lowest rank.
    pub fn place(&self, shape: Shape) -> Option<Vec<NodeAmount>> {
        self.fits(shape).then(|| self.place_in(shape, self.open()))?
    }

    /// First fit, in the given room on each rank.
    pub fn place_in(
        &self,
        shape: Shape,
        room: impl Iterator<Item = (u32, Amount)>,
    ) -> Option<Vec<NodeAmount>> {
        let each = if matches!(shape, Shape::Nodes { exclusive: true, .. }) {
            self.node
        } else {
            shape.each()
        };
        let mut missing = shape.count();
        let mut shares = Vec::new();
        for (rank, free) in room {
            let units = self.units(shape, free).min(missing);
            if units > 0 {
                shares.push(NodeAmount { rank, amount: each.times(units) });
                missing -= units;
            }
            if missing == 0 {
                return Some(shares);
            }
        }
        None
    }

    pub fn take(&mut self, shares: &[NodeAmount]) {
        for share in shares {
            let free = &mut self.free[share.rank as usize];
            *free -= share.amount;
            self.free_cores -= u64::from(share.amount.cores);
            if free.cores == 0 {
                self.open.remove(&share.rank);
            }
        }
    }

    pub fn release(&mut self, shares: &[NodeAmount]) {
        for share in shares {
            self.free[share.rank as usize] += share.amount;
            self.free_cores += u64::from(share.amount.cores);
            self.open.insert(share.rank);
        }
    }
}
