//! Delimited tables: `sacct -P` and CSV. Finds the header and splits the rows.

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::collector::Collector;
use super::columns::{Column, Layout};
use super::dates::{DateOrder, Dates};
use super::{ReadOptions, Trace, quoted, row};

const DELIMITERS: [u8; 4] = *b"|,;\t";
const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];
/// How far down the header may be.
const MAX_TITLE_LINES: usize = 50;

struct Table<'a> {
    layout: Layout,
    delimiter: u8,
    /// The text below the header, and how many lines stand above it.
    body: &'a str,
    lines_above: u64,
}

pub fn read(text: &str, options: &ReadOptions) -> Result<Trace> {
    let table = match &options.fields[..] {
        [] => Table::under_header(text)?,
        fields => Table::with_fields(text, fields)?,
    };
    let mut dates = Dates::new(options.date_order.unwrap_or(DateOrder::MonthFirst));
    let trace = table.jobs(&mut dates);
    let (None, Some(example)) = (options.date_order, dates.needed_order_for) else {
        return trace;
    };
    // One day past the 12th anywhere in the file settles the order for all of it.
    match (trace, table.jobs(&mut Dates::new(DateOrder::DayFirst))) {
        (Ok(one), Ok(other)) if one.jobs != other.jobs => {
            let line = table.first_line_with(&example);
            bail!(
                "line {line}: {} could have the day or the month first: give --date-order=dmy or --date-order=mdy",
                quoted(&example)
            )
        }
        (Ok(trace), _) | (_, Ok(trace)) => Ok(trace),
        (Err(month_first), Err(day_first)) if month_first.to_string() == day_first.to_string() => {
            Err(month_first)
        }
        (Err(month_first), Err(day_first)) => {
            bail!("with the month first, {month_first:#}; with the day first, {day_first:#}")
        }
    }
}

fn splitter(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        // sacct quotes nothing, so a lone quote in a job's name is only a character.
        .quoting(delimiter != b'|')
        .from_reader(text.as_bytes())
}

fn split_line(line: &str, delimiter: u8) -> StringRecord {
    splitter(line, delimiter).records().next().and_then(Result::ok).unwrap_or_default()
}

impl<'a> Table<'a> {
    fn under_header(text: &'a str) -> Result<Self> {
        let mut best: Option<Self> = None;
        let mut offset = 0;
        for (line, number) in text.split_inclusive('\n').zip(1..).take(MAX_TITLE_LINES) {
            offset += line.len();
            for delimiter in DELIMITERS {
                let layout = Layout::new(&split_line(line, delimiter));
                let to_beat = best.as_ref().map_or(1, |best| best.layout.known_columns());
                if layout.known_columns() > to_beat {
                    best = Some(Self {
                        layout,
                        delimiter,
                        body: &text[offset..],
                        lines_above: number,
                    });
                }
            }
        }
        let Some(table) = best else {
            let (line, number) =
                text.lines().zip(1..).find(|(line, _)| !line.trim().is_empty()).unwrap_or_default();
            bail!(
                "line {number}: {} is not SWF, `flux jobs --json` or a table's header: \
                 save sacct's output with -P, and name the columns of a table without a header with --fields",
                quoted(line)
            );
        };
        table.check_layout().with_context(|| format!("line {}", table.lines_above))?;
        Ok(table)
    }

    fn with_fields(text: &'a str, fields: &[String]) -> Result<Self> {
        let fitting_lines = |delimiter: &u8| {
            let lines = text.lines().take(MAX_TITLE_LINES);
            lines.map(|line| split_line(line, *delimiter).len().min(fields.len())).sum::<usize>()
        };
        let table = Self {
            layout: Layout::new(fields.iter().map(String::as_str)),
            delimiter: DELIMITERS.into_iter().rev().max_by_key(fitting_lines).unwrap_or(b'|'),
            body: text,
            lines_above: 0,
        };
        table.check_layout().context("--fields")?;
        Ok(table)
    }

