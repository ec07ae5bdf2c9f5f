// SPDX-License-Identifier: LGPL-3.0-only

//! `minkill`'s pass: serves the pending jobs one by one, by tier and then in the scheduler's order.

use super::admission::Admission;
use super::choice::Selector;
use super::context::Context;
use super::lists::{Blocker, Lists};
use super::plan_builder::PlanBuilder;
use super::releases::Releases;
use super::sequence::Sequence;
use super::served::{Progress, Served};
use super::slices::Reader;
use super::{
    Change, Choice, Instance, Limit, Next, PlanSnapshot, Preemptor, Proposal, Proposals, Snapshot,
    Surveyed, View, expedited,
};
use crate::model::class::ShareStatus;
use crate::model::job_id::JobId;
use crate::model::resources;
use crate::model::time::{Duration, Instant};
use crate::reason::Reason;
use crate::record::Outcome;
use crate::search::Chooser;
use crate::state::{Job, JobSet, Stage};
use std::rc::Rc;
use std::sync::Arc;

/// Of the jobs in stopped queues.
const MOST_EXPLAINED: usize = 256;

struct Walk {
    cx: Context,
    /// Its plans are kept up to date with the proposals.
    snapshot: Snapshot,
    selector: Selector,
    sequence: Sequence,
    lists: Lists,
    seen: JobSet,
    served: Served,
    proposals: Proposals,
}

pub async fn run(
    reader: Rc<Reader<Instance>>,
    snapshot: Snapshot,
    surveyed: Surveyed,
    chooser: Rc<dyn Chooser>,
) -> Proposals {
    let mut handovers: Vec<_> =
        snapshot.plans.iter().filter_map(|(&id, plan)| Some((plan.handover?, id))).collect();
    handovers.sort_unstable();
    // Until its turn, a plan's room is kept clear, and nobody counts on what it has yet to free.
    let placed = |it: &Choice| Choice { placement: it.placement.clone(), ..Choice::default() };
    let choices = handovers.iter().map(|&(_, id)| (id, placed(&snapshot.plans[&id].choice).into()));
    let grace = reader.read(|Instance { cluster, settings, .. }| {
        let warned = snapshot.warnings.keys().filter_map(|&id| cluster.jobs.running(id));
        let usual = Duration::from_seconds(settings.longest_grace());
        warned.filter_map(|job| job.special_grace).fold(usual, Duration::max)
    });
    let mut walk = Walk {
        cx: Context::new(reader, snapshot.now, choices),
        selector: Selector::new(chooser, &snapshot, grace),
        sequence: Sequence::default(),
        lists: Lists::default(),
        seen: JobSet::default(),
        served: Served::default(),
        proposals: Proposals::default(),
        snapshot,
    };
    // 1. A kill is seen through, so jobs for which others have been ended come first.
    let handovers = Vec::from_iter(handovers.into_iter().map(|(_, id)| id));
    for (at, &id) in handovers.iter().enumerate() {
        walk.see_through(id, &handovers[at + 1..], &surveyed).await;
    }
    // 2. Then the normal jobs, as far as the scheduler looks.
    walk.serve_pending_jobs(&surveyed.queues).await;
    // 3. Jobs that a limit holds back have no priority yet, and come after all that have.
    for (id, limit) in surveyed.dependents {
        walk.serve_dependent(id, limit).await;
    }
    // 4. Every job is judged by the claims ahead of it, and standby jobs get what is left.
    walk.finish(&surveyed.queues).await
}

impl Walk {
    /// Rechecks the plan of a job whose victims have been ended. The job takes nodes that are promised
    /// to `later` plans only if it cannot fit without them.
    async fn see_through(&mut self, id: JobId, later: &[JobId], surveyed: &Surveyed) {
        let Some(job) = self.cx.read(|view| view.instance.cluster.jobs.get(id).cloned()) else {
            return;
        };
        let Ok(mut preemptor) = self.cx.preemptor(&job).await else { return };
        let mut plan = self.snapshot.plans[&id].clone();
        let limit =
            surveyed.dependents.iter().find(|it| it.0 == id).filter(|_| job.stage == Stage::Depend);
        match limit.filter(|_| !plan.is_done).map(|it| &it.1) {
            _ if self.is_stopped(&job) => return self.close(&job, Outcome::Left),
            Some(Limit::Beyond(_)) => return self.close(&job, Outcome::Overtaken),
            Some(Limit::Exceeded(excess)) => preemptor.excess = *excess,
            // No more is ended for it until its limits are known.
            _ => plan.is_done |= job.stage == Stage::Depend,
        }
        let mut mended = self.plan_builder().mend(&job, &preemptor, plan.clone()).await;
        if !matches!(mended, Some(Ok(_))) && !later.is_empty() {
            later.iter().for_each(|&other| self.cx.assume(other, None));
            mended = self.plan_builder().mend(&job, &preemptor, plan).await;
        }
        match mended {
            Some(Ok(plan)) if self.expedited_rival(&preemptor, &plan).is_none() => {
                self.note_plan(&job, preemptor, plan, true).await
            }
            _ => self.close(&job, Outcome::Overtaken),
        }
    }

