// SPDX-License-Identifier: LGPL-3.0-only

//! flux-accounting 0.60 counts a waiting job again at each update of it, and never takes that back.

use std::collections::BTreeMap;

use anyhow::Result;
use killbot_engine::model::accounting::{self, Accounting};
use killbot_engine::model::quoted;
use serde::Deserialize;
use serde_json::{Value, json};

use super::findings::{Findings, Level};
use crate::flux::Flux;
use crate::words::count;

/// As job-list numbers it.
const STATE_SCHED: u32 = 8;

/// By user and bank.
type Counts = BTreeMap<(u32, String), i64>;

pub fn check(flux: &Flux, queues: &[&str], findings: &mut Findings) -> Result<()> {
    // A job that comes or goes between the two answers is no miscount.
    let ((_, first), (answer, mut counts)) = (surplus(flux)?, surplus(flux)?);
    counts.retain(|key, jobs| *jobs > 0 && first.get(key) == Some(jobs));
    let limits = Accounting::deserialize(answer).ok();
    let is_limited = |(user, bank): &(u32, String)| {
        let is_free =
            |queue| limits.as_ref().is_some_and(|it| it.lets_any_number_wait(*user, bank, queue));
        !queues.iter().copied().chain([""]).all(is_free)
    };
    let Some((worst, jobs)) = counts.iter().max_by_key(|&(key, jobs)| (is_limited(key), jobs))
    else {
        return Ok(());
    };
    let effect = match is_limited(worst) {
        true => "so a max-sched limit holds back jobs that it should not",
        false => "which will matter if you set a max-sched limit",
    };
    let others = match counts.len() - 1 {
        0 => String::new(),
        others => format!(" (and for {})", count(others, "other association")),
    };
    findings.add(
        Level::problem_if(is_limited(worst)),
        "miscount",
        format!(
            "flux-accounting counts {} too many for {} in bank {}{others}, {effect}",
            count(*jobs as usize, "waiting job"),
            flux.user(worst.0),
            quoted(&worst.1),
        ),
        "remove and load mf_priority.so, run `flux account-priority-update`, and then remove and load killbot.so",
    );
    Ok(())
}

/// flux-accounting's answer, and by how much its counts exceed the jobs in SCHED.
fn surplus(flux: &Flux) -> Result<(Value, Counts)> {
    let answer: Value =
        flux.rpc("job-manager.jobtap-query", &json!({"name": accounting::PLUGIN}))?;
    let request = json!({
        "max_entries": 0, "attrs": ["userid", "bank"], "constraint": {"states": [STATE_SCHED]},
    });
    let listed: Value = flux.rpc("job-list.list", &request)?;
    let key = |user: &Value, bank: &Value| Some((user.as_u64()? as u32, bank.as_str()?.to_owned()));
    let mut counts = Counts::new();
    for user in items(&answer["mf_priority_map"]) {
        counts.extend(items(&user["banks"]).filter_map(|bank| {
            key(&user["userid"], &bank["bank_name"]).zip(bank["cur_sched_jobs"].as_i64())
        }));
    }
    for key in items(&listed["jobs"]).filter_map(|job| key(&job["userid"], &job["bank"])) {
        *counts.entry(key).or_default() -= 1;
    }
    Ok((answer, counts))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
