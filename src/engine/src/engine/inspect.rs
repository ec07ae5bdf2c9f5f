//! Questions about the engine's state. None of them changes a decision.

use super::Engine;
use super::fit;
use super::jobs::{Job, Stage, Tenant};
use super::plan::{Plan, Step};
use crate::job::{Allocation, History, JobFacts, State};
use crate::model::job_id::JobId;
use crate::model::resources;
use crate::reason::Reason;
use crate::view::{
    Counters, JobSnapshot, Page, PlanStatus, PlanStep, Preemptible, QueueStatus, SOON, Status, Why,
};
use rustc_hash::FxHashMap;

const PLANS_SHOWN: usize = 100;
/// Jobs on a page, and the nodes after which a page of wide jobs ends sooner.
const PAGE: (usize, usize) = (256, 4096);

impl Engine {
    pub fn facts(&self, id: JobId) -> Option<&JobFacts> {
        self.jobs.get(&id).map(|job| &job.facts)
    }

    /// If a running job has been warned or ended: for which job, and whether only warned.
    pub fn doom_of(&self, id: JobId) -> Option<(JobId, bool)> {
        let doom = self.tenants.get(&id)?.doom.as_ref()?;
        Some((doom.warning.waiter, doom.ended.is_none()))
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// The jobs in SCHED, held or not.
    pub fn jobs_in_line(&self) -> impl Iterator<Item = JobId> + '_ {
        self.jobs.values().filter(|job| job.stage == Stage::Sched).map(|job| job.facts.id)
    }

    pub fn is_in_line(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.stage == Stage::Sched)
    }

    /// Whether a pass or a plan is under way, to which each waiting job's priority matters.
    pub fn is_planning(&self) -> bool {
        self.pass.is_some() || !self.plans.is_empty()
    }

    /// The waiting jobs that have plans.
    pub fn planned_jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.plans.keys().copied()
    }

    /// How many running jobs are past their promise, and how many have yet to be.
    pub fn preemptible_counts(&self, now: f64) -> (usize, usize) {
        let preemptible = self.tenants.values().filter(|tenant| tenant.class.is_finite());
        preemptible.fold((0, 0), |(past, ahead), tenant| match tenant.promise_ends() <= now {
            true => (past + 1, ahead),
            false => (past, ahead + 1),
        })
    }

    /// Whether any job that is not standby is waiting for the scheduler.
    pub fn has_waiting_jobs(&self) -> bool {
        !self.waiting.by_wait.is_empty()
    }

    /// Why the last survey failed, if it did.
    pub fn trouble(&self) -> Option<&str> {
        self.pace.doubt.as_deref()
    }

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

    fn plan_status(&self, waiter: JobId, plan: &Plan) -> PlanStatus {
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
                .is_some_and(|other| other.stage == Stage::Sched && other.rank() < job.rank())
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

    /// Running jobs that are or will be preemptible. With a `user`, only that user's.
    pub fn list(&mut self, now: f64, user: Option<u32>, after: Option<JobId>) -> Page<Preemptible> {
        self.advance(now);
        let wanted = |job: &Job| {
            job.stage == Stage::Run
                && job.facts.class.is_finite()
                && user.is_none_or(|user| user == job.facts.user)
        };
        self.page(after, wanted, |job| {
            let tenant = self.tenants.get(&job.facts.id)?;
            Some(Preemptible {
                victim: self.as_victim(job.facts.id)?,
                preemptible_after: tenant.class,
                preemptible_from: tenant.promise_ends(),
                warning: tenant.doom.as_ref().map(|doom| doom.warning),
            })
        })
    }

    /// Every active job, in the form in which another engine can take it up.
    pub fn snapshot(&mut self, now: f64, after: Option<JobId>) -> Page<JobSnapshot> {
        self.advance(now);
        self.page(after, |_| true, |job| self.snapshot_of(job))
    }

    fn snapshot_of(&self, job: &Job) -> Option<JobSnapshot> {
        let (id, priority) = (job.facts.id, job.priority);
        let mut history = History { waiting_since: job.since, ..History::default() };
        let state = match job.stage {
            Stage::New | Stage::Depend => State::Depend,
            Stage::Priority => State::Priority,
            Stage::Sched => State::Sched { priority, expedited: job.expedited },
            Stage::Run => {
                let tenant = self.tenants.get(&id)?;
                (history.running_since, history.checkpoint) =
                    (Some(tenant.since), Some(tenant.saved));
                history.warning = tenant.doom.as_ref().map(|doom| doom.warning);
                State::Run(Allocation {
                    shares: tenant.shares.to_vec(),
                    expires: Some(tenant.expires).filter(|time| time.is_finite()),
                    priority: tenant.priority,
                })
            }
            Stage::Cleanup => {
                let leaver = self.leavers.get(&id);
                history.leaving_since = leaver.map(|leaver| leaver.since);
                let allocation = leaver.map(|leaver| Allocation {
                    shares: leaver.shares.to_vec(),
                    expires: None,
                    priority,
                });
                State::Cleanup { cancelled: false, allocation }
            }
        };
        Some(JobSnapshot { facts: job.facts.clone(), state, history })
    }

    fn page<T>(
        &self,
        after: Option<JobId>,
        wanted: impl Fn(&Job) -> bool,
        row: impl Fn(&Job) -> Option<T>,
    ) -> Page<T> {
        let later = self.jobs.iter().filter(|(id, job)| Some(**id) > after && wanted(job));
        let mut ids: Vec<JobId> = later.map(|(&id, _)| id).collect();
        let remaining = ids.len();
        if remaining > PAGE.0 {
            ids.select_nth_unstable(PAGE.0);
            ids.truncate(PAGE.0);
        }
        ids.sort_unstable();
        let mut nodes = 0;
        ids.retain(|id| {
            let has_room = nodes < PAGE.1;
            nodes += self.tenants.get(id).map_or(0, |tenant| tenant.shares.len());
            has_room
        });
        Page {
            time: self.now,
            jobs: ids.iter().filter_map(|id| row(&self.jobs[id])).collect(),
            next: ids.last().copied().filter(|_| ids.len() < remaining),
        }
    }

    /// For tests and benchmarks: the search's problem for a waiting job, as a pass would pose it.
    pub fn problem_for(&mut self, now: f64, id: JobId) -> Option<crate::search::Problem> {
        self.advance(now);
        let waiter = self.waiter(id)?;
        let scope = self.scope_of(&waiter);
        let room = self.room(&waiter);
        let mut problem = self.victim_problem(room, &waiter, scope.as_ref(), self.tenants.iter());
        crate::cost::apply(self.settings.order, &mut problem);
        Some(problem)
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
