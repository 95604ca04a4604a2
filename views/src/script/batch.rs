//! The documents that map functions are given.

/// A live document, borrowed from wherever it was read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Document<'a> {
    /// The key.
    pub id: &'a str,
    /// The stored bytes.
    pub body: &'a [u8],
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

/// Documents to be mapped. Give one batch to every view, so that each body is skimmed only once.
#[derive(Debug)]
pub struct Batch<'a> {
    documents: Vec<Document<'a>>,
}

impl<'a> Batch<'a> {
    /// Gathers documents. About a thousand keep every core busy.
    pub fn new(documents: impl IntoIterator<Item = Document<'a>>) -> Self {
        Self {
            documents: documents.into_iter().collect(),
        }
    }

    /// The documents, in the order given.
    pub fn documents(&self) -> &[Document<'a>] {
        &self.documents
    }
}
