// SPDX-License-Identifier: LGPL-3.0-only

//! Keeps the plugin's state and its log in the KVS. Writes are batched, and never waited for.

use super::context::Context;
use super::debts::Debts;
use super::log::{Parts, Unwritten};
use crate::ffi::{KvsChange, Level, Request};
use killbot_engine::JobId;
use killbot_engine::record::Record;
use killbot_engine::stored::Versioned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::rc::Rc;

const STATE_KEY: &str = "killbot.state";
const STATE_VERSION: u32 = 3;
/// Never written, so that unlinking it makes an empty commit.
const UNUSED_KEY: &str = "killbot.none";
/// Bytes of log in one commit, which bounds the turn that encodes them.
const MAX_BATCH: usize = 32 * 1024;
const RETRY_AFTER: f64 = 5.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct State {
    paused: bool,
    kills: Vec<f64>,
    kills_by_user: Vec<(f64, u32)>,
    /// Versions 1 and 2 list the debts here, each with the most times that its job may be requeued.
    #[serde(skip_serializing)]
    requeues: Vec<(JobId, u32)>,
    /// When version 3 was first written. The plugin gave jobs their queues' `requeue` until then.
    upgraded: Option<f64>,
    log: Parts,
}

impl State {
    fn read(text: &str) -> io::Result<Self> {
        let Versioned { version, value } = serde_json::from_str(text)?;
        (version <= STATE_VERSION)
            .then_some(value)
            .ok_or(io::Error::other("a later release wrote it"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Unread,
    Reading,
    Idle,
    Writing,
}

/// What is to be stored.
#[derive(Default)]
struct Contents {
    state: State,
    unwritten: Unwritten,
    dirty: bool,
}

struct Commit {
    changes: Vec<KvsChange>,
    /// To be put back if it fails.
    lines: Vec<String>,
    parts_before: Parts,
}

impl Contents {
    /// The state, and lines until they come to `bytes`. The log keeps `limit` bytes.
    fn take_commit(&mut self, bytes: usize, limit: usize) -> Commit {
        let (lines, parts_before) = (self.unwritten.take_lines(bytes), self.state.log.clone());
        self.dirty = self.unwritten.has_lines();
        let mut changes = self.state.log.append(lines.iter(), limit);
        let value = json!(Versioned { version: STATE_VERSION, value: &self.state }).to_string();
        changes.push(KvsChange::Put { key: STATE_KEY.into(), value });
        Commit { changes, lines, parts_before }
    }

    fn put_back(&mut self, failed: Commit) {
        (self.state.log, self.dirty) = (failed.parts_before, true);
        self.unwritten.put_back(failed.lines);
    }
}

pub struct Store {
    cx: Rc<Context>,
    debts: Rc<Debts>,
    loaded_at: f64,
    phase: Cell<Phase>,
    contents: RefCell<Contents>,
    /// Why the state cannot be read.
    trouble: RefCell<Option<String>>,
    /// Answered when what they changed is stored.
    awaiting: RefCell<Vec<Request>>,
}

impl Store {
    pub fn new(cx: &Rc<Context>, debts: &Rc<Debts>) -> Rc<Self> {
        Rc::new(Self {
            cx: cx.clone(),
            debts: debts.clone(),
            loaded_at: cx.wall_time(),
            phase: Cell::new(Phase::Unread),
            contents: RefCell::default(),
            trouble: RefCell::default(),
            awaiting: RefCell::default(),
        })
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.phase.get(), Phase::Idle | Phase::Writing)
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.borrow().clone()
    }

    pub fn has_work(&self) -> bool {
        self.phase.get() == Phase::Unread
            || self.may_save()
            || self.contents.borrow().unwritten.has_records()
    }

    /// The task that reads the state, the first time that it is asked for.
    pub fn begin_loading(self: &Rc<Self>) -> Option<impl Future<Output = ()> + use<>> {
        (self.phase.get() == Phase::Unread).then(|| {
            self.phase.set(Phase::Reading);
            self.clone().load()
        })
    }

    async fn load(self: Rc<Self>) {
        let state = loop {
            let error = match self.read_state().await {
                Ok(state) => match self.debts.load(&state.requeues).await {
                    Ok(()) => break state,
                    Err(error) => error.to_string(),
                },
                Err(error) => format!("cannot read {STATE_KEY} in the KVS: {error}"),
            };
            if self.trouble.replace(Some(error.clone())).is_none() {
                self.cx.host.log(Level::Error, &format!("preempting nothing: {error}"));
            }
            self.cx.host.sleep(RETRY_AFTER).await;
        };
        let shift = self.cx.clock.shift();
        self.cx.engine_mut().set_paused(self.cx.now(), state.paused);
        self.cx.engine_mut().set_recent_kills(state.kills.iter().map(|time| time + shift));
        let by_user = state.kills_by_user.iter().map(|&(time, user)| (time + shift, user));
        self.cx.engine_mut().set_recent_kills_by_user(by_user);
        let mut contents = self.contents.borrow_mut();
        contents.dirty |= state.upgraded.is_none();
        contents.state = State { upgraded: state.upgraded.or(Some(self.loaded_at)), ..state };
        self.trouble.take();
        self.phase.set(Phase::Idle);
    }

    async fn read_state(&self) -> io::Result<State> {
        // Commits are made in order, so after this one our predecessor's last is there to read.
        self.cx.host.kvs_commit(&[KvsChange::Unlink { key: UNUSED_KEY.into() }]).await?;
        match self.cx.host.kvs_get(STATE_KEY).await {
            Ok(text) => State::read(&text),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            Err(error) => Err(error),
        }
    }

    /// The request is answered once this is stored.
    pub fn set_paused(&self, paused: bool, request: Request) {
        self.contents.borrow_mut().state.paused = paused;
        self.answer_once_stored(request);
    }

    pub fn answer_once_stored(&self, request: Request) {
        self.contents.borrow_mut().dirty = true;
        self.awaiting.borrow_mut().push(request);
    }

    pub fn log_parts(&self) -> Range<u64> {
        self.contents.borrow().state.log.numbers()
    }

    /// A job that was submitted before this has its queue's `requeue` from the plugin.
    pub fn upgraded_at(&self) -> f64 {
        self.contents.borrow().state.upgraded.unwrap_or(self.loaded_at)
    }

    pub fn append_to_log(&self, record: Record) {
        let record = Record { time: record.time - self.cx.clock.shift(), ..record };
        self.contents.borrow_mut().unwritten.push(record);
        self.write_line();
    }

    /// Returns false if no record is left to write.
    pub fn write_line(&self) -> bool {
        let written = self.contents.borrow_mut().unwritten.write_line(self.log_size());
        let Some(written) = written else { return false };
        self.contents.borrow_mut().dirty = true;
        self.cx.report("write a record", written);
        true
    }

    /// Has the engine's recent kills go with the next commit.
    pub fn note_kills(&self) {
        let shift = self.cx.clock.shift();
        let (engine, state) = (self.cx.engine(), &mut self.contents.borrow_mut().state);
        state.kills = engine.recent_kills().map(|time| time - shift).collect();
        state.kills_by_user =
            engine.recent_kills_by_user().map(|(time, user)| (time - shift, user)).collect();
    }

    pub fn start_saving(self: &Rc<Self>) {
        if self.may_save() {
            self.phase.set(Phase::Writing);
            self.cx.host.spawn(self.clone().save());
        }
    }

    async fn save(self: Rc<Self>) {
        self.note_kills();
        let commit = self.contents.borrow_mut().take_commit(MAX_BATCH, self.log_size());
        let is_all = !self.contents.borrow().dirty;
        let mut awaiting = if is_all { self.awaiting.take() } else { Vec::new() };
        let result = self.cx.host.kvs_commit(&commit.changes).await;
        if result.is_err() {
            awaiting.append(&mut self.awaiting.borrow_mut());
        }
        for request in awaiting {
            let unstored =
                |error| (libc::EIO, format!("done, but not stored for a reload: {error}"));
            request.answer(result.as_ref().map(|_| "{}".into()).map_err(unstored));
        }
        if self.cx.report("write the log", result).is_none() {
            self.contents.borrow_mut().put_back(commit);
            self.cx.host.sleep(RETRY_AFTER).await;
        }
        self.phase.set(Phase::Idle);
    }

    /// At unload: sends what is left, with nobody to hear the reply.
    pub fn save_and_forget(&self) {
        while self.write_line() {}
        if self.is_loaded() && self.contents.borrow().dirty {
            let commit = self.contents.borrow_mut().take_commit(usize::MAX, self.log_size());
            drop(self.cx.host.kvs_commit(&commit.changes));
        }
    }

    fn may_save(&self) -> bool {
        self.phase.get() == Phase::Idle && self.contents.borrow().dirty
    }

    fn log_size(&self) -> usize {
        self.cx.engine().settings().log_size as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use killbot_engine::record::Event;

    #[test]
    fn earlier_state_is_read_and_a_later_one_is_not() {
        let text = r#"{"version":1,"paused":true,"kills":[5.5],"requeues":[[7,2]],
                       "log":{"first":3,"sizes":[10]}}"#;
        let read = |text: &str| State::read(text).ok();
        let state = read(text).unwrap();
        assert_eq!((state.paused, state.kills), (true, vec![5.5]));
        assert_eq!(json!(state.log), json!({"first": 3, "sizes": [10]}));
        assert_eq!(state.requeues, [(JobId(7), 2)]);
        let text = r#"{"version":2,"kills-by-user":[[5.5,9]],"requeues":[[8,1]]}"#;
        let state = read(text).unwrap();
        assert_eq!((state.kills_by_user, state.requeues), (vec![(5.5, 9)], vec![(JobId(8), 1)]));
        assert!(read(r#"{"version":4}"#).is_none());
    }

    #[test]
    fn a_commit_that_failed_is_made_again_just_as_it_was() {
        let mut contents = Contents::default();
        contents.state.paused = true;
        let event = Event::Requeue { job: JobId(5), new_job: JobId(6) };
        contents.unwritten.push(Record::new(1.0, event));
        contents.unwritten.write_line(MAX_BATCH).unwrap().unwrap();
        let failed = contents.take_commit(MAX_BATCH, MAX_BATCH);
        let (lines, state) = (failed.lines.clone(), json!(contents.state));
        assert_eq!((lines.len(), &state["paused"], contents.dirty), (1, &json!(true), false));
        contents.put_back(failed);
        assert!(contents.dirty);
        assert_eq!(contents.take_commit(MAX_BATCH, MAX_BATCH).lines, lines);
        assert_eq!(json!(contents.state), state);
    }
}
