//! flux-accounting's limits, read from its answer to `flux jobtap query`.
//!
//! That answer is not a stable interface, so every field that is used is required.

use super::ParseError;
use super::job_id::JobId;
use super::request::Shape;
use serde::Deserialize;
use std::collections::BTreeMap;

/// The jobtap plugin that is asked.
pub const PLUGIN: &str = "mf_priority.so";

/// The dependencies that ending a job can lift.
pub const LIFTABLE: [&str; 4] = [
    "max-running-jobs-user-limit",
    "max-resources-user-limit",
    "max-run-jobs-queue",
    "max-resources-queue",
];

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
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct QueueUsage {
    cur_run_jobs: i64,
    cur_nodes: i64,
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
    queue_usage: BTreeMap<String, QueueUsage>,
    /// By decimal job id.
    held_jobs: BTreeMap<String, HeldJob>,
}

#[derive(Clone, Debug, Deserialize)]
struct HeldJob {
    deps: Vec<String>,
}

impl Association {
    /// The jobs that accounting holds, with the limits that each waits on.
    pub fn held(&self) -> impl Iterator<Item = (JobId, &[String])> {
        let jobs = self.held_jobs.iter();
        jobs.filter_map(|(id, job)| Some((JobId(id.parse().ok()?), job.deps.as_slice())))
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
    fn an_answer_that_lacks_a_field_is_refused_by_its_name() {
        let fields = ["max_run_jobs", "cur_nodes", "queue_usage", "held_jobs", "deps", "queues"];
        for field in fields {
            let renamed = answer().to_string().replace(&format!("\"{field}\""), "\"other\"");
            assert!(Accounting::parse(&renamed).unwrap_err().0.contains(field), "{field}");
        }
    }
}
