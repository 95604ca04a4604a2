//! The server as a whole: its health, its cluster, and their description in Couchbase's shapes.

use serde_json::{Value, json};

use super::{ApiError, Need, Reply, Request, Route};
use crate::access::{EVERY, Rights};
use crate::node::COUCHBASE_VERSION;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/_health", Need::Nothing, health),
        Route::get("/_cluster", Need::Login, status),
        Route::get("/pools", Need::Login, pools).open_until_set_up(),
        Route::get("/pools/nodes", Need::Login, default_pool),
        Route::get("/pools/default", Need::Login, default_pool),
    ]
}

/// Nothing is served before the server is ready, so any answer will do.
async fn health(_: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(&json!({"status": "ok"})))
}

/// It names only the buckets that the caller may see.
async fn status(request: Request) -> Result<Reply, ApiError> {
    let Some(cluster) = &request.node().cluster else {
        return Ok(Reply::json(&json!({"mode": "embedded"})));
    };
    let (mut status, caller) = (cluster.status(), request.caller());
    status.buckets.retain(|bucket| caller.sees(&bucket.name));
    if !caller.may(Rights::MONITOR, EVERY) {
        status.databases.clear();
        status.problems.clear();
    }
    let mut reply = json!(status);
    reply["mode"] = "cluster".into();
    Ok(Reply::json(&reply))
}

async fn pools(request: Request) -> Result<Reply, ApiError> {
    let pool = json!({"name": "default", "uri": "/pools/default"});
    // This is how couchbase-cli tells that a node is yet to be set up.
    let pools = Vec::from_iter((!request.node().access.awaits_setup()).then_some(pool));
    Ok(Reply::json(&json!({
        "isAdminCreds": request.caller().is_administrator(),
        "isEnterprise": false,
        "implementationVersion": COUCHBASE_VERSION,
        "taproomVersion": env!("CARGO_PKG_VERSION"),
        "pools": pools,
    })))
}

async fn default_pool(request: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(&describe_pool(&request)))
}

pub(super) fn describe_pool(request: &Request) -> Value {
    let setup = request.node().setup();
    let cluster = request.node().cluster.as_ref();
    let is_balanced = cluster.is_none_or(|cluster| cluster.is_balanced());
    let mut pool = json!({
        "name": "default",
        "clusterName": setup.cluster_name,
        "nodes": request.topology().nodes(),
        "buckets": {"uri": "/pools/default/buckets"},
        "balanced": is_balanced,
        "rebalanceStatus": if is_balanced { "none" } else { "running" },
    });
    for (name, mib) in &setup.memory_quotas {
        pool[name] = json!(mib);
    }
    pool
}
