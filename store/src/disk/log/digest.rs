//! What recovery needs to know of one segment: each record's key, size and type, without its value.

use std::sync::Arc;

use bytes::BytesMut;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::header::HEADER_BYTES;
use super::layout::Layout;
use super::segment::Segment;
use crate::settings::MAX_TYPE_BYTES;
use crate::{CollectionId, Error, KeyRef, Kind, Meta, Result, Seqno, Version};

/// The longest that JSON can spell a type's name: six bytes for each, and the quotes.
const MAX_TYPE_VALUE_BYTES: usize = 6 * MAX_TYPE_BYTES + 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Digest {
    pub layout: Layout,
    /// Some value fails its checksum.
    pub has_damage: bool,
    lines: Vec<Line>,
    /// The key and then the type of each line.
    text: BytesMut,
}

#[derive(Serialize, Deserialize)]
struct Line {
    seqno: Seqno,
    kind: Kind,
    collection: CollectionId,
    key_bytes: u8,
    type_bytes: u16,
    attribute_bytes: u32,
    body_bytes: u32,
}

/// One record of a digest.
pub(super) struct Outline<'a> {
    pub key: KeyRef<'a>,
    /// Of its metadata, only the sequence number and the kind are known.
    pub version: Version,
    /// The JSON value of its type field.
    pub type_value: Option<&'a [u8]>,
}

impl Digest {
    /// Reads and checks a whole segment that has been sealed.
    pub fn of_sealed(segment: &Arc<Segment>, type_field: &str) -> Result<Self> {
        let size = segment.file_bytes()?;
        if size < segment.header().synced_bytes {
            let reason = "the file is cut short";
            return Err(Error::damaged(segment.path(), size, reason));
        }
        Self::of(segment, size, size, type_field)
    }

    /// Reads a segment up to the first damage at or beyond `synced_bytes`. An atomic group that
    /// this leaves unfinished is left out.
    pub fn of(
        segment: &Arc<Segment>,
        size: u64,
        synced_bytes: u64,
        type_field: &str,
    ) -> Result<Self> {
        let (mut digest, mut before_group) = (Self::default(), None);
        for entry in segment.scan(HEADER_BYTES..size) {
            let is_synced = digest.layout.size < synced_bytes;
            let entry = match entry {
                Err(Error::Damaged { .. }) if !is_synced => break,
                other => other?,
            };
            let is_sound = entry.head.is_sound(&entry.bytes);
            if !is_sound {
                if !is_synced {
                    break;
                }
                log::error!("{}", crate::privacy::for_log(segment.damage_of(&entry)));
                digest.has_damage = true;
            }
            let meta = entry.head.version.meta;
            if is_synced || !meta.joins_next {
                before_group = None;
            } else if before_group.is_none() {
                before_group = Some(digest.layout.clone());
            }
            let body = is_sound.then(|| &entry.bytes[entry.head.body_start()..]);
            digest.push(&entry, body.and_then(|it| meta.type_value(it, type_field)));
        }
        if let Some(layout) = before_group {
            (digest.lines).retain(|line| line.seqno <= layout.last_seqno);
            digest.layout = layout;
        }
        Ok(digest)
    }

    fn push(&mut self, entry: &Entry, type_value: Option<&[u8]>) {
        let (key, version) = (entry.key(), entry.head.version);
        let type_value = type_value.filter(|value| value.len() <= MAX_TYPE_VALUE_BYTES);
        let type_value = type_value.unwrap_or_default();
        (self.layout).push(key, &version, entry.bytes.len() as u64);
        self.text.extend_from_slice(key.name);
        self.text.extend_from_slice(type_value);
        self.lines.push(Line {
            seqno: version.meta.seqno,
            kind: version.meta.kind,
            collection: key.collection,
            key_bytes: key.name.len() as u8,
            type_bytes: type_value.len() as u16,
            attribute_bytes: version.attribute_bytes,
            body_bytes: version.body_bytes,
        });
    }

    /// In sequence order.
    pub fn records(&self) -> impl Iterator<Item = Outline<'_>> {
        let mut unread = &self.text[..];
        self.lines.iter().map(move |line| {
            let (name, rest) = unread.split_at(line.key_bytes.into());
            let (type_value, rest) = rest.split_at(line.type_bytes.into());
            unread = rest;
            Outline {
                key: line.collection.key_ref(name),
                version: Version {
                    meta: Meta {
                        seqno: line.seqno,
                        kind: line.kind,
                        ..Meta::default()
                    },
                    attribute_bytes: line.attribute_bytes,
                    body_bytes: line.body_bytes,
                },
                type_value: Some(type_value).filter(|value| !value.is_empty()),
            }
        })
    }
}
