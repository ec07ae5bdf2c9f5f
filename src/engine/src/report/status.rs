// SPDX-License-Identifier: LGPL-3.0-only

//! The answer to `status`.

use super::Sources;
use crate::model::time::Instant;
use crate::policy::timing;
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
        match job.since.filter(|_| job.is_pending()) {
            Some(_) if job.facts.is_standby() => queue.standby_waiting += 1,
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
    let (held, parked) = if user.is_none() { from.overrides.count() } else { (0, 0) };
    Status {
        time: now.seconds(),
        settings: instance.settings.clone(),
        paused: instance.paused,
        trouble: from.doubt.map(String::from),
        own_jobs_only: user.is_some(),
        queues: queues.into_iter().map(|(name, queue)| (name.into(), queue)).collect(),
        plans: plans().take(PLANS_SHOWN).map(|plan| plan.status(instance)).collect(),
        plan_count: plans().count(),
        counters: Some(from.audit.add_to(from.plans.counters())),
        lifted: 0,
        held: held + parked,
        parked,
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
