// SPDX-License-Identifier: LGPL-3.0-only

//! The states of a plan, and the one function that moves it between them.
//! docs/architecture.md has the diagram.

use crate::model::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Victims are chosen. `is_deferred` if they know nothing of it, and jobs ahead must start first.
    Chosen {
        is_deferred: bool,
    },
    Warned {
        deadline: Instant,
    },
    /// They are being ended, one at a time.
    Ending,
    /// Nothing is left but to wait for the resources, and for the job to start.
    Freeing,
    /// A dry run: the victims count as gone, so that the next job does not count on them.
    Rehearsed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Defer,
    /// Some victims are warned, or found to have been, and may be ended at the deadline.
    Warn {
        deadline: Instant,
    },
    /// Warnings have gone out late, and the grace must not be the shorter for it.
    Delay(Duration),
    End,
    Rehearse,
    /// The last check before a kill has failed, so the planner must look again.
    Halt,
    NoVictimsLeft,
}

impl Step {
    pub const FIRST: Self = Self::Chosen { is_deferred: false };

    /// An input that does not apply leaves the step as it is.
    pub fn after(self, input: Input) -> Self {
        use {Input::*, Step::*};
        match (self, input) {
            (Freeing | Rehearsed, _) => self,
            (_, NoVictimsLeft) => Freeing,
            (Ending, Halt) => Warned { deadline: Instant::EPOCH },
            (Chosen { .. }, Defer) => Chosen { is_deferred: true },
            (Chosen { .. }, Rehearse) => Rehearsed,
            (Chosen { .. } | Warned { .. }, Warn { deadline }) => Warned { deadline },
            (Warned { deadline }, Delay(delay)) => Warned { deadline: deadline + delay },
            (Chosen { .. } | Warned { .. }, End) => Ending,
            _ => self,
        }
    }

    pub fn is_done(self) -> bool {
        matches!(self, Self::Ending | Self::Freeing | Self::Rehearsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::at;

    fn after(inputs: &[Input]) -> Step {
        inputs.iter().fold(Step::FIRST, |step, &input| step.after(input))
    }

    #[test]
    fn a_plan_may_be_warned_anew_until_its_victims_are_ended() {
        let [first, second] = [9.0, 12.0].map(|time| Input::Warn { deadline: at(time) });
        assert_eq!(after(&[Input::Defer, first, second]), Step::Warned { deadline: at(12.0) });
        assert_eq!(after(&[first, Input::End, second]), Step::Ending);
        assert_eq!(after(&[Input::End, Input::Halt, second]), Step::Warned { deadline: at(12.0) });
    }

    #[test]
    fn nothing_more_is_ended_after_a_rehearsal_or_once_all_is_done() {
        assert_eq!(after(&[Input::Rehearse, Input::End]), Step::Rehearsed);
        assert_eq!(after(&[Input::End, Input::NoVictimsLeft, Input::End]), Step::Freeing);
    }
}
