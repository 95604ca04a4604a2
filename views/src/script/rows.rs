//! The rows that one document emits, and the limits on them.

/// A key's JSON must be shorter than this.
const MAX_KEY_BYTES: usize = 4096;
/// The keys and values of one document in one view.
pub(super) const MAX_EMITTED_BYTES: usize = 1 << 20;
/// Twice a document's limit. The index walks keys recursively, so scripts may not choose this.
const MAX_EMITTED_DEPTH: usize = 256;

/// One call of `emit`, as `JSON.stringify` writes it: UTF-8, no white space, and lone
/// surrogates as `\udXXX` escapes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Row<'a> {
    /// The key's JSON text.
    pub key: &'a [u8],
    /// The value's JSON text.
    pub value: &'a [u8],
}

/// One document's rows, in the order emitted.
#[derive(Debug, Clone)]
pub struct Rows<'a> {
    /// Key, value, key, value and so on, each ended by a line feed, which JSON text never holds.
    text: &'a [u8],
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { text }
    }

    fn next_line(&mut self) -> Option<&'a [u8]> {
        let end = memchr::memchr(b'\n', self.text)?;
        let line = &self.text[..end];
        self.text = &self.text[end + 1..];
        Some(line)
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    fn next(&mut self) -> Option<Row<'a>> {
        Some(Row {
            key: self.next_line()?,
            value: self.next_line()?,
        })
    }
}

/// Gathers one document's rows in the form that [`Rows`] reads.
#[derive(Debug, Default)]
pub(super) struct RowBuffer {
    text: Vec<u8>,
    emitted_bytes: usize,
}

impl RowBuffer {
    pub fn clear(&mut self) {
        self.text.clear();
        self.emitted_bytes = 0;
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Adds a row, or says which limit it breaks.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), String> {
        if key.len() >= MAX_KEY_BYTES {
            return Err(format!(
                "the emitted key is {} bytes of JSON; it must be under {MAX_KEY_BYTES}",
                key.len()
            ));
        }
        let emitted_bytes = self.emitted_bytes + key.len() + value.len();
        if emitted_bytes > MAX_EMITTED_BYTES {
            return Err(format!(
                "one document may emit at most {MAX_EMITTED_BYTES} bytes of keys and values"
            ));
        }
        check_depth(key)?;
        check_depth(value)?;
        self.emitted_bytes = emitted_bytes;
        for text in [key, value] {
            self.text.extend_from_slice(text);
            self.text.push(b'\n');
        }
        Ok(())
    }
}

/// Refuses JSON text from a script if it is nested too deeply.
pub(super) fn check_depth(text: &[u8]) -> Result<(), String> {
    if text.len() <= 2 * MAX_EMITTED_DEPTH {
        return Ok(());
    }
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_EMITTED_DEPTH {
            return Err(format!(
                "a key or value is nested more than {MAX_EMITTED_DEPTH} deep"
            ));
        }
    }
    Ok(())
}
