// SPDX-License-Identifier: LGPL-3.0-only

//! The cheapest set of items whose gains reach a target, exactly.

use std::cmp::Ordering;
use std::collections::BTreeMap;

/// Past this many table cells the greedy answer stands. Whole-node jobs on 16,384 nodes come
/// in at most 180 sizes, and so stay below it.
const MAX_CELLS: u64 = 3 << 20;
/// The greedy answer takes this many of the items past the split in order of price.
const GREEDY_REACH: usize = 1024;
/// Cells filled in one slice: about two milliseconds.
const SLICE: usize = 100_000;

#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub index: usize,
    pub gain: u64,
    pub cost: f64,
}

impl Item {
    fn price(&self) -> f64 {
        self.cost / self.gain as f64
    }
}

/// Bounds settle most items. The rest go into a table, a group of equal gains at a time.
pub struct Cover {
    chosen: Vec<Item>,
    /// What the table must reach.
    target: usize,
    groups: Vec<(u64, Vec<Item>)>,
    /// The least cost of gaining at least each amount, as far as can be reached.
    costs: Vec<f64>,
    /// For each group in the table, how many of its items each amount takes.
    counts: Vec<Vec<u32>>,
}

impl Cover {
    /// Together all the items must reach `target`.
    pub fn new(mut items: Vec<Item>, target: u64) -> Self {
        items.iter_mut().for_each(|item| item.gain = item.gain.min(target));
        // The linear relaxation takes the items before `split`, and part of that one.
        let (split, missing) = split_by_price(&mut items, target);
        let (price, later) = (items[split].price(), &mut items[split..]);
        let nearest = later.len().min(GREEDY_REACH);
        later.select_nth_unstable_by(nearest - 1, by_price);
        later[..nearest].sort_unstable_by(by_price);
        let finish = finish_greedily(later, missing);

        // An item whose reduced cost exceeds the gap keeps its place in every better answer.
        let cost_of = |items: &[Item]| items.iter().map(|item| item.cost).sum::<f64>();
        let slack = (cost_of(&items[..split]) + cost_of(&finish)) * 1e-12;
        let gap = cost_of(&finish) - price * missing as f64 + slack;
        let reduced = |item: &Item| item.cost - price * item.gain as f64;
        let chosen: Vec<Item> = items.iter().filter(|item| reduced(item) < -gap).copied().collect();
        let open = items.iter().filter(|item| reduced(item).abs() <= gap);

        let divisor = open.clone().fold(0, |divisor, item| gcd(divisor, item.gain)).max(1);
        let rest = (target - chosen.iter().map(|item| item.gain).sum::<u64>()).div_ceil(divisor);
        let groups = by_gain(open.map(|item| Item { gain: item.gain / divisor, ..*item }), rest);
        let (chosen, target, groups) = match rest.saturating_mul(groups.len() as u64) {
            ..=MAX_CELLS => (chosen, rest as usize, groups.into_iter().collect()),
            _ => ([&items[..split], &finish].concat(), 0, Vec::new()),
        };
        Self { chosen, target, groups, costs: vec![0.0], counts: Vec::new() }
    }

    /// Fills a slice of the table. Once it is full, returns the indexes of the items to take.
    pub fn resume(&mut self) -> Option<Vec<usize>> {
        let mut cells = 0;
        while let Some((gain, group)) = self.groups.get(self.counts.len()) {
            if cells > SLICE {
                return None;
            }
            let mut merge = Merge::new(&self.costs, group, *gain as usize, self.target);
            for residue in 0..merge.gain.min(merge.costs.len()) {
                let rows = (merge.costs.len() - residue).div_ceil(merge.gain);
                merge.fill(residue, 0..rows, 0, rows);
            }
            cells += merge.costs.len();
            self.counts.push(merge.counts);
            self.costs = merge.costs;
        }
        let mut missing = self.target;
        for ((gain, group), counts) in self.groups.iter().zip(&self.counts).rev() {
            let count = counts[missing] as usize;
            self.chosen.extend(&group[..count]);
            missing = missing.saturating_sub(count * *gain as usize);
        }
        Some(self.chosen.iter().map(|item| item.index).collect())
    }
}

fn by_price(a: &Item, b: &Item) -> Ordering {
    a.price().total_cmp(&b.price()).then(a.index.cmp(&b.index))
}

