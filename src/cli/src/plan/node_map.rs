//! The cluster at a glance: one character for each node.

use std::collections::{BTreeMap, HashSet};

use killbot_engine::State;
use killbot_engine::model::idset::IdSet;
use killbot_engine::model::resources::NodeAmount;

use super::Plan;
use crate::output::Tone;

const NODES_IN_ROW: usize = 50;
const NODES_IN_GROUP: usize = 10;

/// A node shows as the last of these that is true of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Idle,
    Freeing,
    Spared,
    Protected,
    Unusable,
    Killed,
}

impl Use {
    /// Its character, colour, key in JSON and words in the legend.
    fn style(self) -> (&'static str, Tone, &'static str, &'static str) {
        match self {
            Self::Idle => (".", Tone::Plain, "idle", "idle"),
            Self::Freeing => ("~", Tone::Plain, "freeing", "coming free"),
            Self::Spared => ("o", Tone::Good, "spared", "with only preemptible jobs"),
            Self::Protected => {
                ("#", Tone::Plain, "protected", "with a job that is not preemptible")
            }
            Self::Unusable => ("!", Tone::Warning, "unusable", "drained, offline or excluded"),
            Self::Killed => ("X", Tone::Bad, "killed", "with a victim"),
        }
    }
}

/// By rank.
pub struct NodeMap(BTreeMap<u32, Use>);

impl NodeMap {
    pub(super) fn new(plan: &Plan) -> Self {
        let (snapshot, survey) = (&plan.snapshot, &plan.snapshot.cluster.survey);
        let unused = |rank| if survey.unusable.contains(rank) { Use::Unusable } else { Use::Idle };
        let ranks = snapshot.inventory.nodes.iter().map(|node| node.rank);
        let mut map = Self(ranks.map(|rank| (rank, unused(rank))).collect());
        let victims: HashSet<_> = plan.victims().map(|victim| victim.party.job).collect();
        for job in &snapshot.jobs {
            let (allocation, usage) = match &job.state {
                State::Run(held) if victims.contains(&job.facts.id) => (held, Use::Killed),
                State::Run(held) if job.facts.class.is_finite() => (held, Use::Spared),
                State::Run(held) => (held, Use::Protected),
                State::Cleanup { allocation: Some(held), .. } => (held, Use::Freeing),
                _ => continue,
            };
            map.mark(&allocation.shares, usage);
        }
        survey.housekeeping.iter().for_each(|job| map.mark(&job.shares, Use::Freeing));
        map
    }

    fn mark(&mut self, shares: &[NodeAmount], usage: Use) {
        for share in shares {
            self.0.entry(share.rank).and_modify(|node| *node = usage.max(*node));
        }
    }

    fn ranks_by_use(&self) -> impl Iterator<Item = (Use, IdSet)> {
        let mut ranks: BTreeMap<Use, Vec<u32>> = BTreeMap::new();
        self.0.iter().for_each(|(&rank, &usage)| ranks.entry(usage).or_default().push(rank));
        ranks.into_iter().rev().map(|(usage, ranks)| (usage, ranks.into_iter().collect()))
    }

    pub(super) fn json(&self) -> BTreeMap<&'static str, IdSet> {
        self.ranks_by_use().map(|(usage, ranks)| (usage.style().2, ranks)).collect()
    }

    pub(super) fn render(&self, plan: &Plan) -> String {
        let glyph = |usage: Use| plan.format.paint(usage.style().1, usage.style().0);
        let group = |nodes: &[(&u32, &Use)]| nodes.iter().map(|node| glyph(*node.1)).collect();
        let mut text = plan.format.line(Tone::Heading, "Nodes, by rank");
        for row in self.0.iter().collect::<Vec<_>>().chunks(NODES_IN_ROW) {
            let groups: Vec<String> = row.chunks(NODES_IN_GROUP).map(group).collect();
            text += &format!("{:>6}  {}\n", row[0].0, groups.join(" "));
        }
        for (usage, ranks) in self.ranks_by_use() {
            let mut words = format!("{} {}", ranks.len(), usage.style().3);
            if usage == Use::Killed {
                words += &format!(": {}", plan.snapshot.hosts(&ranks));
            }
            text += &format!("{}  {}", glyph(usage), plan.format.line(Tone::Plain, &words));
        }
        text
    }
}
