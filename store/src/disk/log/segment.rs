//! One file of the log: a header, then records in sequence order. This is a permanent format.
//!
//! The file is named by the first sequence number that it covers, as 20 digits and `.log`.
//! Its header lies within one sector, so that it can be rewritten in place:
//!
//! | Offset | Size | Field |
//! |---|---|---|
//! | 0 | 8 | `TAPLOG01` |
//! | 8 | 4 | bit 0: the log begins here, and every earlier file is void |
//! | 12 | 8 | the last sequence number covered, or 0 while the segment is open |
//! | 20 | 8 | the highest sequence number of a deletion that is no longer recorded |
//! | 28 | 8 | how many bytes of the file are known to have been synced |
//! | 36 | 4 | CRC-32 of the above |

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::record::{Head, Record, Unreadable};
use crate::disk::{with_checksum, without_checksum};
use crate::error::AtPath;
use crate::fs::{File, FileSystem};
use crate::{Document, Error, Result, pace};

pub(super) const HEADER_BYTES: u64 = 40;
const MAGIC: &[u8] = b"TAPLOG01";
/// A point read fetches about this much to find its record.
const BLOCK_BYTES: u64 = 8 << 10;
const SCAN_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Header {
    pub is_base: bool,
    pub last_seqno: u64,
    pub purge_seqno: u64,
    pub synced_bytes: u64,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.put_u32_le(self.is_base.into());
        out.put_u64_le(self.last_seqno);
        out.put_u64_le(self.purge_seqno);
        out.put_u64_le(self.synced_bytes);
        with_checksum(out)
    }

    pub fn decode(file: &[u8]) -> Option<Self> {
        let mut fields =
            without_checksum(file.get(..HEADER_BYTES as usize)?)?.strip_prefix(MAGIC)?;
        Some(Self {
            is_base: fields.get_u32_le() & 1 != 0,
            last_seqno: fields.get_u64_le(),
            purge_seqno: fields.get_u64_le(),
            synced_bytes: fields.get_u64_le(),
        })
    }
}

/// Where a segment's records are. Derived, by scanning or by appending.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::disk) struct Layout {
    pub size: u64,
    pub tombstone_bytes: u64,
    pub last_record_seqno: u64,
    pub largest_record_bytes: u64,
    /// The sequence number and offset of the record that starts each block.
    blocks: Vec<(u64, u64)>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            size: HEADER_BYTES,
            tombstone_bytes: 0,
            last_record_seqno: 0,
            largest_record_bytes: 0,
            blocks: Vec::new(),
        }
    }
}

impl Layout {
    pub fn push(&mut self, seqno: u64, record_bytes: u64, is_tombstone: bool) {
        let end = self.size + record_bytes;
        if self
            .blocks
            .last()
            .is_none_or(|&(_, start)| end - start > BLOCK_BYTES)
        {
            self.blocks.push((seqno, self.size));
        }
        self.size = end;
        self.last_record_seqno = seqno;
        self.largest_record_bytes = self.largest_record_bytes.max(record_bytes);
        if is_tombstone {
            self.tombstone_bytes += record_bytes;
        }
    }

    /// The block in which `seqno` would be.
    fn block_of(&self, seqno: u64) -> Range<u64> {
        let next = self.blocks.partition_point(|&(first, _)| first <= seqno);
        let start = next
            .checked_sub(1)
            .map_or(HEADER_BYTES, |block| self.blocks[block].1);
        start
            ..self
                .blocks
                .get(next)
                .map_or(self.size, |&(_, offset)| offset)
    }

    pub fn ram_bytes(&self) -> u64 {
        (self.blocks.capacity() * size_of::<(u64, u64)>()) as u64
    }
}

/// How much of a record a reader needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Its key and metadata.
    Head,
    Body,
}

/// An open segment file. Readers that hold one keep reading after compaction has replaced it.
pub(super) struct Segment {
    pub path: PathBuf,
    pub first_seqno: u64,
    pub file: Arc<dyn File>,
    header: RwLock<Header>,
    pub layout: RwLock<Layout>,
}

