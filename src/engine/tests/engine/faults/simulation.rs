// SPDX-License-Identifier: LGPL-3.0-only

//! One seed's run: the loop that joins the parts, and shows the checkers what happens.

use super::accounting::is_charged;
use super::agenda::{Agenda, Answer, Event};
use super::checks::{Checks, Fault, Figures, Rule, Seen, Stop};
use super::cluster::{Ranks, ranks_of};
use super::host::{self, Host};
use super::job::{Job, Phase};
use super::sabotage::Sabotage;
use super::script::{STUCK_FOR, Script, Setup, Size, Strike};
use super::shares;
use super::trace;
use super::world::{DAWN, World};
use killbot_engine::model::accounting::Accounting;
use killbot_engine::stored::{self, Mark};
use killbot_engine::{Action, JobId, Query, Warning, record};
use serde_json::json;
use std::collections::BTreeSet;

/// More actions than this in a row are a livelock.
const MOST_ACTIONS: usize = 5000;
/// So are more polls than this with no event but the engine's own surveys.
const MOST_POLLS: usize = 20_000;
/// A run ends when nothing has happened for this long after the storm.
const STILLNESS: f64 = 500.0;
/// How long the scheduler, and the instance's services, take to react.
const SCHEDULER_LAG: f64 = 0.001;
const REPLY_LAG: f64 = 0.002;

pub struct Outcome {
    pub setup: Setup,
    pub broken: BTreeSet<Rule>,
    pub figures: Figures,
}

pub fn simulate(size: Size, seed: u64, sabotage: Sabotage) -> Outcome {
    let run = std::panic::catch_unwind(|| Simulation::new(size, seed, sabotage).run());
    run.unwrap_or_else(|_| Outcome {
        setup: Script::new(size, seed).setup,
        broken: [Rule::NoPanic].into(),
        figures: Figures::default(),
    })
}

struct Simulation {
    world: World,
    script: Script,
    agenda: Agenda,
    host: Host,
    checks: Checks,
    scheduler_is_due: bool,
    last_change: f64,
    polls_since_change: usize,
    is_sabotaged: bool,
}

/// `Err` is a broken rule that the run cannot go on from.
type Progress = Result<(), Rule>;

impl Simulation {
    fn new(size: Size, seed: u64, sabotage: Sabotage) -> Self {
        let (mut script, mut agenda) = (Script::new(size, seed), Agenda::default());
        script.opening().into_iter().for_each(|(delay, event)| agenda.add(DAWN + delay, event));
        let setup = &script.setup;
        let world = World::new(setup.cluster.clone(), setup.settings.clone());
        trace::setup(&world, seed, setup);
        Self {
            world,
            agenda,
            host: Host::new(&setup.scheduler, sabotage),
            checks: Checks::new(setup),
            script,
            scheduler_is_due: false,
            last_change: DAWN,
            polls_since_change: 0,
            is_sabotaged: sabotage != Sabotage::None,
        }
    }

    fn run(mut self) -> Outcome {
        if let Err(rule) = self.play() {
            self.checks.note_broken(&self.world, rule);
        }
        let (broken, figures) = self.checks.finish(&self.world);
        Outcome { setup: self.script.setup, broken, figures }
    }

    fn play(&mut self) -> Progress {
        let calm = DAWN + self.script.setup.storm;
        while self.step(self.last_change.max(calm) + STILLNESS)? {
            // An engine that never rests is slow to simulate, and has no state of rest to judge.
            if self.world.time > calm && self.checks.is_restless() {
                self.unload();
                return Ok(());
            }
        }
        for job in self.world.in_line().filter(|job| job.is_held()) {
            trace::line(&self.world, || {
                format!("j{} = {:?}", job.id().0, self.host.hold_of(job.id()))
            });
        }
        self.show(Seen::Rest);
        // Otherwise the engine makes no survey, or would end jobs for the probe.
        if self.world.plugin.is_in_charge() {
            self.show(Seen::Change);
            self.host.submit_probe(&self.world);
            let probed = self.world.time + self.world.plugin.settings.kill_after + 2.0;
            while self.step(probed)? {}
            if let Some(free) = self.host.believed_free(&self.world) {
                self.show(Seen::Ledger(&free));
            }
        }
        self.unload();
        Ok(())
    }

