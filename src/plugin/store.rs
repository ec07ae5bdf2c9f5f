//! The plugin's state and its log in the KVS. Writes are batched, and never waited for.

use super::Killbot;
use crate::ffi::{KvsChange, Level, Request};
use killbot_engine::JobId;
use killbot_engine::record::Record;
use killbot_engine::stored::Versioned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::rc::Rc;

const STATE_KEY: &str = "killbot.state";
/// Each append rewrites its part's list of pieces, so parts are kept small.
const MAX_PART: usize = 256 * 1024;
const MIN_PARTS: usize = 8;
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

/// The log's parts are numbered from `first`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Parts {
    first: u64,
    sizes: VecDeque<usize>,
}

impl Parts {
    /// The changes that add `lines`, and drop the oldest parts to keep within `limit` bytes.
    fn append<'a>(
        &mut self,
        lines: impl Iterator<Item = &'a String>,
        limit: usize,
    ) -> Vec<KvsChange> {
        let key = |number: u64| format!("killbot.log.{number}");
        let part_size = (limit / MIN_PARTS).min(MAX_PART);
        let mut changes = Vec::new();
        for line in lines {
            if self.sizes.back().is_none_or(|size| size + line.len() > part_size) {
                self.sizes.push_back(0);
            }
            let last = self.sizes.len() - 1;
            self.sizes[last] += line.len();
            let last = key(self.first + last as u64);
            match changes.last_mut() {
                Some(KvsChange::Append { key, value }) if *key == last => value.push_str(line),
                _ => changes.push(KvsChange::Append { key: last, value: line.clone() }),
            }
        }
        let mut total: usize = self.sizes.iter().sum();
        while total > limit && self.sizes.len() > 1 {
            total -= self.sizes.pop_front().unwrap_or_default();
            changes.push(KvsChange::Unlink { key: key(self.first) });
            self.first += 1;
        }
        changes
    }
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
    /// Not yet made into lines.
    records: VecDeque<Record>,
    lines: VecDeque<String>,
    unwritten_bytes: usize,
    /// Answered when what they changed is stored.
    awaiting: Vec<Request>,
}

impl Store {
    pub fn is_loaded(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Writing)
    }

    pub fn has_work(&self) -> bool {
        let may_save = self.phase == Phase::Idle && self.dirty;
        self.phase == Phase::Unread || may_save || !self.records.is_empty()
    }

    fn next_line(&mut self) -> Option<Record> {
        self.records.front_mut()?.split_off_line().or_else(|| self.records.pop_front())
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
        self.host.kvs_commit(&[KvsChange::Unlink { key: "killbot.none".into() }]).await?;
        match self.host.kvs_get(STATE_KEY).await {
            Ok(text) => serde_json::from_str::<Versioned<State>>(&text)?
                .known()
                .ok_or(io::Error::other("a later release wrote it")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn append_to_log(&self, record: Record) {
        self.store.borrow_mut().records.push_back(record);
        self.write_line();
    }

    /// Returns false if no record is left to write.
    pub(super) fn write_line(&self) -> bool {
        let Some(record) = self.store.borrow_mut().next_line() else { return false };
        if let Some(line) = self.report("write a record", serde_json::to_string(&record)) {
            self.queue_line(line);
        }
        true
    }

    fn queue_line(&self, line: String) {
        let limit = self.engine.borrow().settings().log_size as usize;
        let mut store = self.store.borrow_mut();
        store.unwritten_bytes += line.len() + 1;
        store.lines.push_back(line + "\n");
        // These would be dropped from the log as soon as they were written.
        while store.unwritten_bytes > limit && store.lines.len() > 1 {
            store.unwritten_bytes -= store.lines.pop_front().map_or(0, |line| line.len());
        }
        store.touch(None);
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
        let (mut lines, mut taken) = (Vec::new(), 0);
        while let Some(line) = store.lines.pop_front_if(|_| taken < bytes) {
            taken += line.len();
            lines.push(line);
        }
        store.unwritten_bytes -= taken;
        store.dirty = !store.lines.is_empty();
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
            self.put_back(parts, lines);
            self.host.sleep(RETRY_AFTER).await;
        }
        self.store.borrow_mut().phase = Phase::Idle;
        self.schedule();
    }

    fn put_back(&self, parts: Parts, lines: Vec<String>) {
        let mut store = self.store.borrow_mut();
        (store.state.log, store.dirty) = (parts, true);
        for line in lines.into_iter().rev() {
            store.unwritten_bytes += line.len();
            store.lines.push_front(line);
        }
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
    fn the_oldest_parts_go_to_keep_within_the_limit() {
        let lines = vec!["x".repeat(50); 20];
        let mut parts = Parts::default();
        let changes = parts.append(lines.iter(), 800);
        assert_eq!(parts, Parts { first: 2, sizes: [100; 8].into() });
        let unlinked = changes.iter().filter_map(|change| match change {
            KvsChange::Unlink { key } => Some(key.as_str()),
            _ => None,
        });
        assert_eq!(unlinked.collect::<Vec<_>>(), ["killbot.log.0", "killbot.log.1"]);
    }

    #[test]
    fn version_1_state_is_read_and_a_later_one_is_not() {
        let text = r#"{"version":1,"paused":true,"kills":[5.5],"requeues":[[7,2]],
                       "log":{"first":3,"sizes":[10]}}"#;
        let read = |text: &str| serde_json::from_str::<Versioned<State>>(text).unwrap().known();
        let state = read(text).unwrap();
        assert_eq!((state.paused, state.kills, state.log.first), (true, vec![5.5], 3));
        assert_eq!(state.requeues, [(JobId(7), 2)]);
        assert!(read(r#"{"version":2}"#).is_none());
    }
}
