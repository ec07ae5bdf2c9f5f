//! The `overkill` and `onekill` handlers, which go by queue and do not ask what would fit.

use super::Engine;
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

impl Engine {
    pub(super) fn blunt_pass(&mut self, pass: &mut Pass) {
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
                self.strike(pass, queue, waiter, class);
            }
        }
    }

    fn strike(&mut self, pass: &mut Pass, queue: Arc<str>, waiter: JobId, class: f64) {
        let mut eligible = Vec::new();
        self.work.set(self.work.get() + 4 * self.tenants.len());
        for (&id, tenant) in &self.tenants {
            let frees = tenant.earmark.is_none() && !tenant.shares.is_empty();
            if frees && tenant.class < class && self.jobs[&id].facts.queue == queue {
                match tenant.eligible_from(self.settings.grace) {
                    from if from > self.now => self.pace.wake_by(from),
                    _ => eligible.push((cost::of_work(tenant.rate, self.now - tenant.saved), id)),
                }
            }
        }
        if eligible.is_empty() {
            return;
        }
        let wanted = if self.settings.handler == Handler::Onekill { 1 } else { eligible.len() };
        let allowance = self.kill_allowance();
        if allowance == 0 {
            self.kill_cap_eases();
            return;
        }
        eligible.sort_by(|a, b| a.0.total_cmp(&b.0));
        let victims = eligible.iter().take(wanted.min(allowance)).map(|job| job.1).collect();
        self.close_plan(waiter, Outcome::TimedOut);
        self.open_plan(waiter, victims, Vec::new());
        pass.kept.insert(waiter);
        pass.ready.push(waiter);
        let next = self.now + self.settings.kill_repeat;
        self.periods.insert(queue, next);
        self.pace.wake_by(next);
    }
}
