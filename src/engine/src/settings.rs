//! The settings, shared by load arguments, `[job-manager.killbot]` and the simulator.

use crate::model::time::Duration;
use crate::model::{ParseError, duration, quoted, shown};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Handler {
    /// The cheapest set of jobs that lets a waiting job start.
    Minkill,
    /// Every eligible job in a queue under pressure.
    Overkill,
    /// One eligible job of such a queue each period.
    Onekill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    LostWork,
    Count,
    Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Any,
    Facility,
    Bank,
}

/// A site's say in the `preemptible-after` of one queue's jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct QueuePolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptible_after: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_preemptible_after: Option<f64>,
}

/// Durations are in seconds. docs/operators.md describes each key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    pub handler: Handler,
    pub kill_after: f64,
    pub kill_repeat: f64,
    pub dry_run: bool,
    pub order: Order,
    pub scope: Scope,
    pub patience: f64,
    pub grace: f64,
    pub plan_timeout: f64,
    pub max_plans: u32,
    /// Zero is no cap.
    pub max_kills: u32,
    pub max_kills_period: f64,
    pub requeue_guests: bool,
    pub log_size: u32,
    pub queues: BTreeMap<String, QueuePolicy>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            handler: Handler::Minkill,
            kill_after: 30.0,
            kill_repeat: 60.0,
            dry_run: false,
            order: Order::LostWork,
            scope: Scope::Any,
            patience: 0.0,
            grace: 0.0,
            plan_timeout: 600.0,
            max_plans: 3,
            max_kills: 0,
            max_kills_period: 3600.0,
            requeue_guests: false,
            log_size: 16 << 20,
            queues: BTreeMap::new(),
        }
    }
}

impl Settings {
    #[inline]
    pub(crate) fn kill_after(&self) -> Duration {
        Duration::from_seconds(self.kill_after)
    }

    #[inline]
    pub(crate) fn kill_repeat(&self) -> Duration {
        Duration::from_seconds(self.kill_repeat)
    }

    #[inline]
    pub(crate) fn patience(&self) -> Duration {
        Duration::from_seconds(self.patience)
    }

    #[inline]
    pub(crate) fn grace(&self) -> Duration {
        Duration::from_seconds(self.grace)
    }

    #[inline]
    pub(crate) fn plan_timeout(&self) -> Duration {
        Duration::from_seconds(self.plan_timeout)
    }

    #[inline]
    pub(crate) fn max_kills_period(&self) -> Duration {
        Duration::from_seconds(self.max_kills_period)
    }

    /// Each as the `key=value` of a load argument.
    pub fn as_arguments(&self) -> Vec<String> {
        let mut pairs = Vec::new();
        flatten("", &serde_json::json!(self), &mut pairs);
        pairs
    }

    /// The defaults with each table laid over them in turn, so that later tables win.
    pub fn from_tables<'a>(
        tables: impl IntoIterator<Item = &'a Value>,
    ) -> Result<Self, ParseError> {
        let mut settings = Self::default();
        for table in tables.into_iter().filter(|table| !table.is_null()) {
            for (key, value) in entries(table)? {
                settings.set(key, value)?;
            }
        }
        Ok(settings)
    }

    /// Sets one key. The error names it.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<(), ParseError> {
        let result = match key {
            "handler" => choice(value, "minkill, overkill or onekill").map(|v| self.handler = v),
            "kill-after" => finite(value).map(|v| self.kill_after = v),
            "kill-repeat" => positive(value).map(|v| self.kill_repeat = v),
            "dry-run" => switch(value).map(|v| self.dry_run = v),
            "order" => choice(value, "lost-work, count or priority").map(|v| self.order = v),
            "scope" => choice(value, "any, facility or bank").map(|v| self.scope = v),
            "patience" => finite(value).map(|v| self.patience = v),
            "grace" => finite(value).map(|v| self.grace = v),
            "plan-timeout" => positive(value).map(|v| self.plan_timeout = v),
            "max-plans" => count(value, 1).map(|v| self.max_plans = v),
            "max-kills" => count(value, 0).map(|v| self.max_kills = v),
            "max-kills-period" => positive(value).map(|v| self.max_kills_period = v),
            "requeue-guests" => switch(value).map(|v| self.requeue_guests = v),
            "log-size" => count(value, 4096).map(|v| self.log_size = v),
            "queues" => self.set_queues(value),
            _ => match key.strip_prefix("queues.").and_then(|rest| rest.rsplit_once('.')) {
                Some((queue, key)) => self.set_queue(queue, key, value),
                None => return Err(ParseError(format!("unknown setting {}", quoted(key)))),
            },
        };
        result.map_err(|error| ParseError(format!("{}: {error}", key.escape_debug())))
    }

    fn set_queues(&mut self, queues: &Value) -> Result<(), ParseError> {
        for (queue, table) in entries(queues)? {
            for (key, value) in entries(table)? {
                self.set_queue(queue, key, value).map_err(|error| {
                    ParseError(format!("{}.{}: {error}", queue.escape_debug(), key.escape_debug()))
                })?;
            }
        }
        Ok(())
    }

    fn set_queue(&mut self, queue: &str, key: &str, value: &Value) -> Result<(), ParseError> {
        let policy = self.queues.entry(queue.into()).or_default();
        let field = match key {
            "preemptible-after" => &mut policy.preemptible_after,
            "max-preemptible-after" => &mut policy.max_preemptible_after,
            _ => return Err(ParseError::new("unknown setting")),
        };
        *field = Some(duration::from_json(value)?).filter(|seconds| seconds.is_finite());
        Ok(())
    }

    /// The `preemptible-after` that a job gets in `queue`, or why it is refused.
    pub fn class_in_queue(
        &self,
        queue: &str,
        asked: Option<f64>,
    ) -> Result<Option<f64>, ParseError> {
        let Some(policy) = self.queues.get(queue) else { return Ok(asked) };
        let cap = policy.max_preemptible_after.unwrap_or(f64::INFINITY);
        match asked {
            Some(asked) if asked > cap => Err(ParseError(format!(
                "preemptible-after: queue {} allows at most {}",
                quoted(queue),
                duration::format(cap)
            ))),
            Some(_) => Ok(asked),
            None => {
                let class = policy.preemptible_after.unwrap_or(cap).min(cap);
                Ok(class.is_finite().then_some(class))
            }
        }
    }
}

