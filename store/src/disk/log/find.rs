//! Finding a key's current record.

use std::sync::Arc;

use super::Log;
use super::record::Record;
use super::segment::{Reach, Segment};
use crate::disk::Version;
use crate::{Document, Error, Result};

impl Log {
    /// A key's current version. Its body is not read, so it may be damaged.
    pub fn version(&self, key: &[u8]) -> Result<Option<Version>> {
        Ok(self
            .find(key, Reach::Head)?
            .map(|(_, record)| record.head.version))
    }

    pub fn read(&self, key: &[u8]) -> Result<Option<Document>> {
        let found = self.find(key, Reach::Body)?;
        found
            .map(|(segment, record)| segment.document(&record))
            .transpose()
    }

    pub fn read_ahead(&self, key: &[u8]) {
        for seqno in self.locator.candidates(key) {
            let segment = self.state.lock().segment_of(seqno);
            segment.read_ahead(seqno);
        }
    }

    fn find(&self, key: &[u8], reach: Reach) -> Result<Option<(Arc<Segment>, Record)>> {
        let mut missed_seqno = 0;
        'lookup: loop {
            for seqno in self.locator.candidates(key) {
                let segment = self.state.lock().segment_of(seqno);
                match segment.find(seqno, reach)? {
                    Some(record) if record.key() == key => return Ok(Some((segment, record))),
                    Some(_) => {}
                    None if seqno == missed_seqno => {
                        return Err(Error::damaged(
                            &segment.path,
                            0,
                            format!("record {seqno} is missing"),
                        ));
                    }
                    // Overwritten and compacted away since the lookup.
                    None => {
                        missed_seqno = seqno;
                        continue 'lookup;
                    }
                }
            }
            return Ok(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::Update;
    use crate::{Meta, Options};

    #[test]
    fn keys_with_the_same_hash_are_told_apart() {
        let (parent, options) = (tempfile::tempdir().unwrap(), Options::default());
        let folder = parent.path().join("log");
        Log::create(&*options.files, &folder).unwrap();
        let log = Log::open(&folder, &options).unwrap();
        let [one, other] = log.locator.colliding_keys().map(String::into_bytes);
        let write = |key: &[u8], body: Option<&[u8]>| {
            let meta = Meta {
                seqno: log.seqno() + 1,
                ..Meta::default()
            };
            let replaces = log.version(key).unwrap();
            log.append(
                &[Update {
                    key,
                    meta,
                    body,
                    replaces,
                }],
                || {},
            )
            .unwrap();
        };
        let bodies =
            || [&one, &other].map(|key| log.read(key).unwrap().map(|document| document.body));

        write(&one, Some(b"1"));
        assert_eq!(bodies(), [Some("1".into()), None]);
        write(&other, Some(b"2"));
        write(&other, Some(b"3"));
        assert_eq!(bodies(), [Some("1".into()), Some("3".into())]);
        write(&one, None);
        assert_eq!(bodies(), [None, Some("3".into())]);
    }
}
