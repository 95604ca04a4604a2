//! A segment being written under a temporary name, which is removed if it is abandoned.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::descriptors::{Descriptors, Handle};
use super::entry::Entry;
use super::header::{Header, SegmentName};
use super::layout::Layout;
use super::segment::Segment;
use crate::error::AtPath;
use crate::fs::{File, Folder};
use crate::{Result, WriteBuffer};

pub(super) struct Draft<'a> {
    descriptors: &'a Arc<Descriptors>,
    folder: &'a Path,
    /// Opened early, so that running out of descriptors cannot leave an installation half done.
    open_folder: Box<dyn Folder>,
    name: SegmentName,
    path: PathBuf,
    file: Arc<dyn File>,
    layout: Layout,
    buffer: WriteBuffer,
    header: Header,
    is_installed: bool,
}

impl<'a> Draft<'a> {
    pub fn new(
        descriptors: &'a Arc<Descriptors>,
        folder: &'a Path,
        name: SegmentName,
    ) -> Result<Self> {
        let path = name.path_in(folder).with_added_extension("tmp");
        let layout = Layout::default();
        Ok(Self {
            descriptors,
            folder,
            open_folder: descriptors.files.open_folder(folder).at(folder)?,
            name,
            file: descriptors.files.create(&path).at(&path)?,
            path,
            buffer: WriteBuffer::at(layout.size),
            layout,
            header: Header::default(),
            is_installed: false,
        })
    }

    pub fn push(&mut self, entry: &Entry) -> Result<()> {
        (self.layout).push(entry.key(), &entry.head.version, entry.bytes.len() as u64);
        self.buffer.unwritten().extend_from_slice(&entry.bytes);
        let write = |bytes: &[u8], offset| self.file.write_at(bytes, offset);
        self.buffer.write_blocks(write).at(&self.path)
    }

    /// Writes the header and syncs. A failure up to here has changed nothing.
    pub fn finish(mut self, header: Header) -> Result<Self> {
        let write = |bytes: &[u8], offset| self.file.write_at(bytes, offset);
        self.buffer.flush(write).at(&self.path)?;
        self.header = Header {
            synced_bytes: self.layout.size,
            ..header
        };
        (self.file.write_at(&self.header.encode(), 0))
            .and_then(|()| self.file.sync())
            .at(&self.path)?;
        Ok(self)
    }

    /// Gives the finished draft its name, durably. After a failure it may or may not have it.
    pub fn install(mut self) -> Result<Arc<Segment>> {
        let path = self.name.path_in(self.folder);
        self.descriptors.files.rename(&self.path, &path).at(&path)?;
        self.is_installed = true;
        self.open_folder.sync().at(self.folder)?;
        let (file, layout) = (
            Handle::new(self.descriptors, path),
            std::mem::take(&mut self.layout),
        );
        Ok(Segment::new(self.name, file, self.header, layout))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_installed {
            // Start-up removes what this misses.
            self.descriptors.files.remove(&self.path).ok();
        }
    }
}
