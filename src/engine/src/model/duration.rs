//! Durations (RFC 23).

use super::{ParseError, quoted, shown};
use serde_json::Value;

/// `ms` comes before `s`, which it also ends with.
const UNITS: [(&str, f64); 5] =
    [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)];

/// Stands for infinity where a format has a number, as RFC 14's `preemptible-after` does.
pub const NEVER: f64 = 1e300;

pub fn to_number(seconds: f64) -> f64 {
    seconds.min(NEVER)
}

pub fn from_number(seconds: f64) -> f64 {
    if seconds < NEVER { seconds } else { f64::INFINITY }
}

/// Reads seconds from text such as `90`, `1.5m` or `inf`.
pub fn parse(text: &str) -> Result<f64, ParseError> {
    let (number, unit) = UNITS
        .iter()
        .find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, Some(unit))))
        .unwrap_or((text, None));
    match (number.parse::<f64>(), unit) {
        (Ok(n), None) if n >= 0.0 => Ok(n.abs()),
        (Ok(n), Some(unit)) if n >= 0.0 && n.is_finite() => Ok(n.abs() * unit),
        _ => Err(not_a_duration(&quoted(text))),
    }
}

/// Reads seconds from a JSON number or RFC 23 string.
pub fn from_json(value: &Value) -> Result<f64, ParseError> {
    match (value.as_str(), value.as_f64()) {
        (Some(text), _) => parse(text),
        (_, Some(seconds)) if seconds >= 0.0 => Ok(seconds.abs()),
        _ => Err(not_a_duration(&shown(value))),
    }
}

fn not_a_duration(what: &str) -> ParseError {
    ParseError(format!("{what} is not a duration such as 0, 90 or 10m"))
}

/// Writes seconds for people, in the largest unit that gives at least 1.
pub fn format(seconds: f64) -> String {
    if seconds.is_infinite() {
        return "inf".into();
    }
    let &(suffix, unit) = UNITS[1..].iter().rfind(|u| seconds >= u.1).unwrap_or(&UNITS[1]);
    match seconds.max(0.0) / unit {
        number @ 1e6.. => format!("{number:.1e}{suffix}"),
        number => format!("{}{suffix}", (number * 10.0).round() / 10.0),
    }
}

/// Serde for seconds that may be infinite, which JSON numbers cannot be.
pub mod maybe_infinite {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(seconds: &f64, out: S) -> Result<S::Ok, S::Error> {
        if seconds.is_finite() { out.serialize_f64(*seconds) } else { out.serialize_str("inf") }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
        super::from_json(&serde_json::Value::deserialize(input)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn every_unit_is_read() {
        let cases = [("7ms", 0.007), ("2.5s", 2.5), ("45", 45.0), ("10m", 600.0), ("2h", 7200.0)];
        for (text, seconds) in cases.into_iter().chain([("1d", 86400.0), ("1e2", 100.0)]) {
            assert_eq!(parse(text), Ok(seconds), "{text}");
        }
        for text in ["inf", "INF", "infinity"] {
            assert_eq!(parse(text), Ok(f64::INFINITY));
        }
    }

    #[test]
    fn what_is_no_duration_is_refused() {
        for text in ["", "s", "-1", "-1s", "nan", "nans", "infs", "soon", "1 m", "1M", "1h30m"] {
            assert!(parse(text).is_err(), "{text}");
        }
        for value in [json!(true), json!(null), json!({}), json!([1]), json!(-5)] {
            assert!(from_json(&value).is_err(), "{value}");
        }
    }

    #[test]
    fn the_largest_unit_is_written() {
        let texts = [0.0, 0.5, 59.0, 90.0, 7200.0, f64::INFINITY].map(format);
        assert_eq!(texts, ["0s", "0.5s", "59s", "1.5m", "2h", "inf"]);
    }

    #[test]
    fn an_absurd_duration_is_brief_and_reads_back() {
        let texts = [864e7, 864e8, 1e299, f64::MAX].map(format);
        assert_eq!(texts, ["100000d", "1.0e6d", "1.2e294d", "2.1e303d"]);
        assert_eq!(parse(&texts[1]), Ok(864e8));
    }
}