    async fn serve_pending_jobs(&mut self, surveyed: &[Arc<str>]) {
        let mut cursor = None;
        let is_pending = |&id: &JobId| {
            self.cx.read(|view| view.instance.cluster.jobs.get(id).is_some_and(Job::is_pending))
        };
        let mut unseen: JobSet = self.snapshot.plans.keys().copied().filter(is_pending).collect();
        let mut stopped = 0..MOST_EXPLAINED;
        while !(unseen.is_empty() && self.cx.read(|view| self.lists.are_at_full_depth(view))) {
            self.cx.slices().spend(4 + self.sequence.kinds()).await;
            let Some((job, list)) = self.cx.read(|View { instance, .. }| {
                let jobs = &instance.cluster.jobs;
                let job = &jobs[jobs.pending().normal_after(cursor).next()?.job];
                Some((job.clone(), instance.list_of(job)))
            }) else {
                return;
            };
            cursor = Some(job.place());
            unseen.swap_remove(&job.facts.id);
            if surveyed.binary_search(&job.facts.queue).is_err() {
                // Whether it can start is unknown, and so is the fate of those behind it.
                return self.proposals.is_cut_short = true;
            } else if self.is_stopped(&job) {
                self.close(&job, Outcome::Left);
                if stopped.next().is_some() {
                    self.explain(&job, Reason::QueueStopped);
                }
                continue;
            }
            if self.seen.contains(&job.facts.id) {
                continue;
            } else if self.cx.read(|view| self.lists.is_too_deep(view, &list)) {
                self.close(&job, Outcome::Overtaken);
                continue;
            }
            let preemptor = self.cx.preemptor(&job).await;
            if let Err(reason) = self.serve(&job, preemptor.clone()).await {
                self.proposals.patient_jobs +=
                    usize::from(matches!(reason, Reason::Patient { .. }));
                self.explain(&job, reason.clone());
                self.close(&job, Outcome::Overtaken);
                self.lists
                    .block(
                        &self.cx,
                        &self.snapshot,
                        (&job, preemptor.ok().as_ref()),
                        &reason,
                        self.served.bind_peers(),
                    )
                    .await;
            }
            self.seen.insert(job.facts.id);
        }
    }

    async fn serve_dependent(&mut self, id: JobId, limit: Limit) {
        let job = self.cx.read(|view| view.instance.cluster.jobs.get(id).cloned());
        let is_due = !self.proposals.is_cut_short && !self.seen.contains(&id);
        let Some(job) = job.filter(|job| is_due && job.stage == Stage::Depend) else { return };
        let first =
            self.snapshot.limit_plans.get(&job.association()).copied().filter(|&other| other != id);
        let reason = match limit {
            Limit::Unknown => return,
            Limit::Beyond(_) if self.snapshot.plans.get(&id).is_some_and(|plan| plan.is_done) => {
                return;
            }
            Limit::Beyond(reason) => reason,
            Limit::Exceeded(_) if first.is_some() => Some(Reason::Behind { job: first }),
            Limit::Exceeded(excess) => {
                let mut preemptor = self.cx.preemptor(&job).await;
                if let Ok(preemptor) = &mut preemptor {
                    preemptor.excess = excess;
                }
                let Err(reason) = self.serve(&job, preemptor).await else { return };
                Some(reason)
            }
        };
        self.close(&job, Outcome::Overtaken);
        self.propose(&job, Change::Explain(reason));
    }

