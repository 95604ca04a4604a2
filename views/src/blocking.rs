//! Moving work that may wait off the async runtime.

use crate::script::Cancel;
use crate::{Error, Result};

/// Runs `work` on a thread that may block. If the caller goes away, `work` runs on, but the flag
/// that it is given is raised.
pub async fn run<T: Send + 'static>(work: impl FnOnce(&Cancel) -> T + Send + 'static) -> Result<T> {
    struct CancelOnDrop(Cancel);
    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }
    let guard = CancelOnDrop(Cancel::default());
    let cancel = guard.0.clone();
    tokio::task::spawn_blocking(move || work(&cancel))
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))
}
