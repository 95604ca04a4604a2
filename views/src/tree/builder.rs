//! Making a new version of a tree in one pass from left to right.
//!
//! The builder keeps one unfinished node for each level. Entries go into the lowest; a level that
//! overflows hands a finished node to the one above. A subtree that no edit touches is adopted
//! whole, unless that would leave a nearly empty node to its left: then it is opened and its
//! contents join that node, which is how the tree shrinks after deletions.
//!
//! Memory is bounded whatever the number of edits: past an allowance, finished nodes go straight
//! to the file.

use std::sync::Arc;

use super::sorter::Edits;
use super::{Access, Appender, Child, Node, Sorter, Tree, TreeError};
use crate::pace::Pace;

const LEAF_BYTES: usize = 4 << 10;
const INNER_BYTES: usize = 8 << 10;

impl Tree {
    /// This tree after `edits`. New nodes are held in memory until they have used up `allowance`
    /// bytes, and appended after that.
    pub fn apply(
        &self,
        edits: Sorter,
        appender: &mut Appender,
        allowance: &mut usize,
        pace: &Pace,
    ) -> Result<Self, TreeError> {
        if edits.is_empty() {
            return Ok(self.clone());
        }
        let mut edits = edits.sorted(pace)?;
        let mut builder = Builder::new(self, appender, allowance, pace);
        match &self.root {
            Some(root) => builder.rewrite(root, &mut edits, None)?,
            None => builder.merge(&Node::default(), &mut edits, None)?,
        }
        builder.finish()
    }

    /// The same entries, packed into `appender`'s file.
    pub fn copy(&self, appender: &mut Appender, pace: &Pace) -> Result<Self, TreeError> {
        let mut allowance = 0;
        let mut builder = Builder::new(self, appender, &mut allowance, pace);
        let mut reader = self.reader(Access::Sweeping);
        for rank in 0..self.len() {
            let (key, value) = reader.entry(rank)?;
            builder.push(key, value)?;
        }
        builder.finish()
    }
}

struct Builder<'a> {
    old: &'a Tree,
    appender: &'a mut Appender,
    allowance: &'a mut usize,
    pace: &'a Pace,
    /// The unfinished node of each height.
    levels: Vec<Node>,
}

/// The size that nodes of a level aim at, and the fewest entries they may have. Inner nodes need
/// two, or long keys would make the tree as tall as it is wide.
fn shape(level: usize) -> (usize, usize) {
    if level == 0 {
        (LEAF_BYTES, 1)
    } else {
        (INNER_BYTES, 2)
    }
}

impl<'a> Builder<'a> {
    fn new(
        old: &'a Tree,
        appender: &'a mut Appender,
        allowance: &'a mut usize,
        pace: &'a Pace,
    ) -> Self {
        Self {
            old,
            appender,
            allowance,
            pace,
            levels: vec![Node::default()],
        }
    }

    /// Adds the contents of `top` with the edits whose keys are less than `bound`.
    fn rewrite(
        &mut self,
        top: &Child,
        edits: &mut Edits,
        bound: Option<&[u8]>,
    ) -> Result<(), TreeError> {
        let node = self.old.file.load(top, Access::Sweeping)?;
        if node.is_leaf() {
            return self.merge(&node, edits, bound);
        }
        for (index, child) in node.children.iter().enumerate() {
            let next = index + 1;
            let bound = (next < node.len()).then(|| node.key(next)).or(bound);
            if edits.peek_below(bound).is_none() && self.close_up_to(child.height.into())? {
                self.push_child(node.key(index), child.clone())?;
            } else {
                self.rewrite(child, edits, bound)?;
            }
        }
        Ok(())
    }

    fn merge(
        &mut self,
        leaf: &Node,
        edits: &mut Edits,
        bound: Option<&[u8]>,
    ) -> Result<(), TreeError> {
        let mut kept = (0..leaf.len()).peekable();
        while let Some(edit) = edits.peek_below(bound) {
            while let Some(index) = kept.next_if(|&index| leaf.key(index) < edit.key) {
                self.push(leaf.key(index), leaf.value(index))?;
            }
            kept.next_if(|&index| leaf.key(index) == edit.key);
            if let Some(value) = edit.value {
                self.push(edit.key, value)?;
            }
            edits.advance()?;
        }
        kept.try_for_each(|index| self.push(leaf.key(index), leaf.value(index)))
    }

    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), TreeError> {
        self.levels[0].push(key, value);
        self.split_if_full(0)
    }

    fn push_child(&mut self, first_key: &[u8], child: Child) -> Result<(), TreeError> {
        let level = usize::from(child.height) + 1;
        if self.levels.len() <= level {
            self.levels.resize_with(level + 1, Node::default);
        }
        self.levels[level].push_child(first_key, child);
        self.split_if_full(level)
    }

    /// Waits for half a node more than it takes, so that what remains is never too small.
    fn split_if_full(&mut self, level: usize) -> Result<(), TreeError> {
        let (target_bytes, fewest) = shape(level);
        let node = &self.levels[level];
        if node.bytes_in(node.len()) < target_bytes * 3 / 2 || node.len() < 2 * fewest {
            return Ok(());
        }
        let most = node.len() - fewest;
        let count = (fewest..most).find(|&count| node.bytes_in(count) >= target_bytes);
        self.close(level, count.unwrap_or(most))
    }

    /// Finishes the nodes up to `height`, so that a subtree that tall can follow them. Gives
    /// false if one of them is too small to stand alone.
    fn close_up_to(&mut self, height: usize) -> Result<bool, TreeError> {
        for level in 0..=height {
            let (target_bytes, fewest) = shape(level);
            let len = self.levels.get(level).map_or(0, Node::len);
            if len == 0 {
                continue;
            }
            if len < fewest || self.levels[level].bytes_in(len) < target_bytes / 4 {
                return Ok(false);
            }
            self.close(level, len)?;
        }
        Ok(true)
    }

    /// Makes a finished node of the first `count` entries of a level.
    fn close(&mut self, level: usize, count: usize) -> Result<(), TreeError> {
        self.pace.step()?;
        let node = self.levels[level].take_front(count);
        let (first_key, bytes) = (node.key(0).to_vec(), node.ram_bytes());
        let mut child = Child::hold(node, self.old.measure);
        *self.allowance = self.allowance.saturating_sub(bytes);
        if *self.allowance == 0 {
            child = self.appender.store(&child)?;
        }
        self.push_child(&first_key, child)
    }

    fn finish(mut self) -> Result<Tree, TreeError> {
        let mut root = None;
        while let Some(level) = self.levels.iter().position(|node| node.len() > 0) {
            let is_top = self.levels[level + 1..].iter().all(|node| node.len() == 0);
            if is_top && self.levels[level].children.len() == 1 {
                root = self.levels[level].children.pop();
                break;
            }
            self.close(level, self.levels[level].len())?;
        }
        self.appender.flush()?;
        Ok(Tree {
            file: Arc::clone(&self.appender.file),
            root,
            measure: self.old.measure,
        })
    }
}
