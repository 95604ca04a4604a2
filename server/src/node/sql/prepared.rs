//! Prepared statements. Forgetting one is safe, since SDKs then prepare it again.

use std::fmt::Write;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use taproom_sqlpp::{ErrorKind, Result, Statement};
use taproom_store::sharing::NodeId;

/// What the texts and names of all of them may take. A compiled statement takes some tens of times
/// the size of its text.
const MAX_TEXT_BYTES: usize = 2 << 20;
/// What each is charged on top of its text and its name.
const ENTRY_BYTES: usize = 64;

pub struct Compiled {
    pub text: String,
    pub context: String,
    pub statement: Statement,
}

/// Each user has names of their own, so that nobody runs a statement that another wrote.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    pub user: String,
    pub context: String,
    pub name: String,
    /// A node that was evicted has missed changes. It rejoins under a new id, and so forgets them.
    #[serde(skip)]
    pub node: Option<NodeId>,
}

pub struct Prepared(Mutex<Kept>);

struct Kept {
    statements: LruCache<Label, Arc<Compiled>>,
    bytes: usize,
}

fn cost(label: &Label, compiled: &Compiled) -> usize {
    ENTRY_BYTES + 2 * label.context.len() + label.name.len() + compiled.text.len()
}

/// The name of a statement that was given none.
pub fn name_for(text: &str) -> String {
    let hash = digest(&SHA256, text.as_bytes());
    hash.as_ref()[..16]
        .iter()
        .fold(String::new(), |mut name, byte| {
            _ = write!(name, "{byte:02x}");
            name
        })
}

impl Prepared {
    pub fn new() -> Self {
        Self(Mutex::new(Kept {
            statements: LruCache::unbounded(),
            bytes: 0,
        }))
    }

    pub fn get(&self, label: &Label) -> Option<Arc<Compiled>> {
        self.0.lock().statements.get(label).cloned()
    }

    pub fn insert(&self, label: &Label, compiled: &Arc<Compiled>, is_forced: bool) -> Result<()> {
        // Declared first, so that they are freed after the lock is released.
        let mut forgotten = Vec::new();
        let mut kept = self.0.lock();
        if !is_forced
            && kept
                .statements
                .peek(label)
                .is_some_and(|old| old.text != compiled.text)
        {
            return Err(ErrorKind::PreparedExists.because(format!(
                "Unable to add name: duplicate name: {:.300}; PREPARE FORCE replaces it",
                label.name
            )));
        }
        kept.bytes += cost(label, compiled);
        let mut old = kept.statements.push(label.clone(), Arc::clone(compiled));
        while let Some((label, compiled)) = old
            .take()
            .or_else(|| (kept.bytes > MAX_TEXT_BYTES).then(|| kept.statements.pop_lru())?)
        {
            kept.bytes -= cost(&label, &compiled);
            forgotten.push(compiled);
        }
        Ok(())
    }
}
