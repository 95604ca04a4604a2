//! Opening the input, and telling from its first bytes what it is.

use std::fs::File;
use std::io::{self, BufReader, Chain, Cursor, Read, Seek as _};
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::report::Place;
use super::{Format, Loader, archive, json, table};

/// How much of the input its format and layout are judged by.
pub const HEAD_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = 64 << 10;

pub const NOT_UTF_8: &str =
    "the text is not UTF-8; name its encoding, as in --encoding windows-1252";

/// A stream whose first bytes can be looked at without using them up.
pub struct Peeked<'a> {
    pub head: Vec<u8>,
    rest: Box<dyn Read + 'a>,
}

pub type Reader<'a> = BufReader<Chain<Cursor<Vec<u8>>, Box<dyn Read + 'a>>>;

impl<'a> Peeked<'a> {
    pub fn new(source: impl Read + 'a, head_bytes: usize) -> io::Result<Self> {
        let mut peeked = Self {
            head: Vec::new(),
            rest: Box::new(source),
        };
        peeked.extend_head(head_bytes)?;
        Ok(peeked)
    }

    /// Reads on until the head has this many bytes, or is the whole stream.
    pub fn extend_head(&mut self, head_bytes: usize) -> io::Result<()> {
        let missing = head_bytes.saturating_sub(self.head.len());
        self.rest
            .by_ref()
            .take(missing as u64)
            .read_to_end(&mut self.head)
            .map(drop)
    }

    pub fn into_reader(self) -> Reader<'a> {
        BufReader::with_capacity(BUFFER_BYTES, Cursor::new(self.head).chain(self.rest))
    }

    /// The stream as UTF-8, without a byte order mark. Bytes that claim to be UTF-8 pass
    /// untouched, so that bad ones are rejected later rather than replaced here.
    pub fn decode(self, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&encoding| encoding != UTF_8))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(self.head).chain(self.rest));
        Self::new(text, HEAD_BYTES)
    }
}

/// The bytes of `source`, unpacked if they are gzip.
pub fn unpack<'a>(source: impl Read + 'a) -> io::Result<Peeked<'a>> {
    let bytes = Peeked::new(source, 4)?;
    if bytes.head.starts_with(&[0x1f, 0x8b]) {
        return Peeked::new(Gzip(MultiGzDecoder::new(bytes.into_reader())), 4);
    }
    Ok(bytes)
}

/// Says whose fault an error is: the decoder's own speak of streams and end of file.
struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("the gzip data is truncated or damaged ({error})"),
            )
        })
    }
}

/// Copies a stream to a nameless file, for formats that cannot be read in one pass.
pub fn spool(mut source: impl Read) -> Result<File> {
    let mut file = tempfile::tempfile().context("cannot create a temporary file; see TMPDIR")?;
    io::copy(&mut source, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// Reads the whole input into `loader`.
pub fn read(loader: &mut Loader) -> Result<()> {
    let path = &loader.args.path;
    let is_stdin = path.as_os_str() == "-";
    let place = Place::file(&if is_stdin {
        "standard input".into()
    } else {
        path.to_string_lossy()
    });
    let outcome = if is_stdin {
        read_file(io::stdin().lock(), None, &place, loader)
    } else if path.is_dir() {
        archive::read_folder(path, loader)
    } else {
        let file = File::open(path).with_context(|| format!("cannot open {place}"))?;
        let is_regular = file.metadata()?.is_file();
        read_file(&file, is_regular.then_some(&file), &place, loader)
    };
    outcome.with_context(|| format!("cannot load {place}"))
}

/// `seekable` is the file behind `source`, if it can be read again.
fn read_file(
    source: impl Read,
    seekable: Option<&File>,
    place: &Place,
    loader: &mut Loader,
) -> Result<()> {
    let size = seekable
        .map(File::metadata)
        .transpose()?
        .map(|metadata| metadata.len());
    loader.report.start_progress(size);
    let source = Peeked::new(loader.report.progress.wrap_read(source), 4)?;
    let is_zip = |bytes: &Peeked| matches!(bytes.head[..], [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6]);
    if let Some(file) = seekable.filter(|_| is_zip(&source)) {
        return archive::read_zip(file, loader);
    }
    let bytes = unpack(source.into_reader())?;
    if is_zip(&bytes) {
        return archive::read_zip(&spool(bytes.into_reader())?, loader);
    }
    read_text(bytes.decode(loader.args.encoding)?, seekable, place, loader)
}

/// Reads a file of many records.
pub fn read_text(
    text: Peeked,
    seekable: Option<&File>,
    place: &Place,
    loader: &mut Loader,
) -> Result<()> {
    if text.head.get(257..262) == Some(b"ustar") && text.head.contains(&0) {
        bail!("it is a tar archive; unpack it and load the folder");
    }
    let mut first_line = text.head.iter().take_while(|byte| !b"\r\n".contains(byte));
    if first_line.any(|&byte| byte == 0) {
        bail!(
            "it holds NUL bytes, so it is not JSON, CSV, zip or gzip; \
             if it is UTF-16 with no byte order mark, pass --encoding utf-16le"
        );
    }
    let format = loader.args.format.or_else(|| {
        let is_table = match (
            text.head.trim_ascii_start(),
            extension(&place.file).as_str(),
        ) {
            ([] | [b'{', ..], _) => false,
            (_, "csv" | "tsv") => true,
            ([b'[', ..], _) | (_, "json" | "jsonl" | "ndjson") => false,
            _ => true,
        };
        is_table.then_some(Format::Csv)
    });
    match format {
        Some(Format::Csv) => table::read(text, seekable, place, loader),
        _ => json::read(text, format, place, loader),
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
