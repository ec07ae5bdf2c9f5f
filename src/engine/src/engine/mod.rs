// SPDX-License-Identifier: LGPL-3.0-only

//! Events in, actions out. The engine only wires its parts together; [`Engine::poll_action`] is
//! the main path.

mod controls;
mod entitlement;
mod events;
mod questions;

use crate::accounting::{Gates, Limits};
use crate::action::Action;
use crate::audit::Audit;
use crate::driver::{Driver, Progress, Ready};
use crate::explanations::Explanations;
use crate::holds::{Holds, Mode};
use crate::model::time::Instant;
use crate::pace::{Activity, Pace};
use crate::planner::{Change, Instance, Proposal, Proposals};
use crate::policy::patience::Waiting;
use crate::preemption::Plans;
use crate::scheduler::model_of;
use crate::search::{Cheapest, Chooser};
use crate::settings::Settings;
use crate::state::{Cluster, Job, Stage};
use crate::survey::{Groups, LimitSurvey, Policy, Query, Scheduler, SchedulerDetails, Survey};
use std::rc::Rc;

/// Decides whom to preempt, and sees each decision through.
///
/// The host calls it in this order, over and over:
///
/// 1. `handle_*` and `set_*`, for whatever has happened. These only take note. Each is
///    idempotent, and costs no more for there being many jobs.
/// 2. [`Engine::poll_action`] until it returns None, carrying out each action before the next
///    call. The host may stop early to do other work, and may report events in between.
/// 3. [`Engine::poll_timeout`], for when to poll again if nothing else happens.
///
/// Times are seconds on any one clock that is not negative. If it steps back, the engine's time
/// stands still until it catches up.
pub struct Engine {
    now: Instant,
    /// Shared only for the length of a slice, with the pass.
    instance: Rc<Instance>,
    driver: Driver,
    pace: Pace,
    plans: Plans,
    entitlements_rested_at: Instant,
    /// Only under `patience=auto`.
    waiting: Option<Waiting>,
    holds: Holds,
    limits: Limits,
    /// The next survey is to ask flux-accounting, so that a job can be steered.
    wants_limits: bool,
    gates: Gates,
    explanations: Explanations,
    audit: Audit,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self::with_chooser(settings, Box::new(Cheapest))
    }

    /// An engine that differs only in its choice of victims.
    pub fn with_chooser(settings: Settings, chooser: Box<dyn Chooser>) -> Self {
        // Until the first survey, no job is taken to keep another behind it.
        let (mut cluster, scheduler) =
            (Cluster::default(), Scheduler { policy: Policy::Backfill, ..Scheduler::default() });
        cluster.set_survey(Survey { scheduler, ..Survey::default() });
        let scheduler = model_of(&cluster.survey().scheduler, &SchedulerDetails::default());
        let mut engine = Self {
            now: Instant::EPOCH,
            instance: Rc::new(Instance { settings, paused: false, cluster, scheduler }),
            driver: Driver::new(chooser.into()),
            pace: Pace::default(),
            plans: Plans::default(),
            entitlements_rested_at: Instant::EPOCH,
            waiting: None,
            holds: Holds::default(),
            limits: Limits::default(),
            wants_limits: false,
            gates: Gates::default(),
            explanations: Explanations::default(),
            audit: Audit::default(),
        };
        engine.rank_jobs(Groups::default());
        engine
    }

    pub fn poll_action(&mut self, now: f64) -> Option<Action> {
        self.advance(now);
        self.review_entitlements_if_due();
        let action = None
            // 1. Holds go first, so that what is freed is already spoken for.
            .or_else(|| (self.holds.mode() != Mode::Nobody).then(|| self.next_hold())?)
            // 2. Then gates, memos and records, and each victim's warning or end.
            .or_else(|| self.next_notice())
            .or_else(|| self.plans.next_order(&self.instance, self.now))
            // 3. A pass proposes plans, a slice at a time. They are adopted, guarded, and proceed.
            .or_else(|| self.continue_pass())
            // 4. Plans that are stuck are pushed along, and in the end time out.
            .or_else(|| self.run_timers())
            // 5. A survey is asked for. Its answer begins the next pass.
            .or_else(|| self.next_survey())
            // 6. After a pause, holds are undone last, for that can take a minute.
            .or_else(|| self.next_hold());
        self.follow_plans();
        action
    }

    /// When [`Engine::poll_action`] next has something to do. A time in the past means now.
    pub fn poll_timeout(&self) -> Option<f64> {
        let is_busy = self.holds.has_work()
            || self.gates.has_work()
            || self.explanations.has_work()
            || self.pace.has_work()
            || self.driver.has_work();
        let due = self
            .survey_due()
            .min(self.plans.due())
            .min(self.entitlements_due())
            .min(self.audit.due())
            .min(self.plans.orders().due())
            .min(self.plans.cuts().due());
        // The host's clock may have stepped back, and be behind the engine's.
        if is_busy || due <= self.now { Instant::EPOCH } else { due }.finite_seconds()
    }

    /// The last actions before the engine is dropped. Warnings stand, for its successor to
    /// take up; holds and gates do not.
    pub fn shut_down(mut self, now: f64) -> Vec<Action> {
        self.advance(now);
        self.plans.hand_over(&self.instance, self.now);
        self.holds.reconsider(&self.instance, self.now, Mode::Nobody);
        self.gates.open_all();
        self.audit.give_up();
        std::iter::from_fn(|| self.next_notice().or_else(|| self.next_hold())).collect()
    }

    fn next_hold(&mut self) -> Option<Action> {
        self.holds.next_action(&self.instance, self.now)
    }

    fn next_notice(&mut self) -> Option<Action> {
        let notice = self.gates.next_action().or_else(|| self.explanations.next_action());
        notice
            .or_else(|| self.pace.next_action())
            .or_else(|| self.plans.next_action(&self.instance, self.now))
            .or_else(|| self.next_verdict())
    }

    fn next_verdict(&mut self) -> Option<Action> {
        let has_victims_left = |id| self.plans.has_victims_left(&self.instance, id);
        self.audit.next_action(&self.instance, self.now, has_victims_left)
    }

    fn run_timers(&mut self) -> Option<Action> {
        if self.plans.due() > self.now {
            return None;
        }
        self.holds.nudge(self.plans.run_timers(&self.instance, self.now));
        Some(Action::Yield)
    }

    fn survey_due(&self) -> Instant {
        let for_limits = self.limits.next_check(&self.instance).min(self.gates.next_review());
        let due = self.pace.survey_due(
            &self.instance,
            self.activity(),
            for_limits.min(self.audit.survey_due()),
        );
        if self.driver.knows_every_job() { due } else { Instant::NEVER }
    }

    fn next_survey(&mut self) -> Option<Action> {
        self.follow_plans();
        if std::mem::take(&mut self.holds.news.needs_pass) {
            self.pace.touch();
        }
        let (instance, now) = (&*self.instance, self.now);
        if now < self.survey_due() {
            return None;
        }
        if self.pace.give_up(instance, now) {
            self.follow_doubt();
            return Some(Action::Yield);
        }
        let dependents = self.limits.take_due(instance, now, self.plans.preemptors());
        let accounting = !dependents.is_empty()
            || self.gates.count() > 0
            || std::mem::take(&mut self.wants_limits);
        let jobs = &instance.cluster.jobs;
        let is_wanted = self.audit.begin_survey(now) || accounting;
        if !is_wanted && now < self.pace.attention_from(instance, self.activity()) {
            // Only checks of limits were due, and none was worth asking about.
            return Some(Action::Yield);
        }
        let queues =
            jobs.pending().queues().chain(dependents.iter().map(|&id| &jobs[id].facts.queue));
        let queues = queues.chain(jobs.pending().backlog_queues());
        let queues = Vec::from_iter(std::collections::BTreeSet::from_iter(queues.cloned()));
        self.limits.begin_survey(accounting);
        self.holds.news.any_held = false;
        self.driver.begin_survey(queues.clone());
        Some(Action::Survey(Query { ticket: self.pace.ask(now), queues, accounting, dependents }))
    }

    /// Takes the answer to [`Action::Survey`], or why there is none. Late answers are ignored.
    pub fn handle_survey(
        &mut self,
        now: f64,
        ticket: u64,
        answer: Result<(Survey, LimitSurvey), String>,
    ) {
        self.advance(now);
        let answer = self.pace.receive(&self.instance, self.now, ticket, answer);
        self.follow_doubt();
        let Some((survey, limits)) = answer else { return };
        let Some(queues) = self.driver.end_survey() else { return };
        self.audit.take_survey(self.now, &survey.housekeeping);
        let old = self.instance.cluster.survey();
        let moves_jobs = (&survey.scheduler, &survey.unusable, &survey.stopped_queues)
            != (&old.scheduler, &old.unusable, &old.stopped_queues);
        if survey != *old || limits.accounting.is_some() || self.gates.count() > 0 {
            self.pace.touch();
            self.instance_mut().cluster.set_survey(survey);
        }
        if moves_jobs {
            self.reconsider_holds();
        }
        let (dependencies, error) = self.limits.take_survey(self.now, limits);
        if let Some(error) = error {
            self.pace.log(format!(
                "flux-accounting's answer is not understood, so jobs that wait on its limits are \
                 left alone: {error}"
            ));
        }
        self.review_entitlements();
        if self.driver.knows_every_job() && self.pace.begin_pass(self.now) {
            let dependents = self.limits.judge(&self.instance, dependencies);
            let mut snapshot = self.plans.snapshot(&self.instance, self.now);
            let cluster = &self.instance.cluster;
            let (cores, jobs) = (cluster.nodes.size().1, cluster.jobs.pending().normal().len());
            snapshot.price_of_waiting = self.waiting.map_or(0.0, |it| it.price(cores, jobs));
            snapshot.holds = self.holds.snapshot(self.now);
            snapshot.pending_limits = self.limits.pending_limits(&self.instance, self.now);
            self.driver.begin_pass(&self.instance, snapshot, queues, dependents);
        }
    }

    fn continue_pass(&mut self) -> Option<Action> {
        match self.driver.resume(&self.instance)? {
            Progress::Unfinished => {}
            Progress::Proposed { proposals, is_current, unseen } => {
                unseen.into_iter().for_each(|id| self.limits.ask_again(id));
                self.adopt(*proposals, is_current);
            }
            Progress::Guarded(ready) => self.proceed(ready),
        }
        Some(Action::Yield)
    }

    /// Takes up each proposal for a job that is still as the pass saw it.
    fn adopt(&mut self, mut proposals: Proposals, is_current: bool) {
        let (instance, now) = (&*self.instance, self.now);
        let (mut ready, mut opened, mut any_skipped) = (Vec::new(), None, false);
        for Proposal { job: id, revision, change } in std::mem::take(&mut proposals.changes) {
            let is_unchanged = |job: &Job| {
                job.revision == revision
                    && (job.stage != Stage::Depend || self.limits.is_settled(&job.association()))
            };
            match change {
                _ if !instance.cluster.jobs.get(id).is_some_and(is_unchanged) => {
                    self.limits.ask_again(id);
                    // One that has started or left is allowed for by the last check before a kill.
                    any_skipped |=
                        instance.cluster.jobs.get(id).is_some_and(|it| it.stage <= Stage::Sched);
                }
                Change::Explain(None) => self.explanations.clear(id),
                Change::Explain(Some(reason)) => {
                    self.pace.wake_by(self.explanations.set(now, id, reason))
                }
                // What follows a skipped proposal may have counted on it.
                Change::Warn | Change::End if any_skipped => {}
                step @ (Change::Warn | Change::End) => {
                    let is_unguarded = step == Change::End && !self.holds.sees_through(id);
                    ready.push(Ready {
                        job: id,
                        step,
                        is_hasty: !is_current && opened == Some(id),
                        is_unguarded,
                    });
                }
                change => {
                    opened = matches!(change, Change::Open(_)).then_some(id);
                    self.plans.adopt(instance, now, id, change);
                }
            }
        }
        self.plans.reprieve_spare(instance, now);
        let for_limits = self.plans.for_limits(instance);
        if self.gates.review(instance, now, &self.limits, &for_limits, self.holds.loose()) {
            ready.iter_mut().for_each(|it| it.is_hasty |= it.is_unguarded);
        }
        let (verdicts, is_partial) = (proposals.verdicts, proposals.is_cut_short);
        let is_fruitful = !ready.is_empty() || any_skipped || !verdicts.trials.is_empty();
        self.wants_limits |= verdicts.wants_limits;
        let trial_ends =
            self.holds.adopt(instance, [self.pace.passed_at(), now], verdicts, is_partial);
        self.explanations.set_blockers(proposals.blockers);
        if let Some(waiting) = &mut self.waiting {
            waiting.patient_jobs = proposals.patient_jobs;
        }
        self.pace.rest_after_pass(now, proposals.work, is_fruitful, self.activity());
        self.pace.wake_by(proposals.wake_at.unwrap_or(Instant::NEVER).min(trial_ends));
        if proposals.is_cut_short {
            self.pace.hurry();
        } else if any_skipped || self.wants_limits {
            self.pace.touch();
        }
        self.driver.guard(ready);
    }

    /// New holds must reach the scheduler before anything is freed, and may even start the job
    /// with no victim. The next survey sees to that.
    fn proceed(&mut self, ready: Vec<Ready>) {
        let mut is_kill_put_off = false;
        for Ready { job, step, is_hasty, is_unguarded } in ready {
            let is_kill = step == Change::End;
            // Each kill may have counted on those before it. A warning counts on none.
            if is_hasty
                || (is_kill && is_kill_put_off)
                || (is_unguarded && self.holds.news.any_held)
                || !self.pace.is_survey_fresh(self.now)
            {
                is_kill_put_off |= is_kill;
                self.pace.hurry();
            } else if self.plans.get(job).is_some() {
                self.plans.adopt(&self.instance, self.now, job, step);
            }
        }
    }

    /// Passes on what the other parts must know of changes to the plans.
    fn follow_plans(&mut self) {
        let news = self.plans.take_news();
        self.pace.wake_by(news.wake_at.unwrap_or(Instant::NEVER));
        if news.any_closed {
            self.instance_mut().cluster.jobs.doubt_entitlements();
            self.pace.touch();
            self.gates.review_soon();
            self.follow_doubt();
        }
        if news.is_urgent {
            self.pace.hurry();
        }
    }

    /// Only a pass can tell when a hold has done its work, so none outlasts the surveys for long.
    fn follow_doubt(&mut self) {
        if self.holds.mode() != self.hold_mode() {
            self.reconsider_holds();
        }
    }

    fn hold_mode(&self) -> Mode {
        match self.pace.in_doubt_for(self.now) {
            _ if !self.instance.may_hold() => Mode::Nobody,
            Some(doubt) if doubt >= self.settings().plan_timeout() => Mode::Nobody,
            Some(_) if self.plans.all().len() == 0 => Mode::Standby,
            _ => Mode::Anyone,
        }
    }

    /// The settings, the nodes or the scheduler have changed.
    fn reconsider_holds(&mut self) {
        let instance = self.instance_mut();
        instance.scheduler =
            model_of(&instance.cluster.survey().scheduler, &instance.cluster.scheduler_details);
        instance.cluster.jobs.doubt_entitlements();
        self.holds.reconsider(&self.instance, self.now, self.hold_mode());
        self.plans.note_change();
    }

    fn activity(&self) -> Activity {
        match () {
            () if self.plans.are_under_way() || self.holds.binds_normal_jobs() => Activity::Plans,
            () if self.holds.manages_backlog() => Activity::Backlog,
            () => Activity::None,
        }
    }

    fn instance_mut(&mut self) -> &mut Instance {
        Rc::get_mut(&mut self.instance).expect("a pass keeps the instance only for a slice")
    }

    fn advance(&mut self, now: f64) -> Instant {
        self.now = self.now.max(Instant::from_seconds(now));
        if let Some(waiting) = &mut self.waiting {
            waiting.count(self.now, self.instance.cluster.jobs.pending().normal().len());
        }
        self.now
    }
}
