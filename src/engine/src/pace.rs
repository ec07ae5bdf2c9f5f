// SPDX-License-Identifier: LGPL-3.0-only

//! When to survey the instance and make a pass.

use crate::action::Action;
use crate::model::time::{Duration, Instant};
use crate::planner::Instance;
use std::collections::VecDeque;

/// An unanswered survey is given up after this long.
const SURVEY_TIMEOUT: Duration = Duration::from_seconds(30.0);
/// Nothing is ended on the strength of a survey older than this.
const SURVEY_SHELF_LIFE: Duration = Duration::from_seconds(10.0);
/// How often to look for a change that no event reports, such as a queue being started.
const WATCH_PERIOD: Duration = Duration::from_seconds(2.0);
/// The rest after a pass doubles while passes plan nothing.
const SHORTEST_REST: Duration = Duration::from_seconds(0.02);
const LONGEST_REST: Duration = Duration::from_seconds(1.0);
/// While jobs are held it is shorter, for they wait on the next pass.
const LONGEST_BUSY_REST: Duration = Duration::from_seconds(0.1);
/// A job that has room starts within this long, and needs no pass.
const START_TAKES: Duration = Duration::from_seconds(0.1);
/// Further rest for each node or job examined: about fifty times what examining it takes.
const REST_PER_ITEM: Duration = Duration::from_seconds(1e-6);
/// After a pass that leaves no plan, other jobs' coming and going brings on no new one for this
/// long for each item examined. A job that cannot be served would otherwise have a large cluster
/// searched every second.
const CALM_PER_ITEM: Duration = Duration::from_seconds(300e-6);
/// The first so many items count for nothing.
const CHEAP_PASS: usize = 12_000;
const LONGEST_CALM: Duration = Duration::from_seconds(10.0);

/// What is under way, and needs passes even if no job presses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    None,
    /// Parked standby jobs.
    Backlog,
    /// Or holds of normal jobs.
    Plans,
}

/// What has happened since the last pass began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    None,
    /// Jobs that it did not have to serve have come or gone.
    Traffic,
    Important,
}

#[derive(Debug)]
pub struct Pace {
    news: News,
    passed_at: Instant,
    calm_until: Instant,
    /// When the passing of time alone may change the last pass's conclusions.
    wake_at: Instant,
    rest: Duration,
    rested_at: Instant,
    /// When the last answered survey was asked for: its answer may be as old as that.
    surveyed_at: Instant,
    /// When the survey under way was asked for. Its ticket is the last.
    asked_at: Option<Instant>,
    tickets: u64,
    /// Why the last survey failed.
    doubt: Option<String>,
    doubt_since: Instant,
    log: VecDeque<String>,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            news: News::Important,
            passed_at: Instant::EPOCH,
            calm_until: Instant::EPOCH,
            wake_at: Instant::NEVER,
            rest: SHORTEST_REST,
            rested_at: Instant::EPOCH,
            surveyed_at: Instant::EPOCH,
            asked_at: None,
            tickets: 0,
            doubt: None,
            doubt_since: Instant::EPOCH,
            log: VecDeque::new(),
        }
    }
}

