//! The attributes that are not stored, but describe a document or the server.

use serde_json::{Value, json};
use taproom_store::{Cas, Document, json};

use crate::insight::now;

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
const CHECKSUM: &str = "value_crc32c";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Virtual {
    /// Its metadata. This is the only way an SDK can read an expiry.
    Document,
    /// The names of its stored attributes.
    Names,
    /// The clock, by which clients tell that a transaction has been abandoned.
    Vbucket,
}

impl Virtual {
    fn name(self) -> &'static str {
        match self {
            Self::Document => "$document",
            Self::Names => "$XTOC",
            Self::Vbucket => "$vbucket",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let mut all = [Self::Document, Self::Names, Self::Vbucket].into_iter();
        all.find(|known| known.name() == name)
    }

    /// An object whose one member is this attribute, or as much of it as `path` needs.
    pub fn object(self, document: &Document, vbucket_uuid: u64, path: &[u8]) -> Vec<u8> {
        let value = match self {
            Self::Document => {
                let mut described = describe(document, vbucket_uuid);
                // The checksum reads the whole body, so it is worked out only when asked for.
                if path == self.name().as_bytes() || path.ends_with(CHECKSUM.as_bytes()) {
                    described[CHECKSUM] = checksum(&document.body).into();
                }
                described
            }
            Self::Names => (json::members(&document.attributes))
                .map(|(name, _)| json::unescape(name))
                .collect(),
            Self::Vbucket => json!({"HLC": {"now": now().as_secs().to_string(), "mode": "real"}}),
        };
        json!({self.name(): value}).to_string().into()
    }
}

pub fn checksum(body: &[u8]) -> String {
    format!("{:#010x}", crc32c::crc32c(body))
}

fn describe(document: &Document, vbucket_uuid: u64) -> Value {
    let (meta, hex) = (document.meta, |number: u64| format!("{number:#018x}"));
    let has_attributes = json::members(&document.attributes).next().is_some();
    let datatype: &[&str] = match (meta.is_json, has_attributes) {
        (true, true) => &["json", "xattr"],
        (true, false) => &["json"],
        (false, true) => &["xattr"],
        (false, false) => &["raw"],
    };
    let mut described = json!({
        "CAS": hex(meta.cas.0),
        "vbucket_uuid": hex(vbucket_uuid),
        "seqno": hex(meta.seqno.0),
        "revid": meta.revision.to_string(),
        // A tombstone's expiry only says when it will be forgotten.
        "exptime": if meta.is_tombstone() { 0 } else { meta.expiry },
        "flags": meta.flags,
        "value_bytes": document.body.len(),
        "datatype": datatype,
        "deleted": meta.is_tombstone(),
    });
    // A CAS is the clock's nanoseconds, and a lock hides it.
    if meta.cas != Cas::LOCKED {
        let seconds = meta.cas.0 / NANOSECONDS_PER_SECOND;
        described["last_modified"] = seconds.to_string().into();
    }
    described
}
