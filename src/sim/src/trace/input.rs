//! From bytes to text, within stated limits.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;

/// The largest trace, after decompression.
pub const MAX_BYTES: u64 = 1 << 30;
const MAX_LINE_BYTES: usize = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len(), MAX_BYTES)?;
    Ok(file)
}

pub fn read_text(mut source: impl Read, max_bytes: u64) -> Result<String> {
    let mut magic = Vec::new();
    source.by_ref().take(2).read_to_end(&mut magic)?;
    let source = magic.as_slice().chain(source);
    let mut bytes = Vec::new();
    if magic == GZIP_MAGIC {
        MultiGzDecoder::new(source)
            .take(max_bytes + 1)
            .read_to_end(&mut bytes)
            .context("the gzip data is damaged")?;
    } else {
        source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    }
    check_size(bytes.len() as u64, max_bytes)?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !text.contains('\0'),
        "this is not text: save a spreadsheet as CSV, and unpack anything but gzip"
    );
    // One kind of line end, so that every reader counts lines as an editor does.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn check_size(bytes: u64, max_bytes: u64) -> Result<()> {
    ensure!(
        bytes <= max_bytes,
        "the trace is over the limit of {} MiB: replay a shorter period",
        max_bytes >> 20
    );
    Ok(())
}

pub fn check_line_lengths(text: &str) -> Result<()> {
    for (line, number) in text.lines().zip(1..) {
        ensure!(
            line.len() <= MAX_LINE_BYTES,
            "line {number}: longer than the limit of {} MiB",
            MAX_LINE_BYTES >> 20
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{self, Write};

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    #[test]
    fn endless_input_is_refused_at_the_limit() {
        let error = read_text(io::repeat(b'1'), 1 << 20).unwrap_err();
        assert!(error.to_string().contains("limit of 1 MiB"), "{error}");
    }

    #[test]
    fn the_limit_applies_after_decompression() {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&vec![b'1'; 2 << 20]).unwrap();
        let error = read_text(gzip.finish().unwrap().as_slice(), 1 << 20).unwrap_err();
        assert!(error.to_string().contains("limit of 1 MiB"), "{error}");
    }
}
