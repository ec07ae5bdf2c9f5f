// SPDX-License-Identifier: LGPL-3.0-only

//! Tables: `sacct` and CSV. Splits the rows below the header.

mod columns;
mod fixed_width;
mod free_text;
mod header;
mod headings;
mod row;

use anyhow::{Context, Result, anyhow, bail, ensure};
use killbot_engine::model::quoted;

use crate::trace::input::{MAX_LINE_BYTES, Text};
use crate::trace::record::{Ids, Record, Records, Source};
use crate::trace::values::dates::Dates;
use columns::Column;
use free_text::{Aligner, Fit};
pub use header::Header;
use header::Split;

const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];
const HEADER_AGAIN: &str = "repeats the header";

/// A row's cells, one for each column, or why it has none.
enum Cells<'a> {
    Of(Vec<&'a str>),
    Skip(&'static str),
    Bad(anyhow::Error),
}

struct Table<'h> {
    header: &'h Header,
}

pub fn read(
    text: &mut Text,
    header: &Header,
    dates: &mut Dates,
    records: &mut Records,
) -> Result<Source> {
    Table { header }.read(text, dates, records)
}

impl Table<'_> {
    fn read(&self, text: &mut Text, dates: &mut Dates, records: &mut Records) -> Result<Source> {
        let (layout, float_ids) = (&self.header.layout, self.ids_are_floats(text));
        let is_sacct = matches!(self.header.split, Split::At(b'|') | Split::Fixed(_));
        let are_shared =
            if layout.has_shared_ids() { Some(true) } else { is_sacct.then_some(false) };
        let mut ids = Ids { are_shared, joints: Vec::new() };
        self.each_row(text, |line, cells| {
            let record = match cells {
                Cells::Of(mut cells) => {
                    if let Split::Fixed(_) = self.header.split {
                        fixed_width::check_cuts(layout, &mut cells)
                            .with_context(|| format!("line {line}"))?;
                    }
                    row::parse(layout, &cells, float_ids, dates, records)
                }
                Cells::Skip(reason) => {
                    ids.joints.extend((reason == HEADER_AGAIN).then_some(line));
                    Ok(Record::Skip(reason))
                }
                Cells::Bad(error) => Err(error),
            };
            records.add(line, record)
        })?;
        if let Some(example) = dates.spreadsheet_day() {
            bail!(
                "line {}: {} looks like a spreadsheet's count of days: format the column as a date and time before saving",
                text.first_line_with(example)?,
                quoted(example)
            );
        }
        let format = if is_sacct { "sacct" } else { "CSV" };
        Ok(Source { format, ids, notes: layout.notes(), ..Source::default() })
    }

    fn each_row(
        &self,
        text: &mut Text,
        mut take: impl FnMut(u64, Cells) -> Result<()>,
    ) -> Result<()> {
        let mut take = |line, cells: Option<Cells>| {
            cells.filter(|_| line > self.header.line).map_or(Ok(()), |cells| take(line, cells))
        };
        match (&self.header.split, Aligner::new(&self.header.layout, &text.head()?)) {
            (Split::At(b'|'), Some(aligner)) => self.each_row_with_text(text, &aligner, take),
            (Split::At(delimiter), _) => {
                text.stream()?.each_record(*delimiter, |line, cells| take(line, self.sort(cells)))
            }
            (Split::Fixed(spans), _) => text.lines()?.try_for_each(|line| {
                let (number, line) = line?;
                let misfit = || {
                    self.sort(vec![&line]).map(|cells| match cells {
                        Cells::Skip(_) => cells,
                        _ => Cells::Bad(anyhow!(
                            "its cells do not lie under the headings: run sacct with -P"
                        )),
                    })
                };
                take(number, spans.cells(&line).map_or_else(misfit, |cells| self.sort(cells)))
            }),
        }
    }

    fn each_row_with_text(
        &self,
        text: &mut Text,
        aligner: &Aligner,
        mut take: impl FnMut(u64, Option<Cells>) -> Result<()>,
    ) -> Result<()> {
        // The lines of a row that has begun, and the number of the first.
        let mut begun: Option<(u64, String)> = None;
        for line in text.lines()?.skip(self.header.line as usize) {
            let (number, line) = line?;
            let (fit, plain) = (aligner.fit(&line), self.sort(line.split('|').collect()));
            let stands_alone =
                matches!(fit, Fit::Whole(_)) || matches!(plain, Some(Cells::Skip(HEADER_AGAIN)));
            if let Some((first, mut record)) = begun.take() {
                if stands_alone || record.len() > MAX_LINE_BYTES {
                    take(first, self.misfit(aligner, &record))?;
                } else {
                    record.extend(["\n", &line]);
                    match if line.contains('|') { aligner.fit(&record) } else { Fit::Begun } {
                        Fit::Whole(cells) => take(first, self.aligned(cells))?,
                        Fit::No => take(first, self.misfit(aligner, &record))?,
                        Fit::Begun => begun = Some((first, record)),
                    }
                    continue;
                }
            }
            match (fit, plain) {
                (_, plain @ (None | Some(Cells::Skip(_)))) => take(number, plain)?,
                (Fit::Whole(cells), _) => take(number, self.aligned(cells))?,
                (Fit::No, _) => take(number, self.misfit(aligner, &line))?,
                (Fit::Begun, _) => begun = Some((number, line.clone())),
            }
        }
        begun.map_or(Ok(()), |(first, record)| take(first, self.misfit(aligner, &record)))
    }

    fn aligned<'a>(&self, cells: Result<Vec<&'a str>>) -> Option<Cells<'a>> {
        cells.map_or_else(|error| Some(Cells::Bad(error)), |cells| self.sort(cells))
    }

    /// Taken as it stands, a damaged row gets a message that names its fault.
    fn misfit<'a>(&self, aligner: &Aligner, record: &'a str) -> Option<Cells<'a>> {
        if aligner.may_be_overflow(record) {
            Some(Cells::Skip("part of a text field"))
        } else {
            self.sort(record.split('|').collect())
        }
    }

    /// None for a blank row.
    fn sort<'a>(&self, mut cells: Vec<&'a str>) -> Option<Cells<'a>> {
        cells.iter_mut().for_each(|cell| *cell = bare(cell));
        if cells.iter().all(|cell| cell.is_empty()) {
            return None;
        }
        Some(match self.not_a_job(&cells) {
            Some(reason) => Cells::Skip(reason),
            None => self.pad(cells).map_or_else(Cells::Bad, Cells::Of),
        })
    }

    fn not_a_job(&self, cells: &[&str]) -> Option<&'static str> {
        let mut headings = cells.iter().zip(&self.header.headings);
        if headings.all(|(cell, heading)| cell.eq_ignore_ascii_case(bare(heading))) {
            Some(HEADER_AGAIN)
        } else if cells[0].starts_with(['#', '`'])
            && cells.len() < self.header.layout.headings.len()
        {
            Some("comment")
        } else if TOTALS
            .iter()
            .any(|word| cells[0].trim_end_matches(':').eq_ignore_ascii_case(word))
        {
            Some("total")
        } else if cells.iter().all(|cell| cell.chars().all(|c| matches!(c, '-' | '+'))) {
            Some("rule")
        } else {
            None
        }
    }

    /// Makes the cells as many as the headings, or says why they cannot be.
    fn pad<'c>(&self, mut cells: Vec<&'c str>) -> Result<Vec<&'c str>> {
        let (headings, found) = (&self.header.layout.headings, cells.len());
        let (width, unnamed) = (
            headings.len(),
            headings.iter().rev().take_while(|heading| heading.trim().is_empty()).count(),
        );
        ensure!(found >= width - unnamed, "too few fields: {found}, for {width} columns");
        let has_more =
            found > width && cells.iter().skip(width - unnamed).any(|cell| !cell.is_empty());
        ensure!(!has_more, "too many fields: {found}, for {width} columns");
        cells.resize(width, "");
        Ok(cells)
    }

    /// Whether a data frame has written the ids as floats, so that `7.0` is no job step.
    fn ids_are_floats(&self, text: &mut Text) -> bool {
        let Some(position) = self.header.layout.position(Column::Id) else { return false };
        let is_plain = |id: &str| id.starts_with(|c: char| c.is_ascii_digit()) && !id.contains('.');
        let no_plain_id = |_, cells: Cells| {
            ensure!(!matches!(cells, Cells::Of(cells) if is_plain(cells[position])));
            Ok(())
        };
        self.each_row(text, no_plain_id).is_ok()
    }
}

/// A cell without the spaces around it, or quotes that the splitter left on.
fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}
