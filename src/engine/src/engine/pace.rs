//! When to survey the instance and make a pass.

use super::Engine;
use crate::action::Action;
use crate::survey::{LimitSurvey, Query, Survey};
use std::sync::Arc;

/// An unanswered survey is given up after this long.
const SURVEY_TIMEOUT: f64 = 30.0;
/// How often to look for a change that no event reports, such as a queue being started.
const WATCH_PERIOD: f64 = 2.0;
/// The rest after a pass doubles while passes plan nothing.
const SHORTEST_REST: f64 = 0.02;
const LONGEST_REST: f64 = 1.0;
/// Further rest for each node or job examined: about fifty times what examining it takes.
const REST_PER_ITEM: f64 = 1e-6;
/// After a pass that leaves no plan, other jobs' coming and going brings on no new one for this
/// long for each item examined. A job that cannot be served would otherwise have a large cluster
/// searched every second.
const CALM_PER_ITEM: f64 = 300e-6;
const LONGEST_CALM: f64 = 10.0;

/// What has happened since the last pass began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum News {
    None,
    /// Jobs that it did not have to serve have come or gone.
    Traffic,
    Important,
}

#[derive(Debug)]
pub(super) struct Pace {
    pub news: News,
    pub passed_at: f64,
    calm_until: f64,
    /// When the passing of time alone may change the last pass's conclusions.
    wake_at: f64,
    /// When a plan next times out or needs a push.
    pub tend_at: f64,
    rest: f64,
    rested_at: f64,
    /// When the last answered survey was asked for: its answer may be as old as that.
    pub surveyed_at: f64,
    /// The ticket of the survey under way, and when it was asked for.
    asked: Option<(u64, f64)>,
    tickets: u64,
    /// The queues that the last survey asked about, sorted.
    pub queues: Vec<Arc<str>>,
    /// Why the last survey failed.
    pub doubt: Option<String>,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            news: News::Important,
            passed_at: 0.0,
            calm_until: 0.0,
            wake_at: f64::INFINITY,
            tend_at: f64::INFINITY,
            rest: SHORTEST_REST,
            rested_at: 0.0,
            surveyed_at: 0.0,
            asked: None,
            tickets: 0,
            queues: Vec::new(),
            doubt: None,
        }
    }
}

impl Pace {
    /// A pass is due after the usual rest.
    pub fn touch(&mut self) {
        self.news = News::Important;
    }

    pub fn note_traffic(&mut self) {
        self.news = self.news.max(News::Traffic);
    }

    /// A pass is due at once.
    pub fn hurry(&mut self) {
        (self.news, self.rested_at) = (News::Important, 0.0);
    }

    pub fn wake_by(&mut self, time: f64) {
        self.wake_at = self.wake_at.min(time);
    }

    pub fn tend_by(&mut self, time: f64) {
        self.tend_at = self.tend_at.min(time);
    }

    pub fn rest_after_pass(&mut self, now: f64, items: usize, fruitful: bool) {
        self.rest = if fruitful { SHORTEST_REST } else { (self.rest * 2.0).min(LONGEST_REST) };
        self.rested_at = now + self.rest + items as f64 * REST_PER_ITEM;
        self.calm_until =
            if fruitful { now } else { now + (items as f64 * CALM_PER_ITEM).min(LONGEST_CALM) };
    }
}

