// SPDX-License-Identifier: LGPL-3.0-only

//! Warns of a scheduler that is known to end the instance.

use super::answers;
use super::context::Context;
use crate::ffi::Level;
use serde_json::json;
use std::rc::Rc;

const WARNING: &str = "the scheduler is sched-backfill, which in flux-core 0.88 can allocate a \
    job twice under busy traffic, and so end the instance. Killbot's priority changes make that \
    likelier: use Fluxion or sched-simple";
/// Seconds. No callback tells of a scheduler that is loaded after us, or swapped.
const LONGEST_PAUSE: f64 = 60.0;

/// Ends once it has warned.
pub async fn watch(cx: Rc<Context>) {
    let mut pause: f64 = 1.0;
    loop {
        let list = cx.host.rpc("module.list", &json!({})).await;
        let list = list.ok().and_then(|list| serde_json::from_str(&list).ok()).unwrap_or_default();
        if answers::scheduler_module(&list) == Some("sched-backfill") {
            return cx.host.log(Level::Warning, WARNING);
        }
        cx.host.sleep(pause).await;
        pause = (pause * 2.0).min(LONGEST_PAUSE);
    }
}
