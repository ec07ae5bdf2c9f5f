//! What the plugin leaves on jobs, for its successor and for `flux killbot why`.
//! docs/formats.md gives the stored forms.

use crate::job::{Eviction, History, Warning};
use crate::model::duration;
use crate::model::job_id::JobId;
use crate::settings::Group;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The name of our event in eventlogs, of our memo, and of our key in a job's KVS directory.
pub const NAME: &str = "killbot";
pub const STORED_VERSION: u32 = 1;
/// Starts the label of every gate. A label can be used only once on a job, so a time follows.
pub const GATE_PREFIX: &str = "killbot-limit-";

/// The key in `attributes.system` that tells a requeued job where it came from.
pub const RESTART_KEY: &str = "killbot-restart";
/// A job may be on its way out for this many seconds before it hears of its reprieve.
pub(crate) const REPRIEVE_TAKES: f64 = 1.0;

/// The key of the memo with which a relay makes itself known. `flux jobs` fails, for every job,
/// if any memo has a key that is not a Python identifier.
pub const RELAY_MEMO: &str = "killbot_relay";

/// A stored value with its format's version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub value: T,
}

impl<T> Versioned<T> {
    pub fn new(value: T) -> Self {
        Self { version: STORED_VERSION, value }
    }

    /// None if a later release wrote it.
    pub fn known(self) -> Option<T> {
        (self.version <= STORED_VERSION).then_some(self.value)
    }
}

/// The context of our event. Unlike a memo or an exception, a job's owner cannot forge it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "kebab-case")]
pub enum Mark {
    Warned(Warning),
    Reprieved,
    /// `early` is for a job that stopped during its grace.
    Preempted {
        #[serde(rename = "for")]
        waiter: JobId,
        early: bool,
    },
    /// The job has started with a time limit that was cut to fit a gap.
    Cut,
    /// Follows `Warned` for a job that does not say that it watches for the exception.
    Unaware,
    /// Comes with a warning or an end, if that is to give back what the job has borrowed.
    Borrowed {
        #[serde(rename = "for")]
        waiter: JobId,
        /// Whose share it is over. None if it has none.
        group: Option<Group>,
    },
    /// The warning's signal is about to be sent.
    Signalled,
    /// In place of `Signalled` for a Flux instance, whose relay sends the signal on seeing this.
    Relayed {
        signal: u8,
    },
    /// Its relay says that a task has exited on the signal, so that the job cannot go on. It has
    /// `saved` once all that were signalled have handled that, and exited.
    Stopping {
        saved: bool,
    },
    /// Follows `Preempted` for a job that ran to its end: it succeeded, and was not told.
    Finished,
    Checkpoint,
    /// This job is the `count`th resubmission in a line, and `job` the one before it.
    RequeueOf {
        job: JobId,
        count: u32,
    },
    /// Comes with a warning or an end: the job is to be resubmitted if that stops it.
    WillRequeue,
    /// An update that the job had before its requeue was refused this time.
    Dropped {
        key: String,
        cause: String,
    },
    Ordered(Eviction),
    OrderWithdrawn,
    /// With no `until`, for as long as it runs.
    Protected {
        by: u32,
        until: Option<f64>,
    },
    Unprotected {
        by: u32,
    },
    /// A dependency of this job has passed from a job that was requeued to its successor.
    Follows {
        label: String,
        job: JobId,
    },
}

/// Kept in the KVS directory of a preempted job, whose eventlog is closed by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "requeue", rename_all = "kebab-case")]
pub enum Requeue {
    /// An obstacle is being waited out.
    Owed {
        cause: String,
    },
    /// Written before the submission, so that none is ever made twice.
    Begun,
    Done {
        job: JobId,
    },
    Failed {
        cause: String,
    },
}

/// The value of [`RESTART_KEY`]. It is for the job's own use: its owner could have written it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub count: u32,
    pub first: JobId,
    /// When the first job was submitted, and so the request signed.
    pub submitted: f64,
}

/// One event of a job's eventlog (RFC 18).
#[derive(Clone, Debug, Deserialize)]
pub struct Entry {
    pub timestamp: f64,
    pub name: String,
    #[serde(default, deserialize_with = "or_null")]
    pub context: Value,
}

/// A job's owner can write a memo too deep to be read, which must not hide the other events.
fn or_null<'de, D: Deserializer<'de>>(context: D) -> Result<Value, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(context)?.get()).unwrap_or_default())
}

