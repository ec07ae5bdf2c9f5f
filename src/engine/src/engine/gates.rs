//! Gates: dependencies of our own, which keep a freed allowance for the job it was freed for.
//!
//! Accounting gives a freed allowance to its held jobs in order of submission, so the others are
//! gated. It may let go of a gated job meanwhile; the gate then stays until the limits have room.

use super::Engine;
use super::jobs::{Association, Stage};
use super::limits::plus;
use crate::action::Action;
use crate::model::accounting::{Accounting, Usage};
use crate::model::job_id::JobId;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Starts the label of every gate. A label can be used only once on a job, so a time follows.
pub const GATE_PREFIX: &str = "killbot-limit-";

const POKE_PERIOD: f64 = 0.05;

impl Engine {
    /// Gates the rivals of each plan, and opens the gates that have done their work. Returns
    /// whether any job is newly gated.
    pub(super) fn tend_gates(&mut self) -> bool {
        if self.limits.unsettled.is_none() {
            return false;
        }
        self.limits.gates_due = self.now + self.settings.kill_repeat;
        let Some(accounting) = self.limits.accounting.take() else {
            self.open_all_gates();
            return false;
        };
        let mut newly_gated = false;
        for ((user, bank), waiter) in self.limits.reserved.clone() {
            self.open_gate(waiter);
            let held = accounting.association(user, &bank).into_iter().flat_map(|a| a.held());
            for (job, _) in held.filter(|_| !self.settings.dry_run) {
                let depends = self.jobs.get(&job).is_some_and(|job| job.stage == Stage::Depend);
                if depends && job != waiter && !self.limits.is_gated(job) {
                    let label = format!("{GATE_PREFIX}{:.0}", self.now * 1000.0);
                    self.limits.gates.insert(job, label.clone());
                    self.actions.push_back(Action::Gate { job, label });
                    newly_gated = true;
                }
            }
        }
        self.open_gates_with_room(&accounting);
        newly_gated
    }

    fn open_gates_with_room(&mut self, accounting: &Accounting) {
        // Jobs that accounting has let through and does not yet count, by association.
        let mut admitted: BTreeMap<Association, Vec<JobId>> = BTreeMap::new();
        let mut gated: Vec<JobId> = self.limits.gates.keys().copied().collect();
        gated.sort_unstable_by_key(|id| (self.jobs[id].facts.is_standby(), *id));
        admitted.extend(gated.iter().map(|id| (self.jobs[id].association(), Vec::new())));
        for &(_, id) in self.waiting.contenders.iter().chain(&self.waiting.backlog) {
            if let Some(jobs) = admitted.get_mut(&self.jobs[&id].association()) {
                jobs.push(id);
            }
        }
        let mut added: BTreeMap<(Association, Arc<str>), Usage> = BTreeMap::new();
        for id in gated {
            let (facts, association) = (self.jobs[&id].facts.clone(), self.jobs[&id].association());
            if self.limits.reserved.contains_key(&association) {
                continue;
            }
            if !self.limits.is_settled(&association) {
                self.limits.gates_due = 0.0;
                continue;
            }
            let account = accounting.association(facts.user, &facts.bank);
            if let Some(account) = account.filter(|account| !account.holds(id)) {
                let jobs = admitted.entry(association.clone()).or_default();
                let others =
                    *added.entry((association.clone(), facts.queue.clone())).or_insert_with(|| {
                        jobs.iter()
                            .map(|&job| self.charge_against(job, &facts))
                            .fold(Usage::default(), plus)
                    });
                let with_it = plus(others, self.charge_against(id, &facts));
                if accounting.excess(account, &facts.queue, with_it) != Usage::default() {
                    continue;
                }
                jobs.push(id);
                added.retain(|key, _| key.0 != association);
            }
            self.open_gate(id);
        }
    }

    fn open_gate(&mut self, job: JobId) {
        if let Some(label) = self.limits.gates.swap_remove(&job) {
            self.actions.push_back(Action::Ungate { job, label });
        }
    }

    pub(super) fn open_all_gates(&mut self) {
        let gates = self.limits.gates.drain(..);
        self.actions.extend(gates.map(|(job, label)| Action::Ungate { job, label }));
    }

    /// Takes over a gate that an instance left in place when it went down.
    pub(super) fn adopt_gate(&mut self, job: JobId, label: String) {
        if self.jobs[&job].stage == Stage::Depend {
            self.limits.gates.insert(job, label);
            self.limits.gates_due = 0.0;
        }
    }

    /// Under a running-jobs limit accounting lets go of one held job each time it looks, so it
    /// must look once for each gated job. Returns when to poke again, if soon.
    pub(super) fn poke_accounting(&mut self, pokes: u32) -> Option<f64> {
        self.actions.push_back(Action::PokeAccounting);
        (pokes as usize <= self.limits.gates.len()).then_some(self.now + POKE_PERIOD)
    }
}
