//! GROUP BY.

use std::collections::BTreeMap;

use taproom_store::sharing::{pack, unpack};

use super::accumulator::{Accumulator, Partial};
use super::fragment::Records;
use super::state::{MORE, Next, each};
use crate::budget::{Budget, Held};
use crate::data::Flow;
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::syntax::Grouping;
use crate::value::key;

pub struct Groups<'a> {
    grouping: &'a Grouping,
    /// Each group's accumulators, by the [encoded](crate::value::key) values of GROUP BY.
    by_keys: BTreeMap<Vec<u8>, Vec<Accumulator>>,
    scratch: Vec<u8>,
    held: Held<'a>,
}

impl<'a> Groups<'a> {
    pub fn new(grouping: &'a Grouping, budget: &'a Budget) -> Self {
        let mut groups = Self {
            grouping,
            by_keys: BTreeMap::new(),
            scratch: Vec::new(),
            held: budget.claim("GROUP BY or an aggregate"),
        };
        // Without keys there is one group, even of no rows.
        if grouping.keys.is_empty() {
            groups.by_keys.insert(Vec::new(), groups.new_group());
        }
        groups
    }

    fn new_group(&self) -> Vec<Accumulator> {
        self.grouping
            .aggregates
            .iter()
            .map(|(_, it)| Accumulator::new(it))
            .collect()
    }

    /// Adds the one whose keys are in `scratch`, unless it is there.
    fn add_group(&mut self) -> Result<()> {
        if !self.by_keys.contains_key(&self.scratch) {
            let group = self.new_group();
            self.held
                .grow(4 * size_of::<Vec<u8>>() + self.scratch.len() + size_of_val(&group[..]))?;
            self.by_keys.insert(self.scratch.clone(), group);
        }
        Ok(())
    }

    /// Adds the row in the frame.
    pub fn push(&mut self, evaluator: &mut Evaluator<'_>) -> Result<()> {
        self.scratch.clear();
        for group_key in &self.grouping.keys {
            key::encode(&evaluator.value(&group_key.value)?, &mut self.scratch);
            evaluator.budget.check_size(self.scratch.len())?;
        }
        self.add_group()?;
        let group = self
            .by_keys
            .get_mut(&self.scratch)
            .expect("it was just added");
        for ((_, aggregate), accumulator) in self.grouping.aggregates.iter().zip(group) {
            if evaluator.holds(&aggregate.filter)? {
                accumulator.add(
                    aggregate,
                    &evaluator.value(&aggregate.argument)?,
                    &mut self.held,
                )?;
            }
        }
        Ok(())
    }

    /// Adds so many rows unseen. Every aggregate must only count them, and there must be no keys.
    pub fn push_count(&mut self, rows: u64) {
        for accumulator in self.by_keys.values_mut().flatten() {
            accumulator.count += rows as usize;
        }
    }

    /// Writes a share's groups as records, in order of their keys.
    pub fn send(self, records: &mut Records<'_>) -> Result<()> {
        for (keys, group) in self.by_keys {
            // The group exists even if no aggregate has anything to send.
            records.push(&keys, &[])?;
            for (place, accumulator) in group.into_iter().enumerate() {
                accumulator
                    .into_partials(|partial| records.push(&keys, &pack(&(place, partial))))?;
            }
        }
        Ok(())
    }

    /// Takes in one record that [`Self::send`] wrote.
    pub fn absorb(&mut self, keys: &[u8], record: &[u8]) -> Result<()> {
        keys.clone_into(&mut self.scratch);
        let Some(group) = self.by_keys.get_mut(keys).filter(|_| !record.is_empty()) else {
            return self.add_group();
        };
        let (place, partial) = unpack::<(usize, Partial)>(record)?;
        group[place].absorb(&self.grouping.aggregates[place].1, partial, &mut self.held)
    }

    /// Calls `next` for each group that HAVING keeps.
    pub fn finish(self, evaluator: &mut Evaluator<'_>, next: Next<'_>) -> Result<Flow> {
        let grouping = self.grouping;
        each(self.by_keys, |(keys, group)| {
            evaluator.budget.step()?;
            let mut keys = &keys[..];
            for group_key in &grouping.keys {
                evaluator.set(group_key.variable.slot, key::decode(&mut keys));
            }
            for ((slot, aggregate), accumulator) in grouping.aggregates.iter().zip(group) {
                evaluator.set(
                    *slot,
                    evaluator
                        .budget
                        .admit(accumulator.finish(aggregate.kind, evaluator.budget))?,
                );
            }
            evaluator.assign(&grouping.letting)?;
            if evaluator.holds(&grouping.having)? {
                next(evaluator)
            } else {
                Ok(MORE)
            }
        })
    }
}
