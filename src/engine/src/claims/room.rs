// SPDX-License-Identifier: LGPL-3.0-only

//! The room that a job needs, and how much it could lose to another and still start.

use super::{Contender, View};
use crate::model::request::Shape;
use crate::model::resources::{self, Amount, NodeAmount};
use crate::search::Site;
use crate::state::NodeSet;
use fixedbitset::FixedBitSet;

/// What one node can give a request, or None if it never could.
pub fn site(
    shape: Shape,
    whole_nodes: bool,
    rank: usize,
    capacity: Amount,
    free: Amount,
) -> Option<Site> {
    let (step, max_steps, worth) = match shape {
        Shape::Nodes { exclusive, .. } if exclusive || whole_nodes => (capacity, 1, 1),
        Shape::Nodes { each, .. } => (each, 1, 1),
        Shape::Slots { each, .. } if whole_nodes => (capacity, 1, capacity.holds(each).into()),
        Shape::Slots { each, .. } => (each, u32::MAX, 1),
    };
    let rank = Some(rank as u32);
    capacity.covers(shape.each()).then_some(Site { rank, free, step, max_steps, worth })
}

#[derive(Clone, Debug, Default)]
pub struct Room {
    /// What the owner needs, and no more.
    pub needed: Vec<NodeAmount>,
    /// The ranks of that, and any that the owner may be left in exchange for them.
    pub ranks: NodeSet,
    /// All that the owner could use when the time comes. None if that was not worked out.
    pool: Option<Vec<Site>>,
    /// How many of the pool's units it can do without.
    spare: u64,
    /// The spare units are those of jobs that would have to be ended for it.
    pub spare_costs_kills: bool,
    /// It comes back in one piece, leaving no gap for another job to fill.
    pub is_freed_at_once: bool,
}

/// What a job could take from the pool on one node.
struct Loss {
    rank: usize,
    most: u64,
    /// The most for each of the job's slots or nodes.
    rate: f64,
    taken: Amount,
}

impl Room {
    /// The owner needs `need` units of the pool.
    pub fn new(needed: Vec<NodeAmount>, mut pool: Vec<Site>, need: u64) -> Self {
        pool.retain(|site| site.rank.is_some() && site.units(site.free) > 0);
        let spare = pool.iter().map(|site| site.units(site.free)).sum::<u64>().saturating_sub(need);
        let ranks = FixedBitSet::from_iter(resources::ranks(&needed)).into();
        Self { needed, ranks, pool: Some(pool), spare, ..Self::default() }
    }

    /// For a job that can do without none of it.
    pub fn exactly(needed: Vec<NodeAmount>) -> Self {
        Self { pool: None, ..Self::new(needed, Vec::new(), 0) }
    }

    /// Forgets the part of the pool on which no job could start now.
    pub fn keep_only(&mut self, is_open: impl Fn(usize) -> bool) {
        if let Some(pool) = &mut self.pool {
            pool.retain(|site| is_open(rank_of(site)));
        }
    }

    /// A job has started on these nodes.
    pub fn take(&mut self, amounts: &[NodeAmount]) {
        let Some(pool) = &mut self.pool else { return };
        for NodeAmount { rank, amount } in amounts {
            if let Ok(at) = pool.binary_search_by_key(&Some(*rank), |site| site.rank) {
                let site = &mut pool[at];
                let before = site.units(site.free);
                site.free -= *amount;
                self.spare = self.spare.saturating_sub(before - site.units(site.free));
            }
        }
    }

    /// What could still be spared, wherever on its nodes a job came to have room. None if the owner
    /// could then be short.
    pub fn spare_beside(
        &self,
        shape: Shape,
        nodes: &FixedBitSet,
        takes_whole_nodes: bool,
    ) -> Option<u64> {
        let loss_on = |site: &Site| {
            let units = site.units(site.free);
            let aligned = site.step.times(site.steps(site.free));
            if takes_whole_nodes { units } else { units - site.units(aligned - shape.each()) }
        };
        let shared = self.pool.as_ref()?.iter().filter(|site| nodes.contains(rank_of(site)));
        let (worst, all) = shared
            .fold((0, 0), |(worst, all), it| (loss_on(it).max(worst), all + it.units(it.free)));
        self.spare.checked_sub(all.min(worst * u64::from(shape.count())))
    }

