// SPDX-License-Identifier: LGPL-3.0-only

//! Reads the settings as the plugin does, but goes on past a bad one, and suggests what was meant.

use killbot_engine::Settings;
use killbot_engine::model::ParseError;
use serde_json::{Map, Value, json};

use super::findings::{Findings, Level};

const TABLES: [&str; 2] = ["queues", "banks"];
/// The keys that only a queue or a bank has.
const GROUP_KEYS: [&str; 6] =
    ["preemptible-after", "max-preemptible-after", "tier", "share", "signal", "requeue"];
/// Of Jaro's measure, as for a mistyped subcommand.
const SIMILAR: f64 = 0.8;

/// The settings that the good keys make. Later tables win.
pub fn read(tables: &[&Value], findings: &mut Findings) -> Settings {
    let mut good = Vec::new();
    for (path, value) in tables.iter().flat_map(|table| leaves(table)) {
        match try_alone(&path, value) {
            Ok(table) => good.push(table),
            Err(error) => findings.add(
                Level::Problem,
                "bad-setting",
                format!("the plugin refuses {error}"),
                remedy(&path, &error),
            ),
        }
    }
    Settings::from_tables(&good).unwrap_or_else(|error| {
        let text = format!("the plugin refuses the settings: {error}");
        let remedy = "keep the shares within 100% in all, and give none to the standby tier";
        findings.add(Level::Problem, "bad-shares", text, remedy);
        let mut settings = Settings::default();
        for (key, value) in good.iter().filter_map(Value::as_object).flatten() {
            // Each was accepted alone.
            _ = settings.set(key, value);
        }
        settings
    })
}

/// The keys that would be settings if they were in the plugin's table for a queue.
pub fn of_queue(table: &Map<String, Value>) -> Vec<&str> {
    table.keys().map(String::as_str).filter(|key| is_known(&["queues", "q", key])).collect()
}

/// Each value with its path: a key, or a table, a name and a key.
fn leaves(table: &Value) -> Vec<(Vec<&str>, &Value)> {
    let (mut open, mut leaves) = (vec![(Vec::<&str>::new(), table)], Vec::new());
    while let Some((path, value)) = open.pop() {
        let is_table = path.first().is_none_or(|key| TABLES.contains(key) && path.len() < 3);
        match value {
            Value::Object(table) if is_table => open.extend(
                table.iter().rev().map(|(key, value)| ([&path[..], &[key]].concat(), value)),
            ),
            Value::Null => {}
            _ => leaves.push((path, value)),
        }
    }
    leaves
}

/// Returns a table with only that value.
fn try_alone(path: &[&str], value: &Value) -> Result<Value, ParseError> {
    let table = path.iter().rfold(value.clone(), |inner, &key| json!({key: inner}));
    Settings::from_tables([&table]).map(|_| table)
}

fn is_unknown(error: &ParseError) -> bool {
    error.0.starts_with("unknown setting") || error.0.ends_with("unknown setting")
}

fn is_known(path: &[&str]) -> bool {
    !try_alone(path, &Value::Null).is_err_and(|error| is_unknown(&error))
}

fn remedy(path: &[&str], error: &ParseError) -> String {
    let Some((&key, table)) = path.split_last().filter(|_| is_unknown(error)) else {
        return "give it a value that flux-config-killbot(5) allows".into();
    };
    if is_known(&[key]) {
        return format!("move {key} to [job-manager.killbot]: it is set for the whole instance");
    } else if is_known(&["queues", "q", key]) {
        return format!("move {key} to [job-manager.killbot.queues.NAME]: it is set for a queue");
    }
    let defaults = json!(Settings::default());
    let keys = defaults.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let nearest = keys
        .chain(GROUP_KEYS)
        .filter(|known| is_known(&[table, &[known]].concat()))
        .map(|known| (strsim::jaro(key, known), known))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((SIMILAR.., known)) => format!("write {known}, if that is what you meant"),
        _ => "remove it; flux-config-killbot(5) lists the settings".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bad_key_is_found_and_the_good_ones_count() {
        let table = json!({
            "kill_after": 5, "grace": "2m", "tier": 1, "order": "newest", "banks": 3,
            "queues": {"a.b": {"teir": 1, "max-kills": 2, "requeue": 3}, "c": {"colour": 1}},
        });
        let mut findings = Findings::default();
        let settings = read(&[&table], &mut findings);
        assert_eq!((settings.signal_grace, settings.queues["a.b"].requeue), (120.0, Some(3)));
        let found = json!(findings);
        let remedies = found["findings"].as_array().unwrap().iter().map(|it| &it["remedy"]);
        let mut starts = Vec::from_iter(remedies.map(|it| &it.as_str().unwrap()[..10]));
        starts.sort_unstable();
        let expected =
            "give it a ,give it a ,move max-k,move tier ,remove it;,write kill,write tier";
        assert_eq!(starts.join(","), expected);
    }
}