    /// Keeps a job's plan, makes one, or says why not.
    async fn serve(
        &mut self,
        job: &Job,
        preemptor: Result<Preemptor, Reason>,
    ) -> Result<(), Reason> {
        let (id, preemptor) = (job.facts.id, preemptor?);
        let standing = self.snapshot.plans.get(&id).cloned();
        let is_warned = |plan: &PlanSnapshot| {
            plan.choice.victims.iter().any(|it| self.snapshot.warnings.contains_key(it))
        };
        let warned = standing.clone().filter(is_warned);

        // May it go ahead of the jobs that are blocked? Once its victims are warned it is as good
        // as started, and a reservation that moves does not undo that.
        let (backfills, passage) = self.cx.read(|view| {
            (self.lists.backfills(view, &preemptor.list), self.lists.pass(view, &preemptor))
        });
        let (preemptor, passage) = match (passage, warned) {
            (Ok(passage), None) => (passage.job.clone(), Some(passage)),
            (Ok(passage), Some(plan)) => {
                let is_within = resources::ranks(&plan.choice.placement)
                    .all(|it| passage.job.nodes.contains(it));
                (if is_within { passage.job.clone() } else { preemptor }, Some(passage))
            }
            (Err(Blocker { is_ripening: true, .. }), Some(plan)) => {
                self.note_plan(job, preemptor, plan, false).await;
                return Ok(());
            }
            (Err(_), Some(_)) if backfills => (preemptor, None),
            (Err(Blocker { job, .. }), _) => return Err(Reason::Behind { job: Some(job) }),
        };

        let mended = match standing {
            Some(plan) => self.plan_builder().mend(job, &preemptor, plan).await,
            None => None,
        };
        let plan = match mended {
            Some(plan) => plan,
            None => {
                self.close(job, Outcome::Overtaken);
                self.plan_builder().plan(job, &preemptor).await
            }
        };
        let plan = match plan {
            Err(Reason::NoRoom) if passage.as_ref().is_some_and(|it| it.kept_off.is_some()) => {
                return Err(Reason::Behind { job: passage.and_then(|it| it.kept_off) });
            }
            plan => plan?,
        };
        if let job @ Some(_) = self.expedited_rival(&preemptor, &plan) {
            return Err(Reason::Behind { job });
        }
        if let Some(passage) = passage {
            // If its victims let that job start, it need not keep off, and some may be needless.
            let starts = |view: View| {
                let other = view.instance.cluster.jobs.get(passage.kept_off?)?;
                let other = Preemptor::new(view.instance, other).ok()?;
                Some(view.fits_without(&other, &plan.choice.victims))
            };
            if !plan.is_done && plan.choice.victims.len() > 1 && self.cx.read(starts) == Some(true)
            {
                return Err(Reason::Behind { job: passage.kept_off });
            }
            self.lists.charge(&passage);
            if passage.jumps {
                self.served.note_jump(id);
            }
            // With nothing to end for it, whether it starts is the scheduler's own affair. If that takes
            // long it gets a plan after all, which can time out, or its claim would idle the room for good.
            let timeout = self.cx.read(|view| view.instance.settings.plan_timeout());
            let overdue = job.since.map_or(Instant::NEVER, |since| since + timeout);
            if passage.is_beside
                && !passage.jumps
                && plan.choice.victims.is_empty()
                && job.is_pending()
                && overdue > self.cx.now
            {
                self.cx.wake_by(overdue);
                self.close(job, Outcome::Overtaken);
                self.propose(job, Change::Explain(None));
                self.served
                    .add(&self.cx, &self.snapshot, (job, &preemptor), &plan.choice, Progress::Free)
                    .await;
                return Ok(());
            }
        }
        self.note_plan(job, preemptor, plan, true).await;
        Ok(())
    }

    /// Sets a job's room aside, and proposes its plan with any step that is due. No victim is ended
    /// unless it `may_end`.
    async fn note_plan(
        &mut self,
        job: &Job,
        preemptor: Preemptor,
        plan: PlanSnapshot,
        may_end: bool,
    ) {
        let (id, choice, presses) = (job.facts.id, plan.choice.clone(), self.presses_from(job));
        self.cx.assume(id, Some(choice.clone()));
        self.seen.insert(id);
        self.propose(job, Change::Explain(None));
        if presses > self.cx.now {
            self.cx.wake_by(presses);
            self.propose(job, Change::SetAside(choice.clone()));
        } else {
            let is_new = self.snapshot.plans.insert(id, plan.clone()).is_none();
            self.propose(job, if is_new { Change::Open } else { Change::Keep }(choice.clone()));
            self.snapshot
                .limit_plans
                .extend((job.stage == Stage::Depend).then(|| (job.association(), id)));
        }
        let (next, running, dry_run) = self.cx.read(|View { instance, .. }| {
            let running = instance.cluster.jobs.running_among(&choice.victims).count();
            (
                self.snapshot.next_for(instance, id, &choice.victims),
                running,
                instance.settings.dry_run,
            )
        });
        self.selector.count(&preemptor, running);
        let is_next = |view: View| may_end && (dry_run || self.sequence.is_next(view, &preemptor));
        let (step, ends_at) = match next {
            _ if plan.is_done => (None, None),
            Next::Nothing => (None, None),
            // A warning harms nothing, so graces run side by side.
            Next::Warn(deadline) => (may_end.then_some(Change::Warn), Some(deadline)),
            Next::WaitUntil(deadline) => (None, Some(deadline)),
            Next::End if self.cx.over_nodes(is_next).await => (Some(Change::End), None),
            Next::End => (Some(Change::Defer), Some(self.cx.now)),
        };
        let has_kills = plan.handover.is_some() || step == Some(Change::End);
        if let Some(step) = step {
            self.propose(job, step);
        }
        self.cx.wake_by(ends_at.filter(|&time| time > self.cx.now).unwrap_or(Instant::NEVER));
        let under_way = ends_at.is_none() && choice.awaited.is_empty();
        self.cx.read(|view| self.sequence.push(view, &preemptor, &choice, has_kills, under_way));
        let progress = match ends_at {
            _ if has_kills => Progress::Killed,
            Some(deadline) => Progress::KillsAt(deadline),
            None => Progress::Free,
        };
        self.served.add(&self.cx, &self.snapshot, (job, &preemptor), &choice, progress).await;
    }

