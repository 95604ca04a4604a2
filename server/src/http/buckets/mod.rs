//! The bucket routes, in Couchbase's shapes.
//!
//! An SDK aborts its whole process on a reply that lacks a member it expects. So members are only
//! ever added here, and tests pin them.

mod inert;
mod settings;

use futures_util::future::try_join_all;
use hyper::StatusCode;
use serde_json::{Value, json};
use taproom_store::{Settings, VBUCKETS_NOTE};

use super::form::Form;
use super::{ApiError, Need, Reply, Request, Route};
use crate::access::Rights;
use crate::insight::reports::Question;
use crate::node::{HostedBucket, REPLICAS_NOTE};
use settings::{EFFECTIVE, apply};
pub(super) use settings::{as_form, durability_named};

const BUCKETS: &str = "/pools/default/buckets";

pub(super) fn routes() -> Vec<Route> {
    const BUCKET: &str = "/pools/default/buckets/{bucket}";
    vec![
        Route::get(BUCKETS, Need::Login, list),
        Route::post(BUCKETS, Need::Admin, create).audited("created a bucket"),
        Route::get(BUCKET, Need::AnyRight, get),
        Route::post(BUCKET, Need::InBucket(Rights::MANAGE), edit).audited("edited bucket"),
        Route::delete(BUCKET, Need::InBucket(Rights::MANAGE), remove).audited("dropped bucket"),
        Route::post(
            "/pools/default/buckets/{bucket}/controller/doFlush",
            Need::InBucket(Rights::FLUSH),
            flush,
        ),
        Route::get(
            "/pools/default/buckets/{bucket}/ddocs",
            Need::InBucket(Rights::QUERY),
            design_documents,
        ),
        Route::get("/{bucket}/_stats", Need::InBucket(Rights::MONITOR), stats),
    ]
}

async fn list(request: Request) -> Result<Reply, ApiError> {
    let mut buckets = request.node().buckets();
    buckets.retain(|bucket| request.caller().sees(bucket.name()));
    let described = buckets.iter().map(|hosted| describe(&request, hosted));
    Ok(Reply::json(&try_join_all(described).await?))
}

async fn get(request: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(&describe(&request, request.hosted()?).await?))
}

async fn read_settings(request: &mut Request) -> Result<Form, ApiError> {
    let form = Form::read(request).await?;
    // `Form::read` has noted the name for the log already.
    let [_name, settings @ ..] = &EFFECTIVE;
    form.note_for_audit(request, settings);
    Ok(form)
}

fn warn_of_ignored(request: &Request, form: &Form, status: StatusCode) -> Reply {
    let mut effective = Vec::from(EFFECTIVE);
    effective.push(VBUCKETS_NOTE);
    // Only a cluster has standbys to show as replicas.
    if request.node().cluster.is_some() {
        effective.push(REPLICAS_NOTE);
    }
    form.warn_of_ignored(&effective, Reply::empty(status))
}

async fn create(mut request: Request) -> Result<Reply, ApiError> {
    let form = read_settings(&mut request).await?;
    let missing = || ApiError::bad_request("a new bucket needs a name").blaming("name");
    let mut settings = Settings::named(form.get("name").ok_or_else(missing)?);
    apply(&form, &mut settings)?;
    request.node().create_bucket(settings).await?;
    Ok(warn_of_ignored(&request, &form, StatusCode::ACCEPTED))
}

async fn edit(mut request: Request) -> Result<Reply, ApiError> {
    let hosted = request.hosted()?.clone();
    let form = read_settings(&mut request).await?;
    let reply = warn_of_ignored(&request, &form, StatusCode::OK);
    let change = move |settings: &mut Settings| {
        let mut edited = settings.clone();
        apply(&form, &mut edited).map(|()| *settings = edited)
    };
    hosted.update_settings(change).await??;
    Ok(reply)
}

async fn remove(request: Request) -> Result<Reply, ApiError> {
    request.node().drop_bucket(request.hosted()?.name()).await?;
    Ok(Reply::empty(StatusCode::OK))
}

async fn flush(request: Request) -> Result<Reply, ApiError> {
    let hosted = request.hosted()?.clone();
    request
        .node()
        .flush_bucket(request.caller(), request.link().peer(), hosted)
        .await?;
    Ok(Reply::empty(StatusCode::OK))
}

async fn stats(request: Request) -> Result<Reply, ApiError> {
    Ok(Reply::json(
        &request.hosted()?.report(Question::Stats).await?,
    ))
}

async fn design_documents(request: Request) -> Result<Reply, ApiError> {
    let rows = request.hosted()?.views.designs().into_iter().map(|design| {
        let meta = json!({"id": format!("_design/{}", design.name), "rev": design.revision});
        format!(r#"{{"doc":{{"meta":{meta},"json":{}}}}}"#, design.body)
    });
    let rows = rows.collect::<Vec<_>>().join(",");
    Ok(Reply::bytes(super::JSON, format!(r#"{{"rows":[{rows}]}}"#)))
}

async fn describe(request: &Request, hosted: &HostedBucket) -> Result<Value, ApiError> {
    let (settings, stats) = (
        hosted.bucket.settings(),
        hosted.report(Question::Stats).await?,
    );
    let path = settings.name.replace('%', "%25");
    let uri = format!("{BUCKETS}/{path}");
    let controllers = if settings.flush_enabled {
        json!({"flush": format!("{uri}/controller/doFlush")})
    } else {
        json!({})
    };
    let mut object = json!({
        "name": settings.name,
        "uri": uri,
        "streamingUri": format!("/pools/default/bucketsStreaming/{path}"),
        "ddocs": {"uri": format!("{uri}/ddocs")},
        "quota": {"ram": settings.ram_quota_bytes, "rawRAM": settings.ram_quota_bytes},
        "controllers": controllers,
        "basicStats": {
            "itemCount": stats["items"],
            "memUsed": stats["ram_used_bytes"],
            "diskUsed": stats["disk_bytes"],
        },
    });
    if hosted.bucket.shared().is_some() {
        object["partitions"] = hosted.bucket.partition_count().into();
        object["basicStats"]["partial"] = (stats["partial"] == true).into();
    }
    let layout = request.topology().layout(&hosted.bucket);
    for (name, value) in layout.into_iter().chain(inert::defaults(&settings)) {
        object[name] = value;
    }
    for (name, value) in as_form(&settings) {
        object[name] = value;
    }
    Ok(object)
}
