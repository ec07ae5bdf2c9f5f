// SPDX-License-Identifier: LGPL-3.0-only

//! The nodes: their sizes, which are usable, and which satisfy a constraint.

use crate::model::ParseError;
use crate::model::constraint::Constraint;
use crate::model::idset::IdSet;
use crate::model::request::{Request, Shape};
use crate::model::resources::{Amount, Execution, NodeAmount};
use fixedbitset::FixedBitSet;
use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// Distinct constraints whose node sets are remembered.
const REMEMBERED_CONSTRAINTS: usize = 256;

/// The instance's resources.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    /// In rank order.
    pub nodes: Vec<NodeAmount>,
    /// In the same order; may be empty.
    pub hosts: Vec<String>,
    pub properties: BTreeMap<String, IdSet>,
}

impl Inventory {
    pub fn uniform(nodes: u32, each: Amount) -> Self {
        let nodes = (0..nodes).map(|rank| NodeAmount { rank, amount: each }).collect();
        Self { nodes, ..Self::default() }
    }

    pub fn from_r(execution: &Execution) -> Result<Self, ParseError> {
        let nodes = execution.shares()?;
        let hosts = execution.hosts(nodes.len())?;
        Ok(Self { nodes, hosts, properties: execution.properties.clone() })
    }
}

/// A set of ranks.
pub type NodeSet = Arc<FixedBitSet>;

/// The usable nodes that satisfy a constraint.
#[derive(Clone, Debug)]
pub struct Matching {
    pub nodes: NodeSet,
    /// They are all of one size.
    pub uniform: bool,
    pub total: Amount,
    pub count: usize,
    /// How many there are of each size.
    sizes: Arc<[(Amount, u32)]>,
}

#[derive(Debug, Default)]
pub struct Nodes {
    /// By rank.
    capacities: Vec<Amount>,
    usable: FixedBitSet,
    size: (u64, u64),
    unusable: IdSet,
    /// Sorted. Several brokers may share a host.
    hosts: Vec<(String, u32)>,
    properties: BTreeMap<String, IdSet>,
    evaluations: Cell<u64>,
    matches: RefCell<HashMap<Constraint, Matching>>,
}

impl Nodes {
    /// Zero for a rank that the inventory lacks.
    #[inline]
    pub fn capacity(&self, rank: usize) -> Amount {
        self.capacities.get(rank).copied().unwrap_or_default()
    }

    /// One more than the highest rank.
    pub fn len(&self) -> usize {
        self.capacities.len()
    }

    pub fn set_inventory(&mut self, inventory: Inventory) {
        let size = inventory.nodes.iter().map(|node| node.rank as usize + 1).max();
        self.capacities = vec![Amount::ZERO; size.unwrap_or(0)];
        inventory.nodes.iter().for_each(|node| self.capacities[node.rank as usize] += node.amount);
        let ranks = inventory.nodes.iter().map(|node| node.rank);
        self.hosts = inventory.hosts.into_iter().zip(ranks).collect();
        self.hosts.sort_unstable();
        self.properties = inventory.properties;
        self.find_usable();
    }

    pub fn set_unusable(&mut self, unusable: &IdSet) {
        if *unusable != self.unusable {
            self.unusable = unusable.clone();
            self.find_usable();
        }
    }

    fn find_usable(&mut self) {
        self.usable = FixedBitSet::with_capacity(self.len());
        for (&capacity, rank) in self.capacities.iter().zip(0..) {
            let usable = capacity != Amount::ZERO && !self.unusable.contains(rank);
            self.usable.set(rank as usize, usable);
        }
        let cores = || self.usable().map(|rank| u64::from(self.capacities[rank].cores));
        self.size = (cores().count() as u64, cores().sum());
        self.matches.get_mut().clear();
    }

    /// How many are usable, and their cores.
    pub fn size(&self) -> (u64, u64) {
        self.size
    }

    pub fn usable(&self) -> impl Iterator<Item = usize> {
        self.usable.ones()
    }

    /// The cores and weighted GPUs of them all, usable or not.
    pub fn weight(&self) -> u64 {
        self.capacities.iter().map(|it| it.weight()).sum()
    }

    /// The most cores and weighted GPUs that the scheduler could give a job, which is told whether it
    /// `takes_whole_nodes`. None if the usable nodes are too few.
    pub fn most_for(&self, request: &Request, takes_whole_nodes: bool) -> Option<u64> {
        let Matching { total, sizes, .. } = self.matching(&request.constraint);
        let (each, wanted) = (request.shape.each(), request.shape.count());
        let mut sizes = sizes.to_vec();
        let holds = |size: Amount| match request.shape {
            Shape::Nodes { .. } => size.covers(each).into(),
            Shape::Slots { .. } => size.holds(each),
        };
        sizes.retain(|&(size, _)| holds(size) > 0);
        // The worst is to be given the nodes that weigh most for what they hold.
        sizes.sort_by_key(|&(size, _)| {
            Reverse(size.weight() / u64::from(holds(size).min(wanted).max(1)))
        });
        let (mut missing, mut most) = (wanted, 0);
        for (size, nodes) in sizes {
            let taken = missing.div_ceil(holds(size)).min(nodes);
            missing = missing.saturating_sub(taken.saturating_mul(holds(size)));
            most += size.times(taken).weight();
        }
        (missing == 0).then(|| match () {
            () if request.elastic => total.weight(),
            () if takes_whole_nodes => most,
            () => each.times(wanted).weight(),
        })
    }

