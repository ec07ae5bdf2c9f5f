// SPDX-License-Identifier: LGPL-3.0-only

//! When the scheduler means to start the jobs that the engine cannot model.
//!
//! The job manager has annotations only in its list of all jobs. job-list gives one job's, and
//! on a thread of its own.

use super::answers;
use super::context::Context;
use killbot_engine::JobId;
use serde_json::json;

/// A job that has no estimate, or of which job-list cannot say, is left out.
pub async fn read(cx: &Context) -> Vec<(JobId, f64)> {
    let jobs = Vec::from_iter(cx.engine().wanted_estimates());
    let ask = |id| cx.host.rpc("job-list.list-id", &json!({"id": id, "attrs": ["annotations"]}));
    let mut estimates = Vec::new();
    for (id, reply) in Vec::from_iter(jobs.into_iter().map(|id| (id, ask(id)))) {
        let time = reply.await.ok().and_then(|answer| answers::estimate(&answer));
        // Rounded, or the jitter of the shift would make every survey news.
        estimates.extend(time.map(|time| (id, time + cx.clock.shift().round())));
    }
    estimates
}
