// SPDX-License-Identifier: LGPL-3.0-only

//! `minkill`'s pass: serves the pending jobs one by one, in the scheduler's order.

use super::backfill::{BlockedJobs, EXIT_ALLOWANCE};
use super::choice::Selector;
use super::context::Context;
use super::room::choice_of;
use super::sequence::Sequence;
use super::slices::{Reader, SLICE};
use super::{
    Change, Choice, Instance, Limit, Preemptor, Progress, Proposal, Proposals, Snapshot, Standing,
    Surveyed, View,
};
use crate::model::job_id::JobId;
use crate::model::resources::Amount;
use crate::model::time::{Duration, Instant};
use crate::policy::timing;
use crate::reason::Reason;
use crate::record::Outcome;
use crate::scheduler::List;
use crate::search::{Chooser, Fit};
use crate::state::{Job, JobSet, Stage};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

/// How far one list is blocked.
#[derive(Default)]
struct Blockage {
    jobs: usize,
    /// The first of them may yet be served, when it has waited long enough.
    is_passing: bool,
}

/// How a job gets its room.
enum Service {
    /// By its plan, which is new or has been checked.
    Plan(Standing),
    SetAside(Rc<Choice>),
}

struct Walk {
    cx: Context,
    /// Its plans are kept up to date with the proposals.
    snapshot: Snapshot,
    selector: Selector,
    blocked: BlockedJobs,
    blockages: BTreeMap<List, Blockage>,
    sequence: Sequence,
    /// Jobs with plans that the walk has yet to reach.
    unseen: JobSet,
    proposals: Proposals,
}

pub async fn run(
    reader: Rc<Reader<Instance>>,
    snapshot: Snapshot,
    surveyed: Surveyed,
    chooser: Rc<dyn Chooser>,
) -> Proposals {
    let plans = || snapshot.plans.iter();
    let past_recall = plans().filter(|(_, plan)| plan.is_past_recall());
    let taken = plans().flat_map(|(_, plan)| plan.choice.leaving()).chain(&snapshot.immune);
    let mut walk = Walk {
        cx: Context::new(
            reader,
            snapshot.now,
            past_recall.map(|(&id, plan)| (id, plan.choice.clone())),
        ),
        selector: Selector::new(chooser, taken.copied().collect(), snapshot.allowance),
        blocked: BlockedJobs::default(),
        blockages: BTreeMap::new(),
        sequence: Sequence::default(),
        unseen: snapshot.plans.keys().copied().collect(),
        proposals: Proposals::default(),
        snapshot,
    };
    walk.serve_pending_jobs(&surveyed.queues).await;
    // Jobs in DEPEND have no priority yet, so they come after all that have.
    for (id, limit) in surveyed.dependents {
        if !walk.proposals.is_cut_short {
            walk.serve_dependent(id, limit).await;
        }
    }
    walk.finish().await
}

impl Walk {
    async fn serve_pending_jobs(&mut self, surveyed: &[Arc<str>]) {
        let (mut cursor, mut seen) = (None, JobSet::default());
        while !self.is_at_full_depth() {
            self.cx.slices().spend(4).await;
            let Some((job, list, is_stopped)) = self.cx.read(|View { instance, .. }| {
                let jobs = &instance.cluster.jobs;
                let job = &jobs[jobs.pending().normal_after(cursor).next()?.1];
                let is_stopped =
                    instance.cluster.survey().stopped_queues.contains(&job.facts.queue);
                Some((job.clone(), instance.list_of(job), is_stopped))
            }) else {
                return;
            };
            cursor = Some(job.place());
            self.unseen.swap_remove(&job.facts.id);
            if surveyed.binary_search(&job.facts.queue).is_err() {
                // Whether it can start is unknown, and so is the fate of those behind it.
                return self.proposals.is_cut_short = true;
            } else if is_stopped {
                self.close(&job, Outcome::Left);
                self.explain(&job, Reason::QueueStopped);
            } else if self.is_too_deep(&list) {
                self.keep_if_only_delayed(&job, &list);
            } else if seen.insert(job.facts.id) {
                let preemptor = self.preemptor(&job).await;
                if let Err(reason) = self.serve(&job, preemptor.clone()).await {
                    self.block(&job, preemptor.ok(), list, reason);
                }
            }
        }
    }