    /// Returns false if nothing is due by `end`, which is then the time.
    fn step(&mut self, end: f64) -> Result<bool, Rule> {
        let (due, wakes) = (self.agenda.next_time(), self.host.wake_time(&self.world));
        let next = due.min(wakes);
        if next > self.world.time {
            self.world.time = next.min(end).max(self.world.time);
            self.show(Seen::Time);
        }
        if next > end {
            return Ok(false);
        }
        if wakes < due {
            self.poll()?;
        } else if let Some(event) = self.agenda.pop() {
            self.happen(event);
        }
        Ok(true)
    }

    fn show(&mut self, seen: Seen) {
        if seen.is_change() {
            (self.last_change, self.polls_since_change) = (self.world.time, 0);
        }
        shares::update(&mut self.world);
        self.checks.observe(&self.world, &self.script.setup, seen);
    }

    fn after(&mut self, delay: f64, event: Event) {
        self.agenda.add(self.world.time + delay, event);
    }

    fn happen(&mut self, event: Event) {
        let is_running = |id| self.world.job(id).phase == Phase::Run;
        let is_this_load = |load| load == self.world.plugin.loads && self.world.plugin.is_loaded;
        match event {
            Event::Submit => {
                while let Some(job) = self.script.backlog_job(&self.world) {
                    self.submit(job);
                }
                let job = self.script.job(&self.world);
                self.submit(job);
            }
            Event::Fault => self.strike_at_random(),
            Event::Calm => self.script.calm(),
            Event::Schedule => self.schedule(),
            Event::PrologOver(id) if is_running(id) => {
                trace::line(&self.world, || format!("j{} prolog over", id.0));
                self.show(Seen::Change);
                self.host.report_prolog_over(&self.world, id);
            }
            Event::Finish(id) | Event::ExitOnWarning(id) if is_running(id) => {
                self.stop(id, Stop::Exit);
            }
            Event::Retire(id) => self.retire(id),
            Event::ReleaseNode(id) => self.release_node(id),
            Event::Load => self.load(),
            Event::TakeSurvey { load, query } if is_this_load(load) => self.survey(load, &query),
            Event::Answer(answer) if is_this_load(answer.load) => self.deliver(answer),
            Event::History { load, job } if is_this_load(load) => {
                self.world.plugin.unread -= 1;
                self.host.report_history(&self.world, job);
                self.show(Seen::Fault(Fault::Outage));
            }
            // Its job has stopped, or its plugin is gone.
            _ => {}
        }
    }

    // A job's life.

    fn submit(&mut self, mut job: Job) {
        job.over_limit = !self.script.setup.accounting.admits(&self.world, &job, is_charged);
        let id = job.id();
        trace::request(&self.world, "submit", &job);
        self.world.add(job);
        self.show(Seen::Change);
        self.host.report_facts(&self.world, id);
        self.enter(id, Phase::Depend);
        self.leave_depend_if_free(id);
    }

    fn leave_depend_if_free(&mut self, id: JobId) {
        let job = self.world.job(id);
        if job.phase == Phase::Depend && !job.over_limit && job.history.gate.is_none() {
            self.enter(id, Phase::Sched);
            self.show(Seen::Arrival(id));
        }
    }

    fn review_limits(&mut self) {
        for id in self.script.setup.accounting.review(&self.world) {
            self.world.job_mut(id).over_limit = false;
            self.leave_depend_if_free(id);
        }
    }

    fn enter(&mut self, id: JobId, phase: Phase) {
        self.world.enter(id, phase);
        self.host.report_state(&mut self.world, id);
        self.maybe_report_again(id);
        trace::phase(&self.world, self.world.job(id));
        self.wake_scheduler();
    }

    /// Flux may report a state many times.
    fn maybe_report_again(&mut self, id: JobId) {
        // A sabotaged priority would be taken for the job's own.
        if self.script.mishap(6) && !self.is_sabotaged {
            self.host.report_state(&mut self.world, id);
        }
    }

    fn wake_scheduler(&mut self) {
        if !std::mem::replace(&mut self.scheduler_is_due, true) {
            self.after(SCHEDULER_LAG, Event::Schedule);
        }
    }

    fn schedule(&mut self) {
        while self.scheduler_is_due {
            let starts = self.script.setup.scheduler.pass(&self.world, |job| job.priority);
            self.scheduler_is_due = !starts.is_empty();
            for (id, shares) in starts {
                self.show(Seen::Start { job: id, shares: &shares });
                self.world.job_mut(id).shares = shares;
                self.enter(id, Phase::Run);
                let Job { prolog, runtime, .. } = *self.world.job(id);
                match prolog > 0.0 {
                    true => self.after(prolog, Event::PrologOver(id)),
                    false => self.host.report_prolog_over(&self.world, id),
                }
                self.after(prolog + runtime, Event::Finish(id));
            }
        }
    }

