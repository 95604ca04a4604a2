//! Escapes what older clients leave unescaped in a view's URL, as in `?key="ipa"`.
//!
//! hyper refuses `"`, `<` and `>` there, and has no setting for it, so they are percent-encoded on
//! their way in. Nothing but a request line may be touched, so this is done only where the
//! connection was between requests. A request that is pipelined behind another is left as it is.

use std::io::Write;

use memchr::{memchr, memchr3};

#[derive(Default)]
pub(super) struct RequestLine {
    /// Whether the last read ended within a request line.
    is_open: bool,
}

impl RequestLine {
    /// The bytes of one read with their part of a request line escaped, if that changes them.
    #[inline]
    pub(super) fn escape(&mut self, read: &[u8], begins_request: bool) -> Option<Vec<u8>> {
        if begins_request {
            // The read may be the middle of a pipelined request, whose start has come already.
            let starts = [&b"GET /"[..], b"POST /", b"HEAD /"];
            self.is_open = starts.iter().any(|start| read.starts_with(start));
        }
        if !self.is_open {
            return None;
        }
        let end = memchr(b'\n', read);
        self.is_open = end.is_none();
        let (line, rest) = read.split_at(end.unwrap_or(read.len()));
        memchr3(b'"', b'<', b'>', line).map(|_| escaped(line, rest))
    }
}

#[cold]
fn escaped(line: &[u8], rest: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in line {
        match byte {
            b'"' | b'<' | b'>' => write!(escaped, "%{byte:02X}").expect("memory does not fail"),
            _ => escaped.push(byte),
        }
    }
    escaped.extend_from_slice(rest);
    escaped
}
