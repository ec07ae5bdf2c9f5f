//! Keeps the plugin's state and its log in the KVS. Writes are batched, and never waited for.

use super::Killbot;
use super::log::{Parts, Unwritten};
use crate::ffi::{KvsChange, Level, Request};
use killbot_engine::JobId;
use killbot_engine::record::Record;
use killbot_engine::stored::Versioned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::io::{self, ErrorKind};
use std::rc::Rc;

const STATE_KEY: &str = "killbot.state";
/// Never written, so that unlinking it makes an empty commit.
const BARRIER_KEY: &str = "killbot.none";
/// Bytes of log in one commit, which bounds the turn that encodes them.
const MAX_BATCH: usize = 32 * 1024;
const RETRY_AFTER: f64 = 5.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub paused: bool,
    pub kills: Vec<f64>,
    /// Victims yet to be resubmitted, each with the most times that it asked to be.
    pub requeues: Vec<(JobId, u32)>,
    log: Parts,
}

#[derive(Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Unread,
    Reading,
    Idle,
    Writing,
}

#[derive(Default)]
pub struct Store {
    phase: Phase,
    pub state: State,
    /// Why the state cannot be read.
    pub trouble: Option<String>,
    dirty: bool,
    unwritten: Unwritten,
    /// Answered when what they changed is stored.
    awaiting: Vec<Request>,
}

impl Store {
    pub fn is_loaded(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Writing)
    }

    pub fn has_work(&self) -> bool {
        let may_save = self.phase == Phase::Idle && self.dirty;
        self.phase == Phase::Unread || may_save || self.unwritten.has_records()
    }

    /// A commit has failed.
    fn put_back(&mut self, parts: Parts, lines: Vec<String>) {
        (self.state.log, self.dirty) = (parts, true);
        self.unwritten.put_back(lines);
    }

    /// The state has changed. A request is answered once the change is stored.
    pub fn touch(&mut self, request: Option<Request>) {
        self.dirty = true;
        self.awaiting.extend(request);
    }
}

impl Killbot {
    pub(super) fn start_loading(self: &Rc<Self>) {
        if self.store.borrow().phase == Phase::Unread {
            self.store.borrow_mut().phase = Phase::Reading;
            self.host.spawn(self.clone().load());
        }
    }

    /// Nothing is preempted until this succeeds, for the state may say that we are paused.
    async fn load(self: Rc<Self>) {
        let state = loop {
            let error = match self.read_state().await {
                Ok(state) => break state,
                Err(error) => format!("cannot read {STATE_KEY} in the KVS: {error}"),
            };
            if self.store.borrow_mut().trouble.replace(error.clone()).is_none() {
                self.host.log(Level::Error, &format!("preempting nothing: {error}"));
            }
            self.host.sleep(RETRY_AFTER).await;
        };
        let shift = self.clock.shift();
        self.engine.borrow_mut().set_paused(self.clock.now(), state.paused);
        self.engine.borrow_mut().set_recent_kills(state.kills.iter().map(|time| time + shift));
        self.resume_requeues(&state.requeues);
        let mut store = self.store.borrow_mut();
        (store.state, store.phase, store.trouble) = (state, Phase::Idle, None);
        drop(store);
        self.schedule();
    }

    async fn read_state(&self) -> io::Result<State> {
        // Commits are made in order, so after this one our predecessor's last is there to read.
        self.host.kvs_commit(&[KvsChange::Unlink { key: BARRIER_KEY.into() }]).await?;
        match self.host.kvs_get(STATE_KEY).await {
            Ok(text) => serde_json::from_str::<Versioned<State>>(&text)?
                .known()
                .ok_or(io::Error::other("a later release wrote it")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn append_to_log(&self, record: Record) {
        let record = Record { time: record.time - self.clock.shift(), ..record };
        self.store.borrow_mut().unwritten.push(record);
        self.write_line();
    }

    /// Returns false if no record is left to write.
    pub(super) fn write_line(&self) -> bool {
        let limit = self.engine.borrow().settings().log_size as usize;
        let mut store = self.store.borrow_mut();
        let Some(written) = store.unwritten.write_line(limit) else { return false };
        store.touch(None);
        self.report("write a record", written);
        true
    }

    pub(super) fn note_kills(&self) {
        let shift = self.clock.shift();
        let kills = self.engine.borrow().recent_kills().map(|time| time - shift).collect();
        self.store.borrow_mut().state.kills = kills;
    }

    pub(super) fn start_saving(self: &Rc<Self>) {
        let mut store = self.store.borrow_mut();
        if store.phase == Phase::Idle && store.dirty {
            store.phase = Phase::Writing;
            drop(store);
            self.host.spawn(self.clone().save());
        }
    }

    /// Takes lines up to `bytes` from the queue. Returns them with the changes that store them.
    fn next_commit(&self, bytes: usize) -> (Vec<String>, Vec<KvsChange>) {
        let limit = self.engine.borrow().settings().log_size as usize;
        let mut store = self.store.borrow_mut();
        let lines = store.unwritten.take_lines(bytes);
        store.dirty = store.unwritten.has_lines();
        store.state.requeues = self.requeues.borrow().outstanding();
        let mut changes = store.state.log.append(lines.iter(), limit);
        let value = json!(Versioned::new(&store.state)).to_string();
        changes.push(KvsChange::Put { key: STATE_KEY.into(), value });
        (lines, changes)
    }

    async fn save(self: Rc<Self>) {
        self.note_kills();
        let parts = self.store.borrow().state.log.clone();
        let awaiting = std::mem::take(&mut self.store.borrow_mut().awaiting);
        let (lines, changes) = self.next_commit(MAX_BATCH);
        let result = self.host.kvs_commit(&changes).await;
        for request in awaiting {
            let unstored =
                |error| (libc::EIO, format!("done, but not stored for a reload: {error}"));
            request.answer(result.as_ref().map(|_| "{}".into()).map_err(unstored));
        }
        if self.report("write the log", result).is_none() {
            self.store.borrow_mut().put_back(parts, lines);
            self.host.sleep(RETRY_AFTER).await;
        }
        self.store.borrow_mut().phase = Phase::Idle;
        // After a panic there are no turns to do this.
        if self.panic.get().is_some() {
            self.start_saving();
        }
        self.schedule();
    }

    /// At unload: sends what is left, with nobody to hear the reply.
    pub(super) fn save_and_forget(&self) {
        while self.write_line() {}
        let store = self.store.borrow();
        if store.is_loaded() && store.dirty {
            drop(store);
            drop(self.host.kvs_commit(&self.next_commit(usize::MAX).1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_state_is_read_and_a_later_one_is_not() {
        let text = r#"{"version":1,"paused":true,"kills":[5.5],"requeues":[[7,2]],
                       "log":{"first":3,"sizes":[10]}}"#;
        let read = |text: &str| serde_json::from_str::<Versioned<State>>(text).unwrap().known();
        let state = read(text).unwrap();
        assert_eq!((state.paused, state.kills), (true, vec![5.5]));
        assert_eq!(json!(state.log), json!({"first": 3, "sizes": [10]}));
        assert_eq!(state.requeues, [(JobId(7), 2)]);
        assert!(read(r#"{"version":2}"#).is_none());
    }
}
