// SPDX-License-Identifier: LGPL-3.0-only

//! From bytes to lines of text, within stated limits.
//!
//! A reader may need several passes, and a pipe gives one. So the text is spooled, to a temporary
//! file if it is long, and is never in memory whole.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use tempfile::SpooledTempFile;

/// The largest trace, after decompression.
pub const MAX_BYTES: u64 = 1 << 30;
pub const MAX_LINE_BYTES: usize = 1 << 20;
const MOST_IN_MEMORY: usize = 16 << 20;
/// Bytes from which the format is told.
const HEAD: u64 = 4 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Other files that are no text: where their mark stands, the mark, their name, and the remedy.
const BINARY: [(usize, &[u8], &str, &str); 8] = [
    (
        0,
        b"PK\x03\x04",
        "a zip archive or a spreadsheet",
        "unpack it with `unzip -p`, or save it as CSV",
    ),
    (0, b"\xd0\xcf\x11\xe0", "an Excel spreadsheet", "save it as CSV"),
    (0, b"BZh", "bzip2 data", "pipe it in from `bzcat`"),
    (0, b"\xfd7zXZ", "xz data", "pipe it in from `xzcat`"),
    (0, b"\x28\xb5\x2f\xfd", "zstd data", "pipe it in from `zstdcat`"),
    (0, b"PAR1", "a Parquet table", "convert it with `duckdb -csv -c \"FROM 'FILE.parquet'\"`"),
    (
        0,
        b"SQLite format 3",
        "an SQLite database",
        "export flux-accounting's jobs with `flux account view-job-records`",
    ),
    (257, b"ustar", "a tar archive", "pipe its files in from `tar -xOf`"),
];
/// Bytes that hold any of those marks.
const MARKED: u64 = 512;

pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len(), MAX_BYTES)?;
    Ok(file)
}

/// UTF-8 with one kind of line end, so that every reader counts lines as an editor does.
pub struct Text {
    spool: SpooledTempFile,
    pub bytes: u64,
    pub line_count: u64,
    /// The first that is over the limit.
    long_line: Option<u64>,
}

impl Text {
    pub fn read<'a>(source: impl Read + 'a, max_bytes: u64) -> Result<Self> {
        let (first, source) = peek(source)?;
        let (source, failure): (Box<dyn Read + 'a>, _) = if first.starts_with(&GZIP_MAGIC) {
            (Box::new(MultiGzDecoder::new(source)), "the gzip data is damaged")
        } else {
            (Box::new(source), "cannot read it")
        };
        let (first, source) = peek(source).context(failure)?;
        for (at, mark, name, remedy) in BINARY {
            // A tar archive's mark is a word that text may have too, but never with a zero byte.
            let has_mark = first.get(at..).is_some_and(|it| it.starts_with(mark));
            ensure!(
                !has_mark || (at > 0 && !first.contains(&0)),
                "this is {name}, not text: {remedy}"
            );
        }
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .strip_bom(true)
            .build(source);
        let mut source = BufReader::with_capacity(1 << 16, decoded);

        let mut text = Self {
            spool: SpooledTempFile::new(MOST_IN_MEMORY),
            bytes: 0,
            line_count: 1,
            long_line: None,
        };
        let (mut in_line, mut after_return) = (0, false);
        loop {
            let chunk = source.fill_buf().context(failure)?;
            if chunk.is_empty() {
                return Ok(text);
            }
            text.bytes += chunk.len() as u64;
            check_size(text.bytes, max_bytes)?;
            ensure!(
                !chunk.contains(&0),
                "this is not text: save a spreadsheet as CSV, and unpack anything but gzip"
            );
            let mut unix = Vec::with_capacity(chunk.len());
            for &byte in chunk {
                let is_end = matches!(byte, b'\r' | b'\n');
                if !(after_return && byte == b'\n') {
                    unix.push(if is_end { b'\n' } else { byte });
                    text.line_count += u64::from(is_end);
                }
                (in_line, after_return) = (if is_end { 0 } else { in_line + 1 }, byte == b'\r');
                if in_line > MAX_LINE_BYTES {
                    text.long_line.get_or_insert(text.line_count);
                }
            }
            text.spool.write_all(&unix).context("cannot write a temporary file; see TMPDIR")?;
            let length = chunk.len();
            source.consume(length);
        }
    }

    pub fn head(&mut self) -> Result<String> {
        let mut head = Vec::new();
        self.stream()?.take(HEAD).read_to_end(&mut head)?;
        Ok(String::from_utf8_lossy(&head).into())
    }

    /// 0 if there is none.
    pub fn first_line_with(&mut self, text: &str) -> Result<u64> {
        let found = self.lines()?.map_while(Result::ok).find(|(_, line)| line.contains(text));
        Ok(found.map_or(0, |it| it.0))
    }

    pub fn check_line_lengths(&self) -> Result<()> {
        let Some(line) = self.long_line else { return Ok(()) };
        bail!("line {line}: longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)
    }

    /// Each with its number.
    pub fn lines(&mut self) -> Result<impl Iterator<Item = io::Result<(u64, String)>>> {
        Ok(self.stream()?.text.lines().zip(1..).map(|(line, number)| Ok((number, line?))))
    }

    pub fn stream(&mut self) -> Result<Stream<'_>> {
        self.spool.rewind()?;
        Ok(Stream { text: BufReader::new(&mut self.spool), line: Rc::default(), is_in_line: false })
    }
}

