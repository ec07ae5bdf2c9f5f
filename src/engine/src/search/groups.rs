//! The exact answer, where few jobs link one site to another.
//!
//! Linked sites form a group. Once it is settled which of a group's wide jobs go, each site is a
//! small knapsack problem of its own, and the groups together are one more.

use super::{Problem, Site};
use crate::model::resources::Amount;

/// Table cells filled and offers compared: about two milliseconds.
const WORK_BUDGET: usize = 1_500_000;
/// What allocating an offer takes, in the same unit.
const OFFER_WORK: usize = 30;
const MOST_WIDE_JOBS: usize = 12;

#[derive(Clone, Default)]
struct Offer {
    gain: usize,
    cost: f64,
    victims: Vec<usize>,
}

#[derive(Clone, Default)]
struct Group {
    sites: Vec<usize>,
    wide: Vec<usize>,
}

/// The cheapest set, or None if finding it would take too long.
pub fn solve(problem: &Problem) -> Option<Vec<usize>> {
    let shortfall = usize::try_from(problem.shortfall()).ok()?;
    if shortfall.saturating_mul(problem.sites.len() * OFFER_WORK) > WORK_BUDGET {
        return None;
    }
    let mut solver = Solver { problem, shortfall, work_left: WORK_BUDGET, tables: Vec::new() };
    let groups = groups(problem);
    for Group { sites, wide } in &groups {
        let subsets = (wide.len() <= MOST_WIDE_JOBS).then(|| 1 << wide.len())?;
        solver.spend(subsets * sites.len() * 4 * OFFER_WORK)?;
    }
    solver.fill_tables()?;
    let mut offers = vec![Offer::default()];
    for group in &groups {
        let more = solver.offers_of(group)?;
        offers = solver.combine(&offers, &more)?;
    }
    offers.pop().filter(|offer| offer.gain == shortfall).map(|offer| offer.victims)
}

fn groups(problem: &Problem) -> Vec<Group> {
    fn leader(leaders: &mut [usize], mut site: usize) -> usize {
        while leaders[site] != site {
            leaders[site] = leaders[leaders[site]];
            site = leaders[site];
        }
        site
    }
    let mut leaders: Vec<usize> = (0..problem.sites.len()).collect();
    let wide = (0..problem.candidates.len()).filter(|&job| problem.parts_of(job).len() > 1);
    for pair in wide.clone().flat_map(|job| problem.parts_of(job).windows(2)) {
        let [a, b] = [0, 1].map(|at| leader(&mut leaders, pair[at].site as usize));
        leaders[b] = a;
    }
    let mut groups = vec![Group::default(); leaders.len()];
    for site in 0..leaders.len() {
        groups[leader(&mut leaders, site)].sites.push(site);
    }
    for job in wide {
        groups[leader(&mut leaders, problem.parts_of(job)[0].site as usize)].wide.push(job);
    }
    groups.retain(|group| !group.sites.is_empty());
    groups
}

/// Every list of offers is in rising order of gain.
struct Solver<'a> {
    problem: &'a Problem,
    shortfall: usize,
    work_left: usize,
    /// By site.
    tables: Vec<Table>,
}

