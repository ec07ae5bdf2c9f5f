//! Points in time, as seconds.

use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use chrono::format::{Item, Parsed, StrftimeItems, parse};
use chrono::{Datelike, FixedOffset};

use super::values;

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
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
const ZONES: [&str; 4] = ["", " %#z", " UTC", " GMT"];
/// As seconds since 1970 this is the year 5138, so such a number has another unit.
const MAX_SECONDS: f64 = 1e11;

/// The years 1970 to 2100, as spreadsheets count days.
const SPREADSHEET_DAYS: Range<f64> = 25_569.0..73_051.0;

struct Spelling {
    items: Vec<Item<'static>>,
    needs_order: bool,
}

pub struct Dates {
    /// The last spelling that worked comes first, since a file keeps to one.
    spellings: Vec<Spelling>,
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
        let mut formats = vec![("%a %B %d %H:%M:%S %Y".to_owned(), false)];
        for date in PLAIN_DATES.into_iter().chain(ordered) {
            for (joint, time) in
                ["T", " ", ", "].into_iter().flat_map(|joint| TIMES.map(|time| (joint, time)))
            {
                formats.extend(
                    ZONES.map(|zone| {
                        (format!("{date}{joint}{time}{zone}"), ordered.contains(&date))
                    }),
                );
            }
        }
        let spellings = formats.into_iter().map(|(format, needs_order)| Spelling {
            items: StrftimeItems::new(&format).map(Item::to_owned).collect(),
            needs_order,
        });
        Self {
            spellings: spellings.collect(),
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
            let seconds = values::number(text)?;
            ensure!(seconds < MAX_SECONDS, "too large for seconds: convert milliseconds first");
            self.all_could_be_days &= SPREADSHEET_DAYS.contains(&seconds);
            if seconds.fract() != 0.0 {
                self.first_fraction.get_or_insert_with(|| text.into());
            }
            return Ok(seconds);
        }
        let upper = text.to_ascii_uppercase();
        let found = self
            .spellings
            .iter()
            .enumerate()
            .find_map(|(index, spelling)| Some((index, spelling.read(&upper)?)));
        let needs_order = match found {
            Some((index, _)) => self.spellings[index].needs_order,
            None => text.split(['/', '-']).next().is_some_and(|first| first.len() <= 2),
        };
        if needs_order && self.needed_order_for.is_none() {
            self.needed_order_for = Some(text.to_owned());
        }
        let (index, seconds) = found
            .context("not a date with a time: write it as 2024-01-31T08:00:00, or as seconds")?;
        self.spellings[..=index].rotate_right(1);
        Ok(seconds)
    }
}

impl Spelling {
    fn read(&self, text: &str) -> Option<f64> {
        let mut parsed = Parsed::new();
        parse(&mut parsed, text, self.items.iter()).ok()?;
        let local = parsed.to_naive_datetime_with_offset(0).ok()?;
        // `%Y` also takes two digits, which belong to another spelling.
        if local.year() < 1900 {
            return None;
        }
        let time = local
            .and_local_timezone(FixedOffset::east_opt(parsed.offset().unwrap_or(0))?)
            .single()?;
        Some(time.timestamp() as f64 + f64::from(time.timestamp_subsec_micros()) / 1e6)
    }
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
