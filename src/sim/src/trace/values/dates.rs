//! Points in time, as seconds.

use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};

use super::number;

/// How to read a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ => Err("expected dmy or mdy"),
        }
    }
}

const PLAIN_DATES: [&str; 14] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%B %d, %Y",
    "%B %d %Y",
    "%a, %d %B %Y",
    "%a %d %B %Y",
    "%A, %B %d, %Y",
    "%Y%m%d",
];
const DAY_FIRST_DATES: [&str; 3] = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"];
const MONTH_FIRST_DATES: [&str; 3] = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
/// The one spelling whose time lies within its date.
const CTIME: &str = "%a %B %d %H:%M:%S %Y";

/// As seconds since 1970 this is the year 5138, so such a number has another unit.
const MAX_SECONDS: f64 = 1e11;

/// The years 1970 to 2100, as spreadsheets count days.
const SPREADSHEET_DAYS: Range<f64> = 25_569.0..73_051.0;

pub struct Dates {
    /// The last format that worked comes first, since a file keeps to one.
    formats: Vec<&'static str>,
    /// The first date for which the order of day and month had to be known.
    pub needed_order_for: Option<String>,
    first_fraction: Option<String>,
    all_could_be_days: bool,
}

impl Dates {
    pub fn new(order: DateOrder) -> Self {
        let ordered = match order {
            DateOrder::DayFirst => DAY_FIRST_DATES,
            DateOrder::MonthFirst => MONTH_FIRST_DATES,
        };
        Self {
            formats: PLAIN_DATES.into_iter().chain(ordered).collect(),
            needed_order_for: None,
            first_fraction: None,
            all_could_be_days: true,
        }
    }

    /// An example, if all the times so far look like a spreadsheet's days rather than seconds.
    pub fn spreadsheet_day(&self) -> Option<&str> {
        self.first_fraction.as_deref().filter(|_| self.all_could_be_days)
    }

    /// Reads a date with a time of day, or a number of seconds. No zone means UTC.
    pub fn parse(&mut self, text: &str) -> Result<f64> {
        if !text.contains([':', '/', '-'])
            && !text.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E'))
        {
            let seconds = number(text)?;
            ensure!(seconds < MAX_SECONDS, "too large for seconds: convert milliseconds first");
            self.all_could_be_days &= SPREADSHEET_DAYS.contains(&seconds);
            if seconds.fract() != 0.0 {
                self.first_fraction.get_or_insert_with(|| text.into());
            }
            return Ok(seconds);
        }
        let upper = text.to_ascii_uppercase();
        let found = self
            .formats
            .iter()
            .enumerate()
            .find_map(|(index, format)| Some((index, read(&upper, format)?)));
        if let (None, Ok(time)) = (found, NaiveDateTime::parse_from_str(&upper, CTIME)) {
            return Ok(seconds(time));
        }
        let needs_order = match found {
            Some((index, _)) => !PLAIN_DATES.contains(&self.formats[index]),
            None => text.split(['/', '-']).next().is_some_and(|first| first.len() <= 2),
        };
        if needs_order && self.needed_order_for.is_none() {
            self.needed_order_for = Some(text.to_owned());
        }
        let (index, seconds) = found
            .context("not a date with a time: write it as 2024-01-31T08:00:00, or as seconds")?;
        self.formats[..=index].rotate_right(1);
        Ok(seconds)
    }
}

/// A date in this format, a time of day, and perhaps a zone.
fn read(text: &str, format: &str) -> Option<f64> {
    // `%Y` also takes two digits, which belong to another format.
    let (date, rest) =
        NaiveDate::parse_and_remainder(text, format).ok().filter(|it| it.0.year() >= 1900)?;
    let rest = rest.strip_prefix(['T', ' ', ','])?.trim_start();
    let (time, zone) =
        TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?;
    let east = match zone.trim() {
        "" | "Z" | "UTC" | "GMT" => 0,
        hours if hours.len() == 3 => {
            format!("{hours}:00").parse::<FixedOffset>().ok()?.local_minus_utc()
        }
        offset => offset.parse::<FixedOffset>().ok()?.local_minus_utc(),
    };
    Some(seconds(date.and_time(time)) - f64::from(east))
}

fn seconds(time: NaiveDateTime) -> f64 {
    time.and_utc().timestamp_micros() as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_moment_in_many_spellings() {
        let mut dates = Dates::new(DateOrder::MonthFirst);
        for text in [
            "2019-07-28T20:10:00",
            "2019-07-28 20:10",
            "2019-07-28t20:10:00.000z",
            "2019-07-28T22:10:00+02:00",
            "2019/7/28 20:10:00 UTC",
            "28.07.2019 20:10:00",
            "28-Jul-19 20:10",
            "July 28, 2019 8:10 PM",
            "Sun Jul 28 20:10:00 2019",
            "7/28/19 8:10:00 pm",
            "1564344600",
        ] {
            assert_eq!(dates.parse(text).unwrap(), 1_564_344_600.0, "{text}");
        }
    }

    #[test]
    fn what_is_not_a_moment_is_refused() {
        let mut dates = Dates::new(DateOrder::DayFirst);
        for text in
            ["2019-07-28", "2019-02-30T00:00:00", "7/28/2019 20:10", "1564344600000", "noon"]
        {
            assert!(dates.parse(text).is_err(), "{text}");
        }
    }
}
