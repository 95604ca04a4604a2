//! Decides what is resident, and keeps the books that the quota is checked against.
//!
//! Room is made before anything is added. Cold documents leave first; hot ones leave only for
//! other hot ones and for pending index updates, never for views.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::MutexGuard;
use roaring::RoaringTreemap;

use super::queues::{IN_MAIN, Place, Queues};
use super::shard::{Contents, Entry};
use super::{Census, Ram};
use crate::disk::Update;
use crate::{Document, Settings, Stats, TypeStats};

/// Views and pending index updates may each take this fraction of the quota, and so may one
/// cold document.
const SHARE_FRACTION: usize = 4;
/// Listing keys walks the pending index updates, so a large quota must not allow too many.
const MAX_PENDING_BYTES: usize = 64 << 20;
/// How many types `_stats` lists beside the hot ones.
const LISTED_TYPES: usize = 32;

pub(super) struct Books {
    quota_bytes: usize,
    pending_bytes: usize,
    view_bytes: usize,
    census: Census,
    /// Cold, then hot.
    classes: [Queues; 2],
    last_ticket: u32,
    ejections: u64,
}

impl Books {
    pub fn new(settings: &Settings) -> Self {
        Self {
            quota_bytes: settings.ram_quota_bytes as usize,
            pending_bytes: 0,
            view_bytes: 0,
            census: Census::new(settings),
            classes: Default::default(),
            last_ticket: 0,
            ejections: 0,
        }
    }

    fn used_bytes(&self) -> usize {
        self.classes[0].bytes + self.classes[1].bytes + self.pending_bytes + self.view_bytes
    }

    fn resident_items(&self) -> u64 {
        (self.classes[0].entries + self.classes[1].entries) as u64
    }

    fn class_of(&mut self, entry: &Entry) -> &mut Queues {
        &mut self.classes[usize::from(self.census.is_hot(entry.type_id))]
    }

    fn count(&mut self, entry: &Entry) {
        self.class_of(entry).count(entry.ticket, entry.cost());
        self.census.types[usize::from(entry.type_id)].resident_items += 1;
    }

    fn uncount(&mut self, entry: &Entry) {
        self.class_of(entry).uncount(entry.ticket, entry.cost());
        self.census.types[usize::from(entry.type_id)].resident_items -= 1;
    }

    /// Gives an entry a new place in its class's queues.
    fn enqueue(&mut self, entry: &mut Entry, hash: u64, in_main: bool) {
        self.last_ticket = (self.last_ticket + 1) & !IN_MAIN;
        entry.ticket = self.last_ticket | if in_main { IN_MAIN } else { 0 };
        self.class_of(entry).push(Place {
            hash,
            ticket: entry.ticket,
        });
    }
}

/// A write that is in the log, with the JSON value of its type field.
pub(crate) struct Stored<'a> {
    pub update: &'a Update<'a>,
    pub hash: u64,
    pub type_value: Option<&'a [u8]>,
}

/// The right to change what is resident.
pub(crate) struct Keeper<'a> {
    ram: &'a Ram,
    books: MutexGuard<'a, Books>,
}

impl<'a> Keeper<'a> {
    pub(super) fn new(ram: &'a Ram) -> Self {
        Self {
            ram,
            books: ram.books.lock(),
        }
    }

    /// Shows a write to readers.
    pub fn publish(
        &mut self,
        &Stored {
            update,
            hash,
            type_value,
        }: &Stored<'_>,
    ) {
        let Update {
            key,
            meta,
            body,
            replaces,
        } = *update;
        let mut entry = body.map(|body| {
            let type_id = self
                .books
                .census
                .add(meta.seqno, type_value, key.len() + body.len());
            Entry::new(key, body, meta, type_id)
        });
        entry.take_if(|entry| !self.make_room_for(entry, hash, true));
        if entry.is_none() && body.is_some() {
            self.ram.holds_everything.store(false, SeqCst);
        }

        let mut contents = self.ram.shard(hash).contents.write();
        if !contents.flights.is_empty() {
            contents.flights.remove(key);
        }
        if !contents.locks.is_empty() {
            contents.locks.remove(key);
        }
        let old = self.swap(&mut contents, key, hash, entry);
        drop(contents);
        if let Some(replaced) = replaces {
            let known_id = old.map(|old| old.type_id);
            self.books.census.remove(
                replaced.meta.seqno,
                known_id,
                key.len() + replaced.body_bytes as usize,
            );
        }
    }

    /// Makes a document that was read from disk resident, if it is still current.
    /// False if there was no room for it.
    pub fn fill(
        &mut self,
        key: &[u8],
        hash: u64,
        document: &Document,
        may_eject_hot: bool,
    ) -> bool {
        let Some(type_id) = self.books.census.type_of(document.meta.seqno) else {
            return true;
        };
        let shard = self.ram.shard(hash);
        if shard.contents.read().find(key, hash).is_some() {
            return true;
        }
        let entry = Entry::new(key, &document.body, document.meta, type_id);
        let has_room = self.make_room_for(&entry, hash, may_eject_hot);
        if has_room {
            self.swap(&mut shard.contents.write(), key, hash, Some(entry));
        }
        has_room
    }

