//! Cuts a stream into lines or JSON values, keeping their text and counting lines.
//!
//! It only finds where a value ends; whether that value is JSON is judged afterwards, so one bad
//! record need not cost the rest. `serde_json`'s stream reader can do neither that nor bound a
//! value's size.

use std::io::{self, BufRead as _};

use anyhow::{Result, bail};

use crate::cli::load::input::Reader;

/// Room for the largest document in base64. Of a longer record only the start is kept.
const MAX_RECORD_BYTES: usize = 32 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Scanner<'a> {
    input: Reader<'a>,
    /// The line that the next byte is on.
    pub line: u64,
    follows_cr: bool,
    record: Vec<u8>,
}

impl<'a> Scanner<'a> {
    pub fn new(input: Reader<'a>) -> Self {
        Self {
            input,
            line: 1,
            follows_cr: false,
            record: Vec::new(),
        }
    }

    /// Whether `record` is only the start of one that was too long.
    pub fn is_cut(record: &[u8]) -> bool {
        record.len() > MAX_RECORD_BYTES
    }

    /// Skips white space, and gives the next byte without taking it.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        self.scan(|chunk| chunk.iter().position(|byte| !byte.is_ascii_whitespace()))?;
        Ok(self.input.buffer().first().copied())
    }

    /// Takes the next byte other than white space, if it is this one.
    pub fn take(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.peek()? == Some(byte);
        if is_next {
            self.input.consume(1);
            self.follows_cr = false;
        }
        Ok(is_next)
    }

    /// The next line that is not blank, without outer space, and its number.
    pub fn line(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        if self.peek()?.is_none() {
            return Ok(None);
        }
        let line = self.line;
        self.scan(|chunk| memchr::memchr2(b'\r', b'\n', chunk))?;
        if Self::is_cut(&self.record) {
            return Ok(Some((line, &self.record)));
        }
        // Files that were joined end to end bring their marks with them.
        let text = self
            .record
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(&self.record);
        Ok(Some((line, text.trim_ascii())))
    }

    /// The next value, and the line that it starts on.
    pub fn value(&mut self) -> Result<(u64, &[u8])> {
        let first = self.peek()?;
        let line = self.line;
        match first {
            None => bail!("line {line}: the file is truncated: it ends where a value should start"),
            Some(b'/' | b'#') => bail!("line {line}: JSON cannot have comments; remove them"),
            Some(byte @ (b',' | b':' | b']' | b'}')) => {
                bail!(
                    "line {line}: expected a JSON value, but found '{}'",
                    byte as char
                )
            }
            Some(_) => {}
        }
        let mut nesting = Nesting::default();
        let found_end = self.scan(|chunk| nesting.end_in(chunk))?;
        if found_end && nesting.in_string {
            bail!(
                "line {}: a string is not closed by the end of the line",
                self.line
            );
        }
        if nesting.in_string || nesting.depth > 0 {
            bail!(
                "the file is truncated, or a bracket is missing: the value at line {line} never ends"
            );
        }
        Ok((line, &self.record))
    }

    /// Moves bytes into `record` until `end_in` finds their end in a chunk, and says if it did.
    fn scan(&mut self, mut end_in: impl FnMut(&[u8]) -> Option<usize>) -> io::Result<bool> {
        self.record.clear();
        loop {
            let chunk = self.input.fill_buf()?;
            if chunk.is_empty() {
                return Ok(false);
            }
            let end = end_in(chunk);
            let taken = &chunk[..end.unwrap_or(chunk.len())];
            for at in memchr::memchr2_iter(b'\r', b'\n', taken) {
                let follows_cr = if at == 0 {
                    self.follows_cr
                } else {
                    taken[at - 1] == b'\r'
                };
                self.line += u64::from(taken[at] == b'\r' || !follows_cr);
            }
            self.follows_cr = taken.last().map_or(self.follows_cr, |&last| last == b'\r');
            let room = MAX_RECORD_BYTES + 1 - self.record.len();
            self.record
                .extend_from_slice(&taken[..taken.len().min(room)]);
            let length = taken.len();
            self.input.consume(length);
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

/// How far into a value the scan is.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// Where in `chunk` the value ends. A line break in a string ends it too, still in the string.
    fn end_in(&mut self, chunk: &[u8]) -> Option<usize> {
        for (at, &byte) in chunk.iter().enumerate() {
            if self.in_string {
                match byte {
                    b'\r' | b'\n' => return Some(at),
                    _ if self.is_escaped => self.is_escaped = false,
                    b'\\' => self.is_escaped = true,
                    b'"' => self.in_string = false,
                    _ => {}
                }
                if !self.in_string && self.depth == 0 {
                    return Some(at + 1);
                }
                continue;
            }
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                b',' | b'}' | b']' if self.depth == 0 => return Some(at),
                _ if self.depth == 0 && byte.is_ascii_whitespace() => return Some(at),
                b'}' | b']' if self.depth == 1 => {
                    self.depth = 0;
                    return Some(at + 1);
                }
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
