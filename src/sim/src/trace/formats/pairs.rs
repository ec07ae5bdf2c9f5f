// SPDX-License-Identifier: LGPL-3.0-only

//! `KEY=VALUE KEY="A VALUE" ...`, as in the logs of PBS and of Slurm's jobcomp.

use std::collections::HashMap;

use anyhow::{Context, Result};
use killbot_engine::model::quoted;

use crate::trace::values;

pub struct Pairs<'a>(HashMap<&'a str, &'a str>);

impl<'a> Pairs<'a> {
    /// Of a key that stands twice the last counts, for the first may be part of a job's name.
    pub fn of(mut text: &'a str) -> Self {
        let mut pairs = HashMap::new();
        while let Some((before, rest)) = text.split_once('=') {
            let (value, after) = in_quotes(rest).or(rest.split_once(' ')).unwrap_or((rest, ""));
            pairs.insert(before.rsplit(' ').next().unwrap_or_default(), value);
            text = after;
        }
        Self(pairs)
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).copied().filter(|value| !matches!(*value, "" | "(null)"))
    }

    /// Parses a value, naming it and its key on failure.
    pub fn value<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let read = |text| parse(text).with_context(|| format!("{key} {}", quoted(text)));
        self.text(key).map(read).transpose()
    }

    /// Zero is no count.
    pub fn count(&self, key: &str) -> Result<Option<u32>> {
        Ok(self.value(key, values::count)?.filter(|&count| count > 0))
    }
}

/// The quoted value with which `text` begins, and what follows it.
fn in_quotes(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let (value, after) = text[1..].split_once(quote)?;
    (after.is_empty() || after.starts_with(' ')).then_some((value, after))
}
