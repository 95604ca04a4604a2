//! A segment being written under a temporary name, which is removed if it is abandoned.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::descriptors::{Descriptors, Handle};
use super::entry::Entry;
use super::header::{Header, SegmentName};
use super::layout::Layout;
use super::segment::Segment;
use crate::Result;
use crate::error::AtPath;
use crate::fs::{File, Folder};

const WRITE_BYTES: usize = 64 << 10;

pub(super) struct Draft<'a> {
    descriptors: &'a Arc<Descriptors>,
    folder: &'a Path,
    /// Opened early, so that running out of descriptors cannot leave an installation half done.
    open_folder: Box<dyn Folder>,
    name: SegmentName,
    path: PathBuf,
    file: Arc<dyn File>,
    layout: Layout,
    unwritten: Vec<u8>,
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
        let (layout, unwritten, header) = Default::default();
        Ok(Self {
            descriptors,
            folder,
            open_folder: descriptors.files.open_folder(folder).at(folder)?,
            name,
            file: descriptors.files.create(&path).at(&path)?,
            path,
            layout,
            unwritten,
            header,
            is_installed: false,
        })
    }

    pub fn push(&mut self, entry: &Entry) -> Result<()> {
        (self.layout).push(entry.key(), &entry.head.version, entry.bytes.len() as u64);
        self.unwritten.extend_from_slice(&entry.bytes);
        if self.unwritten.len() >= WRITE_BYTES {
            self.write_out()?;
        }
        Ok(())
    }

    fn write_out(&mut self) -> Result<()> {
        let offset = self.layout.size - self.unwritten.len() as u64;
        self.file.write_at(&self.unwritten, offset).at(&self.path)?;
        self.unwritten.clear();
        Ok(())
    }

    /// Writes the header and syncs. A failure up to here has changed nothing.
    pub fn finish(mut self, header: Header) -> Result<Self> {
        self.write_out()?;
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
