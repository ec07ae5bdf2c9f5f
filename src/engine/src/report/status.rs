// SPDX-License-Identifier: LGPL-3.0-only

//! The answer to `status`.

use super::{Sources, shares};
use crate::model::time::Instant;
use crate::policy::timing;
use crate::reason::Reason;
use crate::state::{Running, Stage};
use crate::view::{QueueStatus, SOON, Status};
use rustc_hash::FxHashMap;

const PLANS_SHOWN: usize = 100;

pub fn status(from: Sources, user: Option<u32>) -> Status {
    let Sources { now, instance, .. } = from;
    let (jobs, is_shown) = (&instance.cluster.jobs, |owner| user.is_none_or(|user| user == owner));
    let mut queues: FxHashMap<&str, QueueStatus> = FxHashMap::default();
    for job in jobs.all().filter(|job| job.stage != Stage::Run && is_shown(job.facts.user)) {
        let queue = queues.entry(&job.facts.queue).or_default();
        match from.explanations.reason(job.facts.id).filter(|_| !instance.paused) {
            Some(Reason::KillCap { .. }) => queue.capped.max_kills += 1,
            Some(Reason::UserKillCap { .. }) => queue.capped.max_kills_per_user += 1,
            Some(Reason::GaveUp) => queue.capped.max_plans += 1,
            _ => {}
        }
        match job.since.filter(|_| job.is_pending()) {
            Some(_) if job.is_standby() => queue.standby_waiting += 1,
            Some(since) => {
                queue.waiting += 1;
                queue.pressing += usize::from(timing::presses_from(&instance.settings, job) <= now);
                queue.longest_wait = queue.longest_wait.max(now.since(since).seconds());
            }
            None => {}
        }
    }
    for (_, job) in jobs.all_running().filter(|(_, job)| is_shown(job.user)) {
        tally_running(now, job, queues.entry(&job.queue).or_default());
    }
    let plans = || from.plans.all().filter(|plan| is_shown(jobs[plan.preemptor].facts.user));
    let (held, parked, steered) = if user.is_none() { from.holds.count() } else { (0, 0, 0) };
    Status {
        time: now.seconds(),
        settings: instance.settings.clone(),
        paused: instance.paused,
        trouble: from.doubt.map(String::from),
        own_jobs_only: user.is_some(),
        queues: queues
            .into_iter()
            .map(|(name, queue)| {
                (name.into(), QueueStatus { tier: instance.settings.tier_of(name, None), ..queue })
            })
            .collect(),
        shares: shares::all(jobs),
        plans: plans().take(PLANS_SHOWN).map(|plan| plan.status(instance)).collect(),
        plan_count: plans().count(),
        counters: Some(from.counters()),
        other_plans: user.map(|_| from.plans.all().len() - plans().count()),
        orders: from.plans.orders().jobs().filter(|&id| is_shown(jobs[id].facts.user)).count(),
        protected: jobs
            .all()
            .filter(|it| it.protected_until > now && is_shown(it.facts.user))
            .count(),
        // The host adds what only it knows.
        exempt: Vec::new(),
        exempt_count: 0,
        owed_requeues: Vec::new(),
        owed_requeue_count: 0,
        followers: 0,
        notices: Vec::new(),
        held: held + parked,
        parked,
        withheld_cores: if user.is_none() { from.holds.withheld_cores() } else { 0 },
        steered,
        gated: if user.is_none() { from.gates.count() } else { 0 },
    }
}

fn tally_running(now: Instant, job: &Running, queue: &mut QueueStatus) {
    let holding = match job.promise_ends().since(now).seconds() {
        f64::INFINITY => return,
        ..=0.0 => &mut queue.preemptible_now,
        ..=SOON => &mut queue.preemptible_soon,
        _ => &mut queue.preemptible_later,
    };
    holding.jobs += 1;
    holding.cores += u64::from(job.size.cores);
    holding.gpus += u64::from(job.size.gpus);
}
