//! From a waiting job that lacks room to its plan, or to the reason why it can have none.

use super::Engine;
use super::fit::{self, Waiter};
use super::jobs::Tenant;
use crate::cost;
use crate::model::job_id::JobId;
use crate::reason::Reason;
use crate::search::{Cheapest, Problem, Search};
use crate::settings::{Order, Settings};
use fixedbitset::FixedBitSet;

/// A search may take as long as examining this many jobs.
const SEARCH_WORK: usize = 10_000;

/// The nodes that the job may clear, or None for all.
type Clearable = Option<FixedBitSet>;

/// The next step, which sweeps over the running jobs at most once.
pub(super) enum Draft {
    /// Will time limits make room within `patience`?
    Patience,
    /// They will by this time.
    PoseAwaited(f64),
    Scope,
    Pose(Clearable, Order),
    Price(Clearable, Order, Problem),
    Choose(Aim, Problem),
    Refine(Aim, Problem, Search),
    /// No set of victims works. Is that for their promises?
    BlamePromises(Clearable),
    BlameScope,
}

/// What the chosen jobs are for.
pub(super) enum Aim {
    /// Their time limits end by this time.
    Await(f64),
    End(Clearable, Order),
}

impl Draft {
    pub fn new(settings: &Settings) -> Self {
        if settings.patience > 0.0 { Self::Patience } else { Self::Scope }
    }
}

impl Engine {
    /// Takes a step, and returns the next. There is none once the job has a plan.
    pub(super) fn draft(&mut self, waiter: &Waiter, step: Draft) -> Result<Option<Draft>, Reason> {
        Ok(Some(match step {
            Draft::Patience => {
                let horizon = self.now + self.settings.patience;
                let leaves_at = |tenant: &Tenant| self.awaited_until(tenant, horizon);
                self.time_to_fit(waiter, leaves_at).map_or(Draft::Scope, Draft::PoseAwaited)
            }
            Draft::PoseAwaited(time) => {
                let rate = |tenant: &Tenant| {
                    let leaves = self.awaited_until(tenant, time).is_finite();
                    (leaves && tenant.earmark.is_none()).then_some(tenant.rate)
                };
                let problem = self.populate(self.room(waiter), waiter, self.tenants.iter(), rate);
                Draft::Choose(Aim::Await(time), problem)
            }
            Draft::Scope if self.jobs[&waiter.facts.id].failed_plans >= self.settings.max_plans => {
                return Err(Reason::GaveUp);
            }
            Draft::Scope => Draft::Pose(self.scope_of(waiter), self.settings.order),
            Draft::Pose(scope, order) => {
                let (room, tenants) = (self.room(waiter), self.tenants.iter());
                let problem = self.victim_problem(room, waiter, scope.as_ref(), tenants);
                Draft::Price(scope, order, problem)
            }
            Draft::Price(scope, order, mut problem) => {
                cost::apply(order, &mut problem);
                Draft::Choose(Aim::End(scope, order), problem)
            }
            Draft::Choose(aim, problem) => {
                let chooser = if let Aim::Await(_) = aim { &Cheapest } else { &*self.chooser };
                let search = chooser.begin(&problem);
                Draft::Refine(aim, problem, search)
            }
            Draft::Refine(aim, problem, Search::Done(chosen)) => {
                return self.adopt_choice(waiter.facts.id, aim, &problem, chosen);
            }
            Draft::Refine(aim, problem, Search::Unfinished(search)) => {
                let search = search.resume(&problem);
                Draft::Refine(aim, problem, search)
            }
            Draft::BlamePromises(scope) => {
                self.blame_promises(waiter, scope.as_ref())?;
                return if scope.is_some() {
                    Ok(Some(Draft::BlameScope))
                } else {
                    Err(lack(waiter))
                };
            }
            Draft::BlameScope => {
                let fits_elsewhere = self.time_to_fit(waiter, self.eligible_from(waiter, None));
                return Err(fits_elsewhere.map_or_else(|| lack(waiter), |_| Reason::OutOfScope));
            }
        }))
    }

    /// When a job's time limit ends, or infinity if that is after `horizon` or long past.
    fn awaited_until(&self, tenant: &Tenant, horizon: f64) -> f64 {
        let overdue = self.now - self.settings.plan_timeout;
        let counts = tenant.expires > overdue && tenant.expires <= horizon;
        if counts { tenant.expires } else { f64::INFINITY }
    }

    fn adopt_choice(
        &mut self,
        id: JobId,
        aim: Aim,
        problem: &Problem,
        chosen: Option<Vec<usize>>,
    ) -> Result<Option<Draft>, Reason> {
        let Some(chosen) = chosen else {
            return Ok(Some(match aim {
                Aim::Await(_) => Draft::Scope,
                Aim::End(scope, _) => Draft::BlamePromises(scope),
            }));
        };
        let mut jobs = fit::ids(problem, &chosen);
        jobs.retain(|job| self.tenants.contains_key(job));
        match aim {
            Aim::Await(time) => {
                self.open_plan(id, Vec::new(), fit::placement(problem, &chosen));
                jobs.iter().for_each(|&job| self.earmark(job, Some(id)));
                let plan = &mut self.plans[&id];
                (plan.awaited, plan.times_out) = (jobs, time + self.settings.plan_timeout);
            }
            Aim::End(scope, order) => {
                self.work.set(self.work.get() + SEARCH_WORK);
                if jobs.len() > self.kill_allowance() {
                    return match order {
                        Order::Count => Err(Reason::KillCap { until: self.kill_cap_eases() }),
                        _ => Ok(Some(Draft::Pose(scope, Order::Count))),
                    };
                }
                self.open_plan(id, jobs, fit::placement(problem, &chosen));
            }
        }
        Ok(None)
    }

    /// An error if the job would fit once promises have run out.
    fn blame_promises(
        &mut self,
        waiter: &Waiter,
        scope: Option<&FixedBitSet>,
    ) -> Result<(), Reason> {
        let eligible_from = self.eligible_from(waiter, scope);
        // One may have run out since the search began.
        let promised = |time: f64| time > self.pace.passed_at && time.is_finite();
        if self.tenants.values().map(&eligible_from).any(promised)
            && let Some(until) = self.time_to_fit(waiter, eligible_from)
        {
            self.pace.wake_by(until);
            return Err(Reason::Promised { until });
        }
        Ok(())
    }

    fn eligible_from<'a>(
        &self,
        waiter: &'a Waiter,
        scope: Option<&'a FixedBitSet>,
    ) -> impl Fn(&Tenant) -> f64 + use<'a> {
        let grace = self.settings.grace;
        move |tenant| match fit::may_displace(waiter, tenant, scope) {
            true => tenant.eligible_from(grace),
            false => f64::INFINITY,
        }
    }
}

/// What a job lacks that no victims can give it.
fn lack(waiter: &Waiter) -> Reason {
    if waiter.excess.iter().any(|&excess| excess > 0) { Reason::OverLimit } else { Reason::NoRoom }
}
