//! Sorted runs of keys in sled, about a hundred keys to a value.
//!
//! A block is stored under its run's number, big-endian, and the last key that it covers. Each of its
//! entries is postcard: how many bytes the key shares with the one before, the rest, and the presence.

use std::cmp::Ordering;

use sled::IVec;
use smallvec::SmallVec;

use super::presence::Presence;
use crate::pace;

/// sled keeps 16 values to a page, and reads or rewrites a page whole.
const BLOCK_BYTES: usize = 1024;

pub(super) type RunId = u64;
/// sled's error, or a block that cannot be read.
pub(super) type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

fn block_key(run: RunId, last: &[u8]) -> Vec<u8> {
    [&run.to_be_bytes(), last].concat()
}

pub(super) fn blocks_of(db: &sled::Tree, run: RunId) -> sled::Iter {
    db.scan_prefix(run.to_be_bytes())
}

/// The last key that a run covers, or nothing if it is empty.
pub(super) fn end_of(db: &sled::Tree, run: RunId) -> Fallible<Vec<u8>> {
    let last = blocks_of(db, run).keys().next_back().transpose()?;
    Ok(last.map_or_else(Vec::new, |key| key[size_of::<RunId>()..].to_vec()))
}

/// Adds to the end of a run.
pub(super) struct RunWriter<'a> {
    db: &'a sled::Tree,
    run: RunId,
    block: Vec<u8>,
    last: Vec<u8>,
}

impl<'a> RunWriter<'a> {
    pub fn new(db: &'a sled::Tree, run: RunId) -> Self {
        let (block, last) = (Vec::new(), Vec::new());
        Self {
            db,
            run,
            block,
            last,
        }
    }

    pub fn push(&mut self, key: &[u8], presence: Presence) -> Fallible<()> {
        let shared = (self.last.iter().zip(key))
            .take_while(|(a, b)| a == b)
            .count();
        postcard::to_io(&(shared, &key[shared..], presence), &mut self.block)?;
        key.clone_into(&mut self.last);
        if self.block.len() >= BLOCK_BYTES {
            self.store(key)?;
        }
        Ok(())
    }

    /// Makes the run cover everything up to `last`, which is no earlier than any key in it.
    pub fn finish(mut self, last: &[u8]) -> Fallible<()> {
        if !self.block.is_empty() || !self.db.contains_key(block_key(self.run, last))? {
            self.store(last)?;
        }
        Ok(())
    }

    fn store(&mut self, last: &[u8]) -> Fallible<()> {
        self.db.insert(block_key(self.run, last), &self.block[..])?;
        self.block.clear();
        self.last.clear();
        pace::step();
        Ok(())
    }
}

/// A place in one run. It only moves forward.
struct RunReader<'a> {
    db: &'a sled::Tree,
    run: RunId,
    blocks: Option<sled::Iter>,
    /// The block, the key that it is stored under, and where its next entry begins.
    block: (IVec, IVec, usize),
    key: Vec<u8>,
    /// `None` before the first seek, and at the end.
    presence: Option<Presence>,
}

impl RunReader<'_> {
    fn advance(&mut self) -> Fallible<()> {
        while self.block.2 == self.block.0.len() {
            let Some((last, block)) = self.blocks.as_mut().and_then(Iterator::next).transpose()?
            else {
                self.presence = None;
                return Ok(());
            };
            self.block = (block, last, 0);
            pace::step();
        }
        let (block, _, offset) = &mut self.block;
        let ((shared, rest, presence), left): ((usize, &[u8], _), _) =
            postcard::take_from_bytes(&block[*offset..])?;
        *offset = block.len() - left.len();
        self.key.truncate(shared);
        self.key.extend_from_slice(rest);
        self.presence = Some(presence);
        Ok(())
    }

    /// Goes to the first key that is not before this one.
    fn seek(&mut self, key: &[u8]) -> Fallible<()> {
        let is_beyond_block =
            || self.presence.is_some() && self.block.1[size_of::<RunId>()..] < *key;
        if self.blocks.is_none() || is_beyond_block() {
            let range = block_key(self.run, key)..block_key(self.run + 1, b"");
            (self.blocks, self.block) = (Some(self.db.range(range)), Default::default());
            self.advance()?;
        }
        while self.presence.is_some() && *self.key < *key {
            self.advance()?;
        }
        Ok(())
    }
}

/// Some runs, read as one in which the newest has the last word.
pub(super) struct Merged<'a> {
    newest_first: Vec<RunReader<'a>>,
    key: Vec<u8>,
}

impl<'a> Merged<'a> {
    /// Follow it by [`Self::get`] alone, or by one [`Self::seek_after`] and then [`Self::next`].
    pub fn new(db: &'a sled::Tree, oldest_first: impl DoubleEndedIterator<Item = RunId>) -> Self {
        let reader = |run| RunReader {
            db,
            run,
            blocks: None,
            block: Default::default(),
            key: Vec::new(),
            presence: None,
        };
        Self {
            newest_first: oldest_first.rev().map(reader).collect(),
            key: Vec::new(),
        }
    }

    /// Ask for keys in order.
    pub fn get(&mut self, key: &[u8]) -> Fallible<Presence> {
        for reader in &mut self.newest_first {
            reader.seek(key)?;
            if let Some(presence) = reader.presence.filter(|_| reader.key == key) {
                return Ok(presence);
            }
        }
        Ok(Presence::Absent)
    }

    pub fn seek_after(&mut self, key: &[u8]) -> Fallible<()> {
        let next = [key, &[0]].concat();
        (self.newest_first.iter_mut()).try_for_each(|reader| reader.seek(&next))
    }

    /// The next key, which may be one that has been deleted.
    pub fn next(&mut self) -> Fallible<Option<(&[u8], Presence)>> {
        // The runs that are at the least key, found with one comparison for each.
        let mut least = SmallVec::<[&mut RunReader<'_>; 4]>::new();
        for reader in (self.newest_first.iter_mut()).filter(|it| it.presence.is_some()) {
            match least.first().map(|first| reader.key.cmp(&first.key)) {
                Some(Ordering::Greater) => continue,
                Some(Ordering::Less) => least.clear(),
                Some(Ordering::Equal) | None => {}
            }
            least.push(reader);
        }
        let Some((key, presence)) = least.first().and_then(|it| Some((&it.key, it.presence?)))
        else {
            return Ok(None);
        };
        self.key.clone_from(key);
        least.into_iter().try_for_each(RunReader::advance)?;
        Ok(Some((&self.key, presence)))
    }

    /// The key that [`Self::next`] gave last.
    pub fn key(&self) -> &[u8] {
        &self.key
    }
}
