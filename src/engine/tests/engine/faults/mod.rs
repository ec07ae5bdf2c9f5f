// SPDX-License-Identifier: LGPL-3.0-only

//! A seeded simulation of the engine in instances in which everything goes wrong.
//!
//! Jobs come and faults strike for a while, then stop. The checkers watch every action and start,
//! and judge the state in which things come to rest. To read one run, of `small_worlds`,
//! `tiered_worlds`, `shared_worlds` or `busy_worlds`:
//!
//! ```text
//! KILLBOT_TRACE=1 KILLBOT_SEEDS=1 KILLBOT_FIRST_SEED=7 \
//!     cargo test -p killbot-engine --test engine small_worlds -- --nocapture
//! ```

mod accounting;
mod agenda;
mod campaign;
mod checks;
mod cluster;
mod host;
mod job;
mod sabotage;
mod scheduler;
mod script;
mod shares;
mod simulation;
mod timeline;
mod trace;
mod world;

use crate::seeds::{seeds, setting};
use campaign::Campaign;
use checks::Rule;
use sabotage::{Sabotage, sabotages_of};
use script::Size;
use simulation::simulate;
use std::ops::Range;

const SMALL_SEEDS: u64 = 2000;
const BUSY_SEEDS: u64 = 36;
/// A long run has one busy world for this many small ones.
const SMALL_PER_BUSY: u64 = 1000;

fn rules_hold(size: Size, seeds: Range<u64>, usual: u64, must_happen: &[&str]) {
    let campaign = Campaign::run(size, seeds.clone(), usual);
    println!("{size:?} worlds, seeds {seeds:?}");
    if size == Size::Busy {
        campaign.print_figures();
    }
    campaign.judge();
    if seeds.end - seeds.start >= usual {
        for what in must_happen {
            assert!(campaign.figures.get(what) > 0.0, "no run had any {what}");
        }
    }
}

#[test]
fn the_rules_hold_whatever_fails_in_small_worlds() {
    let must_happen = [
        "reprieves",
        "requeues",
        "holds",
        "gates",
        "evictions",
        "kills after a reload",
        "ledgers read",
    ];
    rules_hold(Size::Small, seeds(SMALL_SEEDS), SMALL_SEEDS, &must_happen);
}

#[test]
fn the_rules_hold_whatever_fails_in_tiered_worlds() {
    rules_hold(
        Size::Tiered,
        seeds(SMALL_SEEDS),
        SMALL_SEEDS,
        &["kills", "reprieves", "holds", "steers"],
    );
}

#[test]
fn the_rules_hold_whatever_fails_in_shared_worlds() {
    rules_hold(
        Size::Shared,
        seeds(SMALL_SEEDS),
        SMALL_SEEDS,
        &["reclaims", "reprieves", "requeues"],
    );
}

/// `KILLBOT_BUSY_SEEDS` gives the number of seeds, in place of a share of `KILLBOT_SEEDS`.
#[test]
fn the_rules_hold_whatever_fails_in_busy_worlds() {
    let Range { start, end } = seeds(SMALL_SEEDS);
    let share = ((end - start) / SMALL_PER_BUSY).max(BUSY_SEEDS).min(end - start);
    let count = setting("KILLBOT_BUSY_SEEDS").unwrap_or(share);
    rules_hold(Size::Busy, start..start + count, BUSY_SEEDS, &["kills", "warnings", "requeues"]);
}

#[test]
fn each_rule_catches_a_host_that_breaks_it() {
    let mut unnoticed = Vec::new();
    for &rule in Rule::ALL {
        let breaks = |size, seed, sabotage| simulate(size, seed, sabotage).broken.contains(&rule);
        for &sabotage in sabotages_of(rule) {
            // The engine's own failures must not be taken for the sabotage's.
            let caught = |seed| {
                breaks(sabotage.size(), seed, sabotage)
                    && !breaks(sabotage.size(), seed, Sabotage::None)
            };
            unnoticed.extend((!(0..5000).any(caught)).then_some((rule, sabotage)));
        }
    }
    assert!(unnoticed.is_empty(), "{unnoticed:?}");
}
