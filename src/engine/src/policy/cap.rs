// SPDX-License-Identifier: LGPL-3.0-only

//! `max-kills`: the cap on kills in a period.

use crate::model::time::Instant;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    /// How many more jobs may be chosen.
    pub kills: usize,
    /// When the oldest kill stops counting.
    pub grows_at: Option<Instant>,
}

pub fn counts(settings: &Settings, kill: Instant, now: Instant) -> bool {
    kill + settings.max_kills_period() > now
}

/// `kills` come oldest first.
pub fn allowance(
    settings: &Settings,
    kills: impl Iterator<Item = Instant>,
    now: Instant,
) -> Allowance {
    if settings.max_kills == 0 {
        return Allowance { kills: usize::MAX, grows_at: None };
    }
    let mut recent = kills.filter(|&kill| counts(settings, kill, now)).peekable();
    let grows_at = recent.peek().map(|&oldest| oldest + settings.max_kills_period());
    Allowance { kills: (settings.max_kills as usize).saturating_sub(recent.count()), grows_at }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::at;

    #[test]
    fn recent_kills_use_up_the_cap() {
        let settings = Settings { max_kills: 4, max_kills_period: 60.0, ..Settings::default() };
        let kills = [10.0, 50.0, 70.0].map(at).into_iter();
        let left = allowance(&settings, kills, at(100.0));
        assert_eq!(left, Allowance { kills: 2, grows_at: Some(at(110.0)) });
    }
}
