//! What a job says about its own preemption: `preemptible-after` and `killbot.*`.

use super::{ParseError, duration, quoted, shown};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const MAX_REQUEUES: u64 = 10_000;
const LAST_SIGNAL: u64 = 64;
const SIGUSR1: u8 = 10;
/// The job shell's default `timeleft`, in seconds.
const USUAL_LEAD: f64 = 60.0;

/// Linux's numbers for the signals that can serve as a warning.
const SIGNALS: [(&str, u8); 11] = [
    ("HUP", 1),
    ("INT", 2),
    ("QUIT", 3),
    ("USR1", SIGUSR1),
    ("USR2", 12),
    ("ALRM", 14),
    ("TERM", 15),
    ("CONT", 18),
    ("URG", 23),
    ("XCPU", 24),
    ("WINCH", 28),
];
/// KILL and STOP cannot be caught, so they would end or freeze a job before its time.
const UNCATCHABLE: [u64; 2] = [9, 19];

/// Reads `attributes.system.preemptible-after`.
pub fn preemptible_after(value: &Value) -> Result<f64, ParseError> {
    duration::from_json(value).map(duration::from_number).map_err(|_| {
        let bad = shown(value);
        ParseError(format!(
            "preemptible-after: {bad} is not a duration; try preemptible-after=0 or =10m"
        ))
    })
}

/// How a job wants to be treated if it is preempted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Wishes {
    /// Sent with the warning. Without one the job gets no early signal.
    pub signal: Option<u8>,
    /// Shortens the site's grace.
    pub grace: Option<f64>,
    /// The least to which its time limit may be cut, so that it fits a gap.
    #[serde(default)]
    pub min_time: Option<f64>,
    /// How long before its time limit the job shell signals it, by `--signal`.
    #[serde(default)]
    pub signal_lead: f64,
    /// How many times to resubmit the job.
    pub requeue: u32,
    /// It has said `none`, or 0, so its queue's default does not apply. A job that declines a signal
    /// is taken to watch for the warning's exception.
    pub declines_signal: bool,
    pub declines_requeue: bool,
    /// Whether the jobs that depend on it follow it when it is requeued.
    pub dependents_follow: Option<bool>,
}

impl Wishes {
    /// Reads `attributes.system.killbot` and the shell option that `--signal` sets.
    pub fn parse(
        killbot: Option<&Value>,
        shell_signal: Option<&Value>,
    ) -> Result<Self, ParseError> {
        let signal = shell_signal.and_then(from_shell);
        let lead = |option: &Value| duration::from_json(&option["timeleft"]).unwrap_or(USUAL_LEAD);
        let signal_lead =
            shell_signal.filter(|_| signal.is_some()).map_or(0.0, lead).min(duration::NEVER);
        let mut wishes = Self { signal, signal_lead, ..Self::default() };
        let Some(killbot) = killbot else { return Ok(wishes) };
        let table = killbot
            .as_object()
            .ok_or(ParseError::new("killbot: needs a key, as in killbot.requeue=3"))?;
        for (key, value) in table {
            let read = match key.as_str() {
                "signal" => signal_or_none(value)
                    .map(|it| (wishes.signal, wishes.declines_signal) = (it, it.is_none())),
                "grace" => duration::from_json(value)
                    .map(|grace| wishes.grace = grace.is_finite().then_some(grace)),
                "min-time" => duration::from_json(value)
                    .map(|time| wishes.min_time = time.is_finite().then_some(time)),
                "requeue" => requeue(value)
                    .map(|times| (wishes.requeue, wishes.declines_requeue) = (times, times == 0)),
                "dependents" => follows(value).map(|it| wishes.dependents_follow = Some(it)),
                // The host reads it, with `preemptible-after`.
                "preemptible" if value == false => Ok(()),
                "preemptible" => Err(ParseError::new("can only be false; try preemptible-after=0")),
                _ => {
                    let name = quoted(&format!("killbot.{key}"));
                    let known =
                        "killbot.signal, .grace, .min-time, .requeue, .dependents and .preemptible";
                    return Err(ParseError(format!("{name} is unknown; there are {known}")));
                }
            };
            read.map_err(|error| ParseError(format!("killbot.{key}: {error}")))?;
        }
        Ok(wishes)
    }
}

