//! A table's rows with their line numbers.
//!
//! The `csv` crate does the splitting. It forgives an unclosed quote by reading to the end of the
//! file, so the stream that it sees ends with a marker row, and is cut off when a row grows too
//! long: a missing marker means that a quote swallowed it.

use std::io::{self, Chain, Read};

use anyhow::{Result, anyhow, bail};
use csv::{ByteRecord, ReaderBuilder, Terminator};

use crate::cli::documents::MAX_DOCUMENT_BYTES;
use crate::cli::load::input::NOT_UTF_8;

const END: &[u8] = b"\n\0end\n";

/// How a table is written.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    /// Whether a space follows each separator, as in `a, "b"`.
    pub is_padded: bool,
    /// Whether lines end in CR alone.
    pub ends_lines_in_cr: bool,
}

#[derive(Clone)]
pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// The number of cells, not counting empty ones at the end.
    pub fn extent(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.trim().is_empty())
            .map_or(0, |last| last + 1)
    }
}

pub struct Rows<R> {
    reader: csv::Reader<Chain<Source<R>, &'static [u8]>>,
    record: ByteRecord,
}

impl<R: Read> Rows<R> {
    pub fn new(text: R, dialect: Dialect) -> Self {
        let source = Source {
            text,
            dialect,
            row_bytes: 0,
            in_quotes: false,
            at_cell_start: false,
        };
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(dialect.separator)
            // With the default, a row ends at its CR, before its line has been counted.
            .terminator(Terminator::Any(b'\n'))
            .from_reader(source.chain(END));
        Self {
            reader,
            record: ByteRecord::new(),
        }
    }

    /// The next row that has anything in it.
    pub fn next(&mut self) -> Result<Option<Row>> {
        loop {
            let start_line = self.reader.position().line();
            self.reader.get_mut().get_mut().0.row_bytes = 0;
            if !self.reader.read_byte_record(&mut self.record)? {
                return Ok(None);
            }
            let bytes = self.record.as_slice();
            if bytes == END.trim_ascii() && self.reader.get_ref().get_ref().1.is_empty() {
                return Ok(None);
            }
            if bytes.len() > MAX_DOCUMENT_BYTES || self.reader.get_ref().get_ref().0.is_cut_off() {
                bail!("line {start_line}: the row is over 20 MiB; is a quote left open?");
            }
            let breaks = memchr::memchr_iter(b'\n', bytes).count() as u64;
            let last_line = self.reader.position().line();
            if bytes.ends_with(END) {
                let line = last_line - breaks;
                bail!("line {line}: a quote is never closed, or the file is truncated");
            }
            let line = last_line - breaks - 1;
            let cells = self
                .record
                .iter()
                .map(|cell| String::from_utf8(cell.to_vec()));
            let mut cells: Vec<_> = cells
                .collect::<Result<_, _>>()
                .map_err(|_| anyhow!("line {line}: {NOT_UTF_8}"))?;
            if let Some(last) = cells.last_mut() {
                last.truncate(last.trim_end_matches('\r').len());
            }
            let row = Row { line, cells };
            if row.extent() > 0 {
                return Ok(Some(row));
            }
        }
    }
}

/// The text with its dialect's quirks evened out.
struct Source<R> {
    text: R,
    dialect: Dialect,
    /// Read since the current row began.
    row_bytes: usize,
    in_quotes: bool,
    at_cell_start: bool,
}

impl<R> Source<R> {
    fn is_cut_off(&self) -> bool {
        self.row_bytes > MAX_DOCUMENT_BYTES
    }

    fn is_padding(&mut self, byte: u8) -> bool {
        if byte == b' ' && self.at_cell_start {
            return true;
        }
        self.in_quotes ^= byte == b'"';
        self.at_cell_start = byte == self.dialect.separator && !self.in_quotes;
        false
    }
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.is_cut_off() {
            let length = self.text.read(buffer)?;
            self.row_bytes += length;
            let mut kept = 0;
            for at in 0..length {
                let byte = buffer[at];
                if !(self.dialect.is_padded && self.is_padding(byte)) {
                    buffer[kept] = if byte == b'\r' && self.dialect.ends_lines_in_cr {
                        b'\n'
                    } else {
                        byte
                    };
                    kept += 1;
                }
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
        Ok(0)
    }
}
