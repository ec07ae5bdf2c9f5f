//! The problem as it would be if each part of a wide job could go on its own, at its own price.
//!
//! No job then links two sites, so the answer is exact and quick. While the prices of a job's
//! parts add up to its cost, that answer is a floor on the cost of the real one.

use super::Problem;
use super::table::Table;

/// The most work that one answer may take: a few milliseconds.
const MOST_WORK: usize = 2_000_000;

/// Units that a site can gain, their cost, and the subset of its table that gains them.
type Offer = (usize, f64, u64);

pub struct Relaxation {
    shortfall: usize,
    /// By index in [`Problem::parts`].
    prices: Vec<f64>,
    tables: Vec<Table>,
    /// By site; empty if its prices have changed.
    offers: Vec<Vec<Offer>>,
    /// Table cells filled and offers compared so far.
    pub work: usize,
}

impl Relaxation {
    /// None if the problem is too large for this.
    pub fn new(problem: &Problem) -> Option<Self> {
        let shortfall = usize::try_from(problem.shortfall()).ok()?;
        let mut tables = vec![Table::default(); problem.sites.len()];
        for (at, part) in problem.parts.iter().enumerate() {
            tables[part.site as usize].push(at, part.amount);
        }
        let mut work_left = MOST_WORK;
        for (table, site) in tables.iter_mut().zip(&problem.sites) {
            work_left = work_left.checked_sub(table.limit(site, shortfall as u64)?)?;
            work_left = work_left.checked_sub(shortfall.saturating_mul(table.offer_count(site)))?;
        }
        let (prices, offers) = (vec![0.0; problem.parts.len()], vec![Vec::new(); tables.len()]);
        Some(Self { shortfall, prices, tables, offers, work: 0 })
    }

    pub fn set_price(&mut self, problem: &Problem, part: usize, price: f64) {
        self.prices[part] = price;
        self.offers[problem.parts[part].site as usize].clear();
    }

    /// The least cost, which is infinite if nothing works, and the parts that go.
    pub fn solve(&mut self, problem: &Problem) -> (f64, Vec<usize>) {
        let width = self.shortfall + 1;
        // Row n has the least cost of each gain or more from the first n sites.
        let mut costs = vec![f64::INFINITY; width * (self.tables.len() + 1)];
        costs[0] = 0.0;
        for at in 0..self.tables.len() {
            self.update_offers(problem, at);
            let (before, after) = costs[at * width..][..2 * width].split_at_mut(width);
            for &(gain, cost, _) in &self.offers[at] {
                let (covered, rest) = after.split_at_mut(gain);
                covered.iter_mut().for_each(|least| *least = least.min(cost));
                rest.iter_mut()
                    .zip(&*before)
                    .for_each(|(least, sum)| *least = least.min(sum + cost));
            }
            self.work += width * self.offers[at].len();
        }
        let (mut missing, mut parts) = (self.shortfall, Vec::new());
        for (at, offers) in self.offers.iter().enumerate().rev() {
            let total =
                |offer: &&Offer| costs[at * width + missing.saturating_sub(offer.0)] + offer.1;
            if let Some(&(gain, _, subset)) =
                offers.iter().min_by(|a, b| total(a).total_cmp(&total(b)))
            {
                missing = missing.saturating_sub(gain);
                parts.extend(self.tables[at].members(subset));
            }
        }
        (costs[costs.len() - 1], parts)
    }

    fn update_offers(&mut self, problem: &Problem, at: usize) {
        if !self.offers[at].is_empty() {
            return;
        }
        let (site, table) = (&problem.sites[at], &mut self.tables[at]);
        table.fill(|part| self.prices[part]);
        self.work += table.work();
        let first = site.steps(site.free);
        self.offers[at].extend((first..=site.most_steps(self.shortfall as u64)).map_while(
            |steps| {
                let (cost, subset) = table.cheapest(site.step.times(steps) - site.free)?;
                let gain = (u64::from(steps - first) * site.worth).min(self.shortfall as u64);
                Some((gain as usize, cost, subset))
            },
        ));
    }
}