    fn close(&mut self, job: &Job, outcome: Outcome) {
        self.cx.assume(job.facts.id, None);
        let Some(plan) = self.snapshot.plans.swap_remove(&job.facts.id) else { return };
        self.snapshot.limit_plans.retain(|_, planned| *planned != job.facts.id);
        self.selector.give_back(&plan.choice.victims);
        self.propose(job, Change::Close(outcome));
    }

    /// A job that has not waited for `kill-after` needs no reason.
    fn explain(&mut self, job: &Job, reason: Reason) {
        let is_over_share = job.group.is_some() && job.precedence.share != ShareStatus::Entitled;
        let reason =
            if is_over_share && reason == Reason::NoRoom { Reason::OverShare } else { reason };
        let presses = self.presses_from(job);
        if presses > self.cx.now {
            self.cx.wake_by(presses);
        }
        self.propose(job, Change::Explain((presses <= self.cx.now).then_some(reason)));
    }

    fn propose(&mut self, job: &Job, change: Change) {
        self.proposals.changes.push(Proposal { job: job.facts.id, revision: job.revision, change });
    }

    fn presses_from(&self, job: &Job) -> Instant {
        self.cx.read(|view| self.snapshot.presses_from(view.instance, job))
    }

    fn expedited_rival(&self, job: &Preemptor, plan: &PlanSnapshot) -> Option<JobId> {
        self.cx.read(|view| expedited::rival(view, job, &plan.choice)).filter(|_| !plan.is_done)
    }

    fn plan_builder(&mut self) -> PlanBuilder<'_> {
        let Self { cx, snapshot, sequence, selector, .. } = self;
        PlanBuilder { cx, snapshot, sequence, selector }
    }

    fn is_stopped(&self, job: &Job) -> bool {
        self.cx
            .read(|view| view.instance.cluster.survey().stopped_queues.contains(&job.facts.queue))
    }

    async fn finish(mut self, surveyed: &[Arc<str>]) -> Proposals {
        let cx = &self.cx;
        self.proposals.blockers = self.lists.blockers();
        let mut claims = Vec::from_iter(self.served.into_claims().chain(self.lists.into_claims()));
        claims.sort_by_key(|claim| claim.owner.turn);
        let judged = claims.iter().map(|claim| claim.owner.id()).collect();
        let mut releases = Releases::new(cx, &self.snapshot).await;
        for claim in claims {
            releases.add_claim(claim).await;
        }
        if !releases.is_full() && !self.proposals.is_cut_short {
            let holds = &self.snapshot.holds;
            let any_normal_bound = holds.any_normal_bound || releases.holds_any();
            let mut admission = Admission::new(cx, &mut releases, judged);
            if any_normal_bound {
                admission.offer_normal_jobs(surveyed).await;
            }
            if holds.any_parked {
                admission.offer_standby_jobs(surveyed).await;
            }
        }
        let verdicts = releases.finish();
        cx.read(|View { instance, now, .. }| {
            // A standby job has come to a queue that the survey did not ask about.
            if instance
                .cluster
                .jobs
                .pending()
                .backlog_queues()
                .any(|it| surveyed.binary_search(it).is_err())
            {
                cx.wake_by(now);
            }
            let overdue = instance
                .cluster
                .returning()
                .map(|(since, _)| since + instance.settings.plan_timeout());
            overdue.filter(|&time| time > now).for_each(|time| cx.wake_by(time));
        });
        Proposals {
            wake_at: Some(cx.wake_at()),
            work: cx.slices().work(),
            verdicts,
            ..self.proposals
        }
    }
}
