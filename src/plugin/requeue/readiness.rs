// SPDX-License-Identifier: LGPL-3.0-only

//! Whether the instance can take a job now. It would accept one sooner, and then lose it.

use crate::plugin::context::Context;
use killbot_engine::model::accounting;
use serde_json::json;
use std::cell::Cell;
use std::io;

#[derive(Default)]
pub struct Readiness {
    /// flux-accounting has been seen with its data. That answer is long, so it is not asked again.
    has_accounts: Cell<bool>,
}

impl Readiness {
    /// What a requeue must wait for, if anything.
    pub async fn obstacle(&self, cx: &Context) -> io::Result<Option<&'static str>> {
        Ok(if !is_instance_up(cx).await? {
            Some("the instance is starting or shutting down")
        } else if self.lacks_accounts(cx).await {
            Some("flux-accounting has yet to load its database")
        } else {
            None
        })
    }

    /// Until it has its data, flux-accounting gives jobs the bank `DNE`, and they never start.
    async fn lacks_accounts(&self, cx: &Context) -> bool {
        if self.has_accounts.get() {
            return false;
        }
        let answer = cx.ask("job-manager.jobtap-query", json!({"name": accounting::PLUGIN})).await;
        let users = answer.as_ref().ok().and_then(|it| it["mf_priority_map"].as_array());
        let Some(users) = users else { return false };
        let mut banks = users.iter().filter_map(|user| user["banks"].as_array()).flatten();
        self.has_accounts.set(banks.any(|bank| bank["bank_name"] != "DNE"));
        !self.has_accounts.get()
    }
}

pub async fn is_instance_up(cx: &Context) -> io::Result<bool> {
    Ok(cx.ask("state-machine.get", json!({})).await?["state"] == "run")
}