    fn stop(&mut self, id: JobId, how: Stop) {
        self.show(Seen::Stop { job: id, how });
        let fatal = |kind| ("exception", json!({"severity": 0, "type": kind}));
        let (name, context) = match how {
            Stop::Exit => ("finish", json!({})),
            Stop::Cancel => fatal("cancel"),
            Stop::Kill { .. } | Stop::Order => fatal("preempt"),
        };
        host::post(&mut self.world, id, name, context);
        let warned_for = self.world.job(id).warned_for().filter(|_| how != Stop::Order);
        if let Some(preemptor) = if let Stop::Kill { by } = how { Some(by) } else { warned_for } {
            self.world.job_mut(preemptor).last_victim = self.world.time;
        }
        self.enter(id, Phase::Cleanup);
        let delay = self.time_to_exit(id);
        self.after(delay, Event::Retire(id));
    }

    fn time_to_exit(&mut self, id: JobId) -> f64 {
        let ranks = ranks_of(&self.world.job(id).shares);
        if ranks == 0 {
            return 0.0;
        }
        if !self.script.mishap(12) {
            return self.script.time_to_exit();
        }
        trace::line(&self.world, || format!("! j{} sticks", id.0));
        self.world.job_mut(id).is_stuck = true;
        self.show(Seen::Fault(Fault::Stuck(ranks)));
        STUCK_FOR
    }

    fn show_return(&mut self, id: JobId) {
        self.show(Seen::Change);
        if self.world.job(id).is_stuck {
            self.show(Seen::Unstuck);
        }
    }

    fn retire(&mut self, id: JobId) {
        self.show_return(id);
        if self.world.cluster.has_housekeeping {
            self.enter(id, Phase::Housekeeping);
            let delay = self.time_to_exit(id);
            self.after(delay, Event::ReleaseNode(id));
        } else {
            self.enter(id, Phase::Gone);
        }
        self.review_limits();
        self.requeue_if_due(id);
    }

    /// Housekeeping gives nodes back one by one, and tells no plugin.
    fn release_node(&mut self, id: JobId) {
        self.show_return(id);
        self.world.job_mut(id).shares.pop();
        match self.world.job(id).shares.is_empty() {
            true => self.world.enter(id, Phase::Gone),
            false => self.after(0.5, Event::ReleaseNode(id)),
        }
        trace::phase(&self.world, self.world.job(id));
        self.wake_scheduler();
    }

    fn requeue_if_due(&mut self, id: JobId) {
        let job = self.world.job(id);
        let is_requeued =
            job.facts.wishes.requeue > 0 && stored::stop(&job.eventlog) == stored::Stop::Preempted;
        self.show(Seen::Retired { job: id, is_requeued });
        if is_requeued {
            self.submit(self.world.job(id).requeued(self.world.next_id()));
        }
    }

    // The engine's actions.

    fn poll(&mut self) -> Progress {
        self.polls_since_change += 1;
        for _ in 0..MOST_ACTIONS {
            let Some(action) = self.host.next_action(&self.world) else {
                self.show(Seen::RanDry);
                let sleeps = self.host.wake_time(&self.world) > self.world.time;
                let sleeps = sleeps && self.polls_since_change < MOST_POLLS;
                return if sleeps { Ok(()) } else { Err(Rule::Sleeps) };
            };
            self.carry_out(action);
            // The host may stop between any two actions, and anything may happen meanwhile.
            if self.scheduler_is_due && self.script.mishap(4) {
                self.schedule();
            }
            if self.script.mishap(150) {
                self.strike_at_random();
                return Ok(());
            }
        }
        Err(Rule::RunsDry)
    }

