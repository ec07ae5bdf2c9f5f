// SPDX-License-Identifier: LGPL-3.0-only
//! Reads a setting's value, as TOML types it or as the text of a load argument.

use crate::model::bounds::MAX_NAME;
use crate::model::{ParseError, duration, shown};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::ops::RangeInclusive;

pub fn entries(table: &Value) -> Result<&Map<String, Value>, ParseError> {
    table.as_object().ok_or_else(|| ParseError(format!("{} is not a table", shown(table))))
}

/// Flux keeps only the start of a message, so a long text in one would push out the cause.
pub fn short(what: &str, text: &str) -> Result<(), ParseError> {
    match text.len() {
        ..=MAX_NAME => Ok(()),
        bytes => {
            Err(ParseError(format!("{what} of {bytes} bytes is over the limit of {MAX_NAME}")))
        }
    }
}

pub fn choice<T: DeserializeOwned>(value: &Value, choices: &str) -> Result<T, ParseError> {
    let chosen = value.is_string().then(|| T::deserialize(value).ok()).flatten();
    chosen.ok_or_else(|| ParseError(format!("{} is not {choices}", shown(value))))
}

pub fn switch(value: &Value) -> Result<bool, ParseError> {
    let on = value.as_bool().or_else(|| value.as_str()?.parse().ok());
    on.ok_or_else(|| ParseError(format!("{} is not true or false", shown(value))))
}

pub fn finite(value: &Value) -> Result<f64, ParseError> {
    let seconds = duration::from_json(value)?;
    if seconds.is_finite() { Ok(seconds) } else { Err(ParseError::new("must be finite")) }
}

pub fn positive(value: &Value) -> Result<f64, ParseError> {
    let seconds = finite(value)?;
    if seconds > 0.0 { Ok(seconds) } else { Err(ParseError::new("must be more than 0")) }
}

pub fn integer<T>(value: &Value, range: RangeInclusive<T>) -> Result<T, ParseError>
where
    T: TryFrom<i64> + PartialOrd + std::fmt::Display,
{
    let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
    number.and_then(|n| T::try_from(n).ok()).filter(|n| range.contains(n)).ok_or_else(|| {
        let (least, most) = (range.start(), range.end());
        ParseError(format!("{} is not a whole number from {least} to {most}", shown(value)))
    })
}

/// `40` or `40%`.
pub fn percent(value: &Value) -> Result<f64, ParseError> {
    let typed = |text: &str| text.strip_suffix('%').unwrap_or(text).trim().parse().ok();
    let number = value.as_f64().or_else(|| typed(value.as_str()?));
    let percent = number.filter(|it| (0.0..=100.0).contains(it));
    percent.ok_or_else(|| ParseError(format!("{} is not a percentage from 0 to 100", shown(value))))
}

pub fn count(value: &Value, least: u32) -> Result<u32, ParseError> {
    integer(value, least..=u32::MAX)
}

/// A duration, or `auto`, which is kept as infinity.
pub mod patience {
    use super::*;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub const AUTO: f64 = f64::INFINITY;

    pub fn read(value: &Value) -> Result<f64, ParseError> {
        if value == "auto" { Ok(AUTO) } else { finite(value) }
            .map_err(|error| ParseError(format!("{error}, or auto")))
    }

    pub fn serialize<S: Serializer, T: Copy + Into<Option<f64>>>(
        seconds: &T,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        match (*seconds).into() {
            Some(AUTO) => out.serialize_str("auto"),
            seconds => out.serialize_f64(seconds.unwrap_or_default()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<f64>>(input: D) -> Result<T, D::Error> {
        read(&Value::deserialize(input)?).map(T::from).map_err(D::Error::custom)
    }
}
