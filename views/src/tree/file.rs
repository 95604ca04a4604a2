//! The append-only file that holds stored nodes, read through the bucket's node cache.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use taproom_store::WriteBuffer;

use super::node::Link;
use super::{Child, Extent, Measure, Node, NodeId, Tree, TreeError};
use crate::cache::Cache;

/// About the most that is stored without a pause, which is a few milliseconds' work.
pub const STORED_AT_ONCE_BYTES: usize = 4 << 20;

/// The largest node that is copied and checked without leaving the calling thread.
const INSTANT_READ_BYTES: u32 = 32 << 10;

/// Recently used nodes of all the files of one bucket.
pub type NodeCache = Cache<NodeId, Arc<Node>>;

/// How a reader may get at nodes that are not in the cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Only if the operating system has them in memory; otherwise [`TreeError::WouldBlock`].
    Instant,
    /// From the disk.
    Blocking,
    /// From the disk, and without caching leaves, so that a long scan evicts nothing.
    Sweeping,
}

/// An open index file. Snapshots keep it readable after compaction has unlinked it.
pub struct NodeFile {
    pub path: PathBuf,
    pub file: File,
    id: u64,
    is_damaged: AtomicBool,
    cache: Arc<NodeCache>,
}

impl NodeFile {
    pub fn new(path: PathBuf, file: File, cache: Arc<NodeCache>) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = IDS.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            path,
            file,
            id,
            is_damaged: AtomicBool::new(false),
            cache,
        })
    }

    /// Names the node that `child` points to.
    pub fn node_id(&self, child: &Child) -> NodeId {
        match &child.link {
            &Link::Held { serial, .. } => NodeId::Held { serial },
            Link::Patched(leaf) => NodeId::Held {
                serial: leaf.serial,
            },
            Link::Stored(extent) => NodeId::Stored {
                file: self.id,
                offset: extent.offset,
            },
        }
    }

    /// The node that `child` points to.
    pub fn load(&self, child: &Child, access: Access) -> Result<Arc<Node>, TreeError> {
        let (extent, patch) = match &child.link {
            Link::Held { node, .. } => return Ok(Arc::clone(node)),
            Link::Patched(leaf) => (leaf.base, Some(&leaf.patch)),
            Link::Stored(extent) => (*extent, None),
        };
        let id = self.node_id(child);
        if let Some(node) = self.cache.get(&id) {
            return Ok(node);
        }
        let node = self.read_node(extent, child.height, access)?;
        let node = Arc::new(match patch {
            Some(patch) => node.with(patch),
            None => node,
        });
        if access != Access::Sweeping || !node.is_leaf() {
            self.cache.insert(id, Arc::clone(&node), node.ram_bytes());
        }
        Ok(node)
    }

    pub(super) fn read_node(
        &self,
        extent: Extent,
        height: u8,
        access: Access,
    ) -> Result<Node, TreeError> {
        let node = Node::decode(&self.read(extent, access)?, height);
        node.ok_or_else(|| self.damaged(extent, "not a node"))
    }

    /// The bytes of `extent`, checked.
    pub fn read(&self, extent: Extent, access: Access) -> Result<Vec<u8>, TreeError> {
        let instant = access == Access::Instant;
        if instant && extent.len > INSTANT_READ_BYTES {
            return Err(TreeError::WouldBlock);
        }
        let mut bytes = vec![0; extent.len as usize];
        if instant {
            if !read_if_in_memory(&self.file, &mut bytes, extent.offset) {
                return Err(TreeError::WouldBlock);
            }
        } else if let Err(error) = self.file.read_exact_at(&mut bytes, extent.offset) {
            return Err(self.damaged(extent, error));
        }
        if crc32fast::hash(&bytes) != extent.checksum {
            return Err(self.damaged(extent, "wrong checksum"));
        }
        Ok(bytes)
    }

    /// Whether any read has failed. Such a file is not trusted again.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    /// Unlinks the file and drops its nodes from the cache.
    pub fn remove(&self) {
        // If this fails, the next start finds the file unclaimed and tries again.
        let _ = std::fs::remove_file(&self.path);
        self.cache
            .remove_if(|id| matches!(id, NodeId::Stored { file, .. } if *file == self.id));
    }

    fn damaged(&self, extent: Extent, cause: impl Display) -> TreeError {
        let (path, offset) = (self.path.display(), extent.offset);
        let reason = format!("{path} is damaged at offset {offset} ({cause})");
        if !self.is_damaged.swap(true, Ordering::Relaxed) {
            log::warn!("{reason}; the index will be rebuilt");
        }
        TreeError::Damaged(reason)
    }
}

/// Fills `bytes` from the page cache, or fails rather than wait for the disk.
#[cfg(target_os = "linux")]
fn read_if_in_memory(file: &File, bytes: &mut [u8], offset: u64) -> bool {
    use rustix::io::{ReadWriteFlags, preadv2};
    let wanted = bytes.len();
    let buffers = &mut [io::IoSliceMut::new(bytes)];
    preadv2(file, buffers, offset, ReadWriteFlags::NOWAIT) == Ok(wanted)
}

