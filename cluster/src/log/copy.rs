//! This node's copy of a partition, and how pages of the shared log get into it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use taproom_store::engine::Engine;
use taproom_store::sharing::{SharedBucket, decode};
use taproom_store::{Bucket, Partition, Result, Seqno};

use super::engine::{Controls, CopyEngine};
use super::order::CopyEvents;
use super::shared::{Page, PartId, Reading};

const LOST: &str = "the shared log";
const LOST_REMEDY: &str = "The database has lost commits: it was restored, or failed over to a \
    replica that was behind. Stop every node, delete their folders, and start them again.";

/// Where a copy belongs.
#[derive(Clone)]
pub(super) struct Site {
    pub bucket: Arc<Bucket>,
    pub part: PartId,
    pub events: Arc<dyn CopyEvents>,
}

impl Site {
    pub fn shared(&self) -> &SharedBucket {
        (self.bucket.shared()).expect("a replica is of a cluster's bucket")
    }

    /// Runs work that may wait for the disk.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        self.shared().copying().run(move || work(&site)).await?
    }
}

/// What became of a page.
#[derive(PartialEq, Eq)]
pub(super) enum Taken {
    /// There is more to read.
    Some,
    /// The copy has all that it may have now.
    All,
    /// The copy must start over.
    Unfit,
}

pub(super) struct Copy {
    pub partition: Arc<Partition>,
    pub controls: Arc<Controls>,
    /// It has read the log up to here, which may be beyond its last record.
    read: Seqno,
    /// Whether it has taken a page of records since it was opened.
    has_begun: bool,
}

impl Copy {
    pub async fn open(site: &Site) -> Result<Self> {
        site.run(|site| {
            let last = Cell::new(None);
            let wrap = |local: Box<dyn Engine>| {
                let controls = Arc::new(Controls {
                    local: local.into(),
                    appender: None.into(),
                    purged: 0.into(),
                });
                last.set(Some(controls.clone()));
                Box::new(CopyEngine(controls)) as _
            };
            let partition = site.shared().open_copy(site.part.partition, &wrap)?;
            Ok(Self {
                partition,
                controls: last.take().expect("an open copy has an engine"),
                read: Seqno::START,
                has_begun: false,
            })
        })
        .await
    }

    pub fn position(&self) -> Seqno {
        self.read.max(self.partition.seqno())
    }

    /// Stores the page that follows its position. `known` is as in [`super::SharedLog::read`].
    pub async fn take(&mut self, site: &Site, page: Page, known: Seqno) -> Result<Taken> {
        let (position, marks, partition) = (self.position(), page.marks, self.partition.clone());
        if marks.head < position {
            let (id, head) = (site.part.partition, marks.head);
            let loss = format!("partition {id} ends at {head}, but had reached {position}");
            site.bucket.health().report(LOST, loss, LOST_REMEDY);
            return Ok(Taken::Unfit);
        }
        match page.reading(position, known) {
            Reading::Wait => return Ok(Taken::All),
            Reading::Flush => {
                site.run(move |_| partition.clear(marks.flushed)).await?;
                return Ok(Taken::Some);
            }
            Reading::Records => {}
        }
        // An empty copy has nothing that the missing tombstones would delete.
        let is_empty = self.partition.seqno() == marks.flushed;
        let allowed = position.max(Seqno(self.controls.purged.load(SeqCst)));
        if marks.purged > allowed && !is_empty {
            return Ok(Taken::Unfit);
        }
        if marks.purged > allowed || !std::mem::replace(&mut self.has_begun, true) {
            self.controls.purged.store(marks.purged.0, SeqCst);
        }
        if !page.records.is_empty() {
            (site.run(move |_| partition.apply(decode(page.records)?))).await?;
        }
        self.read = page.last;
        if page.last < known.max(marks.confirmed) {
            return Ok(Taken::Some);
        }
        if !self.partition.is_ready() {
            let partition = self.partition.clone();
            site.run(move |site| {
                site.events.opened(&site.bucket, &partition);
                partition.mark_ready();
                Ok(())
            })
            .await?;
        }
        Ok(Taken::All)
    }

    /// It must not be the owner.
    pub async fn close(self, site: &Site, keep_folder: bool) -> Result<()> {
        site.run(move |site| {
            let id = site.part.partition;
            if self.partition.is_ready() {
                site.events.closing(&site.bucket, id);
            }
            if keep_folder {
                site.shared().close_copy(id)
            } else {
                site.shared().discard_copy(id)
            }
        })
        .await
    }
}
