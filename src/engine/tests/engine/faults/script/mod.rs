// SPDX-License-Identifier: LGPL-3.0-only

//! What a seed decides: the instance, its jobs, and the faults.

mod busy;
mod shared;
mod small;
mod tiered;

use super::accounting::Accounting;
use super::agenda::Event;
use super::cluster::{Cluster, Ranks};
use super::job::{Demand, Job, Phase};
use super::scheduler::{Fit, Kind, QueuePolicy, Scheduler, USUAL_DEPTH};
use super::world::World;
use crate::seeds::{one_in, pick};
use fastrand::Rng;
use killbot_engine::{JobId, Settings};

/// Longer than any run.
const AGES: f64 = 1e5;
pub const LONGEST_PLAN_TIMEOUT: f64 = 40.0;
/// A stuck epilog or housekeeping outlasts any plan.
pub const STUCK_FOR: f64 = 70.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    /// A few nodes and jobs, and every kind of fault.
    Small,
    /// The same, with tiers and caps by user.
    Tiered,
    /// The same, with shares.
    Shared,
    /// Dozens of nodes, steady arrivals and a standby backlog, mostly with no fault.
    Busy,
}

/// How a world begins.
#[derive(Clone)]
pub struct Setup {
    pub size: Size,
    pub cluster: Cluster,
    pub scheduler: Scheduler,
    pub accounting: Accounting,
    pub settings: Settings,
    /// How long jobs come and faults strike.
    pub storm: f64,
    /// Ample for a victim's nodes to come back, and a job to start on them.
    pub handover: f64,
    pub faults: usize,
    /// Calls and replies fail too, and epilogs stick.
    pub is_flaky: bool,
    /// Standby jobs kept waiting.
    pub backlog: usize,
}

/// A fault that comes out of the blue.
pub enum Strike {
    Unload {
        crashes: bool,
        lasting: f64,
    },
    /// The nodes are drained, or undrained.
    Drain(Ranks),
    /// The queue is stopped, or started.
    StopQueue(usize),
    SetClockBack(f64),
    /// The host does nothing for this long.
    Stall(f64),
    Pause(bool),
    Configure(Settings),
    Reprioritize(JobId, u32),
    Move(JobId, Demand),
    Checkpoint(JobId),
    Cancel(JobId),
    /// An operator orders the job preempted so many seconds from now.
    Order {
        job: JobId,
        delay: f64,
        force: bool,
    },
}

pub struct Script {
    pub setup: Setup,
    /// Jobs have a generator to themselves, so that a change in the engine leaves them as they
    /// were.
    jobs: Rng,
    luck: Rng,
    is_calm: bool,
}

fn any_scheduler(rng: &mut Rng, queues: usize, fluxion: bool) -> Scheduler {
    use QueuePolicy::{Conservative, Easy, Fcfs, Hybrid};
    let choices = [Fcfs, Fcfs, Easy, Easy, Hybrid { reservations: 2 }, Conservative];
    let (usual, mixed) = (pick(rng, &choices), one_in(rng, 8));
    let policies = (0..queues).map(|_| if mixed { pick(rng, &choices) } else { usual }).collect();
    let kind = match fluxion {
        true => Kind::Fluxion {
            policies,
            depth: pick(rng, &[USUAL_DEPTH, USUAL_DEPTH, USUAL_DEPTH, 3]),
        },
        false => pick(rng, &[Kind::Simple, Kind::Backfill]),
    };
    let random = Fit::Random(rng.u64(..));
    Scheduler { kind, fit: pick(rng, &[Fit::First, Fit::Worst, random, random]) }
}

impl Script {
    pub fn new(size: Size, seed: u64) -> Self {
        let mut jobs = Rng::with_seed(seed);
        let setup = match size {
            Size::Small => small::setup(&mut jobs),
            Size::Tiered => tiered::setup(&mut jobs),
            Size::Shared => shared::setup(&mut jobs),
            Size::Busy => busy::setup(&mut jobs),
        };
        Self { setup, luck: jobs.fork(), jobs, is_calm: false }
    }

    /// The events that are fixed from the start, each with its delay.
    pub fn opening(&mut self) -> Vec<(f64, Event)> {
        let (rng, setup) = (&mut self.jobs, &self.setup);
        let (load, arrivals) = match setup.size {
            Size::Small | Size::Tiered | Size::Shared => {
                (pick(rng, &[0.0, 0.0, 5.0]), small::arrivals(rng, setup))
            }
            Size::Busy => (0.0, busy::arrivals(rng, setup)),
        };
        let mut events = vec![(load, Event::Load), (setup.storm, Event::Calm)];
        events.extend(arrivals.into_iter().map(|delay| (delay, Event::Submit)));
        events.extend((0..setup.faults).map(|_| (rng.f64() * setup.storm, Event::Fault)));
        events
    }

