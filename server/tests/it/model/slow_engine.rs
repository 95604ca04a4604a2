//! An engine that keeps its records in memory, and finishes each commit a little later, on a thread
//! of its own, as one across a network would. It shows that a partition needs only the trait.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use taproom_store::engine::{
    Commit, Context, Deletions, Engine, EngineFactory, Filter, KeyRange, Marks, Opened, Pages,
    Records, Room, Snapshot,
};
use taproom_store::{Change, Error, Key, KeyRef, Record, Result, Seqno};

use super::disk::Controls;

/// Every engine that it opens has the same records, so it serves one bucket.
pub struct SlowEngines {
    controls: Arc<Controls>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Records that a crash keeps or loses together.
    groups: Vec<Vec<Record>>,
    current: BTreeMap<Key, Record>,
    marks: Marks,
    cleared_at: Seqno,
    memo: Option<Vec<u8>>,
    failure: Option<Error>,
}

impl State {
    fn show(&mut self, records: &[Record]) {
        for record in records {
            self.current.remove(&record.key);
            if record.version().is_retrievable() {
                self.current.insert(record.key.clone(), record.clone());
            }
        }
    }
}

impl SlowEngines {
    pub fn new(controls: Arc<Controls>) -> Arc<Self> {
        let state = Arc::default();
        Arc::new(Self { controls, state })
    }

    pub fn lose_power(&self, mut survives: impl FnMut() -> bool) {
        let State { groups, marks, .. } = &mut *self.state.lock();
        let is_kept = |group: &&Vec<Record>| group[0].meta.seqno <= marks.durable || survives();
        groups.truncate(groups.iter().take_while(is_kept).count());
    }
}

impl EngineFactory for SlowEngines {
    fn create(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    fn open(&self, _: Context<'_>) -> Result<Opened> {
        let mut state = self.state.lock();
        let records = state.groups.concat();
        state.current.clear();
        state.show(&records);
        let last = records.last().map(|last| last.meta).unwrap_or_default();
        let committed = last.seqno.max(state.cleared_at);
        state.marks = Marks {
            committed,
            durable: committed,
        };
        state.failure = None;

        let (queue, commits) = mpsc::channel::<Box<dyn Commit>>();
        let (controls, shared) = (self.controls.clone(), self.state.clone());
        std::thread::spawn(move || {
            for commit in commits {
                std::thread::sleep(Duration::from_micros(fastrand::u64(..1000)));
                let outcome = store(&controls, &shared, &*commit);
                commit.finish(outcome);
            }
        });
        Ok(Opened {
            engine: Box::new(SlowEngine {
                controls: self.controls.clone(),
                state: self.state.clone(),
                queue,
            }),
            memo: state.memo.take(),
            has_recounted: false,
            last_cas: last.cas,
        })
    }
}

fn attempt(controls: &Controls) -> Result<()> {
    (controls.attempt()).map_err(|error| Error::Storage(error.to_string()))
}

fn store(controls: &Controls, state: &Mutex<State>, commit: &dyn Commit) -> Result<()> {
    drop(controls.writes.read());
    let mut locked = state.lock();
    let records: Vec<_> = (commit.updates().iter().map(|it| it.record.clone())).collect();
    if !records.is_empty() {
        locked.failure.clone().map_or(Ok(()), Err)?;
    }
    if commit.follows() != locked.marks.committed {
        let earlier = Error::Storage("an earlier commit met an injected fault".into());
        return Err(locked.failure.clone().unwrap_or(earlier));
    }
    let Some(last) = records.last().map(|last| last.meta.seqno) else {
        return Ok(());
    };
    attempt(controls)?;
    locked.show(&records);
    commit.publish();
    let groups = records.split_inclusive(|record| !record.meta.joins_next);
    locked.groups.extend(groups.map(<[Record]>::to_vec));
    locked.marks.committed = last;
    Ok(())
}

struct SlowEngine {
    controls: Arc<Controls>,
    state: Arc<Mutex<State>>,
    queue: mpsc::Sender<Box<dyn Commit>>,
}

impl Engine for SlowEngine {
    fn get(&self, key: KeyRef<'_>) -> Result<Option<Record>> {
        Ok(self.state.lock().current.get(&key.to_key()).cloned())
    }

    fn scan(&self, range: &KeyRange<'_>) -> Result<Vec<Key>> {
        let state = self.state.lock();
        let records = state.current.values();
        let wanted = records.filter(|it| range.contains(it.key.borrowed(), it.meta.expiry));
        Ok(wanted.take(range.limit).map(|it| it.key.clone()).collect())
    }

    fn freeze(&self, keys: Vec<Key>, _: bool) -> Records {
        let state = self.state.lock();
        let found = keys
            .iter()
            .filter_map(|key| state.current.get(key).cloned());
        Box::new(found.map(Ok).collect::<Vec<_>>().into_iter())
    }

    fn expired(&self, now_s: u32) -> Pages {
        let state = self.state.lock();
        let due = (state.current.values()).filter(|it| (1..=now_s).contains(&it.meta.expiry));
        Box::new(std::iter::once(Ok(due.map(|it| it.key.clone()).collect())))
    }

    fn changes(&self, after: Seqno, filter: Filter, deletions: Deletions) -> Snapshot {
        let state = self.state.lock();
        let is_current = |it: &Record| state.current.get(&it.key).is_some_and(|now| now == it);
        let is_deletion =
            |it: &Record| deletions == Deletions::Included && !it.version().is_retrievable();
        let later = (state.groups.iter().flatten()).filter(|it| it.meta.seqno > after);
        let wanted = (later.clone()).filter(|it| {
            (is_current(it) || is_deletion(it)) && filter.admits(it.key.borrowed(), &it.version())
        });
        let records: Vec<_> = wanted.map(|it| Ok(Change::Record(it.clone()))).collect();
        Snapshot {
            position: state.marks.committed,
            purged_through: state.cleared_at,
            largest_body_bytes: later.clone().map(|it| it.body.len()).max().unwrap_or(0),
            documents: later.filter(|it| is_current(it)).count() as u64,
            records: Box::new(records.into_iter()),
        }
    }

    fn room(&self) -> Room {
        // Now and then, as if it were behind.
        if fastrand::u8(..20) == 0 {
            return Room::NotYet("it is slow");
        }
        (self.state.lock().failure.clone()).map_or(Room::Any, Room::OnlyDeletes)
    }

    fn commit(&self, commit: Box<dyn Commit>) {
        self.queue.send(commit).unwrap();
    }

    fn clear(&self, seqno: Seqno, publish: &dyn Fn()) -> Result<()> {
        attempt(&self.controls)?;
        let mut state = self.state.lock();
        *state = State {
            marks: Marks {
                committed: seqno,
                durable: seqno,
            },
            cleared_at: seqno,
            failure: state.failure.take(),
            ..State::default()
        };
        publish();
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        let State { marks, failure, .. } = &mut *self.state.lock();
        if marks.durable < marks.committed {
            if let Err(error) = attempt(&self.controls) {
                failure.get_or_insert(Error::SyncFailed(error.to_string()));
            }
            failure.clone().map_or(Ok(()), Err)?;
            marks.durable = marks.committed;
        }
        Ok(())
    }

    fn marks(&self) -> Marks {
        self.state.lock().marks
    }

    fn close(&self, memo: Option<Vec<u8>>) -> Result<()> {
        self.sync()?;
        attempt(&self.controls)?;
        self.state.lock().memo = memo;
        Ok(())
    }
}