/// Puts first the items of least price that fall short of the target, and next the one that
/// reaches it. Returns its place, and what is missing before it. Halving spares a sort.
fn split_by_price(items: &mut [Item], mut missing: u64) -> (usize, u64) {
    let (mut low, mut high) = (0, items.len());
    while high - low > 1 {
        let middle = low.midpoint(high);
        items[low..high].select_nth_unstable_by(middle - low, by_price);
        let gain: u64 = items[low..middle].iter().map(|item| item.gain).sum();
        if gain < missing {
            (low, missing) = (middle, missing - gain);
        } else {
            high = middle;
        }
    }
    (low, missing)
}

/// Groups by gain, cheapest first, keeping no more of a group than could be needed.
fn by_gain(items: impl Iterator<Item = Item>, target: u64) -> BTreeMap<u64, Vec<Item>> {
    let mut groups: BTreeMap<u64, Vec<Item>> = BTreeMap::new();
    for item in items {
        let gain = item.gain.min(target);
        groups.entry(gain).or_default().push(Item { gain, ..item });
    }
    let cheaper = |a: &Item, b: &Item| a.cost.total_cmp(&b.cost).then(a.index.cmp(&b.index));
    for (gain, group) in &mut groups {
        let useful = target.div_ceil(*gain) as usize;
        if useful < group.len() {
            group.select_nth_unstable_by(useful, cheaper);
            group.truncate(useful);
        }
        group.sort_unstable_by(cheaper);
    }
    groups
}

/// Takes the items that fall short of `missing` in turn, and ends at the best place to end.
fn finish_greedily(items: &[Item], mut missing: u64) -> Vec<Item> {
    let (mut taken, mut cost) = (Vec::new(), 0.0);
    let mut best = (f64::INFINITY, 0, items[0]);
    for item in items {
        if item.gain < missing {
            missing -= item.gain;
            cost += item.cost;
            taken.push(*item);
        } else if cost + item.cost < best.0 {
            best = (cost + item.cost, taken.len(), *item);
        }
    }
    taken.truncate(best.1);
    taken.push(best.2);
    taken
}

/// Adds one group to the table. The cost of its k cheapest items is convex in k, so the best
/// source cell rises with the target cell, and halving finds them all in n log n.
struct Merge<'a> {
    before: &'a [f64],
    prefix_costs: Vec<f64>,
    gain: usize,
    costs: Vec<f64>,
    counts: Vec<u32>,
}

impl<'a> Merge<'a> {
    fn new(before: &'a [f64], group: &[Item], gain: usize, target: usize) -> Self {
        let mut prefix_costs = vec![0.0];
        for item in group {
            prefix_costs.push(prefix_costs[prefix_costs.len() - 1] + item.cost);
        }
        let cells = (before.len() + gain * group.len()).min(target + 1);
        Self { before, prefix_costs, gain, costs: vec![0.0; cells], counts: vec![0; cells] }
    }

    /// Row r is cell `residue + r * gain`. Source s is row s - 1, and source 0 is "nothing".
    fn fill(&mut self, residue: usize, rows: std::ops::Range<usize>, low: usize, high: usize) {
        if rows.is_empty() {
            return;
        }
        let row = rows.start.midpoint(rows.end - 1);
        let first = low.max((row + 2).saturating_sub(self.prefix_costs.len()));
        let mut best = (f64::INFINITY, first);
        for source in first..=high.min(row + 1) {
            let cell = (residue + source * self.gain).saturating_sub(self.gain);
            let Some(before) = self.before.get(cell) else { break };
            let cost = before + self.prefix_costs[row + 1 - source];
            if cost <= best.0 {
                best = (cost, source);
            }
        }
        let cell = residue + row * self.gain;
        (self.costs[cell], self.counts[cell]) = (best.0, (row + 1 - best.1) as u32);
        self.fill(residue, rows.start..row, low, best.1);
        self.fill(residue, row + 1..rows.end, best.1, high);
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_over_the_best_price_when_that_leaves_a_dear_remainder() {
        let items = [(3, 3.0), (2, 2.2), (2, 2.2), (1, 2.0)].into_iter().enumerate();
        let items = items.map(|(index, (gain, cost))| Item { index, gain, cost });
        assert_eq!(Cover::new(items.collect(), 4).resume(), Some(vec![1, 2]));
    }
}
