//! Figures and names for people, the same in the table and the report.

use killbot_engine::model::duration;

use crate::outcome::Outcome;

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

/// `1 job`, `2 jobs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A whole number with commas between thousands.
pub fn grouped(value: f64) -> String {
    let mut text = format!("{value:.0}");
    for position in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

/// As [`grouped`], but small amounts keep their decimals.
pub fn amount(value: f64) -> String {
    if value > 0.0 && value < 10.0 { format!("{value:.2}") } else { grouped(value) }
}

/// `text` with control and direction characters written out, so that they do nothing.
pub fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_grouped() {
        assert_eq!(
            [0.0, 999.4, 999.6, 1_234_567.0].map(grouped),
            ["0", "999", "1,000", "1,234,567"]
        );
    }

    #[test]
    fn control_characters_are_written_out() {
        assert_eq!(printable("ƒ\"a\"\x1b[2J\n\u{202e}"), r#"ƒ"a"\u{1b}[2J\n\u{202e}"#);
    }
}
