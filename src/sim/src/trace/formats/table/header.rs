// SPDX-License-Identifier: LGPL-3.0-only

//! Finds a table's header, and how its rows are split.

use anyhow::{Context, Result, bail};
use killbot_engine::model::quoted;

use super::columns::{Column, Layout};
use super::fixed_width::Spans;
use crate::trace::formats::foreign::FROM_SLURM;
use crate::trace::input::splitter;
use crate::trace::values;

const DELIMITERS: [u8; 4] = *b"|,;\t";
/// How far down the header may be.
const MAX_TITLE_LINES: usize = 50;

pub enum Split {
    At(u8),
    Fixed(Spans),
}

impl Split {
    fn cells(&self, line: &str) -> Vec<String> {
        match self {
            Self::At(delimiter) => {
                let record = splitter(*delimiter).from_reader(line.as_bytes()).records().next();
                record.and_then(Result::ok).iter().flatten().map(String::from).collect()
            }
            Self::Fixed(spans) => {
                spans.cells(line).unwrap_or_default().into_iter().map(String::from).collect()
            }
        }
    }
}

pub struct Header {
    pub layout: Layout,
    pub split: Split,
    /// As the file has them, if it does.
    pub headings: Vec<String>,
    /// 0 if it has none.
    pub line: u64,
}

fn splits_above(next_line: Option<&&str>) -> impl Iterator<Item = Split> + use<> {
    DELIMITERS
        .map(Split::At)
        .into_iter()
        .chain(next_line.and_then(|line| Spans::of_rule(line)).map(Split::Fixed))
}

impl Header {
    pub fn find(head: &str) -> Result<Self> {
        let lines = Vec::from_iter(head.lines().take(MAX_TITLE_LINES));
        let mut best: Option<Self> = None;
        // In SWF, what follows a semicolon is a comment.
        for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.starts_with("; ")) {
            for split in splits_above(lines.get(at + 1)) {
                let headings = split.cells(line);
                let layout = Layout::new(headings.iter().map(String::as_str));
                if layout.known_columns()
                    > best.as_ref().map_or(1, |best| best.layout.known_columns())
                {
                    best = Some(Self { layout, split, headings, line: at as u64 + 1 });
                }
            }
        }
        let Some(header) = best else {
            let (line, number) =
                head.lines().zip(1..).find(|(line, _)| !line.trim().is_empty()).unwrap_or_default();
            bail!(
                "line {number}: {} is not SWF, JSON, an accounting log of Slurm, PBS, LSF or Grid Engine, or a header that is known: name a table's columns with --fields",
                quoted(line)
            );
        };
        header.check().with_context(|| format!("line {}", header.line))?;
        Ok(header)
    }

    /// The fields replace a header, which is a full line above the first job that has no digit where
    /// the submit time goes.
    pub fn given(head: &str, fields: &[String]) -> Result<Self> {
        let lines = Vec::from_iter(head.lines().take(MAX_TITLE_LINES));
        let fitting_cells = |split: &Split| {
            lines.iter().map(|line| split.cells(line).len().min(fields.len())).sum::<usize>()
        };
        let splits =
            Vec::from_iter(splits_above(lines.iter().find(|line| Spans::of_rule(line).is_some())));
        let split = splits.into_iter().rev().max_by_key(fitting_cells).unwrap_or(Split::At(b'|'));
        let layout = Layout::new(fields.iter().map(String::as_str));
        let mut header = Self { layout, split, headings: fields.into(), line: 0 };
        header.check().context("--fields")?;

        let submit = header.layout.position(Column::Submit).unwrap_or(0);
        let rows = lines.iter().map(|line| header.split.cells(line)).zip(1..);
        let mut full = rows.filter(|(cells, _)| {
            cells.len() >= fields.len() && cells[submit].contains(char::is_alphanumeric)
        });
        let is_heading = |cell: &str| {
            !cell.contains(|c: char| c.is_ascii_digit()) && !values::is_unknown(cell.trim())
        };
        if let Some((headings, line)) = full.next().filter(|(cells, _)| is_heading(&cells[submit]))
        {
            (header.headings, header.line) = (headings, line);
        }
        Ok(header)
    }

    fn check(&self) -> Result<()> {
        if let Some(missing) = self.layout.missing() {
            let remedy = match self.split {
                Split::At(b'|') | Split::Fixed(_) => format!("from Slurm, {FROM_SLURM}"),
                Split::At(_) => "name the columns with --fields".into(),
            };
            bail!("no column gives {missing}: {remedy}");
        }
        if let Some(heading) = self.layout.repeated_heading() {
            bail!("two columns are called {}", quoted(heading));
        }
        Ok(())
    }
}
