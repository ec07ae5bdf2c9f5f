// SPDX-License-Identifier: LGPL-3.0-only
//! `max-kills` and `max-kills-per-user`: the caps on kills in a period.

use crate::model::time::Instant;
use crate::reason::Reason;
use crate::settings::Settings;
use std::collections::{BTreeMap, VecDeque};

/// The kills that count against a cap, oldest first.
#[derive(Clone, Debug, Default)]
pub struct RecentKills {
    pub all: VecDeque<Instant>,
    /// Each with the user for whose job it was made, whatever became of that job.
    pub by_user: VecDeque<(Instant, u32)>,
}

fn counts(settings: &Settings, kill: Instant, now: Instant) -> bool {
    kill + settings.max_kills_period() > now
}

impl RecentKills {
    pub fn add(&mut self, settings: &Settings, now: Instant, user: Option<u32>) {
        while self.all.front().is_some_and(|&kill| !counts(settings, kill, now)) {
            self.all.pop_front();
        }
        while self.by_user.front().is_some_and(|kill| !counts(settings, kill.0, now)) {
            self.by_user.pop_front();
        }
        self.all.extend((settings.max_kills > 0).then_some(now));
        self.by_user.extend(user.filter(|_| settings.max_kills_per_user > 0).map(|it| (now, it)));
    }

    pub fn allowance(&self, settings: &Settings, now: Instant) -> Allowance {
        let whole = |cap: u32| Left {
            kills: if cap == 0 { usize::MAX } else { cap as usize },
            grows_at: None,
        };
        let (all, for_new_user) = (whole(settings.max_kills), whole(settings.max_kills_per_user));
        let mut left = Allowance { all, for_new_user, by_user: BTreeMap::new() };
        let spend = |left: &mut Left, kill: Instant| {
            if counts(settings, kill, now) {
                left.kills = left.kills.saturating_sub(1);
                left.grows_at.get_or_insert(kill + settings.max_kills_period());
            }
        };
        self.all.iter().for_each(|&kill| spend(&mut left.all, kill));
        self.by_user.iter().for_each(|&(kill, user)| spend(left.of_user(user), kill));
        left
    }
}

/// Under one cap.
#[derive(Clone, Copy, Debug, Default)]
struct Left {
    kills: usize,
    /// When the oldest kill stops counting.
    grows_at: Option<Instant>,
}

/// How many more jobs may be chosen.
#[derive(Clone, Debug, Default)]
pub struct Allowance {
    all: Left,
    for_new_user: Left,
    by_user: BTreeMap<u32, Left>,
}

impl Allowance {
    fn of_user(&mut self, user: u32) -> &mut Left {
        self.by_user.entry(user).or_insert(self.for_new_user)
    }

    pub fn kills_for(&self, user: u32) -> usize {
        self.all.kills.min(self.by_user.get(&user).unwrap_or(&self.for_new_user).kills)
    }

    pub fn spend(&mut self, user: u32, kills: usize) {
        self.all.kills = self.all.kills.saturating_sub(kills);
        let own = self.of_user(user);
        own.kills = own.kills.saturating_sub(kills);
    }

    /// The cap that so many kills would exceed, and when it eases.
    pub fn refusal(&self, user: u32, kills: usize) -> (Reason, Instant) {
        let own = self.by_user.get(&user).unwrap_or(&self.for_new_user);
        let eases = if kills > own.kills { own.grows_at } else { self.all.grows_at };
        let until = eases.map(Instant::seconds);
        let reason = if kills > own.kills {
            Reason::UserKillCap { until }
        } else {
            Reason::KillCap { until }
        };
        (reason, eases.unwrap_or(Instant::NEVER))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::at;

    #[test]
    fn recent_kills_use_up_each_cap() {
        let settings = Settings {
            max_kills: 5,
            max_kills_per_user: 3,
            max_kills_period: 60.0,
            ..Settings::default()
        };
        let mut kills = RecentKills::default();
        for (time, user) in [(10.0, 1), (45.0, 2), (50.0, 1), (70.0, 1)] {
            kills.add(&settings, at(time), Some(user));
        }
        let left = kills.allowance(&settings, at(100.0));
        assert_eq!([1, 2, 3].map(|user| left.kills_for(user)), [1, 2, 2]);
        assert_eq!(left.refusal(1, 2).0, Reason::UserKillCap { until: Some(110.0) });
        assert_eq!(left.refusal(3, 3).0, Reason::KillCap { until: Some(105.0) });
    }
}
