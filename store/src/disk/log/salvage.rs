//! Makes a damaged log openable, at the operator's request, by giving up what is unreadable.
//!
//! A damaged segment is rewritten with the records that can still be read, and the original
//! is kept beside it as `.damaged`. Empty segments take the place of missing ones.

use std::path::Path;

use bytes::Bytes;

use super::record::{Head, Record};
use super::segment::{self, Draft, HEADER_BYTES, Header};
use crate::Result;
use crate::error::AtPath;
use crate::fs::FileSystem;

/// Calls `before_changing` ahead of each repair, so that derived files can be discarded.
pub(in crate::disk) fn salvage(
    files: &dyn FileSystem,
    folder: &Path,
    before_changing: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let replace = |first_seqno, header, records: &[Record]| {
        before_changing()?;
        let mut draft = Draft::new(files, folder, first_seqno)?;
        records.iter().try_for_each(|record| draft.push(record))?;
        draft.finish(header)?;
        draft.install().map(drop)
    };
    let fill_gap = |first_seqno, last_seqno| {
        log::error!(
            "{} is missing; its writes are given up",
            segment::path_of(folder, first_seqno).display()
        );
        replace(
            first_seqno,
            Header {
                last_seqno,
                is_base: first_seqno == 1,
                ..Header::default()
            },
            &[],
        )
    };

    std::fs::create_dir_all(folder).at(folder)?;
    let firsts = segment::list(folder)?;
    // Where the next segment should start; `None` after an open one.
    let mut expected = Some(1);
    for (place, &first_seqno) in firsts.iter().enumerate() {
        let path = segment::path_of(folder, first_seqno);
        let bytes = Bytes::from(std::fs::read(&path).at(&path)?);
        let (records, skipped_bytes) = readable_records(&bytes, first_seqno);
        let stored = Header::decode(&bytes);
        let header = stored.unwrap_or_else(|| Header {
            is_base: place == 0,
            last_seqno: firsts.get(place + 1).map_or(0, |next| next - 1),
            ..Header::default()
        });
        if let Some(expected) =
            expected.filter(|&expected| expected < first_seqno && !header.is_base)
        {
            fill_gap(expected, first_seqno - 1)?;
        }
        if stored.is_none() || skipped_bytes > 0 || (bytes.len() as u64) < header.synced_bytes {
            let original = path.with_added_extension("damaged");
            log::error!(
                "giving up the unreadable part of {}; the original is kept as {}",
                path.display(),
                original.display()
            );
            std::fs::write(&original, &bytes).at(&original)?;
            replace(first_seqno, header, &records)?;
        }
        expected =
            (header.last_seqno != 0).then(|| expected.unwrap_or(0).max(header.last_seqno + 1));
    }
    expected.map_or(Ok(()), |first_seqno| fill_gap(first_seqno, 0))
}

fn readable_records(file: &Bytes, first_seqno: u64) -> (Vec<Record>, usize) {
    let (mut records, mut skipped_bytes) = (Vec::new(), 0);
    let (mut offset, mut next_seqno) = (HEADER_BYTES as usize, first_seqno);
    while offset < file.len() {
        match Head::parse_whole(&file[offset..]) {
            Ok(head) if head.version.meta.seqno >= next_seqno => {
                let bytes = file.slice(offset..offset + head.record_bytes());
                records.push(Record {
                    head,
                    offset: offset as u64,
                    bytes,
                });
                next_seqno = head.version.meta.seqno + 1;
                offset += head.record_bytes();
            }
            _ => {
                skipped_bytes += 1;
                offset += 1;
            }
        }
    }
    (records, skipped_bytes)
}
