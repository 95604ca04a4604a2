//! Replacing a file all at once, so that a failure never costs the last good one.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, anyhow};

/// Has `write` fill a draft that only its owner can read, and renames that once it is synced.
pub async fn replace_file<T>(
    path: &Path,
    write: impl AsyncFnOnce(&mut File) -> Result<T>,
) -> Result<T> {
    // Renaming would replace a link, pipe or device instead of writing to it.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file()) {
        // The error becomes plain text, or `main` would take a broken pipe here for a closed
        // standard output, and report success.
        let written = write(&mut File::create(&path)?).await;
        return written.map_err(|error| anyhow!("{error:#}"));
    }
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new()
        .prefix(".taproom-draft")
        .tempfile_in(folder)?;
    let outcome = write(draft.as_file_mut()).await?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    File::open(folder)?.sync_all()?;
    Ok(outcome)
}