pub(super) fn path_of(folder: &Path, first_seqno: u64) -> PathBuf {
    folder.join(format!("{first_seqno:020}.log"))
}

/// The first sequence numbers of the segments in `folder`, in order.
pub(super) fn list(folder: &Path) -> Result<Vec<u64>> {
    let mut firsts = Vec::new();
    for entry in std::fs::read_dir(folder).at(folder)? {
        let name = entry.at(folder)?.file_name();
        firsts.extend(
            name.to_str()
                .and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok()),
        );
    }
    firsts.sort_unstable();
    Ok(firsts)
}

impl Segment {
    /// Opens a segment, whose layout the caller has yet to fill in.
    pub fn open(files: &dyn FileSystem, folder: &Path, first_seqno: u64) -> Result<Self> {
        let path = path_of(folder, first_seqno);
        let file = files.open(&path).at(&path)?;
        let mut start = vec![0; file.size().at(&path)?.min(HEADER_BYTES) as usize];
        file.read_at(&mut start, 0).at(&path)?;
        let header = Header::decode(&start)
            .ok_or_else(|| Error::damaged(&path, 0, "its header is unreadable"))?;
        Ok(Self {
            path,
            first_seqno,
            file,
            header: header.into(),
            layout: RwLock::default(),
        })
    }

    pub fn header(&self) -> Header {
        *self.header.read()
    }

    pub fn size(&self) -> u64 {
        self.layout.read().size
    }

    /// Changes the header in place. The change is durable after the next sync.
    pub fn update_header(&self, change: impl FnOnce(&mut Header)) -> Result<()> {
        let mut header = self.header();
        change(&mut header);
        self.file.write_at(&header.encode(), 0).at(&self.path)?;
        *self.header.write() = header;
        Ok(())
    }

    /// The record with this sequence number, or `None` if compaction has dropped it.
    pub fn find(self: &Arc<Self>, seqno: u64, reach: Reach) -> Result<Option<Record>> {
        let block = self.layout.read().block_of(seqno);
        // A block this long is one large record.
        if reach == Reach::Head && block.end - block.start > BLOCK_BYTES {
            let mut start = vec![0; BLOCK_BYTES as usize];
            self.file.read_at(&mut start, block.start).at(&self.path)?;
            if let Ok(head) = Head::parse(&start) {
                let record = Record {
                    head,
                    offset: block.start,
                    bytes: start.into(),
                };
                return Ok(Some(record).filter(|record| record.seqno() == seqno));
            }
        }
        let is_other =
            |record: &Result<Record>| record.as_ref().is_ok_and(|record| record.seqno() != seqno);
        self.scan(block)
            .find(|record| !is_other(record))
            .transpose()
    }

    /// Has the start of this record's block fetched, without waiting for it.
    pub fn read_ahead(&self, seqno: u64) {
        let Range { start, end } = self.layout.read().block_of(seqno);
        self.file.read_ahead(start..end.min(start + BLOCK_BYTES));
    }

    pub fn document(&self, record: &Record) -> Result<Document> {
        let body = record.body().ok_or_else(|| {
            let key = String::from_utf8_lossy(record.key());
            let reason = format!("the body of {key:?} fails its checksum; overwrite or delete it");
            Error::damaged(&self.path, record.offset, reason)
        })?;
        Ok(Document {
            meta: record.head.version.meta,
            body: record.bytes.slice_ref(body),
        })
    }

