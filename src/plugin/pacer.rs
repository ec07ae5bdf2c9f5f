// SPDX-License-Identifier: LGPL-3.0-only

//! When the timer fires, and how long its turn may last.

use std::cell::Cell;

/// Seconds of the job manager's time that one turn may use, counting what its actions bring on.
const TURN: f64 = 0.002;
/// After a full turn the job manager gets this many times as long for its own work.
const BREATHER: f64 = 1.5;

#[derive(Default)]
pub struct Pacer {
    fires_at: Cell<Option<f64>>,
    /// After a full turn the job manager is left alone until then.
    breather_ends: Cell<f64>,
    /// In seconds of CPU time.
    longest_call: Cell<f64>,
}

impl Pacer {
    /// The delay to set the timer to, unless it will fire by `due` as it is.
    pub fn bring_forward(&self, due: f64, now: impl FnOnce() -> f64) -> Option<f64> {
        let due = due.max(self.breather_ends.get());
        (due < self.fires_at.get().unwrap_or(f64::INFINITY)).then(|| {
            let now = now();
            // Anything due is due alike, so that a run of events arms the timer once.
            self.fires_at.set(Some(if due <= now { 0.0 } else { due }));
            due - now
        })
    }

    pub fn timer_fired(&self) {
        self.fires_at.set(None);
    }

    /// None during a breather, for the timer can fire early.
    pub fn begin_turn(&self, now: f64) -> Option<Turn<'_>> {
        (now >= self.breather_ends.get()).then_some(Turn { pacer: self, began: now, owed: 0.0 })
    }

    /// Returns whether it is the longest so far.
    pub fn note_call(&self, seconds: f64) -> bool {
        seconds > self.longest_call.replace(seconds.max(self.longest_call.get()))
    }
}

pub struct Turn<'a> {
    pacer: &'a Pacer,
    began: f64,
    owed: f64,
}

impl Turn<'_> {
    /// Counts time that the job manager will spend later because of this turn.
    pub fn owe(&mut self, seconds: f64) {
        self.owed += seconds;
    }

    /// False once its time is used up, which begins a breather.
    pub fn goes_on(&self, now: f64) -> bool {
        let spent = now - self.began;
        let is_full = spent + self.owed > TURN;
        if is_full {
            self.pacer.breather_ends.set(now + self.owed + spent * BREATHER);
        }
        !is_full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timer_is_set_only_to_fire_sooner() {
        let pacer = Pacer::default();
        let delays = [f64::INFINITY, 60.0, 70.0, 55.0, 50.0, 40.0];
        let delays = delays.map(|due| pacer.bring_forward(due, || 50.0));
        assert_eq!(delays, [None, Some(10.0), None, Some(5.0), Some(0.0), None]);
        pacer.timer_fired();
        assert_eq!(pacer.bring_forward(70.0, || 50.0), Some(20.0));
    }

    #[test]
    fn what_a_turn_owes_fills_it_and_lengthens_the_breather() {
        let pacer = Pacer::default();
        let mut turn = pacer.begin_turn(0.0).unwrap();
        let now = TURN / 2.0;
        assert!(turn.goes_on(now));
        turn.owe(TURN);
        assert!(!turn.goes_on(now));
        let breather_ends = now + TURN + now * BREATHER;
        assert_eq!(pacer.bring_forward(0.0, || now), Some(breather_ends - now));
        assert!(pacer.begin_turn(now + TURN).is_none());
        assert!(pacer.begin_turn(breather_ends).is_some());
    }

    #[test]
    fn only_a_longer_call_is_the_longest() {
        let pacer = Pacer::default();
        assert_eq!([2.0, 1.0, 2.0, 3.0].map(|s| pacer.note_call(s)), [true, false, false, true]);
    }
}
