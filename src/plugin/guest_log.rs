// SPDX-License-Identifier: LGPL-3.0-only

//! Reads the log for a guest, who may not read the KVS, and passes on only what is about the guest's jobs.

use super::config::Config;
use super::context::Context;
use super::store::Store;
use killbot_engine::JobId;
use killbot_engine::record::{Event, LOG_DIRECTORY, LogPage, Party, RECORD_VERSION, Record};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;

/// Bytes of lines that are read before the job manager gets its thread back.
const SLICE: usize = 32 * 1024;

pub struct GuestLog {
    cx: Rc<Context>,
    config: Rc<Config>,
    store: Rc<Store>,
    /// For each reader, the jobs that the log has shown to be the reader's, with the last part that
    /// did. Most lines name no user, and Flux may have purged their jobs.
    own_jobs: RefCell<BTreeMap<u32, BTreeMap<JobId, u64>>>,
}

impl GuestLog {
    pub fn new(cx: &Rc<Context>, config: &Rc<Config>, store: &Rc<Store>) -> Self {
        let (cx, config, store) = (cx.clone(), config.clone(), store.clone());
        Self { cx, config, store, own_jobs: RefCell::default() }
    }

    /// The user's records in the first part that comes after that one.
    pub async fn page(&self, user: u32, after: Option<u64>) -> io::Result<LogPage> {
        let parts = self.store.log_parts();
        let part = after.map_or(0, |after| after.saturating_add(1)).max(parts.start);
        if after.is_none() {
            self.own_jobs.borrow_mut().values_mut().for_each(|jobs| {
                jobs.retain(|_, part| parts.contains(part));
            });
        }
        let mut records = self.read(user, part).await?;
        records.iter().for_each(|record| self.learn(user, part, &record.event));
        let (own_jobs, is_private) = (self.own_jobs.borrow(), self.config.is_private());
        let is_own = |job| own_jobs.get(&user).is_some_and(|jobs| jobs.contains_key(&job));
        records.retain_mut(|record| record.event.narrow(is_own));
        for Record { event, .. } in records.iter_mut().filter(|_| is_private) {
            if event.decision().is_some_and(|id| !is_own(id.waiter)) {
                event.hide_preemptor();
            }
        }
        Ok(LogPage {
            records,
            next: Some(part).filter(|part| parts.contains(&part.saturating_add(1))),
        })
    }

    /// Most lines that name only other users are left out unparsed.
    async fn read(&self, user: u32, part: u64) -> io::Result<Vec<Record>> {
        let text = match self.cx.host.kvs_get(&format!("{LOG_DIRECTORY}.{part}")).await {
            // It has just been dropped, or is yet to be committed.
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            other => other?,
        };
        let (mut records, mut bytes, own) = (Vec::new(), 0, format!("\"user\":{user}"));
        for line in text.lines().filter(|line| !line.contains("\"user\":") || line.contains(&own)) {
            let record = serde_json::from_str::<Record>(line).ok();
            records.extend(record.filter(|record| record.version <= RECORD_VERSION));
            bytes += line.len();
            if bytes >= SLICE {
                bytes = 0;
                self.cx.host.sleep(0.0).await;
            }
        }
        Ok(records)
    }

    fn learn(&self, user: u32, part: u64, event: &Event) {
        let own_jobs = &mut *self.own_jobs.borrow_mut();
        let jobs = own_jobs.entry(user).or_default();
        let own = event.parties().filter(|party| party.user == user);
        jobs.extend(own.map(|&Party { job, .. }| (job, part)));
        match *event {
            Event::Requeue { job, new_job } if jobs.contains_key(&job) => {
                jobs.insert(new_job, part);
            }
            // The log may say no more of these jobs.
            Event::Order { job, .. }
            | Event::Protect { job, .. }
            | Event::Unprotect { job, .. } => {
                jobs.extend((self.cx.user_of(job) == Some(user)).then_some((job, part)));
            }
            _ => {}
        }
    }
}
