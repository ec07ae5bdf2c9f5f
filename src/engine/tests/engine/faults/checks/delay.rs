// SPDX-License-Identifier: LGPL-3.0-only

//! Whether a job that started now would delay one that is ahead of it.
//!
//! The jobs ahead are given their room in turn, each as early as it can have it. Where each lands
//! is up to the scheduler, and whether it preempts is up to the settings, so many futures are tried.

use super::scene::{INSTANT, Scene};
use crate::faults::cluster::{Ranks, ranks_of};
use crate::faults::job::{Job, Phase};
use crate::placing::{self, Node};
use fastrand::Rng;
use killbot_engine::model::resources::NodeAmount;

const FUTURES: u64 = 60;
const PLACEMENTS: u64 = 120;

/// A job's time on its nodes.
struct Stay<'a> {
    job: &'a Job,
    begins: f64,
    ends: f64,
    nodes: Vec<NodeAmount>,
}

/// A job ahead, which displaces others from `presses` on.
#[derive(Clone, Copy)]
struct Waiter<'a> {
    job: &'a Job,
    presses: f64,
    not_before: f64,
}

impl Waiter<'_> {
    fn sees_end_of(self, stay: &Stay) -> f64 {
        let promise_ends = stay.begins + stay.job.prolog + stay.job.facts.class;
        let is_displaced = self.job.may_displace(stay.job) && !self.job.is_standby();
        if is_displaced { stay.ends.min(promise_ends.max(self.presses)) } else { stay.ends }
    }

    /// Its earliest start, and the nodes as they are during its run. `extra` is not displaced.
    fn start(
        self,
        scene: &Scene,
        stays: &[Stay],
        extra: Option<&Stay>,
    ) -> Option<(f64, Vec<Node>)> {
        let spans = stays.iter().map(|it| (it, self.sees_end_of(it)));
        let spans = Vec::from_iter(spans.chain(extra.map(|it| (it, it.ends))));
        let mut times = Vec::from_iter(spans.iter().map(|it| it.1.max(self.not_before)));
        times.push(self.not_before);
        times.sort_by(f64::total_cmp);
        times.dedup();
        times.into_iter().find_map(|time| {
            let mut nodes = placing::idle(&scene.world.cluster.capacities);
            for &(stay, ends) in &spans {
                if ends > time && stay.begins < time + self.job.time_limit() {
                    placing::occupy(&mut nodes, &stay.nodes);
                }
            }
            scene.world.fits(self.job, &nodes).then_some((time, nodes))
        })
    }
}

fn is_delayed_in(scene: &Scene, rng: &mut Rng, ahead: &[&Job], extra: &Stay) -> bool {
    let (world, job) = (scene.world, extra.job);
    let placed = world.jobs().filter(|it| !it.shares.is_empty());
    let mut stays = Vec::from_iter(placed.map(|job| {
        let ends = match job.phase {
            Phase::Run => job.expires(),
            _ if scene.is_overdue(job) => f64::INFINITY,
            // No scheduler knows when a cleanup will end.
            _ if rng.bool() => world.time + rng.f64(),
            _ => world.time,
        };
        Stay { job, begins: job.started, ends, nodes: job.shares.clone() }
    }));
    let running = stays.len();
    for &other in ahead {
        let may_be_limited =
            !scene.may_kill_freely() || other.futile_plans > 0 || other.is_unmodelled;
        let presses = if may_be_limited && rng.bool() { f64::INFINITY } else { world.time };
        let in_list =
            stays[running..].iter().filter(|it| scene.scheduler.share_a_list(it.job, other));
        let last = in_list.map(|it| it.begins).fold(world.time, f64::max);
        let waiter =
            Waiter { job: other, presses, not_before: if rng.bool() { last } else { world.time } };
        let Some((alone, _)) = waiter.start(scene, &stays, None) else { continue };
        if alone.is_infinite() {
            // The job with no time limit that it waits for may end at any moment.
            let competes = other.demand.allowed & ranks_of(&extra.nodes) != 0;
            if competes
                && other.level() > job.level()
                && (!other.may_displace(job) || other.is_standby() || presses.is_infinite())
            {
                return true;
            }
            continue;
        }
        let Some((begins, nodes)) = waiter.start(scene, &stays, Some(extra)) else { return true };
        if begins > alone + INSTANT {
            return true;
        }
        let nodes =
            world.cluster.place_at_random(rng, other.demand.shape, &nodes, world.usable_by(other));
        stays.push(Stay {
            job: other,
            begins,
            ends: begins + other.time_limit(),
            nodes: nodes.unwrap(),
        });
    }
    false
}

/// Whether a job that ran to its time limit on these nodes would delay one ahead.
pub fn would_delay(scene: &Scene, job: &Job, nodes: &[NodeAmount]) -> bool {
    let world = scene.world;
    let is_owed = |it: &Job| it.is_pending() && scene.is_owed_a_start(it);
    let is_ahead = |it: &&Job| (world.is_in_line(it) && it.outranks(job)) || is_owed(it);
    let mut ahead = Vec::from_iter(world.jobs().filter(|it| it.id() != job.id()).filter(is_ahead));
    ahead.sort_by_key(|it| (!is_owed(it), it.turn()));
    let ends = world.time + job.time_limit();
    let extra = Stay { job, begins: world.time, ends, nodes: nodes.into() };
    (0..FUTURES).any(|seed| is_delayed_in(scene, &mut Rng::with_seed(seed), &ahead, &extra))
}

/// Where the scheduler might put a job, on some of `usable`, beside the jobs that `stay`. In a small
/// world these are all the ways that there are.
fn placements_beside(
    scene: &Scene,
    job: &Job,
    usable: Ranks,
    stay: fn(&Job) -> bool,
) -> Vec<Vec<NodeAmount>> {
    let (nodes, mut found) = (scene.world.nodes(stay), Vec::new());
    for seed in 0..PLACEMENTS {
        let rng = &mut Rng::with_seed(seed);
        let placed = scene.world.cluster.place_at_random(rng, job.demand.shape, &nodes, usable);
        found.extend(placed.filter(|it| !found.contains(it)));
    }
    found
}

pub fn placements(scene: &Scene, job: &Job, usable: Ranks) -> Vec<Vec<NodeAmount>> {
    placements_beside(scene, job, usable, |_| true)
}

/// Whether some placement of a job would delay one ahead. A cleanup may end before it is placed.
pub fn is_in_the_way(scene: &Scene, job: &Job) -> bool {
    let usable = scene.world.usable_by(job);
    let later = placements_beside(scene, job, usable, |it| it.phase == Phase::Run);
    placements(scene, job, usable).iter().chain(&later).any(|it| would_delay(scene, job, it))
}
