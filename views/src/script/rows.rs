//! The rows that one document emits.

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
