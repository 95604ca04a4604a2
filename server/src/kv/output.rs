//! Replies on their way out.
//!
//! Small values are copied into one buffer, so that a run of replies is one write. Large ones are
//! kept by reference, with their share of the in-flight budget, until they have been sent.

use std::io;

use bytes::Bytes;
use serde_json::json;
use taproom_store::Meta;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::features::{Feature, Features};
use super::frame::{HEADER_BYTES, Header, JSON_DATATYPE};
use super::opcode::Opcode;
use super::status::{Failure, Status};
use crate::insight::{ERROR_REPLIES, Protocol};
use crate::net::FREE_BYTES;

const REPLY_MAGIC: u8 = 0x81;
const SERVER_REQUEST_MAGIC: u8 = 0x82;
const MAP_NOTIFICATION: u8 = 0x01;

/// What a reply needs to know of its request and its client.
#[derive(Clone, Copy)]
pub struct ReplyTo {
    pub opcode: Opcode,
    pub features: Features,
    pub vbucket: u16,
    opcode_byte: u8,
    opaque: u32,
    is_quiet: bool,
}

impl ReplyTo {
    #[inline]
    pub fn new(header: &Header, features: Features) -> Self {
        let (opcode, is_quiet) = Opcode::parse(header.opcode);
        Self {
            opcode,
            features,
            vbucket: header.vbucket,
            opcode_byte: header.opcode,
            opaque: header.opaque,
            is_quiet,
        }
    }

    fn is_unwanted(self, status: Status) -> bool {
        let usual = if self.opcode.returns_document() {
            Status::NotFound
        } else {
            Status::Success
        };
        self.is_quiet && status == usual
    }

    /// Older clients know no statuses for locks.
    fn translate(self, status: Status) -> Status {
        match status {
            _ if self.features.has(Feature::ExtendedErrors) => status,
            Status::Locked if !matches!(self.opcode, Opcode::GetAndLock | Opcode::Unlock) => {
                Status::Exists
            }
            Status::Locked | Status::NotLocked => Status::TryAgain,
            _ => status,
        }
    }
}

/// All of a reply but its value.
#[derive(Clone, Copy, Default)]
pub struct Head<'a> {
    pub status: Status,
    pub cas: u64,
    pub is_json: bool,
    pub extras: &'a [u8],
    pub key: &'a [u8],
}

#[derive(Default)]
pub struct Output {
    buffer: Vec<u8>,
    /// Values that are not copied, each with the offset in `buffer` at which it belongs.
    shared: Vec<(usize, Bytes)>,
    /// The last status other than success, for traces.
    pub last_failure: Status,
}

