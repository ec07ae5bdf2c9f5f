// SPDX-License-Identifier: LGPL-3.0-only

//! From a job that lacks room to its victims, or to the reason why it can have none.

use super::context::Context;
use super::room::{Posed, choice_of};
use super::{Choice, Preemptor, Snapshot, View, order};
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::policy::cap::Allowance;
use crate::policy::displacement::Reach;
use crate::policy::{cost, timing};
use crate::reason::Reason;
use crate::search::{Cheapest, Chooser, Fit, Problem, Search};
use crate::settings::Order;
use crate::state::{JobSet, Running};
use std::rc::Rc;

/// A search may take as long as examining this many jobs.
const SEARCH_WORK: usize = 10_000;

/// Chooses victims for one job after another.
pub struct Selector {
    chooser: Rc<dyn Chooser>,
    immune: JobSet,
    warned: JobSet,
    /// Warned jobs that no plan needs.
    spare: Vec<JobId>,
    allowance: Allowance,
}

impl Selector {
    pub fn new(chooser: Rc<dyn Chooser>, snapshot: &Snapshot, grace: Duration) -> Self {
        let mut spare: JobSet = snapshot.warnings.keys().copied().collect();
        let warned = spare.clone();
        let planned = snapshot.plans.values().flat_map(|plan| &plan.choice.victims);
        planned.filter(|_| !warned.is_empty()).for_each(|victim| _ = spare.swap_remove(victim));
        // One that was given a longer grace would keep its heir waiting for longer than a new victim.
        spare.retain(|victim| {
            snapshot.warnings[victim].deadline <= (snapshot.now + grace).seconds()
        });
        let (immune, allowance) = (snapshot.immune.clone(), snapshot.allowance.clone());
        Self { chooser, immune, warned, spare: spare.into_iter().collect(), allowance }
    }

    /// A plan has let go of these, or of some of them.
    pub fn give_back(&mut self, victims: &[JobId]) {
        self.spare.extend(victims.iter().filter(|victim| self.warned.contains(*victim)));
    }

    /// Whether the caps allow so many more.
    pub fn allows(&self, job: &Preemptor, kills: usize) -> bool {
        kills <= self.allowance.kills_for(job.facts.user)
    }

    pub fn count(&mut self, job: &Preemptor, kills: usize) {
        self.allowance.spend(job.facts.user, kills);
    }

    /// The victims that a job would need if these were `gone`.
    pub async fn victims_without(
        &self,
        cx: &Context,
        job: &Preemptor,
        gone: Vec<JobId>,
        has_plan: impl Fn(JobId) -> bool,
    ) -> Option<Vec<JobId>> {
        cx.assume(job.id(), Some(Rc::new(Choice { awaited: gone, ..Choice::default() })));
        let mut problem = self.pose(cx, job, None, &cx.reach(job).await, has_plan).await;
        cx.assume(job.id(), None);
        cx.read(|view| {
            order::apply(view.instance, job, view.instance.settings.order, &mut problem)
        });
        Some(search(cx, &*self.chooser, &problem).await?.victims)
    }

    /// Victims for a job that lacks `room`. So that no grace is begun in vain, it looks in turn to
    /// its `own` and other spare warned jobs, to those and new victims, and to later plans' victims.
    pub async fn find(
        &self,
        cx: &Context,
        job: &Preemptor,
        own: &[JobId],
        room: Posed,
        has_plan: impl Fn(JobId) -> bool,
    ) -> Result<Choice, Reason> {
        let reach = cx.reach(job).await;
        let to_hand = |ids: &mut dyn Iterator<Item = &JobId>| {
            cx.read(|view| {
                let running = view.instance.cluster.jobs.running_among(ids);
                let open = running
                    .filter(|&(id, job)| reach.includes(job) && !view.available.is_leaving(id));
                open.map(|(id, _)| id).filter(|id| self.warned.contains(id)).collect::<JobSet>()
            })
        };
        let mine = to_hand(&mut own.iter().chain(&self.spare));
        let found = self.complete(cx, job, &mine, Some(room), &reach, &has_plan).await;
        let all = to_hand(&mut self.warned.iter());
        match found {
            Err(_) if all.len() > mine.len() => {
                self.complete(cx, job, &all, None, &reach, &has_plan).await
            }
            found => found,
        }
    }

