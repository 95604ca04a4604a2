//! The documents that map functions are given.

use std::ops::Range;
use std::sync::OnceLock;

use super::json;

/// A document with more members than this is skimmed by each view instead of being indexed.
const MAX_INDEXED_MEMBERS: usize = 256;

/// A live document, borrowed from wherever it was read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Document<'a> {
    /// The key.
    pub id: &'a str,
    /// The stored bytes.
    pub body: &'a [u8],
    /// Its extended attributes, as a JSON object, or nothing.
    pub attributes: &'a [u8],
    /// Whether the store found `body` to be valid JSON. This is trusted.
    pub is_json: bool,
    /// The sequence number of the last write.
    pub seqno: u64,
    /// How many times the key has been written.
    pub revision: u64,
    /// The CAS value.
    pub cas: u64,
    /// When it expires, in Unix seconds, or 0.
    pub expiry: u32,
    /// The client's flags.
    pub flags: u32,
}

/// A member's name, which has no escapes, and its value's JSON text.
pub(super) type Member<'a> = (&'a [u8], &'a [u8]);

/// Documents to be mapped. Give one batch to every view, so that each body is skimmed only once.
#[derive(Debug)]
pub struct Batch<'a> {
    documents: Vec<Document<'a>>,
    index: OnceLock<MemberIndex<'a>>,
}

impl<'a> Batch<'a> {
    /// Gathers documents. About a thousand keep every core busy.
    pub fn new(documents: impl IntoIterator<Item = Document<'a>>) -> Self {
        Self {
            documents: documents.into_iter().collect(),
            index: OnceLock::new(),
        }
    }

    /// The documents, in the order given.
    pub fn documents(&self) -> &[Document<'a>] {
        &self.documents
    }

    /// A document's top-level members, if it is an object of ordinary size with plain names.
    pub(super) fn members(&self, position: usize) -> Option<&[Member<'a>]> {
        let index = self.index.get_or_init(|| MemberIndex::of(&self.documents));
        Some(&index.members[index.spans[position].clone()?])
    }
}

#[derive(Debug)]
struct MemberIndex<'a> {
    members: Vec<Member<'a>>,
    spans: Vec<Option<Range<usize>>>,
}

impl<'a> MemberIndex<'a> {
    fn of(documents: &[Document<'a>]) -> Self {
        let mut members = Vec::with_capacity(documents.len() * 8);
        let spans = documents.iter().map(|document| {
            let body = document.body.trim_ascii();
            if !document.is_json || !body.starts_with(b"{") {
                return None;
            }
            let start = members.len();
            for (name, value) in json::members(body) {
                if name.contains(&b'\\') || members.len() - start == MAX_INDEXED_MEMBERS {
                    members.truncate(start);
                    return None;
                }
                members.push((name, value));
            }
            Some(start..members.len())
        });
        let spans = spans.collect();
        Self { members, spans }
    }
}
