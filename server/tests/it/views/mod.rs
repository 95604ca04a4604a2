//! Views, through the HTTP routes.

mod cache;
mod collections;
mod designs;
mod files;
#[cfg(target_os = "linux")]
mod full_disk;
mod isolation;
mod live;
mod model;
mod nodes;
mod partitions;
mod queries;
mod rankings;
mod rereduce;

use serde_json::{Value, json};

use crate::support::{self, Client, Reply, Server};

const DESIGN: &str = "/b/_design/d";

/// A server whose bucket `b` has these documents, and these views in design document `d`.
fn serve(views: &Value, documents: impl IntoIterator<Item = (String, Value)>) -> Server {
    let server = Server::with_bucket("b");
    server.load("b", documents);
    define(&server, views);
    server
}

/// Documents `doc0000`, `doc0001` and so on, whose `n` is their number.
fn numbered(count: u32) -> impl Iterator<Item = (String, Value)> {
    (0..count).map(|n| (format!("doc{n:04}"), json!({"n": n})))
}

fn by_n() -> Value {
    json!({"v": {"map": "function (doc) { emit(doc.n, null); }"}})
}

#[track_caller]
fn define(client: &Client, views: &Value) {
    client.put(DESIGN, &json!({"views": views})).expect(201);
}

/// Queries a view of `d`, given as `VIEW?PARAMETERS`.
fn query(client: &Client, view: &str) -> Reply {
    client.get(&format!("{DESIGN}/_view/{view}"))
}

#[track_caller]
fn rows(client: &Client, view: &str) -> Vec<Value> {
    let mut reply = query(client, view).expect(200).json();
    serde_json::from_value(reply["rows"].take()).unwrap()
}

/// One member of each row.
#[track_caller]
fn column(client: &Client, view: &str, member: &str) -> Value {
    support::column(&rows(client, view), member)
}

#[track_caller]
fn info(client: &Client) -> Value {
    client.get(&format!("{DESIGN}/_info")).expect(200).json()
}
