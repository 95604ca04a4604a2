//! The REST interface.
//!
//! `session` takes each request through the same steps: `guard` decides who may, `route` finds the
//! handler, and the handler turns a [`Request`] into a [`Reply`] or an [`ApiError`]. Handlers are
//! thin: they parse, call one operation of the store or the views, and render.
//!
//! A read of a resident document is answered in its first poll, with one write and no timer.

mod buckets;
mod cluster;
mod documents;
mod error;
mod guard;
mod insight;
mod openapi;
mod output;
mod query;
mod reply;
mod request;
mod route;
mod session;
mod spare;
mod users;
mod views;

pub use error::ApiError;
pub use output::Output;
pub use query::Query;
pub use reply::{JSON, Reply};
pub use request::Request;
pub use route::{Need, Route};
use session::Session;
pub use session::{refusal, serve};

fn routes() -> Vec<Route> {
    [
        buckets::routes(),
        cluster::routes(),
        documents::routes(),
        insight::routes(),
        openapi::routes(),
        users::routes(),
        views::routes(),
        crate::console::routes(),
        crate::sample::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
