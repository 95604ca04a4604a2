//! A generated beer sample in the shape of Couchbase's `beer-sample`, with reviews.
//!
//! The places are real. Every brewery, beer, user and review is invented, from fixed seeds, so the
//! sample is the same on every run.
//!
//! There are two layers. The catalogue is the breweries and their beers. The review layer is the
//! users, their comments, and the `ratings` and `comments` members of each beer. A beer's reviews
//! depend on that beer alone, so [`add_reviews`] can also put them on a stream of real beers.

mod catalogue;
mod dice;
mod names;
mod places;
mod reviews;
mod styles;
#[cfg(test)]
mod tests;
mod views;

pub use reviews::{add_reviews, users};
pub use views::{beer_design_document, reviews_design_document};

/// The bucket that the sample goes in.
pub const BUCKET: &str = "beer-sample";

/// The document types that a beer page reads, which should be the last to leave RAM.
pub const HOT_TYPES: [&str; 3] = ["beer", "comment", "user"];

/// The key of a beer that is always in the sample, with a full page of reviews, one by `user:525`.
pub const FEATURED_BEER: &str = "copper_heron_brewing-harbor_fog_porter";

/// A key and the JSON text to store under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// The document's key.
    pub key: String,
    /// The document, as JSON.
    pub body: String,
}

/// The whole sample, generated as it is read. A document comes after those it refers to, except
/// that a comment comes before the beer that lists it.
pub fn documents() -> impl Iterator<Item = Document> + Send {
    users().chain(catalogue::documents())
}
