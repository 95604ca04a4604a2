//! Decides what is resident.
//!
//! Room is made before anything is added. Cold documents leave first; hot ones leave only for
//! other hot ones and for pending index updates, never for views. Everything here is brief:
//! longer changes are made a slice at a time.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::accounts::{Accounts, SHARE_FRACTION};
use super::arrival::{Arrival, Placement};
use super::census::{TypeId, UNTYPED};
use super::entry::Entry;
use super::queues::{IN_MAIN, IS_HOT, Place};
use super::shard::{Contents, Shard};
use super::table::{BODY_LINES, Table};
use crate::engine::PREFETCHED_KEYS;
use crate::{KeyRef, Record};

/// How many entries one slice of a long change deals with.
pub(super) const SLICE_ENTRIES: usize = 512;

/// The right to change what is resident.
pub(crate) struct Evictor<'a> {
    pub(super) table: &'a Table,
    pub(super) accounts: &'a mut Accounts,
}

impl Evictor<'_> {
    pub fn publish_all(&mut self, arrivals: Vec<Arrival<'_>>) {
        let mut arrivals = arrivals.into_iter();
        while let ahead @ [_, ..] = arrivals.as_slice() {
            // They were touched when they were judged, but the log has been written since.
            if ahead.len() > 1 {
                Table::touch(ahead.iter().map(|it| (self.table, it.hash)), BODY_LINES);
            }
            (arrivals.by_ref().take(PREFETCHED_KEYS)).for_each(|it| self.publish(it));
        }
    }

    fn publish(&mut self, arrival: Arrival<'_>) {
        let Arrival {
            update,
            hash,
            type_value,
            placement,
        } = arrival;
        let (record, key) = (&update.record, update.record.key.borrowed());
        let census = &mut self.accounts.census;
        let type_id = (update.leaves()).map(|version| census.add(key, &version, type_value));
        let old_type_id = match placement {
            Placement::OverOld if self.overwrite(record, hash, type_id) => type_id,
            Placement::OverOld => self.replace(key, hash, Some(Entry::new(record)), type_id),
            Placement::New(entry) => self.replace(key, hash, Some(entry), type_id),
            Placement::None => self.replace(key, hash, None, type_id),
        };
        if let Some(replaced) = &update.replaces {
            self.accounts.census.remove(key, replaced, old_type_id);
        }
    }

    /// False unless the key's entry has this type and room for the record, so that no count changes.
    fn overwrite(&self, record: &Record, hash: u64, type_id: Option<TypeId>) -> bool {
        let key = record.key.borrowed();
        let mut contents = self.table.shard(hash).contents.write();
        let old = contents.entries.find_mut(hash, |entry| entry.key() == key);
        let old = old.filter(|old| self.accounts.type_of(old) == type_id);
        let is_done = old.is_some_and(|old| old.overwrite(record));
        if is_done {
            contents.note_write(key);
        }
        is_done
    }

    /// Replaces the key's entry, with `new` if there is room for that. Gives the old one's type.
    /// `type_id` is `None` if the key no longer leads to a record.
    fn replace(
        &mut self,
        key: KeyRef<'_>,
        hash: u64,
        mut new: Option<Entry>,
        type_id: Option<TypeId>,
    ) -> Option<TypeId> {
        if let Some(type_id) = type_id {
            new.take_if(|new| {
                self.accounts.classify(new, type_id);
                !self.make_room_for(new, hash, true)
            });
            if new.is_none() {
                self.table.holds_everything.store(false, SeqCst);
            }
        }
        let mut contents = self.table.shard(hash).contents.write();
        contents.note_write(key);
        let old = self.swap(&mut contents, key, hash, new);
        drop(contents);
        self.accounts.type_of(&old?)
    }

    /// Makes a record that was read from disk resident, if it is still current and not yet there.
    /// Returns whether it did, or `None` if there was no room.
    pub fn fill(&mut self, key: KeyRef<'_>, mut entry: Entry, may_eject_hot: bool) -> Option<bool> {
        let hash = self.table.hash(key);
        let shard = self.table.shard(hash);
        if shard.contents.read().find(key, hash).is_some() {
            return Some(false);
        }
        let Some(type_id) = self.accounts.census.type_of(entry.meta().seqno) else {
            return Some(false);
        };
        self.accounts.classify(&mut entry, type_id);
        self.make_room_for(&entry, hash, may_eject_hot).then(|| {
            self.swap(&mut shard.contents.write(), key, hash, Some(entry));
            true
        })
    }

    /// Puts `new` in place of the key's entry, and returns that. Room has been made.
    fn swap(
        &mut self,
        contents: &mut Contents,
        key: KeyRef<'_>,
        hash: u64,
        new: Option<Entry>,
    ) -> Option<Entry> {
        let found = (contents.entries).find_entry(hash, |entry| entry.key() == key);
        let old = found.ok().map(|found| found.remove().0);
        if let Some(old) = &old {
            self.accounts.uncount(old);
        }
        let Some(mut new) = new else {
            self.shrink(contents);
            return old;
        };
        match &old {
            Some(old) if old.ticket & IS_HOT == new.ticket & IS_HOT => {
                new.ticket = old.ticket;
                new.uses = old.uses.load(Relaxed).into();
            }
            _ => {
                let has_returned = self.accounts.class_of(&new).has_ghost(hash);
                self.accounts.enqueue(&mut new, hash, has_returned);
            }
        }
        self.accounts.count(&new);
        (contents.entries).insert_unique(hash, new, |entry| self.table.hash(entry.key()));
        old
    }

    fn shrink(&self, Contents { entries, .. }: &mut Contents) {
        if entries.num_buckets() > 4 * entries.len() + 16 {
            entries.shrink_to_fit(|entry| self.table.hash(entry.key()));
        }
    }

    fn make_room_for(&mut self, entry: &Entry, hash: u64, may_eject_hot: bool) -> bool {
        let (quota_bytes, is_hot) = (self.accounts.quota_bytes, entry.ticket & IS_HOT != 0);
        if !is_hot && entry.cost() > quota_bytes / SHARE_FRACTION {
            return false;
        }
        if self.accounts.used_bytes() + entry.cost() <= quota_bytes {
            return true;
        }
        // The version that it replaces gives its room back, unless that is ejected meanwhile.
        let contents = &self.table.shard(hash).contents;
        let replaced_bytes = || (contents.read().find(entry.key(), hash)).map_or(0, Entry::cost);
        let (replaced, may_eject_hot) = (replaced_bytes(), is_hot && may_eject_hot);
        self.make_room(entry.cost().saturating_sub(replaced), may_eject_hot)
            && (replaced == 0
                || self.make_room(entry.cost().saturating_sub(replaced_bytes()), may_eject_hot))
    }

    /// Ejects until `bytes` more would fit. If they cannot, ejects nothing and returns false.
    fn make_room(&mut self, bytes: usize, may_eject_hot: bool) -> bool {
        let accounts = &*self.accounts;
        let [cold, hot] = &accounts.classes;
        let ejectable = cold.bytes + if may_eject_hot { hot.bytes } else { 0 };
        let fits = accounts.used_bytes() - ejectable + bytes <= accounts.quota_bytes;
        if fits {
            self.eject_down_to(accounts.quota_bytes - bytes, usize::MAX);
        }
        fits
    }

    /// False if it stopped after `max_entries`.
    pub(super) fn eject_down_to(&mut self, bytes: usize, max_entries: usize) -> bool {
        for _ in 0..max_entries {
            if self.accounts.used_bytes() <= bytes || self.accounts.resident_records() == 0 {
                return true;
            }
            self.eject_one(usize::from(self.accounts.classes[0].entries == 0));
        }
        false
    }

    fn eject_one(&mut self, class: usize) {
        self.table.holds_everything.store(false, SeqCst);
        if (self.accounts.ejections).is_multiple_of(PREFETCHED_KEYS as u64) {
            let next = self.accounts.classes[class].next_queue().iter();
            Table::touch(next.map(|place| (self.table, place.hash)), 1);
        }
        // Readers keep adding uses, so second chances have to run out.
        let mut chances = 4 * self.accounts.classes[class].entries;
        loop {
            let queues = &mut self.accounts.classes[class];
            let place = (queues.next_queue().pop_front()).expect("every entry has a place");
            let mut contents = self.table.shard(place.hash).contents.write();
            let is_its_entry = |entry: &Entry| entry.ticket == place.ticket;
            let Ok(mut found) = contents.entries.find_entry(place.hash, is_its_entry) else {
                continue;
            };
            let entry = found.get_mut();
            let (was_in_main, uses) = (entry.ticket & IN_MAIN != 0, entry.uses.get_mut());
            if *uses > 0 && chances > 0 {
                chances -= 1;
                *uses = if was_in_main { *uses - 1 } else { 0 };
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
            self.accounts.uncount(&entry);
            self.accounts.ejections += 1;
            return;
        }
    }

    pub(super) fn set_pending_bytes(&mut self, bytes: usize) {
        if let Some(added) = bytes.checked_sub(self.accounts.pending_bytes) {
            self.eject_down_to(self.accounts.quota_bytes.saturating_sub(added), usize::MAX);
        }
        self.accounts.pending_bytes = bytes;
    }

    /// Adds to what the views hold, if they may have that much.
    pub(super) fn grant_to_views(&mut self, bytes: usize) -> bool {
        let total = self.accounts.view_bytes.load(Relaxed).saturating_add(bytes);
        let is_granted = total <= self.accounts.view_share_bytes() && self.make_room(bytes, false);
        if is_granted {
            self.accounts.view_bytes.fetch_add(bytes, Relaxed);
        }
        is_granted
    }

    /// One slice of a change of quota. True once that is in force.
    pub(super) fn approach_quota(&mut self, quota_bytes: usize) -> bool {
        let is_done = self.eject_down_to(quota_bytes, SLICE_ENTRIES);
        let used_bytes = self.accounts.used_bytes();
        self.accounts.quota_bytes = if is_done { quota_bytes } else { used_bytes };
        is_done
    }

    /// Brings a slice of a shard's entries into line with the census, from slot `start` on.
    /// Gives the next slot, if there is one.
    pub(super) fn reclassify(&mut self, shard: &Shard, start: usize) -> Option<usize> {
        let (accounts, end) = (&mut *self.accounts, start + SLICE_ENTRIES);
        let entries = &mut shard.contents.write().entries;
        for slot in start..end {
            let Some(entry) = entries.get_bucket_mut(slot) else {
                continue;
            };
            let (known_id, was_hot) = (accounts.type_of(entry), entry.ticket & IS_HOT != 0);
            let collection = entry.key().collection;
            if known_id.is_some_and(|id| accounts.census.is_hot(collection, id) == was_hot) {
                continue;
            }
            let type_id = known_id.or_else(|| accounts.census.type_of(entry.meta().seqno));
            accounts.uncount(entry);
            accounts.classify(entry, type_id.unwrap_or(UNTYPED));
            if was_hot != (entry.ticket & IS_HOT != 0) {
                let (hash, in_main) = (self.table.hash(entry.key()), entry.ticket & IN_MAIN != 0);
                accounts.enqueue(entry, hash, in_main);
            }
            accounts.count(entry);
        }
        (end < entries.num_buckets()).then_some(end)
    }

    /// Ends a series of changes.
    pub(super) fn finish(self) {
        let Self { table, accounts } = self;
        for queues in &mut accounts.classes {
            queues.tidy(2 * SLICE_ENTRIES, |place| {
                let entries = &table.shard(place.hash).contents.read().entries;
                (entries.find(place.hash, |entry| entry.ticket == place.ticket)).is_some()
            });
        }
        let holds_everything = accounts.resident_records() == accounts.census.records;
        if table.holds_everything.load(Relaxed) != holds_everything {
            table.holds_everything.store(holds_everything, SeqCst);
        }
    }
}
