//! The server as a whole: its health, its description as a one-node Couchbase cluster, and prompt
//! refusals of the parts of Couchbase that it lacks.

use hyper::header::HOST;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use super::{ApiError, Need, Reply, Request, Route};

/// The SDKs parse this shape, and choose features by it.
const COUCHBASE_VERSION: &str = "7.6.0-0000-community";

pub(super) fn routes() -> Vec<Route> {
    const SCOPES: &str = "/pools/default/buckets/{bucket}/scopes";
    const IN_SCOPES: &str = "/pools/default/buckets/{bucket}/scopes/{*path}";
    let mut routes = vec![
        Route::get("/_health", Need::Nothing, health),
        Route::get("/pools", Need::Login, pools),
        Route::get("/pools/default", Need::Login, default_pool),
        Route::get(SCOPES, Need::Read, scopes),
        Route::post(SCOPES, Need::Login, no_collections),
        Route::get("/query/service", Need::Login, no_queries),
        Route::post("/query/service", Need::Login, no_queries),
        Route::post("/_p/query/query/service", Need::Login, no_queries),
    ];
    let methods = [Method::POST, Method::PATCH, Method::DELETE];
    routes.extend(methods.map(|method| Route::new(method, IN_SCOPES, Need::Login, no_collections)));
    routes
}

/// Nothing is served before the server is ready, so any answer will do.
async fn health(_: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(&json!({"status": "ok"})))
}

async fn pools(request: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(&json!({
        "isAdminCreds": request.caller().is_administrator(),
        "isEnterprise": false,
        "implementationVersion": COUCHBASE_VERSION,
        "taproomVersion": env!("CARGO_PKG_VERSION"),
        "pools": [{"name": "default", "uri": "/pools/default"}],
    })))
}

async fn default_pool(request: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(
        &json!({"name": "default", "nodes": [this_node(&request)]}),
    ))
}

/// The one entry of every `nodes` list.
pub(super) fn this_node(request: &Request) -> Value {
    let advertised = &request.node().config.advertised;
    let called = request
        .header(HOST)
        .and_then(|host| host.parse::<Authority>().ok());
    let host = advertised
        .host
        .clone()
        .or(called.map(|called| called.host().to_owned()));
    let mut host = host.unwrap_or_else(|| request.link().local().ip().to_string());
    if host.contains(':') && !host.starts_with('[') {
        host = format!("[{host}]");
    }
    json!({
        "hostname": format!("{host}:{}", advertised.http_port),
        "otpNode": format!("taproom@{host}"),
        "thisNode": true,
        "os": std::env::consts::OS,
        "status": "healthy",
        "clusterMembership": "active",
        "version": COUCHBASE_VERSION,
        "services": ["kv"],
        "ports": {"direct": advertised.kv_port},
    })
}

async fn scopes(request: Request) -> Result<Reply, ApiError> {
    request.bucket()?;
    let collection = json!({"name": "_default", "uid": "0"});
    let scope = json!({"name": "_default", "uid": "0", "collections": [collection]});
    Ok(Reply::json(&json!({"uid": "0", "scopes": [scope]})))
}

async fn no_collections(_: Request) -> Result<Reply, ApiError> {
    Err(not_supported(
        "Taproom has only the default scope and collection; use a bucket, or a key prefix and a \
         type member",
    ))
}

async fn no_queries(_: Request) -> Result<Reply, ApiError> {
    Err(not_supported(
        "Taproom has no SQL++ (N1QL); use a view or _multiget",
    ))
}

/// Not 501, because clients retry server errors.
fn not_supported(reason: &str) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, "not_supported", reason)
}
