//! `order_by=value`: the best groups of a reduction, found in one pass over all of them.

use std::collections::BinaryHeap;
use std::sync::Arc;

use taproom_store::json;

use crate::definition::{Builtin, Reduce};
use crate::tree::RowSummary;
use crate::{Error, Result, collation};

/// The most groups, and bytes of them, that a ranking holds: those it sends, and those it skips.
const MAX_ROWS: usize = 100_000;
const MAX_BYTES: usize = 16 << 20;

/// What groups are ordered by.
#[derive(Debug, Clone)]
pub struct Order {
    /// The members that lead from a group's value to what is compared.
    path: Vec<String>,
    descending: bool,
}

impl Order {
    pub fn parse(text: &str, descending: bool, reduce: Option<&Reduce>) -> Result<Self> {
        let mut names = text.split('.').map(str::to_owned);
        let (first, path) = (names.next(), names.collect::<Vec<_>>());
        let expected = match reduce {
            Some(&Reduce::Builtin(builtin))
                if path.len() > 1
                    || (builtin.number(&RowSummary::EMPTY, path.first().map(|it| &**it)))
                        .is_none() =>
            {
                match builtin {
                    Builtin::Stats => {
                        "value.sum, value.count, value.min, value.max or value.sumsqr"
                    }
                    Builtin::Count | Builtin::Sum => "value",
                }
            }
            _ if first.as_deref() != Some("value") || path.iter().any(String::is_empty) => {
                "value, or a member of it such as value.sum"
            }
            _ => return Ok(Self { path, descending }),
        };
        Err(Error::BadQuery(format!(
            "on this view order_by must be {expected}, but is \"{text:.40}\""
        )))
    }
}

/// The best groups so far.
pub struct Ranking {
    order: Order,
    skip: usize,
    capacity: usize,
    /// The worst is on top.
    best: BinaryHeap<Ranked>,
    bytes: usize,
    offered: u64,
    /// The score of the group being offered. Its buffer is reused if the group is not kept.
    score: Vec<u8>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ranked {
    /// Lower is better.
    score: Vec<u8>,
    /// Equal scores keep the order of their keys.
    offered: u64,
    key: Vec<u8>,
    value: Arc<[u8]>,
}

impl Ranked {
    fn bytes(&self) -> usize {
        self.score.len() + self.key.len() + self.value.len()
    }
}

impl Ranking {
    pub fn new(order: Order, skip: u64, rows: u64) -> Self {
        Self {
            order,
            skip: skip as usize,
            capacity: skip.saturating_add(rows) as usize,
            best: BinaryHeap::new(),
            bytes: 0,
            offered: 0,
            score: Vec::new(),
        }
    }

    pub fn offer_builtin(
        &mut self,
        key: Vec<u8>,
        summary: &RowSummary,
        builtin: Builtin,
    ) -> Result<()> {
        let number = builtin.number(summary, self.order.path.first().map(|it| &**it));
        collation::encode_number(number.unwrap_or_default(), &mut self.score);
        self.offer(key, || {
            let mut value = Vec::new();
            builtin.write(summary, &mut value);
            value.into()
        })
    }

    /// A value that lacks the member counts as null.
    pub fn offer_custom(&mut self, key: Vec<u8>, value: Arc<[u8]>) -> Result<()> {
        let compared =
            (self.order.path.iter()).try_fold(&*value, |it, name| json::member(it, name));
        collation::encode(compared.unwrap_or(b"null"), &mut self.score);
        self.offer(key, || value)
    }

    fn offer(&mut self, key: Vec<u8>, value: impl FnOnce() -> Arc<[u8]>) -> Result<()> {
        // No sort key is a prefix of another, so this reverses their order.
        if self.order.descending {
            self.score.iter_mut().for_each(|byte| *byte = !*byte);
        }
        self.offered += 1;
        if self.best.len() >= self.capacity {
            if self
                .best
                .peek()
                .is_none_or(|worst| worst.score <= self.score)
            {
                self.score.clear();
                return Ok(());
            }
            self.bytes -= self.best.pop().map_or(0, |worst| worst.bytes());
        }
        let ranked = Ranked {
            score: std::mem::take(&mut self.score),
            offered: self.offered,
            key,
            value: value(),
        };
        self.bytes += ranked.bytes();
        self.best.push(ranked);
        if self.best.len() > MAX_ROWS || self.bytes > MAX_BYTES {
            return Err(Error::BadQuery(format!(
                "order_by ranks at most {MAX_ROWS} rows and {} MiB, skipped ones included; give a \
                 lower limit",
                MAX_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// Each key and value, best first.
    pub fn into_rows(self) -> impl Iterator<Item = (Vec<u8>, Arc<[u8]>)> {
        let sorted = self.best.into_sorted_vec().into_iter();
        sorted.skip(self.skip).map(|it| (it.key, it.value))
    }
}
