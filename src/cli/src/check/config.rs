// SPDX-License-Identifier: LGPL-3.0-only

//! A Flux configuration, and the mistakes in how it loads the plugin.

use killbot_engine::Settings;
use killbot_engine::model::{accounting, duration, quoted};
use serde_json::Value;

use super::findings::{Findings, Level};
use super::keys;

pub const PLUGIN: &str = "killbot.so";
pub const ADD_ENTRY: &str =
    "add { load = \"killbot.so\" } to the end of the plugins list in [job-manager]";

pub struct Config(pub Value);

impl Config {
    /// Null if there is no such dotted key.
    pub fn get(&self, key: &str) -> &Value {
        key.split('.').fold(&self.0, |table, key| &table[key])
    }

    /// Empty if it defines none.
    pub fn queues(&self) -> Vec<&str> {
        self.get("queues").as_object().into_iter().flatten().map(|(name, _)| &**name).collect()
    }

    /// Seconds that Flux's policy has under a key such as `limits.duration`.
    pub fn policy_duration(&self, queue: &str, key: &str) -> Option<f64> {
        let read = |policy: &Value| {
            duration::from_json(key.split('.').fold(policy, |table, key| &table[key])).ok()
        };
        let seconds = read(&self.0["queues"][queue]["policy"]).or_else(|| read(&self.0["policy"]));
        // Flux takes 0 for no limit.
        seconds.filter(|&seconds| seconds > 0.0 && seconds.is_finite())
    }

    /// The entries of `[job-manager] plugins` that load something, each with its file's name. None
    /// if there is no such list.
    pub fn plugins(&self) -> Option<Vec<(&str, &Value)>> {
        let mut loaded = Vec::new();
        for entry in self.get("job-manager.plugins").as_array()? {
            if let Some(name) = entry["remove"].as_str() {
                loaded.retain(|(other, _)| name != "all" && name != *other);
            }
            let path = entry["load"].as_str();
            loaded.extend(path.and_then(|path| path.rsplit('/').next()).map(|name| (name, entry)));
        }
        Some(loaded)
    }

    /// Whether its list loads that plugin, or has a pattern that may.
    pub fn loads(&self, plugin: &str) -> bool {
        self.plugins().into_iter().flatten().any(|(name, _)| name == plugin || name.contains('*'))
    }

    pub fn entry(&self) -> Option<&Value> {
        self.plugins()?.into_iter().find(|(name, _)| *name == PLUGIN).map(|(_, entry)| entry)
    }

    /// What the plugin would take up at a restart, less the keys that it would refuse.
    pub fn settings(&self, findings: &mut Findings) -> Settings {
        self.check_misplaced(findings);
        let arguments = self.entry().map_or(&Value::Null, |entry| &entry["conf"]);
        let settings = keys::read(&[self.get("job-manager.killbot"), arguments], findings);
        let parent =
            |name: &str| Some((name.into(), self.0["queues"][name]["parent"].as_str()?.into()));
        Settings { parents: self.queues().into_iter().filter_map(parent).collect(), ..settings }
    }

    fn check_misplaced(&self, findings: &mut Findings) {
        for table in ["killbot", "job_manager", "jobmanager"] {
            if !self.get(table).is_null() {
                let text = format!("nothing reads the table [{table}]");
                let remedy = "the plugin's settings belong in [job-manager.killbot]";
                findings.add(Level::Problem, "misplaced-setting", text, remedy);
            }
        }
        for (queue, table) in self.get("queues").as_object().into_iter().flatten() {
            for key in table.as_object().map(keys::of_queue).unwrap_or_default() {
                findings.add(
                    Level::Problem,
                    "misplaced-setting",
                    format!("{key} is in Flux's own table for queue {}", quoted(queue)),
                    format!("move it to [job-manager.killbot.queues.{queue}]"),
                );
            }
        }
    }

    pub fn check_plugins(&self, findings: &mut Findings) {
        let names = Vec::from_iter(self.plugins().into_iter().flatten().map(|(name, _)| name));
        for name in names.iter().filter(|name| name.contains("killbot") && **name != PLUGIN) {
            findings.add(
                Level::Problem,
                "plugin-name",
                format!(
                    "the plugins list loads {}, and a plugin is known by its file's name",
                    quoted(name)
                ),
                "install it as killbot.so, and load that",
            );
        }
        if names.iter().filter(|name| **name == PLUGIN).count() > 1 {
            findings.add(
                Level::Problem,
                "plugin-twice",
                "the plugins list loads killbot.so twice, and so Flux will not start",
                "remove one of the entries",
            );
        }
        let remedy = "in the plugins list, put killbot.so after mf_priority.so";
        check_order(&names, "listed", remedy, findings);
    }
}

/// The last plugin to answer decides a job's priority.
pub fn check_order(plugins: &[&str], how: &str, remedy: &str, findings: &mut Findings) {
    let place = |name| plugins.iter().position(|other| *other == name);
    if place(PLUGIN).zip(place(accounting::PLUGIN)).is_some_and(|(ours, its)| ours < its) {
        let text = format!(
            "killbot.so is {how} before mf_priority.so, so requeued jobs lose their place, and \
             jobs that are held back miss changes of their fair share"
        );
        findings.add(Level::Problem, "plugin-order", text, remedy);
    }
}
