//! A standing plan is checked against the ledger in every pass, and placed again if need be.

use super::Engine;
use super::fit::{self, Waiter};
use super::pass::Pass;
use super::plan::Step;
use crate::cost;
use crate::model::job_id::JobId;
use crate::model::resources::Share;
use crate::record::Outcome;
use crate::search::Fit;

impl Engine {
    /// Brings a standing plan up to date. Returns false if it had to be closed.
    pub(super) fn revise(&mut self, pass: &Pass, waiter: &Waiter) -> bool {
        let id = waiter.facts.id;
        let plan = &mut self.plans[&id];
        let mut placement = std::mem::take(&mut plan.placement);
        self.cluster.subtract(&placement, |node| &mut node.promised);
        let plan = &self.plans[&id];
        let about_to_end = match plan.step {
            Step::Chosen => self.has_turn(pass, waiter),
            Step::Warned { deadline } => deadline <= self.now,
            Step::Waiting | Step::Rehearsed => false,
        };
        let extended = plan
            .awaited
            .iter()
            .filter_map(|job| self.tenants.get(job))
            .any(|tenant| tenant.expires > plan.decided + self.settings.patience);
        // A choice that has had to wait its turn may no longer be the cheapest.
        let outdated = about_to_end && plan.step == Step::Chosen && plan.deferred;
        if extended || outdated {
            self.close_plan(id, Outcome::Overtaken);
            return false;
        }
        if about_to_end || !self.still_open(waiter, &placement) {
            let Some(revised) = self.refit(waiter) else {
                self.close_plan(id, Outcome::Overtaken);
                return false;
            };
            placement = revised;
        }
        self.cluster.add(&placement, |node| &mut node.promised);
        self.plans[&id].placement = placement;
        true
    }

    /// Places the job again with no new victim, sparing those no longer needed.
    fn refit(&mut self, waiter: &Waiter) -> Option<Vec<Share>> {
        let id = waiter.facts.id;
        let plan = &self.plans[&id];
        let open = if plan.is_pending() { plan.victims.clone() } else { Vec::new() };
        open.iter().for_each(|&victim| self.earmark(victim, None));
        let tenants = open.iter().filter_map(|victim| self.tenants.get_key_value(victim));
        let problem = self.populate(self.room(waiter), waiter, tenants, |tenant| {
            Some(cost::of_work(tenant.rate, self.now - tenant.saved) + 1.0)
        });
        // Warned jobs that are still needed stay warned, whoever chose them.
        let mut fit = Fit::without(&problem, 0..problem.candidates.len());
        if !fit.fits() {
            return None;
        }
        fit.prune();
        let needed = fit.victims();
        for victim in fit::ids(&problem, &needed) {
            self.earmark(victim, Some(id));
        }
        let is_spare = |job: &JobId| self.tenants.get(job).is_some_and(|t| t.earmark.is_none());
        if !open.is_empty() {
            let (spared, kept): (Vec<_>, Vec<_>) = open.into_iter().partition(is_spare);
            spared.into_iter().for_each(|job| self.spare(job));
            let plan = &mut self.plans[&id];
            plan.victims = kept;
            if needed.is_empty() {
                plan.step = Step::Waiting;
            }
        }
        Some(fit::placement(&problem, &needed))
    }
}