    /// Those of `warned` that are of use, and the cheapest others that the caps allow.
    async fn complete(
        &self,
        cx: &Context,
        job: &Preemptor,
        warned: &JobSet,
        room: Option<Posed>,
        reach: &Reach,
        has_plan: impl Fn(JobId) -> bool,
    ) -> Result<Choice, Reason> {
        let refit = |victims: Vec<JobId>| {
            cx.over_jobs(move |view| view.refit(job, view.pose(job), &victims))
        };
        let warned = Vec::from_iter(warned.iter().copied());
        if !warned.is_empty()
            && let Some(choice) =
                refit(warned.clone()).await.filter(|it| self.allows(job, it.victims.len()))
        {
            return Ok(choice);
        }
        let (mut room, mut order) =
            (room.filter(|_| warned.is_empty()), cx.read(|it| it.instance.settings.order));
        loop {
            cx.assume(
                job.id(),
                Some(Rc::new(Choice { victims: warned.clone(), ..Choice::default() })),
            );
            let mut problem = self.pose(cx, job, room.take(), reach, &has_plan).await;
            cx.assume(job.id(), None);
            cx.slices().spend_in_new_slice(0).await;
            cx.read(|view| order::apply(view.instance, job, order, &mut problem));
            let choice = match search(cx, &*self.chooser, &problem).await {
                Some(more) if !warned.is_empty() => {
                    refit([&warned[..], &more.victims].concat()).await
                }
                choice => choice,
            };
            match choice {
                None => return Err(self.blame(cx, job, reach).await),
                Some(choice) if self.allows(job, choice.victims.len()) => return Ok(choice),
                Some(_) if order != Order::Count => order = Order::Count,
                Some(choice) => {
                    let (reason, eases) =
                        self.allowance.refusal(job.facts.user, choice.victims.len());
                    cx.wake_by(eases);
                    return Err(reason);
                }
            }
        }
    }

    /// The problem of making room with jobs that have not been warned.
    async fn pose(
        &self,
        cx: &Context,
        job: &Preemptor,
        room: Option<Posed>,
        reach: &Reach,
        has_plan: impl Fn(JobId) -> bool,
    ) -> Problem {
        let is_candidate = |view: View, id, running: &Running| {
            view.may_choose(reach, running)
                && !self.immune.contains(&id)
                && !self.warned.contains(&id)
        };
        let mut room = cx.over_nodes(|view| view.current(room, job)).await;
        let pricing = cx.read(|view| {
            room.reserve(view.instance.cluster.jobs.all_running().len());
            view.pricing(&room, job, |id, it| is_candidate(view, id, it), has_plan)
        });
        let add = |view: View, id, running: &Running| {
            if is_candidate(view, id, running) {
                room.add(view, job, (id, running), pricing.of(running));
            }
        };
        cx.sweep(add).await;
        room.problem
    }

    /// The jobs whose time limits will make room within `patience`, if there are such.
    pub async fn await_limits(&self, cx: &Context, job: &Preemptor) -> Option<Choice> {
        let patience = cx.read(|view| view.instance.settings.fixed_patience_in(&job.facts.queue));
        if patience == Duration::ZERO {
            return None;
        }
        let until = |view: View, job: &Running, horizon| {
            timing::awaited_until(&view.instance.settings, job, cx.now, horizon)
        };
        let returns = cx.returns(job, |view, _, it| until(view, it, cx.now + patience)).await;
        let time = returns.time_to_fit()?;
        let mut room = cx.over_nodes(|view| view.pose(job)).await;
        let add = |view: View, id, running: &Running| {
            if until(view, running, time) < Instant::NEVER {
                room.add(view, job, (id, running), cost::rate(running.size));
            }
        };
        cx.sweep(add).await;
        let choice = search(cx, &Cheapest, &room.problem).await?;
        Some(Choice { victims: Vec::new(), awaited: choice.victims, ..choice })
    }

    /// Why no set of victims works.
    async fn blame(&self, cx: &Context, job: &Preemptor, reach: &Reach) -> Reason {
        let eligible_from = |view: View, reach: &Reach, job: &Running| match reach.includes(job) {
            true if job.is_in_prolog => job.promise_ends_after(cx.now + timing::PROLOG_RECHECK),
            true => timing::eligible_from(&view.instance.settings, job),
            false => Instant::NEVER,
        };
        let fits_at = async |reach: &Reach| {
            let leaves_at = |view: View, id, job: &Running| match self.immune.contains(&id) {
                true => Instant::NEVER,
                false => eligible_from(view, reach, job),
            };
            cx.returns(job, leaves_at).await.time_to_fit()
        };
        let any_promised = |view: View| {
            let mut times = view.staying().map(|(_, job)| eligible_from(view, reach, job));
            times.any(|time| time > cx.now && time < Instant::NEVER)
        };
        if cx.over_jobs(any_promised).await
            && let Some(until) = fits_at(reach).await.filter(|&until| until > cx.now)
        {
            cx.wake_by(until);
            return Reason::Promised { until: until.seconds() };
        }
        let unscoped = Reach::by_precedence(job.precedence);
        if reach.is_scoped() && fits_at(&unscoped).await.is_some() {
            return Reason::OutOfScope;
        }
        if job.excess.iter().any(|&excess| excess > 0) { Reason::OverLimit } else { Reason::NoRoom }
    }
}

async fn search(cx: &Context, chooser: &dyn Chooser, problem: &Problem) -> Option<Choice> {
    cx.slices().spend_in_new_slice(0).await;
    let mut search = chooser.begin(problem);
    loop {
        cx.slices().spend_in_new_slice(0).await;
        match search {
            Search::Unfinished(rest) => search = rest.resume(problem),
            Search::Done(victims) => {
                let choice = choice_of(&Fit::without(problem, victims?));
                cx.slices().spend(SEARCH_WORK).await;
                return Some(choice);
            }
        }
    }
}
