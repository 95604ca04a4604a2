//! Which record is a key's current one: a hash of the key, to a sequence number.
//!
//! At ten bytes a slot it fits in RAM when the keys would not. It only names candidates, and
//! the record's own key decides. Asking sled instead was measured at several times the cost of
//! reading the record, and made every overwrite a sled write too.

use std::io::{self, Read, Write};

use foldhash::quality::FixedState;
use hashbrown::HashTable;
use parking_lot::RwLock;

use crate::engine::PREFETCHED_KEYS;
use crate::{KeyRef, Seqno, Version};

/// Many, so that growing one stalls nobody for long and needs little spare memory.
const SHARDS: usize = 256;
const SLOT_BYTES: usize = 10;

/// 32 bits of the key's hash, then 48 of sequence number.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot([u8; SLOT_BYTES]);

impl Slot {
    fn new(tag: u32, seqno: Seqno) -> Self {
        let packed = u128::from(tag) | u128::from(seqno.0) << 32;
        Self(std::array::from_fn(|place| packed.to_le_bytes()[place]))
    }

    fn tag(self) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|place| self.0[place]))
    }

    fn seqno(self) -> Seqno {
        Seqno(u64::from_le_bytes(std::array::from_fn(|place| self.0[place + 2])) >> 16)
    }
}

/// The table takes its probe start from the low bits and its filter from the high ones.
fn spread(tag: u32) -> u64 {
    u64::from(tag) << 32 | u64::from(tag)
}

/// Reads where the search for each tag begins, which is seldom far from where it ends, so that the
/// cache misses overlap.
fn touch<'a>(searches: impl Iterator<Item = (&'a HashTable<Slot>, u32)>) {
    let first_slots = searches.filter_map(|(slots, tag)| {
        slots.get_bucket(tag as usize & slots.num_buckets().wrapping_sub(1))
    });
    std::hint::black_box(first_slots.fold(0, |sum, slot| sum ^ slot.0[0]));
}

pub(super) struct Locator {
    seed: u64,
    shards: Vec<RwLock<HashTable<Slot>>>,
}

impl Locator {
    /// With room for this many keys.
    pub fn new(keys: usize) -> Self {
        let shard = |_| HashTable::with_capacity(keys / SHARDS).into();
        Self {
            seed: fastrand::u64(..),
            shards: (0..SHARDS).map(shard).collect(),
        }
    }

    fn hash(&self, key: KeyRef<'_>) -> u64 {
        key.hash_with(&FixedState::with_seed(self.seed))
    }

    fn place(&self, key: KeyRef<'_>) -> (usize, u32) {
        let hash = self.hash(key);
        ((hash >> 32) as usize % SHARDS, hash as u32)
    }

    fn shard_and_tag(&self, key: KeyRef<'_>) -> (&RwLock<HashTable<Slot>>, u32) {
        let (shard, tag) = self.place(key);
        (&self.shards[shard], tag)
    }

    /// The current records that may be this key's: nearly always one, or none.
    pub fn candidates(&self, key: KeyRef<'_>) -> Vec<Seqno> {
        let (shard, tag) = self.shard_and_tag(key);
        let slots = shard.read();
        slots
            .iter_hash(spread(tag))
            .filter(|slot| slot.tag() == tag)
            .map(|slot| slot.seqno())
            .collect()
    }

    /// Moves a key from one record to another. `None` is for no document.
    pub fn update(&self, key: KeyRef<'_>, old: Option<Version>, new: Option<Version>) {
        let (shard, tag) = self.shard_and_tag(key);
        let [old, new] = [old, new].map(|version| Some(Slot::new(tag, version?.meta.seqno)));
        let rehash = |slot: &Slot| spread(slot.tag());
        let mut slots = shard.write();
        match (
            slots.find_entry(spread(tag), |slot| Some(*slot) == old),
            new,
        ) {
            (Ok(found), Some(new)) => *found.into_mut() = new,
            (Ok(found), None) => {
                found.remove();
                if slots.num_buckets() > 8 * slots.len() + 16 {
                    slots.shrink_to_fit(rehash);
                }
            }
            (Err(_), Some(new)) => {
                slots.insert_unique(spread(tag), new, rehash);
            }
            (Err(_), None) => {}
        }
    }