impl Entry {
    pub fn is_fatal(&self) -> bool {
        self.name == "exception" && self.context["severity"] == 0
    }

    pub fn mark(&self) -> Option<Mark> {
        let ours = (self.name == NAME).then_some(&self.context)?;
        Versioned::deserialize(ours).ok()?.known()
    }
}

/// Stands among a job's dependencies while its urgency is `hold`.
pub const HOLD: &str = "urgency=hold";

/// What a job in DEPEND still waits on.
pub fn dependencies(eventlog: &[Entry]) -> Vec<String> {
    let mut open = Vec::new();
    for entry in eventlog {
        match (entry.name.as_str(), entry.context["description"].as_str()) {
            ("dependency-add", Some(name)) => open.push(name.to_owned()),
            ("dependency-remove", Some(name)) => open.retain(|other| other != name),
            _ => {}
        }
    }
    let mut urgencies =
        eventlog.iter().filter(|entry| matches!(entry.name.as_str(), "submit" | "urgency"));
    let is_held = urgencies.next_back().is_some_and(|entry| entry.context["urgency"] == 0);
    open.extend(is_held.then(|| HOLD.into()));
    open
}

/// How many resubmissions led to this job.
pub fn requeue_count(eventlog: &[Entry]) -> u32 {
    let count = |entry: &Entry| match entry.mark()? {
        Mark::RequeueOf { count, .. } => Some(count),
        _ => None,
    };
    eventlog.iter().find_map(count).unwrap_or(0)
}

/// The job that this one is a resubmission of.
pub fn predecessor(eventlog: &[Entry]) -> Option<JobId> {
    eventlog.iter().find_map(|entry| match entry.mark()? {
        Mark::RequeueOf { job, .. } => Some(job),
        _ => None,
    })
}

/// Where a requeued job came from. Only the plugin can have posted this update.
pub fn restart(eventlog: &[Entry]) -> Option<Restart> {
    let key = format!("attributes.system.{RESTART_KEY}");
    let mut updates = eventlog.iter().filter(|entry| entry.name == "jobspec-update");
    updates.find_map(|entry| Restart::deserialize(&entry.context[&key]).ok())
}

/// What took a job into CLEANUP.
pub fn end_event(eventlog: &[Entry]) -> Option<&Entry> {
    eventlog.iter().find(|it| it.is_fatal() || it.name == "finish")
}

/// What a job knows of its warnings, by their marks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Awareness {
    /// A job that stops by this time may be acting on a warning.
    counts_until: Option<f64>,
    /// The last warning has not been taken back.
    stands: bool,
    watches: bool,
    /// It was signalled, or has reported a checkpoint.
    has_heard: bool,
    signalled_at: Option<f64>,
    /// Its exit status is its script's, so only its relay knows how its tasks took the signal.
    is_relayed: bool,
    has_saved: bool,
}

impl Awareness {
    pub fn read(eventlog: &[Entry]) -> Self {
        let mut awareness = Self::default();
        for (time, mark) in eventlog.iter().filter_map(|it| Some((it.timestamp, it.mark()?))) {
            awareness.note(time, &mark);
        }
        awareness
    }

    pub fn note(&mut self, time: f64, mark: &Mark) {
        match mark {
            Mark::Warned(warning) => {
                self.has_heard &= self.stands || self.counts_at(time);
                self.signalled_at = self.signalled_at.filter(|_| self.has_heard);
                // A warning of release 0.1 has no `Unaware` after it, and keeps its old meaning.
                (self.stands, self.watches) = (true, true);
                self.extend(warning.deadline);
            }
            Mark::Reprieved => {
                self.stands = false;
                self.extend(time + REPRIEVE_TAKES);
            }
            Mark::Unaware => self.watches = false,
            Mark::Checkpoint => self.has_heard = true,
            Mark::Signalled | Mark::Relayed { .. } => {
                (self.has_heard, self.is_relayed) = (true, *mark != Mark::Signalled);
                // What it saved on an earlier signal is all that it has saved.
                self.signalled_at = self.signalled_at.filter(|_| self.has_saved).or(Some(time));
            }
            Mark::Stopping { saved } => {
                self.has_saved = *saved;
                self.extend(f64::INFINITY);
            }
            _ => {}
        }
    }

    /// Whether a job that ends with this event has simply come to its end, whatever warning it had:
    /// its time is up, or it has succeeded and was not told. One that was told may only have saved.
    pub fn has_run_its_course(&self, end: &Entry) -> bool {
        match end.name.as_str() {
            "finish" => end.context["status"] == 0 && !self.watches && !self.has_heard,
            _ => end.context["type"] == "timeout",
        }
    }

