// SPDX-License-Identifier: LGPL-3.0-only

//! The plan that one job can have, after the jobs that were served before it.

use super::choice::Selector;
use super::context::Context;
use super::room::choice_of;
use super::sequence::Sequence;
use super::{Choice, Next, PlanSnapshot, Preemptor, Snapshot, patience};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::reason::Reason;
use crate::search::Fit;
use crate::state::Job;
use std::rc::Rc;

pub struct PlanBuilder<'a> {
    pub cx: &'a Context,
    pub snapshot: &'a Snapshot,
    pub sequence: &'a Sequence,
    pub selector: &'a mut Selector,
}

impl PlanBuilder<'_> {
    /// A standing plan, brought up to date. None if the job had better begin anew.
    pub async fn mend(
        &mut self,
        job: &Job,
        preemptor: &Preemptor,
        plan: PlanSnapshot,
    ) -> Option<Result<PlanSnapshot, Reason>> {
        let (id, cx, old) = (job.facts.id, self.cx, plan.choice.clone());
        cx.assume(id, None);
        let (next, is_open, is_extended, running) = cx.read(|view| {
            let (jobs, horizon) = (
                &view.instance.cluster.jobs,
                plan.decided + view.instance.settings.fixed_patience_in(&job.facts.queue),
            );
            let is_extended =
                jobs.running_among(&old.awaited).any(|(_, job)| job.expires > horizon);
            let next = self.snapshot.next_for(view.instance, id, &old.victims);
            (
                next,
                view.is_open(preemptor, &old),
                is_extended,
                jobs.running_among(&old.victims).count(),
            )
        });
        if is_extended {
            return None;
        }
        if plan.is_deferred && is_open {
            cx.assume(id, Some(old.clone()));
            let is_next = cx.over_nodes(|view| self.sequence.is_next(view, preemptor)).await;
            cx.assume(id, None);
            // A choice that has had to wait for jobs ahead may no longer be the cheapest.
            return (!is_next).then_some(Ok(plan));
        }
        let is_allowed = |kills| plan.handover.is_some() || self.selector.allows(preemptor, kills);
        // Posed that has come meanwhile is its own before it is a later job's.
        let stands = async || {
            matches!(next, Next::WaitUntil(_))
                && is_allowed(running)
                && !cx.over_nodes(|view| view.pose(preemptor).suffices()).await
        };
        if is_open && (plan.is_done || stands().await) {
            return Some(Ok(plan));
        }
        if plan.is_done {
            cx.assume(id, Some(Rc::new(Choice { placement: Vec::new(), ..(*old).clone() })));
            let placed =
                cx.over_nodes(|view| view.refit(preemptor, view.pose(preemptor), &[])).await;
            cx.assume(id, None);
            let choice = Rc::new(Choice { placement: placed?.placement, ..(*old).clone() });
            return Some(Ok(PlanSnapshot { choice, ..plan }));
        }
        let refitted =
            cx.over_jobs(|view| view.refit(preemptor, view.pose(preemptor), &old.victims)).await;
        let mut choice = match refitted.filter(|it| is_allowed(it.victims.len())) {
            Some(choice) => choice,
            None => {
                let room = cx.over_nodes(|view| view.pose(preemptor)).await;
                let has_plan = |id| self.snapshot.plans.contains_key(&id);
                match self.selector.find(cx, preemptor, &old.victims, room, has_plan).await {
                    Ok(choice) => choice,
                    Err(reason) => return Some(Err(reason)),
                }
            }
        };
        self.selector.give_back(&old.victims);
        let is_done = choice.victims.is_empty();
        let has_stopped =
            |&&id: &&JobId| cx.read(|view| view.instance.cluster.jobs.running(id).is_none());
        choice
            .victims
            .extend(old.victims.iter().filter(|_| plan.handover.is_some()).filter(has_stopped));
        Some(Ok(PlanSnapshot { choice: choice.into(), is_done, ..plan }))
    }

    /// A plan for a job that has none.
    pub async fn plan(&self, job: &Job, preemptor: &Preemptor) -> Result<PlanSnapshot, Reason> {
        let cx = self.cx;
        let setbacks = self.snapshot.setbacks.get(&job.facts.id).copied().unwrap_or_default();
        if setbacks.resting_until > cx.now || setbacks.awaits_change {
            cx.wake_by(if setbacks.awaits_change {
                Instant::NEVER
            } else {
                setbacks.resting_until
            });
            return Err(Reason::NotStarting { until: setbacks.resting_until.seconds() });
        }
        let (room, presses) = (
            cx.over_nodes(|view| view.pose(preemptor)).await,
            cx.read(|view| self.snapshot.presses_from(view.instance, job)),
        );
        let choice = if room.suffices() {
            choice_of(&Fit::new(&room.problem))
        } else if job.is_standby() {
            return Err(Reason::Standby);
        } else if presses > cx.now {
            return Err(Reason::TooSoon { until: presses.seconds() });
        } else if let Some(choice) = self.selector.await_limits(cx, preemptor).await {
            choice
        } else if setbacks.futile_plans >= cx.read(|view| view.instance.settings.max_plans) {
            return Err(Reason::GaveUp);
        } else {
            let has_plan = |id| self.snapshot.plans.contains_key(&id);
            let choice = self.selector.find(cx, preemptor, &[], room, has_plan).await?;
            let wait = patience::reason_to_wait(
                cx,
                self.snapshot,
                self.selector,
                (job, preemptor),
                &choice,
            );
            wait.await.map_or(Ok(choice), Err)?
        };
        let is_done = choice.victims.is_empty();
        Ok(PlanSnapshot {
            choice: choice.into(),
            decided: cx.now,
            is_deferred: false,
            is_done,
            handover: None,
        })
    }
}
