//! Fetching the server's reports on its buckets.

use anyhow::Result;
use serde::de::DeserializeOwned;
use taproom_client::{Client, Method, escape};

/// The bucket that was named, or else all of them.
pub async fn bucket_names(client: &Client, named: Option<&str>) -> Result<Vec<String>> {
    if let Some(name) = named {
        return Ok(vec![name.into()]);
    }
    let buckets = client.buckets().await?;
    Ok(buckets.into_iter().map(|bucket| bucket.name).collect())
}

/// Gets one of a bucket's reports, such as `_stats`.
pub async fn fetch<T: DeserializeOwned>(client: &Client, bucket: &str, route: &str) -> Result<T> {
    let path = format!("/{}/{route}", escape(bucket));
    let report = client.request(Method::GET, &path, None).await?;
    Ok(serde_json::from_value(report)?)
}
