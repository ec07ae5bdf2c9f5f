// SPDX-License-Identifier: LGPL-3.0-only

//! The settings, shared by load arguments, `[job-manager.killbot]` and the simulator.

mod groups;
mod shares;
mod values;

pub use groups::{BankPolicy, Group, QueuePolicy};
pub use values::patience::AUTO;

use crate::job::JobFacts;
use crate::model::attributes::Wishes;
use crate::model::time::Duration;
use crate::model::{ParseError, duration, quoted};
use groups::Policy;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use values::{choice, count, entries, finite, patience, positive, short, switch};

/// A shorter period or timeout counts as this many seconds, or the plugin would spin.
const SHORTEST_PERIOD: f64 = 0.1;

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
    Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Any,
    Facility,
    Bank,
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
    /// Or [`AUTO`].
    #[serde(with = "patience")]
    pub patience: f64,
    pub max_patience: f64,
    pub steer: bool,
    pub grace: f64,
    /// In place of `grace`, for a job that is to be signalled.
    #[serde(default)]
    pub signal_grace: f64,
    pub plan_timeout: f64,
    pub max_plans: u32,
    /// Zero is no cap.
    pub max_kills: u32,
    pub max_kills_per_user: u32,
    pub max_kills_period: f64,
    /// Zero is no limit.
    pub max_preemptions: u32,
    pub requeue_dependents: bool,
    pub requeue_guests: bool,
    pub log_size: u32,
    pub queues: BTreeMap<String, QueuePolicy>,
    pub banks: BTreeMap<String, BankPolicy>,
    /// Each virtual queue's parent. It comes from Flux's own configuration, and is no setting.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parents: BTreeMap<String, String>,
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
            max_patience: 3600.0,
            steer: true,
            grace: 0.0,
            signal_grace: 60.0,
            plan_timeout: 600.0,
            max_plans: 3,
            max_kills: 0,
            max_kills_per_user: 0,
            max_kills_period: 3600.0,
            max_preemptions: 0,
            requeue_dependents: true,
            requeue_guests: false,
            log_size: 16 << 20,
            queues: BTreeMap::new(),
            banks: BTreeMap::new(),
            parents: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// A virtual queue has its parent's settings, where it has none of its own.
    pub fn queue(&self, name: &str) -> QueuePolicy {
        let own = |name: &str| self.queues.get(name).copied().unwrap_or_default();
        self.parents.get(name).map_or_else(|| own(name), |parent| own(name).or(own(parent)))
    }

    fn in_queue(&self, queue: &str, own: fn(&QueuePolicy) -> Option<f64>, usual: f64) -> Duration {
        Duration::from_seconds(own(&self.queue(queue)).unwrap_or(usual))
    }

    pub(crate) fn kill_after_in(&self, queue: &str) -> Duration {
        self.in_queue(queue, |it| it.kill_after, self.kill_after)
    }

    /// The instance's, and those of the queues that have their own.
    pub(crate) fn all_kill_afters(&self) -> impl Iterator<Item = Duration> {
        let own = self.queues.values().filter_map(|it| it.kill_after);
        own.chain([self.kill_after]).map(Duration::from_seconds)
    }

    /// Zero under `auto`.
    pub(crate) fn fixed_patience_in(&self, queue: &str) -> Duration {
        match self.in_queue(queue, |it| it.patience, self.patience) {
            Duration::FOREVER => Duration::ZERO,
            fixed => fixed,
        }
    }

    /// Zero unless `patience` is `auto`.
    pub(crate) fn max_patience_in(&self, queue: &str) -> Duration {
        match self.in_queue(queue, |it| it.patience, self.patience) {
            Duration::FOREVER => self.in_queue(queue, |it| it.max_patience, self.max_patience),
            _ => Duration::ZERO,
        }
    }

    pub(crate) fn has_auto_patience(&self) -> bool {
        self.patience == AUTO || self.queues.values().any(|it| it.patience == Some(AUTO))
    }

    /// Whether the jobs of some queue may wait longer or shorter than others before a kill.
    pub(crate) fn has_delays_by_queue(&self) -> bool {
        self.queues.values().any(|it| it.kill_after.or(it.patience).or(it.max_patience).is_some())
    }

    /// The grace that the site gives this job, if that is not `grace`.
    pub(crate) fn special_grace(&self, job: &JobFacts) -> Option<Duration> {
        let of_queue = self.queue(&job.queue).grace;
        let of_signal = || self.wishes_of(job).signal.map(|_| self.signal_grace);
        of_queue.or_else(of_signal).map(Duration::from_seconds)
    }

    /// Of any queue. Few jobs may have `signal-grace`, so it does not count here.
    pub fn longest_grace(&self) -> f64 {
        self.queues.values().filter_map(|it| it.grace).fold(self.grace, f64::max)
    }

    #[inline]
    pub(crate) fn grace(&self) -> Duration {
        Duration::from_seconds(self.grace)
    }

    #[inline]
    pub(crate) fn kill_repeat(&self) -> Duration {
        Duration::from_seconds(self.kill_repeat.max(SHORTEST_PERIOD))
    }

    #[inline]
    pub(crate) fn plan_timeout(&self) -> Duration {
        Duration::from_seconds(self.plan_timeout.max(SHORTEST_PERIOD))
    }

    #[inline]
    pub(crate) fn max_kills_period(&self) -> Duration {
        Duration::from_seconds(self.max_kills_period)
    }

    /// A queue's tier, or else a bank's, or else 0 if either has a share. The bank must be one that
    /// flux-accounting has validated.
    pub fn tier_of(&self, queue: &str, bank: Option<&str>) -> Option<i32> {
        let tier = self.queue(queue).tier.or_else(|| self.banks.get(bank?)?.tier);
        tier.or_else(|| self.group_of(queue, bank).map(|_| 0))
    }

    /// A job's wishes, with the defaults of its queue and of the instance for what it left open.
    /// A queue's `requeue` is not among them: only the submitter knows whether its waiter can follow.
    pub fn wishes_of(&self, job: &JobFacts) -> Wishes {
        let (own, queue) = (job.wishes, self.queue(&job.queue));
        Wishes {
            signal: own.signal.or(queue.signal.filter(|_| !own.declines_signal)),
            dependents_follow: own.dependents_follow.or(Some(self.requeue_dependents)),
            ..own
        }
    }

    /// Each as the `key=value` of a load argument.
    pub fn as_arguments(&self) -> Vec<String> {
        let mut pairs = Vec::new();
        let own = Self { parents: BTreeMap::new(), ..self.clone() };
        flatten("", &serde_json::json!(own), &mut pairs);
        pairs
    }

    /// The defaults with each table laid over them in turn, so that later tables win.
    pub fn from_tables<'a>(
        tables: impl IntoIterator<Item = &'a Value>,
    ) -> Result<Self, ParseError> {
        let (mut settings, mut named) = (Self::default(), Vec::new());
        for table in tables.into_iter().filter(|table| !table.is_null()) {
            for (key, value) in entries(table)? {
                settings.set(key, value)?;
                named.push(key.as_str());
            }
        }
        // A site that sets one grace means it for every job.
        if named.contains(&"grace") && !named.contains(&"signal-grace") {
            settings.signal_grace = settings.grace;
        }
        settings.check_shares()?;
        Ok(settings)
    }

    /// Sets one key. The error names it.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<(), ParseError> {
        let (table, rest) = key.split_once('.').unwrap_or((key, ""));
        short("a setting's name", key)?;
        let result =
            short("a value", value.as_str().unwrap_or_default()).and_then(|()| match table {
                "queues" => set_in(&mut self.queues, rest, value),
                "banks" => set_in(&mut self.banks, rest, value),
                _ => self.set_own(key, value),
            });
        result.map_err(|error| match error.0.as_str() {
            "" => ParseError(format!("unknown setting {}", quoted(key))),
            cause => ParseError(format!("{}: {cause}", key.escape_debug())),
        })
    }

    /// The error is empty for a key that is unknown.
    fn set_own(&mut self, key: &str, value: &Value) -> Result<(), ParseError> {
        match key {
            "handler" => choice(value, "minkill, overkill or onekill").map(|v| self.handler = v),
            "kill-after" => finite(value).map(|v| self.kill_after = v),
            "kill-repeat" => positive(value).map(|v| self.kill_repeat = v),
            "dry-run" => switch(value).map(|v| self.dry_run = v),
            "order" => choice(value, "lost-work, count, priority or class").map(|v| self.order = v),
            "scope" => choice(value, "any, facility or bank").map(|v| self.scope = v),
            "patience" => patience::read(value).map(|v| self.patience = v),
            "max-patience" => finite(value).map(|v| self.max_patience = v),
            "steer" => switch(value).map(|v| self.steer = v),
            "grace" => finite(value).map(|v| self.grace = v),
            "signal-grace" => finite(value).map(|v| self.signal_grace = v),
            "plan-timeout" => positive(value).map(|v| self.plan_timeout = v),
            "max-plans" => count(value, 1).map(|v| self.max_plans = v),
            "max-kills" => count(value, 0).map(|v| self.max_kills = v),
            "max-kills-per-user" => count(value, 0).map(|v| self.max_kills_per_user = v),
            "max-preemptions" => count(value, 0).map(|v| self.max_preemptions = v),
            "requeue-dependents" => switch(value).map(|v| self.requeue_dependents = v),
            "max-kills-period" => positive(value).map(|v| self.max_kills_period = v),
            "requeue-guests" => switch(value).map(|v| self.requeue_guests = v),
            "log-size" => count(value, 4096).map(|v| self.log_size = v),
            _ => Err(ParseError::new("")),
        }
    }

    /// The `preemptible-after` that a job gets in `queue`, or why it is refused.
    pub fn class_in_queue(
        &self,
        queue: &str,
        asked: Option<f64>,
    ) -> Result<Option<f64>, ParseError> {
        let policy = self.queue(queue);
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

/// `path` is `NAME.KEY`, or is empty for a table of tables. A name may hold dots.
fn set_in<G: Policy>(
    groups: &mut BTreeMap<String, G>,
    path: &str,
    value: &Value,
) -> Result<(), ParseError> {
    let mut set = |name: &str, key: &str, value| match name {
        "" => Err(ParseError::new("the name is empty")),
        name => groups.entry(name.into()).or_default().set(key, value),
    };
    if let Some((name, key)) = path.rsplit_once('.') {
        return set(name, key, value);
    } else if !path.is_empty() {
        return Err(ParseError::new(""));
    }
    for (name, table) in entries(value)? {
        for (key, value) in entries(table)? {
            [name, key].into_iter().try_for_each(|part| short("a name", part))?;
            set(name, key, value).map_err(|error| {
                ParseError(format!("{}.{}: {error}", name.escape_debug(), key.escape_debug()))
            })?;
        }
    }
    Ok(())
}

fn flatten(key: &str, value: &Value, pairs: &mut Vec<String>) {
    match value {
        Value::Object(table) => {
            for (name, value) in table {
                flatten(format!("{key}.{name}").trim_start_matches('.'), value, pairs);
            }
        }
        Value::String(text) => pairs.push(format!("{key}={text}")),
        // Only durations and shares are floats.
        Value::Number(number) if number.is_f64() => {
            let unit = if key.ends_with(".share") { "" } else { "s" };
            pairs.push(format!("{key}={}{unit}", number.to_string().trim_end_matches(".0")));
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
    fn a_job_that_is_to_be_signalled_has_a_grace_unless_the_site_says_otherwise() {
        let grace = |table: Value, own: Value| {
            let wishes = Wishes::parse(Some(&own), None).unwrap();
            let job =
                JobFacts { queue: "q".into(), wishes, ..crate::state::fixtures::normal(1, 1) };
            let settings = Settings::from_tables([&table]).unwrap();
            settings.special_grace(&job).unwrap_or(settings.grace()).seconds()
        };
        let signal = || json!({"signal": "USR1"});
        assert_eq!([grace(json!({}), signal()), grace(json!({}), json!({}))], [60.0, 0.0]);
        assert_eq!(grace(json!({"queues.q.signal": "TERM"}), json!({})), 60.0);
        assert_eq!(grace(json!({"grace": 0}), signal()), 0.0);
        assert_eq!(grace(json!({"grace": 5}), signal()), 5.0);
        assert_eq!(grace(json!({"grace": 0, "signal-grace": 9}), signal()), 9.0);
        assert_eq!(grace(json!({"queues.q.grace": 0, "signal-grace": 9}), signal()), 0.0);
    }

    #[test]
    fn what_is_written_reads_back() {
        let table = json!({
            "patience": "auto", "banks.x:y@z.org.tier": "-2",
            "queues": {"a": {"preemptible-after": 3, "patience": "auto", "signal": "USR2"}},
        });
        let settings = Settings::from_tables([&table]).unwrap();
        assert_eq!(settings.tier_of("a", Some("x:y@z.org")), Some(-2));
        assert_eq!(Settings::deserialize(json!(settings)).unwrap(), settings);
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
            ("banks.a.tier", json!(1.5)),
            ("queues.a", json!(1)),
            ("queues..tier", json!(1)),
            ("queues", json!({"": {"tier": 1}})),
            ("queues.a.share", json!(101)),
            ("banks.a.share", json!("-1%")),
            ("banks.a.share", json!("nan")),
        ];
        for (key, value) in cases {
            let error = Settings::default().set(key, &value).unwrap_err();
            assert!(error.0.contains(key), "{error}");
        }
    }

    #[test]
    fn a_huge_name_or_value_is_refused_in_few_words() {
        let huge = "1".repeat(1 << 20);
        let tables =
            [json!({"grace": huge}), json!({&huge: 1}), json!({"queues": {&huge: {"tier": 1}}})];
        for table in tables {
            let error = Settings::from_tables([&table]).unwrap_err().0;
            assert!(
                error.len() < 100 && error.contains("1048576 bytes is over the limit"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_job_may_override_or_decline_its_queues_defaults() {
        let table = json!({"queues.q.signal": "USR1", "queues.q.requeue": 5});
        let settings = Settings::from_tables([&table]).unwrap();
        let wishes = |own: Value| {
            let wishes = Wishes::parse(Some(&own), None).unwrap();
            let job =
                JobFacts { queue: "q".into(), wishes, ..crate::state::fixtures::standby(1, 1) };
            let Wishes { signal, requeue, .. } = settings.wishes_of(&job);
            (signal, requeue)
        };
        assert_eq!(wishes(json!({})), (Some(10), 0));
        assert_eq!(wishes(json!({"signal": "USR2", "requeue": 1})), (Some(12), 1));
        assert_eq!(wishes(json!({"signal": "none", "requeue": 0})), (None, 0));
    }

    #[test]
    fn a_tiny_period_counts_as_the_shortest() {
        let settings = Settings::from_tables([&json!({"kill-repeat": 1e-9})]).unwrap();
        assert_eq!(settings.kill_repeat().seconds(), SHORTEST_PERIOD);
    }
}
