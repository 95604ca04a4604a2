//! What some of this node's partitions hold of one collection, as one run reads it.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use taproom_sqlpp::{
    Entries, Error, ErrorKind, Flow, IndexDefinition, Partitions, PerPartition, Result, Text, Visit,
};
use taproom_store::engine::Sift;
use taproom_store::sharing::merge_pages;
use taproom_store::{Cas, Change, CollectionId, Document, Partition};
use taproom_views::{KeyIndex, KeyReader, is_transaction_record};

use super::indexes::{self, Built};
use super::session::Waiter;
use crate::node::HostedBucket;

pub(super) struct Local<'a> {
    waiter: Waiter<'a>,
    hosted: Arc<HostedBucket>,
    collection: CollectionId,
    /// One at least.
    copies: PerPartition<Arc<Partition>>,
    /// Each copy's indexes. They differ only while the collection's indexes are being changed.
    indexes: PerPartition<Arc<[KeyIndex]>>,
    /// For each index of the first copy.
    readers: Vec<OnceCell<Option<PerPartition<Reader>>>>,
}

struct Reader(RefCell<KeyReader>);

fn from_index<T>(read: taproom_views::Result<Option<T>>) -> Result<T> {
    read.map_err(|error| ErrorKind::Unavailable.because(error.to_string()))?
        .ok_or_else(Error::needs_thread)
}

impl Entries for Reader {
    fn rank(&self, key: &[u8]) -> Result<u64> {
        from_index(self.0.borrow_mut().rank(key))
    }

    fn has_expired(&self, ranks: Range<u64>) -> Result<bool> {
        from_index(self.0.borrow().has_expired(ranks))
    }

    fn read(&self, rank: u64, key: &mut Vec<u8>, id: &mut String) -> Result<bool> {
        from_index(self.0.borrow_mut().entry(rank, key, id))
    }

    fn unindexed(&self) -> u64 {
        self.0.borrow().failed_docs()
    }

    fn unindexed_id(&self, rank: u64) -> Result<Vec<u8>> {
        from_index(self.0.borrow_mut().failed_key(rank))
    }
}

/// The document, unless SQL++ does not see it.
pub(super) fn visible(id: &str, document: Option<Document>) -> Option<Document> {
    document.filter(|it| !is_transaction_record(id.as_bytes(), &it.meta, &it.attributes))
}

fn indexes_in(hosted: &HostedBucket, copy: &Partition, id: CollectionId) -> Arc<[KeyIndex]> {
    hosted.views.key_indexes(copy.id(), id).unwrap_or_default()
}

impl<'a> Local<'a> {
    pub fn new(
        waiter: Waiter<'a>,
        hosted: Arc<HostedBucket>,
        collection: CollectionId,
        copies: PerPartition<Arc<Partition>>,
    ) -> Self {
        let indexes = copies.iter().map(|it| indexes_in(&hosted, it, collection));
        let indexes: PerPartition<_> = indexes.collect();
        Self {
            readers: indexes[0].iter().map(|_| OnceCell::new()).collect(),
            waiter,
            hosted,
            collection,
            copies,
            indexes,
        }
    }

    /// Call it before trusting what has been read: a copy that was closed meanwhile looks empty.
    pub fn check_whole(&self) -> Result<()> {
        let is_whole = self.copies.iter().all(|copy| copy.is_ready());
        Ok(is_whole
            .then_some(())
            .ok_or(taproom_store::Error::NotOwner)?)
    }

    /// The index at this place in each copy, if all of them have built it.
    fn built_index(&self, place: usize) -> Option<PerPartition<&KeyIndex>> {
        let wanted = &self.indexes[0][place];
        let own = self.indexes.iter().map(|all| {
            let own = all.iter().find(|it| indexes::is_same(it, wanted));
            own.filter(|it| it.counts().is_some())
        });
        own.collect()
    }

    /// The indexes that all the copies have built, with their counts added up.
    pub fn built_indexes(&self) -> Vec<Built> {
        let built = (0..self.readers.len()).filter_map(|place| self.built_index(place));
        built.map(|copies| Built::of(&copies)).collect()
    }

    /// An index that is being built, or cannot be kept current, is not used.
    fn open_readers(&self, place: usize) -> Result<Option<PerPartition<Reader>>> {
        let Some(copies) = self.built_index(place) else {
            return Ok(None);
        };
        let wrap = |reader: Option<KeyReader>| reader.map(|it| Reader(it.into()));
        if self.waiter.budget.is_brief() {
            let readers: Option<_> = copies.iter().map(|it| wrap(it.read_now())).collect();
            return readers.map(Some).ok_or_else(Error::needs_thread);
        }
        let reads = join_all(copies.iter().map(|it| it.read(|| true)));
        let reads = self.waiter.wait(reads)?.into_iter();
        Ok(reads.map(|read| wrap(read.ok().flatten())).collect())
    }

