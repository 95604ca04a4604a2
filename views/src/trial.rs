//! Trying a view on some documents without saving it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use taproom_store::{Bucket, Change, CollectionId, Partition, Reading, Record};

use crate::context::Context;
use crate::definition::{self, Reduce};
use crate::design::Functions;
use crate::feed::Feed;
use crate::index::ChangeBatch;
use crate::report::{Failure, name_engine};
use crate::script::{Cancel, Row, ScriptError};
use crate::tree::RowSummary;
use crate::{Error, Result, Views, collation, rereduce, row};

const DEFAULT_SAMPLE: usize = 100;
const DEFAULT_LIMIT: usize = 1000;

/// The most documents that one trial reads, and how much of their bodies.
const MAX_DOCUMENTS: usize = 10_000;
const MAX_BODY_BYTES: usize = 32 << 20;

/// A sample is spread over at most this many documents and bytes, the oldest of the bucket.
/// In a cluster they are those with the lowest keys.
const SAMPLED_DOCUMENTS: u64 = 100_000;
const SAMPLED_BYTES: usize = 256 << 20;

/// The most memory that the rows of one trial take.
const MAX_ROW_BYTES: usize = 8 << 20;

/// Which documents to try a view on. The view's own members stand beside these.
#[derive(Deserialize)]
struct Choice {
    keys: Option<Vec<Value>>,
    sample: Option<usize>,
    limit: Option<usize>,
}

