//! Keeps the process's memory close to what its buckets use.
//!
//! Huge pages make random reads quicker, since fewer addresses need translating. They also keep
//! tens of megabytes of free memory resident. So they are used only when the quotas dwarf that.

use std::sync::Arc;
use std::time::Duration;

use super::Node;

/// The sum of RAM quotas from which huge pages are used.
const HUGE_PAGES_FROM_BYTES: u64 = 256 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(2);
const PURGE_DELAY_MS: std::ffi::c_long = 50;

/// Sets the allocator up, before any bucket is opened.
pub fn prepare() {
    // By default it keeps what was freed in the last seconds, which under load is a great deal.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    choose_pages(0);
}

/// Chooses the size of the pages that the process gets from now on.
pub(super) fn choose_pages(quota_bytes: u64) {
    let is_small = quota_bytes < HUGE_PAGES_FROM_BYTES;
    // Only speed and size depend on it, so a kernel that refuses does no harm.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(is_small);
    #[cfg(not(target_os = "linux"))]
    let _ = is_small;
}

/// Gives freed memory back to the system, and follows edits of quotas, until the server stops.
///
/// The allocator would do the first by itself, but only while it is being called.
pub async fn trim(node: Arc<Node>) {
    let rest = || {
        node.stopping
            .run_until_cancelled(tokio::time::sleep(TRIM_INTERVAL))
    };
    while rest().await.is_some() {
        choose_pages(node.quota_bytes());
        let _ = tokio::task::spawn_blocking(|| mimalloc::collect(true)).await;
    }
}
