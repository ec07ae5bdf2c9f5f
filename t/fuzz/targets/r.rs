//! R's `execution` object, as an instance's inventory.

#![no_main]

use killbot_engine::model::resources::Execution;
use killbot_engine::{Engine, Inventory, Settings};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Ok(execution) = serde_json::from_slice::<Execution>(text) else { return };
    let Ok(inventory) = Inventory::from_r(&execution) else { return };
    assert!(inventory.nodes.is_sorted_by(|a, b| a.rank < b.rank));
    assert!(inventory.hosts.len() <= inventory.nodes.len());
    Engine::new(Settings::default()).set_inventory(inventory);
});
