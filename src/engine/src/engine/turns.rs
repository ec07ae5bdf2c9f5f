//! When a served job's victims may be ended, given the jobs that were served before it.

use super::Engine;
use super::fit::Waiter;
use super::pass::Pass;
use super::plan::Step;
use crate::model::job_id::JobId;
use crate::model::request::Shape;
use crate::model::resources::Amount;
use crate::survey::Policy;
use fixedbitset::FixedBitSet;

/// The jobs served so far that make one request in one lane.
#[derive(Debug)]
pub(super) struct Kind {
    pub waiter: Waiter,
    /// The resources of them all are on their way, and no earlier job can spoil them.
    under_way: bool,
    /// The nodes promised to those of them that have victims, and to later jobs that the scheduler
    /// may put there instead, whose own nodes would then be needed.
    pub paid_for: FixedBitSet,
    /// The nodes of the jobs whose ends they wait for, which later plans may count on too.
    yet_to_free: FixedBitSet,
}

/// Whether `later` is as well off wherever the scheduler places `earlier`.
fn interchangeable(earlier: &Waiter, later: &Waiter, whole_nodes: bool) -> bool {
    let whole = |shape| whole_nodes || matches!(shape, Shape::Nodes { exclusive: true, .. });
    let (first, second) = (earlier.request.shape, later.request.shape);
    let alike = match (first, second) {
        _ if first == second && first.count() == 1 => true,
        (Shape::Nodes { each: a, .. }, Shape::Nodes { each: b, .. }) if whole(first) => {
            whole(second) && (later.uniform || a.covers(b))
        }
        // It may take a large node where a small one was planned.
        _ if whole(first) && !later.uniform => false,
        (Shape::Slots { each: a, .. }, Shape::Slots { each: b, .. }) if a == b => true,
        (_, Shape::Slots { each, .. }) => each == Amount::new(1, 0),
        _ => false,
    };
    alike && !earlier.request.elastic && earlier.nodes.is_subset(&later.nodes)
}

impl Engine {
    pub(super) fn note_served(&mut self, pass: &mut Pass, waiter: Waiter) {
        let id = waiter.facts.id;
        self.set_reason(id, None);
        let its_turn = self.has_turn(pass, &waiter);
        let mut under_way = its_turn;
        if let Some(plan) = self.plans.get(&id) {
            pass.kept.insert(id);
            let rehearsal = self.settings.dry_run;
            let ready = match plan.step {
                // A warning harms nothing, so graces run side by side.
                Step::Chosen => its_turn || rehearsal || self.gives_grace(&plan.victims),
                Step::Warned { deadline } if deadline > self.now => {
                    self.pace.wake_by(deadline);
                    false
                }
                Step::Warned { .. } => its_turn,
                Step::Waiting | Step::Rehearsed => false,
            };
            pass.ready.extend(ready.then_some(id));
            let ends_now = ready && (plan.is_in_grace() || !self.gives_grace(&plan.victims));
            under_way &= (!plan.is_pending() || ends_now) && plan.awaited.is_empty();
            self.plans[&id].deferred |= !ready;
        }
        let yields = self.could_spoil(pass, &waiter, under_way) && !self.jobs[&id].expedited;
        if yields {
            pass.yielding.insert(id);
        } else {
            self.note_swaps(pass, &waiter);
        }
        let lane = pass.lanes.entry(waiter.lane.clone()).or_default();
        lane.has_gap |= yields;
        if lane.blocker.is_none() {
            lane.front.push(id);
        }
        let same =
            |kind: &Kind| kind.waiter.request == waiter.request && kind.waiter.lane == waiter.lane;
        self.work.set(self.work.get() + pass.served.len());
        let at = pass.served.iter().position(same).unwrap_or_else(|| {
            pass.served.push(Kind {
                waiter,
                under_way,
                paid_for: FixedBitSet::new(),
                yet_to_free: FixedBitSet::new(),
            });
            pass.served.len() - 1
        });
        let kind = &mut pass.served[at];
        kind.under_way &= under_way;
        let Some(plan) = self.plans.get(&id) else { return };
        if !plan.victims.is_empty() {
            kind.paid_for.extend(plan.placement.iter().map(|share| share.rank as usize));
            pass.served_behind.extend((!pass.blocked.is_empty()).then_some(id));
        }
        if !under_way {
            let running =
                plan.victims.iter().chain(&plan.awaited).filter_map(|job| self.tenants.get(job));
            kind.yet_to_free
                .extend(running.flat_map(|job| &job.shares).map(|share| share.rank as usize));
        }
    }

