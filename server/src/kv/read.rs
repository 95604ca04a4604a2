//! Commands that return a document, its metadata or parts of it.
//!
//! A small resident document is answered at once, copied from the RAM tier into the reply buffer.
//! Anything else becomes a job, which holds a large body only together with its share of the
//! in-flight budget.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use taproom_store::{
    Document, DocumentRef, Fetch, Key, KeyRef, Lookup, Meta, Reading, Tombstones, Write,
};

use super::attempts;
use super::jobs::Job;
use super::key::as_sent;
use super::opcode::Opcode;
use super::output::{Head, Output, ReplyTo};
use super::selection::Selection;
use super::status::{Failure, Status};
use super::subdoc::Lookups;
use crate::insight::Operation;
use crate::net::{FREE_BYTES, Requester};
use crate::node::lease_document;

/// Paths in a larger document are looked up off the async runtime.
const INLINE_SKIM_BYTES: usize = 16 << 10;

pub enum Read {
    Document,
    Meta { with_datatype: bool },
    Paths(Lookups),
}

/// Where a job gets its document.
enum Source {
    Ram(Document),
    Disk(Fetch),
}

impl Read {
    /// Which copy may answer.
    #[inline]
    pub fn reading(&self, opcode: Opcode, fresh: Reading) -> Reading {
        match self {
            Self::Paths(paths) if paths.is_replica_read() => Reading::Stale,
            _ if opcode == Opcode::GetReplica => Reading::Stale,
            _ => fresh,
        }
    }

    /// Answers into `output` if that needs no wait, and otherwise returns the job that will.
    /// `key` is a part of `frames`.
    #[inline]
    pub fn start(
        self,
        selection: &Arc<Selection>,
        to: ReplyTo,
        frames: &Bytes,
        key: KeyRef<'_>,
        reading: Reading,
        output: &mut Output,
    ) -> Option<Job> {
        let mut unanswered = None;
        let tombstones = match &self {
            Self::Paths(paths) => paths.tombstones(),
            _ => Tombstones::Hidden,
        };
        let found = selection
            .bucket()
            .lookup_with(key, tombstones, reading, |document| {
                if !self.answer_in_place(to, key, &document, output) {
                    unanswered = Some(document.to_document());
                }
            });
        let source = match found {
            Ok(Lookup::Resident(())) => match (&self, unanswered?) {
                (Self::Paths(paths), document)
                    if document.value_bytes() <= INLINE_SKIM_BYTES
                        && !attempts::has_abandoned(key, &document) =>
                {
                    paths.answer(to, selection.vbucket_uuid, &document, output);
                    return None;
                }
                (_, document) => Source::Ram(document),
            },
            Ok(Lookup::OnDisk(fetch)) => Source::Disk(fetch),
            Ok(Lookup::Absent) => {
                fail(output, to, key, &Status::NotFound.into());
                return None;
            }
            Err(error) => {
                fail(output, to, key, &error.into());
                return None;
            }
        };
        let key = key.collection.key(frames.slice_ref(key.name));
        Some(self.into_job(Arc::clone(selection), to, key, source))
    }

    /// Runs under a shard's lock, so it only copies. False if the read needs more than that.
    #[inline]
    fn answer_in_place(
        &self,
        to: ReplyTo,
        key: KeyRef<'_>,
        document: &DocumentRef<'_>,
        output: &mut Output,
    ) -> bool {
        match *self {
            Self::Document if document.body.len() <= FREE_BYTES => {
                let (flags, key) = (document.meta.flags.to_be_bytes(), echoed(to, key));
                let head = document_head(&key, &document.meta, &flags);
                output.reply(to, head, document.body);
            }
            Self::Meta { with_datatype } => answer_meta(output, to, &document.meta, with_datatype),
            _ => return false,
        }
        true
    }

    fn into_job(self, selection: Arc<Selection>, to: ReplyTo, key: Key, source: Source) -> Job {
        Job::single(
            Arc::clone(&selection),
            Operation::Get,
            key.clone(),
            async move {
                self.finish(&selection, to, key.borrowed(), source)
                    .await
                    .unwrap_or_else(|failure| failed(to, key.borrowed(), &failure))
            },
        )
    }

