//! The exact answer, where few jobs link one site to another.
//!
//! Linked sites form a group. Once it is settled which of a group's wide jobs go, each site is a
//! small knapsack problem of its own, and the groups together are one more.

use super::Problem;
use super::table::{Table, members};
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
                tables[part.site as usize].push(job, part.amount);
            }
        }
        for (table, site) in tables.iter_mut().zip(&problem.sites) {
            self.spend(table.limit(site, self.shortfall as u64)?)?;
        }
        tables.iter_mut().for_each(|table| table.fill(|job| problem.candidates[job].cost));
        self.tables = tables;
        Some(())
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
        let (free, most) = (site.free + freed, site.most_steps(self.shortfall as u64));
        let offers = (site.steps(free).min(most)..=most).map_while(|steps| {
            let (cost, subset) = table.cheapest(site.step.times(steps) - free)?;
            let gain = u64::from(steps - site.steps(site.free)) * site.worth;
            Some(Offer { gain: gain as usize, cost, victims: table.members(subset).collect() })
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
