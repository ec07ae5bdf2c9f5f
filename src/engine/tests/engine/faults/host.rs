// SPDX-License-Identifier: LGPL-3.0-only

//! The plugin's part: tells the engine what has happened, and takes its actions.

use super::agenda::Answer;
use super::cluster::each_rank;
use super::job::Phase;
use super::sabotage::Sabotage;
use super::scheduler::Scheduler;
use super::world::World;
use killbot_engine::model::ParseError;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, Execution, NodeAmount};
use killbot_engine::stored::{self, Entry, Mark, Versioned};
use killbot_engine::{
    Action, Allocation, Engine, Eviction, Groups, Hold, Housekeeping, Inventory, JobFacts, JobId,
    Query, SchedulerDetails, State, Survey,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;

/// A job that only the engine is told of.
const PROBE: JobId = JobId(u64::MAX);

/// What Fluxion writes in R for a job with no time limit. Flux's own schedulers write 0.
const FLUXIONS_NEVER: f64 = 9_223_372_036.0;

pub struct Host {
    is_fluxion: bool,
    engine: Option<Engine>,
    sabotage: Sabotage,
    /// Actions that a sabotage has added.
    extra: VecDeque<Action>,
    stored_kills: Vec<f64>,
    stored_kills_by_user: Vec<(f64, u32)>,
    /// The ticket of the survey that the engine waits for.
    asked: Option<u64>,
}

pub fn survey(world: &World, scheduler: &Scheduler, query: &Query) -> Survey {
    let housekeeping = world.jobs_in(Phase::Housekeeping).map(|job| Housekeeping {
        job: job.id(),
        since: job.history.leaving_since.unwrap(),
        shares: job.shares.clone(),
    });
    let stopped = world.cluster.queues.iter().filter(|queue| queue.is_stopped);
    let stopped = stopped.map(|queue| queue.name.clone());
    Survey {
        scheduler: scheduler.describe(&world.cluster),
        unusable: each_rank(world.cluster.down).collect(),
        stopped_queues: stopped.filter(|name| query.queues.contains(name)).collect(),
        housekeeping: housekeeping.collect(),
    }
}

pub fn post(world: &mut World, id: JobId, name: &str, context: Value) {
    let entry = Entry { timestamp: world.time, name: name.into(), context };
    world.job_mut(id).eventlog.push(entry);
}

impl Host {
    pub fn new(scheduler: &Scheduler, sabotage: Sabotage) -> Self {
        Self {
            is_fluxion: scheduler.is_fluxion(),
            engine: None,
            sabotage,
            extra: VecDeque::new(),
            stored_kills: Vec::new(),
            stored_kills_by_user: Vec::new(),
            asked: None,
        }
    }

    /// Calls the engine with the time, if it is loaded.
    fn tell<T>(&mut self, world: &World, call: impl FnOnce(&mut Engine, f64) -> T) -> Option<T> {
        self.engine.as_mut().map(|engine| call(engine, world.clock()))
    }

    /// `jobs` are the active ones, whose histories must follow.
    pub fn load(&mut self, world: &mut World, details: SchedulerDetails, jobs: &[JobId]) {
        let capacities = world.cluster.capacities.iter();
        let nodes =
            capacities.zip(0..).map(|(&amount, rank)| NodeAmount { rank, amount }).collect();
        let mut engine = Engine::new(self.sabotage.settings(world));
        engine.set_inventory(Inventory { nodes, ..Inventory::default() });
        engine.set_scheduler_details(details);
        if !world.cluster.bank_shares.is_empty() {
            engine.set_groups(Groups { has_accounting: true, ..Groups::default() });
        }
        engine.set_recent_kills(self.stored_kills.iter().copied());
        engine.set_recent_kills_by_user(self.stored_kills_by_user.iter().copied());
        (self.engine, self.asked) = (Some(engine), None);
        self.report_settings(world);
        for &job in jobs {
            world.job_mut(job).avoids = 0;
            self.report_facts(world, job);
            self.report_state(world, job);
            self.tell(world, |engine, _| engine.expect_history(job));
        }
    }

    /// Returns the engine's last actions.
    pub fn unload(&mut self, world: &World) -> Vec<Action> {
        let Some(engine) = self.engine.take() else { return Vec::new() };
        self.stored_kills = engine.recent_kills().collect();
        self.stored_kills_by_user = engine.recent_kills_by_user().collect();
        for action in engine.shut_down(world.clock()) {
            self.queue(world, action);
        }
        self.extra.drain(..).collect()
    }

    pub fn report_settings(&mut self, world: &World) {
        let settings = self.sabotage.settings(world);
        let paused = world.plugin.is_paused && self.sabotage != Sabotage::HidePause;
        self.tell(world, |engine, now| {
            engine.set_settings(now, settings);
            engine.set_paused(now, paused);
        });
    }

    pub fn report_facts(&mut self, world: &World, id: JobId) {
        let mut facts = self.sabotage.facts(world.job(id));
        if world.job(id).is_unmodelled {
            facts.request = Err(ParseError("it asks for memory".into()));
        }
        self.tell(world, |engine, now| engine.handle_job(now, facts));
    }

    /// A job that enters SCHED is held on the spot.
    pub fn report_state(&mut self, world: &mut World, id: JobId) {
        if world.job(id).phase == Phase::Cleanup {
            let preemptor = self.tell(world, |engine, now| engine.preemptor_on_stop(now, id));
            if let Some((waiter, early)) = preemptor.flatten() {
                self.mark(world, id, Mark::Preempted { waiter, early });
            }
        }
        let (job, never) = (world.job(id), if self.is_fluxion { FLUXIONS_NEVER } else { 0.0 });
        let expiration = |since: f64| {
            let time = job.facts.time_limit.map_or(never, |limit| since + limit);
            Execution::deserialize(json!({"expiration": time})).unwrap().expiration()
        };
        let allocation = job.history.running_since.map(|since| Allocation {
            shares: job.shares.clone(),
            expires: expiration(since),
            priority: job.own_priority,
        });
        let state = match job.phase {
            Phase::Depend => State::Depend,
            Phase::Sched => State::Sched { priority: job.priority, expedited: job.expedited },
            Phase::Run => State::Run(allocation.unwrap()),
            _ if self.sabotage == Sabotage::HideJobEnds && job.facts.class.is_infinite() => return,
            Phase::Cleanup => State::Cleanup { allocation },
            Phase::Housekeeping | Phase::Gone => State::Inactive,
        };
        self.tell(world, |engine, now| engine.handle_state(now, id, state));
        if self.sabotage == Sabotage::CallRunningJobsBorrowed {
            self.report_facts(world, id);
        }
        if job.phase == Phase::Run && world.time < job.started + job.prolog {
            self.tell(world, |engine, now| engine.handle_prolog(now, id));
        }
        if job.phase == Phase::Sched {
            let imposed = self.tell(world, |engine, _| engine.impose_now(id)).flatten();
            let priority = self.sabotage.priority(job, imposed.unwrap_or(job.priority));
            world.job_mut(id).priority = priority;
        }
    }

    pub fn mark(&self, world: &mut World, id: JobId, mark: Mark) {
        if self.sabotage.keeps(&mark) {
            post(world, id, stored::NAME, json!(Versioned::new(mark)));
        }
    }

    /// Returns the order that stands, if it was taken.
    pub fn order(&mut self, world: &World, id: JobId, delay: f64, force: bool) -> Option<Eviction> {
        let force = force || self.sabotage == Sabotage::ForceOrders;
        let wanted = |now| Eviction { deadline: now + delay, force, ..Eviction::default() };
        let is_ready = world.plugin.unread == 0;
        self.tell(world, |engine, now| is_ready.then(|| engine.evict(now, id, wanted(now)).ok()))??
    }

    /// The job's `start` event. A job with no prolog has it at once.
    pub fn report_prolog_over(&mut self, world: &World, id: JobId) {
        self.tell(world, |engine, now| engine.handle_start(now, id));
    }

    /// As `flux update` does, this sends the job through PRIORITY again.
    pub fn report_update(&mut self, world: &mut World, id: JobId) {
        self.report_facts(world, id);
        self.tell(world, |engine, now| engine.handle_state(now, id, State::Priority));
        self.report_state(world, id);
    }

    /// Returns the priority that the scheduler is to see.
    pub fn report_priority(&mut self, world: &World, id: JobId, priority: u32) -> u32 {
        let imposed = self.tell(world, |engine, now| engine.handle_priority(now, id, priority));
        imposed.flatten().unwrap_or(priority)
    }

    pub fn report_checkpoint(&mut self, world: &World, id: JobId) {
        self.tell(world, |engine, now| engine.handle_checkpoint(now, id));
    }

    pub fn report_failed_end(&mut self, world: &World, id: JobId) {
        self.tell(world, |engine, now| engine.handle_end_failed(now, id, "no memory".into()));
    }

    pub fn report_history(&mut self, world: &World, id: JobId) {
        let (job, mut history) = (world.job(id), self.sabotage.history(world.job(id)));
        let prolog_ended = history.running_since.map(|allocated| allocated + job.prolog);
        history.running_since = prolog_ended.filter(|_| world.time >= job.started + job.prolog);
        self.tell(world, |engine, now| engine.handle_history(now, id, history));
    }

    /// Returns whether the engine was waiting for this answer, and learns from it.
    pub fn report_answer(&mut self, world: &World, answer: Answer) -> bool {
        let Answer { ticket, content, .. } = answer;
        let informs = self.asked.take_if(|asked| *asked == ticket).is_some() && content.is_ok();
        self.tell(world, |engine, now| engine.handle_survey(now, ticket, content.map(|c| *c)));
        informs
    }

    pub fn hold_of(&self, id: JobId) -> Option<Hold> {
        self.engine.as_ref()?.hold_of(id)
    }

    /// When the engine next wants to be polled, in true time.
    pub fn wake_time(&self, world: &World) -> f64 {
        let Some(engine) = &self.engine else { return f64::INFINITY };
        if self.sabotage == Sabotage::AlwaysWake || !self.extra.is_empty() {
            return world.time;
        }
        let timeout = engine.poll_timeout().unwrap_or(f64::INFINITY);
        let time = timeout + world.skew;
        if time - world.skew < timeout { time.next_up() } else { time }
    }

    pub fn next_action(&mut self, world: &World) -> Option<Action> {
        assert!(self.sabotage != Sabotage::Panic, "on purpose");
        if self.extra.is_empty() {
            let Some(action) = self.tell(world, Engine::poll_action).flatten() else {
                return (self.sabotage == Sabotage::NeverRunDry).then_some(Action::Yield);
            };
            self.queue(world, action);
        }
        Some(self.extra.pop_front().unwrap_or(Action::Yield))
    }

    fn queue(&mut self, world: &World, action: Action) {
        match action {
            Action::Explain { job: PROBE, .. } | Action::SetPriority { job: PROBE, .. } => return,
            Action::Survey(ref query) => self.asked = Some(query.ticket),
            _ => {}
        }
        self.sabotage.pass_on(world, action, &mut self.extra);
    }

    /// A job too large to serve, which makes the engine bring its ledger up to date.
    pub fn submit_probe(&mut self, world: &World) {
        let probe = Request::new(Shape::Slots { count: 1000, each: Amount::new(1, 0) });
        self.tell(world, |engine, now| {
            engine.handle_job(now, JobFacts::new(PROBE, probe));
            engine.handle_state(now, PROBE, State::Sched { priority: 1, expedited: false });
        });
    }

    /// What the engine takes to be free for the probe, unless a plan has been promised some of it.
    pub fn believed_free(&mut self, world: &World) -> Option<Vec<NodeAmount>> {
        let engine = self.engine.as_mut().filter(|engine| !engine.is_planning())?;
        let sites = engine.problem_for(world.clock(), PROBE).unwrap().sites;
        Some(sites.iter().map(|s| NodeAmount { rank: s.rank.unwrap(), amount: s.free }).collect())
    }
}