impl Pace {
    pub fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }

    /// A pass is due after the usual rest.
    pub fn touch(&mut self) {
        self.news = News::Important;
    }

    /// A job has changed its state or place. That is important if the last pass saw it wait.
    pub fn note_move(&mut self, normal_since: Option<Instant>) {
        let was_seen = normal_since.is_some_and(|since| since <= self.passed_at);
        self.news = self.news.max(if was_seen { News::Important } else { News::Traffic });
    }

    /// A pass is due at once.
    pub fn hurry(&mut self) {
        (self.news, self.rested_at) = (News::Important, Instant::EPOCH);
    }

    pub fn wake_by(&mut self, time: Instant) {
        self.wake_at.bring_forward(time);
    }

    /// Queues something that an operator should read about the surveys.
    pub fn log(&mut self, text: String) {
        self.log.push_back(text);
    }

    pub fn has_work(&self) -> bool {
        !self.log.is_empty()
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.log.pop_front().map(Action::Log)
    }

    /// When passes are first of use.
    pub fn attention_from(&self, instance: &Instance, activity: Activity) -> Instant {
        let first = instance.cluster.jobs.pending().first_wait().filter(|_| !instance.paused);
        match (activity, first) {
            (Activity::None, None) => Instant::NEVER,
            (Activity::None, Some(since)) => since + self.notice_after(instance),
            _ => Instant::EPOCH,
        }
    }

    /// How long a job waits before a pass is made for it. Under backfill that is less than
    /// `kill-after`, for its reservation must be kept from the start; so must the order of tiers.
    fn notice_after(&self, instance: &Instance) -> Duration {
        let (jobs, scheduler) = (&instance.cluster.jobs, &instance.scheduler);
        let may_backfill =
            || jobs.pending().queues().any(|it| scheduler.backfills(&scheduler.list_of(it)));
        let is_early = instance.may_hold()
            && (jobs.ranking().has_tiers() || (jobs.runs_any_preemptible_job() && may_backfill()));
        let latest = if is_early { START_TAKES } else { Duration::FOREVER };
        instance.settings.all_kill_afters().fold(latest, Duration::min)
    }

    /// When to ask for a survey, or to give one up. `for_limits` is when accounting wants one.
    pub fn survey_due(
        &self,
        instance: &Instance,
        activity: Activity,
        for_limits: Instant,
    ) -> Instant {
        if let Some(asked_at) = self.asked_at {
            return asked_at + SURVEY_TIMEOUT;
        }
        let attention_from = self.attention_from(instance, activity);
        if attention_from == Instant::NEVER {
            return for_limits.max(self.rested_at);
        }
        let survey = instance.cluster.survey();
        let is_watching = !(survey.stopped_queues.is_empty()
            && survey.unusable.is_empty()
            && survey.housekeeping.is_empty());
        let period = instance.settings.kill_repeat().min(if is_watching {
            WATCH_PERIOD
        } else {
            Duration::FOREVER
        });
        // No calm puts off the first look at a job, or the look when it has waited for `kill-after`.
        let first_after = |wait: Duration| {
            let since = instance.cluster.jobs.pending().first_wait_from(self.passed_at - wait);
            since.map_or(Instant::NEVER, |since| since + wait)
        };
        let for_news = match self.news {
            News::None => Instant::NEVER,
            News::Traffic if activity < Activity::Plans => {
                let waits =
                    instance.settings.all_kill_afters().chain([self.notice_after(instance)]);
                waits.map(first_after).fold(self.calm_until, Instant::min)
            }
            _ => Instant::EPOCH,
        };
        let next = for_news.min(self.wake_at).min(self.surveyed_at + period);
        // A rest may put off a change that time brings, but never by more than the shortest.
        let rested = match self.doubt {
            None if activity == Activity::Plans => self.rested_at.min(self.wake_at + SHORTEST_REST),
            _ => self.rested_at,
        };
        next.max(attention_from).min(for_limits).max(rested)
    }

    /// Gives up the survey under way. Returns false if there is none.
    pub fn give_up(&mut self, instance: &Instance, now: Instant) -> bool {
        let cause = || format!("no answer from the instance in {} s", SURVEY_TIMEOUT.seconds());
        self.asked_at.take().map(|_| self.fail(instance, now, cause())).is_some()
    }

    /// Returns the ticket.
    pub fn ask(&mut self, now: Instant) -> u64 {
        (self.asked_at, self.tickets) = (Some(now), self.tickets + 1);
        self.tickets
    }

    /// Returns the answer, unless it is late or an error.
    pub fn receive<T>(
        &mut self,
        instance: &Instance,
        now: Instant,
        ticket: u64,
        answer: Result<T, String>,
    ) -> Option<T> {
        self.surveyed_at = self.asked_at.take_if(|_| ticket == self.tickets)?;
        let answer = answer.map_err(|cause| self.fail(instance, now, cause)).ok()?;
        self.log.extend(self.doubt.take().map(|_| "the instance answers again".into()));
        Some(answer)
    }

    fn fail(&mut self, instance: &Instance, now: Instant, cause: String) {
        if self.doubt.is_none() {
            self.doubt_since = now;
        }
        if self.doubt.as_ref() != Some(&cause) {
            self.log(format!("preempting nothing for now: {cause}"));
        }
        (self.doubt, self.news) = (Some(cause), News::Important);
        self.rested_at = now + WATCH_PERIOD.min(instance.settings.kill_repeat());
    }

    /// When the last pass began.
    pub fn passed_at(&self) -> Instant {
        self.passed_at
    }

    pub fn is_survey_fresh(&self, now: Instant) -> bool {
        now <= self.surveyed_at + SURVEY_SHELF_LIFE
    }

    /// Returns false if a pass would conclude what the last one did.
    pub fn begin_pass(&mut self, now: Instant) -> bool {
        let is_due = self.news != News::None || now >= self.wake_at;
        if is_due {
            (self.news, self.wake_at, self.passed_at) = (News::None, Instant::NEVER, now);
        }
        is_due
    }

    pub fn rest_after_pass(
        &mut self,
        now: Instant,
        items: usize,
        is_fruitful: bool,
        activity: Activity,
    ) {
        let longest = if activity == Activity::None { LONGEST_REST } else { LONGEST_BUSY_REST };
        self.rest = if is_fruitful { SHORTEST_REST } else { (self.rest * 2.0).min(longest) };
        self.rested_at = now + self.rest + REST_PER_ITEM * items as f64;
        let calm = CALM_PER_ITEM * items.saturating_sub(CHEAP_PASS) as f64;
        self.calm_until = now + calm.min(if is_fruitful { Duration::ZERO } else { LONGEST_CALM });
    }

    /// For how long no survey has been answered.
    pub fn in_doubt_for(&self, now: Instant) -> Option<Duration> {
        self.doubt.as_ref().map(|_| now.since(self.doubt_since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planner::fixtures::*;

    #[test]
    fn no_survey_is_due_until_a_job_presses() {
        let (mut instance, pace) = (instance(1), Pace::default());
        instance.settings.kill_after = 30.0;
        assert_eq!(pace.survey_due(&instance, Activity::None, Instant::NEVER), Instant::NEVER);
        submit(&mut instance.cluster, normal(1, 1), 16);
        assert_eq!(pace.survey_due(&instance, Activity::None, Instant::NEVER), at(30.0));
    }

    #[test]
    fn an_answer_that_was_given_up_is_ignored() {
        let (instance, mut pace) = (instance(1), Pace::default());
        let old = pace.ask(at(0.0));
        assert!(pace.give_up(&instance, at(30.0)));
        let new = pace.ask(at(32.0));
        let answers =
            [old, new].map(|ticket| pace.receive(&instance, at(33.0), ticket, Ok(ticket)));
        assert_eq!((answers, pace.doubt()), ([None, Some(new)], None));
    }
}
