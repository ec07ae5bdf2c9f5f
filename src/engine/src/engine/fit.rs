//! Poses the search's problem from the ledger: where could this job run, and who is in its way?

use super::Engine;
use super::jobs::Tenant;
use crate::cluster::{Matching, NodeSet};
use crate::cost::{self, Demand};
use crate::job::JobFacts;
use crate::model::accounting;
use crate::model::bank::Kin;
use crate::model::job_id::JobId;
use crate::model::request::{Request, Shape};
use crate::model::resources::{Amount, Share};
use crate::search::{self, Candidate, Fit, Part, Problem, Site};
use crate::settings::{Order, Scope};
use fixedbitset::FixedBitSet;
use std::num::NonZeroU64;
use std::sync::Arc;

/// Marks a rank that is not a site.
const NO_SITE: u32 = u32::MAX;
/// How many of the jobs behind a waiting job may share the cost of its victims.
const LOOK_AHEAD: usize = 32;

/// A waiting job whose request is modelled.
#[derive(Clone, Debug)]
pub(super) struct Waiter {
    pub facts: JobFacts,
    pub request: Arc<Request>,
    /// The usable nodes that satisfy its constraints.
    pub nodes: NodeSet,
    /// Those nodes are all of one size.
    pub uniform: bool,
    /// Their mean size, in cores and weighted GPUs.
    pub node_size: f64,
    pub lane: Arc<str>,
    /// How far it is over each accounting limit.
    pub excess: accounting::Usage,
}

/// A problem with no candidates yet.
pub(super) struct Room {
    pub problem: Problem,
    layout: Layout,
}

struct Layout {
    site_of_rank: Vec<u32>,
    /// The site that stands for each limit that is exceeded.
    site_of_limit: [u32; accounting::LIMITS],
}

