// SPDX-License-Identifier: LGPL-3.0-only

//! The `overkill` and `onekill` handlers, which go by queue and do not ask what would fit.

use super::slices::Reader;
use super::{Change, Choice, Instance, Next, Proposal, Proposals, Snapshot};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::policy::{cost, timing};
use crate::record::Outcome;
use crate::settings::Handler;
use crate::state::{Job, JobSet};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

struct ByQueue {
    snapshot: Snapshot,
    proposals: Proposals,
    wake_at: Instant,
}

pub async fn run(
    reader: Rc<Reader<Instance>>,
    snapshot: Snapshot,
    surveyed: &[Arc<str>],
) -> Proposals {
    let mut pass = ByQueue { snapshot, proposals: Proposals::default(), wake_at: Instant::NEVER };
    reader.read(|instance| pass.see_plans_through(instance));
    let (pressing, examined) = reader.read(|instance| pass.pressing(instance, surveyed));
    reader.spend(4 * examined).await;
    for (queue, job) in pressing {
        let standing = pass.snapshot.plans.get(&job.facts.id);
        if let Some(&begins) = pass.snapshot.periods.get(&queue) {
            pass.wake_at.bring_forward(begins);
        } else if standing.is_none_or(|plan| plan.is_done) {
            reader
                .spend_in_new_slice(4 * reader.read(|it| it.cluster.jobs.all_running().len()))
                .await;
            reader.read(|instance| pass.begin_period(instance, &job));
        }
    }
    Proposals { wake_at: Some(pass.wake_at), work: reader.work(), ..pass.proposals }
}

impl ByQueue {
    fn propose(&mut self, job: &Job, change: Change) {
        self.proposals.changes.push(Proposal { job: job.facts.id, revision: job.revision, change });
    }

    fn see_plans_through(&mut self, instance: &Instance) {
        for (id, plan) in self.snapshot.plans.clone() {
            let Some(job) = instance.cluster.jobs.get(id) else { continue };
            let is_stopped = instance.cluster.survey().stopped_queues.contains(&job.facts.queue);
            let running = instance.cluster.jobs.running_among(&plan.choice.victims).count();
            self.snapshot.allowance.spend(job.facts.user, running);
            match self.snapshot.next_for(instance, id, &plan.choice.victims) {
                _ if is_stopped || !job.is_pending() => {
                    self.propose(job, Change::Close(Outcome::Overtaken))
                }
                _ if plan.is_done => {}
                Next::WaitUntil(deadline) => self.wake_at.bring_forward(deadline),
                Next::Warn(_) => self.propose(job, Change::Warn),
                Next::End | Next::Nothing => self.propose(job, Change::End),
            }
        }
    }

    /// For each queue under pressure, the first job of the highest rank; and the jobs examined.
    fn pressing(
        &mut self,
        instance: &Instance,
        surveyed: &[Arc<str>],
    ) -> (BTreeMap<Arc<str>, Job>, usize) {
        let (jobs, mut examined) = (&instance.cluster.jobs, 0);
        let mut pressing: BTreeMap<Arc<str>, &Job> = BTreeMap::new();
        for job in jobs.pending().normal().iter().map(|place| &jobs[place.job]) {
            // No later job can change the answer, and these handlers let long queues build up.
            let settled = pressing
                .values()
                .filter(|best| best.facts.class.is_infinite() && !jobs.ranking().has_tiers())
                .count();
            if settled == jobs.pending().queues().len() {
                break;
            }
            examined += 1;
            let (queue, presses) =
                (&job.facts.queue, timing::presses_from(&instance.settings, job));
            if instance.cluster.survey().stopped_queues.contains(queue) {
                continue;
            }
            if presses > self.snapshot.now && !self.snapshot.plans.contains_key(&job.facts.id) {
                self.wake_at.bring_forward(presses);
            } else if surveyed.binary_search(queue).is_err() {
                self.proposals.is_cut_short = true;
            } else {
                let best = pressing.entry(queue.clone()).or_insert(job);
                if job.precedence.outranks(best.precedence) {
                    *best = job;
                }
            }
        }
        (pressing.into_iter().map(|(queue, job)| (queue, job.clone())).collect(), examined)
    }

    fn begin_period(&mut self, instance: &Instance, job: &Job) {
        let victims = self.victims_for(instance, job);
        if victims.is_empty() {
            return;
        }
        self.snapshot.allowance.spend(job.facts.user, victims.len());
        self.propose(job, Change::Explain(None));
        self.wake_at.bring_forward(self.snapshot.now + instance.settings.kill_repeat());
        let next = self.snapshot.next_for(instance, job.facts.id, &victims);
        let is_reprieved = victims.iter().any(|it| self.snapshot.reprieved.contains_key(it));
        self.propose(job, Change::Close(Outcome::TimedOut));
        self.propose(job, Change::Open(Rc::new(Choice { victims, ..Choice::default() })));
        match next {
            Next::End => self.propose(job, Change::End),
            Next::WaitUntil(time) if is_reprieved => self.wake_at.bring_forward(time),
            _ => self.propose(job, Change::Warn),
        }
    }

    /// The cheapest, if not all may be ended.
    fn victims_for(&mut self, instance: &Instance, preemptor: &Job) -> Vec<JobId> {
        let (Snapshot { now, plans, immune, allowance, .. }, facts) =
            (&self.snapshot, &preemptor.facts);
        let taken: JobSet =
            plans.values().flat_map(|plan| &plan.choice.victims).chain(immune).copied().collect();
        let mut eligible = Vec::new();
        for (id, job) in instance.cluster.jobs.all_running() {
            let frees = !taken.contains(&id) && !job.shares.is_empty();
            if frees
                && preemptor.precedence.may_displace(job.precedence)
                && job.queue == facts.queue
            {
                match timing::eligible_from(&instance.settings, job) {
                    from if from > *now => self.wake_at.bring_forward(from),
                    _ => eligible.push((cost::lost_work(job, *now), id)),
                }
            }
        }
        let allowed = allowance.kills_for(facts.user);
        if allowed == 0 && !eligible.is_empty() {
            let (reason, eases) = allowance.refusal(facts.user, 1);
            self.wake_at.bring_forward(eases);
            self.propose(preemptor, Change::Explain(Some(reason)));
        }
        let wanted = if instance.settings.handler == Handler::Onekill { 1 } else { eligible.len() };
        let count = wanted.min(allowed);
        if count < eligible.len() {
            eligible.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        }
        eligible.iter().take(count).map(|job| job.1).collect()
    }
}