    async fn finish(
        self,
        selection: &Selection,
        to: ReplyTo,
        key: KeyRef<'_>,
        source: Source,
    ) -> Result<Output, Failure> {
        let document = match source {
            Source::Ram(document) => document,
            Source::Disk(fetch) => fetch.run().await?.ok_or(Status::NotFound)?,
        };
        let mut output = Output::default();
        match self {
            Self::Meta { with_datatype } => {
                answer_meta(&mut output, to, &document.meta, with_datatype);
            }
            Self::Document => {
                let document = leased(selection, key, document, selection.deadline).await?;
                answer_document(&mut output, to, key, document);
            }
            Self::Paths(paths) => {
                let document = attempts::remove_abandoned(selection.bucket(), key, document).await;
                let document = leased(selection, key, document, selection.deadline).await?;
                let uuid = selection.vbucket_uuid;
                let skim = selection.bucket().scans().run(move || {
                    paths.answer(to, uuid, &document, &mut output);
                    output
                });
                return Ok(skim.await?);
            }
        }
        Ok(output)
    }
}

/// Touches or locks a document, and returns it unless the command is a bare touch.
pub fn touch_or_lock(selection: Arc<Selection>, to: ReplyTo, write: Write) -> Job {
    let key = write.key.clone();
    Job::single(
        Arc::clone(&selection),
        Operation::Patch,
        key.clone(),
        async move {
            finish_touch_or_lock(&selection, to, key.borrowed(), write)
                .await
                .unwrap_or_else(|failure| failed(to, key.borrowed(), &failure))
        },
    )
}

async fn finish_touch_or_lock(
    selection: &Selection,
    to: ReplyTo,
    key: KeyRef<'_>,
    write: Write,
) -> Result<Output, Failure> {
    let written = selection.bucket().write(write).await?;
    let mut output = Output::default();
    if to.opcode == Opcode::Touch {
        output.reply(
            to,
            Head {
                cas: written.meta.cas.0,
                ..Head::default()
            },
            &[],
        );
        return Ok(output);
    }
    let document = Document {
        meta: written.meta,
        attributes: Bytes::new(),
        body: written.body.unwrap_or_default(),
    };
    // It has taken effect, and a client told to retry would run into its own lock.
    let document = leased(selection, key, document, Duration::MAX).await?;
    answer_document(&mut output, to, key, document);
    Ok(output)
}

/// Ties a document to its share of the in-flight budget.
async fn leased(
    selection: &Selection,
    key: KeyRef<'_>,
    document: Document,
    patience: Duration,
) -> Result<Document, Failure> {
    let (link, bucket) = (&selection.link, selection.bucket());
    let leased = lease_document(link, Requester::Job, bucket, key, document, patience).await?;
    let (document, lease) = leased.ok_or(Status::NotFound)?;
    let [attributes, body] = lease.attach_both([document.attributes, document.body]);
    Ok(Document {
        attributes,
        body,
        ..document
    })
}

/// What the reply repeats of the key.
#[inline]
fn echoed(to: ReplyTo, key: KeyRef<'_>) -> Cow<'_, [u8]> {
    if to.opcode.returns_key() {
        as_sent(to.features, key)
    } else {
        Cow::Borrowed(&[])
    }
}

#[inline]
fn document_head<'a>(key: &'a [u8], meta: &Meta, flags: &'a [u8; 4]) -> Head<'a> {
    Head {
        status: Status::Success,
        cas: meta.cas.0,
        is_json: meta.is_json,
        extras: flags,
        key,
    }
}

fn answer_document(output: &mut Output, to: ReplyTo, key: KeyRef<'_>, document: Document) {
    let flags = document.meta.flags.to_be_bytes();
    output.reply_in_pieces(
        to,
        document_head(&echoed(to, key), &document.meta, &flags),
        vec![document.body],
    );
}

/// Extras: u32 deleted, u32 flags, u32 expiry, u64 revision, and on request u8 datatype.
fn answer_meta(output: &mut Output, to: ReplyTo, meta: &Meta, with_datatype: bool) {
    let mut extras = [0; 21];
    extras[4..8].copy_from_slice(&meta.flags.to_be_bytes());
    extras[8..12].copy_from_slice(&meta.expiry.to_be_bytes());
    extras[12..20].copy_from_slice(&meta.revision.to_be_bytes());
    extras[20] = meta.is_json.into();
    let extras = &extras[..20 + usize::from(with_datatype)];
    output.reply(
        to,
        Head {
            cas: meta.cas.0,
            extras,
            ..Head::default()
        },
        &[],
    );
}

fn fail(output: &mut Output, to: ReplyTo, key: KeyRef<'_>, failure: &Failure) {
    if failure.status == Status::NotFound && to.opcode.returns_key() {
        output.reply(
            to,
            Head {
                status: Status::NotFound,
                key: &echoed(to, key),
                ..Head::default()
            },
            &[],
        );
    } else {
        output.fail(to, failure);
    }
}

fn failed(to: ReplyTo, key: KeyRef<'_>, failure: &Failure) -> Output {
    let mut output = Output::default();
    fail(&mut output, to, key, failure);
    output
}