    fn check_layout(&self) -> Result<()> {
        if let Some(missing) = self.layout.missing() {
            bail!("no column gives {missing}");
        }
        if let Some(heading) = self.layout.repeated_heading() {
            bail!("two columns are called {}", quoted(heading));
        }
        Ok(())
    }

    fn jobs(&self, dates: &mut Dates) -> Result<Trace> {
        let mut collector = Collector::default();
        let mut splitter = splitter(self.body, self.delimiter);
        let mut record = StringRecord::new();
        let float_ids = self.ids_are_floats();
        while splitter.read_record(&mut record)? {
            let line = self.line_of(&record);
            let cells: Vec<&str> = record.iter().map(bare).collect();
            if cells.iter().all(|cell| cell.is_empty()) {
                continue;
            }
            if let Some(reason) = self.not_a_job(&cells) {
                collector.skip(line, reason);
                continue;
            }
            let row = self
                .align(cells)
                .and_then(|cells| {
                    row::parse(&self.layout, &cells, float_ids, dates, &mut collector)
                })
                .with_context(|| format!("line {line}"))?;
            collector.add(line, row)?;
        }
        if let Some(example) = dates.spreadsheet_day() {
            bail!(
                "line {}: {} looks like a spreadsheet's count of days: format the column as a date and time before saving",
                self.first_line_with(example),
                quoted(example)
            );
        }
        collector.finish(if self.delimiter == b'|' { "sacct" } else { "CSV" })
    }

    fn first_line_with(&self, cell: &str) -> u64 {
        self.lines_above
            + self.body.lines().take_while(|line| !line.contains(cell)).count() as u64
            + 1
    }

    fn line_of(&self, record: &StringRecord) -> u64 {
        let Some(position) = record.position() else { return self.lines_above };
        // The position is from before the empty lines that the splitter passed over.
        let rest = &self.body.as_bytes()[position.byte() as usize..];
        let empty_lines = rest.iter().take_while(|&&byte| byte == b'\n').count();
        self.lines_above + position.line() + empty_lines as u64
    }

    fn not_a_job(&self, cells: &[&str]) -> Option<&'static str> {
        let mut headings = cells.iter().zip(&self.layout.headings);
        if headings.all(|(cell, heading)| cell.eq_ignore_ascii_case(bare(heading))) {
            Some("repeats the header")
        } else if cells[0].starts_with(['#', '`']) && cells.len() < self.layout.headings.len() {
            Some("comment")
        } else if TOTALS
            .iter()
            .any(|word| cells[0].trim_end_matches(':').eq_ignore_ascii_case(word))
        {
            Some("total")
        } else if cells.iter().all(|cell| cell.chars().all(|c| c == '-')) {
            Some("rule")
        } else {
            None
        }
    }

    /// Makes the cells as many as the headings, or says why they cannot be.
    fn align<'c>(&self, mut cells: Vec<&'c str>) -> Result<Vec<&'c str>> {
        let width = self.layout.headings.len();
        let unnamed = self
            .layout
            .headings
            .iter()
            .rev()
            .take_while(|heading| heading.trim().is_empty())
            .count();
        let found = cells.len();
        ensure!(found >= width - unnamed, "too few fields: {found}, for {width} columns");
        if cells.iter().skip(width - unnamed).any(|cell| !cell.is_empty()) && found > width {
            // sacct does not escape a `|` in a job's name.
            let name = self.layout.position(Column::Name).filter(|_| self.delimiter == b'|');
            let name =
                name.with_context(|| format!("too many fields: {found}, for {width} columns"))?;
            cells.drain(name + 1..=name + found - width);
        }
        cells.resize(width, "");
        Ok(cells)
    }

    /// Whether a data frame has written the ids as floats, so that `7.0` is no job step.
    fn ids_are_floats(&self) -> bool {
        let Some(position) = self.layout.position(Column::Id) else { return false };
        let is_plain = |id: &str| id.starts_with(|c: char| c.is_ascii_digit()) && !id.contains('.');
        let mut records = splitter(self.body, self.delimiter).into_records().flatten();
        !records.any(|record| record.get(position).map(bare).is_some_and(is_plain))
    }
}

/// A cell without the spaces around it, or quotes that the splitter left on.
fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}
