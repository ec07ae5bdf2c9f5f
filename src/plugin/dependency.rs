// SPDX-License-Identifier: LGPL-3.0-only

//! Dependencies on how another job ends (RFC 26), judged as Flux judges them, except that a job
//! which was preempted has not succeeded.

use killbot_engine::stored::{self, Entry, Stop};

/// The key of a job's dependencies in a `jobspec-update`.
pub const KEY: &str = "attributes.system.dependencies";
/// Comes before Flux's name for a scheme, to make ours.
pub const OUR_PREFIX: &str = "killbot-";
/// Ends each label, which `flux jobs` shows. It is there from the start, for a plugin that goes with
/// a crash or a restart cannot add it then. The labels of release 0.1 lack it.
pub const NOTE: &str = "(needs-killbot-loaded)";

/// `afterstart` is not among them: a job that is requeued has started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum After {
    Ok,
    NotOk,
    Any,
    Except,
}

impl After {
    pub fn of_scheme(scheme: &str) -> Option<Self> {
        match scheme {
            "afterok" => Some(Self::Ok),
            "afternotok" => Some(Self::NotOk),
            "afterany" => Some(Self::Any),
            "afterexcept" => Some(Self::Except),
            _ => None,
        }
    }

    /// Flux's own, and a note.
    pub fn label(self, target: &str) -> String {
        let name = match self {
            Self::Ok => "success",
            Self::NotOk => "failure",
            Self::Any => "finish",
            Self::Except => "except",
        };
        format!("after-{name}={target}{NOTE}")
    }

    pub fn is_met_by(self, end: End) -> bool {
        match self {
            Self::Ok => end == End::Succeeded,
            Self::NotOk => matches!(end, End::Failed | End::Exception),
            Self::Any => true,
            Self::Except => end == End::Exception,
        }
    }
}

/// Of the last job in a line of requeues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    NeverStarted,
    Succeeded,
    Failed,
    Exception,
}

impl End {
    pub fn read(eventlog: &[Entry]) -> Self {
        let has_run =
            eventlog.iter().any(|it| it.name == "alloc") || stored::requeue_count(eventlog) > 0;
        let end = stored::end_event(eventlog);
        Self::of(has_run, end.filter(|_| stored::stop(eventlog) == Stop::Unrelated))
    }

    /// `end` is what took the job into CLEANUP, and None if it was preempted.
    pub fn of(has_run: bool, end: Option<&Entry>) -> Self {
        match end {
            _ if !has_run => Self::NeverStarted,
            Some(end) if end.name == "finish" => {
                if end.context["status"] == 0 {
                    Self::Succeeded
                } else {
                    Self::Failed
                }
            }
            _ => Self::Exception,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn end(events: &[(&str, Value)]) -> End {
        let entry = |(name, context): &(&str, Value)| Entry {
            timestamp: 1.0,
            name: (*name).into(),
            context: context.clone(),
        };
        End::read(&Vec::from_iter(events.iter().map(entry)))
    }

    #[test]
    fn a_preempted_job_has_not_succeeded_unless_it_ran_to_its_end() {
        let (alloc, success) = (("alloc", json!({})), ("finish", json!({"status": 0})));
        let preempted =
            ("killbot", json!({"version": 1, "what": "preempted", "for": 1, "early": true}));
        let finished = ("killbot", json!({"version": 1, "what": "finished"}));
        let events = [alloc, success, preempted, finished];
        assert_eq!(
            [2, 3, 4].map(|count| end(&events[..count])),
            [End::Succeeded, End::Exception, End::Succeeded]
        );
    }

    #[test]
    fn a_requeued_job_has_started_under_an_earlier_id() {
        let cancel = ("exception", json!({"severity": 0, "type": "cancel"}));
        let requeue =
            ("killbot", json!({"version": 1, "what": "requeue-of", "job": 1, "count": 1}));
        let events = [requeue, cancel];
        assert_eq!([end(&events), end(&events[1..])], [End::Exception, End::NeverStarted]);
        assert!(
            After::NotOk.is_met_by(End::Exception) && !After::NotOk.is_met_by(End::NeverStarted)
        );
    }
}
