// SPDX-License-Identifier: LGPL-3.0-only

//! What a job's signed request does not say about it, read from its eventlog.

use crate::plugin::caps::QUEUE_DEFAULT_KEY;
use crate::plugin::{dependency, detour};
use killbot_engine::JobId;
use killbot_engine::stored::{self, Entry, RESTART_KEY, Restart};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::io;

const HOLD: u64 = 0;
/// The most that a guest may submit with.
const DEFAULT_URGENCY: u64 = 16;
const EXPEDITE: u64 = 31;
/// `FLUX_JOB_WAITABLE`, among the flags of the `submit` event.
const WAITABLE: u64 = 4;
pub const QUEUE: &str = "attributes.system.queue";
const CONSTRAINTS: &str = "attributes.system.constraints";
/// Written for one run, as all of ours are: by flux-accounting, and by a batch job's own instance.
const MEMOS_OF_A_RUN: [&str; 2] = ["fairshare", "uri"];

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Submission {
    pub user: u32,
    /// Never `expedite`, which an operator gave to one run alone.
    pub urgency: u64,
    pub is_waitable: bool,
    /// Since it was accepted, by dotted key. Those before, a queue's default and constraints, and our
    /// steering are made again by whoever made them.
    pub updates: Map<String, Value>,
    pub memos: Map<String, Value>,
    /// Of its successor.
    pub restart: Restart,
}

