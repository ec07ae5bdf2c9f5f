//! The instance as it truly is: nodes, jobs, and the passing of time.

use super::checks::{Checks, Rule, Tally, Verdict, Violation};
use super::host::Answer;
use super::sabotage::Sabotage;
use crate::placing::{self, Node};
use fastrand::Rng;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{Amount, Share};
use killbot_engine::{Engine, History, JobFacts, JobId, Query, Scheduler, Settings};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

/// More steps than this are a livelock.
const MOST_STEPS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Depend,
    Sched,
    Run,
    Cleanup,
    /// Inactive, with nodes yet to be given back.
    Housekeeping,
    Gone,
}

/// Its id is its index.
#[derive(Debug)]
pub struct Job {
    pub facts: JobFacts,
    pub shape: Shape,
    /// The ranks that its constraint allows, as bits.
    pub allowed: u8,
    pub runtime: f64,
    pub phase: Phase,
    /// When it entered its phase, in true time.
    pub since: f64,
    pub own_priority: u32,
    /// What the scheduler goes by.
    pub priority: u32,
    pub expedited: bool,
    /// flux-accounting's dependency is in place.
    pub over_limit: bool,
    pub shares: Vec<Share>,
    /// What its eventlog says, by the host's clock.
    pub history: History,
}

#[derive(Debug)]
pub enum Event {
    Submit,
    Fault,
    Calm,
    Schedule,
    Finish(JobId),
    /// A warned job has saved its state.
    LeaveEarly(JobId),
    Retire(JobId),
    ReleaseNode(JobId),
    Load,
    TakeSurvey {
        load: u32,
        query: Query,
    },
    Answer {
        load: u32,
        ticket: u64,
        answer: Answer,
    },
    History {
        load: u32,
        job: JobId,
    },
}

pub struct World {
    pub rng: Rng,
    pub sabotage: Option<Sabotage>,
    pub time: f64,
    /// How far the host's clock has been set back.
    pub skew: f64,
    agenda: BTreeMap<(u64, usize), Event>,
    planned: usize,
    /// Whether faults still strike, and when the run ends.
    pub stormy: bool,
    pub ends: f64,
    /// Whether calls and replies fail too.
    pub is_flaky: bool,

    pub capacities: Vec<Amount>,
    pub down: u8,
    /// Each queue's name and ranks.
    pub queues: Vec<(Arc<str>, u8)>,
    pub stopped: BTreeSet<Arc<str>>,
    pub scheduler: Scheduler,
    pub scheduler_is_due: bool,
    pub has_housekeeping: bool,
    /// The running jobs and nodes allowed to each bank, if flux-accounting is loaded.
    pub limits: Option<(u32, u32)>,
    pub jobs: Vec<Job>,

    pub engine: Option<Engine>,
    pub loads: u32,
    /// Histories that this load has yet to be given.
    pub unread: usize,
    pub settings: Settings,
    pub paused: bool,
    pub stored_kills: Vec<f64>,

