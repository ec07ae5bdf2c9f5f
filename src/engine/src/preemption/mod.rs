// SPDX-License-Identifier: LGPL-3.0-only

//! The plans under way. [`Plans`] is their only writer: it adopts the planner's proposals, warns
//! and ends the victims, and closes each plan with an outcome. It carries out operators' orders too.

mod cuts;
mod doubt;
mod journal;
mod orders;
mod plan;
mod setbacks;
mod step;
mod victims;

pub use journal::describe;
pub use plan::Plan;
pub use victims::Notice;

use crate::action::Action;
use crate::job::{Eviction, Warning};
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::{Availability, Change, Choice, Instance, Preemptor, Snapshot, View};
use crate::policy::cap::RecentKills;
use crate::policy::timing;
use crate::reason::Refusal;
use crate::record::{DecisionId, Event, Outcome};
use crate::settings::Handler;
use crate::state::{Association, JobMap, Stage};
use crate::view::Counters;
use doubt::Doubt;
use journal::Journal;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use step::{Input, Step};
use victims::Fate;

/// Warned jobs that a plan has let go wait no longer than this for a pass to find a use for them.
const REPRIEVE_WITHIN: Duration = Duration::from_seconds(1.0);
/// An overtaken job often has a plan again within this time, and its victims need no second warning.
const COMEBACK: Duration = Duration::from_seconds(8.0);
/// A job that no plan needs is reprieved at most so many graces after its deadline. By then what it
/// saved is stale, and it is owed a new warning.
const GRACES_KEPT: f64 = 4.0;

/// What the rest of the engine should hear of.
#[derive(Clone, Copy, Debug, Default)]
pub struct News {
    pub any_closed: bool,
    /// The planner should look again at once.
    pub is_urgent: bool,
    /// Or at the latest then.
    pub wake_at: Option<Instant>,
}

#[derive(Default)]
pub struct Plans {
    /// By preemptor.
    plans: JobMap<Plan>,
    /// The jobs that the last pass served, in order, with the room set aside for those with no plan.
    served: JobMap<Option<Rc<Choice>>>,
    /// Plans whose victims are being warned or ended, one at a time.
    telling: VecDeque<JobId>,
    doubt: Doubt,
    /// [`crate::state::Shares::repaid`], when victims were last found to be borrowed.
    repaid: u64,
    /// No plan times out or needs a push before this.
    next_timer: Option<Instant>,
    /// How many plans have come to be seen through.
    handovers: u64,
    periods: BTreeMap<Arc<str>, Instant>,
    /// Jobs whose plans were overtaken, each with when its victims are to be reprieved.
    overtaken: JobMap<Instant>,
    orders: orders::Orders,
    cuts: cuts::Cuts,
    victims: victims::Victims,
    history: setbacks::History,
    journal: Journal,
    news: News,
}

impl Plans {
    pub fn get(&self, id: JobId) -> Option<&Plan> {
        self.plans.get(&id)
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Plan> {
        self.plans.values()
    }

    /// The jobs that have plans, or had before a reload.
    pub fn preemptors(&self) -> impl Iterator<Item = JobId> + '_ {
        self.plans.keys().copied().chain(self.victims.orphans().map(|(_, warning)| warning.waiter))
    }

    pub fn notice(&self, victim: JobId) -> Option<Notice> {
        self.victims.notice(victim)
    }

    /// Not an operator's order, which has no other job to name.
    pub fn warning_of(&self, victim: JobId) -> Option<Warning> {
        self.notice(victim).filter(|it| !it.is_by_order(victim)).map(|it| it.warning)
    }

    pub fn notice_on_stop(&self, now: Instant, victim: JobId) -> Option<Notice> {
        self.victims.notice_on_stop(now, victim)
    }

    pub fn has_finished(&self, victim: JobId) -> bool {
        self.journal.finished == Some(victim)
    }

    /// Whether any of a decision's victims has yet to stop.
    pub fn has_victims_left(&self, instance: &Instance, id: DecisionId) -> bool {
        let victims = self.get(id.waiter).filter(|it| it.id() == id).map(|it| &it.choice.victims);
        victims.is_some_and(|it| instance.cluster.jobs.running_among(it).next().is_some())
    }

    /// Whether there are plans, or warned jobs that are in none.
    pub fn are_under_way(&self) -> bool {
        self.preemptors().next().is_some() || self.victims.has_spare()
    }