fn entries(table: &Value) -> Result<&serde_json::Map<String, Value>, ParseError> {
    table.as_object().ok_or_else(|| ParseError(format!("{} is not a table", shown(table))))
}

fn choice<T: DeserializeOwned>(value: &Value, choices: &str) -> Result<T, ParseError> {
    let chosen = value.is_string().then(|| T::deserialize(value).ok()).flatten();
    chosen.ok_or_else(|| ParseError(format!("{} is not {choices}", shown(value))))
}

fn switch(value: &Value) -> Result<bool, ParseError> {
    let on = value.as_bool().or_else(|| value.as_str()?.parse().ok());
    on.ok_or_else(|| ParseError(format!("{} is not true or false", shown(value))))
}

fn finite(value: &Value) -> Result<f64, ParseError> {
    let seconds = duration::from_json(value)?;
    if seconds.is_finite() { Ok(seconds) } else { Err(ParseError::new("must be finite")) }
}

fn positive(value: &Value) -> Result<f64, ParseError> {
    let seconds = finite(value)?;
    if seconds > 0.0 { Ok(seconds) } else { Err(ParseError::new("must be more than 0")) }
}

fn count(value: &Value, least: u32) -> Result<u32, ParseError> {
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
    number.and_then(|n| u32::try_from(n).ok()).filter(|&n| n >= least).ok_or_else(|| {
        ParseError(format!("{} is not a whole number from {least} to {}", shown(value), u32::MAX))
    })
}

fn flatten(key: &str, value: &Value, pairs: &mut Vec<String>) {
    match value {
        Value::Object(table) => {
            for (name, value) in table {
                flatten(format!("{key}.{name}").trim_start_matches('.'), value, pairs);
            }
        }
        Value::String(text) => pairs.push(format!("{key}={text}")),
        // Only durations are floats.
        Value::Number(number) if number.is_f64() => {
            pairs.push(format!("{key}={}s", number.to_string().trim_end_matches(".0")));
        }
        other => pairs.push(format!("{key}={other}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn later_tables_win_key_by_key() {
        let config =
            json!({"kill-after": 5, "grace": "1m", "queues": {"s": {"preemptible-after": 0}}});
        let arguments = json!({"kill-after": "10s", "queues.s.max-preemptible-after": "1h"});
        let settings = Settings::from_tables([&config, &arguments]).unwrap();
        assert_eq!((settings.kill_after, settings.grace), (10.0, 60.0));
        assert_eq!(settings.class_in_queue("s", None), Ok(Some(0.0)));
        assert_eq!(settings.class_in_queue("s", Some(60.0)), Ok(Some(60.0)));
        assert!(settings.class_in_queue("s", Some(3601.0)).is_err());
        assert_eq!(settings.class_in_queue("other", None), Ok(None));
    }

    #[test]
    fn a_cap_alone_is_also_the_default() {
        let table = json!({"queues": {"s": {"max-preemptible-after": 60}}});
        assert_eq!(
            Settings::from_tables([&table]).unwrap().class_in_queue("s", None),
            Ok(Some(60.0))
        );
    }

    #[test]
    fn what_is_written_reads_back() {
        let settings = Settings::from_tables([&json!({"queues.a.preemptible-after": 3})]).unwrap();
        assert_eq!(Settings::from_tables([&json!(settings)]), Ok(settings));
    }

    #[test]
    fn a_bad_value_or_key_is_refused_by_name() {
        let cases = [
            ("handler", json!("maxkill")),
            ("kill-after", json!(-1)),
            ("kill-repeat", json!(0)),
            ("grace", json!("inf")),
            ("dry-run", json!(2)),
            ("max-plans", json!(0)),
            ("queues", json!({"a": {"colour": 1}})),
            ("kill-afterwards", json!(1)),
        ];
        for (key, value) in cases {
            let error = Settings::default().set(key, &value).unwrap_err();
            assert!(error.0.contains(key), "{error}");
        }
    }
}
