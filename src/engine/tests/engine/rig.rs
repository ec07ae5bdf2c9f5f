//! An engine with a host that answers every survey at once, and keeps what it is asked to do.

use killbot_engine::model::constraint::Constraint;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::{
    Action, Allocation, Engine, Inventory, JobFacts, JobId, LimitSurvey, Settings, State, Survey,
};
use serde_json::{Value, json};
use std::ops::Range;

pub struct Rig {
    pub engine: Engine,
    pub survey: Survey,
    pub now: f64,
    pub surveys: usize,
    pub actions: Vec<Action>,
}

impl Rig {
    pub fn new(settings: Settings, inventory: Inventory) -> Self {
        let mut engine = Engine::new(settings);
        engine.set_inventory(inventory);
        Self { engine, survey: Survey::default(), now: 0.0, surveys: 0, actions: Vec::new() }
    }

    pub fn enter(&mut self, id: u64, state: State) {
        self.engine.handle_state(self.now, JobId(id), state);
    }

    pub fn submit(&mut self, facts: JobFacts, priority: u32) {
        let id = facts.id.0;
        self.engine.handle_job(self.now, facts);
        self.enter(id, State::Sched { priority, expedited: false });
    }

    pub fn start(&mut self, facts: JobFacts, priority: u32, shares: Vec<NodeAmount>) {
        let (id, expires) = (facts.id.0, facts.time_limit.map(|limit| self.now + limit));
        self.submit(facts, priority);
        self.enter(id, State::Run(Allocation { shares, expires, priority }));
    }

    /// Polls whenever the engine asks, for this many seconds.
    pub fn run_for(&mut self, seconds: f64) {
        let end = self.now + seconds;
        while let Some(time) = self.engine.poll_timeout().filter(|&time| time <= end) {
            self.now = self.now.max(time);
            while self.poll() {}
        }
        self.now = end;
    }

    /// Polls once. Returns false if the engine had nothing to do.
    pub fn poll(&mut self) -> bool {
        match self.engine.poll_action(self.now) {
            Some(Action::Survey(query)) => {
                self.surveys += 1;
                let answer = Ok((self.survey.clone(), LimitSurvey::default()));
                self.engine.handle_survey(self.now, query.ticket, answer);
            }
            // As in Flux, an update gives the job its own priority again.
            Some(
                action @ (Action::Steer { job, .. }
                | Action::Cut { job, .. }
                | Action::Unsteer { job }),
            ) => {
                self.actions.push(action);
                self.enter(job.0, State::Priority);
                self.enter(job.0, State::Sched { priority: 16, expedited: false });
            }
            Some(action) => self.actions.push(action),
            None => return false,
        }
        true
    }

    /// The job for which one is held.
    pub fn held_for(&self, id: u64) -> Option<u64> {
        self.engine.hold_of(JobId(id)).map(|hold| hold.job.expect("a hold names a job").0)
    }

    /// In the order of their warnings.
    pub fn warned(&self) -> Vec<u64> {
        let warned = self.actions.iter().filter_map(|action| match action {
            Action::Warn { job, .. } => Some(job.0),
            _ => None,
        });
        warned.collect()
    }

    /// The jobs that the engine has asked to end, in order of id.
    pub fn ended(&self) -> Vec<u64> {
        let ended = self.actions.iter().filter_map(|action| match action {
            Action::End { job, .. } => Some(job.0),
            _ => None,
        });
        let mut ended: Vec<u64> = ended.collect();
        ended.sort_unstable();
        ended
    }

    /// With nodes of one core, and these plugin arguments.
    pub fn with(nodes: u32, arguments: Value) -> Self {
        Self::new(settings(arguments), Inventory::uniform(nodes, Amount::new(1, 0)))
    }

    pub fn run_on(&mut self, facts: JobFacts, ranks: Range<u32>) {
        let shares = ranks.map(|rank| NodeAmount { rank, amount: Amount::new(1, 0) });
        self.start(facts, 16, shares.collect());
    }
}

pub fn settings(arguments: Value) -> Settings {
    Settings::from_tables([&json!({"kill-after": 0}), &arguments]).unwrap()
}

pub fn limited(seconds: f64, facts: JobFacts) -> JobFacts {
    JobFacts { time_limit: Some(seconds), ..facts }
}

pub fn queued(queue: &str, facts: JobFacts) -> JobFacts {
    JobFacts { queue: queue.into(), ..facts }
}

pub fn bound(ranks: &str, facts: JobFacts) -> JobFacts {
    let constraint = Constraint::Ranks(ranks.parse().unwrap());
    let request = facts.request.map(|it| Request { constraint, ..(*it).clone() }.into());
    JobFacts { request, ..facts }
}

/// For whole nodes of one core.
pub fn job(id: u64, count: u32, class: f64) -> JobFacts {
    let request = Request::new(Shape::Nodes { count, each: Amount::new(1, 0), exclusive: true });
    JobFacts { class, ..JobFacts::new(JobId(id), request) }
}
