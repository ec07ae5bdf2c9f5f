// SPDX-License-Identifier: LGPL-3.0-only

//! Poses the search's problem: where could this job run, and who is in its way?

use super::{Availability, Choice, Instance, order};
use crate::claims::{Contender, site};
use crate::job::JobFacts;
use crate::model::accounting::{LIMITS, Usage};
use crate::model::class::Precedence;
use crate::model::constraint::Constraint;
use crate::model::job_id::JobId;
use crate::model::request::{Request, Shape};
use crate::model::resources::{Amount, NodeAmount};
use crate::model::time::{Duration, Instant};
use crate::policy::cost::{self, Demand, Pricing};
use crate::policy::displacement::Reach;
use crate::policy::timing;
use crate::reason::Reason;
use crate::scheduler::List;
use crate::search::{Candidate, Fit, Part, Problem, Site};
use crate::settings::Order;
use crate::state::{Job, Ledger, Matching, NodeSet, Place, Revision, Running};
use fixedbitset::FixedBitSet;
use std::sync::Arc;

/// Marks a rank that is not a site.
const NO_SITE: u32 = u32::MAX;
/// A limit is worth more than all nodes together, so nothing can stand in for it.
const LIMIT_WORTH: u64 = 1 << 44;
/// How many of the jobs behind a preemptor may share the cost of its victims.
const LOOK_AHEAD: usize = 32;

/// A job that wants room, and whose request is modelled.
#[derive(Clone, Debug)]
pub struct Preemptor {
    pub facts: JobFacts,
    pub precedence: Precedence,
    /// See [`timing::delay`].
    pub delay: Duration,
    pub request: Arc<Request>,
    pub place: Place,
    pub list: List,
    /// The usable nodes that satisfy its constraints, and are large enough.
    pub nodes: NodeSet,
    /// With all its nodes, whatever it is to keep off: the scheduler may put it on any of them.
    pub contender: Contender,
    /// Those nodes are all of one size.
    pub uniform: bool,
    /// Their mean size, in cores and weighted GPUs.
    node_size: f64,
    /// How far it is over each accounting limit.
    pub excess: Usage,
}

impl Preemptor {
    pub fn new(instance: &Instance, job: &Job) -> Result<Self, Reason> {
        let request = job.facts.request.clone();
        let request = request.map_err(|cause| Reason::Unmodelled { cause: cause.0 })?;
        let Matching { mut nodes, uniform, total, count, .. } =
            instance.cluster.nodes.matching(&request.constraint);
        if !uniform {
            let fits =
                |&rank: &usize| instance.cluster.nodes.capacity(rank).covers(request.shape.each());
            let mut large_enough = FixedBitSet::with_capacity(nodes.len());
            large_enough.extend(nodes.ones().filter(fits));
            nodes = large_enough.into();
        }
        Ok(Self {
            facts: job.facts.clone(),
            precedence: job.precedence,
            delay: timing::delay(&instance.settings, job),
            request,
            place: job.place(),
            list: instance.list_of(job),
            contender: Contender::new(job, instance.list_of(job), nodes.clone()),
            nodes,
            uniform,
            node_size: cost::rate(total) / count.max(1) as f64,
            excess: Usage::default(),
        })
    }

    pub fn least_nodes(&self) -> usize {
        if let Shape::Nodes { count, .. } = self.request.shape { count as usize } else { 1 }
    }

    pub fn id(&self) -> JobId {
        self.facts.id
    }
}

/// A problem, to which candidates can be added.
pub struct Posed {
    pub problem: Problem,
    pub(super) layout: Layout,
    revision: Revision,
}

pub(super) struct Layout {
    site_of_rank: Vec<u32>,
    /// The site that stands for each limit that is exceeded.
    site_of_limit: [u32; LIMITS],
}

