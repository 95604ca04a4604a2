//! One mutation as it is stored. This is a permanent format. Integers are little-endian.
//!
//! | Offset | Size | Field |
//! |---|---|---|
//! | 0 | 4 | CRC-32 of everything from offset 4 up to the body |
//! | 4 | 4 | CRC-32 of the body |
//! | 8 | 4 | body length |
//! | 12 | 2 | key length |
//! | 14 | 2 | extensions length; none are defined yet, and readers skip them |
//! | 16 | 1 | kind: 1 document, 2 tombstone |
//! | 17 | 1 | datatype: bit 0 is JSON |
//! | 18 | 8 | sequence number |
//! | 26 | 8 | CAS |
//! | 34 | 8 | revision |
//! | 42 | 4 | flags |
//! | 46 | 4 | expiry, in Unix seconds |
//! | 50 | | key, extensions, body |
//!
//! With two checksums, a damaged body costs only its own document: the key is still known,
//! and so is where the next record starts.

use bytes::{Buf, BufMut};

use crate::disk::{Update, Version};
use crate::{MAX_DOCUMENT_BYTES, MAX_KEY_BYTES, Meta};

const FIXED_BYTES: usize = 50;
const DOCUMENT: u8 = 1;
const TOMBSTONE: u8 = 2;

/// The size of the record that holds this version.
pub(super) fn stored_bytes(key: &[u8], version: &Version) -> u64 {
    (FIXED_BYTES + key.len()) as u64 + u64::from(version.body_bytes)
}

pub(super) fn encode(update: &Update<'_>, out: &mut Vec<u8>) {
    let Update { key, meta, .. } = update;
    let body = update.body.unwrap_or_default();
    let start = out.len();
    out.put_u32_le(0);
    out.put_u32_le(crc32fast::hash(body));
    out.put_u32_le(body.len() as u32);
    out.put_u16_le(key.len() as u16);
    out.put_u16_le(0);
    out.put_u8(if update.body.is_some() {
        DOCUMENT
    } else {
        TOMBSTONE
    });
    out.put_u8(meta.is_json.into());
    out.put_u64_le(meta.seqno);
    out.put_u64_le(meta.cas);
    out.put_u64_le(meta.revision);
    out.put_u32_le(meta.flags);
    out.put_u32_le(meta.expiry);
    out.put_slice(key);
    let checksum = crc32fast::hash(&out[start + 4..]);
    out[start..start + 4].copy_from_slice(&checksum.to_le_bytes());
    out.put_slice(body);
}

/// A record's checked fields, and where its key and body lie.
#[derive(Clone, Copy)]
pub(in crate::disk) struct Head {
    pub version: Version,
    pub is_tombstone: bool,
    key_end: usize,
    body_start: usize,
    body_checksum: u32,
}

/// Why some bytes do not begin with a whole record.
pub(super) enum Unreadable {
    /// At least this many bytes are needed.
    Short(usize),
    Damaged,
}

impl Head {
    /// The head of the record that `bytes` begin with, if they hold all of that record.
    pub(super) fn parse_whole(bytes: &[u8]) -> Result<Self, Unreadable> {
        let head = Self::parse(bytes)?;
        if bytes.len() < head.record_bytes() {
            return Err(Unreadable::Short(head.record_bytes()));
        }
        Ok(head)
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Unreadable> {
        let mut fixed = bytes
            .get(..FIXED_BYTES)
            .ok_or(Unreadable::Short(FIXED_BYTES))?;
        let (head_checksum, body_checksum) = (fixed.get_u32_le(), fixed.get_u32_le());
        let body_bytes = fixed.get_u32_le();
        let key_bytes = usize::from(fixed.get_u16_le());
        let body_start = FIXED_BYTES + key_bytes + usize::from(fixed.get_u16_le());
        let (kind, datatype) = (fixed.get_u8(), fixed.get_u8());
        if !matches!(kind, DOCUMENT | TOMBSTONE)
            || !(1..=MAX_KEY_BYTES).contains(&key_bytes)
            || body_bytes as usize > MAX_DOCUMENT_BYTES
        {
            return Err(Unreadable::Damaged);
        }
        let checked = bytes
            .get(4..body_start)
            .ok_or(Unreadable::Short(body_start))?;
        if crc32fast::hash(checked) != head_checksum {
            return Err(Unreadable::Damaged);
        }
        let meta = Meta {
            seqno: fixed.get_u64_le(),
            cas: fixed.get_u64_le(),
            revision: fixed.get_u64_le(),
            flags: fixed.get_u32_le(),
            expiry: fixed.get_u32_le(),
            is_json: datatype & 1 != 0,
        };
        Ok(Self {
            version: Version { meta, body_bytes },
            is_tombstone: kind == TOMBSTONE,
            key_end: FIXED_BYTES + key_bytes,
            body_start,
            body_checksum,
        })
    }

    pub(super) fn record_bytes(&self) -> usize {
        self.body_start + self.version.body_bytes as usize
    }
}

/// A record read from a segment.
pub(in crate::disk) struct Record {
    pub head: Head,
    pub offset: u64,
    pub bytes: bytes::Bytes,
}

impl Record {
    pub fn seqno(&self) -> u64 {
        self.head.version.meta.seqno
    }

    pub fn key(&self) -> &[u8] {
        &self.bytes[FIXED_BYTES..self.head.key_end]
    }

    /// The body, unless it fails its checksum.
    pub fn body(&self) -> Option<&[u8]> {
        let body = &self.bytes[self.head.body_start..];
        (crc32fast::hash(body) == self.head.body_checksum).then_some(body)
    }
}