/// The job shell takes SIGUSR1 unless `signum` says otherwise.
fn from_shell(option: &Value) -> Option<u8> {
    match option.get("signum") {
        Some(number) => signal(number).ok(),
        None => (option.is_object() || option == 1).then_some(SIGUSR1),
    }
}

pub(crate) fn signal_or_none(value: &Value) -> Result<Option<u8>, ParseError> {
    let is_none = value.as_str().is_some_and(|name| name.eq_ignore_ascii_case("none"));
    (!is_none).then(|| signal(value)).transpose()
}

fn follows(value: &Value) -> Result<bool, ParseError> {
    match value.as_str() {
        Some("follow") => Ok(true),
        Some("stay") => Ok(false),
        _ => Err(ParseError(format!("{} is not follow or stay", shown(value)))),
    }
}

fn signal(value: &Value) -> Result<u8, ParseError> {
    let by_name = value.as_str().and_then(|name| {
        let name = name.to_ascii_uppercase();
        let name = name.strip_prefix("SIG").unwrap_or(&name);
        SIGNALS.iter().find(|signal| signal.0 == name).map(|signal| signal.1)
    });
    let catchable = |n: &u64| (1..=LAST_SIGNAL).contains(n) && !UNCATCHABLE.contains(n);
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
    by_name.or(number.filter(catchable).map(|number| number as u8)).ok_or_else(|| {
        ParseError(format!("{} is not a signal that a job can catch, such as USR1", shown(value)))
    })
}

fn requeue(value: &Value) -> Result<u32, ParseError> {
    let times = value.as_u64().filter(|&times| times <= MAX_REQUEUES).map(|times| times as u32);
    times.ok_or_else(|| {
        ParseError(format!("{} is not a count from 0 to {MAX_REQUEUES}", shown(value)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn killbot_signal_wins_over_the_shell_option() {
        let shell = json!({"signum": 2, "timeleft": 60});
        let signal = |own: Option<&Value>, shell| Wishes::parse(own, shell).unwrap().signal;
        assert_eq!(signal(None, None), None);
        assert_eq!(signal(None, Some(&shell)), Some(2));
        assert_eq!(signal(Some(&json!({"signal": "sigusr2"})), Some(&shell)), Some(12));
        assert_eq!(from_shell(&json!(1)), Some(10));
        assert_eq!(from_shell(&json!(0)), None);
        assert_eq!(from_shell(&json!({"signum": 9})), None);
    }

    #[test]
    fn a_bad_class_is_refused_with_a_good_one_shown() {
        for (value, seconds) in [(json!(0), 0.0), (json!(1.5), 1.5), (json!("10m"), 600.0)] {
            assert_eq!(preemptible_after(&value), Ok(seconds));
        }
        for value in [json!(-1), json!(true), json!("soon"), json!([0])] {
            let error = preemptible_after(&value).unwrap_err();
            assert!(error.0.contains("try preemptible-after=0"), "{value}");
        }
    }

    #[test]
    fn bad_wishes_are_refused_by_name() {
        let cases = [
            (json!({"signal": "KILL"}), "killbot.signal"),
            (json!({"signal": 19}), "killbot.signal"),
            (json!({"grace": -1}), "killbot.grace"),
            (json!({"min-time": "soon"}), "killbot.min-time"),
            (json!({"requeue": 1.5}), "killbot.requeue"),
            (json!({"requeue": MAX_REQUEUES + 1}), "killbot.requeue"),
            (json!({"preemptible": true}), "killbot.preemptible"),
            (json!({"requue": 1}), "killbot.requue"),
            (json!(1), "killbot:"),
        ];
        for (killbot, name) in cases {
            let error = Wishes::parse(Some(&killbot), None).unwrap_err();
            assert!(error.0.contains(name), "{error}");
        }
    }
}
