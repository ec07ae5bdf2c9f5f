// SPDX-License-Identifier: LGPL-3.0-only

//! What an operator sets or orders, and what the host has learned of the instance.

use super::Engine;
use crate::job::Eviction;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::policy::cap::RecentKills;
use crate::policy::patience::Waiting;
use crate::reason::Refusal;
use crate::record::Event;
use crate::settings::Settings;
use crate::state::{Inventory, Ranking, Stage};
use crate::survey::{Groups, SchedulerDetails};

impl Engine {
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

    pub(super) fn rank_jobs(&mut self, groups: Groups) {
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

    /// Pausing reprieves every warned job, undoes every hold, and suspends operators' orders.
    pub fn set_paused(&mut self, now: f64, paused: bool) {
        self.advance(now);
        self.instance_mut().paused = paused;
        self.start_afresh(paused);
    }

    pub fn set_inventory(&mut self, inventory: Inventory) {
        self.instance_mut().cluster.set_inventory(inventory);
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
        self.plans.suspend_orders(&self.instance, self.now, !self.may_kill());
        if closes_plans {
            self.plans.interrupt(&self.instance, self.now);
        }
        self.reconsider_holds();
        self.follow_plans();
        self.pace.hurry();
    }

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

    pub fn eviction_of(&self, id: JobId) -> Option<Eviction> {
        self.plans.orders().get(id)
    }

    /// Returns whether an order stood, and was in time to be withdrawn.
    pub fn withdraw_eviction(&mut self, now: f64, id: JobId) -> bool {
        let (now, stood) = (self.advance(now), self.plans.orders().get(id).is_some());
        self.plans.withdraw_order(now, id);
        stood && self.plans.orders().get(id).is_none()
    }

    /// False while the plugin is paused or in a dry run.
    pub fn may_kill(&self) -> bool {
        !self.instance.paused && !self.instance.settings.dry_run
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
}
