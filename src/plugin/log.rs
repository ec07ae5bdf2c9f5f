// SPDX-License-Identifier: LGPL-3.0-only

//! The record of decisions, from records to lines to the numbered parts that the KVS holds.

use crate::ffi::KvsChange;
use killbot_engine::record::{LOG_DIRECTORY, Record};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;

/// Each append rewrites its part's list of pieces, so parts are kept small.
const MAX_PART: usize = 256 * 1024;
const MIN_PARTS: usize = 8;

/// What is yet to be committed.
#[derive(Default)]
pub struct Unwritten {
    records: VecDeque<Record>,
    lines: VecDeque<String>,
    /// Of the lines.
    bytes: usize,
}

impl Unwritten {
    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    pub fn has_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    pub fn push(&mut self, record: Record) {
        self.records.push_back(record);
    }

    /// Makes one line of the first record, if there is one. The log keeps `limit` bytes.
    pub fn write_line(&mut self, limit: usize) -> Option<serde_json::Result<()>> {
        let record = self.records.front_mut()?.split_off_line();
        let record = record.or_else(|| self.records.pop_front())?;
        Some(serde_json::to_string(&record).map(|line| {
            self.bytes += line.len() + 1;
            self.lines.push_back(line + "\n");
            // These would be dropped from the log as soon as they were written.
            while self.bytes > limit && self.lines.len() > 1 {
                self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
            }
        }))
    }

    /// The first lines, until they come to `bytes`.
    pub fn take_lines(&mut self, bytes: usize) -> Vec<String> {
        let (mut lines, mut taken) = (Vec::new(), 0);
        while taken < bytes
            && let Some(line) = self.lines.pop_front()
        {
            taken += line.len();
            lines.push(line);
        }
        self.bytes -= taken;
        lines
    }

    pub fn put_back(&mut self, lines: Vec<String>) {
        for line in lines.into_iter().rev() {
            self.bytes += line.len();
            self.lines.push_front(line);
        }
    }
}

/// The log's parts are numbered from `first`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    first: u64,
    sizes: VecDeque<usize>,
}

impl Parts {
    pub fn numbers(&self) -> Range<u64> {
        self.first..self.first + self.sizes.len() as u64
    }

    /// The changes that add `lines`, and drop the oldest parts to keep within `limit` bytes.
    pub fn append<'a>(
        &mut self,
        lines: impl Iterator<Item = &'a String>,
        limit: usize,
    ) -> Vec<KvsChange> {
        let key = |number: u64| format!("{LOG_DIRECTORY}.{number}");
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
}
