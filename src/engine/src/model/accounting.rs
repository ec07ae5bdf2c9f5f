// SPDX-License-Identifier: LGPL-3.0-only

//! flux-accounting's limits, read from its answer to `flux jobtap query`.
//!
//! That answer is not a stable interface, so every field that a kill rests on is required.

use super::ParseError;
use super::job_id::JobId;
use super::request::Shape;
use serde::Deserialize;
use std::collections::BTreeMap;

/// The jobtap plugin that is asked.
pub const PLUGIN: &str = "mf_priority.so";

/// The dependencies that ending a job can lift.
pub const LIFTABLE: [&str; 4] = [JOBS, "max-resources-user-limit", JOBS_IN_QUEUE, NODES_IN_QUEUE];
const JOBS: &str = "max-running-jobs-user-limit";
const JOBS_IN_QUEUE: &str = "max-run-jobs-queue";
const NODES_IN_QUEUE: &str = "max-resources-queue";

/// What its database has for a limit that is not set.
const NO_LIMIT: i64 = i32::MAX as i64;

/// Jobs, nodes and cores of an association, then its jobs and nodes in one queue.
pub type Usage = [u32; LIMITS];
pub const LIMITS: usize = 5;

/// What a job counts against the limits. Accounting reads the jobspec, not R.
pub fn charge(shape: Shape, in_queue: bool) -> Usage {
    let nodes = match shape {
        Shape::Nodes { count, .. } => count,
        Shape::Slots { .. } => 1,
    };
    let cores = shape.each().times(shape.count()).cores;
    let queued = |amount| if in_queue { amount } else { 0 };
    [1, nodes, cores, queued(1), queued(nodes)]
}

#[derive(Clone, Debug, Deserialize)]
pub struct Accounting {
    #[serde(rename = "mf_priority_map")]
    users: Vec<User>,
    queues: BTreeMap<String, QueueLimits>,
}

#[derive(Clone, Debug, Deserialize)]
struct User {
    userid: u32,
    banks: Vec<Association>,
}

#[derive(Clone, Debug, Deserialize)]
struct QueueLimits {
    max_running_jobs: i64,
    max_nodes_per_assoc: i64,
    max_sched_jobs: Option<i64>,
    max_sched_nodes_per_assoc: Option<i64>,
    max_sched_cores_per_assoc: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct QueueUsage {
    cur_run_jobs: i64,
    cur_nodes: i64,
    #[serde(default)]
    cur_sched_nodes: u32,
}

/// One user in one bank.
#[derive(Clone, Debug, Deserialize)]
pub struct Association {
    bank_name: String,
    max_run_jobs: i64,
    cur_run_jobs: i64,
    max_nodes: i64,
    cur_nodes: i64,
    max_cores: i64,
    cur_cores: i64,
    max_sched_jobs: Option<i64>,
    queue_usage: BTreeMap<String, QueueUsage>,
    /// By decimal job id.
    held_jobs: BTreeMap<String, HeldJob>,
}

#[derive(Clone, Debug, Deserialize)]
struct HeldJob {
    deps: Vec<String>,
    queue: Option<String>,
}

impl HeldJob {
    fn waits_on(&self, limit: &str) -> bool {
        self.deps.iter().any(|name| name == limit)
    }

    fn waits_in(&self, queue: &str) -> bool {
        self.waits_on(JOBS_IN_QUEUE) && self.queue.as_deref().is_none_or(|own| own == queue)
    }
}

/// What stands between a held job for which the limits have room, and its release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passage {
    /// Held jobs that accounting comes to first.
    pub ahead: usize,
    /// How many of them count against the limits on running jobs: the association's, and the
    /// queue's. None if wider limits could let a job through that is not gated.
    pub widen_by: Option<[i32; 2]>,
}

impl Association {
    /// The jobs that accounting holds, with the limits that each waits on.
    pub fn held(&self) -> impl Iterator<Item = (JobId, &[String])> {
        self.held_jobs().map(|(id, job)| (id, job.deps.as_slice()))
    }

    fn held_jobs(&self) -> impl Iterator<Item = (JobId, &HeldJob)> {
        self.held_jobs.iter().filter_map(|(id, job)| Some((JobId(id.parse().ok()?), job)))
    }

    pub fn holds(&self, job: JobId) -> bool {
        self.held_jobs.contains_key(&job.0.to_string())
    }
}

impl Accounting {
    pub fn parse(answer: &str) -> Result<Self, ParseError> {
        serde_json::from_str(answer).map_err(|error| ParseError(error.to_string()))
    }

    pub fn association(&self, user: u32, bank: &str) -> Option<&Association> {
        let user = self.users.iter().find(|entry| entry.userid == user)?;
        user.banks.iter().find(|entry| entry.bank_name == bank)
    }