    /// This job may take an earlier one's nodes and leave it its own, so those need a guard too.
    fn note_swaps(&self, pass: &mut Pass, waiter: &Waiter) {
        let id = waiter.facts.id;
        let planned = self.plans.get(&id).map(|plan| &plan.placement);
        let Some(placement) = planned.or(pass.set_aside.get(&id)) else { return };
        let in_order = self.survey.scheduler.policy_of(&waiter.lane) == Policy::FirstCome;
        for earlier in &mut pass.served {
            let comes_after = in_order && earlier.waiter.lane == waiter.lane;
            if !comes_after && !earlier.paid_for.is_disjoint(&waiter.nodes) {
                earlier.paid_for.extend(placement.iter().map(|share| share.rank as usize));
            }
        }
    }

    /// Whether the scheduler could start this job before an earlier one, on nodes freed for that.
    fn could_spoil(&self, pass: &Pass, waiter: &Waiter, under_way: bool) -> bool {
        let scheduler = &self.survey.scheduler;
        let in_order = scheduler.policy_of(&waiter.lane) == Policy::FirstCome;
        let behind_a_gap =
            in_order && pass.lanes.get(&waiter.lane).is_some_and(|lane| lane.has_gap);
        behind_a_gap
            || pass.served.iter().any(|earlier| {
                let same_lane = earlier.waiter.lane == waiter.lane;
                // Its own room will do as well, or the earlier job has first pick of all that it needs.
                let harmless = interchangeable(waiter, &earlier.waiter, scheduler.whole_nodes)
                    && (under_way || (same_lane && earlier.waiter.request.shape.count() == 1));
                let comes_after = in_order && same_lane;
                !(harmless || comes_after || earlier.paid_for.is_disjoint(&waiter.nodes))
            })
    }

    fn gives_grace(&self, victims: &[JobId]) -> bool {
        let mut running = victims.iter().filter_map(|victim| self.tenants.get(victim));
        self.settings.grace > 0.0 && running.any(|tenant| tenant.grace > 0.0)
    }

    /// The scheduler chooses its own placements. So a job's victims are ended only when no job
    /// ahead of it could spoil what they free, or keep it waiting while that lies idle.
    pub(super) fn has_turn(&self, pass: &Pass, waiter: &Waiter) -> bool {
        let scheduler = &self.survey.scheduler;
        // sched-backfill reserves a time for the first job, whatever nodes a later one needs.
        let in_order = scheduler.policy_of(&waiter.lane) == Policy::FirstCome
            || scheduler.queue_policies.is_none();
        // A job that a limit holds back has no priority yet, so it may turn out to be first.
        let is_in_line = self.jobs[&waiter.facts.id].is_in_line();
        let alike = |first, second| interchangeable(first, second, scheduler.whole_nodes);
        pass.served.iter().all(|Kind { waiter: earlier, under_way, yet_to_free, .. }| {
            if earlier.nodes.is_disjoint(&waiter.nodes) {
                (*under_way || !in_order || earlier.lane != waiter.lane)
                    && yet_to_free.is_disjoint(&waiter.nodes)
            } else {
                *under_way && alike(earlier, waiter) && (is_in_line || alike(waiter, earlier))
            }
        })
    }
}