    /// How often a constraint was new, and took a sweep over the nodes.
    pub fn evaluations(&self) -> u64 {
        self.evaluations.get()
    }

    pub fn matching(&self, constraint: &Constraint) -> Matching {
        let mut matches = self.matches.borrow_mut();
        if let Some(known) = matches.get(constraint) {
            return known.clone();
        }
        if matches.len() == REMEMBERED_CONSTRAINTS {
            matches.clear();
        }
        self.evaluations.set(self.evaluations.get() + 1);
        let mut nodes = self.evaluate(constraint);
        nodes.intersect_with(&self.usable);
        let (mut sizes, mut total) = (Vec::<(Amount, u32)>::new(), Amount::ZERO);
        for size in nodes.ones().map(|rank| self.capacities[rank]) {
            total += size;
            match sizes.iter_mut().rfind(|it| it.0 == size) {
                Some((_, nodes)) => *nodes += 1,
                None => sizes.push((size, 1)),
            }
        }
        let (uniform, count) = (sizes.len() <= 1, nodes.count_ones(..));
        let matching =
            Matching { nodes: Arc::new(nodes), uniform, total, count, sizes: sizes.into() };
        matches.entry(constraint.clone()).or_insert(matching).clone()
    }

    /// Whether any of these ranks is known not to satisfy a constraint, usable or not.
    pub fn excludes_any(
        &self,
        constraint: &Constraint,
        mut ranks: impl Iterator<Item = usize>,
    ) -> bool {
        let allowed = self.evaluate(constraint);
        ranks.any(|rank| rank < self.len() && !allowed.contains(rank))
    }

    fn evaluate(&self, constraint: &Constraint) -> FixedBitSet {
        let size = self.usable.len();
        let mut nodes = FixedBitSet::with_capacity(size);
        let mut insert = |ranks: &IdSet| {
            for &(low, high) in ranks.ranges() {
                nodes.insert_range(size.min(low as usize)..size.min(high as usize + 1));
            }
        };
        match constraint {
            Constraint::Ranks(ranks) => insert(ranks),
            Constraint::Property(name) => self.properties.get(name).into_iter().for_each(insert),
            Constraint::Hosts(hosts) => {
                for name in hosts.names() {
                    let first = self.hosts.partition_point(|host| host.0 < name);
                    let named = self.hosts[first..].iter().take_while(|host| host.0 == name);
                    nodes.extend(named.map(|host| host.1 as usize));
                }
            }
            Constraint::All(terms) => {
                nodes.insert_range(..);
                terms.iter().for_each(|term| nodes.intersect_with(&self.evaluate(term)));
            }
            Constraint::Any(terms) => {
                terms.iter().for_each(|term| nodes.union_with(&self.evaluate(term)));
            }
            Constraint::Not(term) => {
                nodes = self.evaluate(term);
                nodes.toggle_range(..);
            }
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn ranks(constraint: Value) -> String {
        let mut cluster = Nodes::default();
        cluster.set_inventory(Inventory {
            hosts: ["a1", "a2", "b01", "b01", "c"].map(String::from).into(),
            properties: [("fast".into(), "0,2,4".parse().unwrap())].into(),
            ..Inventory::uniform(5, Amount::new(4, 0))
        });
        cluster.set_unusable(&"4".parse().unwrap());
        let nodes = cluster.matching(&Constraint::parse(&constraint).unwrap()).nodes;
        nodes.ones().map(|rank| rank as u32).collect::<IdSet>().to_string()
    }

    #[test]
    fn a_request_weighs_the_most_that_it_could_be_given() {
        let sizes = [Amount::new(4, 0), Amount::new(4, 1), Amount::new(4, 0)];
        let nodes = sizes.into_iter().zip(0..).map(|(amount, rank)| NodeAmount { rank, amount });
        let mut cluster = Nodes::default();
        cluster.set_inventory(Inventory { nodes: nodes.collect(), ..Inventory::default() });
        let each = Amount::new(1, 0);
        let whole = |count| Request::new(Shape::Nodes { count, each, exclusive: true });
        let slots = Request::new(Shape::Slots { count: 5, each });
        let most = [1, 2, 4].map(|count| cluster.most_for(&whole(count), true));
        assert_eq!(most, [Some(12), Some(16), None]);
        let spread = Request::new(Shape::Nodes { count: 4, each, exclusive: false });
        assert_eq!(cluster.most_for(&spread, false), None);
        assert_eq!([false, true].map(|it| cluster.most_for(&slots, it)), [Some(5), Some(16)]);
        assert_eq!(cluster.most_for(&Request { elastic: true, ..slots }, false), Some(20));
    }

    #[test]
    fn each_operator_selects_its_usable_nodes() {
        let fast = json!({"properties": ["fast"]});
        let cases = [
            (json!({}), "0-3"),
            (fast.clone(), "0,2"),
            (json!({"properties": ["^fast"]}), "1,3"),
            (json!({"properties": ["fast", "absent"]}), ""),
            (json!({"hostlist": ["a2", "b[01-09]"]}), "1-3"),
            (json!({"ranks": ["0", "3-900"]}), "0,3"),
            (json!({"not": [fast]}), "1,3"),
            (json!({"or": [fast, {"ranks": ["1"]}]}), "0-2"),
            (json!({"and": [fast, {"ranks": ["1-3"]}]}), "2"),
            (json!({"or": []}), "0-3"),
            (json!({"not": []}), ""),
        ];
        for (constraint, expected) in cases {
            assert_eq!(ranks(constraint.clone()), expected, "{constraint}");
        }
    }
}
