//! flux-config-killbot(5) is written by hand, and must keep up with the settings.

use std::collections::BTreeMap;

use killbot_engine::Settings;
use killbot_engine::settings::QueuePolicy;
use serde_json::{Value, json};

const PAGE: &str = include_str!("../../../docs/man/flux-config-killbot.5");

/// The tags of a section's `.TP` paragraphs: each key, with its default if it names one.
fn keys_in(section: &str) -> BTreeMap<String, Option<Value>> {
    let page = PAGE.replace(r"\-", "-").replace(r"\fB", "").replace(r"\fR", "");
    let section = page.split("\n.SH ").find(|text| text.starts_with(section)).unwrap();
    let tags = section.split("\n.TP\n").skip(1).filter_map(|text| text.lines().next());
    tags.map(|tag| match tag.split_once(" (default: ") {
        Some((key, value)) => (key.into(), serde_json::from_str(value.trim_end_matches(')')).ok()),
        None => (tag.into(), None),
    })
    .collect()
}

fn keys_of(table: Value) -> Vec<String> {
    let mut keys: Vec<_> = table.as_object().unwrap().keys().cloned().collect();
    keys.sort();
    keys
}

#[test]
fn it_has_every_setting_and_no_other() {
    assert_eq!(Vec::from_iter(keys_in("KEYS").into_keys()), keys_of(json!(Settings::default())));
    let time = Some(0.0);
    let policy = QueuePolicy {
        preemptible_after: time,
        max_preemptible_after: time,
        tier: Some(0),
        share: Some(0.0),
        kill_after: time,
        patience: time,
        max_patience: time,
        grace: time,
        signal: Some(1),
        requeue: Some(0),
    };
    assert_eq!(Vec::from_iter(keys_in("QUEUE KEYS").into_keys()), keys_of(json!(policy)));
}

#[test]
fn its_defaults_are_the_real_ones() {
    for (key, default) in keys_in("KEYS") {
        let mut settings = Settings::default();
        settings.set(&key, &default.unwrap_or_default()).unwrap();
        assert_eq!(settings, Settings::default(), "{key}");
    }
}
