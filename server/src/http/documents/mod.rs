//! The document routes: one at a time, many at once, and whole buckets.

mod all_docs;
mod attributes;
mod bulk;
mod changes;
mod condition;
mod counter;
mod export;
mod export_slots;
mod follow;
mod keys;
mod keyspace;
mod large;
mod multiget;
mod patch;
mod row;
mod single;

use hyper::Method;
use taproom_store::{Bucket, Durability};

use super::{ApiError, Need, Query, Route, ignored};
use crate::access::Rights;
use crate::insight::Operation;

/// The most text that is scanned on the async runtime.
const BRIEF_SCAN_BYTES: usize = 16 << 10;
/// How many records of the log are read before other scans get a turn.
const TURN_RECORDS: usize = 4096;

pub(super) fn routes() -> Vec<Route> {
    const DOCUMENT: &str = "/{bucket}/docs/{*key}";
    const ATTRIBUTES: &str = "/{bucket}/_xattrs/{*key}";
    const MULTIGET: &str = "/{bucket}/_multiget";
    let get = ignored::all_but(&["collection"], single::get);
    let by_query = ignored::all_but(&["keys", "follow", "collection"], multiget::by_query);
    let by_body = ignored::all_but(&["collection"], multiget::by_body);
    let export = ignored::all_but(&["collection", "since"], export::snapshot);
    vec![
        Route::get(DOCUMENT, Need::READ, get).recorded_as(Operation::Get),
        Route::put(DOCUMENT, Need::WRITE, single::put).recorded_as(Operation::Put),
        Route::new(
            Method::PATCH,
            DOCUMENT,
            Need::InCollection(Rights::READ_WRITE),
            single::patch,
        )
        .recorded_as(Operation::Patch),
        Route::delete(DOCUMENT, Need::WRITE, single::delete).recorded_as(Operation::Delete),
        Route::get(ATTRIBUTES, Need::READ, attributes::get).recorded_as(Operation::Get),
        Route::put(ATTRIBUTES, Need::WRITE, attributes::put).recorded_as(Operation::Patch),
        Route::get(MULTIGET, Need::READ, by_query).recorded_as(Operation::Multiget),
        Route::post(MULTIGET, Need::READ, by_body).recorded_as(Operation::Multiget),
        Route::post("/{bucket}/_bulk", Need::WRITE, bulk::write).recorded_as(Operation::Bulk),
        Route::get("/{bucket}/_all_docs", Need::READ, all_docs::list).recorded_as(Operation::Scan),
        Route::post("/{bucket}/_touch/{*key}", Need::WRITE, single::touch)
            .recorded_as(Operation::Patch),
        Route::post(
            "/{bucket}/_counter/{*key}",
            Need::InCollection(Rights::READ_WRITE),
            counter::count,
        )
        .recorded_as(Operation::Patch),
        Route::get("/{bucket}/_changes", Need::READ, changes::read),
        Route::get("/{bucket}/_export", Need::READ_ALL, export),
    ]
}

/// Runs `work`, which takes time in proportion to `bytes`, without holding up other connections.
async fn scan<T: Send + 'static>(
    bucket: &Bucket,
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ApiError> {
    if bytes <= BRIEF_SCAN_BYTES {
        return Ok(work());
    }
    // Boxed to keep the future small for the case above.
    Ok(Box::pin(bucket.scans().run(work)).await?)
}

fn durability(query: Query) -> Result<Durability, ApiError> {
    let Some(level) = query.get("durability") else {
        return Ok(Durability::default());
    };
    super::buckets::durability_named(&level).ok_or_else(|| {
        ApiError::bad_request(format!(
            "durability must be persist or none, but is {level:?}"
        ))
    })
}
