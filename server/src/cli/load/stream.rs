//! Input that can be looked ahead in, unpacked and decoded, and the parts of a file's name.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek as _};
use std::path::Path;

use anyhow::{Context as _, Result};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// How much of a file its format is judged by.
pub const HEAD_BYTES: usize = 256 << 10;
const READ_AHEAD_BYTES: usize = 64 << 10;

pub const NOT_UTF_8: &str =
    "the text is not UTF-8; name its encoding, as in --encoding windows-1252";

pub struct Stream<'a> {
    source: Box<dyn Read + 'a>,
    has_ended: bool,
    buffer: Vec<u8>,
    consumed: usize,
}

impl<'a> Stream<'a> {
    pub fn new(source: impl Read + 'a) -> Self {
        Self {
            source: Box::new(source),
            has_ended: false,
            buffer: Vec::new(),
            consumed: 0,
        }
    }

    /// At least this many of the next bytes, or all that are left. They are not used up.
    pub fn head(&mut self, bytes: usize) -> io::Result<&[u8]> {
        if self.buffer.len() - self.consumed < bytes && !self.has_ended {
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            let wanted = bytes + READ_AHEAD_BYTES - self.buffer.len();
            let mut source = self.source.by_ref().take(wanted as u64);
            self.has_ended = source.read_to_end(&mut self.buffer)? < wanted;
        }
        Ok(&self.buffer[self.consumed..])
    }

    pub fn is_zip(&mut self) -> io::Result<bool> {
        Ok(matches!(
            self.head(4)?,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]
        ))
    }

    /// The same bytes, unpacked if they are gzip.
    pub fn unpack(mut self) -> io::Result<Self> {
        if self.head(2)?.starts_with(&[0x1f, 0x8b]) {
            return Ok(Self::new(Gzip(MultiGzDecoder::new(self))));
        }
        Ok(self)
    }

    /// The stream as UTF-8, without a byte order mark. Bytes that claim to be UTF-8 pass
    /// untouched, so that bad ones are rejected later rather than replaced here.
    pub fn decode(self, encoding: Option<&'static Encoding>) -> Self {
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&encoding| encoding != UTF_8))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self);
        Self::new(text)
    }

    /// Copies the stream to a nameless file, for formats that cannot be read in one pass.
    pub fn spool(mut self) -> Result<File> {
        let mut file =
            tempfile::tempfile().context("cannot create a temporary file; see TMPDIR")?;
        io::copy(&mut self, &mut file)?;
        file.rewind()?;
        Ok(file)
    }
}

impl BufRead for Stream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.head(1)
    }

    fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(buffer)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

/// Says that the gzip data is at fault. The decoder's own errors mention only a stream or its end.
struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let blame = |error| format!("the gzip data is truncated or damaged ({error})");
        self.0
            .read(buffer)
            .map_err(|error| io::Error::other(blame(error)))
    }
}

fn without_gz(name: &str) -> &Path {
    Path::new(name.strip_suffix(".gz").unwrap_or(name))
}

/// A file's extension in lower case, looking past `.gz`.
pub fn extension(name: &str) -> String {
    without_gz(name)
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
}

/// A file's name without folders or that extension.
pub fn stem(name: &str) -> &str {
    without_gz(name)
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}
