// SPDX-License-Identifier: LGPL-3.0-only
//! The settings that decide where a job is filed: its rank, and its place among the standby jobs.

use crate::job::JobFacts;
use crate::model::class::{Precedence, Role};
use crate::model::time::Duration;
use crate::settings::{Admission, Settings};

/// A longer time limit, or none, counts as this many seconds in a job's area.
const LONGEST_LIMIT: f64 = 7.0 * 86_400.0;

#[derive(Debug, Default, PartialEq)]
pub struct Ranking {
    settings: Settings,
    /// Without flux-accounting a user may name any bank.
    has_accounting: bool,
    lowest_tier: Option<i32>,
}

impl Ranking {
    pub fn new(settings: &Settings, has_accounting: bool) -> Self {
        let of_queues = settings.queues.values().filter_map(|it| it.tier);
        let of_banks = settings.banks.values().filter(|_| has_accounting).map(|it| it.tier);
        let lowest_tier = of_queues.chain(of_banks).min();
        Self { settings: settings.clone(), has_accounting, lowest_tier }
    }

    pub fn has_accounting(&self) -> bool {
        self.has_accounting
    }

    pub fn has_tiers(&self) -> bool {
        self.lowest_tier.is_some()
    }

    /// Standby jobs are those that can displace no other.
    pub fn precedence_of(&self, job: &JobFacts) -> Precedence {
        let tier = self.settings.tier_of(&job.queue, self.has_accounting.then_some(&job.bank));
        let role = match (self.lowest_tier.filter(|&lowest| lowest < 0), tier) {
            (None, None) => Role::new(job.class),
            (lowest, tier) if lowest == tier => Role::Standby,
            _ => Role::Normal,
        };
        Precedence { tier, class: job.class(), role }
    }

    /// Cores times seconds, for a standby job under careful admission. Otherwise it is 0.
    pub fn area_of(&self, job: &JobFacts, precedence: Precedence) -> u64 {
        if self.settings.admission == Admission::Open || !precedence.is_standby() {
            return 0;
        }
        let size = job.request.as_ref().map(|it| it.shape.each().times(it.shape.count()));
        let seconds = job.time_limit().seconds().min(LONGEST_LIMIT);
        (f64::from(size.map_or(1, |it| it.cores)) * seconds) as u64
    }

    pub fn grace_in(&self, queue: &str) -> Option<Duration> {
        self.settings.queues.get(queue)?.grace.map(Duration::from_seconds)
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
        let precedence = Ranking::new(&settings, has_accounting).precedence_of(&job);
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
    fn the_lowest_tier_below_zero_is_standby_whatever_the_class() {
        assert_eq!(precedence(json!({"queues.q.tier": -1}), false, normal(1, 1)).1, Role::Standby);
        assert_eq!(precedence(json!({"queues.q.tier": 0}), false, standby(1, 1)).1, Role::Normal);
        assert_eq!(precedence(json!({"queues.x.tier": -1}), false, standby(1, 1)).1, Role::Normal);
        assert_eq!(precedence(json!({"queues.x.tier": 1}), false, standby(1, 1)).1, Role::Standby);
    }
}
