//! The answer to `why`.

use super::Engine;
use super::fit;
use super::jobs::{Job, Stage};
use crate::model::job_id::JobId;
use crate::reason::Reason;
use crate::view::Why;

impl Engine {
    pub fn why(&mut self, now: f64, id: JobId) -> Why {
        self.advance(now);
        if let Some(tenant) = self.tenants.get(&id) {
            return Why::Running {
                preemptible_from: Some(tenant.promise_ends()).filter(|time| time.is_finite()),
                checkpoint: (tenant.saved > tenant.since).then_some(tenant.saved),
                warning: tenant.doom.as_ref().map(|doom| doom.warning),
            };
        }
        let Some(job) = self.jobs.get(&id).filter(|job| job.stage != Stage::Cleanup) else {
            return Why::Gone;
        };
        if let Some(plan) = self.plans.get(&id) {
            return Why::Planned { plan: self.plan_status(id, plan) };
        }
        if self.claims.holds(id) || self.limits.is_gated(id) {
            return Why::Yields;
        }
        let Some(reason) = self.reason_for(job) else { return Why::Queued };
        let waiter = if reason == Reason::NoRoom { self.waiter(id) } else { None };
        let estimate = waiter.and_then(|waiter| {
            self.time_to_fit(&waiter, |tenant| match fit::may_displace(&waiter, tenant, None) {
                true => tenant.expires.min(tenant.promise_ends()),
                false => tenant.expires,
            })
        });
        Why::Waits { reason, estimate }
    }

    fn reason_for(&self, job: &Job) -> Option<Reason> {
        let ripens = self.ripens(job.facts.id);
        let blocker = self.blockers.get(&self.survey.scheduler.lane(&job.facts.queue));
        let blocker = blocker.filter(|id| {
            self.jobs
                .get(*id)
                .is_some_and(|other| other.stage == Stage::Sched && other.place() < job.place())
        });
        // Whether it waits on an accounting limit is not asked until something could be done.
        let may_yet_be_lifted = !job.facts.bank.is_empty() && (self.paused || ripens > self.now);
        Some(match (&job.facts.request, &self.pace.doubt) {
            _ if job.stage == Stage::Sched && job.priority == 0 => Reason::Held,
            _ if job.facts.is_standby() => Reason::Standby,
            _ if job.stage == Stage::Depend && !may_yet_be_lifted => {
                job.reason.clone().unwrap_or(Reason::Dependencies)
            }
            _ if !matches!(job.stage, Stage::Depend | Stage::Sched) => return None,
            (Err(cause), _) => Reason::Unmodelled { cause: cause.0.clone() },
            _ if self.paused => Reason::Paused,
            _ if ripens > self.now => Reason::TooSoon { until: ripens },
            (_, Some(cause)) => Reason::Doubt { cause: cause.clone() },
            _ => job.reason.clone().or(blocker.map(|&id| Reason::Behind { job: Some(id) }))?,
        })
    }
}
