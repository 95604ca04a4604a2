//! Installs the generated beer sample, for `--sample beer` and `POST /sampleBuckets/install`.
//!
//! The bucket is created with a note in its settings that says it is unfinished, and the note is
//! removed once everything is synced. Only a bucket with that note is ever written to, and only
//! where a key is free. So a finished sample, or a user's own bucket of that name, is left alone,
//! and an install that was cut short is finished at the next start.

use std::sync::Arc;

use hyper::StatusCode;
use taproom_sample_data::{BUCKET, Document, HOT_TYPES, beer_design_document, documents};
use taproom_store::{Action, Bucket, Error, Put, PutMode, Settings, StoredDesign, Write};
use tokio::sync::{Mutex, mpsc};
use tokio::task::spawn_blocking;

use crate::http::{ApiError, JSON, Need, Reply, Request, Route};
use crate::node::{Hosted, Node};

/// The key of the note. It is kept in `settings.json`, so it cannot change.
const UNFINISHED: &str = "unfinished_sample";
const DESIGN_DOCUMENT: &str = "beer";
/// As Couchbase gives its sample, and ten times what this one needs.
const RAM_QUOTA_BYTES: u64 = 100 << 20;
const BATCH_DOCUMENTS: usize = 1024;

/// Held through an install, so that a second one finds it finished.
static INSTALLING: Mutex<()> = Mutex::const_new(());

pub fn routes() -> Vec<Route> {
    vec![Route::post(
        "/sampleBuckets/install",
        Need::Admin,
        install_named,
    )]
}

/// Installs the sample, unless its bucket is there already.
pub async fn install(node: &Arc<Node>) -> anyhow::Result<()> {
    match install_if_needed(node).await {
        Ok(_) => Ok(()),
        Err(error) => anyhow::bail!("cannot install the sample: {}", error.reason),
    }
}

/// Finishes an install that was cut short, if there was one. The server can do without it.
pub async fn resume(node: &Arc<Node>) {
    if node.bucket(BUCKET).is_some()
        && let Err(error) = install(node).await
    {
        log::warn!("{error}");
    }
}

/// Answers as Couchbase does, but only once the sample is there.
async fn install_named(mut request: Request) -> Result<Reply, ApiError> {
    let names: Vec<String> = request.json().await?;
    if names.is_empty() || names.iter().any(|name| name != BUCKET) {
        return Err(ApiError::bad_request(format!(
            "send [\"{BUCKET}\"], the only sample that is built in; `taproom load` reads Couchbase's sample archives"
        )));
    }
    // In a task of its own, so that it finishes even if the client hangs up.
    let node = request.node().clone();
    let job = tokio::spawn(async move { install_if_needed(&node).await });
    if job.await.map_err(ApiError::internal)?? {
        Ok(Reply::bytes(JSON, "[]").with_status(StatusCode::ACCEPTED))
    } else {
        Err(ApiError::bad_request(format!(
            "bucket {BUCKET} is already loaded; drop it first for a fresh copy"
        )))
    }
}

/// Says whether there was anything to do.
async fn install_if_needed(node: &Arc<Node>) -> Result<bool, ApiError> {
    let _turn = INSTALLING.lock().await;
    let bucket = match node.bucket(BUCKET) {
        Some(bucket) if bucket.store.settings().notes.contains_key(UNFINISHED) => bucket,
        Some(_) => return Ok(false),
        None => node.create_bucket(unfinished_settings()).await?,
    };
    insert_documents(&bucket.store).await?;
    spawn_blocking(move || mark_finished(&bucket))
        .await
        .map_err(ApiError::internal)??;
    Ok(true)
}

fn unfinished_settings() -> Settings {
    let design = StoredDesign {
        revision: 1,
        body: beer_design_document(),
    };
    Settings {
        design_documents: [(DESIGN_DOCUMENT.to_owned(), design)].into(),
        ram_quota_bytes: RAM_QUOTA_BYTES,
        hot_types: HOT_TYPES.map(str::to_owned).into(),
        notes: [(UNFINISHED.to_owned(), "beer".to_owned())].into(),
        ..Settings::named(BUCKET)
    }
}

/// Generates one batch while the one before it is written.
async fn insert_documents(bucket: &Bucket) -> Result<(), ApiError> {
    let (sender, mut batches) = mpsc::channel(1);
    let generator = spawn_blocking(move || {
        let mut inserts = documents().map(insert);
        loop {
            let batch: Vec<_> = inserts.by_ref().take(BATCH_DOCUMENTS).collect();
            if batch.is_empty() || sender.blocking_send(batch).is_err() {
                break;
            }
        }
    });
    while let Some(batch) = batches.recv().await {
        for outcome in bucket.write_batch(batch).await {
            match outcome {
                Ok(_) | Err(Error::Exists | Error::Locked) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    generator.await.map_err(ApiError::internal)
}

fn insert(Document { key, body }: Document) -> Write {
    let put = Put {
        body: body.into(),
        mode: PutMode::Insert,
        ..Put::default()
    };
    Write::new(key, Action::Put(put))
}

fn mark_finished(bucket: &Hosted) -> Result<(), Error> {
    bucket.store.sync()?;
    bucket.store.update_settings(|settings| {
        settings.notes.remove(UNFINISHED);
    })
}
