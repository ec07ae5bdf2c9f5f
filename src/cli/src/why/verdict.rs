//! The plugin's verdict on an active job, in words.

use killbot_engine::model::duration;
use killbot_engine::view::{PlanStatus, PlanStep, ShareState, ShareTerms, Why, WhyAnswer};
use killbot_engine::{Eviction, Hold, HoldCause, JobId, Reason};
use killbot_sim::text::amount;

use crate::words::{clock, count, when};

/// What follows the job's id in a sentence. `name` writes another job's id.
pub fn describe(why: &Why, now: f64, name: &dyn Fn(JobId) -> String) -> String {
    match why {
        Why::Waits { reason, estimate } => {
            let outlook = match estimate {
                Some(time) => format!(
                    " The jobs in its way will have ended, or be open to preemption for it, {}.",
                    when(*time, now)
                ),
                None => outlook(reason, now, name),
            };
            format!("waits, and nothing is preempted for it: {reason}.{outlook}")
        }
        Why::Planned { plan } => planned(plan, now),
        Why::Yields => "is held back for now.".into(),
        Why::Queued => "waits for the scheduler, and no job has been chosen to make room.".into(),
        Why::Running { preemptible_from, checkpoint, warning } => {
            let state = match (warning, preemptible_from) {
                (Some(warning), _) => format!(
                    "has been warned: it will be ended {} {}.",
                    when(warning.deadline, now),
                    purpose(&name(warning.waiter))
                ),
                (None, None) => "is running, and is not preemptible.".into(),
                (None, Some(from)) if *from > now => {
                    format!("is running, and becomes preemptible {}.", when(*from, now))
                }
                (None, Some(from)) => {
                    format!("is running, and has been preemptible since {}.", clock(*from))
                }
            };
            match checkpoint {
                Some(time) => format!("{state} It last saved its state at {}.", clock(*time)),
                None => state,
            }
        }
        Why::Gone => "has ended.".into(),
    }
}

/// The sentence that says why a job is held.
pub fn hold(Hold { job, cause }: Hold, now: f64, name: &dyn Fn(JobId) -> String) -> String {
    let other = job.map_or_else(|| "another job".into(), name);
    match cause {
        HoldCause::NoRoom if job.is_none() => "It is let go when there is room for it.".into(),
        HoldCause::NoRoom => {
            format!("It has no room now, and must not get in the way of {other}, which goes first.")
        }
        HoldCause::WouldDelay { from } => {
            let time = from.filter(|&time| time > now).map(|time| format!(" {}", when(time, now)));
            format!("It could delay {other}, which needs those nodes{}.", time.unwrap_or_default())
        }
        HoldCause::Preempted => format!("It could take the room that is being made for {other}."),
        HoldCause::Behind => format!("It waits its turn behind {other}, which is held too."),
        HoldCause::Allowance => {
            format!("It could use up the limit in flux-accounting that is being freed for {other}.")
        }
        HoldCause::Steering => format!("It has no time limit, and waits a moment for {other}."),
    }
}

pub fn purpose(preemptor: &str) -> String {
    format!("to make room for {preemptor}")
}

/// A sentence for each thing that the site or an operator has made of an active job.
pub fn terms(
    WhyAnswer { time: now, why, terms, suspended, no_requeue, .. }: &WhyAnswer,
    user: &dyn Fn(u32) -> String,
) -> Vec<String> {
    let is_safe = matches!(why, Why::Running { preemptible_from: None, warning: None, .. })
        && terms.eviction.is_none();
    let lines = [
        terms.tier.map(|tier| format!("Its tier is {tier}.")),
        terms.share.as_ref().map(|it| share(it, is_safe)),
        terms.protected_until.map(|until| match duration::from_number(until) {
            f64::INFINITY => "An operator has protected it for as long as it runs.".into(),
            until => format!("An operator has protected it until {}.", clock(until)),
        }),
        terms.eviction.as_ref().map(|order| {
            let time = match suspended {
                true => "once preemption is on again".into(),
                false => when(order.deadline, *now),
            };
            format!(
                "It will be preempted {time}, on the order of {}.{}",
                user(order.by),
                reason(order)
            )
        }),
        terms.cut_at.map(|time| {
            format!(
                "Its time limit was cut to fit a gap, so it will be preempted {}.",
                when(time, *now)
            )
        }),
        no_requeue
            .as_ref()
            .filter(|_| !is_safe)
            .map(|cause| format!("If it is preempted it will not be requeued, because {cause}.")),
    ];
    lines.into_iter().flatten().collect()
}

/// An operator's reason, as a further sentence.
pub fn reason(order: &Eviction) -> String {
    order.reason.as_ref().map(|it| format!(" The reason given is: {it}")).unwrap_or_default()
}

fn share(ShareTerms { group, state }: &ShareTerms, is_safe: bool) -> String {
    let risk = if is_safe { "" } else { " A job that is within its own share may take its place." };
    match (group, state) {
        (Some(group), ShareState::Within) => format!("It is within the share of {group}."),
        (Some(group), ShareState::Borrowed) => {
            format!("It runs on borrowed resources, beyond the share of {group}.{risk}")
        }
        (None, ShareState::Borrowed | ShareState::Within) => {
            format!("It runs on borrowed resources, because it has no share.{risk}")
        }
        (Some(group), ShareState::Entitled) => {
            format!(
                "It fits in the share of {group}, so it may take back what others have borrowed."
            )
        }
        (Some(group), ShareState::Over) => format!(
            "It is over the share of {group}, counting the group's running jobs and those ahead of it."
        ),
        (None, _) => "It has no share, so it takes nothing back from borrowers.".into(),
    }
}

/// When the reason will cease to hold, if that is known.
fn outlook(reason: &Reason, now: f64, name: &dyn Fn(JobId) -> String) -> String {
    match *reason {
        Reason::TooSoon { until } => format!(" It will have {}.", when(until, now)),
        Reason::Promised { until } => format!(" Room can be made {}.", when(until, now)),
        Reason::Patient { until, saves } => format!(
            " It waits until they do, {}, which saves {} core-hours of work.",
            when(until, now),
            amount(saves)
        ),
        Reason::KillCap { until: Some(until) } | Reason::UserKillCap { until: Some(until) } => {
            format!(" The cap eases {}.", when(until, now))
        }
        Reason::NotStarting { until } => format!(" It is tried again {}.", when(until, now)),
        Reason::Behind { job: Some(job) } | Reason::Expedited { job: Some(job) } => {
            format!(" That job is {}.", name(job))
        }
        _ => String::new(),
    }
}

fn planned(plan: &PlanStatus, now: f64) -> String {
    let victims = count(plan.victims, "job");
    match plan.step {
        PlanStep::Chosen => {
            format!("waits for jobs ahead of it to start. Then {victims} will be preempted for it.")
        }
        PlanStep::Warned { deadline } => {
            format!("waits out the grace of {victims}, which ends {}.", when(deadline, now))
        }
        PlanStep::Patient { until } => {
            format!("needs nothing preempted: time limits will make room {}.", when(until, now))
        }
        PlanStep::Freeing if plan.victims == 0 => {
            "needs nothing preempted: there is room for it, or soon will be.".into()
        }
        PlanStep::Freeing => format!(
            "waits for the resources of {victims} preempted for it. If it has not started {}, that is given up.",
            when(plan.times_out, now)
        ),
        PlanStep::DryRun => {
            format!("waits. This is a dry run; otherwise {victims} would be preempted for it.")
        }
    }
}
