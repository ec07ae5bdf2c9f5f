// SPDX-License-Identifier: LGPL-3.0-only

//! How each job truly stands to its group's share, worked out afresh from the rules in the manual.

use super::cluster::each_rank;
use super::job::{Job, Phase};
use super::script::LONGEST_PLAN_TIMEOUT;
use super::world::World;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::Amount;
use std::cmp::Reverse;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Queue(usize),
    Bank(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub is_borrowed: bool,
    pub is_entitled: bool,
    /// The least that it could be given fits on top of its group's running jobs.
    pub could_fit: bool,
}

fn weight(amount: Amount) -> f64 {
    f64::from(amount.cores + 8 * amount.gpus)
}

fn held(job: &Job) -> f64 {
    job.shares.iter().map(|it| weight(it.amount)).sum()
}

fn tier(job: &Job) -> i32 {
    job.demand.tier.unwrap_or(0)
}

pub fn group_of(world: &World, job: &Job) -> Option<Group> {
    let (cluster, queue) = (&world.cluster, job.demand.queue);
    let bank = cluster.bank_shares.iter().position(|it| *it.0 == *job.facts.bank);
    cluster.queues[queue].share.map(|_| Group::Queue(queue)).or(bank.map(Group::Bank))
}

fn share_of(World { cluster, .. }: &World, group: Group) -> f64 {
    let percent = match group {
        Group::Queue(queue) => cluster.queues[queue].share.unwrap(),
        Group::Bank(bank) => cluster.bank_shares[bank].1,
    };
    cluster.capacities.iter().copied().map(weight).sum::<f64>() * percent / 100.0
}

/// The least and the most that a job could be given on nodes that are up. Every set of them is tried.
fn sizes(world: &World, job: &Job, ranks: u64) -> Option<(f64, f64)> {
    let (cluster, shape) = (&world.cluster, job.demand.shape);
    let idle = crate::placing::idle(&cluster.capacities);
    let fits = |set| cluster.fits(shape, &idle, set);
    if !cluster.takes_whole_nodes(shape) {
        let (Shape::Slots { count, each } | Shape::Nodes { count, each, .. }) = shape;
        return fits(ranks).then(|| weight(each.times(count))).map(|size| (size, size));
    }
    let is_minimal = |&set: &u64| fits(set) && !each_rank(set).any(|it| fits(set & !(1 << it)));
    let sets = (1..=cluster.ranks()).filter(|set| set & !ranks == 0).filter(is_minimal);
    let sizes =
        sets.map(|set| each_rank(set).map(|it| weight(cluster.capacities[it as usize])).sum());
    sizes.map(|size: f64| (size, size)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

fn standing_of(world: &World, job: &Job, promised: &mut Vec<(Group, f64)>) -> Standing {
    let Some(group) = job.group else {
        return Standing { is_borrowed: true, ..Standing::default() };
    };
    let (share, running) =
        (share_of(world, group), world.jobs_in(Phase::Run).filter(|it| it.group == Some(group)));
    if job.phase == Phase::Run {
        let place = |it: &Job| (Reverse(tier(it)), it.facts.class.is_finite(), it.started, it.id());
        let up_to_it: f64 = running.filter(|it| place(it) <= place(job)).map(held).sum();
        return Standing { is_borrowed: up_to_it > share, ..Standing::default() };
    }
    let used: f64 = running.filter(|it| tier(it) >= tier(job)).map(held).sum();
    let ahead: f64 = promised.iter().filter(|it| it.0 == group).map(|it| it.1).sum();
    let counts = world.is_in_line(job) && !job.is_standby() && !job.is_unmodelled;
    let most = sizes(world, job, world.usable_by(job)).map(|it| it.1);
    let most = most.filter(|most| counts && used + ahead + most <= share);
    promised.extend(most.map(|most| (group, most)));
    let could_fit = sizes(world, job, job.demand.allowed).is_some_and(|it| used + it.0 <= share);
    Standing { is_borrowed: false, is_entitled: most.is_some(), could_fit }
}

/// A job for which another has just been ended is ahead of its group.
pub fn update(world: &mut World) {
    if !world.cluster.has_shares() {
        return;
    }
    let is_owed = |job: &Job| world.time <= job.last_victim + LONGEST_PLAN_TIMEOUT;
    let mut jobs = Vec::from_iter(world.jobs().filter(|job| job.phase <= Phase::Run));
    jobs.sort_by_key(|job| (!is_owed(job), Reverse(tier(job)), job.own_place()));
    let mut promised = Vec::new();
    let of = |job: &Job| (job.id(), standing_of(world, job, &mut promised));
    for (id, standing) in Vec::from_iter(jobs.into_iter().map(of)) {
        world.job_mut(id).standing = standing;
    }
}
