//! The plugin's part: reports events to the engine, and carries out its actions, unreliably.

use super::checks::{PROBE, Rule, Verdict, Violation};
use super::sabotage::Sabotage;
use super::world::{Event, Phase, World};
use crate::seeds::{one_in, pick};
use killbot_engine::model::request::Request;
use killbot_engine::model::resources::Share;
use killbot_engine::{
    Action, Allocation, Engine, Housekeeping, Inventory, JobId, LimitSurvey, Query, Settings,
    State, Survey,
};

pub type Answer = Result<Box<(Survey, LimitSurvey)>, String>;

/// More actions than this in a row are a livelock.
const MOST_ACTIONS: usize = 1000;

impl World {
    fn suffers(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    /// Whether a fault with these odds strikes now.
    pub fn mishap(&mut self, odds: u32) -> bool {
        let strikes = self.stormy && self.is_flaky && one_in(&mut self.rng, odds);
        if strikes {
            self.note_upset(0.0);
        }
        strikes
    }

    /// Calls the engine with the time, if it is loaded.
    pub fn tell<T>(&mut self, call: impl FnOnce(&mut Engine, f64) -> T) -> Option<T> {
        let clock = self.clock();
        self.engine.as_mut().map(|engine| call(engine, clock))
    }

    pub fn load(&mut self) {
        self.loads += 1;
        let nodes = self.capacities.iter().zip(0..).map(|(&amount, rank)| Share { rank, amount });
        let mut engine = Engine::new(self.settings.clone());
        engine.set_inventory(Inventory { nodes: nodes.collect(), ..Inventory::default() });
        engine.set_recent_kills(self.stored_kills.iter().copied());
        self.engine = Some(engine);
        self.report_settings();
        let active = self.jobs.iter().filter(|job| job.phase <= Phase::Cleanup);
        let mut active: Vec<JobId> = active.map(|job| job.facts.id).collect();
        self.rng.shuffle(&mut active);
        self.unread = active.len();
        for job in active {
            self.report_facts(job);
            self.report_state(job, false);
            self.tell(|engine, _| engine.expect_history(job));
            let delay = if self.mishap(8) { 5.0 * self.rng.f64() } else { 0.002 };
            self.after(delay, Event::History { load: self.loads, job });
        }
    }

    pub fn unload(&mut self) -> Verdict {
        let Some(engine) = self.engine.take() else { return Ok(()) };
        self.stored_kills = engine.recent_kills().collect();
        engine.shut_down(self.clock()).into_iter().try_for_each(|action| self.carry_out(action))?;
        self.check_unloaded()
    }

    /// A restart gives every job its own priority again, and leaves gates in place.
    pub fn crash(&mut self) {
        self.stored_kills = self.engine.take().iter().flat_map(Engine::recent_kills).collect();
        self.jobs.iter_mut().for_each(|job| job.priority = job.own_priority);
        self.wake_scheduler();
    }

    pub fn report_settings(&mut self) {
        let settings = match self.sabotage {
            Some(Sabotage::HideKillCap) => Settings { max_kills: 0, ..self.settings.clone() },
            Some(Sabotage::HideGrace) => Settings { grace: 0.0, ..self.settings.clone() },
            _ => self.settings.clone(),
        };
        let paused = self.paused && !self.suffers(Sabotage::HidePause);
        self.tell(|engine, now| {
            engine.set_settings(now, settings);
            engine.set_paused(now, paused);
        });
    }

    pub fn report_facts(&mut self, id: JobId) {
        let (job, mut facts) = (self.job(id), self.job(id).facts.clone());
        match self.sabotage {
            Some(Sabotage::HalvePromises) => facts.class /= 2.0,
            Some(Sabotage::CallEveryWaiterNormal) if id.0 > 4 => facts.class = f64::INFINITY,
            Some(Sabotage::HideConstraints) => facts.request = Ok(Request::new(job.shape).into()),
            _ => {}
        }
        self.tell(|engine, now| engine.handle_job(now, facts));
    }

    pub fn report_state(&mut self, id: JobId, cancelled: bool) {
        let job = self.job(id);
        let allocation = job.history.running_since.map(|since| Allocation {
            shares: job.shares.clone(),
            expires: job.facts.time_limit.map(|limit| since + limit),
            priority: job.own_priority,
        });
        let state = match job.phase {
            Phase::Depend => State::Depend,
            Phase::Sched => State::Sched { priority: job.priority, expedited: job.expedited },
            Phase::Run => State::Run(allocation.unwrap()),
            _ if self.suffers(Sabotage::HideJobEnds) && job.facts.class.is_infinite() => return,
            Phase::Cleanup => State::Cleanup { cancelled, allocation },
            Phase::Housekeeping | Phase::Gone => State::Inactive,
        };
        let in_line = job.phase == Phase::Sched;
        for _ in 0..1 + u8::from(self.mishap(8)) {
            self.tell(|engine, now| engine.handle_state(now, id, state.clone()));
        }
        if let Some(Some(priority)) =
            self.tell(|engine, _| in_line.then(|| engine.impose_now(id))?)
        {
            self.job_mut(id).priority = priority;
        }
    }

    /// Another plugin, or the job's owner, gives a waiting job a priority.
    pub fn reprioritize(&mut self, id: JobId, priority: u32) {
        let imposed = self.tell(|engine, now| engine.handle_priority(now, id, priority)).flatten();
        let (clock, job) = (self.clock(), self.job_mut(id));
        (job.own_priority, job.priority) = (priority, imposed.unwrap_or(priority));
        job.history.waiting_since =
            job.history.waiting_since.or(Some(clock)).filter(|_| priority > 0);
        self.note_new_order();
        self.trace(&("priority", id, priority, imposed));
        self.wake_scheduler();
    }

    pub fn deliver_history(&mut self, load: u32, id: JobId) {
        let mut history = self.job(id).history.clone();
        if self.suffers(Sabotage::ForgetWarningsOnReload) {
            history.warning = None;
        }
        if self.suffers(Sabotage::ShortenDeadlinesOnReload) {
            history.warning.iter_mut().for_each(|warning| warning.deadline -= 5.0);
        }
        if load == self.loads {
            self.unread -= 1;
            self.tell(|engine, now| engine.handle_history(now, id, history));
        }
    }

    pub fn take_survey(&mut self, load: u32, query: &Query) -> Verdict {
        if self.scheduler_is_due {
            self.schedule()?;
        }
        let housekeeping = self.jobs_in(Phase::Housekeeping).map(|job| Housekeeping {
            job: job.facts.id,
            since: job.history.leaving_since.unwrap(),
            shares: job.shares.clone(),
        });
        let survey = Survey {
            scheduler: self.scheduler.clone(),
            unusable: (0..8).filter(|rank| self.down >> rank & 1 == 1).collect(),
            stopped_queues: query
                .queues
                .iter()
                .filter(|q| self.stopped.contains(*q))
                .cloned()
                .collect(),
            housekeeping: housekeeping.collect(),
        };
        let mut answer = Box::new((survey, self.limit_survey(query)));
        if query.accounting && self.mishap(40) {
            answer.1.accounting = Some(killbot_engine::model::accounting::Accounting::parse("{}"));
        }
        let answer = if self.mishap(30) { Err("no route".into()) } else { Ok(answer) };
        if self.mishap(30) {
            let delay = 3.0 * self.rng.f64();
            self.after(delay, Event::Answer { load, ticket: query.ticket, answer: answer.clone() });
        }
        if self.mishap(20) {
            let delay = pick(&mut self.rng, &[0.1, 0.1, 2.0, 2.0, 15.0, 40.0, f64::INFINITY]);
            self.after(delay, Event::Answer { load, ticket: query.ticket, answer });
        } else {
            self.deliver(load, query.ticket, answer);
        }
        Ok(())
    }

    pub fn deliver(&mut self, load: u32, ticket: u64, answer: Answer) {
        if load == self.loads {
            self.tell(|engine, now| {
                engine.handle_survey(now, ticket, answer.map(|answer| *answer))
            });
        }
    }

    /// When the engine next wants to be polled, in true time.
    pub fn wake_time(&self) -> f64 {
        let Some(timeout) = self.engine.as_ref().and_then(Engine::poll_timeout) else {
            return f64::INFINITY;
        };
        let time = timeout + self.skew;
        if time - self.skew < timeout { time.next_up() } else { time }
    }

    pub fn poll(&mut self) -> Verdict {
        assert!(!self.suffers(Sabotage::Panic), "on purpose");
        for _ in 0..MOST_ACTIONS {
            let action = self.tell(Engine::poll_action).flatten();
            let extra = self.suffers(Sabotage::NeverRunDry).then_some(Action::Yield);
            let Some(action) = action.or(extra) else {
                self.checks.unanswered_arrival = false;
                let sleeps = self.wake_time() > self.time && !self.suffers(Sabotage::AlwaysWake);
                return if sleeps {
                    Ok(())
                } else {
                    Err(Violation { rule: Rule::Sleeps, job: None })
                };
            };
            self.carry_out(action)?;
            // The host may stop between any two actions, and anything may happen meanwhile.
            if self.scheduler_is_due && self.mishap(4) {
                self.schedule()?;
            }
            if self.mishap(150) {
                return self.strike();
            }
        }
        Err(Violation { rule: Rule::RunsDry, job: None })
    }

    fn carry_out(&mut self, action: Action) -> Verdict {
        self.trace(&action);
        if let Action::Explain { job: PROBE, .. } | Action::SetPriority { job: PROBE, .. } = action
        {
            return Ok(());
        }
        self.check_action(&action)?;
        match action {
            Action::Survey(query) => {
                self.after(0.002, Event::TakeSurvey { load: self.loads, query })
            }
            Action::SetPriority { job, priority } | Action::Nudge { job, priority } => {
                self.set_priority(job, priority);
            }
            Action::Warn { job, warning, .. } => {
                self.job_mut(job).history.warning = Some(warning);
                if one_in(&mut self.rng, 3) {
                    let delay = 8.0 * self.rng.f64();
                    self.after(delay, Event::LeaveEarly(job));
                }
            }
            Action::Reprieve { .. } if self.suffers(Sabotage::DropReprieves) => {}
            Action::Reprieve { job, .. } => self.job_mut(job).history.warning = None,
            Action::End { .. } if self.suffers(Sabotage::DropEnds) => {}
            Action::End { job, .. } if self.mishap(12) => {
                self.tell(|engine, now| engine.handle_end_failed(now, job, "no memory".into()));
            }
            Action::End { job, waiter } => {
                self.note_kill(waiter);
                self.stop(job, false);
            }

            Action::Explain { job, reason } => {
                self.job_mut(job).history.explained = reason.is_some()
            }
            Action::Gate { job, label } if self.job(job).phase == Phase::Depend => {
                self.job_mut(job).history.gate = Some(label);
            }
            Action::Ungate { job, label } if !self.suffers(Sabotage::DropUngates) => {
                self.job_mut(job).history.gate.take_if(|gate| *gate == label);
                self.leave_depend_if_free(job);
            }
            Action::PokeAccounting => self.review_limits(),
            _ => {}
        }
        Ok(())
    }

    fn set_priority(&mut self, id: JobId, priority: u32) {
        let own = self.job(id).own_priority;
        self.job_mut(id).priority = match self.sabotage {
            Some(Sabotage::DropRestores) if priority == own => return,
            Some(Sabotage::DropHolds) if priority == 0 => return,
            Some(Sabotage::LiftToTheTop) if priority > own => 100 + id.0 as u32,
            _ => priority,
        };
        if self.job(id).phase == Phase::Sched && self.sabotage.is_none() && self.mishap(4) {
            self.report_state(id, false);
        }
        self.wake_scheduler();
    }
}
