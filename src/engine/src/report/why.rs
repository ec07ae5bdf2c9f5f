// SPDX-License-Identifier: LGPL-3.0-only

//! The answer to `why`.

use super::Sources;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::planner::{Preemptor, Returns, View};
use crate::policy::displacement::Reach;
use crate::policy::timing;
use crate::reason::{Hold, HoldCause, Reason};
use crate::state::{Job, Stage};
use crate::view::Why;

pub fn why(from: Sources, id: JobId) -> Why {
    let Sources { instance, plans, .. } = from;
    if let Some(job) = instance.cluster.jobs.running(id) {
        return Why::Running {
            preemptible_from: job.promise_ends().finite_seconds(),
            checkpoint: job.checkpoint().map(Instant::seconds),
            warning: plans.warning_of(id),
        };
    }
    let Some(job) = instance.cluster.jobs.get(id).filter(|job| job.stage != Stage::Cleanup) else {
        return Why::Gone;
    };
    if let Some(plan) =
        plans.get(id).filter(|it| !it.choice.victims.is_empty() || !from.holds.holds(id))
    {
        return Why::Planned { plan: plan.status(instance) };
    }
    if from.holds.holds(id) || from.gates.is_gated(id) {
        return Why::Yields;
    }
    if from.holds.parks(id) {
        return Why::Waits { reason: Reason::Parked, estimate: None };
    }
    let Some(reason) = reason_for(from, job) else { return Why::Queued };
    let estimate =
        matches!(reason, Reason::NoRoom | Reason::OverShare).then(|| estimate(from, job)).flatten();
    Why::Waits { reason, estimate: estimate.map(Instant::seconds) }
}

pub fn hold(from: Sources, id: JobId) -> Option<Hold> {
    let job = from.instance.cluster.jobs.get(id)?;
    if from.gates.is_gated(id) {
        let job = from.plans.for_limits(from.instance).get(&job.association()).copied();
        return Some(Hold { job, cause: HoldCause::Allowance });
    }
    from.holds.why(from.instance, from.now, job)
}

/// When time limits and promises allow room.
fn estimate(Sources { now, instance, plans, .. }: Sources, job: &Job) -> Option<Instant> {
    let view = View { instance, available: &plans.availability(instance, now), now };
    let reach = Reach::by_precedence(job.precedence);
    let preemptor = Preemptor::new(instance, job).ok()?;
    let mut returns = Returns::new(view, &preemptor);
    for (id, job) in view.staying() {
        let displaced = if reach.includes(job) { job.promise_ends() } else { Instant::NEVER };
        returns.add(view, &preemptor, (id, job), job.expires.min(displaced));
    }
    returns.time_to_fit()
}

fn reason_for(from: Sources, job: &Job) -> Option<Reason> {
    let Sources { now, instance, explanations, .. } = from;
    let presses = timing::presses_from(&instance.settings, job);
    let reason = explanations.reason(job.facts.id).cloned();
    let blocker = explanations.blocker(&instance.list_of(job)).filter(|&id| {
        let other = instance.cluster.jobs.get(id);
        other.is_some_and(|other| other.stage == Stage::Sched && other.place() < job.place())
    });
    let jobs = &instance.cluster.jobs;
    let first =
        jobs.pending().normal().iter().map(|place| &jobs[place.job]).take_while(|it| it.expedited);
    let mut standby =
        first.filter(|it| it.is_standby() && job.is_pending() && it.place() < job.place());
    let expedited =
        standby.find(|it| instance.list_of(it) == instance.list_of(job)).map(|it| it.facts.id);
    // Whether it waits on an accounting limit is not asked until something could be done.
    let may_yet_be_lifted = !job.facts.bank.is_empty() && (instance.paused || presses > now);
    Some(match (&job.facts.request, from.doubt) {
        _ if job.stage == Stage::Sched && job.priority == 0 => Reason::Held,
        _ if job.is_standby() => Reason::Standby,
        _ if job.stage == Stage::Depend && !may_yet_be_lifted => {
            reason.unwrap_or(Reason::Dependencies)
        }
        _ if !matches!(job.stage, Stage::Depend | Stage::Sched) => return None,
        (Err(cause), _) => Reason::Unmodelled { cause: cause.0.clone() },
        _ if instance.paused => Reason::Paused,
        _ if presses <= now
            && instance.cluster.survey().stopped_queues.contains(&job.facts.queue) =>
        {
            Reason::QueueStopped
        }
        _ if expedited.is_some()
            && reason.as_ref().is_none_or(|it| matches!(it, Reason::Behind { .. })) =>
        {
            Reason::Expedited { job: expedited }
        }
        _ if presses > now => Reason::TooSoon { until: presses.seconds() },
        (_, Some(cause)) => Reason::Doubt { cause: cause.into() },
        _ => reason.or(blocker.map(|id| Reason::Behind { job: Some(id) }))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planner::fixtures::*;

    #[test]
    fn a_job_is_told_of_an_expedited_standby_job_ahead_of_it() {
        let mut instance = instance(1);
        submit(&mut instance.cluster, normal(1, 1), 16);
        submit(&mut instance.cluster, standby(2, 1), 16);
        instance.cluster.jobs.enter_sched(at(0.0), JobId(2), u32::MAX, true);
        let from = Sources {
            now: at(1.0),
            instance: &instance,
            plans: &Default::default(),
            holds: &Default::default(),
            gates: &Default::default(),
            explanations: &Default::default(),
            audit: &Default::default(),
            doubt: None,
        };
        let reason = Reason::Expedited { job: Some(JobId(2)) };
        assert_eq!(why(from, JobId(1)), Why::Waits { reason, estimate: None });
    }
}
