//! Makes a damaged log openable, at the operator's request, by giving up what is unreadable.
//!
//! A damaged segment is rewritten with the records that can still be read, and the original
//! is kept beside it as `.damaged`. Empty segments take the place of missing ones.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::descriptors::Descriptors;
use super::draft::Draft;
use super::entry::{Entry, Head};
use super::header::{HEADER_BYTES, Header, SegmentName};
use crate::error::AtPath;
use crate::fs::replace_file;
use crate::{Result, Seqno};

/// Calls `before_changing` ahead of each repair, so that derived files can be discarded.
pub(in crate::disk) fn salvage(
    descriptors: &Arc<Descriptors>,
    folder: &Path,
    before_changing: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let replace = |name, header, entries: &[Entry]| {
        before_changing()?;
        let mut draft = Draft::new(descriptors, folder, name)?;
        entries.iter().try_for_each(|entry| draft.push(entry))?;
        draft.finish(header)?.install().map(drop)
    };
    let fill_gap = |after, last_seqno| {
        let name = SegmentName::after(after);
        let path = name.path_in(folder);
        log::error!("{} is missing; its writes are given up", path.display());
        let header = Header {
            last_seqno,
            is_base: after == Seqno::START,
            ..Header::default()
        };
        replace(name, header, &[])
    };

    std::fs::create_dir_all(folder).at(folder)?;
    let (names, _) = SegmentName::list(folder)?;
    // How far the segments so far reach; `None` after an open one.
    let mut covered = Some(Seqno::START);
    for (place, &name) in names.iter().enumerate() {
        let path = name.path_in(folder);
        let bytes = Bytes::from(std::fs::read(&path).at(&path)?);
        let (entries, skipped_bytes) = readable_entries(&bytes, name.first_seqno);
        let stored = Header::decode(&bytes);
        let header = stored.unwrap_or_else(|| Header {
            is_base: place == 0,
            last_seqno: names.get(place + 1).map(|next| next.first_seqno.previous()),
            ..Header::default()
        });
        let follows = name.first_seqno.previous();
        if let Some(covered) = covered.filter(|&covered| covered < follows && !header.is_base) {
            fill_gap(covered, Some(follows))?;
        }
        if stored.is_none() || skipped_bytes > 0 || (bytes.len() as u64) < header.synced_bytes {
            let original = path.with_added_extension("damaged");
            log::error!(
                "giving up the unreadable part of {}; the original is kept as {}",
                path.display(),
                original.display()
            );
            // Synced first, since the repair destroys the only other copy.
            replace_file(&*descriptors.files, &original, &bytes).at(&original)?;
            replace(name, header, &entries)?;
        }
        covered = (header.last_seqno).map(|last| last.max(covered.unwrap_or_default()));
    }
    covered.map_or(Ok(()), |covered| fill_gap(covered, None))
}

/// The entries whose heads pass their checksums, and how many bytes belong to none of them.
fn readable_entries(file: &Bytes, first_seqno: Seqno) -> (Vec<Entry>, usize) {
    let (mut entries, mut skipped_bytes) = (Vec::new(), 0);
    let (mut offset, mut next_seqno) = (HEADER_BYTES as usize, first_seqno);
    while offset < file.len() {
        match Head::parse_whole(&file[offset..]) {
            Ok(head) if head.version.meta.seqno >= next_seqno => {
                entries.push(Entry {
                    head,
                    offset: offset as u64,
                    bytes: file.slice(offset..offset + head.entry_bytes()),
                });
                next_seqno = head.version.meta.seqno.next();
                offset += head.entry_bytes();
            }
            _ => {
                skipped_bytes += 1;
                offset += 1;
            }
        }
    }
    (entries, skipped_bytes)
}