impl Solver<'_> {
    fn spend(&mut self, work: usize) -> Option<()> {
        self.work_left = self.work_left.checked_sub(work)?;
        Some(())
    }

    fn fill_tables(&mut self) -> Option<()> {
        let problem = self.problem;
        let mut tables = vec![Table::default(); problem.sites.len()];
        for job in 0..problem.candidates.len() {
            if let [part] = problem.parts_of(job) {
                tables[part.site as usize].jobs.push(job);
                tables[part.site as usize].most += part.amount;
            }
        }
        for (table, site) in tables.iter_mut().zip(&problem.sites) {
            table.most = table.most.min(site.step.times(self.most_steps(site)) - site.free);
            let jobs = Some(table.jobs.len()).filter(|&jobs| jobs <= u64::BITS as usize)?;
            self.spend(jobs.saturating_mul(table.cell(table.most) + 1))?;
        }
        tables.iter_mut().for_each(|table| table.fill(problem));
        self.tables = tables;
        Some(())
    }

    /// More steps than these are of no use.
    fn most_steps(&self, site: &Site) -> u32 {
        let wanted = (self.shortfall as u64).div_ceil(site.worth) as u32;
        site.steps(site.free).saturating_add(wanted).min(site.max_steps)
    }

    fn offers_of(&mut self, group: &Group) -> Option<Vec<Offer>> {
        let problem = self.problem;
        let mut all = Vec::new();
        for subset in 0..1 << group.wide.len() {
            let victims: Vec<usize> = members(&group.wide, subset).collect();
            let mut freed = vec![Amount::ZERO; group.sites.len()];
            for part in victims.iter().flat_map(|&job| problem.parts_of(job)) {
                freed[group.sites.binary_search(&(part.site as usize)).ok()?] += part.amount;
            }
            let mut offers = vec![Offer { gain: 0, cost: problem.cost_of(&victims), victims }];
            for (&site, freed) in group.sites.iter().zip(freed) {
                offers = self.combine(&offers, &self.offers_on(site, freed))?;
            }
            all.append(&mut offers);
        }
        all.sort_by_key(|offer| offer.gain);
        Some(all)
    }

    /// What the jobs that lie on one site alone can add to what wide jobs have `freed` there.
    fn offers_on(&self, at: usize, freed: Amount) -> Vec<Offer> {
        let (site, table) = (&self.problem.sites[at], &self.tables[at]);
        let (free, most) = (site.free + freed, self.most_steps(site));
        let offers = (site.steps(free).min(most)..=most).map_while(|steps| {
            let (cost, victims) = table.cheapest(site.step.times(steps) - free)?;
            let gain = u64::from(steps - site.steps(site.free)) * site.worth;
            Some(Offer { gain: gain as usize, cost, victims })
        });
        offers.collect()
    }

    /// The best ways to take one offer of each list.
    fn combine(&mut self, left: &[Offer], right: &[Offer]) -> Option<Vec<Offer>> {
        let most = self.shortfall.min(left.last()?.gain + right.last()?.gain);
        self.spend(left.len() * (right.len() + OFFER_WORK) + most)?;
        let mut best = vec![(f64::INFINITY, &left[0], &right[0]); most + 1];
        for a in left {
            for b in right {
                let best = &mut best[most.min(a.gain + b.gain)];
                if a.cost + b.cost < best.0 {
                    *best = (a.cost + b.cost, a, b);
                }
            }
        }
        let mut offers: Vec<Offer> = Vec::new();
        for (gain, (cost, a, b)) in best.into_iter().enumerate().rev() {
            if cost < offers.last().map_or(f64::INFINITY, |larger| larger.cost) {
                offers.push(Offer { gain, cost, victims: [&a.victims[..], &b.victims].concat() });
            }
        }
        offers.reverse();
        Some(offers)
    }
}

/// The cheapest of one site's `jobs` that free each amount up to `most`.
#[derive(Clone, Default)]
struct Table {
    jobs: Vec<usize>,
    most: Amount,
    /// A cost, and a bit for each job.
    cells: Vec<(f64, u64)>,
}

impl Table {
    fn cell(&self, amount: Amount) -> usize {
        amount.gpus as usize * (self.most.cores as usize + 1) + amount.cores as usize
    }

    fn fill(&mut self, problem: &Problem) {
        let mut cells = vec![(f64::INFINITY, 0); self.cell(self.most) + 1];
        cells[0].0 = 0.0;
        let mut reach = Amount::ZERO;
        for (bit, &job) in self.jobs.iter().enumerate() {
            let (held, price) = (problem.parts_of(job)[0].amount, problem.candidates[job].cost);
            reach = self.most.min(reach + held);
            // Downwards, so that no job is counted twice.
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

    fn cheapest(&self, amount: Amount) -> Option<(f64, Vec<usize>)> {
        let (cost, subset) = self.most.covers(amount).then(|| self.cells[self.cell(amount)])?;
        Some((cost, members(&self.jobs, subset).collect()))
    }
}

fn members(jobs: &[usize], subset: u64) -> impl Iterator<Item = usize> {
    jobs.iter().enumerate().filter(move |(bit, _)| subset >> bit & 1 == 1).map(|(_, &job)| job)
}