    /// Whether no limit on pending jobs applies to a user's jobs in a bank and queue. One that the
    /// answer does not mention may have been renamed, and so counts as set.
    pub fn lets_any_number_wait(&self, user: u32, bank: &str, queue: &str) -> bool {
        let of_queue = self.queues.get(queue).into_iter().flat_map(|it| {
            [it.max_sched_jobs, it.max_sched_nodes_per_assoc, it.max_sched_cores_per_assoc]
        });
        let own = self.association(user, bank).and_then(|it| it.max_sched_jobs);
        of_queue.chain([own]).all(|limit| limit == Some(NO_LIMIT))
    }

    /// None unless the job is held, and the limits have room for it.
    pub fn passage(
        &self,
        job: JobId,
        of: &Association,
        queue: &str,
        shape: Shape,
        is_gated: impl Fn(JobId) -> bool,
    ) -> Option<Passage> {
        if !of.holds(job) || self.excess(of, queue, charge(shape, true)) != Usage::default() {
            return None;
        }
        let ahead = || of.held_jobs().filter(|(id, _)| *id < job).map(|(_, held)| held);
        let overall = ahead().filter(|held| held.waits_on(JOBS)).count();
        let in_queue = ahead().filter(|held| held.waits_in(queue)).count();
        // A queue's limit is that of every association.
        let all = self.users.iter().flat_map(|user| &user.banks).flat_map(Association::held_jobs);
        let in_reach = all.filter(|(_, held)| in_queue > 0 && held.waits_in(queue));
        let is_safe = of.held_jobs().chain(in_reach).all(|(id, _)| id == job || is_gated(id));
        let widen_by = [overall, in_queue].map(|count| count.try_into().unwrap_or(i32::MAX));
        Some(Passage { ahead: ahead().count(), widen_by: is_safe.then_some(widen_by) })
    }

    /// What an association's pending jobs count against a queue's nodes, as far as a held job
    /// shows it. Releases after 0.60 count them, which the answer does not say; but then a job
    /// can wait on that limit though the running jobs leave room for it.
    pub fn pending_nodes(&self, job: JobId, of: &Association, queue: &str, shape: Shape) -> u32 {
        let waits =
            of.held_jobs.get(&job.0.to_string()).is_some_and(|it| it.waits_on(NODES_IN_QUEUE));
        let [.., over] = self.excess(of, queue, charge(shape, true));
        of.queue_usage.get(queue).filter(|_| waits && over == 0).map_or(0, |it| it.cur_sched_nodes)
    }

