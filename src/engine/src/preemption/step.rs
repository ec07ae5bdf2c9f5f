// SPDX-License-Identifier: LGPL-3.0-only

//! The states of a plan, and the one function that moves it between them.
//! docs/architecture.md has the diagram.

use crate::model::time::{Duration, Instant};
use crate::planner::Progress;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Victims are chosen, and know nothing of it.
    Chosen {
        is_deferred: bool,
    },
    Warned {
        deadline: Instant,
    },
    /// They are being ended, one at a time.
    Ending,
    /// The instance changed while they were, so the planner must look again.
    Halted,
    /// Nothing is left but to wait for the resources, and for the job to start.
    Freeing,
    /// A dry run: the victims count as gone, so that the next job does not count on them.
    Rehearsed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// Jobs ahead must start first.
    Defer,
    /// The planner has found that the plan works. `grace_ends` is None if no grace is due.
    Proceed {
        grace_ends: Option<Instant>,
        dry_run: bool,
    },
    /// Warnings have gone out late, and the grace must not be the shorter for it.
    Delay(Duration),
    /// A warning from before a reload has been found.
    Recover {
        deadline: Instant,
    },
    /// The last check before a kill has failed.
    Halt,
    NoVictimsLeft,
}

impl Step {
    pub const FIRST: Self = Self::Chosen { is_deferred: false };

    /// An input that does not apply leaves the step as it is.
    pub fn after(self, input: Input) -> Self {
        use {Input::*, Step::*};
        match (self, input) {
            (Chosen { .. }, Defer) => Chosen { is_deferred: true },
            (Chosen { .. }, Proceed { dry_run: true, .. }) => Rehearsed,
            (Chosen { .. }, Proceed { grace_ends: Some(deadline), .. }) => Warned { deadline },
            (Chosen { .. } | Warned { .. } | Halted, Proceed { .. }) => Ending,
            (Warned { deadline }, Delay(delay)) => Warned { deadline: deadline + delay },
            (Warned { deadline: own }, Recover { deadline }) => {
                Warned { deadline: deadline.max(own) }
            }
            (Chosen { .. }, Recover { deadline }) => Warned { deadline },
            (Ending, Halt) => Halted,
            (Chosen { .. } | Warned { .. } | Ending | Halted, NoVictimsLeft) => Freeing,
            _ => self,
        }
    }

    /// All that the planner needs to know of it.
    pub fn progress(self) -> Progress {
        match self {
            Self::Chosen { is_deferred } => Progress::Chosen { is_deferred },
            Self::Warned { deadline } => Progress::Warned { deadline },
            Self::Halted => Progress::Warned { deadline: Instant::EPOCH },
            Self::Ending | Self::Freeing | Self::Rehearsed => Progress::Done,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::at;

    const AT_ONCE: Input = Input::Proceed { grace_ends: None, dry_run: false };

    fn after(inputs: &[Input]) -> Step {
        inputs.iter().fold(Step::FIRST, |step, &input| step.after(input))
    }

    #[test]
    fn a_grace_comes_once_between_the_choice_and_the_end() {
        let graced = Input::Proceed { grace_ends: Some(at(9.0)), dry_run: false };
        assert_eq!(after(&[Input::Defer, graced]), Step::Warned { deadline: at(9.0) });
        assert_eq!(after(&[graced, graced]), Step::Ending);
        assert_eq!(after(&[graced, graced, Input::Halt, graced]), Step::Ending);
    }

    #[test]
    fn nothing_more_is_ended_after_a_rehearsal_or_once_all_is_done() {
        let rehearse = Input::Proceed { grace_ends: None, dry_run: true };
        assert_eq!(after(&[rehearse, AT_ONCE]), Step::Rehearsed);
        assert_eq!(after(&[AT_ONCE, Input::NoVictimsLeft, AT_ONCE]), Step::Freeing);
    }
}
