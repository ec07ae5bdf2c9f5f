//! The simulated instance: its jobs, and what the engine's actions do to them.

use std::collections::BTreeMap;

use fastrand::Rng;
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::record::{self, Record};
use killbot_engine::{Action, JobId};
use rustc_hash::FxHashMap;

use super::agenda::{Agenda, Event};
use super::idle::{Idle, Waiting};
use super::killbot::Killbot;
use super::scheduler::{Ask, Scheduler, Start, scheduler_for};
use super::supply::Supply;
use super::{Config, Preemption, Run, Summary};
use crate::workload::Job;

/// What Flux gives a job of the default urgency.
const DEFAULT_PRIORITY: u32 = 16;
/// Extra jobs are of low urgency, so that they wait behind all of the history's.
const EXTRA_PRIORITY: u32 = 1;
/// Under `smallest_first`, that of normal jobs. Each core takes one off that of the others.
const TOP_PRIORITY: u32 = 1 << 30;

struct Pending {
    job: Job,
    queued: f64,
    /// Its own, unless that has been cut.
    limit: f64,
    own_priority: u32,
    priority: u32,
}

/// A job that has been warned, and is saving its state.
#[derive(Clone, Copy)]
struct Saving {
    waiter: JobId,
    since: f64,
}

impl Pending {
    fn ask(&self, config: &Config) -> Ask {
        Ask { limit: self.limit, ..ask_of(config, &self.job) }
    }
}

struct Running {
    job: Job,
    queued: f64,
    started: f64,
    expires: f64,
    shares: Vec<NodeAmount>,
    saved_until: f64,
    saving: Option<Saving>,
    preemption: Option<Preemption>,
    /// It has finished or been preempted, and still has its resources.
    has_stopped: bool,
}

pub struct Machine<'a> {
    config: &'a Config,
    now: f64,
    next_id: u64,
    pending: FxHashMap<JobId, Pending>,
    running: FxHashMap<JobId, Running>,
    agenda: Agenda,
    scheduler: Box<dyn Scheduler>,
    /// The queue or the free resources have changed since the scheduler last ran.
    unscheduled: bool,
    killbot: Killbot,
    supply: Option<Supply>,
    /// Why cores are idle. None if anything has changed since that was judged.
    idle: Option<Idle>,
    dry_run_kills: u64,
    /// What each job that a dry run chose would have lost the first time, in core-hours.
    rehearsed: BTreeMap<JobId, f64>,
}

impl<'a> Machine<'a> {
    pub fn new(config: &'a Config) -> Self {
        let scheduler = scheduler_for(config);
        Self {
            config,
            now: 0.0,
            next_id: 0,
            pending: FxHashMap::default(),
            running: FxHashMap::default(),
            agenda: Agenda::default(),
            killbot: Killbot::new(config, &*scheduler),
            scheduler,
            unscheduled: false,
            supply: config.backlog.as_ref().map(|backlog| Supply::new(backlog, config.seed)),
            idle: None,
            dry_run_kills: 0,
            rehearsed: BTreeMap::new(),
        }
    }

    pub fn now(&self) -> f64 {
        self.now
    }

    pub fn summary(&self) -> Summary {
        let idle = self.supply.as_ref().map(|supply| supply.idle).unwrap_or_default();
        let dry_run_lost_core_hours = self.rehearsed.values().fold(0.0, |sum, lost| sum + lost);
        Summary { dry_run_kills: self.dry_run_kills, dry_run_lost_core_hours, idle }
    }

