// SPDX-License-Identifier: LGPL-3.0-only

//! Small worlds whose queues or banks have shares, and whose jobs are requeued without limit.

use super::{Setup, Size, small, tiered};
use crate::faults::accounting::BANKS;
use crate::faults::cluster::{Queue, Ranks};
use crate::faults::job::Job;
use crate::faults::world::World;
use crate::seeds::{one_in, pick};
use fastrand::Rng;
use killbot_engine::Settings;
use killbot_engine::settings::Handler;

pub fn setup(rng: &mut Rng) -> Setup {
    let mut setup = Setup { size: Size::Shared, ..tiered::setup(rng) };
    let tiers = pick(rng, &[[0, 0, 0], [0, 0, 0], [0, 0, -1], [0, 1, 0], [1, 1, 0]]);
    let shares =
        pick(rng, &[[50.0, 50.0, 0.0], [40.0, 40.0, 20.0], [70.0, 30.0, 0.0], [25.0, 50.0, 0.0]]);
    let by_bank = one_in(rng, 3);
    let queue = |((name, tier), share): ((&str, i32), f64)| Queue {
        tier: (tier != 0).then_some(tier),
        share: (share > 0.0 && tier >= 0 && !by_bank).then_some(share),
        ..Queue::new(name, if one_in(rng, 8) { 0b10101 } else { Ranks::MAX })
    };
    setup.cluster.queues = ["a", "b", "c"].into_iter().zip(tiers).zip(shares).map(queue).collect();
    setup.cluster.bank_shares =
        BANKS.into_iter().zip(shares).filter(|it| by_bank && it.1 > 0.0).collect();
    Setup { settings: settings(rng), ..setup }
}

/// The other handlers do not ask what would fit, and would end a job each time that it came back.
pub fn settings(rng: &mut Rng) -> Settings {
    Settings { handler: Handler::Minkill, ..tiered::settings(rng) }
}

/// Most are preemptible, for otherwise little could be taken back.
pub fn job(rng: &mut Rng, world: &World) -> Job {
    let mut job = small::job(rng, world);
    job.facts.bank = pick(rng, &BANKS).into();
    job.facts.class = pick(rng, &[0.0, 0.0, 0.0, 10.0, job.facts.class]);
    job.facts.wishes.requeue = u32::MAX;
    job
}