/// What a view would make of some documents. It serialises as the reply of `_try_view`.
#[derive(Debug, Default, Serialize)]
pub struct Trial {
    engine: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine_reason: Option<String>,
    documents: usize,
    total_rows: usize,
    rows: Vec<TrialRow>,
    errors: Vec<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reduced: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

#[derive(Debug, Serialize)]
struct TrialRow {
    id: String,
    key: Box<RawValue>,
    value: Box<RawValue>,
}

impl Views {
    /// Runs the view that `request` defines on the documents that it chooses. Nothing is saved.
    pub async fn try_view(&self, request: Value) -> Result<Trial> {
        let context = self.context.clone();
        let run = move |cancel: &_| run(&context, &request, cancel);
        self.context.run_scripts(run).await?
    }
}

fn run(context: &Context, request: &Value, cancel: &Cancel) -> Result<Trial> {
    let view = definition::parse_collection(request.get("collection"))
        .and_then(|collection| definition::parse_view("trial", &collection, request))
        .map_err(Error::InvalidDesign)?;
    let collection = context.bucket.manifest().id_of(&view.collection);
    let collection = collection.map_err(taproom_store::Error::from)?;
    let choice = Choice::deserialize(request).map_err(|_| {
        Error::BadRequest("keys must be an array, and sample and limit whole numbers".into())
    })?;
    let functions = Functions::compile(&context.scripts, &view, cancel)?;
    let map = functions.map.get().expect("it has just been compiled");
    let changes = choice.read(&context.bucket, collection)?;
    let batch = changes.batch();

    let mut trial = Trial::default();
    (trial.engine, trial.engine_reason) = name_engine(map.engine());
    trial.documents = batch.documents().len();
    for (id, reason) in &changes.rowless {
        trial.fail(
            &String::from_utf8_lossy(id),
            reason.as_deref().unwrap_or("no such document"),
        );
    }
    let mut row_bytes = 0;
    let mapped = map.map(&batch, cancel, |position, rows| {
        let id = batch.documents()[position].id;
        match rows {
            Ok(rows) => rows.for_each(|row| trial.add(id, row, &mut row_bytes)),
            Err(reason) => trial.fail(id, reason),
        }
    });
    match mapped {
        Err(ScriptError::Halted(reason)) => trial.error = Some(reason),
        other => other?,
    }
    trial.errors.sort_by(|a, b| a.id.cmp(&b.id));
    trial.rows.sort_by_cached_key(|row| {
        let mut sort_key = Vec::new();
        collation::encode(row.emitted().key, &mut sort_key);
        (sort_key, row.id.clone(), row.value.get().to_owned())
    });

    if trial.rows.len() < trial.total_rows {
        trial.error = Some("there are too many rows to sort or reduce; try fewer documents".into());
    }
    if trial.error.is_none() && !trial.rows.is_empty() {
        let reduced = match (view.reduce, functions.reduce.get()) {
            (Some(Reduce::Builtin(builtin)), _) => Some(trial.reduce_with(builtin)),
            (_, Some(function)) => {
                let rows: Vec<_> = trial.rows.iter().map(TrialRow::emitted).collect();
                match rereduce::compare(function, &rows, cancel) {
                    Err(ScriptError::Halted(reason)) => Some(Err(reason)),
                    compared => {
                        let compared = compared?;
                        trial.warning = compared.warning;
                        Some(compared.outcome)
                    }
                }
            }
            _ => None,
        };
        match reduced.transpose() {
            Ok(reduced) => trial.reduced = reduced.as_deref().map(row::raw),
            Err(reason) => trial.error = Some(reason),
        }
    }
    trial.rows.truncate(choice.limit.unwrap_or(DEFAULT_LIMIT));
    Ok(trial)
}

impl Choice {
    fn read(&self, bucket: &Bucket, collection: CollectionId) -> Result<ChangeBatch> {
        let wanted = self.keys.as_ref().map(Vec::len).or(self.sample);
        let wanted = wanted.unwrap_or(DEFAULT_SAMPLE);
        if wanted > MAX_DOCUMENTS {
            return Err(Error::BadRequest(format!(
                "try at most {MAX_DOCUMENTS} documents"
            )));
        }
        match (&self.keys, bucket.sole()) {
            (Some(keys), _) => read_keys(bucket, collection, keys),
            (None, Some(partition)) => read_sample(partition, collection, wanted as u64),
            (None, None) => read_sample_by_key(bucket, collection, wanted),
        }
    }
}

fn read_keys(bucket: &Bucket, collection: CollectionId, keys: &[Value]) -> Result<ChangeBatch> {
    let mut changes = ChangeBatch::default();
    for key in keys {
        let key = match key {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => {
                return Err(Error::BadRequest(
                    "each key must be a string or a number".into(),
                ));
            }
        };
        match bucket.peek(collection.key_ref(key.as_bytes())) {
            Err(error @ taproom_store::Error::Damaged { .. }) => {
                changes.add_damaged(key.as_bytes(), &error);
            }
            read => changes.add_document(key.as_bytes(), read?),
        }
        if changes.body_bytes() > MAX_BODY_BYTES {
            let reason = format!("try at most {MAX_BODY_BYTES} bytes of documents");
            return Err(Error::BadRequest(reason));
        }
    }
    Ok(changes)
}

/// The first documents would often all be of one type, so this picks from all over. The picks are
/// random, lest they fall in step with a pattern, but the same each time.
fn read_sample(
    partition: &Partition,
    collection: CollectionId,
    mut wanted: u64,
) -> Result<ChangeBatch> {
    let (mut changes, mut seen_bytes) = (ChangeBatch::default(), 0);
    let mut random = fastrand::Rng::with_seed(0);
    let feed = Feed::from_start(partition, collection);
    let unseen = (1..=feed.documents().min(SAMPLED_DOCUMENTS)).rev();
    for (unseen, change) in unseen.zip(feed) {
        let change = change?;
        if let Change::Record(record) = &change {
            seen_bytes += record.body.len();
        }
        if random.u64(..unseen) < wanted {
            wanted -= 1;
            changes.add(change);
        }
        if wanted == 0 || seen_bytes > SAMPLED_BYTES || changes.body_bytes() > MAX_BODY_BYTES {
            break;
        }
    }
    Ok(changes)
}

/// Like [`read_sample`], but only the keys, and the documents that are picked, come from other nodes.
fn read_sample_by_key(
    bucket: &Bucket,
    collection: CollectionId,
    wanted: usize,
) -> Result<ChangeBatch> {
    const PAGE_KEYS: usize = 10_000;
    let (mut random, mut picked) = (fastrand::Rng::with_seed(0), Vec::new());
    let (mut seen, mut after) = (0, bytes::Bytes::new());
    while (seen as u64) < SAMPLED_DOCUMENTS {
        let page = bucket.names(collection.key_ref(b""), &after, PAGE_KEYS)?;
        let Some(last) = page.last() else { break };
        after = last.name.clone();
        for key in page {
            seen += 1;
            if picked.len() < wanted {
                picked.push(key);
            } else if let Some(replaced) = picked.get_mut(random.usize(..seen)) {
                *replaced = key;
            }
        }
    }
    let (mut changes, mut keys) = (ChangeBatch::default(), &picked[..]);
    while !keys.is_empty() && changes.body_bytes() <= MAX_BODY_BYTES {
        let records = bucket.peek_many(keys, Reading::Fresh)?;
        let (read, rest) = keys.split_at(records.len().clamp(1, keys.len()));
        for (key, record) in read.iter().zip(records) {
            match record.map(|it| it.and_then(Record::into_document)) {
                Ok(None) => {}
                Err(error @ taproom_store::Error::Damaged { .. }) => {
                    changes.add_damaged(&key.name, &error);
                }
                document => changes.add_document(&key.name, document?),
            }
        }
        keys = rest;
    }
    Ok(changes)
}

impl Trial {
    fn add(&mut self, id: &str, emitted: Row<'_>, row_bytes: &mut usize) {
        self.total_rows += 1;
        *row_bytes += size_of::<TrialRow>() + id.len() + emitted.key.len() + emitted.value.len();
        if *row_bytes <= MAX_ROW_BYTES {
            self.rows.push(TrialRow {
                id: id.to_owned(),
                key: row::raw(emitted.key),
                value: row::raw(emitted.value),
            });
        }
    }

    fn fail(&mut self, id: &str, reason: &str) {
        let (id, reason) = (id.to_owned(), reason.to_owned());
        self.errors.push(Failure { id, reason });
    }

    fn reduce_with(&self, builtin: definition::Builtin) -> Result<Vec<u8>, String> {
        let (mut summary, mut reduced) = (RowSummary::EMPTY, Vec::new());
        for row in &self.rows {
            let value = row.emitted().value;
            summary.add(&RowSummary::of_value(collation::parse_number(value)));
            if !builtin.accepts(&summary) {
                return Err(builtin.refusal(&row.id, value));
            }
        }
        builtin.write(&summary, &mut reduced);
        Ok(reduced)
    }
}

impl TrialRow {
    fn emitted(&self) -> Row<'_> {
        Row {
            key: self.key.get().as_bytes(),
            value: self.value.get().as_bytes(),
        }
    }
}
