// SPDX-License-Identifier: LGPL-3.0-only

//! Events in, actions out. The engine only wires its parts together; [`Engine::poll_action`] is
//! the main path.

use crate::accounting::{Gates, Limits};
use crate::action::Action;
use crate::audit::Audit;
use crate::driver::{Driver, Progress, Ready};
use crate::explanations::Explanations;
use crate::holds::{HELD, Holds, Mode};
use crate::job::{Allocation, Eviction, History, JobFacts, State};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::pace::{Activity, Pace};
use crate::planner::{Change, Instance, Preemptor, Proposal, Proposals, View};
use crate::policy::cap::RecentKills;
use crate::policy::patience::Waiting;
use crate::preemption::Plans;
use crate::reason::{Hold, Refusal};
use crate::record::{Event, Outcome};
use crate::report::{self, Sources};
use crate::scheduler::model_of;
use crate::search::{Cheapest, Chooser, Problem};
use crate::settings::Settings;
use crate::state::{Cluster, Groups, Inventory, Job, Ranking, Stage};
use crate::survey::{LimitSurvey, Policy, Query, Scheduler, SchedulerDetails, Survey};
use crate::view::{Counters, JobSnapshot, Page, Preemptible, Status, Terms, Why};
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

    // The main path.

    pub fn poll_action(&mut self, now: f64) -> Option<Action> {
        self.advance(now);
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
            .min(self.audit.due())
            .min(self.plans.orders().due());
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

    // Settings and the instance.

    /// Plans under way stand, unless they were made by another handler or in another mode.
    pub fn set_settings(&mut self, now: f64, settings: Settings) {
        self.advance(now);
        let mode = |settings: &Settings| (settings.handler, settings.dry_run, settings.scope);
        let is_new_mode = mode(&settings) != mode(self.settings());
        self.instance_mut().settings = settings;
        self.rank_jobs(self.groups().clone());
        self.start_afresh(is_new_mode);
    }

    pub fn set_groups(&mut self, groups: Groups) {
        if groups != *self.groups() {
            self.rank_jobs(groups);
        }
    }

    fn rank_jobs(&mut self, groups: Groups) {
        let is_auto = self.settings().has_auto_patience();
        self.waiting = is_auto.then(|| self.waiting.unwrap_or(Waiting::new(self.now)));
        let ranking = Ranking::new(self.settings(), groups);
        let moved = self.instance_mut().cluster.jobs.set_ranking(ranking);
        for &id in &moved {
            self.limits.observe(&self.instance, &self.instance.cluster.jobs[id]);
        }
        self.holds.judge_again(&moved);
        self.start_afresh(false);
    }

    /// Pausing reprieves every warned job and undoes every hold.
    pub fn set_paused(&mut self, now: f64, paused: bool) {
        self.advance(now);
        self.instance_mut().paused = paused;
        self.start_afresh(paused);
    }

    pub fn set_inventory(&mut self, inventory: Inventory) {
        self.instance_mut().cluster.nodes.set_inventory(inventory);
        self.start_afresh(false);
    }

    /// To be called before [`Engine::handle_survey`], with what was learned in that survey.
    pub fn set_scheduler_details(&mut self, details: SchedulerDetails) {
        if details != self.instance.cluster.scheduler_details {
            self.instance_mut().cluster.scheduler_details = details;
            self.start_afresh(false);
        }
    }

    /// Takes up what [`Engine::recent_kills`] gave before a reload.
    pub fn set_recent_kills(&mut self, times: impl IntoIterator<Item = f64>) {
        let all = times.into_iter().map(Instant::from_seconds).collect();
        self.plans.set_recent_kills(RecentKills { all, ..self.plans.recent_kills().clone() });
    }

    /// Likewise for [`Engine::recent_kills_by_user`].
    pub fn set_recent_kills_by_user(&mut self, kills: impl IntoIterator<Item = (f64, u32)>) {
        let by_user =
            kills.into_iter().map(|(time, user)| (Instant::from_seconds(time), user)).collect();
        self.plans.set_recent_kills(RecentKills { by_user, ..self.plans.recent_kills().clone() });
    }

    fn start_afresh(&mut self, closes_plans: bool) {
        self.driver.abandon_pass();
        self.explanations.set_writing(!self.instance.settings.dry_run);
        if closes_plans {
            self.plans.interrupt(&self.instance, self.now);
        }
        self.reconsider_holds();
        self.follow_plans();
        self.pace.hurry();
    }

    // The operator's hand.

    /// How an order would be carried out. A deadline that is past means as soon as can be.
    pub fn judge_eviction(
        &mut self,
        now: f64,
        id: JobId,
        wanted: Eviction,
    ) -> Result<Eviction, Refusal> {
        let now = self.advance(now);
        self.plans.judge_order(&self.instance, now, (id, wanted))
    }

    /// Returns the order that now stands.
    pub fn evict(&mut self, now: f64, id: JobId, wanted: Eviction) -> Result<Eviction, Refusal> {
        let eviction = self.judge_eviction(now, id, wanted)?;
        Ok(self.plans.order(&self.instance, self.now, id, eviction))
    }

    pub fn withdraw_evictions(&mut self, now: f64) {
        let now = self.advance(now);
        for id in Vec::from_iter(self.plans.orders().jobs()) {
            self.plans.withdraw_order(now, id);
        }
    }

    /// Shields a job until a time, which may be infinite, or with None no longer. Returns false if
    /// it is too late for that.
    pub fn protect(&mut self, now: f64, id: JobId, by: u32, until: Option<f64>) -> bool {
        let now = self.advance(now);
        let is_active =
            self.instance.cluster.jobs.get(id).is_some_and(|it| it.stage < Stage::Cleanup);
        if !is_active || self.preemptor_of(id).is_some_and(|(_, is_only_warned)| !is_only_warned) {
            return false;
        }
        let time = until.map_or(Instant::EPOCH, Instant::from_seconds);
        self.instance_mut().cluster.jobs.protect(id, time);
        if until.is_some() {
            self.plans.record(now, Event::Protect { job: id, by, until: time.finite_seconds() });
            self.plans.withdraw_order(now, id);
            self.plans.spare(now, id);
        } else {
            self.plans.record(now, Event::Unprotect { job: id, by });
        }
        self.driver.abandon_pass();
        self.pace.hurry();
        true
    }

    // Events about jobs.

    /// A job is new, or its jobspec has changed.
    pub fn handle_job(&mut self, now: f64, facts: JobFacts) {
        self.advance(now);
        let id = facts.id;
        match self.facts(id) {
            None => return self.instance_mut().cluster.jobs.set_facts(facts),
            Some(old) if *old == facts => return,
            Some(old) if old.outdates_plan(&facts) => self.plans.close(self.now, id, Outcome::Left),
            Some(_) => {}
        }
        self.instance_mut().cluster.jobs.set_facts(facts);
        let job = &self.instance.cluster.jobs[id];
        self.limits.observe(&self.instance, job);
        self.holds.job_moved(&self.instance, self.now, job);
        self.follow_plans();
        self.pace.touch();
    }

    /// A job has entered a state, or is found to be in it. Unknown jobs are ignored.
    pub fn handle_state(&mut self, now: f64, id: JobId, state: State) {
        let now = self.advance(now);
        let Some(job) = self.instance.cluster.jobs.get(id) else { return };
        match (job.stage, state) {
            (_, State::Inactive) => self.retire(id),
            // A late report cannot take a job back to a state that it has left for good.
            (Stage::Cleanup, _) => {}
            (_, State::Cleanup { allocation }) => self.stop(id, allocation),
            (Stage::Run, State::Run(allocation)) => {
                if self.instance_mut().cluster.jobs.set_expiration(id, allocation.expires()) {
                    self.pace.touch();
                }
            }
            (Stage::Run, _) => {}
            (_, State::Run(allocation)) => self.start(id, allocation),
            (Stage::New, State::Depend) => {
                self.change(id, |cluster| cluster.jobs.enter_depend(now, id))
            }
            (_, State::Depend) => {}
            (_, State::Priority) => {
                // Flux gives a job a new priority when it comes back, so ours is void.
                self.holds.void(id);
                self.change(id, |cluster| cluster.jobs.enter_priority(id));
            }
            (stage, State::Sched { priority, expedited }) => {
                let known =
                    (if self.holds.is_in_force(id) { HELD } else { job.priority }, job.expedited);
                if stage != Stage::Sched || known != (priority, expedited) {
                    self.enter_sched(id, priority, expedited);
                }
            }
        }
        self.follow_plans();
    }

    /// Another plugin has worked out a pending job's priority. Returns what should replace it.
    pub fn handle_priority(&mut self, now: f64, id: JobId, priority: u32) -> Option<u32> {
        self.advance(now);
        let job = self.instance.cluster.jobs.get(id).filter(|job| job.stage == Stage::Sched)?;
        if job.priority == priority {
            self.holds.void(id);
        } else {
            self.enter_sched(id, priority, job.expedited);
            self.follow_plans();
        }
        self.impose_now(id)
    }

    /// The hold that a job should have, for a host that can apply it on the spot: a
    /// job that has just entered SCHED could otherwise start before the next poll.
    pub fn impose_now(&mut self, id: JobId) -> Option<u32> {
        self.holds.hold_now(id).then_some(HELD)
    }

    /// A job older than the engine: nothing is planned until its history has been given.
    pub fn expect_history(&mut self, id: JobId) {
        self.driver.expect_history(id);
    }

    pub fn handle_history(&mut self, now: f64, id: JobId, history: History) {
        let now = self.advance(now);
        if !self.driver.note_history(id) || self.facts(id).is_none() {
            return;
        }
        self.change(id, |cluster| cluster.restore(now, id, &history));
        if history.explained {
            self.explanations.recover(id);
        }
        let stage = self.instance.cluster.jobs[id].stage;
        if let (Stage::Run, Some(warning)) = (stage, history.reprieved) {
            self.plans.recover_reprieve(id, warning);
        }
        if let Some(eviction) = history.eviction {
            self.plans.recover_order(&self.instance, id, eviction);
        }
        match (stage, history.gate, history.warning) {
            (Stage::Depend, Some(label), _) => self.gates.recover(id, label),
            (Stage::Run, _, Some(warning)) => self.plans.recover_warning(id, warning),
            _ => {}
        }
        self.pace.hurry();
    }

    /// A job replaces one that was preempted, and is the `count`th to do so. The host may have gated
    /// it with a label, which is then removed once flux-accounting's limits have room for it.
    pub fn handle_requeued(&mut self, id: JobId, count: u32, gate: Option<String>) {
        if self.facts(id).is_some() {
            self.instance_mut().cluster.jobs.set_preemptions(id, count);
            gate.into_iter().for_each(|label| self.gates.recover(id, label));
        }
    }

    /// A job that has just been reported to run is in its prolog, and may not be ended. That is
    /// over with [`Engine::handle_start`], or with a history that says when it was.
    pub fn handle_prolog(&mut self, now: f64, id: JobId) {
        let now = self.advance(now);
        self.instance_mut().cluster.jobs.set_in_prolog(now, id, true);
    }

    /// A job's `start` event: its promise and its work count from now.
    pub fn handle_start(&mut self, now: f64, id: JobId) {
        let now = self.advance(now);
        if self.instance_mut().cluster.jobs.set_in_prolog(now, id, false) {
            self.pace.note_move(None);
        }
    }

    /// A job's tasks have all succeeded, and its CLEANUP is reported next. Returns whether it is a
    /// warned job that thereby ran to its end, and so is no kill.
    pub fn handle_success(&mut self, id: JobId) -> bool {
        self.plans.job_succeeded(&self.instance, self.now, id);
        self.plans.has_finished(id)
    }

    /// A running job has just saved its state. Returns whether it is running.
    pub fn handle_checkpoint(&mut self, now: f64, id: JobId) -> bool {
        let now = self.advance(now);
        self.instance_mut().cluster.jobs.checkpoint(now, id)
    }

    /// [`Action::End`] could not be carried out.
    pub fn handle_end_failed(&mut self, now: f64, job: JobId, cause: String) {
        self.advance(now);
        self.plans.end_failed(&self.instance, self.now, job, cause);
        self.follow_plans();
        self.pace.touch();
    }

    fn enter_sched(&mut self, id: JobId, priority: u32, expedited: bool) {
        let (now, was_in_sched, job) =
            (self.now, self.is_in_sched(id), &self.instance.cluster.jobs[id]);
        let is_back = job.stage == Stage::Priority
            && job.since.is_some()
            && (job.priority, job.expedited) == (priority, expedited);
        self.change(id, |cluster| cluster.jobs.enter_sched(now, id, priority, expedited));
        self.holds.void(id);
        let job = &self.instance.cluster.jobs[id];
        if is_back {
            self.holds.job_returned(&self.instance, now, job);
        } else {
            self.holds.job_moved(&self.instance, now, job);
        }
        if priority == 0 {
            self.plans.close(now, id, Outcome::Left);
        }
        if priority == 0 || !was_in_sched {
            self.explanations.clear(id);
        }
    }

    fn start(&mut self, id: JobId, allocation: Allocation) {
        let now = self.now;
        self.change(id, |cluster| cluster.start(now, id, allocation));
        self.audit.job_started(&self.instance, id);
        self.plans.job_started(now, id);
        self.stop_waiting(id);
        self.note_usage_change(id);
    }

    fn stop(&mut self, id: JobId, allocation: Option<Allocation>) {
        let now = self.now;
        if let Some(notice) = self.plans.notice_on_stop(now, id).filter(|it| !it.is_by_order(id)) {
            let is_kill = !self.plans.has_finished(id);
            self.audit.victim_stopping(&self.instance, now, notice.warning.into(), id, is_kill);
        }
        self.plans.job_stopping(&self.instance, now, id);
        let frees_room = self.instance.cluster.jobs.running(id).is_some();
        self.change(id, |cluster| cluster.stop(now, id, allocation));
        self.stop_waiting(id);
        if frees_room {
            self.holds.job_stopped(now);
        }
    }

    fn retire(&mut self, id: JobId) {
        if self.instance.cluster.jobs[id].stage != Stage::Cleanup {
            self.stop(id, None);
        }
        if self.instance.cluster.jobs.in_cleanup(id).is_some() {
            self.note_usage_change(id);
        }
        self.driver.note_history(id);
        self.instance_mut().cluster.jobs.remove(id);
        self.pace.note_move(None);
    }

    fn stop_waiting(&mut self, id: JobId) {
        self.holds.forget(&self.instance, self.now, id);
        self.gates.forget(id);
        self.explanations.clear(id);
    }

    fn note_usage_change(&mut self, id: JobId) {
        if self.limits.note_usage_change(&self.instance.cluster.jobs[id]) {
            self.gates.review_soon();
        }
    }

    /// Changes a job's state, place or age.
    fn change(&mut self, id: JobId, change: impl FnOnce(&mut Cluster)) {
        let job = &self.instance.cluster.jobs[id];
        self.pace.note_move(job.since.filter(|_| !job.is_standby()));
        change(&mut self.instance_mut().cluster);
        self.limits.observe(&self.instance, &self.instance.cluster.jobs[id]);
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

    // The host's questions. None of them changes a decision.

    pub fn settings(&self) -> &Settings {
        &self.instance.settings
    }

    pub fn groups(&self) -> &Groups {
        self.instance.cluster.jobs.ranking().groups()
    }

    pub fn has_accounting(&self) -> bool {
        self.groups().has_accounting
    }

    pub fn terms(&self, id: JobId) -> Terms {
        self.sources().terms(id)
    }

    pub fn hold_of(&self, id: JobId) -> Option<Hold> {
        report::why::hold(self.sources(), id)
    }

    pub fn is_paused(&self) -> bool {
        self.instance.paused
    }

    pub fn facts(&self, id: JobId) -> Option<&JobFacts> {
        self.instance.cluster.jobs.get(id).map(|job| &job.facts)
    }

    /// If a running job has been warned or ended: for which job, and whether only warned. On an
    /// operator's order, that job is itself.
    pub fn preemptor_of(&self, id: JobId) -> Option<(JobId, bool)> {
        self.plans.notice(id).map(|notice| (notice.warning.waiter, !notice.is_ended))
    }

    /// The same for a job that stops at this time. A reprieve does not undo a warning that it has
    /// acted on.
    pub fn preemptor_on_stop(&mut self, now: f64, id: JobId) -> Option<(JobId, bool)> {
        let now = self.advance(now);
        let notice = self.plans.notice_on_stop(now, id);
        notice.map(|it| (it.warning.waiter, !it.is_ended))
    }

    pub fn counters(&self) -> Counters {
        self.sources().counters()
    }

    /// The times of the kills that count against `max-kills`, to be kept over a reload.
    pub fn recent_kills(&self) -> impl Iterator<Item = f64> + '_ {
        self.plans.recent_kills().all.iter().map(|time| time.seconds())
    }

    /// Likewise for `max-kills-per-user`, each with its user.
    pub fn recent_kills_by_user(&self) -> impl Iterator<Item = (f64, u32)> + '_ {
        self.plans.recent_kills().by_user.iter().map(|&(time, user)| (time.seconds(), user))
    }

    /// Held or not.
    pub fn jobs_in_sched(&self) -> impl Iterator<Item = JobId> + '_ {
        self.instance
            .cluster
            .jobs
            .all()
            .filter(|job| job.stage == Stage::Sched)
            .map(|job| job.facts.id)
    }

    pub fn is_in_sched(&self, id: JobId) -> bool {
        self.instance.cluster.jobs.get(id).is_some_and(|job| job.stage == Stage::Sched)
    }

    /// Whether a pass or a plan is under way, to which each pending job's priority matters.
    pub fn is_planning(&self) -> bool {
        self.driver.is_planning() || self.activity() == Activity::Plans
    }

    /// The first few pending jobs whose reservations only the scheduler knows: those that are
    /// unmodelled and, while a running job's time limit has been extended, any.
    pub fn wanted_estimates(&self) -> impl Iterator<Item = JobId> + '_ {
        let jobs = &self.instance.cluster.jobs;
        let first = jobs.pending().normal().iter().take(256).map(|place| place.job);
        first.filter(|&id| jobs[id].facts.request.is_err() || jobs.has_extended_limits()).take(32)
    }

    /// The jobs that have plans.
    pub fn planned_jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.plans.all().map(|plan| plan.preemptor)
    }

    /// How many running jobs are past their promise, and how many have yet to be.
    pub fn preemptible_counts(&self, now: f64) -> (usize, usize) {
        let ends = || {
            self.instance
                .cluster
                .jobs
                .all_running()
                .filter_map(|(_, job)| job.promise_ends().finite_seconds())
        };
        (ends().filter(|&ends| ends <= now).count(), ends().filter(|&ends| ends > now).count())
    }

    /// Whether any job that is not standby is waiting for the scheduler.
    pub fn has_waiting_jobs(&self) -> bool {
        self.instance.cluster.jobs.pending().first_wait().is_some()
    }

    /// Why the last survey failed, if it did.
    pub fn trouble(&self) -> Option<&str> {
        self.pace.doubt()
    }

    /// With a `user`, only that user's jobs are counted.
    pub fn status(&self, now: f64, user: Option<u32>) -> Status {
        report::status::status(Sources { now: Instant::from_seconds(now), ..self.sources() }, user)
    }

    pub fn why(&mut self, now: f64, id: JobId) -> Why {
        self.advance(now);
        report::why::why(self.sources(), id)
    }

    /// Running jobs that are or will be preemptible. With a `user`, only that user's.
    pub fn list(&mut self, now: f64, user: Option<u32>, after: Option<JobId>) -> Page<Preemptible> {
        self.advance(now);
        report::pages::list(self.sources(), user, after)
    }

    /// Every active job, in the form in which another engine can take it up.
    pub fn snapshot(&mut self, now: f64, after: Option<JobId>) -> Page<JobSnapshot> {
        self.advance(now);
        report::pages::snapshot(self.sources(), after)
    }

    /// For tests and benchmarks: the search's problem for a pending job, as a pass would pose it.
    pub fn problem_for(&mut self, now: f64, id: JobId) -> Option<Problem> {
        let (now, instance) = (self.advance(now), &*self.instance);
        let job = Preemptor::new(instance, instance.cluster.jobs.get(id)?).ok()?;
        Some(
            View { instance, available: &self.plans.availability(instance, now), now }
                .problem_for(&job),
        )
    }

    fn sources(&self) -> Sources<'_> {
        let Self { now, instance, plans, holds, gates, explanations, audit, pace, .. } = self;
        let doubt = pace.doubt();
        Sources { now: *now, instance, plans, holds, gates, explanations, audit, doubt }
    }
}
