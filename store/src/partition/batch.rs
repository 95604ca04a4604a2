//! Records that have been judged and numbered, and go to the engine together.

use std::ops::Range;

use hashbrown::HashTable;

use crate::engine::Update;
use crate::ram::{Arrival, Ram};
use crate::{KeyRef, Seqno};

/// What the RAM tier needs beside an update.
struct Notes {
    hash: u64,
    /// Where the value of the type field lies in the body.
    type_value: Option<Range<usize>>,
}

pub(super) struct Batch {
    /// The end of the batch before this one, on which it was judged.
    pub follows: Seqno,
    pub updates: Vec<Update>,
    pub value_bytes: usize,
    notes: Vec<Notes>,
    /// The place of each key's latest update.
    latest: HashTable<usize>,
}

impl Batch {
    pub fn following(follows: Seqno) -> Self {
        Self {
            follows,
            updates: Vec::new(),
            value_bytes: 0,
            notes: Vec::new(),
            latest: HashTable::new(),
        }
    }

    /// Makes room for this many more updates.
    pub fn reserve(&mut self, count: usize) {
        self.updates.reserve(count);
        self.notes.reserve(count);
        (self.latest).reserve(count, |&place| self.notes[place].hash);
    }

    pub fn end(&self) -> Seqno {
        (self.updates.last()).map_or(self.follows, |last| last.record.meta.seqno)
    }

    pub fn latest(&self, key: KeyRef<'_>, hash: u64) -> Option<&Update> {
        let is_its = |&place: &usize| self.updates[place].record.key.borrowed() == key;
        let place = self.latest.find(hash, is_its)?;
        Some(&self.updates[*place])
    }

    pub fn push(&mut self, update: Update, hash: u64, type_value: Option<Range<usize>>) {
        let entry = self.latest.entry(
            hash,
            |&place| self.updates[place].record.key == update.record.key,
            |&place| self.notes[place].hash,
        );
        entry.insert(self.updates.len());
        self.value_bytes += update.record.version().value_bytes();
        self.updates.push(update);
        self.notes.push(Notes { hash, type_value });
    }

    /// Makes its records one atomic write.
    pub fn join(&mut self) {
        for update in self.updates.iter_mut().rev().skip(1) {
            update.record.meta.joins_next = true;
        }
    }

    /// Shows the records to readers.
    pub fn publish(&self, ram: &Ram) {
        let is_serving = ram.is_serving();
        let pairs = self.updates.iter().zip(&self.notes);
        let arrivals = pairs.map(|(update, notes)| {
            let type_value = (notes.type_value.clone()).map(|span| &update.record.body[span]);
            Arrival::new(update, notes.hash, type_value, is_serving)
        });
        let arrivals: Vec<_> = arrivals.collect();
        ram.change(|evictor| evictor.publish_all(arrivals));
    }
}
