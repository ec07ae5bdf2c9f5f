// SPDX-License-Identifier: LGPL-3.0-only

//! Small worlds: a few nodes and jobs of every shape, under any settings.

use super::{AGES, LONGEST_PLAN_TIMEOUT, Setup, Size, any_scheduler};
use crate::faults::accounting::{Accounting, BANKS, Limits};
use crate::faults::cluster::{Cluster, Queue, Ranks};
use crate::faults::job::{Demand, Job};
use crate::faults::world::World;
use crate::placing;
use crate::seeds::{one_in, pick};
use fastrand::Rng;
use killbot_engine::model::attributes::Wishes;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::Amount;
use killbot_engine::settings::{AUTO, Handler, Order, Scope};
use killbot_engine::{JobFacts, Settings};

pub fn setup(rng: &mut Rng) -> Setup {
    let kinds = [Amount::new(2, 0), Amount::new(2, 0), Amount::new(4, 1)];
    let fluxion = rng.bool();
    let cluster = Cluster {
        capacities: (0..rng.usize(2..=5)).map(|_| pick(rng, &kinds)).collect(),
        queues: match rng.u8(..4) {
            0 => vec![Queue::new("", Ranks::MAX)],
            1 => vec![Queue::new("a", 0b10101), Queue::new("b", 0b01010)],
            2 => vec![Queue::new("a", 0b00011), Queue::new("b", Ranks::MAX)],
            _ => vec![Queue::new("a", Ranks::MAX), Queue::new("b", Ranks::MAX)],
        },
        bank_shares: Vec::new(),
        down: 0,
        whole_nodes: fluxion && one_in(rng, 4),
        has_housekeeping: one_in(rng, 4),
        longest_prolog: pick(rng, &[0.0, 0.0, 0.0, 8.0]),
    };
    let limits = one_in(rng, 5).then(|| Limits {
        jobs: rng.u32(1..4),
        nodes: rng.u32(2..6),
        pending: rng.bool().then_some(1000),
    });
    Setup {
        size: Size::Small,
        scheduler: any_scheduler(rng, cluster.queues.len(), fluxion),
        cluster,
        accounting: Accounting { limits },
        settings: settings(rng),
        storm: 60.0,
        handover: 15.0,
        faults: rng.usize(..10),
        is_flaky: !one_in(rng, 3),
        backlog: 0,
    }
}

pub fn settings(rng: &mut Rng) -> Settings {
    let blunt = pick(rng, &[Handler::Overkill, Handler::Onekill]);
    let narrow = pick(rng, &[Scope::Bank, Scope::Facility]);
    Settings {
        handler: if one_in(rng, 10) { blunt } else { Handler::Minkill },
        kill_after: pick(rng, &[0.0, 2.0, 10.0]),
        kill_repeat: pick(rng, &[10.0, 60.0]),
        dry_run: one_in(rng, 16),
        order: pick(rng, &[Order::LostWork, Order::Count, Order::Priority]),
        scope: if one_in(rng, 8) { narrow } else { Scope::Any },
        patience: pick(rng, &[0.0, 0.0, 0.0, 0.0, 20.0, 20.0, AUTO]),
        max_patience: 20.0,
        steer: !one_in(rng, 6),
        grace: pick(rng, &[0.0, 0.0, 5.0, 15.0]),
        plan_timeout: pick(rng, &[20.0, LONGEST_PLAN_TIMEOUT]),
        max_plans: rng.u32(1..4),
        max_kills: pick(rng, &[0, 0, 0, 1, 3]),
        max_kills_period: 30.0,
        ..Settings::default()
    }
}

/// The first few fill the cluster.
pub fn arrivals(rng: &mut Rng, setup: &Setup) -> Vec<f64> {
    let (first, later) = (rng.u8(2..6), rng.u8(2..11));
    (0..first + later).map(|n| rng.f64() * if n < first { 1.0 } else { setup.storm }).collect()
}

/// One that its queue could satisfy, as Flux refuses others.
pub fn demand(rng: &mut Rng, cluster: &Cluster) -> Demand {
    let (queue, idle) = (rng.usize(..cluster.queues.len()), placing::idle(&cluster.capacities));
    loop {
        let each = Amount::new(rng.u32(1..=2), one_in(rng, 8).into());
        let shape = match rng.u8(..4) {
            0 => Shape::Slots { count: rng.u32(1..=3), each },
            kind => Shape::Nodes { count: pick(rng, &[1, 1, 2, 3]), each, exclusive: kind > 1 },
        };
        let asked = if one_in(rng, 6) { rng.u64(..) } else { Ranks::MAX };
        let allowed = cluster.ranks() & cluster.queues[queue].ranks & asked;
        if cluster.fits(shape, &idle, allowed) {
            return Demand::new(cluster, queue, shape, allowed);
        }
    }
}

pub fn job(rng: &mut Rng, world: &World) -> Job {
    let (id, demand) = (world.next_id(), demand(rng, &world.cluster));
    let normal = one_in(rng, if id.0 < 3 { 8 } else { 2 });
    let prolog = rng.f64() * world.cluster.longest_prolog;
    let runtime = if one_in(rng, 3) { 3.0 + 40.0 * rng.f64() } else { AGES };
    let facts = JobFacts {
        queue: world.cluster.queues[demand.queue].name.clone(),
        bank: BANKS[pick(rng, &[0, 0, 0, 0, 1, 2])].into(),
        class: if normal { f64::INFINITY } else { pick(rng, &[0.0, 0.0, 0.0, 10.0, 30.0]) },
        time_limit: (!one_in(rng, 5)).then_some(prolog + runtime + 2.0),
        wishes: Wishes {
            grace: pick(rng, &[None, None, Some(0.0), Some(3.0)]),
            requeue: pick(rng, &[0, 0, 1, 2]),
            ..Wishes::default()
        },
        ..JobFacts::new(id, demand.request())
    };
    let priority = if one_in(rng, 40) { u32::MAX } else { pick(rng, &[8, 16, 16, 16, 24]) };
    Job { is_unmodelled: one_in(rng, 30), ..Job::new(facts, demand, prolog, runtime, priority) }
}
