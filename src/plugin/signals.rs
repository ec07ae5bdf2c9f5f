// SPDX-License-Identifier: LGPL-3.0-only

//! Gets a warning's signal to a job's tasks. A signal would end the brokers of a Flux instance, such
//! as a batch job, so an instance's is left in its eventlog for its relay (`src/relay`).

use super::context::Context;
use super::warnings::Warnings;
use super::{decode, eventlog};
use killbot_engine::JobId;
use killbot_engine::stored::{self, Mark};
use serde_json::json;
use std::rc::Rc;

/// Flux's severity for a notice.
const SEVERITY: i32 = 7;
const NO_RELAY: &str = "no signal is sent while killbot's relay does not run in this job, for it \
    would end the job's brokers; the relay must be installed on the compute nodes, and the job be \
    preemptible or have killbot.signal when it starts";

enum Route {
    /// A signal sent before the job's shell has started is lost.
    NotYet,
    Shell,
    Relay,
    /// An instance that has no relay. It may still be starting.
    None,
}

/// Tries for as long as the warning stands.
pub async fn send(cx: Rc<Context>, warnings: Rc<Warnings>, job: JobId, signal: u8) {
    let (mut pause, mut is_told) = (0.1_f64, false);
    loop {
        let route = route(&cx, job).await;
        if !cx.engine().preemptor_of(job).is_some_and(|(_, only_warned)| only_warned) {
            return;
        }
        match route {
            Route::Shell => {
                warnings.mark(job, Mark::Signalled);
                let sent = cx.host.rpc("job-manager.kill", &json!({"id": job, "signum": signal}));
                return cx.report_on("signal", job, sent.await.map(drop));
            }
            Route::Relay => return warnings.mark(job, Mark::Relayed { signal }),
            Route::None if !is_told => {
                is_told = true;
                let raised = cx.host.raise(job.0, c"preempt-unsignalled", SEVERITY, NO_RELAY);
                cx.report_on("warn", job, raised);
            }
            Route::None | Route::NotYet => {}
        }
        cx.host.sleep(pause).await;
        pause = (pause * 1.5).min(5.0);
    }
}

/// A job's owner can write these memos, but only to that job's own harm.
async fn route(cx: &Context, job: JobId) -> Route {
    let request = json!({"id": job, "keys": ["guest.exec.eventlog"], "flags": 0});
    let of_shell = cx.host.rpc("job-info.lookup", &request).await;
    if !of_shell.is_ok_and(|eventlog| eventlog.contains("shell.start")) {
        return Route::NotYet;
    }
    let (Ok(eventlog), Some(args)) = (eventlog::read(cx, job).await, cx.host.look_up(job.0)) else {
        return Route::NotYet;
    };
    let has_memo =
        |key| eventlog.iter().any(|it| it.name == "memo" && it.context.get(key).is_some());
    if has_memo(stored::RELAY_MEMO) {
        Route::Relay
    } else if has_memo("uri") || args.read(|job| decode::starts_brokers(job)).unwrap_or(true) {
        Route::None
    } else {
        Route::Shell
    }
}
