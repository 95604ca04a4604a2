//! Sequence numbers and CAS values that never repeat.
//!
//! Power loss can take records whose numbers clients have seen, so the log cannot say where
//! to resume. Numbers are instead handed out from ranges reserved in a synced file:
//! the ceiling (u64), the CAS base (u64) and their CRC-32, little-endian.
//! A CAS is the base plus a sequence number, and the base only rises.

use std::path::{Path, PathBuf};

use bytes::Buf;

use super::log::MAX_SEQNO;
use super::{with_checksum, without_checksum};
use crate::error::AtPath;
use crate::fs::{FileSystem, replace_file};
use crate::{Clock, Error, Result};

const RANGE: u64 = 1 << 20;

pub(super) struct Numbers {
    path: PathBuf,
    last: u64,
    ceiling: u64,
    cas_base: u64,
}

impl Numbers {
    pub fn open(log_folder: &Path, logged_seqno: u64, clock: &dyn Clock) -> Self {
        let path = log_folder.join("numbers");
        let stored = std::fs::read(&path).unwrap_or_default();
        let (ceiling, cas_base) = match without_checksum(&stored) {
            Some(mut fields) if fields.len() == 16 => (fields.get_u64_le(), fields.get_u64_le()),
            _ if logged_seqno == 0 => (0, 0),
            // The file is lost, and no lost range can have ended further on than this.
            _ => (logged_seqno + 2 * RANGE, 0),
        };
        let last = ceiling.max(logged_seqno);
        let cas_base = cas_base.max((clock.now().as_nanos() as u64).saturating_sub(last));
        Self {
            path,
            last,
            ceiling: last,
            cas_base,
        }
    }

    pub fn next(&mut self, files: &dyn FileSystem) -> Result<(u64, u64)> {
        if self.last == self.ceiling {
            let ceiling = self.ceiling + RANGE;
            if ceiling > MAX_SEQNO {
                let reason =
                    "the bucket has used up its sequence numbers; export it and load it anew";
                return Err(Error::Storage(reason.to_owned()));
            }
            let fields = [ceiling.to_le_bytes(), self.cas_base.to_le_bytes()].concat();
            replace_file(files, &self.path, &with_checksum(fields)).at(&self.path)?;
            self.ceiling = ceiling;
        }
        self.last += 1;
        Ok((self.last, self.cas_base + self.last))
    }
}