    /// Puts `new` in place of the key's entry, and returns that. Room has been made.
    fn swap(
        &mut self,
        contents: &mut Contents,
        key: &[u8],
        hash: u64,
        new: Option<Entry>,
    ) -> Option<Entry> {
        let books = &mut *self.books;
        let old = contents
            .entries
            .find_entry(hash, |entry| entry.key() == key)
            .ok()
            .map(|found| found.remove().0);
        if let Some(old) = &old {
            books.uncount(old);
        }
        let Some(mut new) = new else {
            self.shrink(contents);
            return old;
        };
        match &old {
            Some(old) if books.census.is_hot(old.type_id) == books.census.is_hot(new.type_id) => {
                new.ticket = old.ticket;
                new.uses = old.uses.load(Relaxed).into();
            }
            _ => {
                let has_returned = books.class_of(&new).has_ghost(hash);
                books.enqueue(&mut new, hash, has_returned);
            }
        }
        books.count(&new);
        contents
            .entries
            .insert_unique(hash, new, |entry| self.ram.hash(entry.key()));
        old
    }

    fn shrink(&self, contents: &mut Contents) {
        if contents.entries.num_buckets() > 4 * contents.entries.len() + 16 {
            contents
                .entries
                .shrink_to_fit(|entry| self.ram.hash(entry.key()));
        }
    }

    fn make_room_for(&mut self, entry: &Entry, hash: u64, may_eject_hot: bool) -> bool {
        let books = &*self.books;
        let is_hot = books.census.is_hot(entry.type_id);
        if !is_hot && entry.cost() > books.quota_bytes / SHARE_FRACTION {
            return false;
        }
        if books.used_bytes() + entry.cost() <= books.quota_bytes {
            return true;
        }
        // The version that it replaces gives its room back, unless that is ejected meanwhile.
        let shard = self.ram.shard(hash);
        let extra_bytes = || {
            entry.cost().saturating_sub(
                shard
                    .contents
                    .read()
                    .find(entry.key(), hash)
                    .map_or(0, Entry::cost),
            )
        };
        self.make_room(extra_bytes(), is_hot && may_eject_hot)
            && self.make_room(extra_bytes(), is_hot && may_eject_hot)
    }

    /// Ejects until `bytes` more would fit. If they cannot, ejects nothing and returns false.
    fn make_room(&mut self, bytes: usize, may_eject_hot: bool) -> bool {
        let books = &*self.books;
        let ejectable = books.classes[0].bytes
            + if may_eject_hot {
                books.classes[1].bytes
            } else {
                0
            };
        let fits = books.used_bytes() - ejectable + bytes <= books.quota_bytes;
        if fits {
            self.eject_down_to(books.quota_bytes - bytes);
        }
        fits
    }

    fn eject_down_to(&mut self, bytes: usize) {
        while self.books.used_bytes() > bytes && self.books.resident_items() > 0 {
            self.eject_one(usize::from(self.books.classes[0].entries == 0));
        }
    }

    fn eject_one(&mut self, class: usize) {
        self.ram.holds_everything.store(false, SeqCst);
        // Readers keep adding uses, so second chances have to run out.
        let mut chances = 4 * self.books.classes[class].entries;
        loop {
            let queues = &mut self.books.classes[class];
            let place = queues.pop().expect("every entry has a place");
            let mut contents = self.ram.shard(place.hash).contents.write();
            let Ok(mut found) = contents
                .entries
                .find_entry(place.hash, |entry| entry.ticket == place.ticket)
            else {
                continue;
            };
            let entry = found.get_mut();
            let was_in_main = entry.ticket & IN_MAIN != 0;
            if *entry.uses.get_mut() > 0 && chances > 0 {
                chances -= 1;
                *entry.uses.get_mut() = if was_in_main {
                    *entry.uses.get_mut() - 1
                } else {
                    0
                };
                queues.uncount(entry.ticket, entry.cost());
                entry.ticket |= IN_MAIN;
                queues.count(entry.ticket, entry.cost());
                queues.push(Place {
                    ticket: entry.ticket,
                    ..place
                });
                continue;
            }
            if !was_in_main {
                queues.add_ghost(place.hash);
            }
            let (entry, _) = found.remove();
            self.shrink(&mut contents);
            drop(contents);
            self.books.uncount(&entry);
            self.books.ejections += 1;
            return;
        }
    }

    pub(super) fn charge_pending(&mut self, bytes: usize) {
        self.eject_down_to(self.books.quota_bytes.saturating_sub(bytes));
        self.books.pending_bytes += bytes;
    }

    pub(super) fn refund_pending(&mut self, bytes: usize) {
        self.books.pending_bytes -= bytes;
    }

    /// Changes what a view holds from `old_bytes` to `new_bytes`, if it may.
    pub fn resize_view_claim(&mut self, old_bytes: usize, new_bytes: usize) -> bool {
        let total = (self.books.view_bytes - old_bytes).saturating_add(new_bytes);
        let is_granted = new_bytes <= old_bytes
            || (total <= self.view_share_bytes() && self.make_room(new_bytes - old_bytes, false));
        if is_granted {
            self.books.view_bytes = total;
        }
        is_granted
    }

