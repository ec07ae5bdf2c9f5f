//! Counts, times and lists of nodes, for people.

use chrono::{DateTime, Local, Utc};
use killbot_engine::model::duration;
pub use killbot_sim::text::count;

/// `4 cores`, or `4 cores and 1 GPU`.
pub fn resources(cores: u64, gpus: u64) -> String {
    let cores = count(cores as usize, "core");
    if gpus == 0 { cores } else { format!("{cores} and {}", count(gpus as usize, "GPU")) }
}

/// In seconds since the epoch.
pub fn now() -> f64 {
    Utc::now().timestamp_millis() as f64 / 1000.0
}

/// Local time, as one word.
pub fn clock(time: f64) -> String {
    match DateTime::from_timestamp(time as i64, 0) {
        Some(utc) => format!("{:?}", utc.with_timezone(&Local).naive_local()),
        // A promise may be longer than any calendar.
        None => "never".into(),
    }
}

/// `in 5m`, or `now` for a time that has come.
pub fn from_now(time: f64, now: f64) -> String {
    if time > now { format!("in {}", duration::format(time - now)) } else { "now".into() }
}

/// `in 5m (2026-01-31T12:00:00)`.
pub fn when(time: f64, now: f64) -> String {
    format!("{} ({})", from_now(time, now), clock(time))
}

/// The first few items, and how many more there are.
pub fn some_of(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 4;
    let more = items.len().saturating_sub(SHOWN);
    let list = items.take(SHOWN).collect::<Vec<_>>().join(",");
    if more > 0 { format!("{list},+{more}") } else { list }
}

/// Host names as an RFC 29 hostlist, in the order given.
pub fn hostlist<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let split = |host: &'a str| host.split_at(host.trim_end_matches(char::is_numeric).len());
    let hosts: Vec<_> = hosts.into_iter().map(split).collect();
    // A range is as wide as its first id, so ids that are padded differently share none.
    let padded = |digits: &str| digits.starts_with('0') && digits.len() > 1;
    let alike = |a: &(&str, &str), b: &(&str, &str)| {
        let same_form = a.1.len() == b.1.len() || !(padded(a.1) || padded(b.1));
        a.0 == b.0 && !a.1.is_empty() && !b.1.is_empty() && same_form
    };
    let follows = |a: &(&str, &str), b: &(&str, &str)| {
        a.1.parse::<u32>().is_ok_and(|number| b.1.parse() == Ok(u64::from(number) + 1))
    };
    let range = |run: &[(&str, &str)]| match run {
        [first, .., last] => format!("{}-{}", first.1, last.1),
        _ => run[0].1.to_owned(),
    };
    let expression = |group: &[(&str, &str)]| match group {
        [(prefix, digits)] => format!("{prefix}{digits}"),
        _ => {
            let ranges: Vec<_> = group.chunk_by(follows).map(range).collect();
            format!("{}[{}]", group[0].0, ranges.join(","))
        }
    };
    hosts.chunk_by(alike).map(expression).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use killbot_engine::model::hostlist::Hostlist;

    #[test]
    fn a_hostlist_is_short_and_expands_to_its_hosts() {
        let cases = [
            ("n8 n9 n10 n12 login login", "n[8-10,12],login,login"),
            ("a08 a09 a10 b1 a7 a07", "a[08-10],b1,a7,a07"),
            ("", ""),
        ];
        for (hosts, expected) in cases {
            assert_eq!(hostlist(hosts.split_whitespace()), expected);
            let names: Vec<_> = expected.parse::<Hostlist>().unwrap().names().collect();
            assert_eq!(names.join(" "), hosts);
        }
    }

    #[test]
    fn a_long_list_is_cut() {
        assert_eq!(some_of((1..5).map(|n| n.to_string())), "1,2,3,4");
        assert_eq!(some_of((1..8).map(|n| n.to_string())), "1,2,3,4,+3");
    }

    #[test]
    fn a_time_beyond_the_calendar_is_never() {
        assert_eq!(clock(1e300), "never");
    }
}
