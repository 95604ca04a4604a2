//! Why users could not be read or changed.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    /// Nothing was changed, and the request must be corrected.
    #[error("{0}")]
    Invalid(String),
    #[error("there is no user named {0:?}")]
    NoSuchUser(String),
    #[error("there is no group named {0:?}")]
    NoSuchGroup(String),
    /// The file could not be read or replaced. The users in force are unchanged.
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// A cluster's catalog could not be read or changed.
    #[error(transparent)]
    Catalog(#[from] taproom_store::Error),
}