    async fn serve_dependent(&mut self, id: JobId, limit: Limit) {
        let job = self.cx.read(|view| view.instance.cluster.jobs.get(id).cloned());
        let Some(job) = job.filter(|job| job.stage == Stage::Depend) else { return };
        let (preemptor, association) = (self.preemptor(&job).await, job.association());
        let done = self.snapshot.plans.get(&id).filter(|plan| plan.progress == Progress::Done);
        if let (Some(plan), Ok(preemptor)) = (done.cloned(), &preemptor) {
            self.cx.assume(id, Some(plan.choice.clone()));
            return self.note_served(&job, preemptor.clone(), Service::Plan(plan));
        }
        let first =
            self.snapshot.limit_plans.get(&association).copied().filter(|&other| other != id);
        let reason = match limit {
            Limit::Unknown => return,
            Limit::Beyond(reason) => reason,
            Limit::Exceeded(_) if first.is_some() => Some(Reason::Behind { job: first }),
            Limit::Exceeded(excess) => {
                let preemptor = preemptor.map(|mut preemptor| {
                    preemptor.excess = excess;
                    preemptor
                });
                let Err(reason) = self.serve(&job, preemptor).await else {
                    if self.snapshot.plans.contains_key(&id) {
                        self.snapshot.limit_plans.insert(association, id);
                    }
                    return;
                };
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
        let backfills = self.cx.read(|view| view.instance.scheduler.backfills(&preemptor.list));
        let blocker = self.proposals.lists.get(&preemptor.list).and_then(|list| list.blocker);
        if blocker.is_some() && !backfills {
            return Err(Reason::Behind { job: blocker });
        }
        let service = match self.revise(job, &preemptor).await {
            Some(plan) => Service::Plan(plan),
            None => self.admit(job, &preemptor).await?,
        };
        let (Service::Plan(Standing { choice, .. }) | Service::SetAside(choice)) = &service;
        self.cx.assume(id, Some(choice.clone()));
        if let Service::Plan(plan) = &service {
            let start = match plan.progress {
                Progress::Chosen { .. } => {
                    self.cx.now
                        + self.cx.read(|view| view.instance.settings.grace())
                        + EXIT_ALLOWANCE
                }
                Progress::Warned { deadline } => deadline.max(self.cx.now) + EXIT_ALLOWANCE,
                Progress::Done => self.cx.now,
            };
            let passes = self.blocked.may_overtake(&self.cx, &preemptor, choice, start).await;
            passes.inspect_err(|_| self.cx.assume(id, None))?;
        }
        self.note_served(job, preemptor, service);
        Ok(())
    }

    /// The job's standing plan, brought up to date. None if it has none that works.
    async fn revise(&mut self, job: &Job, preemptor: &Preemptor) -> Option<Standing> {
        let plan = self.snapshot.plans.get(&job.facts.id)?.clone();
        self.cx.assume(job.facts.id, None);
        let is_next = self.is_next(job, preemptor);
        let about_to_end = match plan.progress {
            Progress::Chosen { .. } => is_next,
            Progress::Warned { deadline } => deadline <= self.cx.now,
            Progress::Done => false,
        };
        let (is_extended, is_open) = self.cx.read(|view| {
            let mut awaited = view.instance.cluster.jobs.running_among(&plan.choice.awaited);
            let horizon = plan.decided + view.instance.settings.patience();
            (awaited.any(|(_, job)| job.expires > horizon), view.is_open(preemptor, &plan.choice))
        });
        // A choice that has had to wait for jobs ahead may no longer be the cheapest.
        let is_outdated = is_next && plan.progress == Progress::Chosen { is_deferred: true };
        let revised = match () {
            () if is_extended || is_outdated => None,
            () if is_open && !about_to_end => Some(plan),
            () => self.refit(preemptor, plan).await,
        };
        if revised.is_none() {
            self.close(job, Outcome::Overtaken);
        }
        revised
    }

    /// Places the job again with no new victim, sparing those that are no longer needed.
    async fn refit(&mut self, job: &Preemptor, plan: Standing) -> Option<Standing> {
        let (old, cx) = (&plan.choice, &self.cx);
        if plan.progress == Progress::Done {
            cx.assume(job.id(), Some(Rc::new(Choice { placement: Vec::new(), ..(**old).clone() })));
            let placed = cx.over_nodes(|view| view.refit(job, view.room(job), &[])).await;
            cx.assume(job.id(), None);
            let choice = Rc::new(Choice { placement: placed?.placement, ..(**old).clone() });
            return Some(Standing { choice, ..plan });
        }
        let mut choice = cx.over_jobs(|view| view.refit(job, view.room(job), &old.victims)).await?;
        let progress = if choice.victims.is_empty() { Progress::Done } else { plan.progress };
        let needed: JobSet = choice.victims.iter().copied().collect();
        let is_running = |id| cx.read(|view| view.instance.cluster.jobs.running(id).is_some());
        let (spared, kept): (Vec<_>, _) =
            old.victims.iter().partition(|&&id| !needed.contains(&id) && is_running(id));
        choice.victims = kept;
        self.selector.give_back(spared.into_iter(), true);
        Some(Standing { choice: Rc::new(choice), progress, ..plan })
    }

    /// Room for a job that has no plan.
    async fn admit(&mut self, job: &Job, preemptor: &Preemptor) -> Result<Service, Reason> {
        let cx = &self.cx;
        let setbacks = self.snapshot.setbacks.get(&job.facts.id).copied().unwrap_or_default();
        if setbacks.resting_until > cx.now {
            cx.wake_by(setbacks.resting_until);
            return Err(Reason::NotStarting { until: setbacks.resting_until.seconds() });
        }
        self.blocked.ends_in_time(cx, preemptor).await?;
        let (room, presses) =
            (cx.over_nodes(|view| view.room(preemptor)).await, self.presses_from(job));
        let choice = if room.suffices() {
            choice_of(&Fit::new(&room.problem))
        } else if job.facts.is_standby() {
            return Err(Reason::Standby);
        } else if presses > cx.now {
            return Err(Reason::TooSoon { until: presses.seconds() });
        } else if let Some(choice) = self.selector.await_limits(cx, preemptor).await {
            choice
        } else if setbacks.futile_plans >= cx.read(|view| view.instance.settings.max_plans) {
            return Err(Reason::GaveUp);
        } else {
            let has_plan = |id| self.snapshot.plans.contains_key(&id);
            self.selector.choose(cx, preemptor, room, has_plan).await?
        };
        if presses > cx.now {
            cx.wake_by(presses);
            return Ok(Service::SetAside(choice.into()));
        }
        let chosen = Progress::Chosen { is_deferred: false };
        let progress = if choice.victims.is_empty() { Progress::Done } else { chosen };
        Ok(Service::Plan(Standing { choice: choice.into(), progress, decided: cx.now }))
    }

    fn note_served(&mut self, job: &Job, preemptor: Preemptor, service: Service) {
        let id = job.facts.id;
        let mut under_way = self.is_next(job, &preemptor);
        self.propose(job, Change::Explain(None));
        let choice = match service {
            Service::SetAside(choice) => {
                self.propose(job, Change::SetAside(choice.clone()));
                choice
            }
            Service::Plan(plan) => {
                let choice = plan.choice.clone();
                if self.snapshot.plans.insert(id, plan.clone()).is_some() {
                    self.propose(job, Change::Keep(choice.clone()));
                } else {
                    self.selector.take(&choice);
                    self.propose(job, Change::Open(choice.clone()));
                }
                under_way &= self.advance(job, &plan, under_way);
                choice
            }
        };
        self.blocked.note_served(&choice);
        let list = self.proposals.lists.entry(preemptor.list.clone()).or_default();
        self.cx.read(|View { instance, .. }| {
            let behind_a_gap = list.has_gap && !instance.scheduler.backfills(&preemptor.list);
            let spoils = behind_a_gap || self.sequence.could_spoil(instance, &preemptor, under_way);
            let yields = spoils && !job.expedited;
            self.proposals.yielding.extend(yields.then_some(id));
            list.has_gap |= yields;
            list.front.extend(list.blocker.is_none().then_some(id));
            self.sequence.push(instance, preemptor, &choice, under_way, yields);
        });
    }

    /// Proposes a plan's next step, if that is due. Returns whether all its room is then on its way.
    fn advance(&mut self, job: &Job, plan: &Standing, is_next: bool) -> bool {
        let (gives_grace, dry_run) = self.cx.read(|View { instance, .. }| {
            let mut victims = instance.cluster.jobs.running_among(&plan.choice.victims);
            let has_grace = |(_, job)| timing::grace(&instance.settings, job) > Duration::ZERO;
            (instance.settings.grace > 0.0 && victims.any(has_grace), instance.settings.dry_run)
        });
        let (proceeds, ends) = match plan.progress {
            Progress::Done => return plan.choice.awaited.is_empty(),
            Progress::Warned { deadline } if deadline > self.cx.now => {
                self.cx.wake_by(deadline);
                return false;
            }
            // A warning harms nothing, so graces run side by side.
            Progress::Chosen { .. } => (is_next || dry_run || gives_grace, !gives_grace),
            Progress::Warned { .. } => (is_next, true),
        };
        self.propose(job, if proceeds { Change::Proceed } else { Change::Defer });
        proceeds && ends
    }

    fn block(&mut self, job: &Job, preemptor: Option<Preemptor>, list: List, reason: Reason) {
        let blockage = self.blockages.entry(list.clone()).or_default();
        if blockage.jobs == 0 {
            blockage.is_passing = matches!(reason, Reason::TooSoon { .. });
            self.proposals.lists.entry(list.clone()).or_default().blocker = Some(job.facts.id);
        }
        let reservations = self.cx.read(|view| view.instance.scheduler.reservation_depth(&list));
        if blockage.jobs == 0 || reservations > 0 {
            self.blocked.push(job.facts.id, preemptor, list.clone(), blockage.jobs < reservations);
        }
        blockage.jobs += 1;
        self.explain(job, reason.clone());
        match reason {
            Reason::Behind { .. } => self.keep_if_only_delayed(job, &list),
            _ => self.close(job, Outcome::Overtaken),
        }
    }

    /// A plan stands behind a job that has merely not waited long enough, and falls otherwise.
    fn keep_if_only_delayed(&mut self, job: &Job, list: &List) {
        match self.snapshot.plans.get(&job.facts.id) {
            Some(plan) if self.blockages[list].is_passing => {
                self.cx.assume(job.facts.id, Some(plan.choice.clone()));
                self.propose(job, Change::Keep(plan.choice.clone()));
            }
            _ => self.close(job, Outcome::Overtaken),
        }
    }

    fn close(&mut self, job: &Job, outcome: Outcome) {
        let Some(plan) = self.snapshot.plans.swap_remove(&job.facts.id) else { return };
        self.snapshot.limit_plans.retain(|_, planned| *planned != job.facts.id);
        self.cx.assume(job.facts.id, None);
        self.selector.give_back(plan.choice.awaited.iter().copied(), false);
        if plan.progress != Progress::Done {
            self.cx.read(|view| {
                let running = view.instance.cluster.jobs.running_among(&plan.choice.victims);
                self.selector.give_back(running.map(|(id, _)| id), true);
            });
        }
        self.propose(job, Change::Close(outcome));
    }

    /// A job that has not waited for `kill-after` needs no reason.
    fn explain(&mut self, job: &Job, reason: Reason) {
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
        match self.snapshot.plans.contains_key(&job.facts.id) {
            true => Instant::EPOCH,
            false => self.cx.read(|view| timing::presses_from(&view.instance.settings, job)),
        }
    }

    fn is_next(&self, job: &Job, preemptor: &Preemptor) -> bool {
        self.cx.read(|view| self.sequence.is_next(view.instance, preemptor, job.is_pending()))
    }

    async fn preemptor(&self, job: &Job) -> Result<Preemptor, Reason> {
        // Matching a long hostlist takes as long as a slice.
        let request = job.facts.request.as_ref();
        let terms =
            request.map_or(Some(0), |request| request.constraint.terms_within(SLICE as u64));
        self.cx
            .slices()
            .spend(terms.map_or(SLICE, |terms| terms as usize) + self.sequence.kinds())
            .await;
        self.cx.read(|view| Preemptor::new(view.instance, job))
    }

    fn is_too_deep(&self, list: &List) -> bool {
        let depth = self.cx.read(|view| view.instance.scheduler.queue_depth(list));
        self.blockages.get(list).is_some_and(|blockage| blockage.jobs >= depth)
    }

    /// Whether no job that is left can matter.
    fn is_at_full_depth(&self) -> bool {
        let lists = self.cx.read(|View { instance, .. }| match instance.scheduler.has_one_list() {
            true => 1,
            false => instance.cluster.jobs.pending().queues().len(),
        });
        self.unseen.is_empty()
            && self.blockages.keys().filter(|list| self.is_too_deep(list)).count() >= lists
    }

    async fn finish(mut self) -> Proposals {
        for (list, nodes) in self.sequence.paid_for() {
            self.proposals.lists.entry(list.clone()).or_default().paid_for.union_with(nodes);
        }
        if !self.snapshot.plans.is_empty() {
            let slack = |View { instance, available, .. }: View| {
                let open = instance
                    .cluster
                    .nodes
                    .usable()
                    .map(|rank| available.unoccupied(&instance.cluster, rank));
                let open = open.filter(|&open| open != Amount::ZERO);
                open.fold((Amount::ZERO, 0), |(sum, count), open| (sum + open, count + 1))
            };
            self.proposals.slack = self.cx.over_nodes(slack).await;
        }
        self.cx.read(|View { instance, now, .. }| {
            let overdue = instance
                .cluster
                .returning()
                .map(|(since, _)| since + instance.settings.plan_timeout());
            overdue.filter(|&time| time > now).for_each(|time| self.cx.wake_by(time));
        });
        Proposals {
            wake_at: Some(self.cx.wake_at()),
            work: self.cx.slices().work(),
            ..self.proposals
        }
    }
}
