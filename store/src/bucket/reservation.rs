//! The views' claim on a bucket's RAM quota.

use std::sync::Arc;

use super::Bucket;
use crate::ram::Ram;

/// Part of the quota, held for index nodes or cached results until it is dropped.
/// Nothing here waits for the disk.
pub struct Reservation {
    ram: Arc<Ram>,
    bytes: usize,
}

impl Bucket {
    /// An empty claim on the quarter of the quota that views may use.
    pub fn reserve(&self) -> Reservation {
        Reservation {
            ram: self.ram.clone(),
            bytes: 0,
        }
    }
}

impl Reservation {
    /// Claims `bytes` in all. Shrinking always succeeds. Growing ejects cold documents, and is
    /// refused if the views' share is full or only hot documents could make room.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let is_granted =
            bytes == self.bytes || self.ram.keeper().resize_view_claim(self.bytes, bytes);
        if is_granted {
            self.bytes = bytes;
        }
        is_granted
    }

    /// What this reservation holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What all reservations together may hold now. It falls when the quota shrinks or hot
    /// documents need the room; followers are then woken, and holders should shrink.
    pub fn share_bytes(&self) -> usize {
        self.ram.view_share_bytes()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
