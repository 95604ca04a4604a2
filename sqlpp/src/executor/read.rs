//! Reading a keyspace's documents in the way that the planner chose.

use std::cell::Cell;

use bytes::Bytes;
use foldhash::HashSet;
use taproom_store::{Document, Meta};

use super::entries::each_entry;
use super::state::{ENOUGH, MORE, OpenKeyspace, each};
use crate::data::{Flow, Partitions, Reads};
use crate::error::Result;
use crate::evaluator::{Binding, Evaluator, Origin};
use crate::planner::{IndexScan, Sieve, TermPlan};
use crate::restriction::Span;
use crate::syntax::Slot;
use crate::value::{Member, Text, Value, key};

/// How many ids are listed at first, and at most. Most listings are for one small page.
const FIRST_IDS: usize = 32;
const MAX_IDS: usize = 2048;
/// How many of an index's documents are prefetched together.
const PREFETCHED: usize = 16;
/// A scan is worth an index if it reads this many documents, and keeps under half.
const LARGE_SCAN: u64 = 1000;

/// Takes a document, which is in the frame, and says whether it was of use. It is told which
/// conjuncts are known to be true of it.
pub type Found<'a> = &'a mut dyn FnMut(&mut Evaluator<'_>, &[bool]) -> Result<(bool, Flow)>;

/// Reads documents of this node's partitions into one slot.
pub struct Reader<'r> {
    pub keyspace: &'r OpenKeyspace<'r>,
    pub partitions: &'r dyn Partitions,
    pub slot: Slot,
    pub found: Found<'r>,
}

impl OpenKeyspace<'_> {
    pub fn binding(&self, id: Text, meta: Meta, body: &Bytes) -> Binding {
        Binding::document(
            Origin {
                id,
                keyspace: self.path.clone(),
                meta,
            },
            body,
        )
    }

    pub fn fetch(&self, id: Text, evaluator: &Evaluator<'_>) -> Result<Option<Binding>> {
        let document = match self.reads {
            Reads::Here(partitions) => partitions.get(&id)?,
            Reads::Elsewhere(nodes) => nodes.get_many(std::slice::from_ref(&id))?.pop().flatten(),
        };
        self.admit(id, document, evaluator)
    }

    /// Binds what a read by id has found.
    pub fn admit(
        &self,
        id: Text,
        document: Option<Document>,
        evaluator: &Evaluator<'_>,
    ) -> Result<Option<Binding>> {
        evaluator.budget.step()?;
        let Some(document) = document else {
            return Ok(None);
        };
        evaluator.budget.check_size(document.body.len())?;
        Ok(Some(self.binding(id, document.meta, &document.body)))
    }
}

/// An object that has each value at its path.
fn assemble(parts: &[(&[&Text], &Value)]) -> Value {
    let members = parts.iter().filter_map(|&(path, value)| -> Option<Member> {
        let (name, rest) = path.split_first()?;
        if rest.is_empty() {
            return Some(((*name).clone(), value.clone()));
        }
        let inside = parts.iter().filter(|(path, _)| path[0] == *name);
        let inside: Vec<_> = inside.map(|&(path, value)| (&path[1..], value)).collect();
        Some(((*name).clone(), assemble(&inside)))
    });
    Value::object(members.collect())
}

/// An id that is less than all those in `span`, and not by much.
fn id_before(span: &Span) -> Vec<u8> {
    let mut id = key::text_bytes(&span.low);
    if let Some(last @ 1..) = id.pop() {
        id.extend([last - 1, u8::MAX]);
    }
    id
}

