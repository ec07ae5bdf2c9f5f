// SPDX-License-Identifier: LGPL-3.0-only

//! `sacct -P` escapes nothing, so a `|` or a line break in a job's name, command or comment looks
//! like the end of its field. The other columns have forms of their own, which show where it ends.

use anyhow::{Result, bail};

use super::columns::{Column, Layout};
use crate::trace::values;

/// In one row. It bounds the work of finding where a text field ends.
const MAX_PIECES: usize = 1000;
const ROWS_LEARNT_FROM: usize = 1000;

pub enum Fit<'a> {
    /// Free text is left empty.
    Whole(Result<Vec<&'a str>>),
    /// It would fit if it went on in the next line.
    Begun,
    No,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Known(Column),
    /// It is not read. In the rows that leave no doubt, it has this form or no value.
    Formed(Form),
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Number,
    Clock,
    Word,
}

impl Form {
    fn of(cell: &str) -> Self {
        match cell.starts_with(|c: char| c.is_ascii_digit()) {
            true if cell.contains(':') => Self::Clock,
            true => Self::Number,
            false => Self::Word,
        }
    }
}

pub struct Aligner<'a> {
    layout: &'a Layout,
    kinds: Vec<Kind>,
    /// The same, with what the file shows of the columns that are not read.
    learnt: Vec<Kind>,
}

fn suits(kind: Kind, cell: &str) -> bool {
    use Column::*;
    let cell = cell.trim();
    match kind {
        Kind::Text => true,
        _ if cell.contains('\n') => false,
        Kind::Other => true,
        Kind::Known(Id | Submit) if cell.is_empty() => false,
        _ if values::is_unknown(cell) => true,
        Kind::Formed(form) => Form::of(cell) == form,
        Kind::Known(Id) => cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(' '),
        Kind::Known(Submit | Start | End) => {
            values::number(cell).is_ok()
                || (cell.contains(':') && cell.matches(char::is_numeric).count() >= 6)
        }
        Kind::Known(Elapsed | Suspended | Duration | Limit | LimitMinutes | PreemptibleAfter) => {
            values::limit(cell, values::duration).is_ok()
        }
        Kind::Known(
            Nodes | AskedNodes | Cores | AskedCores | CoresPerNode | MilliCores | Gpus | AskedGpus
            | GpusPerNode,
        ) => values::count(cell).is_ok(),
        Kind::Known(Tres | AskedTres) => cell.contains('='),
        Kind::Known(State) => cell.starts_with(char::is_alphabetic),
        Kind::Known(_) => !cell.contains(' '),
    }
}

impl<'l> Aligner<'l> {
    /// None if no column is free text. `head` is the start of the file.
    pub fn new(layout: &'l Layout, head: &str) -> Option<Self> {
        let kind = |at| {
            if layout.is_free_text(at) {
                Kind::Text
            } else {
                layout.column_at(at).map_or(Kind::Other, Kind::Known)
            }
        };
        let kinds = Vec::from_iter((0..layout.headings.len()).map(kind));
        kinds.contains(&Kind::Text).then_some(())?;
        let rows = head.lines().take(ROWS_LEARNT_FROM).map(|line| Vec::from_iter(line.split('|')));
        let plain = Vec::from_iter(rows.filter(|pieces| is_plain(&kinds, pieces)));
        let learn = |(at, &kind): (usize, &Kind)| {
            let cells = plain.iter().map(|row| row[at].trim()).filter(|it| !values::is_unknown(it));
            let mut forms = cells.map(Form::of);
            match forms.next() {
                Some(form) if kind == Kind::Other && forms.all(|it| it == form) => {
                    Kind::Formed(form)
                }
                _ => kind,
            }
        };
        Some(Self { layout, learnt: kinds.iter().enumerate().map(learn).collect(), kinds })
    }

    /// Whether a line could be nothing but the start of the next row's text, or the end of the last one's.
    pub fn may_be_overflow(&self, line: &str) -> bool {
        let last = self
            .layout
            .headings
            .iter()
            .rposition(|heading| !heading.trim().is_empty())
            .unwrap_or(0);
        let pieces =
            line.split('|').zip(&self.kinds).filter(|(_, kind)| matches!(kind, Kind::Known(_)));
        let like_a_job = pieces.filter(|&(piece, &kind)| suits(kind, piece)).count() * 2
            > self.layout.known_columns();
        (self.kinds[0] == Kind::Text || self.kinds[last] == Kind::Text) && !like_a_job
    }

    pub fn fit<'a>(&self, record: &'a str) -> Fit<'a> {
        let pieces = Vec::from_iter(record.split('|'));
        if is_plain(&self.kinds, &pieces) {
            return Fit::Whole(Ok(pieces));
        }
        match self.align(&self.learnt, &pieces) {
            whole @ Fit::Whole(_) => whole,
            _ => self.align(&self.kinds, &pieces),
        }
    }

    fn align<'a>(&self, kinds: &[Kind], pieces: &[&'a str]) -> Fit<'a> {
        let (width, count) = (kinds.len(), pieces.len());
        if count > MAX_PIECES {
            return Fit::No;
        }
        let ahead = reach(kinds.iter().copied(), pieces);
        if !ahead[width][count] {
            let ends_in_text = (0..width).any(|at| kinds[at] == Kind::Text && ahead[at + 1][count]);
            return if ends_in_text { Fit::Begun } else { Fit::No };
        }
        let behind =
            reach(kinds.iter().rev().copied(), &Vec::from_iter(pieces.iter().rev().copied()));
        let cell = |(at, &kind): (usize, &Kind)| {
            let is_possible = |&piece: &usize| {
                ahead[at][piece]
                    && behind[width - at - 1][count - piece - 1]
                    && suits(kind, pieces[piece])
            };
            let mut readings = (0..count).filter(is_possible).map(|piece| pieces[piece]);
            let first = readings.next().filter(|_| matches!(kind, Kind::Known(_)));
            if first.is_some_and(|first| readings.any(|other| other != first)) {
                bail!(
                    "a | in a text field leaves the column {} in doubt: put the text fields last, or leave them out",
                    self.layout.headings[at].trim()
                );
            }
            Ok(first.unwrap_or_default())
        };
        Fit::Whole(kinds.iter().enumerate().map(cell).collect())
    }
}

fn is_plain(kinds: &[Kind], pieces: &[&str]) -> bool {
    pieces.len() == kinds.len() && kinds.iter().zip(pieces).all(|(&kind, piece)| suits(kind, piece))
}

/// Whether so many columns can take so many pieces.
fn reach(kinds: impl Iterator<Item = Kind>, pieces: &[&str]) -> Vec<Vec<bool>> {
    let mut table = vec![Vec::from_iter((0..=pieces.len()).map(|taken| taken == 0))];
    for kind in kinds {
        let (before, mut after) = (&table[table.len() - 1], vec![false; pieces.len() + 1]);
        for (at, piece) in pieces.iter().enumerate() {
            after[at + 1] = (before[at] && suits(kind, piece)) || (kind == Kind::Text && after[at]);
        }
        table.push(after);
    }
    table
}
