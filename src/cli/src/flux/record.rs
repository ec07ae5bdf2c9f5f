//! Reads the record of decisions from the KVS (docs/formats.md).

use anyhow::Result;
use killbot_engine::record::{LOG_DIRECTORY, LogPage, RECORD_VERSION, Record};
use serde_json::{Value, json};

use super::{Flux, is_errno, unless_errno};

impl Flux {
    /// Oldest first. The owner gets all, with or without the plugin, and a guest those of the guest's jobs.
    pub fn records(&self) -> Result<Vec<Record>> {
        let mut records =
            if self.sees_whole_log() { self.stored_lines()? } else { self.own_lines()? };
        Record::join_lines(&mut records);
        Ok(records)
    }

    pub fn sees_whole_log(&self) -> bool {
        let keys = self.handle.borrow().kvs_directory(LOG_DIRECTORY);
        !keys.is_err_and(|error| is_errno(&error, libc::EPERM))
    }

    /// Has the plugin store all that it has yet to. It fails for a guest.
    pub fn flush_log(&self) -> Result<()> {
        self.ask::<Value>("flush", json!({})).map(drop)
    }

    fn own_lines(&self) -> Result<Vec<Record>> {
        let mut all: LogPage = self.ask("log", json!({}))?;
        while let Some(after) = all.next {
            let page: LogPage = self.ask("log", json!({"after": after}))?;
            all.records.extend(page.records);
            all.next = page.next;
        }
        Ok(all.records)
    }

    fn stored_lines(&self) -> Result<Vec<Record>> {
        let keys = self.handle.borrow().kvs_directory(LOG_DIRECTORY);
        let Some(keys) = unless_errno(keys, &[libc::ENOENT])? else {
            // With no plugin either, an empty log would pass for good news.
            return self.ask::<Value>("status", json!({})).map(|_| Vec::new());
        };
        let directory: Value = serde_json::from_str(&keys)?;
        let keys = directory["data"].as_object().into_iter().flat_map(|entries| entries.keys());
        let mut parts: Vec<u64> = keys.filter_map(|key| key.parse().ok()).collect();
        parts.sort_unstable();
        let (mut records, mut unreadable) = (Vec::new(), 0);
        for part in parts {
            // The oldest part may have been dropped since it was listed.
            let text = self.handle.borrow().kvs_text(&format!("{LOG_DIRECTORY}.{part}"));
            for line in unless_errno(text, &[libc::ENOENT])?.unwrap_or_default().lines() {
                match serde_json::from_str::<Record>(line) {
                    Ok(record) if record.version <= RECORD_VERSION => records.push(record),
                    _ => unreadable += 1,
                }
            }
        }
        if unreadable > 0 {
            let lines = crate::words::count(unreadable, "line");
            eprintln!("flux-killbot: skipped {lines} of the log that this release cannot read");
        }
        Ok(records)
    }
}
