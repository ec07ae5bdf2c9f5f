//! The plugin's side of a replay: tells the engine what the job manager's callbacks would.

use std::sync::Arc;

use killbot_engine::model::request::Request;
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::settings::AUTO;
use killbot_engine::{
    Action, Allocation, Engine, Groups, Inventory, JobFacts, JobId, LimitSurvey, Query, Settings,
    State, Survey,
};

use rustc_hash::FxHashMap;

use super::Config;
use super::scheduler::Scheduler;
use crate::workload::Job;

/// Under the policy `none` there is no engine, and every call does nothing.
pub struct Killbot {
    engine: Option<Engine>,
    survey: Survey,
    /// The engine knows users by number.
    users: FxHashMap<Option<Arc<str>>, u32>,
}

impl Killbot {
    pub fn new(config: &Config, scheduler: &dyn Scheduler) -> Self {
        let list_of = |queue: &String| {
            (queue.as_str().into(), scheduler.queue_of(config.is_standby_queue(queue)))
        };
        let (scheduler, mut details) = scheduler.describe();
        details.parents = config
            .settings
            .queues
            .keys()
            .map(list_of)
            .filter(|(queue, list)| queue != list)
            .collect();
        let engine = config.policy.handler().map(|handler| {
            // The models of the schedulers know no constraints.
            let mut settings = Settings { handler, steer: false, ..config.settings.clone() };
            if config.policy.is_model() {
                withhold_patience(&mut settings);
            }
            let mut engine = Engine::with_chooser(settings, config.policy.chooser());
            engine.set_inventory(Inventory::uniform(config.cluster.nodes, config.cluster.node()));
            engine.set_scheduler_details(details);
            engine.set_groups(Groups { has_accounting: true, ..Groups::default() });
            engine
        });
        Self {
            engine,
            survey: Survey { scheduler, ..Survey::default() },
            users: FxHashMap::default(),
        }
    }

    /// Returns the hold with which the job enters the queue, if any.
    pub fn submitted(
        &mut self,
        now: f64,
        id: JobId,
        job: &Job,
        queue: Arc<str>,
        priority: u32,
        min_time: Option<f64>,
    ) -> Option<u32> {
        let engine = self.engine.as_mut()?;
        let mut facts = JobFacts::new(id, Request::new(job.shape));
        facts.queue = queue;
        facts.class = job.class;
        (facts.wishes.min_time, facts.wishes.requeue) = (min_time, u32::MAX);
        let next_user = self.users.len() as u32;
        facts.user = *self.users.entry(job.user.clone()).or_insert(next_user);
        facts.time_limit = job.limit.is_finite().then_some(job.limit);
        if let Some(bank) = &job.bank {
            facts.bank = bank.clone();
        }
        engine.handle_job(now, facts);
        engine.handle_requeued(id, job.preemptions, None);
        engine.handle_state(now, id, State::Sched { priority, expedited: false });
        engine.impose_now(id)
    }

    pub fn started(&mut self, now: f64, id: JobId, shares: &[NodeAmount], expiration: f64) {
        if let Some(engine) = &mut self.engine {
            let expires = expiration.is_finite().then_some(expiration);
            let allocation =
                Allocation { shares: shares.to_vec(), expires, ..Allocation::default() };
            engine.handle_state(now, id, State::Run(allocation));
        }
    }

    /// A job has started with a time limit that was cut.
    pub fn started_cut(&mut self, now: f64, id: JobId) {
        if let Some(engine) = &mut self.engine {
            engine.handle_cut(now, id, true);
        }
    }

    pub fn checkpointed(&mut self, now: f64, id: JobId) {
        if let Some(engine) = &mut self.engine {
            engine.handle_checkpoint(now, id);
        }
    }

    pub fn stopped(&mut self, now: f64, id: JobId) {
        self.report(now, id, State::Cleanup { allocation: None });
    }

    pub fn left(&mut self, now: f64, id: JobId) {
        self.report(now, id, State::Inactive);
    }

    fn report(&mut self, now: f64, id: JobId, state: State) {
        if let Some(engine) = &mut self.engine {
            engine.handle_state(now, id, state);
        }
    }

    /// No node is ever down, no queue stopped, and there is no housekeeping.
    pub fn answer(&mut self, now: f64, query: &Query) {
        if let Some(engine) = &mut self.engine {
            engine.handle_survey(
                now,
                query.ticket,
                Ok((self.survey.clone(), LimitSurvey::default())),
            );
        }
    }

    pub fn next_action(&mut self, now: f64) -> Option<Action> {
        self.engine.as_mut()?.poll_action(now)
    }

    pub fn next_time(&self) -> Option<f64> {
        self.engine.as_ref()?.poll_timeout()
    }
}

/// No peer weighs a wait against a kill.
fn withhold_patience(settings: &mut Settings) {
    let own = settings.queues.values_mut().filter_map(|queue| queue.patience.as_mut());
    own.chain([&mut settings.patience]).filter(|it| **it == AUTO).for_each(|it| *it = 0.0);
}
