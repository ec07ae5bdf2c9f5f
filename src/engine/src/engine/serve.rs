//! What a pass does for one waiting job: keep its plan, make one, or say why not.

use super::Engine;
use super::fit::{self, Waiter};
use super::jobs::Tenant;
use super::pass::Pass;
use super::plan::Step;
use crate::cost;
use crate::model::job_id::JobId;
use crate::model::resources::Share;
use crate::reason::Reason;
use crate::record::Outcome;
use crate::search::{Cheapest, Chooser, Fit, Problem};
use crate::settings::Order;
use crate::survey::Policy;
use fixedbitset::FixedBitSet;
use std::sync::Arc;

impl Engine {
    /// Ok if the job will have room: it has a plan, or needs none.
    pub(super) fn serve(
        &mut self,
        pass: &mut Pass,
        id: JobId,
        lane: &Arc<str>,
    ) -> Result<Waiter, Reason> {
        if let Err(cause) = &self.jobs[&id].facts.request {
            return Err(Reason::Unmodelled { cause: cause.0.clone() });
        }
        self.may_pass_lane(pass, lane)?;
        let waiter = self.waiter(id).ok_or(Reason::NoRoom)?;
        self.serve_waiter(pass, &waiter).map(|()| waiter)
    }

    pub(super) fn may_pass_lane(&self, pass: &Pass, lane: &str) -> Result<(), Reason> {
        match pass.lanes.get(lane).and_then(|lane| lane.blocker) {
            job @ Some(_) if self.survey.scheduler.policy_of(lane) == Policy::FirstCome => {
                Err(Reason::Behind { job })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn serve_waiter(&mut self, pass: &mut Pass, waiter: &Waiter) -> Result<(), Reason> {
        let id = waiter.facts.id;
        self.resume_plan(id);
        if self.plans.contains_key(&id) && self.revise(pass, waiter) {
            return self.may_overtake(pass, waiter);
        }
        let job = &self.jobs[&id];
        if job.resting_until > self.now {
            self.pace.wake_by(job.resting_until);
            return Err(Reason::NotStarting { until: job.resting_until });
        }
        self.ends_in_time(pass, waiter)?;
        let ripens = self.ripens(id);
        if ripens > self.now {
            let room = self.room(waiter);
            if !room.suffices() {
                let standby = waiter.facts.is_standby();
                return Err(if standby {
                    Reason::Standby
                } else {
                    Reason::TooSoon { until: ripens }
                });
            }
            let placement = fit::placement(&room.problem, &[]);
            self.cluster.add(&placement, |node| &mut node.promised);
            pass.set_aside.extend(placement);
            self.pace.wake_by(ripens);
            return Ok(());
        }
        self.make_plan(waiter)?;
        let allowed = self.may_overtake(pass, waiter);
        match allowed {
            Ok(()) => pass.fruitful |= self.plans[&id].is_pending(),
            Err(_) => self.discard_plan(id),
        }
        allowed
    }

    /// Drops a plan that has only just been made, without calling for another pass.
    fn discard_plan(&mut self, id: JobId) {
        let news = self.pace.news;
        self.close_plan(id, Outcome::Overtaken);
        self.pace.news = news;
    }

    /// Brings a standing plan up to date. Returns false if it had to be closed.
    fn revise(&mut self, pass: &Pass, waiter: &Waiter) -> bool {
        let id = waiter.facts.id;

        let plan = &mut self.plans[&id];
        let mut placement = std::mem::take(&mut plan.placement);
        self.cluster.subtract(&placement, |node| &mut node.promised);
        let plan = &self.plans[&id];
        let about_to_end = match plan.step {
            Step::Chosen => self.has_turn(pass, waiter),
            Step::Warned { deadline } => deadline <= self.now,
            Step::Waiting | Step::Rehearsed => false,
        };
        let extended = plan
            .awaited
            .iter()
            .filter_map(|job| self.tenants.get(job))
            .any(|tenant| tenant.expires > plan.decided + self.settings.patience);
        // A choice that has had to wait its turn may no longer be the cheapest.
        let outdated = about_to_end && plan.step == Step::Chosen && plan.deferred;
        if extended || outdated {
            self.close_plan(id, Outcome::Overtaken);
            return false;
        }
        if about_to_end || !self.still_open(waiter, &placement) {
            let Some(revised) = self.refit(waiter) else {
                self.close_plan(id, Outcome::Overtaken);
                return false;
            };
            placement = revised;
        }
        self.cluster.add(&placement, |node| &mut node.promised);
        self.plans[&id].placement = placement;
        true
    }

    /// Places the job again with no new victim, sparing those no longer needed.
    fn refit(&mut self, waiter: &Waiter) -> Option<Vec<Share>> {
        let id = waiter.facts.id;
        let plan = &self.plans[&id];
        let open = if plan.is_pending() { plan.victims.clone() } else { Vec::new() };
        open.iter().for_each(|&victim| self.earmark(victim, None));
        let tenants = open.iter().filter_map(|victim| self.tenants.get_key_value(victim));
        let problem = self.populate(self.room(waiter), waiter, tenants, |tenant| {
            Some(cost::of_work(tenant.rate, self.now - tenant.saved) + 1.0)
        });
        // Warned jobs that are still needed stay warned, whoever chose them.
        let mut fit = Fit::without(&problem, 0..problem.candidates.len());
        if !fit.fits() {
            return None;
        }
        fit.prune();
        let needed = fit.victims();
        for victim in fit::ids(&problem, &needed) {
            self.earmark(victim, Some(id));
        }
        let is_spare = |job: &JobId| self.tenants.get(job).is_some_and(|t| t.earmark.is_none());
        if !open.is_empty() {
            let (spared, kept): (Vec<_>, Vec<_>) = open.into_iter().partition(is_spare);
            spared.into_iter().for_each(|job| self.spare(job));
            let plan = &mut self.plans[&id];
            plan.victims = kept;
            if needed.is_empty() {
                plan.step = Step::Waiting;
            }
        }
        Some(fit::placement(&problem, &needed))
    }

    fn make_plan(&mut self, waiter: &Waiter) -> Result<(), Reason> {
        let id = waiter.facts.id;
        let room = self.room(waiter);
        if room.suffices() {
            self.open_plan(id, Vec::new(), fit::placement(&room.problem, &[]));
            return Ok(());
        }
        if self.settings.patience > 0.0 && self.wait_for_time_limits(waiter) {
            return Ok(());
        }
        if self.jobs[&id].failed_plans >= self.settings.max_plans {
            return Err(Reason::GaveUp);
        }
        let scope = self.scope_of(waiter);
        let mut problem = self.victim_problem(room, waiter, scope.as_ref(), self.tenants.iter());
        let allowance = self.kill_allowance();
        let by_count = (allowance < problem.candidates.len()).then(|| problem.clone());
        let Some(mut victims) = self.choose(self.settings.order, &mut problem) else {
            return Err(self.diagnose(waiter, scope.as_ref()));
        };
        if victims.len() > allowance {
            problem = by_count.unwrap_or(problem);
            let fewest = self.choose(Order::Count, &mut problem);
            let Some(fewest) = fewest.filter(|fewest| fewest.len() <= allowance) else {
                return Err(Reason::KillCap { until: self.kill_cap_eases() });
            };
            victims = fewest;
        }
        self.open_plan(id, fit::ids(&problem, &victims), fit::placement(&problem, &victims));
        Ok(())
    }

    fn choose(&self, order: Order, problem: &mut Problem) -> Option<Vec<usize>> {
        cost::apply(order, problem);
        let victims = self.chooser.choose(problem)?;
        // A search may take as long as examining this many jobs, so it ends the slice.
        self.work.set(self.work.get() + 10_000);
        Some(victims)
    }

    /// Makes a plan with no victims if time limits will make room within `patience`.
    fn wait_for_time_limits(&mut self, waiter: &Waiter) -> bool {
        let (id, horizon) = (waiter.facts.id, self.now + self.settings.patience);
        let overdue = self.now - self.settings.plan_timeout;
        let leaves_at = |expires: f64| {
            if expires > overdue && expires <= horizon { expires } else { f64::INFINITY }
        };
        let Some(time) = self.time_to_fit(waiter, |tenant| leaves_at(tenant.expires)) else {
            return false;
        };
        let problem = self.populate(self.room(waiter), waiter, self.tenants.iter(), |tenant| {
            (tenant.earmark.is_none() && leaves_at(tenant.expires) <= time).then_some(tenant.rate)
        });
        let Some(awaited) = Cheapest.choose(&problem) else { return false };
        self.open_plan(id, Vec::new(), fit::placement(&problem, &awaited));
        let awaited = fit::ids(&problem, &awaited);
        awaited.iter().for_each(|&job| self.earmark(job, Some(id)));
        let plan = &mut self.plans[&id];
        (plan.awaited, plan.times_out) = (awaited, time + self.settings.plan_timeout);
        true
    }

    /// Why no set of victims works.
    fn diagnose(&mut self, waiter: &Waiter, scope: Option<&FixedBitSet>) -> Reason {
        let grace = self.settings.grace;
        let eligible_within = |scope| {
            move |tenant: &Tenant| {
                let allowed = fit::may_displace(waiter, tenant, scope);
                if allowed { tenant.eligible_from(grace) } else { f64::INFINITY }
            }
        };
        let promised = |time: f64| time > self.now && time.is_finite();
        if self.tenants.values().map(eligible_within(scope)).any(promised)
            && let Some(until) = self.time_to_fit(waiter, eligible_within(scope))
        {
            self.pace.wake_by(until);
            return Reason::Promised { until };
        }
        if scope.is_some() && self.time_to_fit(waiter, eligible_within(None)).is_some() {
            return Reason::OutOfScope;
        }
        if waiter.excess.iter().any(|&excess| excess > 0) {
            Reason::OverLimit
        } else {
            Reason::NoRoom
        }
    }
}
