//! The discrete-event loop: a workload, a scheduler model and the engine, in simulated time.

mod agenda;
mod idle;
mod killbot;
mod machine;
mod pool;
mod run;
mod scheduler;
mod supply;

use anyhow::{Result, bail, ensure};
use killbot_engine::Settings;

pub(crate) use agenda::Time;
pub use idle::Idle;
pub use run::{Preemption, Run};
pub use scheduler::Discipline;

use crate::backlog::Backlog;
use crate::cluster::Cluster;
use crate::policy::Policy;
use crate::workload::Job;
use machine::Machine;

/// The engine looks again each `kill-repeat`, so an endless delay would be an endless replay.
const MAX_DELAY: f64 = 365.0 * 86_400.0;
/// An engine that held the last jobs for good would also look again for ever.
const MAX_IDLE_WAKEUPS: u32 = 100_000;

#[derive(Clone, Debug)]
pub struct Config {
    pub cluster: Cluster,
    pub discipline: Discipline,
    /// Normal and preemptible jobs wait in a list each, as in two of Fluxion's queues.
    pub separate_lists: bool,
    pub policy: Policy,
    pub settings: Settings,
    /// The longest that a victim keeps its resources after it is ended.
    pub exit_delay: f64,
    /// The longest epilog. Every job has one, and keeps its resources through it.
    pub epilog: f64,
    /// How often preemptible jobs save their state.
    pub checkpoint_every: Option<f64>,
    /// How long a warned job takes to save its state and leave.
    pub checkpoint_on_warning: Option<f64>,
    /// The share of preemptible jobs that do so, drawn at random.
    pub checkpoint_share: f64,
    /// Their `killbot.min-time`.
    pub min_time: Option<f64>,
    /// Each start of a job takes this long before it does any work.
    pub setup: f64,
    /// Preemptible jobs wait below the others, smallest first, and not in order of submission.
    pub smallest_first: bool,
    pub backlog: Option<Backlog>,
    pub seed: u64,
}

impl Config {
    /// Under separate lists, whether a queue that has terms of its own shares that of preemptible jobs.
    fn is_standby_queue(&self, queue: &str) -> bool {
        self.settings
            .queues
            .get(queue)
            .is_some_and(|it| it.tier.map_or(it.preemptible_after.is_some(), |tier| tier < 0))
    }

    /// The plugin's defaults under first-come scheduling, with victims that exit at once.
    pub fn new(cluster: Cluster, policy: Policy) -> Self {
        Self {
            cluster,
            discipline: Discipline::Fcfs,
            separate_lists: false,
            policy,
            settings: Settings::default(),
            exit_delay: 0.0,
            epilog: 0.0,
            checkpoint_every: None,
            checkpoint_on_warning: None,
            checkpoint_share: 1.0,
            min_time: None,
            setup: 0.0,
            smallest_first: false,
            backlog: None,
            seed: 0,
        }
    }
}

/// What the runs of a replay do not show.
#[derive(Default)]
pub struct Summary {
    pub dry_run_kills: u64,
    pub dry_run_lost_core_hours: f64,
    /// In core-seconds, over the period of a backlog.
    pub idle: Idle,
}

/// Runs `jobs`, which come in order of submission, until all have finished.
///
/// Nothing is kept of a run once `on_run` has had it, so memory follows the active jobs alone.
pub fn replay(
    jobs: impl IntoIterator<Item = Job>,
    config: &Config,
    mut on_run: impl FnMut(Run),
) -> Result<Summary> {
    ensure!(config.exit_delay <= MAX_DELAY, "--exit-delay is over the limit of one year");
    ensure!(config.epilog <= MAX_DELAY, "--epilog is over the limit of one year");
    ensure!(config.setup <= MAX_DELAY, "--setup is over the limit of one year");
    ensure!(
        (0.0..=1.0).contains(&config.checkpoint_share),
        "--checkpoint-share must be from 0 to 1, as in 0.5"
    );
    let mut arrivals = jobs.into_iter().peekable();
    let mut machine = Machine::new(config);
    let mut idle_wakeups = 0;
    loop {
        let next_arrival = arrivals.peek().map(|job| job.submit);
        if next_arrival.is_none() && machine.active_jobs() == 0 {
            return Ok(machine.summary());
        }
        let is_stuck = next_arrival.is_none() && machine.is_idle();
        idle_wakeups = if is_stuck { idle_wakeups + 1 } else { 0 };
        let next = next_arrival.into_iter().chain(machine.next_time()).reduce(f64::min);
        let Some(next) = next.filter(|_| idle_wakeups <= MAX_IDLE_WAKEUPS) else {
            bail!("{} jobs can never start", machine.active_jobs());
        };
        machine.advance_to(next, &mut on_run);
        while let Some(job) = arrivals.next_if(|job| job.submit <= machine.now()) {
            machine.submit(job);
        }
        machine.settle();
    }
}
