//! The cheapest set of items whose gains reach a target, exactly.

use std::collections::BTreeMap;

/// Past this many table cells the greedy answer stands. Whole-node jobs on 16,384 nodes come
/// in at most 180 sizes, and so stay below it.
const MAX_CELLS: u64 = 3 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub index: usize,
    pub gain: u64,
    pub cost: f64,
}

/// The items' indexes. Together all the items must reach `target`.
pub fn cheapest_cover(items: Vec<Item>, target: u64) -> Vec<usize> {
    let mut items: Vec<Item> = by_gain(items, target).into_values().flatten().collect();
    let ratio = |item: &Item| item.cost / item.gain as f64;
    items.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));

    // The linear relaxation takes the items before `split`, and part of that one.
    let (mut split, mut missing, mut prefix_cost) = (0, target, 0.0);
    while items[split].gain < missing {
        missing -= items[split].gain;
        prefix_cost += items[split].cost;
        split += 1;
    }
    let price = ratio(&items[split]);
    let floor = prefix_cost + price * missing as f64;
    let finish = finish_greedily(&items[split..], missing);
    let ceiling = prefix_cost + finish.iter().map(|item| item.cost).sum::<f64>();

    // An item whose reduced cost exceeds the gap keeps its place in every better answer.
    let gap = ceiling - floor + ceiling * 1e-12;
    let (core, settled): (Vec<Item>, Vec<Item>) =
        items.iter().partition(|item| (item.cost - price * item.gain as f64).abs() <= gap);
    let mut chosen: Vec<Item> = settled.into_iter().filter(|item| ratio(item) < price).collect();
    let rest = target - chosen.iter().map(|item| item.gain).sum::<u64>();
    match by_table(core, rest) {
        Some(best) => chosen.extend(best),
        None => chosen = items[..split].iter().copied().chain(finish).collect(),
    }
    chosen.iter().map(|item| item.index).collect()
}

/// Groups by gain, cheapest first, keeping no more of a group than could be needed.
fn by_gain(items: Vec<Item>, target: u64) -> BTreeMap<u64, Vec<Item>> {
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

/// Dynamic programming, a group of equal gains at a time.
fn by_table(items: Vec<Item>, target: u64) -> Option<Vec<Item>> {
    let divisor = items.iter().fold(0, |divisor, item| gcd(divisor, item.gain)).max(1);
    let target = target.div_ceil(divisor);
    let scaled = items.into_iter().map(|item| Item { gain: item.gain / divisor, ..item });
    let groups = by_gain(scaled.collect(), target);
    if target.saturating_mul(groups.len() as u64) > MAX_CELLS {
        return None;
    }
    let target = target as usize;
    // The least cost of gaining at least each amount, as far as can be reached.
    let mut costs = vec![0.0];
    let mut counts = Vec::new();
    for (&gain, group) in &groups {
        let mut merge = Merge::new(&costs, group, gain as usize, target);
        for residue in 0..merge.gain.min(merge.costs.len()) {
            let rows = (merge.costs.len() - residue).div_ceil(merge.gain);
            merge.fill(residue, 0..rows, 0, rows);
        }
        counts.push(merge.counts);
        costs = merge.costs;
    }
    let mut missing = target;
    let mut chosen = Vec::new();
    for ((&gain, group), counts) in groups.iter().zip(&counts).rev() {
        let count = *counts.get(missing)? as usize;
        chosen.extend(&group[..count]);
        missing = missing.saturating_sub(count * gain as usize);
    }
    Some(chosen)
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
