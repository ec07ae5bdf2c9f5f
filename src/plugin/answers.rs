// SPDX-License-Identifier: LGPL-3.0-only

//! The answers of Flux's services, as far as a survey needs them.

use killbot_engine::model::idset::IdSet;
use killbot_engine::model::resources::Execution;
use killbot_engine::{JobId, Policy, Scheduler};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// The answer to `resource.status`.
#[derive(Deserialize)]
pub struct ResourceStatus<'a> {
    /// Left as text, for it is large and seldom changes.
    #[serde(rename = "R", borrow)]
    pub r: &'a RawValue,
    drain: BTreeMap<String, serde::de::IgnoredAny>,
    offline: IdSet,
    exclude: IdSet,
    #[serde(default)]
    torpid: IdSet,
}

impl ResourceStatus<'_> {
    pub fn execution(&self) -> io::Result<Execution> {
        #[derive(Deserialize)]
        struct R {
            execution: Execution,
        }
        Ok(serde_json::from_str::<R>(self.r.get())?.execution)
    }

    pub fn unusable(&self) -> io::Result<IdSet> {
        let drained: Result<Vec<IdSet>, _> = self.drain.keys().map(|ranks| ranks.parse()).collect();
        let drained = drained.map_err(io::Error::other)?;
        Ok(drained.iter().chain([&self.offline, &self.exclude, &self.torpid]).collect())
    }
}

/// The answer to `job-manager.queue-status`.
#[derive(Deserialize)]
pub struct QueueStatus {
    pub start: bool,
    /// Only a virtual queue has one.
    pub parent: Option<Arc<str>>,
}

/// The ranks in the answer to `sched-fluxion-resource.find`, whose R is null if there are none.
pub fn found_ranks(answer: &str) -> io::Result<IdSet> {
    let answer: Value = serde_json::from_str(answer)?;
    let entries = answer["R"]["execution"]["R_lite"].as_array().into_iter().flatten();
    let ranks: Result<Vec<_>, _> = entries.map(|it| IdSet::deserialize(&it["rank"])).collect();
    Ok(ranks?.iter().collect())
}

/// `sched.t_estimate`, from the answer to `job-list.list-id`.
pub fn estimate(answer: &str) -> Option<f64> {
    // The rest is skipped unread, for a job's owner can fill it with memos.
    #[derive(Deserialize)]
    struct Answer {
        job: Job,
    }
    #[derive(Deserialize)]
    struct Job {
        annotations: Annotations,
    }
    #[derive(Deserialize)]
    struct Annotations {
        sched: Value,
    }
    let sched = serde_json::from_str::<Answer>(answer).ok()?.job.annotations.sched;
    sched["t_estimate"].as_f64().filter(|&time| time > 0.0)
}

/// The ranks that a job's housekeeping has not yet given back.
#[derive(Deserialize)]
pub struct Cleaning {
    pub t_start: f64,
    pub allocated: IdSet,
}

/// Reads the answer to `job-manager.stats-get`.
pub fn housekeeping(answer: &str) -> io::Result<Vec<(JobId, Cleaning)>> {
    #[derive(Deserialize)]
    struct Stats {
        housekeeping: Housekeeping,
    }
    #[derive(Deserialize)]
    struct Housekeeping {
        running: BTreeMap<String, Cleaning>,
    }
    let running = serde_json::from_str::<Stats>(answer)?.housekeeping.running;
    let jobs = running.into_iter().map(|(id, job)| Some((JobId::from_f58(&id)?, job)));
    jobs.collect::<Option<_>>().ok_or(io::Error::other("a job id is not F58"))
}

/// The name of the module that provides `sched`, from the answer to `module.list`.
pub fn scheduler_module(list: &Value) -> Option<&str> {
    let schedules = |module: &&Value| {
        module["services"].as_array().is_some_and(|services| services.contains(&json!("sched")))
    };
    list["mods"].as_array()?.iter().find(schedules)?["name"].as_str()
}

/// A scheduler other than Fluxion. Holding rivals does no harm under any, so an unknown one is
/// taken to backfill.
pub fn scheduler_named(module: &str) -> Scheduler {
    let in_order = matches!(module, "sched-simple" | "sched-fifo");
    let policy = if in_order { Policy::FirstCome } else { Policy::Backfill };
    Scheduler { policy, ..Scheduler::default() }
}

/// Reads the `params` of Fluxion's two modules.
pub fn fluxion(queueing: &Value, matching: &Value) -> Scheduler {
    let policy = |params: &Value| match params["queue-policy"].as_str()? {
        "fcfs" => Some(Policy::FirstCome),
        _ => Some(Policy::Backfill),
    };
    let params = queueing["params"].as_object().into_iter().flatten();
    let mut queues: BTreeMap<_, _> =
        params.clone().filter_map(|(name, q)| Some((name.clone(), policy(q)?))).collect();
    // Fluxion calls the anonymous queue "default".
    queues.extend(queues.get("default").map(|&policy| (String::new(), policy)));
    let matcher = matching["params"]["policy"].as_str().unwrap_or_default();
    Scheduler {
        policy: policy(&queueing["params"]).unwrap_or_default(),
        queue_policies: Some(queues),
        reserves_for_all: [&queueing["params"]]
            .into_iter()
            .chain(params.map(|(_, queue)| queue))
            .any(|params| {
                matches!(params["queue-policy"].as_str(), Some("hybrid" | "conservative"))
            }),
        whole_nodes: matcher.ends_with("nodex") || matcher.contains("node_exclusive=true"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_virtual_queue_has_a_parent() {
        let parent = |status| serde_json::from_str::<QueueStatus>(status).unwrap().parent;
        assert_eq!(parent(r#"{"enable": true, "start": true}"#), None);
        let status = r#"{"enable": true, "start": false, "parent": "batch", "blocked": "parent"}"#;
        assert_eq!(parent(status), Some("batch".into()));
    }

    #[test]
    fn fluxion_finds_some_ranks_or_none() {
        let found = json!({"R": {"execution": {"R_lite": [{"rank": "4-5"}, {"rank": "1"}]}}});
        assert_eq!(found_ranks(&found.to_string()).unwrap().to_string(), "1,4-5");
        assert!(found_ranks(r#"{"R": null}"#).unwrap().is_empty());
    }

    #[test]
    fn only_the_schedulers_annotation_is_an_estimate() {
        let of = |annotations| estimate(&json!({"job": {"annotations": annotations}}).to_string());
        assert_eq!(of(json!({"sched": {"t_estimate": 12.0}})), Some(12.0));
        assert_eq!(of(json!({"sched": {"t_estimate": 0}})), None);
        assert_eq!(of(json!({"user": {"t_estimate": 12.0}})), None);
    }

    #[test]
    fn housekeeping_gives_each_job_with_the_ranks_that_it_still_holds() {
        let running = json!({"f21": {"t_start": 12.5, "pending": "3", "allocated": "2-3"}});
        let answer = json!({"housekeeping": {"running": running}}).to_string();
        let [(job, cleaning)] = &housekeeping(&answer).unwrap()[..] else { panic!("not one job") };
        assert_eq!((*job, cleaning.t_start), (JobId(58), 12.5));
        assert_eq!(cleaning.allocated.to_string(), "2-3");
    }
}