impl Layout {
    /// What a running job has on the sites.
    #[inline]
    pub fn parts_in<'a>(
        &'a self,
        view: View,
        preemptor: &Preemptor,
        (id, job): (JobId, &'a Running),
    ) -> impl Iterator<Item = Part> + use<'a> {
        let charges = (self.site_of_limit != [NO_SITE; LIMITS])
            .then(|| view.instance.cluster.jobs[id].facts.charge_against(&preemptor.facts));
        let on_limits =
            charges.into_iter().flat_map(|charges| self.site_of_limit.into_iter().zip(charges));
        let on_limits = on_limits.filter(|&(site, charge)| site != NO_SITE && charge > 0);
        self.parts_of(&job.shares)
            .chain(on_limits.map(|(site, charge)| Part { site, amount: Amount::new(charge, 0) }))
    }

    #[inline]
    pub fn parts_of<'a>(&'a self, shares: &'a [NodeAmount]) -> impl Iterator<Item = Part> + 'a {
        shares.iter().filter_map(|share| {
            let site = *self.site_of_rank.get(share.rank as usize)?;
            (site != NO_SITE).then_some(Part { site, amount: share.amount })
        })
    }
}

impl Posed {
    pub fn suffices(&self) -> bool {
        self.problem.shortfall() == 0
    }

    pub fn reserve(&mut self, candidates: usize) {
        self.problem.candidates.reserve(candidates);
        self.problem.parts.reserve(candidates + self.problem.sites.len());
    }

    #[inline]
    pub fn add(
        &mut self,
        view: View,
        preemptor: &Preemptor,
        (id, job): (JobId, &Running),
        cost: f64,
    ) {
        let candidate = Candidate {
            id,
            class: job.precedence.class.preemptible_after(),
            priority: job.priority,
            default_repo: job.default_repo,
            started: job.started.seconds(),
            nodes: job.shares.len() as u32,
            cost,
            parts: 0..0,
        };
        self.problem.push(candidate, self.layout.parts_in(view, preemptor, (id, job)));
    }
}

/// The instance as it would be after some choices.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub instance: &'a Instance,
    pub available: &'a Availability,
    pub now: Instant,
}

impl<'a> View<'a> {
    pub fn pose(self, job: &Preemptor) -> Posed {
        self.pose_in(job, |rank| self.available.on(&self.instance.cluster, rank))
    }

    /// With `free` on each rank.
    pub fn pose_in(self, job: &Preemptor, free: impl Fn(usize) -> Amount) -> Posed {
        let (shape, whole_nodes) = (job.request.shape, self.instance.scheduler.whole_nodes());
        let nodes = &self.instance.cluster.nodes;
        let mut problem = Problem { need: shape.count().into(), ..Problem::default() };
        let mut site_of_rank = vec![NO_SITE; nodes.len()];
        problem.sites.reserve(job.nodes.count_ones(..));
        for rank in job.nodes.ones() {
            if let Some(site) = site(shape, whole_nodes, rank, nodes.capacity(rank), free(rank)) {
                site_of_rank[rank] = problem.sites.len() as u32;
                problem.sites.push(site);
            }
        }
        let site_of_limit = job.excess.map(|excess| {
            if excess == 0 {
                return NO_SITE;
            }
            let (free, step) = (Amount::ZERO, Amount::new(excess, 0));
            problem.sites.push(Site { rank: None, free, step, max_steps: 1, worth: LIMIT_WORTH });
            problem.need += LIMIT_WORTH;
            problem.sites.len() as u32 - 1
        });
        let revision = self.instance.cluster.jobs.revision();
        Posed { problem, layout: Layout { site_of_rank, site_of_limit }, revision }
    }

    /// A room from an earlier slice, or a new one if jobs have come or gone since.
    pub fn current(self, room: Option<Posed>, job: &Preemptor) -> Posed {
        let revision = self.instance.cluster.jobs.revision();
        room.filter(|room| room.revision == revision).unwrap_or_else(|| self.pose(job))
    }

    /// Whether the job would fit if every usable node were empty.
    pub fn could_ever_fit(self, job: &Preemptor) -> bool {
        let (shape, whole_nodes) = (job.request.shape, self.instance.scheduler.whole_nodes());
        let empty = |rank| {
            let capacity = self.instance.cluster.nodes.capacity(rank);
            Some(site(shape, whole_nodes, rank, capacity, capacity)?.units(capacity))
        };
        let mut units = 0;
        job.excess == Usage::default()
            && job.nodes.ones().filter_map(empty).any(|more| {
                units += more;
                units >= shape.count().into()
            })
    }

    /// Whether the job fits on what is not `busy`.
    pub fn fits_beside(self, job: &Preemptor, busy: &Ledger) -> bool {
        let nodes = &self.instance.cluster.nodes;
        self.pose_in(job, |rank| nodes.capacity(rank) - busy.on(rank)).suffices()
    }