/// As Flux adds a memo to a job's annotations: tables are merged, and null removes a key.
fn merge(all: &mut Map<String, Value>, memo: &Map<String, Value>) {
    for (key, value) in memo {
        match (all.get_mut(key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => merge(old, new),
            (_, Value::Null) => _ = all.remove(key),
            _ => _ = all.insert(key.clone(), value.clone()),
        }
    }
}

impl Submission {
    pub fn read(job: JobId, eventlog: &[Entry]) -> io::Result<Self> {
        let submit = eventlog.first().filter(|entry| entry.name == "submit");
        let user = submit.and_then(|entry| u32::try_from(entry.context["userid"].as_u64()?).ok());
        let (submit, user) =
            submit.zip(user).ok_or(io::Error::other("its eventlog names no user"))?;

        let named = eventlog.iter().filter(|it| matches!(it.name.as_str(), "submit" | "urgency"));
        let mut urgencies = named.rev().filter_map(|entry| entry.context["urgency"].as_u64());
        let urgency = match urgencies.next() {
            // A hold before it was lifted by it.
            Some(EXPEDITE) => urgencies.find(|&it| it != EXPEDITE).filter(|&it| it != HOLD),
            last => last,
        };

        let accepted = eventlog.iter().skip_while(|entry| entry.name != "validate");
        let updates = accepted
            .filter(|it| it.name == "jobspec-update")
            .filter_map(|it| it.context.as_object())
            .filter(|it| !it.contains_key(QUEUE_DEFAULT_KEY) && !it.contains_key(detour::KEY));
        let mut updates: Map<_, _> =
            updates.flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
        updates.remove(dependency::KEY);
        updates.remove(&restart_key());
        if updates.contains_key(QUEUE) {
            updates.remove(CONSTRAINTS);
        }

        let mut memos = Map::new();
        let written = eventlog.iter().filter(|entry| entry.name == "memo");
        written.filter_map(|entry| entry.context.as_object()).for_each(|it| merge(&mut memos, it));
        memos.retain(|key, _| {
            !key.starts_with(stored::NAME) && !MEMOS_OF_A_RUN.contains(&key.as_str())
        });

        let first = Restart { count: 0, first: job, submitted: submit.timestamp };
        let restart = Restart {
            count: stored::requeue_count(eventlog) + 1,
            ..stored::restart(eventlog).unwrap_or(first)
        };
        let is_waitable = submit.context["flags"].as_u64().is_some_and(|it| it & WAITABLE != 0);
        let urgency = urgency.unwrap_or(DEFAULT_URGENCY);
        Ok(Self { user, urgency, is_waitable, updates, memos, restart })
    }

    /// A job that is yet to be updated must not start as it was first submitted. A link of a
    /// singleton chain is held too, which tells it from a new link.
    pub fn first_urgency(&self, is_singleton: bool) -> u64 {
        if self.updates.is_empty() && !is_singleton {
            self.urgency.min(DEFAULT_URGENCY)
        } else {
            HOLD
        }
    }

    /// The queue that it was moved to.
    pub fn moved_to(&self) -> Option<&str> {
        self.updates.get(QUEUE)?.as_str()
    }

    /// The update that tells the new job where it came from.
    pub fn origin(&self) -> Value {
        json!({restart_key(): stored::Versioned::new(self.restart)})
    }
}

fn restart_key() -> String {
    format!("attributes.system.{RESTART_KEY}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(job: u64, events: &[(&str, Value)]) -> io::Result<Submission> {
        let entry = |(name, context): &(&str, Value)| Entry {
            timestamp: job as f64,
            name: (*name).into(),
            context: context.clone(),
        };
        Submission::read(JobId(job), &Vec::from_iter(events.iter().map(entry)))
    }

    #[test]
    fn the_last_urgency_and_updates_count_and_pass_down_the_line() {
        let submit = ("submit", json!({"userid": 5001, "urgency": 16}));
        let first = read(
            1,
            &[
                submit.clone(),
                ("jobspec-update", json!({"bank": "default"})),
                ("validate", json!({})),
                ("jobspec-update", json!({QUEUE_DEFAULT_KEY: {}, "preemptible-after": 0})),
                ("jobspec-update", json!({"queue": "short", dependency::KEY: []})),
                ("jobspec-update", json!({detour::KEY: {}, "constraints": {"and": []}})),
                ("urgency", json!({"userid": 0, "urgency": 20})),
                ("jobspec-update", json!({"queue": "long", "duration": 60})),
            ],
        )
        .unwrap();
        assert_eq!((first.user, first.urgency, first.first_urgency(false)), (5001, 20, HOLD));
        assert_eq!(json!(first.updates), json!({"queue": "long", "duration": 60}));

        let mark = ("killbot", json!({"version": 1, "what": "requeue-of", "job": 1, "count": 1}));
        let [origin, replayed] =
            [first.origin(), json!(first.updates)].map(|it| ("jobspec-update", it));
        let second = read(2, &[submit, ("validate", json!({})), mark, origin, replayed]).unwrap();
        assert_eq!(second.updates, first.updates);
        assert_eq!(second.restart, Restart { count: 2, first: JobId(1), submitted: 1.0 });
    }

    #[test]
    fn an_expedite_is_not_kept() {
        for (urgencies, kept) in [(&[10, 20, 31, 31][..], 20), (&[31], 16), (&[0, 31], 16)] {
            let names = std::iter::once("submit").chain(std::iter::repeat("urgency"));
            let contexts = urgencies.iter().map(|urgency| json!({"userid": 0, "urgency": urgency}));
            assert_eq!(read(1, &Vec::from_iter(names.zip(contexts))).unwrap().urgency, kept);
        }
    }

    #[test]
    fn the_users_memos_are_kept_as_flux_shows_them() {
        let memos = [
            json!({"a": {"x": 1}, "gone": 1, "uri": "ssh://node"}),
            json!({"a": {"y": 2}, "gone": null, "killbot": "parked", "fairshare": 0.5}),
            json!({stored::RELAY_MEMO: {"exited": true}}),
        ];
        let events =
            [&[("submit", json!({"userid": 0}))][..], &memos.map(|it| ("memo", it))].concat();
        assert_eq!(json!(read(1, &events).unwrap().memos), json!({"a": {"x": 1, "y": 2}}));
    }

    #[test]
    fn only_the_submit_event_names_the_user() {
        assert!(read(1, &[("urgency", json!({"userid": 0, "urgency": 20}))]).is_err());
    }
}