    /// Adds keys that it does not have.
    pub fn add_new<'k>(&mut self, keys: impl Iterator<Item = (KeyRef<'k>, Seqno)>) {
        let placed: Vec<_> = keys.map(|(key, seqno)| (self.place(key), seqno)).collect();
        let mut shards: Vec<_> = self.shards.iter_mut().map(RwLock::get_mut).collect();
        for chunk in placed.chunks(PREFETCHED_KEYS) {
            touch((chunk.iter()).map(|&((shard, tag), _)| (&*shards[shard], tag)));
            for &((shard, tag), seqno) in chunk {
                let rehash = |slot: &Slot| spread(slot.tag());
                shards[shard].insert_unique(spread(tag), Slot::new(tag, seqno), rehash);
            }
        }
    }

    /// Brings the slots of the first 32 of these keys into the processor's cache.
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = KeyRef<'k>>) {
        // Taking a lock waits for earlier loads, so all are taken before the first.
        let mut places = [const { None }; PREFETCHED_KEYS];
        for (place, (shard, tag)) in places.iter_mut().zip(keys.map(|it| self.shard_and_tag(it))) {
            *place = shard.try_read().map(|slots| (slots, tag));
        }
        touch((places.iter().flatten()).map(|(slots, tag)| (&**slots, *tag)));
    }

    pub fn clear(&self) {
        for shard in &self.shards {
            *shard.write() = HashTable::new();
        }
    }

    pub fn ram_bytes(&self) -> u64 {
        self.shards
            .iter()
            .map(|shard| shard.read().allocation_size() as u64)
            .sum()
    }

    /// Writes the seed, then each shard's length and slots, and returns their checksum.
    pub fn save(&self, mut out: impl Write) -> io::Result<u32> {
        let mut checksum = self.begin_checksum();
        out.write_all(&self.seed.to_le_bytes())?;
        for shard in &self.shards {
            let slots: Vec<_> = shard.read().iter().map(|slot| slot.0).collect();
            out.write_all(&(slots.len() as u32).to_le_bytes())?;
            out.write_all(slots.as_flattened())?;
            checksum.update(slots.as_flattened());
        }
        Ok(checksum.finalize())
    }

    /// Reads what [`Self::save`] wrote, unless it fails the checksum.
    pub fn load(mut input: impl Read, expected_checksum: u32) -> Option<Self> {
        let (mut seed, mut length, mut bytes) = ([0; 8], [0; 4], Vec::new());
        input.read_exact(&mut seed).ok()?;
        let mut locator = Self {
            seed: u64::from_le_bytes(seed),
            shards: Vec::new(),
        };
        let mut checksum = locator.begin_checksum();
        for _ in 0..SHARDS {
            input.read_exact(&mut length).ok()?;
            bytes.clear();
            let shard_bytes = u64::from(u32::from_le_bytes(length)) * SLOT_BYTES as u64;
            input
                .by_ref()
                .take(shard_bytes)
                .read_to_end(&mut bytes)
                .ok()?;
            checksum.update(&bytes);
            let mut slots = HashTable::with_capacity(bytes.len() / SLOT_BYTES);
            for slot in bytes.as_chunks().0.iter().copied().map(Slot) {
                slots.insert_unique(spread(slot.tag()), slot, |slot| spread(slot.tag()));
            }
            locator.shards.push(slots.into());
        }
        (checksum.finalize() == expected_checksum).then_some(locator)
    }

    /// Covers the hash function too, which may differ in another build or on another machine.
    fn begin_checksum(&self) -> crc32fast::Hasher {
        let mut checksum = crc32fast::Hasher::new();
        let probe: Vec<u8> = (0..=u8::MAX).collect();
        for length in 0..probe.len() {
            checksum.update(&self.hash((&probe[..length]).into()).to_le_bytes());
        }
        checksum
    }
}

#[cfg(test)]
impl Locator {
    /// Two keys that the locator cannot tell apart.
    pub fn colliding_keys(&self) -> [String; 2] {
        let mut seen = foldhash::HashMap::default();
        let collision = (0_u32..).find_map(|number| {
            let bits = self.hash((&number.to_string()).into()) % ((SHARDS as u64) << 32);
            Some([seen.insert(bits, number)?, number])
        });
        collision.unwrap().map(|number| number.to_string())
    }
}
