//! JSON strings: finding their end, decoding them and writing them.

use std::borrow::Cow;

const ONES: u64 = u64::from_ne_bytes([0x01; 8]);
const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);

/// The offset of the first quote, backslash or control character from `at`, or the end.
#[inline]
pub(super) fn plain_run_end(text: &[u8], start: usize) -> usize {
    const SHORT_RUN_BYTES: usize = 32;
    let mut at = start;
    // Eight bytes at a time. A borrow can only mark bytes after a true match, so the lowest
    // mark is exact.
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk::<8>) {
        let word = u64::from_le_bytes(*chunk);
        let quotes = (word ^ (ONES * u64::from(b'"'))).wrapping_sub(ONES);
        let backslashes = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
        let controls = word.wrapping_sub(ONES * u64::from(b' '));
        let marks = (quotes | backslashes | controls) & !word & HIGH_BITS;
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
        if at - start == SHORT_RUN_BYTES {
            at += plain_blocks_bytes(&text[at..]);
        }
    }
    while text.get(at).is_some_and(|&byte| is_plain(byte)) {
        at += 1;
    }
    at
}

#[inline]
#[allow(clippy::needless_bitwise_bool, reason = "it must not branch")]
fn is_plain(byte: u8) -> bool {
    (byte != b'"') & (byte != b'\\') & (byte >= b' ')
}

/// How much of `text` is whole blocks of plain bytes. With no branch in a block, the compiler
/// checks each with vector instructions.
fn plain_blocks_bytes(text: &[u8]) -> usize {
    const BLOCK_BYTES: usize = 32;
    let (blocks, _) = text.as_chunks::<BLOCK_BYTES>();
    let is_all_plain =
        |block: &&[u8; BLOCK_BYTES]| (block.iter()).fold(true, |all, &byte| all & is_plain(byte));
    BLOCK_BYTES * blocks.iter().take_while(is_all_plain).count()
}

/// The offset just after the string whose opening quote is at `start`.
#[inline]
pub(super) fn string_end(text: &[u8], start: usize) -> usize {
    // Names and most values are short, and over before a vector search would have started.
    const SHORT_BYTES: usize = 24;
    let mut at = plain_run_end(&text[..text.len().min(start + 1 + SHORT_BYTES)], start + 1);
    loop {
        match text.get(at) {
            Some(b'"') => return at + 1,
            Some(b'\\') => at += 2,
            Some(_) => at += memchr::memchr2(b'"', b'\\', &text[at..]).unwrap_or(text.len()),
            None => return text.len(),
        }
    }
}

/// Whether a member's name, as written, stands for `name`.
#[inline]
pub(super) fn name_is(written: &[u8], name: &str) -> bool {
    // Escapes only lengthen a name.
    if written.len() <= name.len() {
        return written == name.as_bytes() && !written.contains(&b'\\');
    }
    written.contains(&b'\\') && unescape(written) == name
}

/// The text of a JSON string, or `None` for any other value.
#[inline]
pub fn string(value: &[u8]) -> Option<Cow<'_, str>> {
    Some(unescape(value.strip_prefix(b"\"")?.strip_suffix(b"\"")?))
}

/// Decodes what stands between a string's quotes. A lone surrogate becomes U+FFFD.
pub fn unescape(written: &[u8]) -> Cow<'_, str> {
    match std::str::from_utf8(written) {
        Ok(text) if !text.contains('\\') => Cow::Borrowed(text),
        _ => Cow::Owned(String::from_utf16_lossy(&code_units(
            &String::from_utf8_lossy(written),
        ))),
    }
}

/// Decodes what stands between a string's quotes as JavaScript does, keeping lone surrogates.
pub fn code_units(written: &str) -> Vec<u16> {
    let mut units = Vec::with_capacity(written.len());
    let mut rest = written;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (unit, length) = escape(escaped);
        units.push(unit);
        rest = escaped.get(length..).unwrap_or_default();
    }
    units.extend(rest.encode_utf16());
    units
}

/// The UTF-16 unit that follows a backslash, and how many bytes spell it.
fn escape(text: &str) -> (u16, usize) {
    match text.as_bytes().first().copied().unwrap_or_default() {
        b'b' => (0x08, 1),
        b'f' => (0x0c, 1),
        b'n' => (0x0a, 1),
        b'r' => (0x0d, 1),
        b't' => (0x09, 1),
        b'u' => {
            let unit = text
                .get(1..5)
                .and_then(|hex| u16::from_str_radix(hex, 16).ok());
            (unit.unwrap_or(0xfffd), 5)
        }
        literal => (literal.into(), 1),
    }
}

/// Appends `text` as a JSON string, with its quotes, escaped as `JSON.stringify` would.
#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    if plain_run_end(text.as_bytes(), 0) == text.len() {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    } else {
        serde_json::to_writer(out, text).expect("writing to a vector cannot fail");
    }
}
