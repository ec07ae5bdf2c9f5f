//! A seeded simulation of the engine in a small instance in which everything goes wrong.
//!
//! Faults strike for a while, then stop. `checks` watches every action, and judges the state in
//! which things come to rest. To read one run:
//!
//! ```text
//! KILLBOT_TRACE=1 KILLBOT_SEEDS=1 KILLBOT_FIRST_SEED=7 cargo test --test engine rules_hold
//! ```

mod accounting;
mod checks;
mod host;
mod sabotage;
mod scheduler;
mod script;
mod world;

use crate::seeds::seeds;
use checks::{Rule, Violation};
use sabotage::Sabotage;
use std::collections::BTreeMap;
use world::World;

/// Returns how often each notable thing happened.
fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Result<checks::Tally, Violation> {
    let run = std::panic::catch_unwind(|| World::new(seed, sabotage).run());
    run.unwrap_or(Err(Violation { rule: Rule::NoPanic, job: None }))
}

#[test]
fn the_rules_hold_whatever_fails() {
    let mut failures: BTreeMap<Rule, Vec<u64>> = BTreeMap::new();
    let (seeds, mut total) = (seeds(2000), checks::Tally::new());
    for seed in seeds.clone() {
        match simulate(seed, None) {
            Ok(tally) => {
                tally.into_iter().for_each(|(what, n)| *total.entry(what).or_default() += n)
            }
            Err(violation) => failures.entry(violation.rule).or_default().push(seed),
        }
    }
    println!("seeds {seeds:?}: {total:?}");
    for (rule, seeds) in &failures {
        println!("{rule:?} fails for {} seeds: {:?}", seeds.len(), &seeds[..seeds.len().min(30)]);
    }
    assert!(failures.is_empty());
    if seeds.count() >= 1000 {
        for what in ["end", "warn", "reprieve", "lift", "hold", "gate", "end after reload"] {
            assert!(total.contains_key(what), "no run reached {what:?}");
        }
    }
}

#[test]
fn each_check_catches_a_host_that_breaks_its_rule() {
    for (sabotage, rule) in sabotage::CAUGHT_BY {
        let caught = |seed| simulate(seed, Some(sabotage)).is_err_and(|found| found.rule == rule);
        assert!((0..2000).any(caught), "{sabotage:?} went unnoticed");
    }
}