impl Engine {
    /// Takes the answer to [`Action::Survey`], or why there is none. Late answers are ignored.
    pub fn handle_survey(
        &mut self,
        now: f64,
        ticket: u64,
        answer: Result<(Survey, LimitSurvey), String>,
    ) {
        self.advance(now);
        let Some((_, asked_at)) = self.pace.asked.take_if(|asked| asked.0 == ticket) else {
            return;
        };
        self.pace.surveyed_at = asked_at;
        let (survey, limits) = match answer {
            Ok(answer) => answer,
            Err(cause) => return self.doubt(cause),
        };
        if self.pace.doubt.take().is_some() {
            self.actions.push_back(Action::Log("the instance answers again".into()));
        }
        let changed =
            survey != self.survey || limits.accounting.is_some() || self.pace.news != News::None;
        self.cluster.set_unusable(&survey.unusable);
        self.survey = survey;
        self.take_limit_survey(limits);
        if (changed || self.now >= self.pace.wake_at) && self.unread.is_empty() {
            (self.pace.news, self.pace.wake_at) = (News::None, f64::INFINITY);
            self.pace.passed_at = self.now;
            self.begin_pass();
        }
    }

    fn doubt(&mut self, cause: String) {
        if self.pace.doubt.as_ref() != Some(&cause) {
            self.actions.push_back(Action::Log(format!("preempting nothing for now: {cause}")));
        }
        self.pace.doubt = Some(cause);
        self.pace.touch();
        self.pace.rested_at = self.now + WATCH_PERIOD.min(self.settings.kill_repeat);
    }

    /// Infinite while there is nothing to plan for.
    pub(super) fn survey_due(&self) -> f64 {
        let pace = &self.pace;
        if let Some((_, asked_at)) = pace.asked {
            return asked_at + SURVEY_TIMEOUT;
        }
        if !self.unread.is_empty() {
            return f64::INFINITY;
        }
        let pressure_from = match self.waiting.earliest() {
            _ if !self.plans.is_empty() || !self.orphans.is_empty() => 0.0,
            Some(since) if !self.paused => since + self.settings.kill_after,
            _ => f64::INFINITY,
        };
        let survey = &self.survey;
        let watching = !survey.stopped_queues.is_empty()
            || !survey.unusable.is_empty()
            || !survey.housekeeping.is_empty();
        let period = self.settings.kill_repeat.min(if watching { WATCH_PERIOD } else { f64::MAX });
        let for_news = match pace.news {
            News::None => f64::INFINITY,
            News::Traffic if self.plans.is_empty() => {
                let kill_after = self.settings.kill_after;
                let unripe = self.waiting.earliest_from(pace.passed_at - kill_after);
                unripe.map_or(pace.calm_until, |since| pace.calm_until.min(since + kill_after))
            }
            _ => 0.0,
        };
        let next = for_news.min(pace.wake_at).min(pace.surveyed_at + period);
        // A rest may put off a change that time brings, but never by more than the shortest.
        let rested = match pace.doubt {
            None if !self.plans.is_empty() => pace.rested_at.min(pace.wake_at + SHORTEST_REST),
            _ => pace.rested_at,
        };
        next.max(pressure_from).min(self.limit_survey_due()).max(rested)
    }

    pub(super) fn next_survey(&mut self) -> Option<Action> {
        if self.now < self.survey_due() {
            return None;
        }
        if self.pace.asked.take().is_some() {
            self.doubt(format!("no answer from the instance in {SURVEY_TIMEOUT} s"));
            return self.actions.pop_front();
        }
        let dependents = self.due_dependents();
        let accounting = !dependents.is_empty() || self.limits.has_gates();
        let pressed = self
            .waiting
            .earliest()
            .is_some_and(|since| since + self.settings.kill_after <= self.now);
        if !accounting && !pressed && self.plans.is_empty() && self.orphans.is_empty() {
            // Only checks of limits were due, and none was worth asking about.
            return Some(Action::Yield);
        }
        let mut queues: Vec<_> = self.waiting.queues.keys().cloned().collect();
        queues.extend(dependents.iter().map(|id| self.jobs[id].facts.queue.clone()));
        queues.sort_unstable();
        queues.dedup();
        self.pace.tickets += 1;
        self.pace.asked = Some((self.pace.tickets, self.now));
        self.limits.begin_survey(accounting);
        self.pace.queues.clone_from(&queues);
        Some(Action::Survey(Query { ticket: self.pace.tickets, queues, accounting, dependents }))
    }
}