#[cfg(not(target_os = "linux"))]
fn read_if_in_memory(_file: &File, _bytes: &mut [u8], _offset: u64) -> bool {
    false
}

/// Fails unless the disk that holds `file` can take `bytes` more, and still have the reserve that
/// the store keeps for deletions and compaction.
pub fn check_space(file: &File, bytes: u64) -> io::Result<()> {
    // Not knowing is no reason to refuse: a failed write is handled too.
    let Ok(disk) = rustix::fs::fstatvfs(file) else {
        return Ok(());
    };
    let (free, total) = (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize);
    if taproom_store::spare_disk_bytes(free, total) < bytes {
        return Err(io::Error::new(
            io::ErrorKind::StorageFull,
            "the disk is nearly full",
        ));
    }
    Ok(())
}

/// Writes `bytes` unless [`check_space`] refuses them, and gives the offset of their end.
pub(super) fn write_if_room(file: &File, bytes: &[u8], offset: u64) -> io::Result<u64> {
    check_space(file, bytes.len() as u64)?;
    file.write_all_at(bytes, offset)?;
    Ok(offset + bytes.len() as u64)
}

/// The one writer of a [`NodeFile`]. What it appends may be read only after [`Appender::flush`].
pub struct Appender {
    pub file: Arc<NodeFile>,
    buffer: WriteBuffer,
    /// Where the last write that succeeded ends.
    written_bytes: u64,
}

impl Appender {
    pub fn new(file: Arc<NodeFile>, offset: u64) -> Self {
        Self {
            file,
            buffer: WriteBuffer::at(offset),
            written_bytes: offset,
        }
    }

    /// The length of the file, once flushed.
    pub(super) fn end(&self) -> u64 {
        self.buffer.end()
    }

    /// The length of the file now, which a failed write does not add to.
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    /// Appends whatever `encode` adds to the buffer. Offsets name nodes in the cache, so not even
    /// those of a failed write are used again.
    pub fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<Extent> {
        let (offset, unwritten) = (self.end(), self.buffer.unwritten());
        let start = unwritten.len();
        encode(unwritten);
        let extent = Extent::new(offset, &unwritten[start..]);
        self.buffer.write_blocks(|bytes, offset| {
            write_if_room(&self.file.file, bytes, offset).map(|end| self.written_bytes = end)
        })?;
        Ok(extent)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.buffer.flush(|bytes, offset| {
            write_if_room(&self.file.file, bytes, offset).map(|end| self.written_bytes = end)
        })
    }

    /// The same tree with its nodes stored, from left to right, until they have used up `budget`.
    pub fn store_tree(&mut self, tree: &Tree, budget: &mut usize) -> Result<Tree, TreeError> {
        let root = tree.root.as_ref();
        let root = root.map(|root| self.store_some(root, tree.measure, budget));
        Ok(Tree {
            root: root.transpose()?,
            ..tree.clone()
        })
    }

    fn store_some(
        &mut self,
        child: &Child,
        measure: Measure,
        budget: &mut usize,
    ) -> Result<Child, TreeError> {
        let bytes = child.unwritten_bytes();
        match &child.link {
            _ if *budget == 0 => Ok(child.clone()),
            Link::Held { node, .. } if bytes > *budget && child.height > 1 => {
                let mut relinked = Node::default();
                for (index, below) in node.children.iter().enumerate() {
                    relinked.push_child(node.key(index), self.store_some(below, measure, budget)?);
                }
                Ok(Child::hold(relinked, measure))
            }
            _ => {
                *budget = budget.saturating_sub(bytes);
                self.store(child)
            }
        }
    }

    /// Writes the held nodes of a subtree, children first.
    pub(super) fn store(&mut self, child: &Child) -> Result<Child, TreeError> {
        if matches!(child.link, Link::Stored(_)) {
            return Ok(child.clone());
        }
        let mut node = self.file.load(child, Access::Sweeping)?;
        if node.children.iter().any(|below| below.held_bytes() > 0) {
            let mut relinked = Node::default();
            for (index, below) in node.children.iter().enumerate() {
                relinked.push_child(node.key(index), self.store(below)?);
            }
            node = Arc::new(relinked);
        }
        let extent = self.append(|buffer| node.encode(buffer))?;
        let below: u64 = node.children.iter().map(|below| below.stored_bytes).sum();
        let stored = Child {
            stored_bytes: below + u64::from(extent.len),
            link: Link::Stored(extent),
            ..*child
        };
        // Leaves are left for queries to fetch: most of those in a big build are never asked for.
        if !node.is_leaf() {
            let bytes = node.ram_bytes();
            self.file
                .cache
                .insert(self.file.node_id(&stored), node, bytes);
        }
        Ok(stored)
    }
}
