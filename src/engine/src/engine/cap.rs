//! `max-kills`: the cap on kills in a period.

use super::Engine;

impl Engine {
    /// The times of the kills that count against `max-kills`, to be kept over a reload.
    pub fn recent_kills(&self) -> impl Iterator<Item = f64> + '_ {
        self.recent_kills.iter().copied()
    }

    /// Takes up what [`Engine::recent_kills`] gave before a reload.
    pub fn set_recent_kills(&mut self, times: impl IntoIterator<Item = f64>) {
        self.recent_kills = times.into_iter().collect();
    }

    /// How many more jobs `max-kills` allows to be ended, counting those already planned.
    pub(super) fn kill_allowance(&mut self) -> usize {
        if self.settings.max_kills == 0 {
            return usize::MAX;
        }
        let expired = |time: &mut f64| *time + self.settings.max_kills_period <= self.now;
        while self.recent_kills.pop_front_if(expired).is_some() {}
        let victims = self.plans.values().flat_map(|plan| &plan.victims);
        let planned = victims.filter(|victim| self.tenants.contains_key(*victim)).count();
        (self.settings.max_kills as usize).saturating_sub(self.recent_kills.len() + planned)
    }

    /// When the oldest kill stops counting against `max-kills`.
    pub(super) fn kill_cap_eases(&mut self) -> Option<f64> {
        let eases = self.recent_kills.front()? + self.settings.max_kills_period;
        self.pace.wake_by(eases);
        Some(eases)
    }
}
