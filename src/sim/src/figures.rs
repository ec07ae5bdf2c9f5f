//! The columns of a comparison, the same in the table and the report.

use killbot_engine::model::duration;

use crate::outcome::Outcome;
use crate::text::{amount, grouped};

/// A column of the comparison.
pub struct Figure {
    pub heading: &'static str,
    pub value: fn(&Outcome) -> f64,
    pub format: fn(f64) -> String,
}

pub const FIGURES: [Figure; 8] = [
    Figure { heading: "Lost core-h", value: |outcome| outcome.lost_core_hours, format: amount },
    Figure { heading: "Kills", value: |outcome| outcome.kills as f64, format: grouped },
    Figure { heading: "Futile", value: |outcome| outcome.futile_kills as f64, format: grouped },
    Figure { heading: "Bypassed", value: |outcome| outcome.bypassed_kills as f64, format: grouped },
    Figure {
        heading: "Mean wait",
        value: |outcome| outcome.mean_wait_seconds,
        format: duration::format,
    },
    Figure {
        heading: "95% wait",
        value: |outcome| outcome.p95_wait_seconds,
        format: duration::format,
    },
    Figure {
        heading: "Standby wait",
        value: |outcome| outcome.standby_mean_wait_seconds,
        format: duration::format,
    },
    Figure {
        heading: "Use",
        value: |outcome| outcome.utilization,
        format: |share| format!("{:.1}%", 100.0 * share),
    },
];

/// What a reader must know about rows that are marked as models.
pub const MODEL_CAVEAT: &str =
    "A model imitates only that scheduler's choice of victims, with minkill's fit test and claim.";