    /// Whether its relay has been given a signal to pass on.
    pub fn is_relayed(&self) -> bool {
        self.is_relayed
    }

    /// When a job that ends with this event got the signal, if it handled that and exited.
    pub fn saved_at(&self, end: &Entry) -> Option<f64> {
        // Shells, Flux's too, exit with 128 plus the signal that ended a child.
        let has_exited = |status: u64| status & 0x7f == 0 && status >> 8 <= 128;
        let has_handled =
            end.name == "finish" && end.context["status"].as_u64().is_some_and(has_exited);
        self.signalled_at.filter(|_| if self.is_relayed { self.has_saved } else { has_handled })
    }

    fn counts_at(&self, time: f64) -> bool {
        self.counts_until.is_some_and(|until| time <= until)
    }

    fn extend(&mut self, until: f64) {
        self.counts_until = Some(self.counts_until.map_or(until, |old| old.max(until)));
    }
}

/// How a job's run ended, as far as preemption goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// It still runs, it has run its course, or it ended with no warning to answer for it.
    Unrelated,
    Preempted,
    /// It would count as preempted, but this user cancelled it at this time.
    Cancelled {
        by: Option<u64>,
        at: f64,
    },
}

/// A job is preempted if it is ended, or stops before a warning's deadline, reprieved or not, unless
/// it has run its course. This holds whether or not the plugin was there to see it.
pub fn stop(eventlog: &[Entry]) -> Stop {
    let Some(end) = end_event(eventlog) else { return Stop::Unrelated };
    let awareness = Awareness::read(eventlog);
    let is_warned = awareness.counts_until.is_some();
    // A limit that the plugin has cut is the plugin's doing, though it was not there to end the job.
    let is_cut_short = end.context["type"] == "timeout" && has_mark(eventlog, &Mark::Cut);
    let has_run_its_course = is_warned && !is_cut_short && awareness.has_run_its_course(end);
    if has_mark(eventlog, &Mark::Finished) || has_run_its_course {
        return Stop::Unrelated;
    }
    let is_marked = eventlog.iter().any(|it| matches!(it.mark(), Some(Mark::Preempted { .. })));
    // It outlived its deadline with no plugin to end it, until the instance went down.
    let is_cut_off = is_cut_short || (awareness.stands && end.is_fatal());
    let cancel = eventlog.iter().find(|it| it.is_fatal() && it.context["type"] == "cancel");
    match cancel {
        _ if !(is_marked || awareness.counts_at(end.timestamp) || is_cut_off) => Stop::Unrelated,
        Some(it) => Stop::Cancelled { by: it.context["userid"].as_u64(), at: it.timestamp },
        None => Stop::Preempted,
    }
}

/// As a shell has it. A job that was cut short has not succeeded, however it exited.
pub fn exit_code(eventlog: &[Entry]) -> u8 {
    let finish = eventlog.iter().find(|entry| entry.name == "finish");
    let is_cut_short =
        stop(eventlog) != Stop::Unrelated || end_event(eventlog).is_none_or(Entry::is_fatal);
    // A status of wait(2): the signal is in its low seven bits, and the code in its second byte.
    match finish.and_then(|entry| entry.context["status"].as_u64()).unwrap_or(0) {
        0 => is_cut_short.into(),
        status if status & 0x7f != 0 => 128 + (status & 0x7f) as u8,
        status => (status >> 8) as u8,
    }
}

pub fn has_mark(eventlog: &[Entry], mark: &Mark) -> bool {
    eventlog.iter().any(|entry| entry.mark().as_ref() == Some(mark))
}

