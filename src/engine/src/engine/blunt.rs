//! The `overkill` and `onekill` handlers, which go by queue and do not ask what would fit.

use super::Engine;
use super::jobs::Job;
use super::pass::Pass;
use super::plan::Step;
use crate::cost;
use crate::model::job_id::JobId;
use crate::record::Outcome;
use crate::settings::Handler;
use std::collections::BTreeMap;
use std::sync::Arc;

/// When each queue's next period begins.
pub(super) type Periods = BTreeMap<Arc<str>, f64>;

/// A queue whose period begins, and the job that presses on it.
pub(super) struct Strike {
    queue: Arc<str>,
    waiter: JobId,
    class: f64,
    /// Empty until they have been listed.
    victims: Vec<JobId>,
}

impl Engine {
    pub(super) fn find_strikes(&mut self, pass: &mut Pass) {
        // For each queue under pressure, the first job of the greatest class.
        let mut pressing: BTreeMap<Arc<str>, (JobId, f64)> = BTreeMap::new();
        for &(_, id) in &self.waiting.contenders {
            // No later job can change the answer, and these handlers let long queues build up.
            let settled = pressing.values().filter(|best| best.1.is_infinite()).count();
            if settled == self.waiting.queues.len() && pass.kept.len() == self.plans.len() {
                break;
            }
            self.work.set(self.work.get() + 4);
            let (facts, ripens) = (&self.jobs[&id].facts, self.ripens(id));
            if self.survey.stopped_queues.contains(&facts.queue) {
                continue;
            }
            if ripens > self.now {
                self.pace.wake_by(ripens);
            } else if self.pace.queues.binary_search(&facts.queue).is_err() {
                // It came after the survey.
                self.pace.touch();
            } else {
                let best = pressing.entry(facts.queue.clone()).or_insert((id, facts.class));
                if facts.class > best.1 {
                    *best = (id, facts.class);
                }
            }
            if let Some(plan) = self.plans.get(&id) {
                pass.kept.insert(id);
                match plan.step {
                    Step::Warned { deadline } if deadline > self.now => self.pace.wake_by(deadline),
                    Step::Warned { .. } | Step::Chosen => pass.ready.push(id),
                    Step::Waiting | Step::Rehearsed => {}
                }
            }
        }
        self.periods.retain(|_, begins| *begins > self.now);
        for (queue, (waiter, class)) in pressing {
            if let Some(&begins) = self.periods.get(&queue) {
                self.pace.wake_by(begins);
            } else if !self.plans.get(&waiter).is_some_and(|plan| plan.is_pending()) {
                pass.strikes.push_back(Strike { queue, waiter, class, victims: Vec::new() });
            }
        }
    }

    pub(super) fn continue_strike(&mut self, pass: &mut Pass, strike: Strike) {
        let Strike { queue, waiter, class, victims } = strike;
        let presses =
            |job: &Job| job.is_in_line() && (&job.facts.queue, job.facts.class) == (&queue, class);
        if !self.jobs.get(&waiter).is_some_and(presses) {
            return self.pace.touch();
        }
        if victims.is_empty() {
            let victims = self.victims_in(&queue, class);
            if !victims.is_empty() {
                pass.strikes.push_front(Strike { queue, waiter, class, victims });
            }
            return;
        }
        self.close_plan(waiter, Outcome::TimedOut);
        self.open_plan(waiter, victims, Vec::new());
        pass.kept.insert(waiter);
        pass.ready.push(waiter);
        let next = self.now + self.settings.kill_repeat;
        self.periods.insert(queue, next);
        self.pace.wake_by(next);
    }

    /// The cheapest, if not all may be ended.
    fn victims_in(&mut self, queue: &Arc<str>, class: f64) -> Vec<JobId> {
        let mut eligible = Vec::new();
        self.work.set(self.work.get() + 4 * self.tenants.len());
        for (&id, tenant) in &self.tenants {
            let frees = tenant.earmark.is_none() && !tenant.shares.is_empty();
            if frees && tenant.class < class && tenant.queue == *queue {
                match tenant.eligible_from(self.settings.grace) {
                    from if from > self.now => self.pace.wake_by(from),
                    _ => eligible.push((cost::of_work(tenant.rate, self.now - tenant.saved), id)),
                }
            }
        }
        let wanted = if self.settings.handler == Handler::Onekill { 1 } else { eligible.len() };
        let allowance = self.kill_allowance();
        if allowance == 0 && !eligible.is_empty() {
            self.kill_cap_eases();
        }
        let count = wanted.min(allowance);
        if count < eligible.len() {
            eligible.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        }
        eligible.iter().take(count).map(|job| job.1).collect()
    }
}
