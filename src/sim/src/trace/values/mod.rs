//! Numbers, counts and durations as schedulers and spreadsheets write them.

pub mod dates;

use anyhow::{Context, Result, bail, ensure};

/// Slurm's 32-bit numbers for no value and for infinity begin here.
pub const SLURM_NO_VALUE: f64 = 4_294_967_294.0;

/// How Slurm, databases, spreadsheets and data frames write that they have no value.
const UNKNOWN: [&str; 13] =
    ["", "-", "-1", "unknown", "none", "null", "\\N", "n/a", "#n/a", "na", "nan", "nat", "invalid"];

pub fn is_unknown(cell: &str) -> bool {
    UNKNOWN.iter().any(|unknown| cell.eq_ignore_ascii_case(unknown))
}

/// A number that is not negative, with a decimal point or comma.
pub fn number(text: &str) -> Result<f64> {
    let value: f64 = match text.parse() {
        Ok(value) => value,
        Err(_) => without_separators(text)?.parse().ok().context("not a number")?,
    };
    ensure!(value.is_finite(), "not a number");
    ensure!(value >= 0.0, "negative");
    Ok(value)
}

/// What `parse` makes of a text that may have a minus sign.
pub fn with_sign(text: &str, parse: fn(&str) -> Result<f64>) -> Result<f64> {
    text.strip_prefix('-').map_or_else(|| parse(text), |rest| parse(rest).map(|value| -value))
}

pub fn signed(text: &str) -> Result<f64> {
    with_sign(text, number)
}

/// Undoes grouping by thousands and a decimal comma, where only one reading exists.
fn without_separators(text: &str) -> Result<String> {
    if let Some(digits) = ungrouped(text, &[' ', '\u{a0}', '\u{202f}', '\'']) {
        return Ok(digits.replace(',', "."));
    }
    match (ungrouped(text, &[',']), ungrouped(text, &['.'])) {
        (Some(_), _) if text.matches([',', '.']).count() == 1 => {
            bail!(
                "the comma could mark thousands or decimals: save the file without thousands separators"
            )
        }
        (Some(digits), _) => Ok(digits),
        (_, Some(digits)) => Ok(digits.replace(',', ".")),
        _ => Ok(text.replace(',', ".")),
    }
}

/// `1,234,567.8` without its `marks`, if they group the digits by threes.
fn ungrouped(text: &str, marks: &[char]) -> Option<String> {
    let whole = text.split(|c| matches!(c, '.' | ',') && !marks.contains(&c)).next()?;
    let (first, rest) = whole.split_once(marks)?;
    let grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.split(marks).all(|group| group.len() == 3);
    grouped.then(|| text.replace(marks, ""))
}

/// A whole number. sacct shortens large ones, as in `1.50K`.
pub fn count(text: &str) -> Result<u32> {
    let value = if let Some(kibi) = text.strip_suffix(['K', 'k']) {
        (number(kibi)? * 1024.0).round()
    } else if let Some(digits) = ungrouped(text, &[',']) {
        number(&digits)?
    } else {
        ensure!(
            ungrouped(text, &['.']).is_none(),
            "the point could mark thousands or decimals: save the file without thousands separators"
        );
        number(text)?
    };
    ensure!(value.fract() == 0.0, "not a whole number");
    ensure!(value <= f64::from(u32::MAX), "over the limit of {}", u32::MAX);
    Ok(value as u32)
}

/// Seconds, from Slurm's `[D-]HH:MM:SS` and `MM:SS`, a number, or one with a unit.
pub fn duration(text: &str) -> Result<f64> {
    const FORMS: &str =
        "not a duration: write seconds, [D-]HH:MM:SS, or a number with s, m, h or d";
    if text.contains(':') {
        return clock(text).context(FORMS);
    }
    for (unit, seconds) in [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)] {
        if let Some(amount) = text.strip_suffix([unit, unit.to_ascii_uppercase()]) {
            return Ok(number(amount.trim_end()).ok().context(FORMS)? * seconds);
        }
    }
    ensure!(!text.contains(char::is_alphabetic) || text.parse::<f64>().is_ok(), FORMS);
    number(text)
}

fn clock(text: &str) -> Option<f64> {
    // Data frames write `1 days 02:00:00`, and Python `1 day, 2:00:00`.
    let in_words = text
        .split_once(" day")
        .map(|(days, rest)| (days, rest.trim_start_matches(['s', ',', ' '])));
    let (days, time) = match in_words.or(text.split_once('-')) {
        Some((days, time)) => (Some(number(days).ok()?), time),
        None => (None, text),
    };
    let parts: Vec<f64> = time.split(':').map(|part| number(part).ok()).collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match (days, &parts[..]) {
        (_, &[hours, minutes, seconds]) => (hours, minutes, seconds),
        (Some(_), &[hours, minutes]) => (hours, minutes, 0.0),
        (None, &[minutes, seconds]) => (0.0, minutes, seconds),
        _ => return None,
    };
    (minutes < 60.0 && seconds < 60.0)
        .then(|| ((days.unwrap_or(0.0) * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds)
}

/// What `parse` makes of `text`, or infinity for the words that mean no limit.
pub fn limit(text: &str, parse: fn(&str) -> Result<f64>) -> Result<f64> {
    let words = ["unlimited", "infinite", "infinity", "inf", "partition_limit"];
    if words.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(f64::INFINITY);
    }
    parse(text)
}

/// Seconds, from Slurm's minutes. Its database writes the largest 32-bit numbers for no limit.
pub fn limit_in_minutes(text: &str) -> Result<f64> {
    let minutes = limit(text, number)?;
    Ok(if minutes < SLURM_NO_VALUE { 60.0 * minutes } else { f64::INFINITY })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_in_every_spelling() {
        for (text, seconds) in [
            ("7-20:39:39", 679_179.0),
            ("596523:14:07", 2_147_483_647.0),
            ("1-06:30", 109_800.0),
            ("05:30", 330.0),
            ("1 days 06:30:00", 109_800.0),
            ("90", 90.0),
            ("1,5", 1.5),
            ("1.5h", 5400.0),
            ("1,234,567", 1_234_567.0),
            ("1.234,5", 1234.5),
            ("1 234", 1234.0),
        ] {
            assert_eq!(duration(text).unwrap(), seconds, "{text}");
        }
    }

    #[test]
    fn doubtful_durations_are_refused() {
        for text in ["1,234", "00:61:00", "-5", "soon", "1:2:3:4", "inf", "NaN"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn counts_are_whole() {
        for (text, expected) in [("12", 12), ("12.0", 12), ("1,024", 1024), ("1.50K", 1536)] {
            assert_eq!(count(text).unwrap(), expected, "{text}");
        }
        for text in ["1.5", "1.000", "-2", "5e12", "many"] {
            assert!(count(text).is_err(), "{text}");
        }
    }
}