    pub checks: Checks,
    traced: bool,
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            sabotage,
            time: 1000.0,
            skew: 0.0,
            agenda: BTreeMap::new(),
            planned: 0,
            stormy: true,
            is_flaky: false,
            ends: f64::INFINITY,
            capacities: Vec::new(),
            down: 0,
            queues: Vec::new(),
            stopped: BTreeSet::new(),
            scheduler: Scheduler::default(),
            scheduler_is_due: false,
            has_housekeeping: false,
            limits: None,
            jobs: Vec::new(),
            engine: None,
            loads: 0,
            unread: 0,
            settings: Settings::default(),
            paused: false,
            stored_kills: Vec::new(),
            checks: Checks::default(),
            traced: std::env::var_os("KILLBOT_TRACE").is_some(),
        };
        world.write_script();
        world
    }

    pub fn run(mut self) -> Result<Tally, Violation> {
        let verdict = self.run_to_rest().and_then(|()| self.check_at_rest());
        let verdict = verdict.and_then(|()| self.unload());
        if verdict.is_err() {
            self.jobs.iter().filter(|job| job.phase < Phase::Gone).for_each(|job| self.trace(job));
            self.trace(&verdict);
        }
        verdict.map(|()| self.checks.tally)
    }

    pub fn run_to_rest(&mut self) -> Verdict {
        for _ in 0..MOST_STEPS {
            let due =
                self.agenda.first_key_value().map_or(f64::INFINITY, |e| f64::from_bits(e.0.0));
            let wakes = self.wake_time();
            if due.min(wakes) > self.ends {
                return Ok(());
            }
            self.time = self.time.max(due.min(wakes));
            self.check_handovers()?;
            if wakes < due {
                self.poll()?;
            } else if let Some((_, event)) = self.agenda.pop_first() {
                self.trace(&event);
                self.happen(event)?;
            }
        }
        Err(Violation { rule: Rule::Sleeps, job: None })
    }

    fn happen(&mut self, event: Event) -> Verdict {
        match event {
            Event::Submit => self.submit(),
            Event::Fault => return self.strike(),
            Event::Calm => self.calm(),
            Event::Schedule => return self.schedule(),
            Event::Finish(id) if self.job(id).phase == Phase::Run => {
                self.note_finish();
                self.stop(id, false);
            }
            Event::LeaveEarly(id) if self.job(id).history.warning.is_some() => self.stop(id, false),
            Event::Finish(_) | Event::LeaveEarly(_) => {}
            Event::Retire(id) => self.retire(id),
            Event::ReleaseNode(id) => self.release_node(id),
            Event::Load => self.load(),
            Event::TakeSurvey { load, query } => return self.take_survey(load, &query),
            Event::Answer { load, ticket, answer } => {
                // It is late, so it may describe what is no longer so.
                self.note_upset(0.0);
                self.deliver(load, ticket, answer);
            }
            Event::History { load, job } => self.deliver_history(load, job),
        }
        Ok(())
    }

    pub fn after(&mut self, delay: f64, event: Event) {
        self.planned += 1;
        self.agenda.insert(((self.time + delay).to_bits(), self.planned), event);
    }

    pub fn clock(&self) -> f64 {
        self.time - self.skew
    }

    pub fn trace(&self, what: &impl Debug) {
        if self.traced {
            println!("{:9.3} {what:?}", self.clock());
        }
    }

    pub fn job(&self, id: JobId) -> &Job {
        &self.jobs[id.0 as usize]
    }

    pub fn job_mut(&mut self, id: JobId) -> &mut Job {
        &mut self.jobs[id.0 as usize]
    }

    pub fn jobs_in(&self, phase: Phase) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(move |job| job.phase == phase)
    }

    /// The nodes, with only those jobs on them for which `stays` is true.
    pub fn nodes(&self, stays: impl Fn(&Job) -> bool) -> Vec<Node> {
        let mut nodes = placing::idle(&self.capacities);
        for job in self.jobs.iter().filter(|job| !job.shares.is_empty() && stays(job)) {
            placing::occupy(&mut nodes, &job.shares);
        }
        nodes
    }

    pub fn place(&self, job: &Job, nodes: &[Node], down: u8) -> Option<Vec<Share>> {
        let usable = nodes.iter().filter(|node| (job.allowed & !down) >> node.rank & 1 == 1);
        placing::place(job.shape, self.scheduler.whole_nodes, usable.copied())
    }

    pub fn enter(&mut self, id: JobId, phase: Phase, cancelled: bool) {
        let (time, clock, job) = (self.time, Some(self.clock()), self.job_mut(id));
        (job.phase, job.since) = (phase, time);
        match phase {
            Phase::Depend | Phase::Sched => job.history.waiting_since = clock,
            Phase::Run => job.history.running_since = clock,
            _ => job.history.leaving_since = clock,
        }
        self.trace(&(id, phase, &self.job(id).shares));
        self.report_state(id, cancelled);
        self.wake_scheduler();
    }

    pub fn start(&mut self, id: JobId, shares: Vec<Share>) {
        self.job_mut(id).shares = shares;
        self.enter(id, Phase::Run, false);
        self.after(self.job(id).runtime, Event::Finish(id));
    }

    pub fn stop(&mut self, id: JobId, cancelled: bool) {
        if self.job(id).phase >= Phase::Cleanup {
            return;
        }
        self.enter(id, Phase::Cleanup, cancelled);
        let delay = if self.job(id).shares.is_empty() { 0.0 } else { self.time_to_exit() };
        self.after(delay, Event::Retire(id));
    }

    fn retire(&mut self, id: JobId) {
        if self.has_housekeeping {
            self.enter(id, Phase::Housekeeping, false);
            let delay = self.time_to_exit();
            self.after(delay, Event::ReleaseNode(id));
        } else {
            self.job_mut(id).shares.clear();
            self.enter(id, Phase::Gone, false);
        }
        self.review_limits();
    }

    fn release_node(&mut self, id: JobId) {
        let job = self.job_mut(id);
        job.shares.pop();
        if job.shares.is_empty() {
            job.phase = Phase::Gone;
        } else {
            self.after(0.5, Event::ReleaseNode(id));
        }
        self.wake_scheduler();
    }
}
