//! What is wrong with a bucket's background work.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::privacy::for_log;

/// A failure that has not healed yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The work that is failing.
    pub task: String,
    /// Its latest error.
    pub error: String,
    /// What an operator can do about it.
    pub remedy: String,
}

/// The current problems of a bucket, or of the server. Clones share them. Nothing here waits.
#[derive(Clone)]
pub struct Health {
    shared: Arc<Shared>,
    /// Added to each task's name to say which part it belongs to, as in " (partition 3)".
    suffix: Arc<str>,
}

struct Shared {
    owner: String,
    problems: Mutex<BTreeMap<String, Problem>>,
    failures: AtomicU64,
}

impl Health {
    /// No problems yet. `owner` begins each line that is logged, as in "bucket beers".
    pub fn new(owner: impl Into<String>) -> Self {
        let shared = Arc::new(Shared {
            owner: owner.into(),
            problems: Mutex::default(),
            failures: 0.into(),
        });
        let suffix = "".into();
        Self { shared, suffix }
    }

    /// The same list, for one of several parts that have the same tasks.
    #[must_use]
    pub fn of_part(&self, name: &str) -> Self {
        Self {
            shared: self.shared.clone(),
            suffix: format!(" ({name})").into(),
        }
    }

    /// Takes this part's problems off the list.
    pub fn resolve_all(&self) {
        (self.shared.problems.lock()).retain(|task, _| !task.ends_with(&*self.suffix));
    }

    /// Lists a problem in place of this task's last one, and logs it unless it is the same.
    pub fn report(&self, task: &str, error: impl Display, remedy: &str) {
        let task = format!("{task}{}", self.suffix);
        let problem = Problem {
            task: task.clone(),
            error: error.to_string(),
            remedy: remedy.to_owned(),
        };
        self.shared.failures.fetch_add(1, Relaxed);
        let previous = (self.shared.problems.lock()).insert(task.clone(), problem.clone());
        if previous.as_ref() != Some(&problem) {
            let error = for_log(error);
            log::error!("{}: {task} failed: {error}. {remedy}", self.shared.owner);
        }
    }

    /// Takes this task's problem off the list.
    pub fn resolve(&self, task: &str) {
        let mut problems = self.shared.problems.lock();
        if !problems.is_empty() {
            problems.remove(&format!("{task}{}", self.suffix));
        }
    }

    /// What is failing now, by task.
    pub fn problems(&self) -> Vec<Problem> {
        self.shared.problems.lock().values().cloned().collect()
    }

    /// How many failures there have been, healed or not.
    pub fn failures(&self) -> u64 {
        self.shared.failures.load(Relaxed)
    }
}
