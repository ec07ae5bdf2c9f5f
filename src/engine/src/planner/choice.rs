// SPDX-License-Identifier: LGPL-3.0-only

//! From a job that lacks room to its victims, or to the reason why it can have none.

use super::context::Context;
use super::room::{Room, choice_of};
use super::{Choice, Preemptor, View, order};
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::policy::cap::Allowance;
use crate::policy::displacement::Reach;
use crate::policy::{cost, timing};
use crate::reason::Reason;
use crate::search::{Cheapest, Chooser, Fit, Problem, Search};
use crate::settings::{Order, Scope};
use crate::state::{JobSet, Running};
use std::rc::Rc;

/// A search may take as long as examining this many jobs.
const SEARCH_WORK: usize = 10_000;

/// Chooses victims for one job after another.
pub struct Selector {
    chooser: Rc<dyn Chooser>,
    /// Running jobs that are immune, or on whose end a standing plan counts.
    taken: JobSet,
    allowance: Allowance,
}

impl Selector {
    pub fn new(chooser: Rc<dyn Chooser>, taken: JobSet, allowance: Allowance) -> Self {
        Self { chooser, taken, allowance }
    }

    /// A plan has let go of running jobs, which others may now choose.
    pub fn give_back(&mut self, jobs: impl Iterator<Item = JobId>, were_victims: bool) {
        let count = jobs.filter(|id| self.taken.swap_remove(id)).count();
        self.allowance.kills =
            self.allowance.kills.saturating_add(count * usize::from(were_victims));
    }

    /// A choice has become a plan.
    pub fn take(&mut self, choice: &Choice) {
        self.allowance.kills -= choice.victims.len();
    }

    /// The jobs whose time limits will make room within `patience`, if there are such.
    pub async fn await_limits(&self, cx: &Context, job: &Preemptor) -> Option<Choice> {
        let patience = cx.read(|view| view.instance.settings.patience());
        if patience == Duration::ZERO {
            return None;
        }
        let until = |view: View, job: &Running, horizon| {
            timing::awaited_until(&view.instance.settings, job, cx.now, horizon)
        };
        let fits_at =
            |view: View| view.time_to_fit(job, |_, job| until(view, job, cx.now + patience));
        let time = cx.over_jobs(fits_at).await?;
        let pose = |view: View| {
            let leaving = view.staying().filter(|&(id, job)| {
                until(view, job, time) < Instant::NEVER && !self.taken.contains(&id)
            });
            view.pose(view.room(job), job, leaving, |job| cost::rate(job.size))
        };
        let choice = search(cx, &Cheapest, &cx.over_jobs(pose).await).await?;
        Some(Choice { victims: Vec::new(), awaited: choice.victims, ..choice })
    }

    /// The cheapest victims that `max-kills` allows. `room` is the job's, as it is now.
    pub async fn choose(
        &self,
        cx: &Context,
        job: &Preemptor,
        room: Room,
        has_plan: impl Fn(JobId) -> bool,
    ) -> Result<Choice, Reason> {
        let (order, scope) =
            cx.read(|view| (view.instance.settings.order, view.instance.settings.scope));
        let reach = match scope {
            Scope::Any => Reach::by_class(&job.facts),
            _ => {
                cx.over_jobs(|view| Reach::new(&job.facts, scope, &view.instance.cluster.jobs))
                    .await
            }
        };
        let (mut room, mut order) = (Some(room), order);
        loop {
            let pose = |view: View| {
                let room = view.current(room.take(), job);
                view.pose_victims(room, job, &reach, |id| !self.taken.contains(&id), &has_plan)
            };
            let mut problem = cx.over_jobs(pose).await;
            cx.slices().spend_in_new_slice(0).await;
            order::apply(order, &mut problem);
            match search(cx, &*self.chooser, &problem).await {
                None => return Err(self.blame(cx, job, &reach).await),
                Some(choice) if choice.victims.len() <= self.allowance.kills => return Ok(choice),
                Some(_) if order != Order::Count => order = Order::Count,
                Some(_) => {
                    let until = self.allowance.grows_at.inspect(|&time| cx.wake_by(time));
                    return Err(Reason::KillCap { until: until.map(Instant::seconds) });
                }
            }
        }
    }

    /// Why no set of victims works.
    async fn blame(&self, cx: &Context, job: &Preemptor, reach: &Reach) -> Reason {
        let eligible_from = |view: View, reach: &Reach, job: &Running| match reach.includes(job) {
            true => timing::eligible_from(&view.instance.settings, job),
            false => Instant::NEVER,
        };
        let fits_at = |view: View, reach: &Reach| {
            view.time_to_fit(job, |_, job| eligible_from(view, reach, job))
        };
        let after_promises = |view: View| {
            let mut times = view.staying().map(|(_, job)| eligible_from(view, reach, job));
            times
                .any(|time| time > cx.now && time < Instant::NEVER)
                .then(|| fits_at(view, reach))?
        };
        if let Some(until) = cx.over_jobs(after_promises).await {
            cx.wake_by(until);
            return Reason::Promised { until: until.seconds() };
        }
        let unscoped = Reach::by_class(&job.facts);
        if reach.is_scoped() && cx.over_jobs(|view| fits_at(view, &unscoped)).await.is_some() {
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