    pub fn spare(&self) -> u64 {
        self.spare
    }

    pub fn set_spare(&mut self, spare: u64) {
        self.spare = spare;
    }

    /// The ranks that a job must keep off if it starts now, besides those `avoided`. There are none if the owner has enough
    /// wherever it lands.
    pub(super) fn ranks_to_avoid(
        &self,
        job: &Contender,
        avoided: &FixedBitSet,
        may_use_spare: bool,
        view: &View,
    ) -> FixedBitSet {
        let Some(pool) = &self.pool else {
            return view.landings(job).filter(|&it| self.ranks.contains(it)).collect();
        };
        let (mut losses, mut spare) = (losses(pool, job, view), self.spare);
        losses.retain(|loss| !avoided.contains(loss.rank));
        if !may_use_spare {
            losses.retain(|loss| self.ranks.contains(loss.rank));
            spare = 0;
        }
        if worst(&mut losses, job, view) <= spare {
            return FixedBitSet::new();
        }
        losses.sort_by_key(|loss| (loss.most, self.ranks.contains(loss.rank)));
        let mut sum = 0;
        let affordable = losses.iter().position(|loss| {
            sum += loss.most;
            sum > spare
        });
        losses[affordable.unwrap_or(losses.len())..].iter().map(|loss| loss.rank).collect()
    }

    /// A job has been let go. Where it will land is unknown, so the worst is assumed.
    pub(super) fn charge(&mut self, job: &Contender, avoid: &FixedBitSet, view: &View) {
        let Some(pool) = &mut self.pool else { return };
        let mut losses = losses(pool, job, view);
        losses.retain(|loss| !avoid.contains(loss.rank));
        // Cores that the owner could not have used may be gone too, and cushion no later loss.
        let mut sites = pool.iter_mut();
        for loss in &losses {
            let site =
                sites.find(|site| rank_of(site) == loss.rank).expect("they are in one order");
            let usable = site.step.times(site.steps(site.free));
            site.free = usable + (site.free - usable - loss.taken);
        }
        self.spare = self.spare.saturating_sub(worst(&mut losses, job, view));
    }
}

fn rank_of(site: &Site) -> usize {
    site.rank.unwrap_or_default() as usize
}

/// For each node of the pool on which the job could start now, or once a cleanup is over.
fn losses(pool: &[Site], job: &Contender, view: &View) -> Vec<Loss> {
    let loss_on = |own: &Site| {
        let (rank, units) = (rank_of(own), own.units(own.free));
        let theirs = view.landing(job, rank)?;
        let steps = theirs.steps(theirs.free).min(most_slots(job));
        let lost = |steps| units - own.units(own.free - theirs.step.times(steps));
        let rate = (1..=steps).map(|it| lost(it) as f64 / f64::from(it)).fold(0.0, f64::max);
        Some(Loss { rank, most: lost(steps), rate, taken: theirs.step.times(steps) })
    };
    pool.iter().filter_map(loss_on).collect()
}

fn most_slots(job: &Contender) -> u32 {
    job.request.as_ref().filter(|it| !it.elastic).map_or(u32::MAX, |it| it.shape.count())
}

/// A bound on what one placement could take: the job's slots go where each costs the most.
fn worst(losses: &mut [Loss], job: &Contender, view: &View) -> u64 {
    let slots_on = |loss: &Loss| Some(view.landing(job, loss.rank)?.worth);
    let fewest = losses.iter().filter_map(slots_on).min().unwrap_or(1);
    let (mut steps, mut sum) = (u64::from(most_slots(job)).div_ceil(fewest) as f64, 0.0);
    losses.sort_by(|a, b| b.rate.total_cmp(&a.rate));
    for loss in losses.iter().take_while(|loss| loss.most > 0) {
        let used = steps.min(loss.most as f64 / loss.rate);
        (steps, sum) = (steps - used, sum + used * loss.rate);
    }
    (sum + 1e-6) as u64
}