impl Output {
    pub fn with_room_for(replies: usize) -> Self {
        Self {
            buffer: Vec::with_capacity(replies * HEADER_BYTES),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// Whether it must be sent before more is added.
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= FREE_BYTES || !self.shared.is_empty()
    }

    #[inline]
    pub fn reply(&mut self, to: ReplyTo, head: Head<'_>, value: &[u8]) {
        if self.begin(to, head, value.len()) {
            self.buffer.extend_from_slice(value);
        }
    }

    /// A reply whose value is `pieces`, joined.
    pub fn reply_in_pieces(&mut self, to: ReplyTo, head: Head<'_>, pieces: Vec<Bytes>) {
        let value_bytes = pieces.iter().map(Bytes::len).sum();
        if !self.begin(to, head, value_bytes) {
            return;
        }
        for piece in pieces {
            if self.buffer.len() + piece.len() <= FREE_BYTES {
                self.buffer.extend_from_slice(&piece);
            } else {
                self.shared.push((self.buffer.len(), piece));
            }
        }
    }

    pub fn success(&mut self, to: ReplyTo, value: &[u8]) {
        self.reply(to, Head::default(), value);
    }

    /// Acknowledges a mutation, with its token if the client asked for those.
    #[inline]
    pub fn mutated(
        &mut self,
        to: ReplyTo,
        vbucket_uuid: u64,
        meta: &Meta,
        (status, value): (Status, &[u8]),
    ) {
        let token = [vbucket_uuid.to_be_bytes(), meta.seqno.0.to_be_bytes()];
        let extras = if to.features.has(Feature::MutationTokens) {
            token.as_flattened()
        } else {
            &[]
        };
        // memcached gives a deletion no CAS, and its clients check that.
        let has_cas = to.opcode != Opcode::Delete || !to.features.is_plain_memcached();
        let cas = if has_cas { meta.cas.0 } else { 0 };
        self.reply(
            to,
            Head {
                status,
                cas,
                extras,
                ..Head::default()
            },
            value,
        );
    }

    /// The reason goes as Couchbase's error context to those who take JSON, else as text.
    pub fn fail(&mut self, to: ReplyTo, failure: &Failure) {
        // Misses are counted by their bucket, and are too many for one counter.
        if failure.status != Status::NotFound {
            ERROR_REPLIES.count(Protocol::Kv, failure.status as u16);
        }
        let head = Head {
            status: to.translate(failure.status),
            ..Head::default()
        };
        let takes_context = to.features.has(Feature::Json) && !failure.reason.is_empty();
        let context = match failure.manifest_uid {
            Some(uid) => Some(json!({"manifest_uid": format!("{uid:x}")})),
            None => takes_context.then(|| json!({"error": {"context": failure.reason}})),
        };
        if let Some(context) = context.map(|context| context.to_string()) {
            self.reply(
                to,
                Head {
                    is_json: true,
                    ..head
                },
                context.as_bytes(),
            );
        } else {
            self.reply(to, head, failure.reason.as_bytes());
        }
    }

    /// A request of the server's own, which gets no reply.
    pub fn push_map(&mut self, epoch_and_revision: [u64; 2], bucket: &str, map: &str) {
        let extras = epoch_and_revision.map(u64::to_be_bytes);
        let body = [extras.as_flattened(), bucket.as_bytes(), map.as_bytes()].concat();
        let mut header = [0; HEADER_BYTES];
        (header[0], header[1]) = (SERVER_REQUEST_MAGIC, MAP_NOTIFICATION);
        header[2..4].copy_from_slice(&(bucket.len() as u16).to_be_bytes());
        (header[4], header[5]) = (extras.as_flattened().len() as u8, JSON_DATATYPE);
        header[8..12].copy_from_slice(&(body.len() as u32).to_be_bytes());
        self.buffer.extend(header);
        self.buffer.extend(body);
    }

    pub fn append(&mut self, other: Self) {
        let shift = self.buffer.len();
        self.shared.extend(
            other
                .shared
                .into_iter()
                .map(|(offset, value)| (shift + offset, value)),
        );
        self.buffer.extend_from_slice(&other.buffer);
    }

    pub async fn send(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let mut sent = 0;
        for (offset, value) in self.shared.drain(..) {
            let mut both = bytes::Buf::chain(&self.buffer[sent..offset], value);
            stream.write_all_buf(&mut both).await?;
            sent = offset;
        }
        stream.write_all(&self.buffer[sent..]).await?;
        self.buffer.clear();
        stream.flush().await
    }

    /// Writes all but the value, unless the request wants no such reply.
    #[inline]
    fn begin(&mut self, to: ReplyTo, head: Head<'_>, value_bytes: usize) -> bool {
        if head.status != Status::Success {
            self.last_failure = head.status;
        }
        if to.is_unwanted(head.status) {
            return false;
        }
        let body_bytes = head.extras.len() + head.key.len() + value_bytes;
        let mut header = [0; HEADER_BYTES];
        header[0] = REPLY_MAGIC;
        header[1] = to.opcode_byte;
        header[2..4].copy_from_slice(&(head.key.len() as u16).to_be_bytes());
        header[4] = head.extras.len() as u8;
        header[5] = if head.is_json && to.features.has(Feature::Json) {
            JSON_DATATYPE
        } else {
            0
        };
        header[6..8].copy_from_slice(&head.status.to_bytes());
        header[8..12].copy_from_slice(&(body_bytes as u32).to_be_bytes());
        header[12..16].copy_from_slice(&to.opaque.to_be_bytes());
        header[16..].copy_from_slice(&head.cas.to_be_bytes());
        self.buffer.extend_from_slice(&header);
        self.buffer.extend_from_slice(head.extras);
        self.buffer.extend_from_slice(head.key);
        true
    }
}
