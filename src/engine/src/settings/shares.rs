// SPDX-License-Identifier: LGPL-3.0-only

//! The shares that the settings give, and which of them a job draws on.

use super::{Group, Settings};
use crate::model::ParseError;
use std::collections::BTreeSet;

/// Thirds and the like add up to a hair over the whole.
const ROUNDING: f64 = 1e-9;

impl Settings {
    /// Each group that has a share, in order, with its percentage.
    pub fn shares(&self) -> impl Iterator<Item = (Group, f64)> {
        let queues = self.queues.iter().map(|(name, it)| (Group::Queue(name.clone()), it.share));
        let banks = self.banks.iter().map(|(name, it)| (Group::Bank(name.clone()), it.share));
        queues.chain(banks).filter_map(|(group, share)| Some((group, share?)))
    }

    /// A job's queue if that has a share, or else the queue's parent, or else its bank.
    pub fn group_of(&self, queue: &str, bank: Option<&str>) -> Option<Group> {
        let mut queues = [queue].into_iter().chain(self.parents.get(queue).map(String::as_str));
        let queue = queues.find(|&name| self.queues.get(name).is_some_and(|it| it.share.is_some()));
        let bank = bank.filter(|&name| self.banks.get(name).is_some_and(|it| it.share.is_some()));
        queue.map(|name| Group::Queue(name.into())).or(bank.map(|name| Group::Bank(name.into())))
    }

    /// The queues whose jobs may displace those of a queue that has no settings.
    pub fn privileged_queues(&self) -> impl Iterator<Item = &String> {
        let named = BTreeSet::from_iter(self.queues.keys().chain(self.parents.keys()));
        named
            .into_iter()
            .filter(|name| self.queue(name).tier > Some(0) || self.group_of(name, None).is_some())
    }

    /// What no one key can show to be wrong.
    pub fn check_shares(&self) -> Result<(), ParseError> {
        let total: f64 = self.shares().map(|(_, share)| share).sum();
        if total > 100.0 + ROUNDING {
            let total = (total * 1e6).round() / 1e6;
            return Err(ParseError(format!("the shares add up to {total}%, which is over 100%")));
        }
        let queues = self.queues.values().map(|it| it.tier);
        let lowest = queues.chain(self.banks.values().map(|it| it.tier)).flatten().min();
        for (group, _) in self.shares() {
            let tier = match &group {
                Group::Queue(name) => self.queue(name).tier,
                Group::Bank(name) => self.banks[name].tier,
            };
            if tier == lowest && tier.is_some_and(|tier| tier < 0) {
                return Err(ParseError(format!(
                    "{group} cannot have a share: its tier is the standby tier, whose jobs only fill \
                     idle nodes"
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn read(table: Value) -> Result<Settings, String> {
        Settings::from_tables([&table]).map_err(|error| error.0)
    }

    #[test]
    fn shares_over_the_whole_or_for_the_standby_tier_are_refused() {
        let over = read(json!({"queues.a.share": 60, "banks.b.share": "40.5%"}));
        assert_eq!(over, Err("the shares add up to 100.5%, which is over 100%".into()));
        let banks = json!({"b": {"share": 1, "tier": -1}});
        assert!(read(json!({"banks": banks})).unwrap_err().contains("standby tier"));
        assert!(read(json!({"banks": banks, "queues.a.tier": -2})).is_ok());
        let [a, b, c] = [33.4, 33.3, 33.3];
        assert!(
            read(json!({"queues.a.share": a, "queues.b.share": b, "banks.c.share": c})).is_ok()
        );
    }

    #[test]
    fn a_share_is_written_as_it_is_read() {
        let settings = read(json!({"queues.a.share": "12.5%", "banks.b.share": 40})).unwrap();
        let written = settings.as_arguments();
        assert!(
            ["queues.a.share=12.5", "banks.b.share=40"]
                .iter()
                .all(|it| written.contains(&it.to_string()))
        );
    }

    #[test]
    fn a_queues_share_comes_before_a_banks_and_alone_means_tier_0() {
        let table = json!({"queues.q.share": 10, "banks.b.share": 10, "banks.high.tier": 2});
        let settings = read(table).unwrap();
        let terms = |queue, bank| (settings.group_of(queue, bank), settings.tier_of(queue, bank));
        assert_eq!(terms("q", Some("b")), (Some(Group::Queue("q".into())), Some(0)));
        assert_eq!(terms("q", Some("high")), (Some(Group::Queue("q".into())), Some(2)));
        assert_eq!(terms("x", Some("b")), (Some(Group::Bank("b".into())), Some(0)));
        assert_eq!(terms("x", None), (None, None));
    }

    #[test]
    fn a_virtual_queue_has_its_parents_tier_share_and_caps_unless_it_has_its_own() {
        let queues = json!({
            "batch": {"tier": 1, "share": 40, "max-preemptible-after": 60, "kill-after": 5},
            "own": {"tier": 2, "share": 10, "max-preemptible-after": 600},
        });
        let mut settings = read(json!({"queues": queues})).unwrap();
        settings.parents = ["plain", "own"].map(|it| (it.into(), "batch".into())).into();
        let terms = |queue| {
            let class = settings.class_in_queue(queue, None).unwrap();
            (settings.tier_of(queue, None), settings.group_of(queue, None), class)
        };
        assert_eq!(terms("plain"), (Some(1), Some(Group::Queue("batch".into())), Some(60.0)));
        assert_eq!(terms("own"), (Some(2), Some(Group::Queue("own".into())), Some(600.0)));
        assert!(settings.class_in_queue("plain", Some(61.0)).is_err());
        assert_eq!(settings.kill_after_in("own").seconds(), 5.0);
    }
}
