// SPDX-License-Identifier: LGPL-3.0-only

//! `sacct` without `-P`: columns as wide as the dashes under their headings.

use std::ops::Range;

use anyhow::{Result, bail};

use super::columns::{Column, Layout};
use super::row;

pub struct Spans(Vec<Range<usize>>);

impl Spans {
    pub fn of_rule(line: &str) -> Option<Self> {
        let (mut spans, mut at) = (Vec::new(), 0);
        for dashes in line.split(' ') {
            dashes.bytes().all(|byte| byte == b'-').then_some(())?;
            spans.extend((!dashes.is_empty()).then_some(at..at + dashes.len()));
            at += dashes.len() + 1;
        }
        (spans.len() > 2).then_some(Self(spans))
    }

    /// sacct pads to a count of bytes, and other tools to one of characters. None if neither leaves
    /// the gaps between the columns blank.
    pub fn cells<'a>(&self, line: &'a str) -> Option<Vec<&'a str>> {
        let by = |offset: &dyn Fn(usize) -> usize| {
            let cell = |span: &Range<usize>| {
                let is_apart =
                    line.get(offset(span.end)..)?.chars().next().is_none_or(char::is_whitespace);
                line.get(offset(span.start)..offset(span.end)).filter(|_| is_apart)
            };
            self.0.iter().map(cell).collect::<Option<_>>()
        };
        by(&|at| at.min(line.len()))
            .or_else(|| by(&|at| line.char_indices().nth(at).map_or(line.len(), |it| it.0)))
    }
}

/// sacct ends a cell that it has cut with `+`. A name can be read so, and a size or time cannot.
pub fn check_cuts(layout: &Layout, cells: &mut [&str]) -> Result<()> {
    use Column::*;
    if layout.position(Id).is_some_and(|id| row::is_step(cells[id])) {
        return Ok(());
    }
    for (position, cell) in cells.iter_mut().enumerate().filter(|(_, cell)| cell.ends_with('+')) {
        match layout.column_at(position) {
            // What is left of it may be another job's too.
            Some(Id) => *cell = "",
            Some(Limit) if cell.starts_with(char::is_alphabetic) => *cell = "",
            Some(column) if layout.is_outranked(column) => *cell = "",
            Some(column) if column.is_time_or_size() => {
                let heading = layout.headings[position].trim();
                bail!("the column {heading} is cut short: run sacct with -P, or with {heading}%40");
            }
            _ => {}
        }
    }
    Ok(())
}
