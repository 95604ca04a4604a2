//! A segment's name and header. This is a permanent format.
//!
//! A file is named by the first sequence number that it covers, as 20 digits and `.log`. One that
//! compaction wrote has a generation in between, as in `NNN.3.log`, and supersedes lower ones.
//! The header lies within one sector, so that it can be rewritten in place:
//!
//! | Offset | Size | Field |
//! |---|---|---|
//! | 0 | 8 | `TAPLOG01` |
//! | 8 | 4 | bit 0: the log begins here, and every earlier file is void |
//! | 12 | 8 | the last sequence number covered, or 0 while the segment is open |
//! | 20 | 8 | the highest sequence number of a deletion that is no longer recorded |
//! | 28 | 8 | how many bytes of the file are known to have been synced |
//! | 36 | 4 | CRC-32 of the above |

use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::encoding::{with_checksum, without_checksum};
use crate::error::AtPath;
use crate::{Result, Seqno};

pub(super) const HEADER_BYTES: u64 = 40;
const MAGIC: &[u8] = b"TAPLOG01";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Header {
    pub is_base: bool,
    /// `None` while the segment is open.
    pub last_seqno: Option<Seqno>,
    pub purge_seqno: Seqno,
    pub synced_bytes: u64,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.put_u32_le(self.is_base.into());
        out.put_u64_le(self.last_seqno.unwrap_or_default().0);
        out.put_u64_le(self.purge_seqno.0);
        out.put_u64_le(self.synced_bytes);
        with_checksum(out)
    }

    pub fn decode(file: &[u8]) -> Option<Self> {
        let mut fields =
            without_checksum(file.get(..HEADER_BYTES as usize)?)?.strip_prefix(MAGIC)?;
        Some(Self {
            is_base: fields.get_u32_le() & 1 != 0,
            last_seqno: Some(Seqno(fields.get_u64_le())).filter(|last| *last != Seqno::START),
            purge_seqno: Seqno(fields.get_u64_le()),
            synced_bytes: fields.get_u64_le(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct SegmentName {
    pub first_seqno: Seqno,
    pub generation: u64,
}

impl SegmentName {
    /// A new segment that follows this sequence number.
    pub fn after(seqno: Seqno) -> Self {
        Self {
            first_seqno: seqno.next(),
            generation: 0,
        }
    }

    pub fn path_in(self, folder: &Path) -> PathBuf {
        let first = self.first_seqno;
        folder.join(match self.generation {
            0 => format!("{first:020}.log"),
            generation => format!("{first:020}.{generation}.log"),
        })
    }

    fn parse(file_name: &str) -> Option<Self> {
        let stem = file_name.strip_suffix(".log")?;
        let (first, generation) = stem.split_once('.').unwrap_or((stem, "0"));
        Some(Self {
            first_seqno: Seqno(first.parse().ok().filter(|&first| first > 0)?),
            generation: generation.parse().ok()?,
        })
    }

    /// The segments in `folder` in order, and those that a later generation supersedes.
    pub fn list(folder: &Path) -> Result<(Vec<Self>, Vec<Self>)> {
        let mut names = Vec::new();
        for entry in std::fs::read_dir(folder).at(folder)? {
            names.extend(entry.at(folder)?.file_name().to_str().and_then(Self::parse));
        }
        names.sort_unstable();
        let (mut newest, mut superseded) = (Vec::<Self>::new(), Vec::new());
        for name in names {
            superseded.extend(newest.pop_if(|last| last.first_seqno == name.first_seqno));
            newest.push(name);
        }
        Ok((newest, superseded))
    }
}