    pub fn active_jobs(&self) -> usize {
        self.pending.len() + self.running.len()
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// When something next happens, submissions apart.
    pub fn next_time(&self) -> Option<f64> {
        self.agenda.next_time().into_iter().chain(self.killbot.next_time()).reduce(f64::min)
    }

    /// A new job, whose times lack the set-up.
    pub fn submit(&mut self, job: Job) {
        let setup = self.config.setup;
        self.enqueue(Job { runtime: job.runtime + setup, limit: job.limit + setup, ..job });
    }

    fn enqueue(&mut self, job: Job) {
        if let Some(supply) = self.supply.as_mut().filter(|_| job.is_extra) {
            if supply.is_over(self.now) {
                return;
            }
            supply.waiting += 1;
        }
        let id = JobId(self.next_id);
        self.next_id += 1;
        let (ask, size) =
            (ask_of(self.config, &job), job.shape.each().cores.saturating_mul(job.shape.count()));
        let own = match (self.config.smallest_first, job.is_preemptible()) {
            (false, _) if job.is_extra => EXTRA_PRIORITY,
            (false, _) => DEFAULT_PRIORITY,
            (true, false) => TOP_PRIORITY,
            (true, true) => TOP_PRIORITY - size.min(TOP_PRIORITY - 1),
        };
        let queue =
            job.queue.clone().unwrap_or_else(|| self.scheduler.queue_of(ask.is_preemptible));
        let min_time = time_to_save(self.config, &job).and(self.config.min_time);
        let priority =
            self.killbot.submitted(self.now, id, &job, queue, own, min_time).unwrap_or(own);
        self.scheduler.enqueue(id, priority, ask);
        self.pending.insert(
            id,
            Pending { limit: job.limit, job, queued: self.now, own_priority: own, priority },
        );
        self.unscheduled = true;
    }

    /// Lets running jobs do what is due by `time`.
    pub fn advance_to(&mut self, time: f64, on_run: &mut impl FnMut(Run)) {
        self.count_idle_time(time);
        self.now = self.now.max(time);
        while let Some((event, id)) = self.agenda.pop_due(self.now) {
            let Some(job) = self.running.get_mut(&id) else { continue };
            match event {
                Event::Exits => self.leave(id, on_run),
                _ if job.has_stopped => {}
                Event::Finishes if self.config.epilog > 0.0 => self.stop(id, 0.0),
                Event::Finishes => {
                    self.killbot.stopped(self.now, id);
                    self.leave(id, on_run);
                }
                Event::Checkpoints if job.saving.is_some() => {}
                Event::Checkpoints => {
                    job.saved_until = self.now;
                    self.killbot.checkpointed(self.now, id);
                    self.plan_checkpoint(id);
                }
                Event::HeedsWarning => {
                    if let Some(Saving { waiter, since }) = job.saving {
                        job.saved_until = since;
                        self.preempt(id, waiter, self.now - since);
                    }
                }
            }
        }
    }

    fn count_idle_time(&mut self, time: f64) {
        let Some(supply) = self.supply.as_mut().filter(|it| it.uncounted(time) > 0.0) else {
            return;
        };
        let waiting = self.pending.iter().map(|(&id, it)| Waiting {
            id,
            ask: it.ask(self.config),
            held_from: (it.priority == 0).then_some(it.own_priority),
        });
        let cores = self.idle.get_or_insert_with(|| Idle::now(&*self.scheduler, self.now, waiting));
        supply.count(*cores, time);
    }

    /// Keeps the backlog full until its period is over, and then cancels what is left of it.
    fn tend_backlog(&mut self) {
        while let Some(job) = self.supply.as_mut().and_then(|it| it.next_due(self.now)) {
            self.submit(job);
        }
        if let Some(supply) =
            self.supply.as_mut().filter(|it| it.is_over(self.now) && it.waiting > 0)
        {
            for (id, job) in self.pending.extract_if(|_, it| it.job.is_extra) {
                self.scheduler.dequeue(id, job.priority);
                self.killbot.left(self.now, id);
            }
            (supply.waiting, self.unscheduled) = (0, true);
        }
    }

    /// Runs the scheduler and the engine until neither has more to do now.
    pub fn settle(&mut self) {
        loop {
            self.schedule();
            while let Some(action) = self.killbot.next_action(self.now) {
                self.carry_out(action);
            }
            self.tend_backlog();
            if !self.unscheduled {
                return;
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Survey(query) => {
                // As in Flux, the scheduler sees every earlier action before the answer is taken.
                self.schedule();
                self.killbot.answer(self.now, &query);
            }
            Action::SetPriority { job, priority } | Action::Nudge { job, priority } => {
                self.set_priority(job, priority);
            }
            Action::Cut { job, limit } => self.set_limit(job, Some(limit)),
            Action::Unsteer { job } => self.set_limit(job, None),
            Action::Warn { job, warning, .. } => self.warn(job, warning.waiter),
            Action::End { job, waiter } => self.preempt(job, waiter, 0.0),
            Action::Record(record) => {
                if let Record {
                    event: record::Event::Decision { dry_run: true, victims, .. },
                    ..
                } = *record
                {
                    self.dry_run_kills += victims.len() as u64;
                    for victim in victims {
                        self.rehearsed.entry(victim.party.job).or_insert(victim.lost_core_hours());
                    }
                }
            }
            // A job that has begun to save leaves in any case. No job is steered, there is no
            // accounting, and nobody reads the messages.
            Action::Reprieve { .. }
            | Action::Steer { .. }
            | Action::Gate { .. }
            | Action::Ungate { .. }
            | Action::PokeAccounting
            | Action::Explain { .. }
            | Action::Log(_)
            | Action::Yield => {}
        }
    }

    fn warn(&mut self, id: JobId, waiter: JobId) {
        let Some(running) = self.running.get_mut(&id) else { return };
        let Some(takes) = time_to_save(self.config, &running.job) else { return };
        if running.saving.is_none() {
            self.agenda.add(self.now + takes, Event::HeedsWarning, id);
        }
        running.saving =
            Some(Saving { waiter, since: running.saving.map_or(self.now, |it| it.since) });
    }

    /// None is the job's own.
    fn set_limit(&mut self, id: JobId, limit: Option<f64>) {
        let Some(pending) = self.pending.get_mut(&id) else { return };
        pending.limit = limit.unwrap_or(pending.job.limit);
        let priority = pending.priority;
        self.set_priority(id, priority);
    }

    fn set_priority(&mut self, id: JobId, priority: u32) {
        let Some(pending) = self.pending.get_mut(&id) else { return };
        self.scheduler.dequeue(id, pending.priority);
        self.scheduler.enqueue(id, priority, pending.ask(self.config));
        pending.priority = priority;
        self.unscheduled = true;
    }

    fn schedule(&mut self) {
        if !std::mem::take(&mut self.unscheduled) {
            return;
        }
        self.idle = None;
        let now = self.now;
        for Start { id, shares } in self.scheduler.schedule(now) {
            let Some(Pending { job, queued, limit, .. }) = self.pending.remove(&id) else {
                continue;
            };
            if let Some(supply) = self.supply.as_mut().filter(|_| job.is_extra) {
                supply.waiting -= 1;
            }
            self.killbot.started(now, id, &shares, now + limit);
            if limit < job.limit {
                self.killbot.started_cut(now, id);
            }
            self.agenda.add(now + job.runtime, Event::Finishes, id);
            if job.is_preemptible() {
                self.plan_checkpoint(id);
            }
            let running = Running {
                job,
                queued,
                started: now,
                expires: now + limit,
                shares,
                saved_until: now,
                saving: None,
                preemption: None,
                has_stopped: false,
            };
            self.running.insert(id, running);
        }
    }

    fn plan_checkpoint(&mut self, id: JobId) {
        if let Some(period) = self.config.checkpoint_every {
            self.agenda.add(self.now + period, Event::Checkpoints, id);
        }
    }

    fn preempt(&mut self, id: JobId, waiter: JobId, saving: f64) {
        let Some(victim) = self.running.get_mut(&id).filter(|job| !job.has_stopped) else { return };
        victim.preemption = Some(Preemption {
            waiter,
            at: self.now,
            saved_until: (victim.saved_until - self.config.setup).max(victim.started),
            saving,
        });
        self.stop(id, self.config.exit_delay);
    }

    fn stop(&mut self, id: JobId, longest_exit: f64) {
        let Some(running) = self.running.get_mut(&id) else { return };
        running.has_stopped = true;
        let [exit, epilog, _] = luck(self.config, &running.job);
        let (exit, epilog) = (longest_exit * exit, self.config.epilog * epilog);
        self.agenda.add(self.now + exit + epilog, Event::Exits, id);
        self.killbot.stopped(self.now, id);
    }

    fn leave(&mut self, id: JobId, on_run: &mut impl FnMut(Run)) {
        let Some(Running { job, queued, started, expires, shares, preemption, .. }) =
            self.running.remove(&id)
        else {
            return;
        };
        self.scheduler.release(id, expires);
        self.killbot.left(self.now, id);
        self.unscheduled = true;
        if let Some(Preemption { saved_until, .. }) = preemption {
            self.enqueue(Job {
                runtime: job.runtime - (saved_until - started),
                preemptions: job.preemptions + 1,
                ..job.clone()
            });
        }
        on_run(Run { id, job, queued, started, ended: self.now, shares, preemption });
    }
}

/// From 0 to 1: its exit, its epilog and whether it saves. They are the same under every policy.
fn luck(config: &Config, job: &Job) -> [f64; 3] {
    let number = if job.is_extra { !job.number } else { job.number };
    let mut random = Rng::with_seed(Rng::with_seed(config.seed).u64(..) ^ number as u64);
    [random.f64(), random.f64(), random.f64()]
}

/// None if the job does not save when it is warned.
fn time_to_save(config: &Config, job: &Job) -> Option<f64> {
    let [.., chance] = luck(config, job);
    config
        .checkpoint_on_warning
        .filter(|_| job.is_preemptible() && chance < config.checkpoint_share)
}

fn ask_of(config: &Config, job: &Job) -> Ask {
    let is_preemptible =
        job.queue.as_ref().map_or(job.is_preemptible(), |queue| config.is_standby_queue(queue));
    Ask { shape: job.shape, surplus: job.surplus, limit: job.limit, is_preemptible }
}