impl Room {
    pub fn suffices(&self) -> bool {
        self.problem.shortfall() == 0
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
        let Matching { nodes, uniform, mean_size } = self.cluster.matching(&request.constraint);
        Some(Waiter {
            nodes,
            uniform,
            node_size: mean_size,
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
        Room { problem, layout: Layout { site_of_rank, site_of_limit } }
    }

    /// Gives `each` what a running job holds on the sites of a room.
    #[inline]
    fn parts_in(
        &self,
        layout: &Layout,
        waiter: &Waiter,
        (&id, tenant): (&JobId, &Tenant),
        mut each: impl FnMut(Part),
    ) {
        // A job that a plan counts on is in the ledger as gone already.
        if tenant.earmark.is_some_and(|waiter| !self.is_suspended(waiter)) {
            return;
        }
        for share in &tenant.shares {
            let site = layout.site_of_rank[share.rank as usize];
            if site != NO_SITE {
                each(Part { site, amount: share.amount });
            }
        }
        if layout.site_of_limit != [NO_SITE; accounting::LIMITS] {
            let charges =
                layout.site_of_limit.into_iter().zip(self.charge_against(id, &waiter.facts));
            charges
                .filter(|&(site, charge)| site != NO_SITE && charge > 0)
                .for_each(|(site, charge)| each(Part { site, amount: Amount::new(charge, 0) }));
        }
    }

    /// Adds as candidates those of `tenants` to which `cost_of` gives a cost.
    pub(super) fn populate<'a>(
        &self,
        Room { mut problem, layout }: Room,
        waiter: &Waiter,
        tenants: impl Iterator<Item = (&'a JobId, &'a Tenant)>,
        mut cost_of: impl FnMut(&Tenant) -> Option<f64>,
    ) -> Problem {
        let mut examined = 0;
        problem.candidates.reserve(tenants.size_hint().0);
        problem.parts.reserve(tenants.size_hint().0 + problem.sites.len());
        for (id, tenant) in tenants {
            examined += 1;
            let Some(cost) = cost_of(tenant) else { continue };
            let first = problem.parts.len() as u32;
            self.parts_in(&layout, waiter, (id, tenant), |part| problem.parts.push(part));
            let parts = first..problem.parts.len() as u32;
            if !parts.is_empty() {
                problem.candidates.push(Candidate {
                    id: *id,
                    class: tenant.class,
                    priority: tenant.priority,
                    default_repo: tenant.default_repo,
                    started: tenant.since,
                    nodes: tenant.shares.len() as u32,
                    cost,
                    parts,
                });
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
        let eligible = |tenant: &Tenant| {
            tenant.earmark.is_none()
                && may_displace(waiter, tenant, scope)
                && tenant.eligible_from(grace) <= now
        };
        let settled =
            |tenant: &Tenant| tenant.since + cost::SETTLED_AFTER <= now && eligible(tenant);
        let demand = (self.settings.order == Order::LostWork && self.tenants.values().any(settled))
            .then(|| self.demand(&room, waiter));
        self.populate(room, waiter, tenants, |tenant| {
            eligible(tenant).then(|| match demand {
                Some(demand) => demand.price(tenant.rate, now - tenant.saved, tenant.expires - now),
                None => cost::of_work(tenant.rate, now - tenant.saved),
            })
        })
    }

    /// Only the next jobs of the same queue are sure to be after the same nodes.
    fn demand(&self, room: &Room, waiter: &Waiter) -> Demand {
        let size = |shape: Shape, count: u64| {
            let each = match shape {
                Shape::Nodes { exclusive: true, .. } => waiter.node_size,
                Shape::Nodes { .. } if self.survey.scheduler.whole_nodes => waiter.node_size,
                _ => cost::rate(shape.each()),
            };
            each * count as f64
        };
        let behind = self.waiting.contenders.range(self.jobs[&waiter.facts.id].place()..).skip(1);
        let later = behind.take(LOOK_AHEAD).filter_map(|(_, id)| {
            let facts = &self.jobs[id].facts;
            let shape = facts.request.as_ref().ok()?.shape;
            let shares = facts.queue == waiter.facts.queue && !self.plans.contains_key(id);
            shares.then(|| size(shape, shape.count().into()))
        });
        Demand {
            own: size(waiter.request.shape, room.problem.shortfall()),
            later: later.sum(),
            node: waiter.node_size,
        }
    }

    /// The time at which the job would fit, if each tenant left at the time given for it.
    pub(super) fn time_to_fit(
        &self,
        waiter: &Waiter,
        leaves_at: impl Fn(&Tenant) -> f64,
    ) -> Option<f64> {
        let Room { problem, layout } = self.room(waiter);
        let mut returns = Vec::with_capacity(self.tenants.len() + problem.sites.len());
        for (id, tenant) in &self.tenants {
            let time = leaves_at(tenant);
            if time.is_finite() {
                self.parts_in(&layout, waiter, (id, tenant), |part| returns.push((time, part)));
            }
        }
        self.work.set(self.work.get() + self.tenants.len() + returns.len());
        search::time_to_fit(&problem, returns).map(|time| time.max(self.now))
    }

    /// The nodes that `scope` lets the job clear, or None for all.
    pub(super) fn scope_of(&self, waiter: &Waiter) -> Option<FixedBitSet> {
        let group: fn(Kin) -> Option<NonZeroU64> = match self.settings.scope {
            Scope::Any => return None,
            Scope::Facility => |kin| kin.facility,
            Scope::Bank => |kin| kin.bank,
        };
        let own = group(Kin::of(&waiter.facts.bank));
        let mut nodes = FixedBitSet::with_capacity(self.cluster.nodes.len());
        for tenant in self.tenants.values().filter(|job| own.is_some() && group(job.kin) == own) {
            nodes.extend(tenant.shares.iter().map(|share| share.rank as usize));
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

/// Rule 1 and `scope`. A victim must lie wholly within the scope, for all its nodes are cleared.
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
