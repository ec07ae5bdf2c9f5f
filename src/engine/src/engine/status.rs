//! The answer to `status`.

use super::Engine;
use super::jobs::{Job, Stage, Tenant};
use super::plan::{Plan, Step};
use crate::model::job_id::JobId;
use crate::model::resources;
use crate::view::{PlanStatus, PlanStep, QueueStatus, SOON, Status};
use rustc_hash::FxHashMap;

const PLANS_SHOWN: usize = 100;

impl Engine {
    /// With a `user`, only that user's jobs are counted.
    pub fn status(&self, now: f64, user: Option<u32>) -> Status {
        let shown = |job: &&Job| user.is_none_or(|user| user == job.facts.user);
        let mut queues: FxHashMap<&str, QueueStatus> = FxHashMap::default();
        for job in self.jobs.values().filter(|job| job.stage != Stage::Run).filter(shown) {
            self.tally_waiting(now, job, queues.entry(&job.facts.queue).or_default());
        }
        for tenant in self.tenants.values().filter(|job| user.is_none_or(|user| user == job.user)) {
            tally_running(now, tenant, queues.entry(&tenant.queue).or_default());
        }
        let plans = || self.plans.iter().filter(|(id, _)| shown(&&self.jobs[*id]));
        let (lifted, held) = if user.is_none() { self.claims.count() } else { (0, 0) };
        Status {
            time: now,
            settings: self.settings.clone(),
            paused: self.paused,
            trouble: self.pace.doubt.clone(),
            own_jobs_only: user.is_some(),
            queues: queues.into_iter().map(|(name, queue)| (name.into(), queue)).collect(),
            plans: plans()
                .take(PLANS_SHOWN)
                .map(|(&id, plan)| self.plan_status(id, plan))
                .collect(),
            plan_count: plans().count(),
            counters: Some(self.counters),
            lifted,
            held,
            gated: if user.is_none() { self.limits.gate_count() } else { 0 },
        }
    }

    fn tally_waiting(&self, now: f64, job: &Job, queue: &mut QueueStatus) {
        match (job.stage, job.since) {
            (Stage::Sched, Some(_)) if job.facts.is_standby() => queue.standby_waiting += 1,
            (Stage::Sched, Some(since)) => {
                queue.waiting += 1;
                queue.pressing += usize::from(since + self.settings.kill_after <= now);
                queue.longest_wait = queue.longest_wait.max(now - since);
            }
            _ => {}
        }
    }

    pub(super) fn plan_status(&self, waiter: JobId, plan: &Plan) -> PlanStatus {
        let awaited = plan.awaited.iter().filter_map(|job| self.tenants.get(job));
        let step = match (plan.step, awaited.map(|tenant| tenant.expires).reduce(f64::max)) {
            (_, Some(until)) if until.is_finite() => PlanStep::Patient { until },
            (Step::Chosen, _) => PlanStep::Chosen,
            (Step::Warned { deadline }, _) => PlanStep::Warned { deadline },
            (Step::Waiting, _) => PlanStep::Freeing,
            (Step::Rehearsed, _) => PlanStep::DryRun,
        };
        let (decided, victims, times_out) = (plan.decided, plan.victims.len(), plan.times_out);
        PlanStatus { waiter, decided, victims, step, times_out }
    }
}

fn tally_running(now: f64, tenant: &Tenant, queue: &mut QueueStatus) {
    let holding = match tenant.promise_ends() - now {
        f64::INFINITY => return,
        ..=0.0 => &mut queue.preemptible_now,
        ..=SOON => &mut queue.preemptible_soon,
        _ => &mut queue.preemptible_later,
    };
    let held = resources::total(&tenant.shares);
    holding.jobs += 1;
    holding.cores += u64::from(held.cores);
    holding.gpus += u64::from(held.gpus);
}
