//! One site as a knapsack problem of its own, in cores and GPUs.

use super::Site;
use crate::model::resources::Amount;

/// The cheapest of a site's items that free each amount up to `most`.
#[derive(Clone, Default)]
pub struct Table {
    /// What the caller knows each by, and what it frees.
    items: Vec<(usize, Amount)>,
    most: Amount,
    /// A cost, and a bit for each item.
    cells: Vec<(f64, u64)>,
}

impl Table {
    pub fn push(&mut self, item: usize, amount: Amount) {
        self.items.push((item, amount));
        self.most += amount;
    }

    /// Leaves out amounts that are of no use. Returns the work of filling it, if it can be filled.
    pub fn limit(&mut self, site: &Site, shortfall: u64) -> Option<usize> {
        self.most = self.most.min(site.step.times(site.most_steps(shortfall)) - site.free);
        (self.items.len() <= u64::BITS as usize).then(|| self.work())
    }

    pub fn work(&self) -> usize {
        self.items.len().saturating_mul(self.cell(self.most) + 1)
    }

    /// How many different gains the site can offer, counting none at all.
    pub fn offer_count(&self, site: &Site) -> usize {
        (site.steps(site.free + self.most) - site.steps(site.free)) as usize + 1
    }

    fn cell(&self, amount: Amount) -> usize {
        amount.gpus as usize * (self.most.cores as usize + 1) + amount.cores as usize
    }

    pub fn fill(&mut self, price_of: impl Fn(usize) -> f64) {
        let mut cells = std::mem::take(&mut self.cells);
        cells.clear();
        cells.resize(self.cell(self.most) + 1, (f64::INFINITY, 0));
        cells[0].0 = 0.0;
        let mut reach = Amount::ZERO;
        for (bit, &(item, held)) in self.items.iter().enumerate() {
            let price = price_of(item);
            reach = self.most.min(reach + held);
            // Downwards, so that no item is counted twice.
            for gpus in (0..=reach.gpus).rev() {
                for cores in (0..=reach.cores).rev() {
                    let amount = Amount::new(cores, gpus);
                    let (cost, subset) = cells[self.cell(amount - held)];
                    if cost + price < cells[self.cell(amount)].0 {
                        cells[self.cell(amount)] = (cost + price, subset | 1 << bit);
                    }
                }
            }
        }
        self.cells = cells;
    }

    /// The least cost of freeing an amount, and the subset that does it.
    pub fn cheapest(&self, amount: Amount) -> Option<(f64, u64)> {
        self.most.covers(amount).then(|| self.cells[self.cell(amount)])
    }

    pub fn members(&self, subset: u64) -> impl Iterator<Item = usize> {
        members(&self.items, subset).map(|item| item.0)
    }
}

/// The items whose bits are set.
pub fn members<T: Copy>(items: &[T], subset: u64) -> impl Iterator<Item = T> {
    items.iter().enumerate().filter(move |(bit, _)| subset >> bit & 1 == 1).map(|(_, &item)| item)
}