    /// What is left of the quota once every hot document is resident.
    fn bytes_beside_hot_types(&self) -> usize {
        self.books
            .quota_bytes
            .saturating_sub(self.books.census.hot_cost_bytes)
    }

    fn pending_limit_bytes(&self) -> usize {
        let share = self.books.quota_bytes / SHARE_FRACTION;
        (self.bytes_beside_hot_types() / 2)
            .clamp(share / 4, share)
            .min(MAX_PENDING_BYTES)
    }

    fn view_share_bytes(&self) -> usize {
        (self.bytes_beside_hot_types() / 2).min(self.books.quota_bytes / SHARE_FRACTION)
    }

    pub fn is_over_quota(&self) -> bool {
        self.books.used_bytes() > self.books.quota_bytes
    }

    pub fn census(&self) -> &Census {
        &self.books.census
    }

    pub fn set_quota(&mut self, quota_bytes: usize) {
        self.eject_down_to(quota_bytes);
        self.books.quota_bytes = quota_bytes;
    }

    /// Applies new hot types, and a new census if one had to be taken.
    pub fn reclassify(&mut self, census: Option<Census>, hot_types: &[String]) {
        let books = &mut *self.books;
        if let Some(census) = census {
            books.census = census;
        }
        books.census.set_hot_types(hot_types);
        books
            .census
            .types
            .iter_mut()
            .for_each(|kind| kind.resident_items = 0);
        books.classes = Default::default();
        self.ram.holds_everything.store(false, SeqCst);
        for shard in self.ram.shards.iter() {
            let mut contents = shard.contents.write();
            contents.entries.retain(|entry| {
                let Some(type_id) = books.census.type_of(entry.meta().seqno) else {
                    return false;
                };
                entry.type_id = type_id;
                books.enqueue(
                    entry,
                    self.ram.hash(entry.key()),
                    entry.ticket & IN_MAIN != 0,
                );
                books.count(entry);
                true
            });
        }
    }

    /// Forgets every document and lock.
    pub fn clear(&mut self, settings: &Settings) {
        for shard in self.ram.shards.iter() {
            // Freed after the shard is released.
            let _forgotten = std::mem::take(&mut *shard.contents.write());
        }
        self.books.census = Census::new(settings);
        self.books.classes = Default::default();
    }

    /// Ejects every document, for tests.
    pub fn eject_all(&mut self) {
        self.eject_down_to(0);
    }

    /// The documents of each hot type that is not wholly resident.
    pub fn absent_hot_types(&self) -> RoaringTreemap {
        let absent = self
            .books
            .census
            .hot_types()
            .filter(|kind| kind.resident_items < kind.seqnos.len());
        absent.fold(RoaringTreemap::new(), |all, kind| all | &kind.seqnos)
    }

    pub fn has_room_for_absent_hot_types(&self) -> bool {
        let books = &*self.books;
        books.classes[1].bytes < books.census.hot_cost_bytes
            && books.pending_bytes + books.view_bytes < self.bytes_beside_hot_types()
    }

    pub fn stats(&self) -> Stats {
        let books = &*self.books;
        let mut named: Vec<_> = books
            .census
            .types
            .iter()
            .filter(|kind| !kind.name.is_empty())
            .collect();
        named.sort_by_cached_key(|kind| std::cmp::Reverse(kind.seqnos.len()));
        let listed = named
            .iter()
            .enumerate()
            .filter(|(rank, kind)| kind.is_hot || *rank < LISTED_TYPES);
        let types = listed.map(|(_, kind)| {
            let stats = TypeStats {
                items: kind.seqnos.len(),
                resident_items: kind.resident_items,
                hot: kind.is_hot,
            };
            (kind.name.clone(), stats)
        });
        Stats {
            items: books.census.items,
            resident_items: books.resident_items(),
            ram_quota_bytes: books.quota_bytes as u64,
            ram_used_bytes: books.used_bytes() as u64,
            view_ram_bytes: books.view_bytes as u64,
            ejections: books.ejections,
            hot_types_exceed_quota: books.census.hot_cost_bytes > books.quota_bytes,
            types: types.collect(),
            ..Stats::default()
        }
    }
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        let ram = self.ram;
        for queues in &mut self.books.classes {
            queues.tidy(|place| {
                let contents = ram.shard(place.hash).contents.read();
                contents
                    .entries
                    .find(place.hash, |entry| entry.ticket == place.ticket)
                    .is_some()
            });
        }
        let holds_everything = self.books.resident_items() == self.books.census.items;
        if ram.holds_everything.load(Relaxed) != holds_everything {
            ram.holds_everything.store(holds_everything, SeqCst);
        }
        ram.pending_limit_bytes
            .store(self.pending_limit_bytes(), Relaxed);
        ram.view_share_bytes.store(self.view_share_bytes(), Relaxed);
    }
}
