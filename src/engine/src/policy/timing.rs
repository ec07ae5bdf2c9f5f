// SPDX-License-Identifier: LGPL-3.0-only

//! When a job exerts pressure, and when a victim may be warned and ended.

use crate::model::time::{Duration, Instant};
use crate::settings::Settings;
use crate::state::{Job, Ranking, Running};

/// A warning that goes out within this long of its decision keeps that decision's deadline.
pub const WARNING_DELAY: Duration = Duration::from_seconds(0.25);
/// The end of a prolog cannot be foreseen, and is taken to be this far off.
pub const PROLOG_RECHECK: Duration = Duration::from_seconds(1.0);
/// A job whose time limit was cut is ended this long before it, or it would time out and not come back.
pub const BEFORE_CUT_LIMIT: Duration = Duration::from_seconds(5.0);

/// When a job will have waited for `kill-after`. A standby or held job never will.
pub fn presses_from(settings: &Settings, job: &Job) -> Instant {
    let since = job.since.filter(|_| !job.is_standby());
    since.map_or(Instant::NEVER, |since| since + settings.kill_after_in(&job.facts.queue))
}

/// The longest that the settings keep a job waiting when it could preempt.
pub fn delay(settings: &Settings, job: &Job) -> Duration {
    match job.is_standby() {
        true => Duration::FOREVER,
        false => {
            settings.kill_after_in(&job.facts.queue) + settings.max_patience_in(&job.facts.queue)
        }
    }
}

#[inline]
pub fn grace(settings: &Settings, victim: &Running) -> Duration {
    victim.grace.min(victim.special_grace.unwrap_or(settings.grace()))
}

/// The least to which a pending job's time limit may be cut. None unless it has asked for that, will
/// be warned, and will be requeued. It keeps its promise, and works for at least as long as its grace.
pub fn least_limit(settings: &Settings, ranking: &Ranking, job: &Job) -> Option<Duration> {
    let wishes = job.facts.wishes;
    let asked = Duration::from_seconds(wishes.min_time?);
    let offered = ranking.special_grace(&job.facts).unwrap_or(settings.grace());
    let grace = Duration::or_forever(wishes.grace).min(offered);
    let least = asked.max(job.facts.promise().length().max(grace * 2.0) + BEFORE_CUT_LIMIT);
    // A job that stops on the shell's signal before it has been warned would count as finished.
    let is_warned_first = grace > Duration::ZERO && wishes.signal_lead <= grace.seconds();
    (job.is_in_backlog() && is_warned_first && job.preemptions < wishes.requeue).then_some(least)
}

/// From when a job can be chosen: its grace may overlap the end of its promise.
#[inline]
pub fn eligible_from(settings: &Settings, job: &Running) -> Instant {
    if job.is_in_prolog { Instant::NEVER } else { job.promise_ends() - grace(settings, job) }
}

/// When a victim that is warned now may be ended.
pub fn deadline(settings: &Settings, victim: &Running, now: Instant) -> Instant {
    (now + grace(settings, victim)).max(victim.promise_ends())
}

/// A standby job that would outstay a job due within this long is not worth starting: it would be
/// ended almost at once, and delay that job by its grace.
pub fn imminent(settings: &Settings) -> Duration {
    Duration::from_seconds(settings.kill_after + settings.longest_grace()) * 10.0
}

/// When a job's time limit ends, if that is by `horizon` and not so long past that it is stuck.
pub fn awaited_until(
    settings: &Settings,
    job: &Running,
    now: Instant,
    horizon: Instant,
) -> Instant {
    let counts = job.expires > now - settings.plan_timeout() && job.expires <= horizon;
    if counts { job.expires } else { Instant::NEVER }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::JobFacts;
    use crate::model::job_id::JobId;
    use crate::state::fixtures::*;

    #[test]
    fn a_grace_may_overlap_a_promise_and_never_shortens_it() {
        let settings = Settings { grace: 30.0, ..Settings::default() };
        let mut cluster = cluster(1);
        run(&mut cluster, JobFacts { class: 100.0, ..normal(1, 1) }, 0..1);
        let job = cluster.jobs.running(JobId(1)).unwrap();
        assert_eq!(eligible_from(&settings, job), at(70.0));
        let deadlines = [60.0, 90.0].map(|now| deadline(&settings, job, at(now)));
        assert_eq!(deadlines, [at(100.0), at(120.0)]);
    }

    #[test]
    fn only_a_normal_job_that_is_not_held_comes_to_press() {
        let mut cluster = cluster(1);
        submit(&mut cluster, normal(1, 1), 16);
        submit(&mut cluster, standby(2, 1), 16);
        submit(&mut cluster, normal(3, 1), 0);
        let from = |id| presses_from(&Settings::default(), &cluster.jobs[JobId(id)]);
        assert_eq!([1, 2, 3].map(from), [at(30.0), Instant::NEVER, Instant::NEVER]);
    }
}