impl Reader<'_> {
    /// An id that is not UTF-8 is that of no document that SQL++ sees.
    fn by_raw_id(&mut self, evaluator: &mut Evaluator<'_>, id: &[u8]) -> Result<Flow> {
        str::from_utf8(id).map_or(Ok(MORE), |id| self.by_id(evaluator, id.into()))
    }

    pub fn by_id(&mut self, evaluator: &mut Evaluator<'_>, id: Text) -> Result<Flow> {
        let Some(document) = self.keyspace.fetch(id, evaluator)? else {
            return Ok(MORE);
        };
        evaluator.frame[self.slot] = document;
        Ok((self.found)(evaluator, &[])?.1)
    }

    /// Leaves `ids` empty.
    fn by_ids(&mut self, evaluator: &mut Evaluator<'_>, ids: &mut Vec<Text>) -> Result<Flow> {
        if ids.len() > 1 {
            self.partitions.prefetch(ids);
        }
        each(ids.drain(..), |id| self.by_id(evaluator, id))
    }

    pub fn scan(
        &mut self,
        evaluator: &mut Evaluator<'_>,
        sieves: &[Sieve],
        plan: &TermPlan,
    ) -> Result<Flow> {
        let (budget, is_late) = (evaluator.budget, Cell::new(false));
        let (mut read, mut kept, mut scratch) = (0_u64, 0, Vec::new());
        // A run that must stop lets documents through, since only their visitor can fail.
        let sift = &mut |body: &[u8]| {
            read += 1;
            is_late.set(is_late.get() || budget.step().is_err());
            is_late.get() || (sieves.iter()).all(|sieve| sieve.lets_through(body, &mut scratch))
        };
        let flow = self.partitions.scan(sift, &mut |id, meta, body| {
            if is_late.get() {
                budget.check_time()?;
            }
            let Ok(id) = str::from_utf8(id) else {
                return Ok(MORE);
            };
            evaluator.frame[self.slot] = self.keyspace.binding(id.into(), *meta, body);
            let (is_kept, flow) = (self.found)(evaluator, &[])?;
            kept += u64::from(is_kept);
            Ok(flow)
        })?;
        if read >= LARGE_SCAN
            && kept < read / 2
            && let Some(keys) = plan.advice(&self.partitions.indexes())
        {
            self.partitions.note_full_scan(read, &keys);
        }
        Ok(flow)
    }

    pub fn ids_in(&mut self, evaluator: &mut Evaluator<'_>, span: &Span) -> Result<Flow> {
        if span.is_point {
            return self.by_raw_id(evaluator, &key::text_bytes(&span.low));
        }
        let (mut after, mut limit, mut id_key) =
            (Bytes::from(id_before(span)), FIRST_IDS, Vec::new());
        loop {
            let ids = self.partitions.ids_after(&after, limit)?;
            for id in ids.iter().filter_map(|id| str::from_utf8(id).ok()) {
                id_key.clear();
                key::encode_text(id, &mut id_key);
                if id_key >= span.high {
                    return Ok(MORE);
                }
                if id_key >= span.low && self.by_id(evaluator, id.into())?.is_break() {
                    return Ok(ENOUGH);
                }
            }
            let Some(last) = ids.last() else {
                return Ok(MORE);
            };
            evaluator.budget.check_time()?;
            (after, limit) = (last.clone(), MAX_IDS.min(limit * 4));
        }
    }

    pub fn index(&mut self, evaluator: &mut Evaluator<'_>, scan: &IndexScan<'_>) -> Result<Flow> {
        let mut values = Vec::new();
        let (mut seen, mut held) = (
            HashSet::default(),
            evaluator.budget.claim("reading an array index"),
        );
        let paths = scan
            .cover
            .iter()
            .flatten()
            .map(|&place| (place, scan.definition.keys[place].subject.path()));
        let paths: Vec<_> = paths
            .filter_map(|(place, path)| Some((place, path?)))
            .collect();
        let (budget, mut waiting) = (evaluator.budget, Vec::new());
        // A merged scan's reader looks at the entry last read, which must be its document's.
        let together = match scan.merged {
            None => PREFETCHED.min(scan.rows_wanted),
            Some(_) => 1,
        };
        let visit = |entry: &[u8], id: &str| {
            if scan.may_repeat {
                if !seen.insert(id.to_owned()) {
                    return Ok(MORE);
                }
                held.grow(2 * size_of::<String>() + id.len())?;
            }
            if scan.cover.is_none() {
                waiting.push(Text::from(id));
                if waiting.len() < together {
                    return Ok(MORE);
                }
                return self.by_ids(evaluator, &mut waiting);
            }
            if !paths.is_empty() {
                scan.definition.decode(entry, &mut values);
            }
            // An entry does not keep the spelling of an array or an object.
            if paths.iter().any(|(place, _)| values[*place].is_container()) {
                return self.by_id(evaluator, id.into());
            }
            let parts: Vec<_> = paths
                .iter()
                .map(|(place, path)| (&path[..], &values[*place]))
                .collect();
            let origin = Origin {
                id: id.into(),
                keyspace: self.keyspace.path.clone(),
                meta: Meta::default(),
            };
            evaluator.frame[self.slot] = Binding {
                value: assemble(&parts),
                origin: Some(origin),
            };
            Ok((self.found)(evaluator, &scan.settled)?.1)
        };
        if each_entry(scan, budget, visit)?.is_break()
            || self.by_ids(evaluator, &mut waiting)?.is_break()
        {
            return Ok(ENOUGH);
        }
        each(&scan.stretches, |stretch| {
            each(0..stretch.entries.unindexed(), |rank| {
                self.by_raw_id(evaluator, &stretch.entries.unindexed_id(rank)?)
            })
        })
    }
}
