//! Random writes, reads, chores, faults and crashes, checked against the oracle.
//!
//! `TAPROOM_MODEL_SEEDS` sets how many seeds run, or which, as in `288..289`.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use taproom_store::{
    Action, Cas, Change, Chore, CollectionId, Cursor, Document, Durability, Error, Key, Seqno,
    Write,
};

use super::derived::DerivedFiles;
use super::disk::Fault;
use super::mirror::Mirror;
use super::oracle::{History, Moment, State};
use super::random_writes::{Writes, every_name};
use super::rig::{Rig, Stop, Storage, collection};

const STEPS: usize = 700;
const COLLECTIONS: [&str; 2] = ["first", "second"];

#[test]
fn random_runs_agree_with_a_map() {
    play_seeds(Storage::Local);
}

#[test]
fn random_runs_on_a_slow_engine_that_pipelines_its_commits_agree_with_a_map() {
    play_seeds(Storage::SlowMemory);
}

fn play_seeds(storage: Storage) {
    let seeds = std::env::var("TAPROOM_MODEL_SEEDS").unwrap_or_else(|_| "8".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    let (mut refusals, seeds) = (0, first.parse::<u64>().unwrap()..end.parse().unwrap());
    for seed in seeds.clone() {
        eprintln!("seed {seed}");
        let mut run = Run::new(storage, seed);
        run.play();
        refusals += run.client.refusals.len();
    }
    // A feed that refused every cursor would keep the client's copy right too.
    // The client reads a page in 15 of every 400 steps.
    let pages = seeds.count() * STEPS * 15 / 400;
    assert!(refusals < pages / 2, "{refusals} refusals in {pages} pages");
}

#[test]
fn the_model_notices_a_store_that_does_not_really_sync() {
    let is_caught = |seed| {
        let mut run = Run::new(Storage::Local, seed);
        run.rig.disk.controls.ignores_syncs.store(true, SeqCst);
        catch_unwind(AssertUnwindSafe(|| run.play())).is_err()
    };
    assert!((0..4).all(is_caught));
}

struct Run {
    rig: Rig,
    random: Rng,
    history: History,
    /// As far back as power loss can take them.
    derived: DerivedFiles,
    /// The highest sequence number and CAS acknowledged so far.
    numbers: (Seqno, Cas),
    /// What a reader of the partition's own feed has built up, and where it stands.
    feed_copy: (BTreeMap<Key, Document>, Option<Cursor>),
    client: Mirror,
    /// The collections after the last change to them, if that was acknowledged.
    settled_collections: Option<Vec<CollectionId>>,
    /// Out of a hundred writes, how many delete. High shares leave tombstones to be dropped.
    delete_percent: u8,
}

impl Run {
    fn new(storage: Storage, seed: u64) -> Self {
        let mut rig = Rig::on(storage, |options, settings| {
            settings.tombstone_retention_s = seed as u32 % 5 * 10;
            options.segment_bytes = [1024, 4096, 16_384][seed as usize % 3];
            options.attribute_lifetime = Duration::from_secs(seed % 5 * 10);
        });
        rig.views();
        rig.create_collection(COLLECTIONS[0]).unwrap();
        let history = History::from(State::default());
        Self {
            rig,
            random: Rng::with_seed(seed),
            history,
            derived: DerivedFiles::default(),
            numbers: Default::default(),
            feed_copy: Default::default(),
            client: Mirror::default(),
            settled_collections: None,
            delete_percent: [15, 55][seed as usize % 2],
        }
    }

    fn play(&mut self) {
        for _ in 0..STEPS {
            if self.random.u8(..60) == 0 {
                self.derived = DerivedFiles::copy(&self.rig);
            }
            let is_fatal = match self.step() {
                Err(Error::SyncFailed(_)) => true,
                Err(Error::Storage(reason)) if reason.contains("injected") => {
                    self.rig.disk.controls.is_dead()
                }
                Err(other) => panic!("{other}"),
                Ok(()) => false,
            };
            if is_fatal {
                let how = self.pick([Stop::Kill, Stop::PowerLoss]);
                self.restart(how);
            }
        }
        self.restart(Stop::Kill);
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.usize(..N)]
    }

    fn state(&self) -> State {
        self.history.latest(self.rig.now_s())
    }

    fn step(&mut self) -> Result<(), Error> {
        let bucket = self.rig.bucket();
        match self.random.u32(..400) {
            0..171 => return self.write_batch(),
            171..175 => return self.toggle_collection(),
            175..190 => return self.write_atomic(),
            190..215 => self.check_read(),
            215..230 => self.check_client()?,
            230..278 => bucket.run_chore(Chore::Compact)?,
            278..290 => bucket.run_chore(Chore::WriteHints)?,
            290..307 => bucket.run_chore(Chore::Checkpoint)?,
            307..310 => bucket.run_chore(Chore::DiscardKeyIndex)?,
            310..335 => {
                bucket.run_chore(self.pick([
                    Chore::EjectAll,
                    Chore::Expire,
                    Chore::WarmUp,
                    Chore::Purge,
                ]))?;
            }
            335..350 => self.rig.wait(self.random.u32(1..5)),
            350..355 => {
                bucket.sync()?;
                self.history.synced();
            }
            355..365 => self.check_listing(),
            365..371 => self.check_counts_and_views()?,
            371..375 => self.rig.close_views(),
            375..378 => {
                let (field, hot) = (self.pick(["type", "kind"]), self.pick(["hot", "cold", "x"]));
                let hot_collection = collection(self.pick(COLLECTIONS));
                bucket.update_settings(|settings| {
                    settings.hot_collections = vec![hot_collection.clone()];
                    (settings.type_field, settings.hot_types) = (field.into(), vec![hot.into()]);
                })?;
            }
            378 => return self.flush(),
            379..391 => {
                let fault = self.pick([Fault::Error, Fault::Error, Fault::Death]);
                self.rig
                    .disk
                    .controls
                    .fail_after(self.random.usize(..24), fault);
            }
            _ => {
                let how = self.pick([Stop::Clean, Stop::Kill, Stop::PowerLoss, Stop::PowerLoss]);
                self.restart(how);
            }
        }
        Ok(())
    }

    fn moment(&self) -> Moment {
        let (now_s, lifetime) = (self.rig.now_s(), self.rig.options.attribute_lifetime);
        Moment {
            now_s,
            tombstone_end_s: now_s + lifetime.as_secs() as u32 + 1,
        }
    }

    fn collections(&self) -> Vec<CollectionId> {
        let manifest = self.rig.bucket().manifest();
        manifest.collections().map(|it| it.id).collect()
    }

    fn writes(&mut self) -> Writes {
        Writes {
            random: self.random.fork(),
            collections: self.collections(),
            delete_percent: self.delete_percent,
        }
    }

    /// Drops a collection, or makes it if it is absent.
    fn toggle_collection(&mut self) -> Result<(), Error> {
        let name = self.pick(COLLECTIONS);
        let changed = match self.rig.bucket().manifest().id_of(&collection(name)) {
            Ok(_) => self.rig.drop_collection(name),
            Err(_) => self.rig.create_collection(name).map(drop),
        };
        // After a failure, a restart may show the change or not.
        self.settled_collections = changed.is_ok().then(|| self.collections());
        self.history.keep_only(&self.collections());
        changed
    }

    fn write_batch(&mut self) -> Result<(), Error> {
        let mut state = self.state();
        let durability = if self.random.u8(..12) == 0 {
            Durability::Persist
        } else {
            Durability::Logged
        };
        let writes: Vec<_> = (0..self.pick([1, 1, 3, 12]))
            .map(|_| Write {
                durability,
                ..self.writes().next(&state)
            })
            .collect();
        let results = self
            .rig
            .runtime
            .block_on(self.rig.bucket().write_batch(writes.clone()));

        let (mut outcome, mut has_written, at) = (Ok(()), false, self.moment());
        for (write, result) in writes.iter().zip(results) {
            match result {
                // Nothing is written after that, so this can only be a touch that changes nothing.
                Ok(written) if matches!(outcome, Err(Error::SyncFailed(_))) => {
                    assert!(matches!(write.action, Action::Touch(_)));
                    let acknowledged = &self.history.acknowledged().0[&write.key];
                    assert_eq!(acknowledged.cas, Some(written.meta.cas));
                }
                Ok(written) => {
                    let old_cas = state.0.get(&write.key).and_then(|old| old.cas);
                    state.apply(write, Some(written.meta.cas), at).unwrap();
                    // A touch that changes nothing is no new version.
                    if old_cas != Some(written.meta.cas)
                        || !matches!(write.action, Action::Touch(_))
                    {
                        assert!(
                            written.meta.seqno > self.numbers.0
                                && written.meta.cas > self.numbers.1
                        );
                        self.numbers = (written.meta.seqno, written.meta.cas);
                    }
                    self.history.acknowledge(state.clone());
                    has_written = true;
                }
                Err(error @ Error::SyncFailed(_)) => {
                    if state.apply(write, None, at).is_ok() {
                        self.history.allow(state.clone());
                    }
                    outcome = Err(error);
                }
                Err(error @ Error::Storage(_)) => outcome = outcome.and(Err(error)),
                // A refusal may rest on a write whose outcome is unknown.
                Err(_) if matches!(outcome, Err(Error::SyncFailed(_))) => {}
                Err(refusal) => assert_eq!(
                    discriminant(&state.apply(write, None, at).unwrap_err()),
                    discriminant(&refusal)
                ),
            }
        }
        if has_written && durability == Durability::Persist {
            self.history.synced();
        }
        outcome
    }

    /// A crash must leave the state before it or the one after, and none between.
    fn write_atomic(&mut self) -> Result<(), Error> {
        let (mut state, at) = (self.state(), self.moment());
        let writes: Vec<_> = (0..3).map(|_| self.writes().next(&state)).collect();
        let is_touch = |write: &Write| matches!(write.action, Action::Touch(_));
        let writes: Vec<_> = writes.into_iter().filter(|it| !is_touch(it)).collect();
        let mut apply = |cas: &dyn Fn(usize) -> Option<Cas>| {
            (writes.iter().enumerate()).try_for_each(|(n, write)| state.apply(write, cas(n), at))
        };
        match self.rig.write_atomic(writes.clone()) {
            Ok(written) => {
                apply(&|n| Some(written[n].meta.cas)).unwrap();
                self.history.acknowledge(state);
                self.client.note_atomic(&written);
            }
            Err(error @ Error::SyncFailed(_)) => {
                if apply(&|_| None).is_ok() {
                    self.history.allow(state);
                }
                return Err(error);
            }
            Err(error @ Error::Storage(_)) => return Err(error),
            Err(refusal) => assert_eq!(
                discriminant(&apply(&|_| None).unwrap_err()),
                discriminant(&refusal)
            ),
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        let flushed = self.rig.bucket().flush();
        match flushed {
            Ok(()) => self.history = History::from(State::default()),
            Err(Error::SyncFailed(_)) => self.history.allow(State::default()),
            Err(_) => {}
        }
        flushed
    }

    fn restart(&mut self, how: Stop) {
        self.rig
            .stop(if how == Stop::Clean { how } else { Stop::Kill });
        let mut power_was_lost = how == Stop::PowerLoss;
        if power_was_lost {
            self.rig.lose_power(|| self.random.bool());
            // Forked, since the files' sizes depend on the indexer's timing.
            self.derived.tear(&self.rig, &mut self.random.fork());
            if self.random.u8(..4) == 0 {
                let derived = self.pick(["keys", "views"]);
                std::fs::remove_dir_all(self.rig.path(derived)).ok();
            }
        }
        // Recovery can crash too.
        if self.random.u8(..4) == 0 {
            self.rig
                .disk
                .controls
                .fail_after(self.random.usize(..10), Fault::Death);
            self.rig.start().ok();
            self.rig.stop(Stop::Kill);
            self.rig.lose_power(|| self.random.bool());
            power_was_lost = true;
        }
        self.rig.start().unwrap();

        let collections = self.collections();
        assert!((self.settled_collections.iter()).all(|settled| *settled == collections));
        self.history.keep_only(&collections);
        let found = self.read_everything();
        assert!(
            self.history
                .permits(&found, power_was_lost, self.rig.now_s()),
            "after {how:?}, a write is lost or undone"
        );
        let found = found.into_iter().map(|(key, found)| (key, found.into()));
        self.history = History::from(State(found.collect()));
        self.check_counts_and_views().unwrap();
    }

    fn read_everything(&self) -> BTreeMap<Key, Document> {
        let (bucket, collections) = (self.rig.bucket(), self.collections().into_iter());
        let keys = collections.flat_map(|id| every_name().map(move |name| id.key(name)));
        let records = keys.filter_map(|key| bucket.peek_record(key.borrowed()).unwrap());
        records.map(|it| (it.key.clone(), it.into())).collect()
    }

    fn check_read(&mut self) {
        let (key, state, bucket) = (self.writes().key(), self.state(), self.rig.bucket());
        let expected = state.0.get(&key).filter(|it| !it.is_tombstone);
        match (
            expected,
            self.rig
                .runtime
                .block_on(bucket.get(key.borrowed()))
                .unwrap(),
        ) {
            (Some(expected), Some(found)) => assert!(expected.matches(&found), "{key:?} is stale"),
            (expected, found) => assert_eq!(
                expected.is_some(),
                found.is_some(),
                "whether {key:?} exists"
            ),
        }
    }

    /// A client's pages are far apart, so that anything may happen between two of them.
    fn check_client(&mut self) -> Result<(), Error> {
        let bucket = self.rig.bucket();
        bucket.run_chore(Chore::Expire)?;
        if self
            .client
            .read(&bucket, [1, 2, 10, 40, 200][self.random.usize(..5)])
        {
            assert!(
                self.state().matches(&self.client.documents),
                "the client's copy differs"
            );
        }
        Ok(())
    }

    fn check_listing(&mut self) {
        let (after, limit) = (self.writes().key(), self.random.usize(..20));
        let prefix = after
            .collection
            .key_ref(self.pick(["", "a", "b1"]).as_bytes());
        let after = self.random.bool().then_some(after.name);
        let listed = self.rig.bucket().keys(prefix, after.as_deref(), limit);
        let is_wanted = |key: &&Key| {
            key.collection == prefix.collection
                && key.name.starts_with(prefix.name)
                && Some(&key.name) > after.as_ref()
        };
        let state = self.state();
        let expected = state.documents().map(|(key, _)| key).filter(is_wanted);
        let expected: Vec<_> = expected.take(limit).map(|key| key.name.clone()).collect();
        let listed: Vec<_> = listed.unwrap().into_iter().map(|(name, _)| name).collect();
        assert_eq!(listed, expected);
    }

    fn check_counts_and_views(&mut self) -> Result<(), Error> {
        let (bucket, state) = (self.rig.bucket(), self.state());
        bucket.run_chore(Chore::Expire)?;

        let reported = bucket.stats();
        assert_eq!(reported.items, state.documents().count() as u64);
        let manifest = bucket.manifest();
        for collection in manifest.collections() {
            let own = (state.documents()).filter(|(key, _)| key.collection == collection.id);
            assert_eq!(
                reported.collections[&collection.name].items,
                own.count() as u64
            );
        }
        assert!(
            reported.ram_used_bytes <= reported.ram_quota_bytes
                && reported.resident_items <= reported.items
        );
        let counted = reported
            .types
            .into_iter()
            .map(|(name, kind)| (name, kind.items))
            .filter(|(_, items)| *items > 0);
        assert_eq!(
            counted.collect::<BTreeMap<_, _>>(),
            state.count_by(&bucket.settings().type_field)
        );

        let mut fresh = Default::default();
        for (documents, cursor) in [&mut fresh, &mut self.feed_copy] {
            let changes = bucket.sole().unwrap().all_changes(cursor.as_ref());
            if changes.starts_over() {
                documents.clear();
            }
            *cursor = Some(changes.cursor().clone());
            for change in changes {
                let Change::Record(record) = change.unwrap() else {
                    panic!("a record is damaged");
                };
                documents.remove(&record.key);
                if record.version().is_retrievable() {
                    documents.insert(record.key.clone(), record.into());
                }
            }
            documents.retain(|key, _| manifest.collection(key.collection).is_some());
            assert!(state.matches(documents), "the feed differs");
        }

        let rows = state.view_rows();
        let count = if rows.is_empty() {
            json!([])
        } else {
            json!([{"key": null, "value": rows.len()}])
        };
        assert_eq!(self.rig.rows("reduce=false"), json!(rows));
        assert_eq!(self.rig.rows(""), count);
        Ok(())
    }
}
