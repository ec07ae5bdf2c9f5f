// SPDX-License-Identifier: LGPL-3.0-only

//! The jobs that may be owed a requeue, from their warning until that is settled, in the KVS.
//!
//! Each has a numbered slot in a tree of small directories. The KVS writes a directory anew whenever
//! something in it changes, so a change costs the same however many debts there are.

use super::context::Context;
use super::runs::{Line, Runs};
use crate::ffi::KvsChange;
use killbot_engine::JobId;
use killbot_engine::stored::Versioned;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::rc::Rc;

const DIRECTORY: &str = "killbot.requeues";
const SIZE_KEY: &str = "killbot.requeues.size";
/// Slots that are asked for at a time.
const READERS: usize = 64;
const RETRY_AFTER: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Debt {
    pub job: JobId,
    pub user: u32,
    pub first: JobId,
    pub restarts: u32,
    /// The most times that it may be requeued.
    pub times: u32,
    /// The job's, for `singleton`.
    pub name: Option<String>,
    /// It is owed, and the slot has all that is needed of the job, which Flux may purge.
    pub is_copied: bool,
    /// When a submission was last begun that may have made a job.
    pub begun: Option<f64>,
    /// The new job, while it has yet to be made the same as the old.
    pub made: Option<JobId>,
    /// The user who has given the requeue up.
    pub withdrawn: Option<u32>,
}

impl Debt {
    pub fn new(line: Line, times: u32, name: Option<String>) -> Self {
        let Line { user, first, latest: job, restarts } = line;
        let (is_copied, begun, made, withdrawn) = Default::default();
        Self { job, user, first, restarts, times, name, is_copied, begun, made, withdrawn }
    }

    pub fn line(&self) -> Line {
        Line { user: self.user, first: self.first, latest: self.job, restarts: self.restarts }
    }
}

#[derive(Deserialize, Serialize)]
struct Size {
    slots: usize,
}

fn slot_key(slot: usize) -> String {
    format!("{DIRECTORY}.{:x}.{:x}.{:x}", slot >> 8, (slot >> 4) & 15, slot & 15)
}

fn put(key: String, value: impl Serialize) -> KvsChange {
    KvsChange::Put { key, value: json!(Versioned::new(value)).to_string() }
}

#[derive(Default)]
struct Table {
    debts: BTreeMap<JobId, Debt>,
    slots: BTreeMap<JobId, usize>,
    free: BTreeSet<usize>,
    changed: BTreeSet<JobId>,
    /// Freed, and not yet emptied in the KVS.
    vacated: BTreeSet<usize>,
}

impl Table {
    fn size(&self) -> usize {
        self.slots.len() + self.free.len()
    }

    fn slot_of(&mut self, job: JobId) -> usize {
        let next = self.size();
        *self.slots.entry(job).or_insert_with(|| self.free.pop_first().unwrap_or(next))
    }

    fn remove(&mut self, job: JobId) {
        self.debts.remove(&job);
        self.changed.remove(&job);
        if let Some(slot) = self.slots.remove(&job) {
            self.free.insert(slot);
            self.vacated.insert(slot);
        }
    }

    fn take_changes(&mut self) -> Vec<KvsChange> {
        let vacated = std::mem::take(&mut self.vacated);
        if self.debts.is_empty() {
            self.free.clear();
            return vec![KvsChange::Unlink { key: DIRECTORY.into() }];
        }
        let mut changes =
            Vec::from_iter(vacated.into_iter().map(|it| KvsChange::Unlink { key: slot_key(it) }));
        for job in std::mem::take(&mut self.changed) {
            changes.push(put(slot_key(self.slot_of(job)) + ".debt", &self.debts[&job]));
        }
        changes.push(put(SIZE_KEY.into(), Size { slots: self.size() }));
        changes
    }
}

pub struct Debts {
    cx: Rc<Context>,
    runs: Rc<Runs>,
    table: RefCell<Table>,
    /// Until then it is not known which slots are free.
    is_loaded: Cell<bool>,
}

impl Debts {
    pub fn new(cx: &Rc<Context>, runs: &Rc<Runs>) -> Rc<Self> {
        let (table, is_loaded) = Default::default();
        Rc::new(Self { cx: cx.clone(), runs: runs.clone(), table, is_loaded })
    }

    /// `listed` are those of an earlier `killbot.state`. They are saved before that is written again.
    pub async fn load(self: &Rc<Self>, listed: &[(JobId, u32)]) -> io::Result<()> {
        let unreadable =
            |error| io::Error::other(format!("cannot read {DIRECTORY} in the KVS: {error}"));
        let stored = self.read_slots().await.map_err(unreadable)?;
        for (slot, debt) in stored.into_iter().enumerate() {
            let table = &mut *self.table.borrow_mut();
            let Some(debt) = debt else {
                table.free.insert(slot);
                continue;
            };
            self.runs.note(debt.line());
            table.slots.insert(debt.job, slot);
            table.debts.insert(debt.job, debt);
        }
        for &(job, times) in listed {
            let user = self.cx.user_of(job).unwrap_or(self.cx.host.owner());
            self.add(Debt::new(Line::new(user, job), times, None));
        }
        self.is_loaded.set(true);
        self.start_saving();
        Ok(())
    }

