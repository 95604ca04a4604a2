//! The cluster map over HTTP, for SDKs that are given no binary port or cannot use it.

use std::future::pending;

use futures_util::future::OptionFuture;
use hyper::header::CACHE_CONTROL;
use serde_json::Value;
use tokio::sync::watch::Receiver;

use super::cluster::describe_pool;
use super::{ApiError, JSON, Need, Reply, Request, Route};

/// Ends each map in a stream.
const SEPARATOR: &[u8] = b"\n\n\n\n";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/poolsStreaming/default", Need::Login, stream_pool),
        Route::get("/pools/default/nodeServices", Need::Login, once),
        Route::get(
            "/pools/default/nodeServicesStreaming",
            Need::Login,
            stream_map,
        ),
        Route::get("/pools/default/b/{bucket}", Need::AnyRight, once),
        Route::get("/pools/default/bs/{bucket}", Need::AnyRight, stream_map),
        Route::get(
            "/pools/default/bucketsStreaming/{bucket}",
            Need::AnyRight,
            stream_map,
        ),
    ]
}

fn cluster_map(request: &Request) -> Result<Value, ApiError> {
    let names_bucket = !request.param("bucket").is_empty();
    let bucket = names_bucket.then(|| request.bucket()).transpose()?;
    Ok(request
        .topology()
        .cluster_map(bucket.map(|bucket| &**bucket)))
}

async fn once(request: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(&cluster_map(&request)?))
}

async fn stream_map(request: Request) -> Result<Reply, ApiError> {
    stream(request, cluster_map).await
}

async fn stream_pool(request: Request) -> Result<Reply, ApiError> {
    stream(request, |request| Ok(describe_pool(request))).await
}

/// Sends a description, and again after each change of the set-up or the cluster, until the bucket
/// is dropped or the server stops.
async fn stream(
    request: Request,
    describe: fn(&Request) -> Result<Value, ApiError>,
) -> Result<Reply, ApiError> {
    let mut setup = request.node().watch_setup();
    let mut layout = (request.node().cluster.as_ref()).map(|cluster| cluster.watch_layout());
    let maps = Reply::streamed(request.link().clone(), JSON, |mut out| async move {
        // An edited user must log in again.
        while request.caller().is_current() {
            out.buffer.extend(describe(&request)?.to_string().bytes());
            out.buffer.extend(SEPARATOR);
            out.flush().await;
            let dropped = async {
                match request.bucket() {
                    Ok(bucket) => bucket.closed().await,
                    Err(_) => pending().await,
                }
            };
            tokio::select! {
                Ok(()) = setup.changed() => {}
                Some(Ok(())) = OptionFuture::from(layout.as_mut().map(Receiver::changed)) => {}
                () = dropped => break,
                () = request.node().stopping.cancelled() => break,
            }
        }
        Ok(out)
    });
    // A compressor would hold each map back until it had more.
    Ok(maps.await?.with_header(CACHE_CONTROL, "no-transform"))
}
