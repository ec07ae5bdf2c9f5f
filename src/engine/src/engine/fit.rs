//! Poses the search's problem from the ledger: where could this job run, and who is in its way?

use super::Engine;
use super::jobs::Tenant;
use crate::cluster::{Matching, NodeSet};
use crate::cost;
use crate::job::JobFacts;
use crate::model::job_id::JobId;
use crate::model::request::{Request, Shape};
use crate::model::resources::{Amount, Share};
use crate::model::{accounting, bank};
use crate::search::{Candidate, Fit, Part, Problem, Site};
use crate::settings::Scope;
use fixedbitset::FixedBitSet;
use std::sync::Arc;

/// Marks a rank that is not a site.
const NO_SITE: u32 = u32::MAX;

/// A waiting job whose request is modelled.
#[derive(Clone, Debug)]
pub(super) struct Waiter {
    pub facts: JobFacts,
    pub request: Arc<Request>,
    /// The usable nodes that satisfy its constraints.
    pub nodes: NodeSet,
    /// Those nodes are all of one size.
    pub uniform: bool,
    pub lane: Arc<str>,
    /// How far it is over each accounting limit.
    pub excess: accounting::Usage,
}

/// A problem with no candidates yet.
pub(super) struct Room {
    pub problem: Problem,
    site_of_rank: Vec<u32>,
    /// The site that stands for each limit that is exceeded.
    site_of_limit: [u32; 5],
}

impl Room {
    pub fn suffices(&self) -> bool {
        Fit::new(&self.problem).fits()
    }
}

/// What one node can give a request, or None if it never could.
fn site(
    shape: Shape,
    whole_nodes: bool,
    rank: u32,
    capacity: Amount,
    free: Amount,
) -> Option<Site> {
    let (step, max_steps, worth) = match shape {
        Shape::Nodes { exclusive, .. } if exclusive || whole_nodes => (capacity, 1, 1),
        Shape::Nodes { each, .. } => (each, 1, 1),
        Shape::Slots { each, .. } if whole_nodes => (capacity, 1, capacity.holds(each).into()),
        Shape::Slots { each, .. } => (each, u32::MAX, 1),
    };
    capacity.covers(shape.each()).then_some(Site { rank: Some(rank), free, step, max_steps, worth })
}

impl Engine {
    /// None if the job is unmodelled.
    pub(super) fn waiter(&mut self, id: JobId) -> Option<Waiter> {
        let facts = self.jobs.get(&id)?.facts.clone();
        let request = facts.request.clone().ok()?;
        let Matching { nodes, uniform } = self.cluster.matching(&request.constraint);
        Some(Waiter {
            nodes,
            uniform,
            lane: self.survey.scheduler.lane(&facts.queue),
            excess: accounting::Usage::default(),
            request,
            facts,
        })
    }

    pub(super) fn room(&self, waiter: &Waiter) -> Room {
        let (shape, whole_nodes) = (waiter.request.shape, self.survey.scheduler.whole_nodes);
        let mut problem = Problem { need: shape.count().into(), ..Problem::default() };
        let mut site_of_rank = vec![NO_SITE; self.cluster.nodes.len()];
        problem.sites.reserve(waiter.nodes.count_ones(..));
        for rank in waiter.nodes.ones() {
            let node = &self.cluster.nodes[rank];
            if let Some(site) =
                site(shape, whole_nodes, rank as u32, node.capacity, node.available())
            {
                site_of_rank[rank] = problem.sites.len() as u32;
                problem.sites.push(site);
            }
        }
        // A limit is worth more than all nodes together, so nothing can stand in for it.
        const LIMIT_WORTH: u64 = 1 << 44;
        let site_of_limit = waiter.excess.map(|excess| {
            if excess == 0 {
                return NO_SITE;
            }
            let (free, step) = (Amount::ZERO, Amount::new(excess, 0));
            problem.sites.push(Site { rank: None, free, step, max_steps: 1, worth: LIMIT_WORTH });
            problem.need += LIMIT_WORTH;
            problem.sites.len() as u32 - 1
        });
        self.work.set(self.work.get() + problem.sites.len());
        Room { problem, site_of_rank, site_of_limit }
    }

