//! `/_users`: the administrator adds, shows and removes users.

use serde_json::json;

use super::{ApiError, Need, Reply, Request, Route};
use crate::access::AccessError;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/_users", Need::Admin, list),
        Route::get("/_users/{name}", Need::Admin, get),
        Route::put("/_users/{name}", Need::Admin, put),
        Route::delete("/_users/{name}", Need::Admin, delete),
    ]
}

async fn list(request: Request) -> Result<Reply, ApiError> {
    let users = request.node().access.users();
    let users: Vec<_> = users.iter().map(|user| &**user).collect();
    Ok(Reply::json(&json!({"users": users})))
}

async fn get(request: Request) -> Result<Reply, ApiError> {
    let name = request.param("name");
    let user = request.node().access.user(&name);
    Ok(Reply::json(
        &*user.ok_or_else(|| AccessError::NoSuchUser(name.into()))?,
    ))
}

async fn put(mut request: Request) -> Result<Reply, ApiError> {
    let edit = request.json().await?;
    (request.node().access.put_user(&request.param("name"), edit)).await?;
    get(request).await
}

async fn delete(request: Request) -> Result<Reply, ApiError> {
    request
        .node()
        .access
        .delete_user(&request.param("name"))
        .await?;
    Ok(Reply::json(&json!({"ok": true})))
}
