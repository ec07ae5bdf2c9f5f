// SPDX-License-Identifier: LGPL-3.0-only
//! The settings that decide where a job is filed: its rank and its group.

use crate::job::JobFacts;
use crate::model::class::{Precedence, Role, ShareStatus};
use crate::model::time::Duration;
use crate::settings::{Group, Handler, Settings};
use crate::survey::Groups;

#[derive(Debug, Default, PartialEq)]
pub struct Ranking {
    settings: Settings,
    groups: Groups,
    lowest_tier: Option<i32>,
    shares: Vec<(Group, f64)>,
}

impl Ranking {
    pub fn new(settings: &Settings, groups: Groups) -> Self {
        let queues = settings.queues.iter().filter(|it| !groups.absent_queues.contains(it.0));
        let banks = settings
            .banks
            .iter()
            .filter(|it| groups.has_accounting && !groups.absent_banks.contains(it.0));
        let lowest_tier =
            queues.map(|it| it.1.tier).chain(banks.map(|it| it.1.tier)).flatten().min();
        // The other handlers do not ask what would fit, and so would take back too much.
        let counts = |(group, _): &(Group, f64)| {
            settings.handler == Handler::Minkill
                && (groups.has_accounting || matches!(group, Group::Queue(_)))
        };
        let shares = settings.shares().filter(counts).collect();
        Self { settings: settings.clone(), groups, lowest_tier, shares }
    }

    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    /// A share implies a tier.
    pub fn has_tiers(&self) -> bool {
        self.lowest_tier.is_some() || !self.shares.is_empty()
    }

    /// The groups whose shares count, in order, with their percentages.
    pub fn shares(&self) -> &[(Group, f64)] {
        &self.shares
    }

    /// Which of those a job draws on.
    pub fn group_of(&self, job: &JobFacts) -> Option<usize> {
        if self.shares.is_empty() {
            return None;
        }
        let group = self.settings.group_of(&job.queue, self.bank_of(job))?;
        self.shares.binary_search_by(|it| it.0.cmp(&group)).ok()
    }

    fn bank_of<'a>(&self, job: &'a JobFacts) -> Option<&'a str> {
        self.groups.has_accounting.then_some(&job.bank)
    }

    /// A standby job has no tier and no promise, or is of the lowest tier if that is below 0.
    pub fn precedence_of(&self, job: &JobFacts) -> Precedence {
        let tier = self.settings.tier_of(&job.queue, self.bank_of(job));
        let role = match tier {
            None => Role::new(job.class),
            Some(tier) if tier < 0 && self.lowest_tier.is_none_or(|lowest| tier <= lowest) => {
                Role::Standby
            }
            Some(_) => Role::Normal,
        };
        let has_no_share = !self.shares.is_empty() && self.group_of(job).is_none();
        let share = if has_no_share { ShareStatus::Borrowed } else { ShareStatus::Neutral };
        Precedence { tier, class: job.class(), role, share }
    }

    pub fn special_grace(&self, job: &JobFacts) -> Option<Duration> {
        self.settings.special_grace(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::*;
    use serde_json::{Value, json};

    fn precedence(table: Value, has_accounting: bool, job: JobFacts) -> (Option<i32>, Role) {
        let settings = Settings::from_tables([&table]).unwrap();
        let job = JobFacts { queue: "q".into(), bank: "b".into(), ..job };
        let precedence = Ranking::new(
            &settings,
            Groups { has_accounting, absent_queues: ["typo".into()].into(), ..Groups::default() },
        )
        .precedence_of(&job);
        (precedence.tier, precedence.role)
    }

    #[test]
    fn a_queues_tier_comes_first_and_a_banks_needs_accounting() {
        let (both, bank) =
            (json!({"queues.q.tier": 1, "banks.b.tier": 2}), json!({"banks.b.tier": 2}));
        assert_eq!(precedence(both, true, normal(1, 1)).0, Some(1));
        assert_eq!(
            [true, false].map(|on| precedence(bank.clone(), on, normal(1, 1)).0),
            [Some(2), None]
        );
    }

    #[test]
    fn only_a_queue_that_exists_can_have_the_lowest_tier() {
        let role = |other: &str| {
            precedence(json!({"queues.q.tier": -1, other: -2}), false, normal(1, 1)).1
        };
        assert_eq!(["queues.x.tier", "queues.typo.tier"].map(role), [Role::Normal, Role::Standby]);
    }

    #[test]
    fn the_lowest_tier_below_zero_is_standby_whatever_the_class() {
        assert_eq!(precedence(json!({"queues.q.tier": -1}), false, normal(1, 1)).1, Role::Standby);
        assert_eq!(precedence(json!({"queues.q.tier": 0}), false, standby(1, 1)).1, Role::Normal);
        assert_eq!(precedence(json!({"queues.x.tier": -1}), false, standby(1, 1)).1, Role::Standby);
        assert_eq!(precedence(json!({"queues.x.tier": 1}), false, standby(1, 1)).1, Role::Standby);
    }
}