    /// By how much each limit would be overrun if `added` ran in `queue` too.
    pub fn excess(&self, of: &Association, queue: &str, added: Usage) -> Usage {
        let used = of.queue_usage.get(queue).copied().unwrap_or_default();
        let queue = self.queues.get(queue);
        let pairs = [
            (of.cur_run_jobs, of.max_run_jobs),
            (of.cur_nodes, of.max_nodes),
            (of.cur_cores, of.max_cores),
            (used.cur_run_jobs, queue.map_or(i64::MAX, |queue| queue.max_running_jobs)),
            (used.cur_nodes, queue.map_or(i64::MAX, |queue| queue.max_nodes_per_assoc)),
        ];
        std::array::from_fn(|at| {
            let (current, limit) = pairs[at];
            let over = current.saturating_add(added[at].into()).saturating_sub(limit);
            over.clamp(0, u32::MAX.into()) as u32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::resources::Amount;
    use serde_json::{Value, json};

    fn answer() -> Value {
        json!({
            "mf_priority_map": [{"userid": 7, "banks": [{
                "bank_name": "a",
                "max_run_jobs": 3, "cur_run_jobs": 3,
                "max_nodes": 8, "cur_nodes": 6,
                "max_cores": 100, "cur_cores": 24,
                "queue_usage": {"small": {"cur_run_jobs": 1, "cur_nodes": 2}},
                "held_jobs": {"42": {"deps": ["max-run-jobs-queue"]}},
            }]}],
            "queues": {"small": {"max_running_jobs": 1, "max_nodes_per_assoc": 3}},
        })
    }

    #[test]
    fn each_limit_has_its_own_excess() {
        let accounting = Accounting::parse(&answer().to_string()).unwrap();
        let association = accounting.association(7, "a").unwrap();
        let nodes = Shape::Nodes { count: 4, each: Amount::new(2, 0), exclusive: false };
        let slots = Shape::Slots { count: 20, each: Amount::new(4, 0) };
        let cases = [
            (nodes, "small", [1, 2, 0, 1, 3]),
            (nodes, "unlimited", [1, 2, 0, 0, 0]),
            (slots, "small", [1, 0, 4, 1, 0]),
        ];
        for (shape, queue, excess) in cases {
            assert_eq!(accounting.excess(association, queue, charge(shape, true)), excess);
        }
        assert!(association.holds(JobId(42)) && !association.holds(JobId(4)));
        assert!(accounting.association(7, "b").or(accounting.association(8, "a")).is_none());
    }

    #[test]
    fn any_number_may_wait_only_if_every_limit_is_known_to_be_unset() {
        let mut unlimited = answer();
        unlimited["mf_priority_map"][0]["banks"][0]["max_sched_jobs"] = NO_LIMIT.into();
        let of_queue = ["max_sched_jobs", "max_sched_nodes_per_assoc", "max_sched_cores_per_assoc"];
        of_queue.iter().for_each(|key| unlimited["queues"]["small"][key] = NO_LIMIT.into());
        let lets = |answer: &Value| {
            Accounting::deserialize(answer).unwrap().lets_any_number_wait(7, "a", "small")
        };
        assert!(lets(&unlimited));
        let limits = of_queue.map(|key| format!("/queues/small/{key}"));
        for limit in
            limits.iter().map(String::as_str).chain(["/mf_priority_map/0/banks/0/max_sched_jobs"])
        {
            for value in [json!(5), Value::Null] {
                let mut answer = unlimited.clone();
                *answer.pointer_mut(limit).unwrap() = value;
                assert!(!lets(&answer), "{limit}");
            }
        }
    }

    const ONE_NODE: Shape = Shape::Nodes { count: 1, each: Amount::ZERO, exclusive: true };

    /// With room for one more job, which 50 is to have.
    fn with_room(held: Value) -> Value {
        let mut answer = answer();
        let bank = &mut answer["mf_priority_map"][0]["banks"][0];
        (bank["cur_run_jobs"], bank["held_jobs"]) = (2.into(), held);
        bank["queue_usage"]["small"] =
            json!({"cur_run_jobs": 0, "cur_nodes": 2, "cur_sched_nodes": 1});
        answer
    }

    fn passage(answer: &Value, ungated: u64) -> Option<Passage> {
        let accounting = Accounting::deserialize(answer).unwrap();
        let of = accounting.association(7, "a").unwrap();
        accounting.passage(JobId(50), of, "small", ONE_NODE, |id| id.0 != ungated)
    }

    #[test]
    fn limits_are_widened_by_the_jobs_ahead_and_only_for_gated_ones() {
        let both = json!({"deps": [JOBS, JOBS_IN_QUEUE], "queue": "small"});
        let elsewhere = json!({"deps": [JOBS, JOBS_IN_QUEUE], "queue": "other"});
        let mut answer = with_room(json!({"9": both, "10": elsewhere, "50": both, "60": both}));
        let mut other = answer["mf_priority_map"][0]["banks"][0].clone();
        (other["bank_name"], other["held_jobs"]) =
            ("b".into(), json!({"70": both, "80": elsewhere}));
        answer["mf_priority_map"][0]["banks"].as_array_mut().unwrap().push(other);
        assert_eq!(passage(&answer, 80), Some(Passage { ahead: 2, widen_by: Some([2, 1]) }));
        for ungated in [9, 60, 70] {
            assert_eq!(passage(&answer, ungated), Some(Passage { ahead: 2, widen_by: None }));
        }
        answer["mf_priority_map"][0]["banks"][0]["cur_run_jobs"] = 3.into();
        assert_eq!(passage(&answer, 80), None);
    }

    #[test]
    fn pending_jobs_count_only_where_nothing_else_explains_the_wait() {
        let held = json!({"50": {"deps": [NODES_IN_QUEUE]}, "60": {"deps": [JOBS]}});
        let accounting = Accounting::deserialize(with_room(held)).unwrap();
        let of = accounting.association(7, "a").unwrap();
        let two_nodes = Shape::Nodes { count: 2, each: Amount::ZERO, exclusive: true };
        let counted = [(50, ONE_NODE), (50, two_nodes), (60, ONE_NODE)]
            .map(|(id, shape)| accounting.pending_nodes(JobId(id), of, "small", shape));
        assert_eq!(counted, [1, 0, 0]);
    }

    #[test]
    fn an_answer_that_lacks_a_field_is_refused_by_its_name() {
        let fields = ["max_run_jobs", "cur_nodes", "queue_usage", "held_jobs", "deps", "queues"];
        for field in fields {
            let renamed = answer().to_string().replace(&format!("\"{field}\""), "\"other\"");
            assert!(Accounting::parse(&renamed).unwrap_err().0.contains(field), "{field}");
        }
    }
}
