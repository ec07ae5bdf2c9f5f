//! The simulated instance: its jobs, and what the engine's actions do to them.

use fastrand::Rng;
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::record::{self, Record};
use killbot_engine::{Action, JobId};
use rustc_hash::FxHashMap;

use super::agenda::{Agenda, Event};
use super::killbot::Killbot;
use super::scheduler::{Ask, Scheduler, Start, scheduler_for};
use super::{Config, Preemption, Run};
use crate::workload::Job;

/// What Flux gives a job of the default urgency.
const DEFAULT_PRIORITY: u32 = 16;
/// Under `smallest_first`, that of normal jobs. Each core takes one off that of the others.
const TOP_PRIORITY: u32 = 1 << 30;

struct Pending {
    job: Job,
    queued: f64,
    priority: u32,
}

struct Running {
    job: Job,
    queued: f64,
    started: f64,
    shares: Vec<NodeAmount>,
    saved_until: f64,
    /// For whom it has been warned, and when it will have saved its state.
    heeding: Option<(JobId, f64)>,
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
    pub dry_run_kills: u64,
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
            dry_run_kills: 0,
        }
    }

    pub fn now(&self) -> f64 {
        self.now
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

    pub fn submit(&mut self, job: Job) {
        let id = JobId(self.next_id);
        self.next_id += 1;
        let (ask, size) =
            (ask_of(self.config, &job), job.shape.each().cores.saturating_mul(job.shape.count()));
        let own = match (self.config.smallest_first, job.is_preemptible()) {
            (false, _) => DEFAULT_PRIORITY,
            (true, false) => TOP_PRIORITY,
            (true, true) => TOP_PRIORITY - size.min(TOP_PRIORITY - 1),
        };
        let queue =
            job.queue.clone().unwrap_or_else(|| self.scheduler.queue_of(ask.is_preemptible));
        let priority = self.killbot.submitted(self.now, id, &job, queue, own).unwrap_or(own);
        self.scheduler.enqueue(id, priority, ask);
        self.pending.insert(id, Pending { job, queued: self.now, priority });
        self.unscheduled = true;
    }

    /// Lets running jobs do what is due by `time`.
    pub fn advance_to(&mut self, time: f64, on_run: &mut impl FnMut(Run)) {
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
                Event::Checkpoints => {
                    job.saved_until = self.now;
                    self.killbot.checkpointed(self.now, id);
                    self.plan_checkpoint(id);
                }
                Event::HeedsWarning => {
                    if let Some((waiter, _)) = job.heeding.filter(|&(_, at)| at <= self.now) {
                        job.saved_until = self.now;
                        self.preempt(id, waiter);
                    }
                }
            }
        }
    }

    /// Runs the scheduler and the engine until neither has more to do now.
    pub fn settle(&mut self) {
        loop {
            self.schedule();
            while let Some(action) = self.killbot.next_action(self.now) {
                self.carry_out(action);
            }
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
            Action::Warn { job, warning, .. } => {
                if let (Some(takes), Some(running)) =
                    (self.config.checkpoint_on_warning, self.running.get_mut(&job))
                {
                    running.heeding = Some((warning.waiter, self.now + takes));
                    self.agenda.add(self.now + takes, Event::HeedsWarning, job);
                }
            }
            Action::Reprieve { job, .. } => {
                self.running.entry(job).and_modify(|running| running.heeding = None);
            }
            Action::End { job, waiter } => self.preempt(job, waiter),
            Action::Record(record) => {
                if let Record {
                    event: record::Event::Decision { dry_run: true, victims, .. },
                    ..
                } = *record
                {
                    self.dry_run_kills += victims.len() as u64;
                }
            }
            // No job is steered, there is no accounting, and nobody reads the messages.
            Action::Steer { .. }
            | Action::Unsteer { .. }
            | Action::Gate { .. }
            | Action::Ungate { .. }
            | Action::PokeAccounting
            | Action::Explain { .. }
            | Action::Log(_)
            | Action::Yield => {}
        }
    }

    fn set_priority(&mut self, id: JobId, priority: u32) {
        let Some(pending) = self.pending.get_mut(&id) else { return };
        self.scheduler.dequeue(id, pending.priority);
        self.scheduler.enqueue(id, priority, ask_of(self.config, &pending.job));
        pending.priority = priority;
        self.unscheduled = true;
    }

    fn schedule(&mut self) {
        if !std::mem::take(&mut self.unscheduled) {
            return;
        }
        let now = self.now;
        for Start { id, shares } in self.scheduler.schedule(now) {
            let Some(Pending { job, queued, .. }) = self.pending.remove(&id) else { continue };
            self.killbot.started(now, id, &shares, now + job.limit);
            self.agenda.add(now + job.runtime, Event::Finishes, id);
            if job.is_preemptible() {
                self.plan_checkpoint(id);
            }
            let running = Running {
                job,
                queued,
                started: now,
                shares,
                saved_until: now,
                heeding: None,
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

    fn preempt(&mut self, id: JobId, waiter: JobId) {
        let Some(victim) = self.running.get_mut(&id).filter(|job| !job.has_stopped) else { return };
        victim.preemption = Some(Preemption {
            waiter,
            at: self.now,
            saved_until: (victim.saved_until - self.config.setup).max(victim.started),
        });
        self.stop(id, self.config.exit_delay);
    }

    fn stop(&mut self, id: JobId, longest_exit: f64) {
        let Some(running) = self.running.get_mut(&id) else { return };
        running.has_stopped = true;
        // A job takes as long to leave under one policy as under another.
        let seed = Rng::with_seed(self.config.seed).u64(..) ^ running.job.number as u64;
        let mut random = Rng::with_seed(seed);
        let (exit, epilog) = (longest_exit * random.f64(), self.config.epilog * random.f64());
        self.agenda.add(self.now + exit + epilog, Event::Exits, id);
        self.killbot.stopped(self.now, id);
    }

    fn leave(&mut self, id: JobId, on_run: &mut impl FnMut(Run)) {
        let Some(Running { job, queued, started, shares, preemption, .. }) =
            self.running.remove(&id)
        else {
            return;
        };
        self.scheduler.release(id, started + job.limit);
        self.killbot.left(self.now, id);
        self.unscheduled = true;
        if let Some(Preemption { saved_until, .. }) = preemption {
            self.submit(Job {
                runtime: job.runtime - (saved_until - started),
                preemptions: job.preemptions + 1,
                ..job.clone()
            });
        }
        on_run(Run { id, job, queued, started, ended: self.now, shares, preemption });
    }
}

fn ask_of(config: &Config, job: &Job) -> Ask {
    let is_preemptible =
        job.queue.as_ref().map_or(job.is_preemptible(), |queue| config.is_standby_queue(queue));
    Ask { shape: job.shape, surplus: job.surplus, limit: job.limit, is_preemptible }
}