    fn carry_out(&mut self, action: Action) {
        if matches!(action, Action::Yield) {
            return;
        }
        trace::action(&self.world, &action);
        if let Action::SetPriority { job, priority: 0 } = action {
            trace::line(&self.world, || format!("    {:?}", self.host.hold_of(job)));
        }
        self.show(match action {
            Action::Warn { job, warning: Warning { waiter, .. }, .. }
            | Action::Reprieve { job, waiter }
            | Action::End { job, waiter }
                if job == waiter =>
            {
                Seen::Ordered(&action)
            }
            _ => Seen::Action(&action),
        });
        match action {
            Action::Survey(query) => {
                self.after(REPLY_LAG, Event::TakeSurvey { load: self.world.plugin.loads, query });
            }
            Action::SetPriority { job, priority } | Action::Nudge { job, priority } => {
                if self.world.job(job).phase == Phase::Sched && !self.world.job(job).expedited {
                    self.world.job_mut(job).priority = priority;
                    self.maybe_report_again(job);
                }
                self.wake_scheduler();
            }
            Action::Steer { job, avoid } => {
                self.constrain(job, avoid.iter().map(|it| 1 << it).sum())
            }
            Action::Cut { .. } => panic!("a limit was cut, though no job has a min-time"),
            Action::Unsteer { job } => self.constrain(job, 0),
            Action::Warn { job, warning, .. } => {
                let deadline = warning.deadline + self.world.skew;
                self.host.mark(&mut self.world, job, Mark::Warned(Warning { deadline, ..warning }));
                self.world.job_mut(job).history.warning = Some(warning);
                self.world.job_mut(job).chosen_for = None;
                let grace =
                    (warning.deadline - self.world.clock()).min(self.world.plugin.settings.grace);
                if let Some(delay) = self.script.exit_on_warning(grace) {
                    self.after(delay, Event::ExitOnWarning(job));
                }
            }
            Action::Reprieve { job, .. } => {
                self.host.mark(&mut self.world, job, Mark::Reprieved);
                let history = &mut self.world.job_mut(job).history;
                history.reprieved = history.warning.take();
            }
            Action::End { job, waiter } if self.script.mishap(12) => {
                trace::line(&self.world, || format!("! j{} cannot be ended", job.0));
                self.world.job_mut(waiter).has_failed_kill = true;
                self.show(Seen::Fault(Fault::Job(waiter)));
                self.host.report_failed_end(&self.world, job);
            }
            Action::End { job, waiter } if self.world.job(job).phase == Phase::Run => {
                self.stop(job, if job == waiter { Stop::Order } else { Stop::Kill { by: waiter } });
            }
            Action::Explain { job, reason } => {
                self.world.job_mut(job).history.explained = reason.is_some();
            }
            Action::Gate { job, label } if self.world.job(job).phase == Phase::Depend => {
                self.world.job_mut(job).history.gate = Some(label);
            }
            Action::Ungate { job, label } => {
                self.world.job_mut(job).history.gate.take_if(|gate| *gate == label);
                self.leave_depend_if_free(job);
            }
            Action::Record(record) => match record.event {
                record::Event::Decision { id, victims, .. } => {
                    for victim in victims {
                        self.world.job_mut(victim.party.job).chosen_for = Some(id.waiter);
                    }
                }
                record::Event::OrderWithdrawn { job } => {
                    self.world.job_mut(job).history.eviction = None;
                }
                record::Event::Outcome { id, outcome } if outcome.is_futile() => {
                    let job = self.world.job_mut(id.waiter);
                    job.futile_plans += u32::from(job.last_victim.is_finite());
                }
                // A job may act on its warning just after a reprieve.
                record::Event::Kill { id, early: true, .. } => {
                    self.world.job_mut(id.waiter).last_victim = self.world.time;
                }
                _ => {}
            },
            Action::PokeAccounting => {
                while self.script.setup.accounting.would_stop_at_gates(&self.world) {
                    self.review_limits();
                }
                self.review_limits();
            }
            _ => {}
        }
    }

    fn constrain(&mut self, id: JobId, avoids: Ranks) {
        if self.world.job(id).phase == Phase::Sched {
            let job = self.world.job_mut(id);
            (job.avoids, job.priority) = (avoids, job.own_priority);
            job.was_steered = true;
            self.host.report_update(&mut self.world, id);
            self.wake_scheduler();
        }
    }

    fn survey(&mut self, load: u32, query: &Query) {
        self.schedule();
        let Setup { scheduler, accounting, .. } = &self.script.setup;
        let survey = host::survey(&self.world, scheduler, query);
        let mut content = Box::new((survey, accounting.survey(&self.world, query)));
        let is_garbled = query.accounting && self.script.mishap(40);
        if is_garbled {
            content.1.accounting = Some(Accounting::parse("{}"));
        }
        let (fails, is_late) = (self.script.mishap(30), self.script.mishap(20));
        if is_garbled || fails || is_late {
            trace::line(&self.world, || {
                format!("! garbled={is_garbled} fails={fails} late={is_late}")
            });
            self.show(Seen::Fault(Fault::Survey));
        }
        let content = if fails { Err("no route".into()) } else { Ok(content) };
        let answer = Answer { load, ticket: query.ticket, taken: self.world.time, content };
        if self.script.mishap(30) {
            let delay = self.script.up_to(3.0);
            self.after(delay, Event::Answer(answer.clone()));
        }
        if is_late {
            let delay = self.script.survey_delay();
            self.after(delay, Event::Answer(answer));
        } else {
            self.deliver(answer);
        }
    }

