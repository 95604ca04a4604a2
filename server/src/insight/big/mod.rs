//! Big keys: documents, arrays, objects and view keys that are over their thresholds.
//!
//! They are found by scans, which read the log and the indexes rather than watch writes, so the
//! write path pays nothing and the lists do not depend on what this process happened to see.

mod container;
mod documents;
mod scan;
mod view_keys;

use std::sync::Arc;

use serde_json::{Value, json};

use documents::DocumentScanner;
pub use scan::ScanContext;
use scan::{Scan, WAIT_MAX};
use view_keys::ViewKeyScanner;

/// One bucket's big keys.
pub struct BigKeys {
    documents: Arc<Scan<DocumentScanner>>,
    view_keys: Arc<Scan<ViewKeyScanner>>,
}

impl BigKeys {
    pub fn new(target: ScanContext) -> Self {
        let target = Arc::new(target);
        Self {
            documents: Arc::new(Scan::new(target.clone())),
            view_keys: Arc::new(Scan::new(target)),
        }
    }

    /// Scans up to the last acknowledged write. Returns false if that failed or is taking too long.
    pub async fn refresh(&self) -> bool {
        let both = async { tokio::join!(self.documents.refresh(), self.view_keys.refresh()) };
        tokio::time::timeout(WAIT_MAX, both).await == Ok((true, true))
    }

    pub(super) fn refresh_in_background(&self) {
        self.documents.refresh_in_background();
        self.view_keys.refresh_in_background();
    }

    /// What the last scans found, biggest first.
    pub fn to_json(&self, limit: usize) -> Value {
        json!({
            "documents": self.documents.to_json(limit),
            "view_keys": self.view_keys.to_json(limit),
        })
    }
}