    /// Reads on from the block that holds `seqno`, so a few earlier records may come first.
    pub fn scan_from(self: &Arc<Self>, seqno: u64) -> Scan {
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

/// The records in a range of a segment. Their bodies are not checked.
pub(super) struct Scan {
    pub segment: Arc<Segment>,
    unread: Range<u64>,
    buffer: Bytes,
}

impl Scan {
    fn next_record(&mut self) -> Result<Record> {
        let Segment { path, file, .. } = &*self.segment;
        let offset = self.unread.start;
        let left = (self.unread.end - offset) as usize;
        loop {
            match Head::parse_whole(&self.buffer) {
                Ok(head) => {
                    self.unread.start += head.record_bytes() as u64;
                    let bytes = self.buffer.split_to(head.record_bytes());
                    return Ok(Record {
                        head,
                        offset,
                        bytes,
                    });
                }
                Err(Unreadable::Short(needed)) if needed <= left => {
                    let mut buffer = vec![0; needed.max(SCAN_BYTES).min(left)];
                    let (kept, fresh) = buffer.split_at_mut(self.buffer.len());
                    kept.copy_from_slice(&self.buffer);
                    file.read_at(fresh, offset + kept.len() as u64).at(path)?;
                    self.buffer = buffer.into();
                }
                Err(Unreadable::Short(_)) => {
                    return Err(Error::damaged(path, offset, "a record is cut short"));
                }
                Err(Unreadable::Damaged) => {
                    return Err(Error::damaged(path, offset, "a record fails its checksum"));
                }
            }
        }
    }
}

impl Iterator for Scan {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.unread.is_empty() {
            return None;
        }
        Some(self.next_record().inspect_err(|_| self.unread = 0..0))
    }
}

/// A segment being written under a temporary name, which is removed if it is abandoned.
pub(super) struct Draft<'a> {
    files: &'a dyn FileSystem,
    folder: &'a Path,
    first_seqno: u64,
    path: PathBuf,
    file: Arc<dyn File>,
    layout: Layout,
    unwritten: Vec<u8>,
    header: Header,
    is_installed: bool,
}

impl<'a> Draft<'a> {
    pub fn new(files: &'a dyn FileSystem, folder: &'a Path, first_seqno: u64) -> Result<Self> {
        let path = path_of(folder, first_seqno).with_added_extension("tmp");
        let file = files.create(&path).at(&path)?;
        let (layout, unwritten, header) = Default::default();
        Ok(Self {
            files,
            folder,
            first_seqno,
            path,
            file,
            layout,
            unwritten,
            header,
            is_installed: false,
        })
    }

    pub fn push(&mut self, record: &Record) -> Result<()> {
        self.layout.push(
            record.seqno(),
            record.bytes.len() as u64,
            record.head.is_tombstone,
        );
        self.unwritten.extend_from_slice(&record.bytes);
        if self.unwritten.len() >= SCAN_BYTES {
            self.write_out()
        } else {
            Ok(())
        }
    }

    fn write_out(&mut self) -> Result<()> {
        let offset = self.layout.size - self.unwritten.len() as u64;
        self.file.write_at(&self.unwritten, offset).at(&self.path)?;
        self.unwritten.clear();
        pace::step();
        Ok(())
    }

    /// Writes the header and syncs. A failure up to here has changed nothing.
    pub fn finish(&mut self, header: Header) -> Result<()> {
        self.write_out()?;
        self.header = Header {
            synced_bytes: self.layout.size,
            ..header
        };
        self.file
            .write_at(&self.header.encode(), 0)
            .at(&self.path)?;
        self.file.sync().at(&self.path)
    }

    /// Gives the finished draft its name, durably. After a failure it may or may not have it.
    pub fn install(mut self) -> Result<Arc<Segment>> {
        let path = path_of(self.folder, self.first_seqno);
        self.files.rename(&self.path, &path).at(&path)?;
        self.is_installed = true;
        self.files.sync_folder(self.folder).at(self.folder)?;
        Ok(Arc::new(Segment {
            path,
            first_seqno: self.first_seqno,
            file: self.file.clone(),
            header: self.header.into(),
            layout: std::mem::take(&mut self.layout).into(),
        }))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_installed {
            // Start-up removes what this misses.
            self.files.remove(&self.path).ok();
        }
    }
}