/// `shift` is added to every time, to bring it onto the engine's clock.
pub fn history(eventlog: &[Entry], shift: f64) -> History {
    let gate = dependencies(eventlog).into_iter().find(|name| name.starts_with(GATE_PREFIX));
    let mut history = History { gate, ..History::default() };
    for entry in eventlog {
        let (time, context) = (Some(entry.timestamp + shift), &entry.context);
        match entry.name.as_str() {
            "validate" | "depend" => history.waiting_since = time,
            "urgency" if context["urgency"] == 0 => history.waiting_since = None,
            // A hold that is not the owner's is taken to be ours, through which a job's age runs on.
            "priority" if context["priority"] != 0 => {
                history.waiting_since = history.waiting_since.or(time)
            }
            "alloc" => {
                (history.allocated, history.bypassed_scheduler) = (time, context["bypass"] == true)
            }
            "start" => history.running_since = history.running_since.or(time),
            "resource-update" => history.limit_changed = true,
            "finish" => history.leaving_since = history.leaving_since.or(time),
            "exception" if context["severity"] == 0 => {
                history.leaving_since = history.leaving_since.or(time);
            }
            "memo" => history.explained |= context.get(NAME).is_some(),
            _ => match entry.mark() {
                Some(Mark::Warned(warning)) => {
                    history.warning =
                        Some(Warning { deadline: warning.deadline + shift, ..warning });
                }
                Some(Mark::Reprieved) => history.reprieved = history.warning.take(),
                Some(Mark::Checkpoint) => history.checkpoint = time,
                Some(Mark::RequeueOf { count, .. }) => history.preemptions = count,
                Some(Mark::Ordered(it)) => {
                    history.eviction = Some(Eviction { deadline: it.deadline + shift, ..it })
                }
                Some(Mark::OrderWithdrawn) => history.eviction = None,
                Some(Mark::Protected { until, .. }) => {
                    history.protected_until = Some(until.map_or(duration::NEVER, |it| it + shift))
                }
                Some(Mark::Unprotected { .. }) => history.protected_until = None,
                _ => {}
            },
        }
    }
    history
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn waiting_since(events: &[(&str, u32)]) -> Option<f64> {
        let entry = |(&(name, value), time): (&(&str, u32), u32)| Entry {
            timestamp: time.into(),
            name: name.into(),
            context: json!({name: value}),
        };
        history(&Vec::from_iter(events.iter().zip(1..).map(entry)), 0.0).waiting_since
    }

    #[test]
    fn a_job_keeps_its_age_through_our_hold_and_not_through_its_owners() {
        let ours = [("depend", 0), ("priority", 16), ("priority", 0), ("priority", 16)];
        assert_eq!(waiting_since(&ours), Some(1.0));
        let owners =
            [("depend", 0), ("urgency", 0), ("priority", 0), ("urgency", 16), ("priority", 16)];
        assert_eq!(waiting_since(&owners), Some(5.0));
    }

    /// Of a job that is warned at time 1 with a deadline of 10.
    fn stop_after(events: &[(f64, &str, Value)]) -> Stop {
        let warned =
            json!({"version": 1, "what": "warned", "for": 7, "decided": 1, "deadline": 10});
        let entries = [(1.0, NAME, warned)].into_iter().chain(events.iter().cloned());
        let entry = |(timestamp, name, context): (f64, &str, Value)| Entry {
            timestamp,
            name: name.into(),
            context,
        };
        stop(&Vec::from_iter(entries.map(entry)))
    }

    #[test]
    fn a_job_that_stops_by_its_deadline_is_preempted_even_if_reprieved() {
        let reprieve = (3.0, NAME, json!({"version": 1, "what": "reprieved"}));
        let finish = |time| (time, "finish", json!({"status": 0}));
        let fatal =
            |time, kind| (time, "exception", json!({"severity": 0, "type": kind, "userid": 5}));
        assert_eq!(stop_after(&[]), Stop::Unrelated);
        assert_eq!(stop_after(&[reprieve.clone(), finish(9.0)]), Stop::Preempted);
        assert_eq!(stop_after(&[reprieve.clone(), finish(11.0)]), Stop::Unrelated);
        assert_eq!(stop_after(&[reprieve, fatal(11.0, "exec")]), Stop::Unrelated);
        assert_eq!(stop_after(&[fatal(11.0, "exec")]), Stop::Preempted);
        assert_eq!(stop_after(&[fatal(11.0, "timeout")]), Stop::Unrelated);
        assert_eq!(
            stop_after(&[finish(4.0), fatal(5.0, "cancel")]),
            Stop::Cancelled { by: Some(5), at: 5.0 }
        );
    }

    fn mark(time: f64, what: &str) -> (f64, &'static str, Value) {
        let context = json!({"version": 1, "what": what, "for": 7, "decided": 1, "deadline": 30});
        (time, NAME, context)
    }

    #[test]
    fn a_job_that_succeeds_has_finished_unless_it_was_told() {
        let stop = |marks: &[(f64, &str)], status: u32| {
            let marks = marks.iter().map(|&(time, what)| mark(time, what));
            stop_after(&Vec::from_iter(marks.chain([(9.0, "finish", json!({"status": status}))])))
        };
        assert_eq!(stop(&[(1.0, "unaware")], 0), Stop::Unrelated);
        assert_eq!(stop(&[(1.0, "unaware"), (2.0, "reprieved")], 0), Stop::Unrelated);
        assert_eq!(stop(&[(1.0, "unaware")], 256), Stop::Preempted);
        assert_eq!(stop(&[(1.0, "unaware"), (2.0, "signalled")], 0), Stop::Preempted);
        assert_eq!(stop(&[(1.0, "unaware"), (2.0, "checkpoint")], 0), Stop::Preempted);
        // As release 0.1 wrote them, and as one that watches has them.
        assert_eq!(stop(&[], 0), Stop::Preempted);
        assert_eq!(stop(&[(9.0, "finished")], 0), Stop::Unrelated);
    }

    fn relayed(time: f64) -> (f64, &'static str, Value) {
        (time, NAME, json!({"version": 1, "what": "relayed", "signal": 10}))
    }

    fn stopping(time: f64, saved: bool) -> (f64, &'static str, Value) {
        (time, NAME, json!({"version": 1, "what": "stopping", "saved": saved}))
    }

    #[test]
    fn an_instance_that_has_lost_a_task_is_preempted_however_late_it_ends() {
        let stop = |more: &[_]| {
            let first = [mark(1.0, "unaware"), relayed(2.0), mark(3.0, "reprieved")];
            stop_after(&[&first[..], more, &[(99.0, "finish", json!({"status": 0}))]].concat())
        };
        assert_eq!([stop(&[]), stop(&[stopping(4.0, false)])], [Stop::Unrelated, Stop::Preempted]);
    }

    #[test]
    fn a_job_has_saved_if_it_handled_its_signal_and_exited() {
        let saved_at = |marks: &[(f64, &'static str, Value)], status: u32| {
            let entry = |(timestamp, name, context): (f64, &str, Value)| Entry {
                timestamp,
                name: name.into(),
                context,
            };
            let eventlog = Vec::from_iter(marks.iter().cloned().map(entry));
            Awareness::read(&eventlog).saved_at(&entry((9.0, "finish", json!({"status": status}))))
        };
        let statuses = [0, 1 << 8, 10, 138 << 8];
        let signalled = statuses.map(|status| saved_at(&[mark(2.0, "signalled")], status));
        assert_eq!(signalled, [Some(2.0), Some(2.0), None, None]);
        assert_eq!(saved_at(&[mark(2.0, "checkpoint")], 0), None);
        assert_eq!(saved_at(&[relayed(2.0), stopping(3.0, false)], 0), None);
        assert_eq!(saved_at(&[relayed(2.0), stopping(3.0, true), relayed(4.0)], 1), Some(2.0));
    }

    #[test]
    fn what_a_job_heard_of_one_warning_lapses_with_it() {
        let stop = |again: f64| {
            let first = [mark(1.0, "unaware"), mark(2.0, "signalled"), mark(3.0, "reprieved")];
            let second = [mark(again, "warned"), mark(again, "unaware")];
            stop_after(&[&first[..], &second, &[(25.0, "finish", json!({"status": 0}))]].concat())
        };
        assert_eq!([stop(5.0), stop(20.0)], [Stop::Preempted, Stop::Unrelated]);
    }

    #[test]
    fn a_job_that_its_time_limit_ends_in_its_grace_was_not_preempted() {
        let timeout = (5.0, "exception", json!({"severity": 0, "type": "timeout"}));
        assert_eq!(stop_after(&[mark(2.0, "signalled"), timeout]), Stop::Unrelated);
    }

    #[test]
    fn the_exit_code_is_the_shells_and_never_0_for_a_job_that_was_cut_short() {
        let code_after = |events: &[(&str, Value)]| {
            let entry = |(name, context): &(&str, Value)| Entry {
                timestamp: 1.0,
                name: (*name).into(),
                context: context.clone(),
            };
            exit_code(&Vec::from_iter(events.iter().map(entry)))
        };
        let finish = |status| ("finish", json!({"status": status}));
        let preempted = (NAME, json!({"version": 1, "what": "preempted", "for": 2, "early": true}));
        assert_eq!([0, 3 << 8, 15].map(|status| code_after(&[finish(status)])), [0, 3, 143]);
        assert_eq!(code_after(&[("exception", json!({"severity": 0}))]), 1);
        assert_eq!(code_after(&[finish(0), preempted]), 1);
    }
}
