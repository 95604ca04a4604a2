//! The REST interface.
//!
//! `connection` hands each request to the [`layers`], which route it, decide who may, and call its
//! handler. A handler turns a [`Request`] into a [`Reply`] or an [`ApiError`]. Handlers are thin:
//! they parse, call one operation of the store or the views, and render.
//!
//! A read of a resident document is answered in its first poll, with one write and no timer.

mod audit;
mod bootstrap;
mod buckets;
mod cluster;
mod collections;
mod connection;
mod console;
mod documents;
mod error;
mod events;
mod expiry;
mod form;
mod header_case;
mod ignored;
mod insight;
mod layers;
mod need;
mod openapi;
mod output;
mod params;
mod query;
mod rbac;
mod reply;
mod request;
mod request_line;
mod reuse;
mod route;
mod samples;
mod session;
mod setup;
mod sql;
mod transport;
mod users;
mod views;

use std::sync::LazyLock;

pub use connection::{refusal, serve};
use error::ApiError;
use need::Need;
use output::Output;
use query::Query;
use reply::{JSON, Reply};
use request::Request;
use route::{Route, Router};
use session::Session;

/// Every route.
pub fn router() -> &'static Router {
    static ROUTER: LazyLock<Router> = LazyLock::new(|| Router::new(routes()));
    &ROUTER
}

fn routes() -> Vec<Route> {
    [
        bootstrap::routes(),
        buckets::routes(),
        cluster::routes(),
        collections::routes(),
        console::routes(),
        documents::routes(),
        insight::routes(),
        openapi::routes(),
        rbac::routes(),
        samples::routes(),
        setup::routes(),
        sql::routes(),
        users::routes(),
        views::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