    /// Waits until each copy has built an index, if that has a tree.
    pub fn await_build(&self, name: &str) -> Result<()> {
        (self.copies.iter()).try_for_each(|copy| self.await_build_in(copy, name))
    }

    fn await_build_in(&self, copy: &Partition, name: &str) -> Result<()> {
        loop {
            self.waiter.budget.check_time()?;
            let running = indexes_in(&self.hosted, copy, self.collection);
            let Some(index) = running.iter().find(|it| it.name() == name) else {
                return Ok(());
            };
            match self.waiter.wait(index.read(|| true))? {
                // Another statement is changing the collection's indexes.
                Err(_) if index.is_replaced() && !copy.is_closed() => {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(error) => return Err(ErrorKind::Unavailable.because(error.to_string())),
                Ok(_) => return Ok(()),
            }
        }
    }
}

impl Partitions for Local<'_> {
    fn get(&self, id: &str) -> Result<Option<Document>> {
        let (budget, key) = (self.waiter.budget, self.collection.key_ref(id.as_bytes()));
        let partition = self.hosted.bucket.partition_of(key.name);
        let copy = self.copies.iter().find(|it| it.id() == partition);
        let Some(copy) = copy.filter(|_| self.collection.check_name_length(id.len()).is_ok())
        else {
            return Ok(None);
        };
        let mut document = if budget.is_brief() {
            copy.peek_resident(key).map_err(|_| Error::needs_thread())?
        } else {
            copy.peek(key)?
        };
        // A scan sees the true CAS of a locked document, and so must this.
        if document
            .as_ref()
            .is_some_and(|it| it.meta.cas == Cas::LOCKED)
        {
            budget.may_block()?;
            let frozen = copy.freeze(vec![key.to_key()], true).next();
            document = frozen.transpose()?.map(Document::from);
        }
        Ok(visible(id, document))
    }

    fn prefetch(&self, ids: &[Text]) {
        let keys = ids.iter().map(|id| self.collection.key_ref(id.as_bytes()));
        self.hosted.bucket.prefetch(keys);
    }

    fn scan(&self, sift: Sift<'_>, visit: Visit<'_>) -> Result<Flow> {
        self.waiter.budget.may_block()?;
        let now_s = self.hosted.bucket.clock().now_s();
        // All are taken first, so that none has what the statement goes on to write.
        let snapshots = (self.copies.iter()).map(|copy| copy.changes(self.collection, None));
        for mut snapshot in snapshots.collect::<Vec<_>>() {
            while let Some(change) = snapshot.next_sifted(sift) {
                let record = match change? {
                    Change::Record(record) => record,
                    Change::Damaged(damaged) => return Err(damaged.error.into()),
                };
                let (id, meta) = (&record.key.name, &record.meta);
                let is_hidden = meta.is_tombstone()
                    || meta.has_expired(|| now_s)
                    || is_transaction_record(id, meta, &record.attributes);
                if !is_hidden && visit(id, meta, &record.body)?.is_break() {
                    return Ok(Flow::Break(()));
                }
            }
        }
        Ok(Flow::Continue(()))
    }

    fn ids_after(&self, after: &[u8], limit: usize) -> Result<Vec<Bytes>> {
        self.waiter.budget.may_block()?;
        let (prefix, each) = (
            self.collection.key_ref(&[]),
            limit.div_ceil(self.copies.len()),
        );
        let pages = self.copies.iter().map(|it| it.names(prefix, after, each));
        let pages = pages.collect::<Result<Vec<_>, _>>()?;
        Ok(merge_pages(pages, each, |key| &key.name)
            .0
            .into_iter()
            .map(|key| key.name)
            .collect())
    }

    fn documents(&self) -> Result<u64> {
        self.waiter.budget.may_block()?;
        let counts = (self.copies.iter()).map(|copy| copy.documents_after(self.collection, None));
        Ok(counts.sum())
    }

    fn indexes(&self) -> Vec<&IndexDefinition> {
        self.indexes[0].iter().map(indexes::definition_of).collect()
    }

    fn entries(&self, index: usize) -> Result<Option<PerPartition<&dyn Entries>>> {
        let cell = &self.readers[index];
        if cell.get().is_none() {
            let readers = self.open_readers(index)?;
            cell.get_or_init(|| readers);
        }
        let readers = cell.get().and_then(Option::as_ref);
        Ok(readers.map(|all| all.iter().map(|it| it as &dyn Entries).collect()))
    }

    fn note_full_scan(&self, documents: u64, keys: &str) {
        let settings = self.hosted.bucket.settings();
        if let Some(create) = indexes::suggestion(&settings, self.collection, keys) {
            self.hosted.monitor.full_scans.note(create, documents);
        }
    }
}