    /// An unmodelled job may want any node.
    pub fn contender(self, job: &Job, modelled: Option<&Preemptor>) -> Contender {
        let all = || self.instance.cluster.nodes.matching(&Constraint::default()).nodes;
        modelled.map_or_else(
            || Contender::new(job, self.instance.list_of(job), all()),
            |it| it.contender.clone(),
        )
    }

    /// Whether the job would fit with these gone, were nothing set aside.
    pub fn fits_without(self, job: &Preemptor, victims: &[JobId]) -> bool {
        let (cluster, mut freed) = (&self.instance.cluster, Ledger::default());
        cluster.jobs.running_among(victims).for_each(|(_, it)| freed.add(&it.shares));
        self.pose_in(job, |rank| self.available.unoccupied(cluster, rank) + freed.on(rank))
            .suffices()
    }

    /// The running jobs on whose end no choice counts.
    pub fn staying(self) -> impl Iterator<Item = (JobId, &'a Running)> {
        let running = self.instance.cluster.jobs.all_running();
        running.filter(move |&(id, _)| !self.available.is_leaving(id))
    }

    /// Whether a running job is within reach, and so near the end of its promise as to be chosen.
    #[inline]
    pub fn may_choose(self, reach: &Reach, job: &Running) -> bool {
        reach.includes(job) && timing::eligible_from(&self.instance.settings, job) <= self.now
    }

    /// How victims are priced. `has_plan` is true for a pending job that needs no more of them.
    pub fn pricing(
        self,
        room: &Posed,
        preemptor: &Preemptor,
        is_candidate: impl Fn(JobId, &Running) -> bool,
        has_plan: impl Fn(JobId) -> bool,
    ) -> Pricing {
        let now = self.now;
        let is_settled = |(id, job): (JobId, &Running)| {
            job.started + cost::SETTLED_AFTER <= now && is_candidate(id, job)
        };
        let demand = (self.instance.settings.order == Order::LostWork
            && self.staying().any(is_settled))
        .then(|| self.demand(room, preemptor, has_plan));
        Pricing { demand, now }
    }

    /// The problem of making room now, posed in one go and priced by `order`.
    pub fn problem_for(self, preemptor: &Preemptor) -> Problem {
        let Instance { settings, cluster, .. } = self.instance;
        let reach =
            Reach::new(&preemptor.facts, preemptor.precedence, settings.scope, &cluster.jobs);
        let mut room = self.pose(preemptor);
        let pricing =
            self.pricing(&room, preemptor, |_, job| self.may_choose(&reach, job), |_| false);
        for (id, job) in self.staying().filter(|(_, job)| self.may_choose(&reach, job)) {
            room.add(self, preemptor, (id, job), pricing.of(job));
        }
        order::apply(self.instance, preemptor, settings.order, &mut room.problem);
        room.problem
    }

    /// Only the next jobs of the same queue are sure to be after the same nodes.
    fn demand(self, room: &Posed, job: &Preemptor, has_plan: impl Fn(JobId) -> bool) -> Demand {
        let size = |shape: Shape, count: u64| {
            let each = match shape {
                Shape::Nodes { .. } if self.instance.scheduler.takes_whole_nodes(shape) => {
                    job.node_size
                }
                _ => cost::rate(shape.each()),
            };
            each * count as f64
        };
        let jobs = &self.instance.cluster.jobs;
        let later = jobs.pending().normal_after(Some(job.place)).take(LOOK_AHEAD).filter_map(
            |Place { job: id, .. }| {
                let facts = &jobs[id].facts;
                let shape = facts.request.as_ref().ok()?.shape;
                let shares = facts.queue == job.facts.queue && !has_plan(id);
                shares.then(|| size(shape, shape.count().into()))
            },
        );
        let own = size(job.request.shape, room.problem.shortfall());
        Demand { own, later: later.sum(), node: job.node_size }
    }