    async fn read_slots(&self) -> io::Result<Vec<Option<Debt>>> {
        let size = parse::<Size>(self.cx.host.kvs_get(SIZE_KEY).await)?.map_or(0, |it| it.slots);
        let mut debts = Vec::new();
        for start in (0..size).step_by(READERS) {
            let keys = (start..size.min(start + READERS)).map(|slot| slot_key(slot) + ".debt");
            for reply in Vec::from_iter(keys.map(|key| self.cx.host.kvs_get(&key))) {
                debts.push(parse(reply.await)?);
            }
        }
        Ok(debts)
    }

    /// Does nothing if the job has one.
    pub fn add(&self, debt: Debt) {
        let table = &mut *self.table.borrow_mut();
        if !table.debts.contains_key(&debt.job) {
            table.changed.insert(debt.job);
            table.debts.insert(debt.job, debt);
        }
    }

    pub fn change(&self, job: JobId, change: impl FnOnce(&mut Debt)) {
        let table = &mut *self.table.borrow_mut();
        if let Some(debt) = table.debts.get_mut(&job) {
            change(debt);
            table.changed.insert(job);
        }
    }

    pub fn settle(&self, job: JobId) {
        self.table.borrow_mut().remove(job);
    }

    pub fn has(&self, job: JobId) -> bool {
        self.table.borrow().debts.contains_key(&job)
    }

    pub fn get(&self, job: JobId) -> Option<Debt> {
        self.table.borrow().debts.get(&job).cloned()
    }

    /// What `pick` makes of each, oldest job first.
    pub fn select<T>(&self, pick: impl FnMut(&Debt) -> Option<T>) -> Vec<T> {
        self.table.borrow().debts.values().filter_map(pick).collect()
    }

    pub fn has_work(&self) -> bool {
        let table = self.table.borrow();
        self.is_loaded.get() && !(table.changed.is_empty() && table.vacated.is_empty())
    }

    /// Sends what has changed at once, whatever is under way. The KVS commits in order.
    pub fn start_saving(self: &Rc<Self>) {
        if self.has_work() {
            let debts = self.clone();
            let saved = self.save(Vec::new());
            self.cx
                .host
                .spawn(async move { _ = debts.cx.report("store what is owed", saved.await) });
        }
    }

    /// Stores what has changed, and these texts in the slots of their jobs.
    pub fn save(
        self: &Rc<Self>,
        copies: Vec<(JobId, &str, String)>,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let table = &mut *self.table.borrow_mut();
        let (changed, vacated) = (table.changed.clone(), table.vacated.clone());
        let mut changes = table.take_changes();
        for (job, name, value) in copies {
            changes.push(KvsChange::Put {
                key: format!("{}.{name}", slot_key(table.slot_of(job))),
                value,
            });
        }
        let (debts, reply) = (self.clone(), self.cx.host.kvs_commit(&changes));
        async move {
            let Err(error) = reply.await else { return Ok(()) };
            debts.cx.host.sleep(RETRY_AFTER).await;
            let table = &mut *debts.table.borrow_mut();
            table.changed.extend(changed.into_iter().filter(|job| table.debts.contains_key(job)));
            table.vacated.extend(vacated.intersection(&table.free));
            Err(error)
        }
    }

    /// A text that [`Debts::save`] has stored.
    pub async fn copy(&self, job: JobId, name: &str) -> io::Result<String> {
        let slot = self.table.borrow().slots.get(&job).copied().ok_or(ErrorKind::NotFound)?;
        self.cx.host.kvs_get(&format!("{}.{name}", slot_key(slot))).await
    }
}

/// None if there is no such key.
fn parse<T: DeserializeOwned>(reply: io::Result<String>) -> io::Result<Option<T>> {
    match reply {
        Ok(text) => {
            let value = serde_json::from_str::<Versioned<T>>(&text)?.known();
            value.map(Some).ok_or(io::Error::other("a later release wrote it"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(table: &mut Table, job: u64) {
        table.debts.insert(JobId(job), Debt::new(Line::new(7, JobId(job)), 3, None));
        table.changed.insert(JobId(job));
    }

    fn keys(changes: &[KvsChange]) -> Vec<String> {
        let describe = |change: &KvsChange| match change {
            KvsChange::Put { key, .. } | KvsChange::Append { key, .. } => format!("+{key}"),
            KvsChange::Unlink { key } => format!("-{key}"),
        };
        changes.iter().map(|it| describe(it).replace(DIRECTORY, "")).collect()
    }

    #[test]
    fn a_commit_holds_only_what_has_changed_and_a_slot_is_emptied_before_it_is_used_again() {
        let mut table = Table::default();
        (0..2000).for_each(|job| add(&mut table, job));
        assert_eq!(table.take_changes().len(), 2001);
        table.remove(JobId(0x123));
        add(&mut table, 5000);
        assert_eq!(keys(&table.take_changes()), ["-.1.2.3", "+.1.2.3.debt", "+.size"]);
        (0..=5000).for_each(|job| table.remove(JobId(job)));
        assert_eq!((keys(&table.take_changes()), table.size()), (vec!["-".into()], 0));
    }

    #[test]
    fn version_1_is_read_and_a_later_one_is_not() {
        let text = r#"{"version":1,"job":5,"user":7,"first":5,"restarts":0,"times":3,"name":null,
                       "is-copied":false,"begun":null,"made":null,"withdrawn":null}"#;
        let debt = Debt::new(Line::new(7, JobId(5)), 3, None);
        assert_eq!(parse(Ok(text.into())).unwrap(), Some(debt));
        assert!(parse::<Debt>(Ok(text.replace(r#"n":1"#, r#"n":2"#))).is_err());
    }
}