    /// Adds as candidates those of `tenants` to which `cost_of` gives a cost.
    pub(super) fn populate<'a>(
        &self,
        room: Room,
        waiter: &Waiter,
        tenants: impl Iterator<Item = (&'a JobId, &'a Tenant)>,
        mut cost_of: impl FnMut(&Tenant) -> Option<f64>,
    ) -> Problem {
        let Room { mut problem, site_of_rank, site_of_limit } = room;
        let has_limits = site_of_limit != [NO_SITE; 5];
        let mut examined = 0;
        for (&id, tenant) in tenants {
            examined += 1;
            let holds_on = tenant.earmark.is_none_or(|waiter| self.is_suspended(waiter));
            let Some(cost) = holds_on.then(|| cost_of(tenant)).flatten() else {
                continue;
            };
            let candidate = Candidate {
                id,
                class: tenant.class,
                priority: tenant.priority,
                default_repo: tenant.default_repo,
                started: tenant.since,
                nodes: tenant.shares.len() as u32,
                cost,
                parts: 0..0,
            };
            let on_nodes = tenant.shares.iter().filter_map(|share| {
                let site = site_of_rank[share.rank as usize];
                (site != NO_SITE).then_some(Part { site, amount: share.amount })
            });
            if has_limits {
                let charges = site_of_limit.into_iter().zip(self.charge_against(id, &waiter.facts));
                let on_limits = charges
                    .filter(|&(site, charge)| site != NO_SITE && charge > 0)
                    .map(|(site, charge)| Part { site, amount: Amount::new(charge, 0) });
                problem.push(candidate, on_nodes.chain(on_limits));
            } else {
                problem.push(candidate, on_nodes);
            }
        }
        self.work.set(self.work.get() + examined + problem.parts.len());
        problem
    }

    /// The problem of making room now, among `tenants`, at the cost of their lost work.
    pub(super) fn victim_problem<'a>(
        &self,
        room: Room,
        waiter: &Waiter,
        scope: Option<&FixedBitSet>,
        tenants: impl Iterator<Item = (&'a JobId, &'a Tenant)>,
    ) -> Problem {
        let (now, grace) = (self.now, self.settings.grace);
        self.populate(room, waiter, tenants, |tenant| {
            let eligible = tenant.earmark.is_none()
                && may_displace(waiter, tenant, scope)
                && tenant.eligible_from(grace) <= now;
            eligible.then(|| cost::of_work(tenant.rate, now - tenant.saved))
        })
    }

    /// The time at which the job would fit, if each tenant left at the time given for it.
    pub(super) fn time_to_fit(
        &self,
        waiter: &Waiter,
        leaves_at: impl Fn(&Tenant) -> f64,
    ) -> Option<f64> {
        let problem = self.populate(self.room(waiter), waiter, self.tenants.iter(), |tenant| {
            Some(leaves_at(tenant)).filter(|time| time.is_finite())
        });
        if !Fit::without(&problem, 0..problem.candidates.len()).fits() {
            return None;
        }
        let time = |at: usize| problem.candidates[at].cost;
        let mut order: Vec<usize> = (0..problem.candidates.len()).collect();
        order.sort_unstable_by(|&a, &b| time(a).total_cmp(&time(b)));
        let length = problem.prefix_that_fits(&order)?;
        Some(order[..length].last().map_or(self.now, |&last| time(last).max(self.now)))
    }

    /// The nodes that `scope` lets the job clear, or None for all.
    pub(super) fn scope_of(&self, waiter: &Waiter) -> Option<FixedBitSet> {
        let group: fn(&str) -> &str = match self.settings.scope {
            Scope::Any => return None,
            Scope::Facility => bank::facility,
            Scope::Bank => |bank| bank,
        };
        let own = group(&waiter.facts.bank);
        let mut nodes = FixedBitSet::with_capacity(self.cluster.nodes.len());
        for (id, tenant) in &self.tenants {
            if !own.is_empty() && group(&self.jobs[id].facts.bank) == own {
                nodes.extend(tenant.shares.iter().map(|share| share.rank as usize));
            }
        }
        Some(nodes)
    }

    /// Whether an earlier placement is still there for the taking.
    pub(super) fn still_open(&self, waiter: &Waiter, placement: &[Share]) -> bool {
        !placement.is_empty()
            && placement.iter().all(|share| {
                let rank = share.rank as usize;
                waiter.nodes.contains(rank)
                    && self.cluster.nodes[rank].available().covers(share.amount)
            })
    }
}

/// Rules 1 and `scope`. A victim must lie wholly within the scope, for all its nodes are cleared.
#[inline]
pub(super) fn may_displace(waiter: &Waiter, tenant: &Tenant, scope: Option<&FixedBitSet>) -> bool {
    tenant.class < waiter.facts.class
        && scope.is_none_or(|nodes| tenant.shares.iter().all(|s| nodes.contains(s.rank as usize)))
}

/// Where the job would run with these victims gone.
pub(super) fn placement(problem: &Problem, victims: &[usize]) -> Vec<Share> {
    let parts = Fit::without(problem, victims.iter().copied()).placement();
    let on_node = |part: Part| {
        Some(Share { rank: problem.sites[part.site as usize].rank?, amount: part.amount })
    };
    parts.into_iter().filter_map(on_node).collect()
}

pub(super) fn ids(problem: &Problem, victims: &[usize]) -> Vec<JobId> {
    victims.iter().map(|&victim| problem.candidates[victim].id).collect()
}