    /// Whether any part of a job would fit on one of `ranks`, with `free` on each.
    pub fn could_land(
        self,
        job: &Preemptor,
        ranks: impl Iterator<Item = usize>,
        free: impl Fn(usize) -> Amount,
    ) -> bool {
        let (nodes, whole_nodes) =
            (&self.instance.cluster.nodes, self.instance.scheduler.whole_nodes());
        let site =
            |rank| site(job.request.shape, whole_nodes, rank, nodes.capacity(rank), free(rank));
        ranks
            .filter(|&rank| job.nodes.contains(rank))
            .filter_map(site)
            .any(|site| site.steps(site.free) > 0)
    }

    /// Whether a choice's placement is still there for the taking. The view must not count it.
    pub fn is_open(self, job: &Preemptor, choice: &Choice) -> bool {
        let cluster = &self.instance.cluster;
        let mut freed: rustc_hash::FxHashMap<u32, Amount> = Default::default();
        for share in cluster.jobs.running_among(choice.leaving()).flat_map(|(_, job)| &job.shares) {
            *freed.entry(share.rank).or_default() += share.amount;
        }
        let is_free = |&NodeAmount { rank, amount }: &NodeAmount| {
            let unoccupied = self.available.unoccupied(cluster, rank as usize);
            let free = unoccupied + freed.get(&rank).copied().unwrap_or_default();
            job.nodes.contains(rank as usize)
                && free.covers(amount + self.available.set_aside_on(rank as usize))
        };
        let is_taken = choice.leaving().any(|&id| self.available.is_leaving(id));
        let mut victims = cluster.jobs.running_among(&choice.victims);
        let is_lawful = victims.all(|(_, it)| job.precedence.may_displace(it.precedence));
        !is_taken
            && is_lawful
            && !choice.placement.is_empty()
            && choice.placement.iter().all(is_free)
    }

    /// Places a job with no victims but some of these, and spares those that it can, dearest
    /// first. None if they do not suffice. The view must not count them as gone.
    pub fn refit(self, job: &Preemptor, mut room: Posed, victims: &[JobId]) -> Option<Choice> {
        let Instance { settings, cluster, .. } = self.instance;
        let reach = (!victims.is_empty())
            .then(|| Reach::new(&job.facts, job.precedence, settings.scope, &cluster.jobs));
        let running =
            cluster.jobs.running_among(victims).filter(|&(id, _)| !self.available.is_leaving(id));
        let running = running.filter(|(_, job)| reach.as_ref().is_some_and(|it| it.includes(job)));
        running.for_each(|it| room.add(self, job, it, cost::lost_work(it.1, self.now)));
        let mut problem = room.problem;
        order::apply(self.instance, job, settings.order, &mut problem);
        let mut fit = Fit::without(&problem, 0..problem.candidates.len());
        fit.prune();
        fit.fits().then(|| choice_of(&fit))
    }
}

/// The victims of a fit, and where the job would run with them gone.
pub fn choice_of(fit: &Fit) -> Choice {
    let problem = fit.problem;
    let on_node = |part: Part| {
        Some(NodeAmount { rank: problem.sites[part.site as usize].rank?, amount: part.amount })
    };
    Choice {
        victims: fit.victims().into_iter().map(|at| problem.candidates[at].id).collect(),
        awaited: Vec::new(),
        placement: fit.placement().into_iter().filter_map(on_node).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planner::fixtures::*;

    /// The victims that a job for one node keeps, of an old job and a young one of higher priority.
    fn kept_under(order: Order) -> Vec<JobId> {
        let mut instance = instance(2);
        instance.settings.order = order;
        for (id, priority) in [(0, 4), (1, 12)] {
            submit(&mut instance.cluster, standby(id.into(), 1), priority);
            let allocation = crate::Allocation { shares: shares(id..id + 1), ..Default::default() };
            instance.cluster.start(at(f64::from(id) * 50.0), JobId(id.into()), allocation);
        }
        submit(&mut instance.cluster, normal(9, 1), 16);
        let (available, now) = (&Availability::new(&instance, at(60.0), []), at(60.0));
        let view = View { instance: &instance, available, now };
        let job = Preemptor::new(&instance, &instance.cluster.jobs[JobId(9)]).unwrap();
        view.refit(&job, view.pose(&job), &[JobId(0), JobId(1)]).unwrap().victims
    }

    #[test]
    fn a_refit_spares_by_the_sites_order() {
        assert_eq!([Order::LostWork, Order::Priority].map(kept_under), [[JobId(1)], [JobId(0)]]);
    }
}
