// SPDX-License-Identifier: LGPL-3.0-only

//! Requests that widen one of flux-accounting's limits on running jobs, and put it back.
//!
//! Each rewrites a whole record from accounting's answer to the query. So none is made of a
//! record that lacks a field that we know, or has one that we do not.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Stands for a user's bank until accounting has been given its data.
const NO_BANK: &str = "DNE";
/// As a limit on running jobs, accounting takes this for an unknown bank, and moves the user's jobs
/// to the default one.
const UNKNOWN_BANK_MARK: i32 = 999;

#[derive(Debug)]
pub struct Widening {
    pub topic: &'static str,
    pub widen: Value,
    pub restore: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Association {
    bank_name: String,
    fairshare: f64,
    max_run_jobs: i32,
    max_active_jobs: i32,
    max_sched_jobs: i32,
    max_nodes: i32,
    max_cores: i32,
    queues: Vec<String>,
    projects: Vec<String>,
    def_project: String,
    active: i32,
    #[serde(flatten)]
    _state: State,
}

/// What an update leaves alone.
#[derive(Deserialize)]
#[expect(dead_code, reason = "the fields are only to be known")]
struct State {
    cur_run_jobs: IgnoredAny,
    cur_active_jobs: IgnoredAny,
    cur_sched_jobs: IgnoredAny,
    cur_nodes: IgnoredAny,
    cur_cores: IgnoredAny,
    queue_factor: IgnoredAny,
    queue_usage: IgnoredAny,
    held_jobs: IgnoredAny,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Queue {
    #[serde(rename(serialize = "queue"))]
    name: String,
    min_nodes_per_job: i32,
    max_nodes_per_job: i32,
    max_time_per_job: i32,
    priority: i32,
    max_running_jobs: i32,
    max_nodes_per_assoc: i32,
    max_sched_jobs: i32,
    max_sched_nodes_per_assoc: i32,
    max_sched_cores_per_assoc: i32,
}

/// Whose limit is to be widened.
pub struct Account<'a> {
    pub user: u32,
    pub bank: &'a str,
    pub is_owner: bool,
    /// The user's default bank in accounting's database, if it answered.
    pub stored_default: Option<&'a str>,
}

/// Lets an association run `more` jobs.
pub fn of_association(answer: &Value, account: &Account, more: i32) -> Option<Widening> {
    let users = answer["mf_priority_map"].as_array()?;
    let banks = &users.iter().find(|entry| entry["userid"] == account.user)?["banks"];
    let mut banks = Vec::<Association>::deserialize(banks).ok()?;
    banks.retain(|it| it.bank_name != NO_BANK);
    let it = banks.iter().find(|it| it.bank_name == account.bank)?;
    let default_bank = default_bank(&banks, account)?;
    let update = |max_running_jobs: i32| {
        json!({"data": [{
            "userid": account.user, "bank": it.bank_name, "def_bank": default_bank,
            "fairshare": it.fairshare, "active": it.active, "max_running_jobs": max_running_jobs,
            "max_active_jobs": it.max_active_jobs, "max_sched_jobs": it.max_sched_jobs,
            "max_nodes": it.max_nodes, "max_cores": it.max_cores, "queues": it.queues.join(","),
            "projects": it.projects.join(","), "def_project": it.def_project,
        }]})
    };
    // One less lets go of no job too many, and the next poke does the rest.
    let wider = it.max_run_jobs.saturating_add(more);
    Some(Widening {
        topic: "job-manager.mf_priority.rec_update",
        widen: update(wider - i32::from(wider == UNKNOWN_BANK_MARK)),
        restore: update(it.max_run_jobs),
    })
}

/// An update sets the user's default bank too, which the query does not give.
fn default_bank<'a>(banks: &'a [Association], account: &Account) -> Option<&'a str> {
    // `flux account-priority-update` ends by giving the owner such a bank, as the default.
    let is_owners = |it: &&Association| {
        account.is_owner && it.max_run_jobs == 1_000_000 && it.def_project == "*"
    };
    let is_stored = |it: &&Association| Some(it.bank_name.as_str()) == account.stored_default;
    let found = match (banks, &Vec::from_iter(banks.iter().filter(is_owners))[..]) {
        ([only], _) | (_, &[only]) => only,
        (_, []) => banks.iter().find(is_stored)?,
        _ => return None,
    };
    Some(&found.bank_name)
}

/// Lets every association run `more` jobs in a queue. An update replaces all the queues.
pub fn of_queue(answer: &Value, name: &str, more: i32) -> Option<Widening> {
    let mut queues = BTreeMap::<String, Queue>::deserialize(&answer["queues"]).ok()?;
    if queues.iter().any(|(key, queue)| *key != queue.name) {
        return None;
    }
    let restore = json!({"data": Vec::from_iter(queues.values())});
    let limit = &mut queues.get_mut(name)?.max_running_jobs;
    *limit = limit.saturating_add(more);
    let widen = json!({"data": Vec::from_iter(queues.values())});
    Some(Widening { topic: "job-manager.mf_priority.rec_q_update", widen, restore })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bank(name: &str, max_run_jobs: i32) -> Value {
        json!({
            "bank_name": name, "fairshare": 0.25, "max_run_jobs": max_run_jobs, "active": 1,
            "max_active_jobs": 9, "max_sched_jobs": 8, "max_nodes": 7, "max_cores": 6,
            "queues": ["x", "y"], "projects": ["*"], "def_project": "*", "queue_factor": 0,
            "cur_run_jobs": 0, "cur_active_jobs": 0, "cur_sched_jobs": 0, "cur_nodes": 0,
            "cur_cores": 0, "queue_usage": {}, "held_jobs": {},
        })
    }

    fn widen(banks: &[Value], is_owner: bool, stored_default: Option<&str>) -> Option<Widening> {
        let answer = json!({"mf_priority_map": [{"userid": 7, "banks": banks}]});
        of_association(&answer, &Account { user: 7, bank: "a", is_owner, stored_default }, 5)
    }

    #[test]
    fn the_two_requests_differ_only_in_the_limit() {
        let Widening { mut widen, restore, .. } = widen(&[bank("a", 2)], false, None).unwrap();
        assert_eq!(widen["data"][0]["max_running_jobs"], 7);
        widen["data"][0]["max_running_jobs"] = 2.into();
        assert_eq!(widen, restore);
    }

    #[test]
    fn no_limit_is_widened_to_the_mark_of_an_unknown_bank() {
        let widened = |limit| widen(&[bank("a", limit)], false, None).unwrap().widen;
        let limits = [993, 994, 995].map(|it| widened(it)["data"][0]["max_running_jobs"].clone());
        assert_eq!(limits, [998, 998, 1000]);
    }

    #[test]
    fn the_default_bank_is_kept_or_nothing_is_written() {
        let banks = [bank("a", 2), bank("b", 2), bank("flux", 1_000_000)];
        let default = |is_owner, stored| {
            widen(&banks, is_owner, stored).map(|it| it.restore["data"][0]["def_bank"].clone())
        };
        assert_eq!(default(false, Some("b")), Some("b".into()));
        assert_eq!(default(true, Some("b")), Some("flux".into()));
        assert_eq!([default(false, None), default(false, Some("new"))], [None, None]);
    }

    #[test]
    fn a_record_of_another_shape_is_not_written() {
        let (mut more, mut fewer) = (bank("a", 2), bank("a", 2));
        more["max_gpus"] = 1.into();
        fewer.as_object_mut().unwrap().remove("max_cores");
        assert!(widen(&[more], false, None).or(widen(&[fewer], false, None)).is_none());
    }
}