/// Gives at most a line at a time, so that `line` is that of what a parser has last read.
pub struct Stream<'a> {
    text: BufReader<&'a mut SpooledTempFile>,
    pub line: Rc<Cell<u64>>,
    is_in_line: bool,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut line =
            self.text.fill_buf()?.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let length = line.read(buffer)?;
        if length > 0 {
            self.line.update(|line| line + u64::from(!self.is_in_line));
            self.is_in_line = buffer[length - 1] != b'\n';
        }
        self.text.consume(length);
        Ok(length)
    }
}

impl Stream<'_> {
    /// Passes on each record with the line on which it begins.
    pub fn each_record(
        self,
        delimiter: u8,
        mut take: impl FnMut(u64, Vec<&str>) -> Result<()>,
    ) -> Result<()> {
        let (last_line, mut record) = (self.line.clone(), csv::StringRecord::new());
        let mut reader = splitter(delimiter).from_reader(self);
        while reader.read_record(&mut record)? {
            let breaks = record.as_slice().trim_end_matches('\n').matches('\n').count() as u64;
            take(last_line.get() - breaks, record.iter().collect())?;
        }
        Ok(())
    }
}

pub fn splitter(delimiter: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    // sacct quotes nothing, so a lone quote in a job's name is only a character.
    builder.delimiter(delimiter).has_headers(false).flexible(true).quoting(delimiter != b'|');
    builder
}

/// The first bytes of `source`, and all of it again.
fn peek<R: Read>(mut source: R) -> io::Result<(Vec<u8>, impl Read)> {
    let mut first = Vec::new();
    source.by_ref().take(MARKED).read_to_end(&mut first)?;
    Ok((first.clone(), io::Cursor::new(first).chain(source)))
}

fn check_size(bytes: u64, max_bytes: u64) -> Result<()> {
    ensure!(
        bytes <= max_bytes,
        "the trace is over the limit of {} MiB: replay a shorter period",
        max_bytes >> 20
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn error(source: impl Read) -> String {
        Text::read(source, 1 << 20).err().unwrap().to_string()
    }

    #[test]
    fn endless_input_is_refused_at_the_limit() {
        assert!(error(io::repeat(b'1')).contains("limit of 1 MiB"));
    }

    #[test]
    fn the_limit_applies_after_decompression() {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&vec![b'1'; 2 << 20]).unwrap();
        assert!(error(gzip.finish().unwrap().as_slice()).contains("limit of 1 MiB"));
    }
}
