// SPDX-License-Identifier: LGPL-3.0-only

//! How each scheduler orders and starts jobs. No other part asks which scheduler it is.

mod core;
mod fluxion;

use crate::model::request::Shape;
use crate::survey::{Policy, Scheduler, SchedulerDetails};
use std::sync::Arc;

/// Names one of the scheduler's lists of pending jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct List(Arc<str>);

/// How many blocked jobs are considered in a list, if the scheduler has not said.
const USUAL_DEPTH: usize = 32;
/// A scheduler may look at a million, and each blocked job can cost a pass a sweep.
const MOST_DEPTH: usize = 1024;

pub trait SchedulerModel {
    /// The list in which a queue's jobs wait.
    fn list_of(&self, _queue: &Arc<str>) -> List {
        List::default()
    }

    /// How many of a list's blocked jobs get a reservation. With none, nothing passes the first.
    fn reservation_depth(&self, list: &List) -> usize;

    fn backfills(&self, list: &List) -> bool {
        self.reservation_depth(list) > 0
    }

    /// How many of a list's jobs may be blocked before the rest go unseen.
    fn queue_depth(&self, _list: &List) -> usize {
        USUAL_DEPTH
    }

    /// How many of a list's jobs the scheduler itself looks at, which may be far more.
    fn sight(&self, list: &List) -> usize {
        self.queue_depth(list)
    }

    /// Whether it rejects a constrained job whose nodes are filled by jobs with no time limit.
    fn rejects_jobs_on_filled_nodes(&self) -> bool {
        false
    }

    /// Whether a reservation is of certain nodes. Otherwise it is only a time, and binds every job.
    fn reserves_nodes(&self) -> bool {
        false
    }

    /// Whether every job gets whole nodes, whatever it asks for.
    fn whole_nodes(&self) -> bool;

    fn takes_whole_nodes(&self, shape: Shape) -> bool {
        self.whole_nodes() || matches!(shape, Shape::Nodes { exclusive: true, .. })
    }

    /// Whether a list may sleep through resources that come back, until a priority changes.
    fn needs_nudges(&self) -> bool {
        false
    }
}

pub fn model_of(scheduler: &Scheduler, details: &SchedulerDetails) -> Box<dyn SchedulerModel> {
    let whole_nodes = scheduler.whole_nodes;
    match (&scheduler.queue_policies, scheduler.policy) {
        (Some(_), _) => Box::new(fluxion::Fluxion(scheduler.clone(), details.clone())),
        (None, Policy::FirstCome) => Box::new(core::Simple { whole_nodes }),
        (None, Policy::Backfill) => Box::new(core::Backfill { whole_nodes }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flux_cores_schedulers_have_one_list_for_all_queues() {
        for (policy, reservations) in [(Policy::FirstCome, 0), (Policy::Backfill, 1)] {
            let model =
                model_of(&Scheduler { policy, ..Scheduler::default() }, &Default::default());
            assert_eq!(model.list_of(&"a".into()), model.list_of(&"b".into()));
            assert_eq!(model.reservation_depth(&List::default()), reservations);
        }
    }

    #[test]
    fn a_virtual_queue_has_its_parents_list_and_depths() {
        let details = SchedulerDetails {
            depths: [("batch".into(), crate::Depths { queue: 8, reservations: 3 })].into(),
            parents: [("long".into(), "batch".into())].into(),
            estimates: Vec::new(),
        };
        let fluxion =
            Scheduler { queue_policies: Some(Default::default()), ..Scheduler::default() };
        let model = model_of(&fluxion, &details);
        let list = model.list_of(&"long".into());
        assert_eq!(list, model.list_of(&"batch".into()));
        assert_eq!((model.queue_depth(&list), model.reservation_depth(&list)), (8, 3));
    }

    #[test]
    fn fluxion_has_a_list_and_a_policy_for_each_queue() {
        let queue_policies = Some([("b".into(), Policy::Backfill)].into());
        let model =
            model_of(&Scheduler { queue_policies, ..Scheduler::default() }, &Default::default());
        let backfills = |queue: &str| model.backfills(&model.list_of(&queue.into()));
        assert_eq!(["a", "b"].map(backfills), [false, true]);
    }
}
