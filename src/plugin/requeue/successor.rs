// SPDX-License-Identifier: LGPL-3.0-only

//! Looks for the job that a try may have made before a reload or a crash cut it short.

use crate::plugin::context::Context;
use crate::plugin::debts::Debt;
use crate::plugin::eventlog;
use killbot_engine::JobId;
use killbot_engine::stored;
use serde_json::json;
use std::io;

/// Seconds within which job-ingest is taken to have dealt with a submission.
const INGEST_TAKES: f64 = 10.0;

/// A job that is marked as this one's successor or, failing that, an unmarked one with one of these
/// very requests that came just after the try.
pub async fn find(cx: &Context, debt: &Debt, requests: &[&str]) -> io::Result<Option<JobId>> {
    let Some(begun) = debt.begun else { return Ok(None) };
    let mut pause: f64 = 0.1;
    loop {
        let is_last_look = cx.wall_time() > begun + INGEST_TAKES || pause > INGEST_TAKES;
        let found = look(cx, debt, begun, requests).await?;
        if found.is_some() || is_last_look {
            return Ok(found);
        }
        cx.host.sleep(pause.min(begun + INGEST_TAKES - cx.wall_time())).await;
        pause *= 2.0;
    }
}

/// After a crash Flux drops a job whose validation it had not saved, and sets its data aside. Such a
/// job has never run. The key has the id as the broker's locale writes it.
pub async fn was_dropped(cx: &Context, job: JobId) -> bool {
    if cx.is_active(job) {
        return false;
    }
    let id = job.to_string();
    for prefix in ["f", "ƒ"] {
        let key = format!("job-lost+found.job.{prefix}{}.J", &id[1..]);
        if cx.host.kvs_get(&key).await.is_ok() {
            return true;
        }
    }
    false
}

async fn look(
    cx: &Context,
    debt: &Debt,
    begun: f64,
    requests: &[&str],
) -> io::Result<Option<JobId>> {
    let [after, before] = [format!(">={begun}"), format!("<={}", begun + INGEST_TAKES)];
    let constraint =
        json!({"and": [{"userid": [debt.user]}, {"t_submit": [after]}, {"t_submit": [before]}]});
    let list = cx
        .ask("job-list.list", json!({"max_entries": 0, "attrs": [], "constraint": constraint}))
        .await?;
    let mut unmarked = None;
    for id in list["jobs"].as_array().into_iter().flatten().filter_map(|it| it["id"].as_u64()) {
        let request = cx.host.kvs_get(&cx.host.job_key(id, "J")?).await;
        if request.is_ok_and(|request| requests.contains(&request.as_str()))
            && let Ok(log) = eventlog::read(cx, JobId(id)).await
        {
            match stored::predecessor(&log) {
                Some(predecessor) if predecessor == debt.job => return Ok(Some(JobId(id))),
                Some(_) => {}
                None => unmarked = Some(JobId(id)),
            }
        }
    }
    Ok(unmarked)
}