    pub fn job(&mut self, world: &World) -> Job {
        match self.setup.size {
            Size::Small => small::job(&mut self.jobs, world),
            Size::Tiered => tiered::job(&mut self.jobs, world),
            Size::Shared => shared::job(&mut self.jobs, world),
            Size::Busy => busy::normal_job(&mut self.jobs, world),
        }
    }

    /// A standby job, if the backlog is short of one.
    pub fn backlog_job(&mut self, world: &World) -> Option<Job> {
        let waiting = world.jobs_in(Phase::Sched).filter(|job| job.is_standby()).count();
        (waiting < self.setup.backlog).then(|| busy::standby_job(&mut self.luck, world))
    }

    /// Whether a call or reply goes wrong now, at these odds.
    pub fn mishap(&mut self, odds: u32) -> bool {
        let rarity = if self.setup.size == Size::Busy { 20 } else { 1 };
        !self.is_calm && self.setup.is_flaky && one_in(&mut self.luck, odds * rarity)
    }

    pub fn up_to(&mut self, seconds: f64) -> f64 {
        seconds * self.luck.f64()
    }

    pub fn shuffle(&mut self, jobs: &mut [JobId]) {
        self.luck.shuffle(jobs);
    }

    /// How long an epilog or housekeeping takes, unless it sticks.
    pub fn time_to_exit(&mut self) -> f64 {
        match self.setup.size {
            Size::Small | Size::Tiered | Size::Shared => pick(&mut self.luck, &[0.01, 0.5, 3.0]),
            Size::Busy => pick(&mut self.luck, &[0.5, 1.5, 2.5, 3.5]),
        }
    }

    pub fn survey_delay(&mut self) -> f64 {
        pick(&mut self.luck, &[0.1, 0.1, 2.0, 2.0, 15.0, 40.0, f64::INFINITY])
    }

    /// How long a job with this much grace takes to exit on its warning, if it does.
    pub fn exit_on_warning(&mut self, grace: f64) -> Option<f64> {
        let odds = if self.setup.size == Size::Busy { 10 } else { 3 };
        one_in(&mut self.luck, odds).then(|| self.up_to(grace.clamp(0.0, 8.0)))
    }

    pub fn strike(&mut self, world: &World) -> Option<Strike> {
        let (rng, cluster) = (&mut self.luck, &world.cluster);
        Some(match rng.u8(..16) {
            _ if self.is_calm => return None,
            0..4 if world.plugin.is_loaded => {
                Strike::Unload { crashes: one_in(rng, 4), lasting: pick(rng, &[0.0, 0.1, 4.0]) }
            }
            4 | 5 => Strike::Drain(1 << rng.usize(..cluster.capacities.len())),
            6 => Strike::StopQueue(rng.usize(..cluster.queues.len())),
            // Which of two jobs is older goes by the clock.
            7 if self.setup.size == Size::Shared => return None,
            7 => Strike::SetClockBack(10.0 * rng.f64()),
            8 => Strike::Stall(30.0 * rng.f64()),
            9 => Strike::Pause(!world.plugin.is_paused),
            10 if self.setup.size == Size::Shared => Strike::Configure(shared::settings(rng)),
            10 if self.setup.size == Size::Tiered => Strike::Configure(tiered::settings(rng)),
            10 => Strike::Configure(small::settings(rng)),
            _ => return self.strike_a_job(world),
        })
    }

    fn strike_a_job(&mut self, world: &World) -> Option<Strike> {
        let rng = &mut self.luck;
        let phase = pick(rng, &[Phase::Depend, Phase::Sched, Phase::Sched, Phase::Run]);
        let ids: Vec<JobId> = world.jobs_in(phase).filter(|j| !j.expedited).map(Job::id).collect();
        let id = rng.choice(ids)?;
        Some(match (rng.u8(..5), phase) {
            (0 | 1, Phase::Sched) => Strike::Reprioritize(id, pick(rng, &[0, 8, 16, 24])),
            // Flux refuses that for a steered job.
            (2, Phase::Sched) if world.job(id).avoids == 0 => {
                Strike::Move(id, small::demand(rng, &world.cluster))
            }
            (0, Phase::Run) => Strike::Checkpoint(id),
            (1..4, Phase::Run) => Strike::Order {
                job: id,
                delay: pick(rng, &[0.0, 0.0, 20.0]),
                force: one_in(rng, 4),
            },
            _ => Strike::Cancel(id),
        })
    }

    /// Ends the storm. The world stays as its faults have left it.
    pub fn calm(&mut self) {
        self.is_calm = true;
    }
}
