//! Standard output: tables, JSON and colour. Users' text is made harmless here.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::iter::repeat_n;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use clap::ColorChoice;
use killbot_engine::stored::Versioned;
use killbot_sim::text::printable;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Of every JSON output. It rises when a key is removed or changes its meaning.
const JSON_VERSION: u32 = 1;

static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());

/// One line on standard error.
pub fn complain(text: &str) {
    eprintln!("flux-killbot: {}", printable(text));
}

/// The options of each subcommand that prints tables.
#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Leave out the headings of tables
    #[arg(short = 'n', long)]
    pub no_header: bool,
    /// When to use colour; auto means on a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "always")]
    color: Option<ColorChoice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Warning,
    Bad,
}

impl Format {
    fn is_colored(&self) -> bool {
        let declined = || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        match self.color {
            Some(ColorChoice::Always) => true,
            Some(ColorChoice::Never) => false,
            None if declined() => false,
            None | Some(ColorChoice::Auto) => *IS_TERMINAL,
        }
    }

    pub fn paint(&self, tone: Tone, text: &str) -> String {
        self.tint(tone, printable(text))
    }

    fn tint(&self, tone: Tone, harmless: String) -> String {
        let code = match tone {
            Tone::Plain => return harmless,
            Tone::Heading => 1,
            Tone::Bad => 31,
            Tone::Good => 32,
            Tone::Warning => 33,
        };
        if self.is_colored() { format!("\x1b[{code}m{harmless}\x1b[0m") } else { harmless }
    }

    pub fn line(&self, tone: Tone, text: &str) -> String {
        self.paint(tone, text) + "\n"
    }

    /// `headings` are separated by spaces. One that starts with `>` is aligned to the right.
    /// An empty cell shows as `-`, so that columns can be counted.
    pub fn table(&self, headings: &str, rows: impl IntoIterator<Item = Row>) -> String {
        self.table_lines(headings, rows).collect()
    }

    pub fn table_lines(
        &self,
        headings: &str,
        rows: impl IntoIterator<Item = Row>,
    ) -> impl Iterator<Item = String> {
        let titles = headings.split(' ').map(|title| title.trim_start_matches('>').to_owned());
        let header = (!self.no_header).then(|| (Tone::Heading, titles.collect()));
        let columns = headings.split(' ').map(|title| title.starts_with('>')).collect();
        lines(columns, header.into_iter().chain(rows))
            .map(|(tone, line)| self.tint(tone, line) + "\n")
    }
}

pub type Row = (Tone, Vec<String>);

/// Lines up cells in columns, to the right in those that are true, and makes them harmless.
pub fn lines(
    columns: Vec<bool>,
    rows: impl IntoIterator<Item = Row>,
) -> impl Iterator<Item = (Tone, String)> {
    let mut widths = vec![0; columns.len()];
    // One string a row keeps a long table small. A harmless cell has no tab.
    let joined = Vec::from_iter(rows.into_iter().map(|(tone, cells)| {
        let cells = Vec::from_iter(cells.iter().map(|cell| printable(or_dash(cell))));
        for (width, cell) in widths.iter_mut().zip(&cells) {
            *width = cell.width().max(*width);
        }
        (tone, cells.join("\t"))
    }));
    joined.into_iter().map(move |(tone, cells)| {
        let mut line = String::with_capacity(2 * cells.len());
        for ((cell, &width), &is_right) in cells.split('\t').zip(&widths).zip(&columns) {
            let gap = width - cell.width();
            let before = if is_right { gap } else { 0 };
            line.extend(repeat_n(' ', before));
            line += cell;
            line.extend(repeat_n(' ', gap - before + 2));
        }
        line.truncate(line.trim_end().len());
        (tone, line)
    })
}

pub fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

/// The cells of a table's row, from values of any printable type.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use cells;

pub fn print(text: &str) -> Result<()> {
    print_all([text])
}

/// A reader that has gone away is no error.
pub fn print_all(pieces: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let written =
        pieces.into_iter().try_for_each(|text| stdout.write_all(text.as_ref().as_bytes()));
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Prints those sections that are not empty, with a blank line between them.
pub fn print_sections(sections: impl IntoIterator<Item = String>) -> Result<()> {
    let sections: Vec<_> = sections.into_iter().filter(|section| !section.is_empty()).collect();
    print(&sections.join("\n"))
}

/// Prints an object with a `version` added.
pub fn print_json(value: impl Serialize) -> Result<()> {
    print(&json_line(&Versioned { version: JSON_VERSION, value })?)
}

pub fn json_line(value: &impl Serialize) -> Result<String> {
    ascii_json(&serde_json::to_string(value)?)
}

/// JSON leaves some characters unescaped that a terminal would obey. A newline is added.
pub fn ascii_json(json: &str) -> Result<String> {
    let mut line = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => line.push(byte.into()),
            _ => write!(line, "\\u{unit:04x}")?,
        }
    }
    Ok(line + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(no_header: bool, color: ColorChoice) -> Format {
        Format { json: false, no_header, color: Some(color) }
    }

    #[test]
    fn a_hostile_cell_stays_on_its_line() {
        let rows = [(Tone::Bad, cells!["a\n\x1b[2J", 7]), (Tone::Plain, cells!["", 12])];
        let table = format(false, ColorChoice::Never).table("NAME >N", rows);
        assert_eq!(table, "NAME           N\na\\n\\u{1b}[2J   7\n-             12\n");
    }

    #[test]
    fn colour_follows_its_row_without_a_header() {
        let rows = [(Tone::Plain, cells!["a"]), (Tone::Bad, cells!["b"])];
        assert_eq!(format(true, ColorChoice::Always).table("X", rows), "a\n\x1b[31mb\x1b[0m\n");
        assert_eq!(format(true, ColorChoice::Always).table("X", []), "");
    }

    #[test]
    fn json_is_ascii_and_reads_back() {
        let text = "\u{9b}2J\u{7f}\u{202e}ƒ\u{1f600}\"";
        let line = json_line(&text).unwrap();
        assert!(line.trim_end().bytes().all(|byte| byte.is_ascii_graphic()), "{line}");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
