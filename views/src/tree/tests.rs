//! Seeded random edits, compared with a `BTreeMap`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use taproom_store::{Options, Settings, Store};

use super::*;
use crate::cache::Cache;
use crate::pace::Pace;
use crate::script::Cancel;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn measure(_key: &[u8], value: &[u8]) -> RowSummary {
    RowSummary::of_value(value.first().map(|&byte| byte.into()))
}

/// Mostly short keys, and a few longer than a node.
fn key(number: u32) -> Vec<u8> {
    let mut key = format!("{number:05}").into_bytes();
    key.resize(
        if number.is_multiple_of(997) {
            20_000
        } else {
            5 + number as usize % 300
        },
        b'.',
    );
    key
}

fn check(tree: &Tree, model: &Model, random: &mut Rng) {
    let entries: Vec<_> = model.iter().collect();
    let mut reader = tree.reader(Access::Blocking);
    assert_eq!(tree.len(), entries.len() as u64);
    for (rank, (key, value)) in (0..).zip(&entries) {
        assert_eq!(reader.entry(rank).unwrap(), (&key[..], &value[..]));
    }
    for _ in 0..20 {
        let probe = key(random.u32(..KEYS));
        let rank = entries.partition_point(|(key, _)| **key < probe);
        assert_eq!(reader.rank(&probe).unwrap(), rank as u64);
        assert_eq!(
            reader.get(&probe).unwrap(),
            model.get(&probe).map(Vec::as_slice)
        );

        let end = (rank + (1 << random.u32(..13))).min(entries.len());
        let mut expected = RowSummary::EMPTY;
        for (key, value) in &entries[rank..end] {
            expected.add(&measure(key, value));
        }
        assert_eq!(reader.summarise(rank as u64..end as u64).unwrap(), expected);

        let high = (rank..entries.len()).find(|&at| entries[at].1.first() == Some(&u8::MAX));
        let found = reader.find(rank as u64, &|summary| summary.max > 254.0);
        assert_eq!(found.unwrap(), high.map(|at| at as u64));
    }
}

fn count_nodes(tree: &Tree, top: &Child) -> u64 {
    let node = tree.file.load(top, Access::Sweeping).unwrap();
    let below = node.children.iter().map(|child| {
        assert_eq!(child.height + 1, top.height, "the tree is balanced");
        count_nodes(tree, child)
    });
    1 + below.sum::<u64>()
}

fn has_patches(top: &Child) -> bool {
    match &top.link {
        node::Link::Held { node, .. } => node.children.iter().any(has_patches),
        node::Link::Patched(_) => true,
        node::Link::Stored(_) => false,
    }
}

fn finish<T>(mut step: impl FnMut() -> Result<Option<T>, TreeError>) -> T {
    loop {
        if let Some(done) = step().unwrap() {
            return done;
        }
    }
}

const KEYS: u32 = 6000;

#[test]
fn a_tree_agrees_with_a_map_through_edits_spills_and_copies() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("data"), Options::default()).unwrap();
    let bucket = store.create_bucket(Settings::named("b")).unwrap();
    let cache = Arc::new(Cache::new(
        || bucket.reserve(),
        1000,
        2,
        crate::cache::FLOOR_BYTES,
    ));
    let new_file = || {
        let file = tempfile::tempfile_in(folder.path()).unwrap();
        Appender::new(NodeFile::new("index".into(), file, Arc::clone(&cache)), 0)
    };
    let pace = Pace::new(Cancel::default());
    let mut random = Rng::with_seed(7);
    let mut appender = new_file();
    let mut tree = Tree {
        file: Arc::clone(&appender.file),
        root: None,
        measure,
    };
    let (mut model, mut patched_rounds) = (Model::new(), 0);

    for round in 0..160 {
        let (old_tree, old_model) = (tree.clone(), model.clone());
        let (count, spill_every) = (
            // Every other round is light, since only those leave patches.
            1 << random.u32(..[14, 7][round % 2]),
            [20, 700, u32::MAX][random.usize(..3)],
        );
        let removals = [0.0, 0.3, 0.98, 1.0][random.usize(..4)];
        let stride = [1, 1, 7, 101][random.usize(..4)];
        let (start, mut edits) = (random.u32(..KEYS), Sorter::default());
        for step in 0..count.min(KEYS) {
            let key = key((start + step * stride) % KEYS);
            if random.bool() {
                edits.push(&key, None);
            }
            if random.f64() < removals {
                edits.push(&key, None);
                model.remove(&key);
            } else {
                let value = vec![random.u8(..); random.usize(..40)];
                edits.push(&key, Some(&value));
                model.insert(key, value);
            }
            if step % spill_every == spill_every - 1 {
                edits.spill(folder.path(), &pace).unwrap();
            }
        }
        let allowance = &mut Allowance {
            bytes: [0, 30_000, usize::MAX][random.usize(..3)],
            uses_patches: random.u8(..4) > 0,
        };
        // With no time slice, each step pauses as soon as it may.
        let slice = [Duration::ZERO, Duration::from_hours(1)][random.usize(..2)];
        let pace = Pace::with_time_slice(Cancel::default(), slice);
        let mut edits = finish(|| edits.sort(&pace));
        while !edits.is_empty() {
            tree = tree
                .apply(&mut edits, &mut appender, allowance, &pace)
                .unwrap();
        }
        if round % 3 == 0 {
            tree = appender.store_tree(&tree, &mut { usize::MAX }).unwrap();
            appender.flush().unwrap();
            assert_eq!(tree.held_bytes(), 0);
        } else if round % 5 == 4 {
            tree = appender.store_tree(&tree, &mut 20_000).unwrap();
            appender.flush().unwrap();
        } else if round % 17 == 16 {
            appender = new_file();
            let mut copy = TreeCopy::default();
            tree = finish(|| copy.step(&tree, &mut appender, &pace));
            assert_eq!(tree.stored_bytes(), appender.end(), "a copy has no garbage");
        }

        patched_rounds += u32::from(tree.root.as_ref().is_some_and(has_patches));
        check(&tree, &model, &mut random);
        check(&old_tree, &old_model, &mut random);
        let bytes: usize = model
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum();
        let nodes = tree
            .root
            .as_ref()
            .map_or(0, |root| count_nodes(&tree, root));
        assert!(
            nodes <= 8 + bytes as u64 / 800,
            "{nodes} nodes hold {bytes} bytes"
        );
    }
    assert!(patched_rounds >= 10, "{patched_rounds} rounds left patches");
}

#[test]
fn keys_that_tie_for_long_or_end_in_zeros_are_sorted() {
    let (folder, pace) = (tempfile::tempdir().unwrap(), Pace::new(Cancel::default()));
    let (mut random, mut sorter) = (Rng::with_seed(1), Sorter::default());
    let mut model = std::collections::BTreeSet::new();
    for step in 0..3000 {
        let mut key = vec![0; [0, 15, 16, 40, 255, 300, 40_000][random.usize(..7)]];
        key.extend((0..random.usize(..5)).map(|_| random.u8(..3)));
        sorter.push(&key, None);
        model.insert(key);
        if step % 1000 == 500 {
            sorter.spill(folder.path(), &pace).unwrap();
        }
    }

    let mut edits = finish(|| sorter.sort(&pace));

    for key in model {
        assert!(edits.peek_below(None).unwrap().key == key);
        edits.advance().unwrap();
    }
    assert!(edits.is_empty());
}
