//! `flux killbot pause` and `resume`.

use anyhow::Result;
use killbot_engine::view::Status;
use serde_json::{Value, json};

use crate::flux::{Flux, reword};
use crate::output::print;
use crate::words::count;

pub fn run(paused: bool) -> Result<()> {
    let flux = Flux::connect()?;
    flux.ask::<Value>("pause", json!({"paused": paused})).map_err(|error| {
        reword(error, libc::EPERM, "only the instance owner may pause or resume")
    })?;
    print(if paused { "Preemption is paused.\n" } else { "Preemption is resumed.\n" })?;
    let Status { orders, settings, .. } = flux.ask("status", json!({}))?;
    if orders == 0 {
        return Ok(());
    }
    let time = match (paused, settings.dry_run) {
        (true, _) => " once you resume",
        (false, true) => " once the dry run is over",
        (false, false) => "",
    };
    print(&format!(
        "{} will be preempted on an operator's order{time}. `flux killbot list` shows which, and \
         `flux killbot preempt --cancel` withdraws an order.\n",
        count(orders, "job")
    ))
}
