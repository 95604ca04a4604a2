//! One file of the log: a header, then records in sequence order.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::descriptors::{Descriptors, Handle};
use super::entry::{Entry, Head, Unreadable};
use super::header::{HEADER_BYTES, Header, SegmentName};
use super::layout::{BLOCK_BYTES, Layout};
use crate::error::AtPath;
use crate::fs::File;
use crate::{Error, Record, Result, Seqno, pace};

const SCAN_BYTES: usize = 64 << 10;

/// How much of a record a reader needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Its key and metadata.
    Head,
    Value,
}

/// Tells a segment from another of the same name, as in another bucket's log: a size, and a checksum
/// of the first and the last bytes of the records up to there.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    size: u64,
    checksum: u32,
}

/// Readers that hold a segment keep reading it after compaction has replaced it.
pub(super) struct Segment {
    pub name: SegmentName,
    pub file: Handle,
    header: RwLock<Header>,
    pub layout: RwLock<Layout>,
}

impl Segment {
    pub fn new(name: SegmentName, file: Handle, header: Header, layout: Layout) -> Arc<Self> {
        Arc::new(Self {
            name,
            file,
            header: header.into(),
            layout: layout.into(),
        })
    }

    /// Opens a segment, whose layout the caller has yet to fill in.
    pub fn open(
        descriptors: &Arc<Descriptors>,
        folder: &Path,
        name: SegmentName,
    ) -> Result<Arc<Self>> {
        let handle = Handle::new(descriptors, name.path_in(folder));
        let (file, path) = (handle.open()?, handle.path());
        let mut start = vec![0; file.size().at(path)?.min(HEADER_BYTES) as usize];
        file.read_at(&mut start, 0).at(path)?;
        let header = Header::decode(&start)
            .ok_or_else(|| Error::damaged(path, 0, "its header is unreadable"))?;
        Ok(Self::new(name, handle, header, Layout::default()))
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn header(&self) -> Header {
        *self.header.read()
    }

    /// Where its last record ends.
    pub fn size(&self) -> u64 {
        self.layout.read().size
    }

    /// The length of its file.
    pub fn file_bytes(&self) -> Result<u64> {
        self.file.open()?.size().at(self.path())
    }

    pub fn fingerprint(&self) -> Result<Fingerprint> {
        self.fingerprint_at(self.size())
    }

    /// Whether it had this fingerprint once. It may have grown since.
    pub fn has(&self, fingerprint: Fingerprint) -> bool {
        self.fingerprint_at(fingerprint.size).ok() == Some(fingerprint)
    }

    /// Whether it has this fingerprint now.
    pub fn is_all_of(&self, fingerprint: Fingerprint) -> bool {
        self.file_bytes().ok() == Some(fingerprint.size) && self.has(fingerprint)
    }

    fn fingerprint_at(&self, size: u64) -> Result<Fingerprint> {
        /// Enough for the first record's own checksums, sequence number and CAS.
        const SAMPLE_BYTES: u64 = 64;
        let (file, mut checksum) = (self.file.open()?, crc32fast::Hasher::new());
        let mut sample = vec![0; SAMPLE_BYTES.min(size - HEADER_BYTES) as usize];
        for start in [HEADER_BYTES, size - sample.len() as u64] {
            file.read_at(&mut sample, start).at(self.path())?;
            checksum.update(&sample);
        }
        let checksum = checksum.finalize();
        Ok(Fingerprint { size, checksum })
    }

    /// Changes the header in place, through its open `file`. That is durable after the next sync.
    pub fn update_header(&self, file: &dyn File, change: impl FnOnce(&mut Header)) -> Result<()> {
        let mut header = self.header();
        change(&mut header);
        file.write_at(&header.encode(), 0).at(self.path())?;
        *self.header.write() = header;
        Ok(())
    }

    /// Says durably that it covers nothing after `last_seqno`.
    pub fn seal(&self, file: &dyn File, last_seqno: Seqno) -> Result<()> {
        self.update_header(file, |header| header.last_seqno = Some(last_seqno))?;
        file.sync().at(self.path())
    }

    /// The record with this sequence number, or `None` if compaction has dropped it.
    pub fn find(self: &Arc<Self>, seqno: Seqno, reach: Reach) -> Result<Option<Entry>> {
        let block = self.layout.read().block_of(seqno);
        // A block this long is one large record.
        if reach == Reach::Head && block.end - block.start > BLOCK_BYTES {
            let mut start = vec![0; BLOCK_BYTES as usize];
            (self.file.open()?.read_at(&mut start, block.start)).at(self.path())?;
            if let Ok(head) = Head::parse(&start) {
                let entry = Entry {
                    head,
                    offset: block.start,
                    bytes: start.into(),
                };
                return Ok(Some(entry).filter(|entry| entry.seqno() == seqno));
            }
        }
        let is_other =
            |entry: &Result<Entry>| entry.as_ref().is_ok_and(|entry| entry.seqno() != seqno);
        self.scan(block).find(|entry| !is_other(entry)).transpose()
    }

    /// Has the start of this record's block fetched, without waiting for it.
    pub fn read_ahead(&self, seqno: Seqno) {
        let Range { start, end } = self.layout.read().block_of(seqno);
        if let Ok(file) = self.file.open() {
            file.read_ahead(start..end.min(start + BLOCK_BYTES));
        }
    }

    /// Checks the value of one of its entries.
    pub fn record(&self, entry: &Entry) -> Result<Record> {
        entry.record().ok_or_else(|| self.damage_of(entry))
    }

    /// The error for an entry whose value fails its checksum.
    pub fn damage_of(&self, entry: &Entry) -> Error {
        let key = String::from_utf8_lossy(entry.key().name);
        let reason = format!("the body of {key:?} fails its checksum; overwrite or delete it");
        Error::damaged(self.path(), entry.offset, reason)
    }

    /// Reads on from the block that holds `seqno`, so a few earlier records may come first.
    pub fn scan_from(self: &Arc<Self>, seqno: Seqno) -> Scan {
        let layout = self.layout.read();
        self.scan(layout.block_of(seqno).start..layout.size)
    }

    pub fn scan(self: &Arc<Self>, bytes: Range<u64>) -> Scan {
        Scan {
            segment: self.clone(),
            unread: bytes,
            buffer: Bytes::new(),
        }
    }
}

/// The entries in a range of a segment.
pub(super) struct Scan {
    pub segment: Arc<Segment>,
    unread: Range<u64>,
    buffer: Bytes,
}

impl Scan {
    /// The next entry that `is_wanted`, which is given the head and the bytes of each.
    pub fn next_where(
        &mut self,
        mut is_wanted: impl FnMut(&Head, &[u8]) -> bool,
    ) -> Option<Result<Entry>> {
        while !self.unread.is_empty() {
            let head = match Head::parse_whole(&self.buffer) {
                Ok(head) => head,
                Err(unreadable) => {
                    if let Err(error) = self.read_more(&unreadable) {
                        self.unread = 0..0;
                        return Some(Err(error));
                    }
                    continue;
                }
            };
            let (offset, length) = (self.unread.start, head.entry_bytes());
            self.unread.start += length as u64;
            if is_wanted(&head, &self.buffer[..length]) {
                let bytes = self.buffer.split_to(length);
                return Some(Ok(Entry {
                    head,
                    offset,
                    bytes,
                }));
            }
            self.buffer.advance(length);
        }
        None
    }

    /// Fails unless the buffer was only short of bytes that the range has.
    fn read_more(&mut self, unreadable: &Unreadable) -> Result<()> {
        let (path, offset) = (self.segment.path(), self.unread.start);
        let left = (self.unread.end - offset) as usize;
        match *unreadable {
            Unreadable::Short(needed) if needed <= left => {
                if left > SCAN_BYTES {
                    pace::step();
                }
                let mut buffer = vec![0; needed.max(SCAN_BYTES).min(left)];
                let (kept, fresh) = buffer.split_at_mut(self.buffer.len());
                kept.copy_from_slice(&self.buffer);
                let file = self.segment.file.open()?;
                file.read_at(fresh, offset + kept.len() as u64).at(path)?;
                self.buffer = buffer.into();
                Ok(())
            }
            Unreadable::Short(_) => Err(Error::damaged(path, offset, "a record is cut short")),
            Unreadable::Damaged => Err(Error::damaged(path, offset, "a record fails its checksum")),
        }
    }
}

impl Iterator for Scan {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_where(|_, _| true)
    }
}