    fn deliver(&mut self, answer: Answer) {
        let taken = answer.taken;
        if self.host.report_answer(&self.world, answer) {
            self.show(Seen::Surveyed { taken });
        }
    }

    // Loads and faults.

    fn load(&mut self) {
        trace::line(&self.world, || "load".into());
        let active = self.world.jobs().filter(|job| job.phase <= Phase::Cleanup);
        let mut active: Vec<JobId> = active.map(Job::id).collect();
        self.script.shuffle(&mut active);
        let plugin = &mut self.world.plugin;
        (plugin.is_loaded, plugin.loads, plugin.unread) = (true, plugin.loads + 1, active.len());
        let details = self.script.setup.scheduler.details(&self.world.cluster);
        self.wake_scheduler();
        self.host.load(&mut self.world, details, &active);
        for job in active {
            let delay = if self.script.mishap(8) { self.script.up_to(5.0) } else { REPLY_LAG };
            self.after(delay, Event::History { load: self.world.plugin.loads, job });
        }
    }

    fn unload(&mut self) {
        self.host.unload(&self.world).into_iter().for_each(|action| self.carry_out(action));
        self.world.plugin.is_loaded = false;
        self.show(Seen::Unloaded);
    }

    /// A restart gives every job its own priority again, and leaves gates in place.
    fn crash(&mut self) {
        self.host.unload(&self.world);
        self.world.plugin.is_loaded = false;
        for id in self.world.jobs().map(Job::id).collect::<Vec<_>>() {
            self.world.job_mut(id).priority = self.world.job(id).own_priority;
        }
    }

    fn strike_at_random(&mut self) {
        if let Some(strike) = self.script.strike(&self.world) {
            self.strike(strike);
        }
    }

    fn strike(&mut self, strike: Strike) {
        trace::strike(&self.world, &strike);
        let (world, host) = (&mut self.world, &mut self.host);
        let fault = match strike {
            Strike::Unload { crashes, lasting } => {
                self.after(lasting, Event::Load);
                if crashes {
                    self.crash()
                } else {
                    self.unload()
                }
                Fault::Outage
            }
            Strike::Drain(ranks) => {
                world.cluster.down ^= ranks;
                Fault::Drain(ranks)
            }
            Strike::StopQueue(queue) => {
                world.cluster.queues[queue].is_stopped ^= true;
                Fault::Queue
            }
            Strike::SetClockBack(seconds) => {
                world.skew += seconds;
                Fault::Clock
            }
            Strike::Stall(seconds) => {
                world.time += seconds;
                Fault::Stall
            }
            Strike::Pause(paused) => {
                world.plugin.is_paused = paused;
                host.report_settings(world);
                Fault::Pause
            }
            Strike::Configure(settings) => {
                world.plugin.settings = settings;
                host.report_settings(world);
                Fault::Settings
            }
            Strike::Reprioritize(id, own) => {
                let priority = host.report_priority(world, id, own);
                world.reprioritize(id, own, priority);
                Fault::Job(id)
            }
            Strike::Move(id, demand) => {
                world.update(id, demand);
                trace::request(world, "update", world.job(id));
                host.report_update(world, id);
                Fault::Job(id)
            }
            Strike::Checkpoint(id) => {
                world.job_mut(id).history.checkpoint = Some(world.clock());
                host.report_checkpoint(world, id);
                Fault::Job(id)
            }
            Strike::Order { job: id, delay, force } => {
                if let Some(eviction) = host.order(world, id, delay, force) {
                    let (earliest, job) = (world.time + delay, world.job_mut(id));
                    let (before, was_forced) = job.order.unwrap_or((earliest, force));
                    job.order = Some((earliest.min(before), force || was_forced));
                    job.history.eviction = Some(eviction);
                }
                Fault::Job(id)
            }
            Strike::Cancel(id) => {
                self.stop(id, Stop::Cancel);
                Fault::Job(id)
            }
        };
        self.show(Seen::Fault(fault));
        self.wake_scheduler();
    }
}