    /// Whether victims are being warned or ended.
    pub fn are_telling(&self) -> bool {
        !self.telling.is_empty()
    }

    /// The jobs for which others have been ended, in that order.
    pub fn seen_through(&self) -> Vec<JobId> {
        let mut plans = Vec::from_iter(self.all().filter(|plan| plan.handover.is_some()));
        plans.sort_by_key(|plan| plan.handover);
        plans.iter().map(|plan| plan.preemptor).collect()
    }

    /// The job whose plan each association's limits are kept for.
    pub fn for_limits(&self, instance: &Instance) -> BTreeMap<Association, JobId> {
        let ids = self.all().filter(|plan| plan.lifts_limit).map(|plan| plan.preemptor);
        ids.map(|id| (instance.cluster.jobs[id].association(), id)).collect()
    }

    /// What would be free with every plan carried out.
    pub fn availability(&self, instance: &Instance, now: Instant) -> Availability {
        Availability::new(
            instance,
            now,
            self.all().map(|plan| (plan.preemptor, plan.choice.clone())),
        )
    }

    pub fn counters(&self) -> Counters {
        self.journal.counters
    }

    pub fn recent_kills(&self) -> &RecentKills {
        &self.journal.kills
    }

    pub fn set_recent_kills(&mut self, kills: RecentKills) {
        self.journal.kills = kills;
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// When there is next an action or a timer.
    pub fn due(&self) -> Instant {
        let is_busy = !self.journal.is_empty() || !self.telling.is_empty();
        if is_busy { Instant::EPOCH } else { self.next_timer.unwrap_or(Instant::NEVER) }
    }

    // Operators' orders.

    pub fn orders(&self) -> &orders::Orders {
        &self.orders
    }

    pub fn judge_order(
        &self,
        instance: &Instance,
        now: Instant,
        order: (JobId, Eviction),
    ) -> Result<Eviction, Refusal> {
        orders::judge(instance, now, &self.victims, order)
    }

    /// Takes an order that has been judged, and returns the one that stands. A job that has been
    /// told of an earlier one keeps its deadline.
    pub fn order(
        &mut self,
        instance: &Instance,
        now: Instant,
        id: JobId,
        new: Eviction,
    ) -> Eviction {
        if !self.orders.is_told(id) {
            self.orders.add(instance, id, new.clone());
            self.journal.record(now, Event::Order { job: id, eviction: new.clone() });
        }
        self.orders.get(id).unwrap_or(new)
    }

    pub fn recover_order(&mut self, instance: &Instance, id: JobId, eviction: Eviction) {
        self.orders.add(instance, id, eviction);
    }

    pub fn withdraw_order(&mut self, now: Instant, id: JobId) {
        self.orders.withdraw(now, id, &mut self.victims, &mut self.journal);
        self.cuts.0.warn_again(now, &self.victims);
    }

    pub fn suspend_orders(&mut self, instance: &Instance, now: Instant, are_suspended: bool) {
        let Self { orders, victims, journal, .. } = self;
        orders.set_suspended((instance, now), are_suspended, victims, journal);
        self.cuts.0.warn_again(now, &self.victims);
    }

    pub fn next_order(&mut self, instance: &Instance, now: Instant) -> Option<Action> {
        let ordered = self.orders.next_step(instance, now, &mut self.victims);
        ordered.or_else(|| self.cuts.0.next_step(instance, now, &mut self.victims))
    }

    pub fn record(&mut self, now: Instant, event: Event) {
        self.journal.record(now, event);
    }

    // What happens to jobs.

    pub fn recover_warning(&mut self, victim: JobId, warning: Warning) {
        self.victims.recover(victim, warning);
    }

    pub fn recover_reprieve(&mut self, victim: JobId, warning: Warning) {
        self.victims.note_reprieve(victim, warning, Instant::EPOCH);
    }

    pub fn job_started(&mut self, now: Instant, id: JobId) {
        if self.history.has_futile_plans(id)
            && self.get(id).is_none_or(|plan| plan.announced.is_empty())
        {
            self.journal.record(now, Event::LateStart { job: id });
        }
        self.doubt.note_change();
        self.note_change();
        self.close(now, id, Outcome::Started);
        self.history.forget(id);
    }

    /// A job has run its course. One that was ended first is a kill all the same.
    pub fn job_finished(&mut self, now: Instant, id: JobId) {
        if self.notice_on_stop(now, id).is_some_and(|notice| !notice.is_ended) {
            self.journal.finished = Some(id);
        }
    }

    pub fn job_saved(&mut self, id: JobId, time: f64) {
        self.journal.saved = Some((id, Instant::from_seconds(time)));
    }

    pub fn task_exited(&mut self, now: Instant, id: JobId) {
        if let Some(notice) = self.notice_on_stop(now, id) {
            self.victims.note_reprieve(id, notice.warning, Instant::NEVER);
        }
    }

    /// A job is about to enter CLEANUP.
    pub fn job_stopping(&mut self, instance: &Instance, now: Instant, id: JobId) {
        let (jobs, is_ordered) = (&instance.cluster.jobs, self.orders.is_told(id));
        let (order, cut) = (self.orders.remove(id), self.cuts.0.remove(id));
        let order = match cut.filter(|_| !is_ordered) {
            Some(cut) => Some((cut, true)),
            None => order.map(|order| (order, false)),
        };
        let mut preemptor = None;
        let stop = self.victims.stopping(now, id);
        if let Some((notice, stands)) = stop {
            let is_kill = self.journal.record_stop(instance, now, (id, notice), order);
            preemptor = (is_kill && stands).then_some(notice.warning.waiter);
        }
        // Posed that the last pass did not expect yet may spare the victims of other plans.
        if !stop.is_some_and(|(notice, _)| notice.is_ended && !notice.is_by_order(id)) {
            self.doubt.note_change();
        }
        let is_relieved = |plan: &Plan| {
            plan.lifts_limit
                && Some(plan.preemptor) != preemptor
                && jobs[plan.preemptor].association() == jobs[id].association()
        };
        if jobs.running(id).is_some()
            && !jobs[id].facts.bank.is_empty()
            && self.all().any(is_relieved)
        {
            self.doubt = Doubt::Pass;
        }
        let is_needed = |&id: &JobId| self.get(id).is_some_and(|it| !it.choice.victims.is_empty());
        if let Some(plan) = preemptor.filter(is_needed).and_then(|it| self.see_through(it)) {
            plan.has_killed = true;
            // Its rivals may have yet to be held.
            self.news.is_urgent |= !plan.step().is_done();
        }
        self.note_change();
        self.close(now, id, Outcome::Left);
        self.history.forget(id);
    }

    /// A job that did not start when it had room may now.
    pub fn note_change(&mut self) {
        self.history.note_change();
    }

    /// The other victims of a set that no longer works are spared. If some have been ended, the
    /// plan keeps its place, and the next pass looks for more.
    pub fn end_failed(&mut self, instance: &Instance, now: Instant, victim: JobId, cause: String) {
        let failed = self.victims.end_failed(instance, now, victim, cause, &mut self.journal);
        if failed == Some(victim) {
            return self.withdraw_order(now, victim);
        }
        let Some(plan) = failed.and_then(|preemptor| self.plans.get_mut(&preemptor)) else {
            return;
        };
        plan.remove_victim(victim);
        let (id, has_killed) = (plan.preemptor, plan.has_killed);
        if instance.settings.handler != Handler::Minkill {
            return;
        }
        self.doubt = Doubt::Pass;
        if has_killed && plan.step() == Step::Ending {
            self.halt(instance, now, id);
        } else {
            self.close(now, id, Outcome::Overtaken);
        }
    }

    /// A job may no longer be ended. The next pass mends the plan that counted on it.
    pub fn spare(&mut self, now: Instant, victim: JobId) {
        if self.notice(victim).is_none_or(|notice| !notice.is_ended) {
            self.plans.values_mut().for_each(|plan| plan.remove_victim(victim));
            if !self.cuts.0.is_told(victim) {
                self.victims.spare(now, victim, &mut self.journal);
            }
            self.doubt.note_change();
        }
    }

    /// The only way in which a plan ends.
    pub fn close(&mut self, now: Instant, id: JobId, outcome: Outcome) {
        if outcome != Outcome::Overtaken && self.overtaken.swap_remove(&id).is_some() {
            self.set_timer(now);
        }
        let Some(plan) = self.plans.swap_remove(&id) else { return };
        self.victims.let_go(plan.choice.victims.iter().copied());
        if outcome == Outcome::Overtaken && !plan.announced.is_empty() {
            self.overtaken.insert(id, now + COMEBACK);
        }
        // The next pass may have a use for its victims, and has holds to undo.
        self.news.is_urgent |= !plan.announced.is_empty() || plan.handover.is_some();
        self.set_timer(now + REPRIEVE_WITHIN);
        if plan.has_killed && outcome.is_futile() {
            self.journal.counters.futile_plans += 1;
            self.history.note_futile_plan(id);
        }
        if !plan.announced.is_empty() {
            self.journal.record(now, Event::Outcome { id: plan.id(), outcome });
        }
        self.doubt.note_change();
        self.news.any_closed = true;
    }

    /// Reprieves every warned job.
    pub fn interrupt(&mut self, instance: &Instance, now: Instant) {
        while let Some((&id, _)) = self.plans.last() {
            self.close(now, id, Outcome::Interrupted);
        }
        self.overtaken.clear();
        let orphans = self.victims.take_orphans();
        self.victims.let_go(orphans.into_iter().map(|orphan| orphan.0));
        self.reprieve_spare(instance, now);
    }

    /// Reprieves the warned jobs that no plan needs. One whose job has yet to get its room stays
    /// warned for a while, in case that room is lost.
    pub fn reprieve_spare(&mut self, instance: &Instance, now: Instant) {
        self.overtaken.retain(|_, until| *until > now);
        if !self.victims.has_spare() {
            return;
        }
        let plans = self.plans.values().filter(|_| !instance.settings.dry_run);
        let planned = plans.flat_map(|plan| &plan.choice.victims).copied();
        let fate = |job, warning: Warning| {
            let longest = Duration::from_seconds(instance.settings.longest_grace());
            let own = instance.cluster.jobs.running(job).and_then(|it| it.special_grace);
            let grace = own.map_or(longest, |own| own.max(longest));
            let latest = Instant::from_seconds(warning.deadline) + grace * GRACES_KEPT;
            let comeback = self.overtaken.get(&warning.waiter).copied().unwrap_or(Instant::EPOCH);
            match self.plans.get(&warning.waiter) {
                _ if self.orders.is_told(job) || self.cuts.0.is_told(job) => Fate::Ordered,
                _ if instance.settings.dry_run => Fate::KeptUntil(Instant::EPOCH),
                Some(plan) if plan.handover.is_none() => Fate::KeptUntil(latest),
                Some(_) => Fate::KeptUntil(Instant::EPOCH),
                None => Fate::KeptUntil(latest.min(comeback)),
            }
        };
        let next = self.victims.reprieve_spare(instance, now, planned, fate, &mut self.journal);
        self.set_timer(next);
    }

    fn set_timer(&mut self, time: Instant) {
        self.next_timer.get_or_insert(time).bring_forward(time);
    }

    /// As [`Plans::interrupt`], but warnings go out and stand, for the next engine to take up.
    pub fn hand_over(&mut self, instance: &Instance, now: Instant) {
        let is_warned = |plan: &Plan| matches!(plan.step(), Step::Warned { .. });
        for id in std::mem::take(&mut self.telling) {
            while self.get(id).is_some_and(is_warned)
                && let Some(warning) = self.tell_next(instance, now, id)
            {
                self.journal.push(warning);
            }
        }
        self.plans.retain(|_, plan| !is_warned(plan));
        self.victims.take_orphans();
        self.interrupt(instance, now);
        while self.victims.has_spare() {
            self.reprieve_spare(instance, now);
        }
    }

    // What the planner reads and proposes.

    pub fn snapshot(&mut self, instance: &Instance, now: Instant) -> Snapshot {
        self.adopt_orphans(instance, now);
        self.doubt = Doubt::None;
        self.served.clear();
        self.periods.retain(|_, begins| *begins > now);
        let (immune, immunity_ends) = self.victims.immune(now);
        self.wake_by(immunity_ends);
        Snapshot {
            now,
            plans: self.all().map(|plan| (plan.preemptor, plan.snapshot())).collect(),
            warnings: self.victims.warnings(),
            setbacks: self.history.all(),
            immune,
            reprieved: self.victims.just_reprieved(now),
            allowance: self.journal.kills.allowance(&instance.settings, now),
            limit_plans: self.for_limits(instance),
            periods: self.periods.clone(),
            ..Snapshot::default()
        }
    }

    /// Rebuilds the plans of jobs that were warned before a reload, with their deadlines.
    fn adopt_orphans(&mut self, instance: &Instance, now: Instant) {
        for (victim, Warning { waiter: id, decided, deadline }) in self.victims.take_orphans() {
            let deadline = Instant::from_seconds(deadline);
            let stage = instance.cluster.jobs.get(id).map(|job| job.stage);
            let is_wanted = matches!(stage, Some(Stage::Depend | Stage::Sched))
                && !(instance.paused || instance.settings.dry_run)
                && deadline + instance.settings.plan_timeout() > now;
            if !is_wanted {
                self.victims.let_go([victim].into_iter());
                continue;
            }
            let plan =
                self.plans.entry(id).or_insert_with(|| Plan::new(instance, now, id, Rc::default()));
            Rc::make_mut(&mut plan.choice).victims.push(victim);
            plan.announced.push(victim);
            plan.decided = Instant::from_seconds(decided);
            let others =
                if let Step::Warned { deadline } = plan.step() { deadline } else { deadline };
            self.apply(instance, now, id, Input::Warn { deadline: deadline.max(others) });
        }
    }

    /// Takes up a proposal for a job that has not changed since it was judged.
    pub fn adopt(&mut self, instance: &Instance, now: Instant, id: JobId, change: Change) {
        let (job, doubt) = (&instance.cluster.jobs[id], self.doubt);
        match change {
            Change::Open(choice) => {
                self.close(now, id, Outcome::Overtaken);
                self.plans.insert(id, Plan::new(instance, now, id, choice.clone()));
                if instance.settings.handler != Handler::Minkill {
                    self.periods
                        .insert(job.facts.queue.clone(), now + instance.settings.kill_repeat());
                }
                self.set_choice(instance, now, id, choice);
            }
            Change::Keep(choice) => self.set_choice(instance, now, id, choice),
            Change::SetAside(choice) => drop(self.served.insert(id, Some(choice))),
            Change::Close(outcome) => self.close(now, id, outcome),
            Change::Defer => self.apply(instance, now, id, Input::Defer),
            Change::Warn => self.proceed(instance, now, id, false),
            Change::End => self.proceed(instance, now, id, true),
            Change::Explain(_) => {}
        }
        // The pass has allowed for what it proposes.
        self.doubt = doubt;
    }

    fn set_choice(&mut self, instance: &Instance, now: Instant, id: JobId, choice: Rc<Choice>) {
        let Some(plan) = self.plans.get_mut(&id) else { return };
        self.served.insert(id, None);
        plan.lifts_limit |= instance.cluster.jobs[id].stage == Stage::Depend;
        let old = std::mem::replace(&mut plan.choice, choice.clone());
        let timer = plan.next_timer();
        self.set_timer(timer);
        if !Rc::ptr_eq(&old, &choice) {
            self.victims.let_go(old.victims.iter().copied());
        }
        if instance.cluster.jobs.running_among(&choice.victims).next().is_none() {
            self.apply(instance, now, id, Input::NoVictimsLeft);
        }
    }

    /// Puts a plan's new victims on record, and then has them warned or `ends` them.
    fn proceed(&mut self, instance: &Instance, now: Instant, id: JobId, ends: bool) {
        let (settings, jobs) = (&instance.settings, &instance.cluster.jobs);
        let Some(plan) = self.plans.get_mut(&id).filter(|plan| !plan.step().is_done()) else {
            return;
        };
        let (is_first, new) = (plan.announced.is_empty(), plan.take_unannounced());
        if !new.is_empty() {
            let decision = Event::Decision {
                id: plan.id(),
                handler: settings.handler,
                dry_run: settings.dry_run,
                waiter: (&jobs[id].facts).into(),
                victims: Vec::new(),
            };
            self.journal.counters.decisions += u64::from(is_first);
            self.journal.record_decision(now, decision, new);
        }
        let mut deadline = now;
        for (victim, job) in jobs.running_among(&plan.choice.victims).filter(|_| !settings.dry_run)
        {
            if settings.max_kills_per_user > 0 {
                self.journal.charged.insert(victim, jobs[id].facts.user);
            }
            let told = self.victims.pass_to(victim, plan.id());
            deadline = deadline.max(told.unwrap_or_else(|| timing::deadline(settings, job, now)));
        }
        let input = match () {
            () if settings.dry_run => Input::Rehearse,
            () if ends && deadline <= now => Input::End,
            () => Input::Warn { deadline },
        };
        if let Input::Warn { deadline } = input {
            self.wake_by(deadline);
        } else if let Some(plan) = self.see_through(id) {
            plan.put_juniors_first(jobs);
        }
        self.apply(instance, now, id, input);
        self.telling.push_back(id);
    }

    fn see_through(&mut self, id: JobId) -> Option<&mut Plan> {
        self.handovers += 1;
        let plan = self.plans.get_mut(&id)?;
        plan.handover.get_or_insert(self.handovers);
        Some(plan)
    }

    fn apply(&mut self, instance: &Instance, now: Instant, id: JobId, input: Input) {
        let Some(plan) = self.plans.get_mut(&id) else { return };
        plan.apply(instance, now, input);
        let timer = plan.next_timer();
        self.set_timer(timer);
    }

    fn wake_by(&mut self, time: Instant) {
        self.news.wake_at.get_or_insert(time).bring_forward(time);
    }

    // What the host is to do.

    /// A decision is on record before its victims hear of it.
    pub fn next_action(&mut self, instance: &Instance, now: Instant) -> Option<Action> {
        loop {
            if let Some(action) = self.journal.next_action(&instance.cluster.jobs, now) {
                return Some(action);
            }
            let id = *self.telling.front()?;
            if let Some(action) = self.tell_next(instance, now, id) {
                return Some(action);
            }
            self.telling.pop_front();
        }
    }

    fn tell_next(&mut self, instance: &Instance, now: Instant, id: JobId) -> Option<Action> {
        let plan = self.plans.get_mut(&id)?;
        match plan.step() {
            Step::Warned { .. } => {
                let mut untold = std::iter::from_fn(|| plan.next_untold(instance));
                let victim = untold.find(|&victim| self.victims.notice(victim).is_none())?;
                // Another plan's kill may have brought it within its share, and a warning can end a job.
                let jobs = &instance.cluster.jobs;
                if !jobs[id].precedence.may_displace(jobs.running(victim)?.precedence) {
                    self.close(now, id, Outcome::Overtaken);
                    return None;
                }
                self.journal.counters.warnings += 1;
                return Some(self.victims.warn(instance, victim, plan.warning(instance, now)));
            }
            Step::Ending => match plan.next_untold(instance) {
                // An operator's order has come first.
                Some(victim) if self.victims.is_ended(victim) => return Some(Action::Yield),
                Some(victim) => return self.end(instance, now, id, victim),
                None => self.stop_ending(instance, now, id, Input::NoVictimsLeft),
            },
            _ => {}
        }
        None
    }

    /// The last check of rank, share, promise and fit, whatever has happened since the pass.
    fn end(
        &mut self,
        instance: &Instance,
        now: Instant,
        id: JobId,
        victim: JobId,
    ) -> Option<Action> {
        let (jobs, running) = (&instance.cluster.jobs, instance.cluster.jobs.running(victim)?);
        // Its owner may have held it while the plugin was out.
        if jobs[id].stage == Stage::Sched && !jobs[id].is_pending() {
            self.close(now, id, Outcome::Left);
            return None;
        }
        if running.promise_ends() > now || !jobs[id].precedence.may_displace(running.precedence) {
            self.close(now, id, Outcome::Overtaken);
            return None;
        }
        // A later victim may no longer be borrowed, and then this one would be ended in vain.
        if std::mem::replace(&mut self.repaid, jobs.shares().repaid()) != self.repaid {
            self.doubt.note_change();
        }
        let Some(doubt) = self.doubt.allows(id, || self.confirm(instance, now, id)) else {
            self.halt(instance, now, id);
            return None;
        };
        self.doubt = doubt;
        Some(self.victims.end(victim, self.plans[&id].warning(instance, now)))
    }

    /// A plan that has ended nobody after all does not go before other jobs.
    fn stop_ending(&mut self, instance: &Instance, now: Instant, id: JobId, input: Input) {
        self.apply(instance, now, id, input);
        let plan = &mut self.plans[&id];
        let has_ended_any = || plan.choice.victims.iter().any(|&it| self.victims.is_ended(it));
        if !plan.has_killed && !has_ended_any() {
            plan.handover = None;
        }
    }

    /// Ends no more of a plan's victims before the next pass.
    fn halt(&mut self, instance: &Instance, now: Instant, id: JobId) {
        self.stop_ending(instance, now, id, Input::Halt);
        self.news.is_urgent = true;
        self.doubt.note_change();
    }

    /// Whether a plan still works and needs all its victims, after the jobs served before it.
    fn confirm(&self, instance: &Instance, now: Instant, id: JobId) -> bool {
        let (jobs, plan) = (&instance.cluster.jobs, &self.plans[&id]);
        let (Handler::Minkill, Ok(job)) =
            (instance.settings.handler, Preemptor::new(instance, &jobs[id]))
        else {
            return true;
        };
        let ahead = self.served.iter().take_while(|(other, _)| **other != id);
        let ahead = ahead.filter_map(|(&other, set_aside)| {
            Some((other, self.get(other).map(|plan| &plan.choice).or(set_aside.as_ref())?.clone()))
        });
        let freeing = self.all().filter(|it| it.step() == Step::Freeing && it.handover.is_some());
        let choices = ahead.chain(freeing.map(|plan| (plan.preemptor, plan.choice.clone())));
        let view = View { instance, available: &Availability::new(instance, now, choices), now };
        let needs_all = || {
            let refitted = view.refit(&job, view.pose(&job), &plan.choice.victims);
            refitted.is_some_and(|it| {
                it.victims.len() == jobs.running_among(&plan.choice.victims).count()
            })
        };
        view.is_open(&job, &plan.choice) && (plan.lifts_limit || needs_all())
    }

    /// Times plans out, and pushes those whose victims are gone. This needs no survey, so
    /// holds end on time even when the instance does not answer. Returns the jobs for which
    /// to nudge the scheduler.
    pub fn run_timers(&mut self, instance: &Instance, now: Instant) -> Vec<JobId> {
        let mut nudges = Vec::new();
        if self.next_timer.is_none_or(|time| now < time) {
            return nudges;
        }
        // This comes first, for the next pass may have a use for the victims of a plan that times out.
        self.next_timer = None;
        self.reprieve_spare(instance, now);
        for id in Vec::from_iter(self.plans.keys().copied()) {
            let (plan, job) = (&mut self.plans[&id], &instance.cluster.jobs[id]);
            if plan.has_timed_out(now) {
                self.time_out(instance, now, id);
            } else if plan.take_push(instance, now) {
                if job.stage == Stage::Depend {
                    self.journal.push(Action::PokeAccounting);
                } else if instance.scheduler.needs_nudges()
                    && !job.expedited
                    && !self.history.has_stalled(id)
                {
                    nudges.push(id);
                }
            }
        }
        self.next_timer = self.all().map(Plan::next_timer).chain(self.next_timer).min();
        nudges
    }

    fn time_out(&mut self, instance: &Instance, now: Instant, id: JobId) {
        let plan = &self.plans[&id];
        if plan.step() == Step::Freeing && !plan.announced.is_empty() {
            self.journal.push(Action::Log(format!("the plan for {id} timed out")));
        }
        self.journal.counters.timeouts += u64::from(plan.step() != Step::Rehearsed);
        let was_never_next = matches!(plan.step(), Step::Chosen { .. });
        let is_done = plan.step().is_done() && !has_lost_allowance(instance, plan);
        let awaits_cleanup = instance.cluster.is_returning(&plan.choice.placement);
        self.close(now, id, Outcome::TimedOut);
        // If there is room and the job has not started, the model is wrong about it.
        let view = View { instance, available: &self.availability(instance, now), now };
        let job = Preemptor::new(instance, &instance.cluster.jobs[id]);
        let has_room = is_done && job.is_ok_and(|job| view.pose(&job).suffices());
        if (has_room || was_never_next) && instance.settings.handler == Handler::Minkill {
            self.history.note_stall(
                now,
                id,
                instance.settings.plan_timeout(),
                !has_room || awaits_cleanup,
            );
        }
        self.news.is_urgent = true;
    }
}

/// Whether another job has started on the allowance that a plan waits for.
fn has_lost_allowance(instance: &Instance, plan: &Plan) -> bool {
    let (jobs, job) = (&instance.cluster.jobs, &instance.cluster.jobs[plan.preemptor]);
    job.stage == Stage::Depend
        && jobs.all_running().any(|(id, running)| {
            running.started >= plan.decided && jobs[id].association() == job.association()
        })
}

#[cfg(test)]
mod tests;
