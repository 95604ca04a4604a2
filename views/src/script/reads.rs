//! The arguments of a map function, cut down to the members that it reads.
//!
//! Building a JavaScript object costs far more than a typical map function, so a worker is sent
//! only what can affect the answer.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use taproom_store::vbucket_of;

use super::{Batch, Document, json};

/// `meta.vb` is the vBucket among this many, whatever number the bucket shows to the SDKs.
const VBUCKETS: usize = 1024;

/// What a function can see of one argument.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fields {
    #[default]
    All,
    Only(Vec<String>),
}

impl Fields {
    fn contains(&self, name: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|known| known.as_bytes() == name),
        }
    }
}

/// What a map function can see of `doc` and `meta`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reads {
    pub doc: Fields,
    pub meta: Fields,
}

impl Reads {
    /// Appends `[doc, meta]`.
    pub fn write_arguments(&self, batch: &Batch<'_>, position: usize, out: &mut Vec<u8>) {
        let document = &batch.documents()[position];
        out.push(b'[');
        if !document.is_json {
            json::write_string(out, &base64_body(document));
        } else if let Fields::Only(_) = self.doc
            && let Some(members) = batch.members(position)
        {
            out.push(b'{');
            for (name, value) in members.iter().filter(|(name, _)| self.doc.contains(name)) {
                for part in [b"\"".as_slice(), name, b"\":", value, b","] {
                    out.extend_from_slice(part);
                }
            }
            json::close(out, b'}');
        } else {
            out.extend_from_slice(document.body);
        }
        out.push(b',');
        self.write_meta(document, out);
        out.push(b']');
    }

    /// Appends `meta`.
    pub fn write_meta(&self, document: &Document<'_>, out: &mut Vec<u8>) {
        let Document {
            id,
            attributes,
            is_json,
            seqno,
            revision,
            cas,
            expiry,
            flags,
            ..
        } = *document;
        out.push(b'{');
        let mut member = |name: &str, write_value: &dyn Fn(&mut Vec<u8>)| {
            if self.meta.contains(name.as_bytes()) {
                json::write_string(out, name);
                out.push(b':');
                write_value(out);
                out.push(b',');
            }
        };
        member("id", &|out| json::write_string(out, id));
        member("rev", &|out| {
            json::write_string(
                out,
                &format!("{revision}-{cas:016x}{expiry:08x}{flags:08x}"),
            );
        });
        member("seq", &|out| json::write_string(out, &seqno.to_string()));
        member("vb", &|out| {
            json::write_string(out, &vbucket_of(id.as_bytes(), VBUCKETS).to_string());
        });
        member("expiration", &|out| json::write_number(out, expiry.into()));
        member("flags", &|out| json::write_number(out, flags.into()));
        member("type", &|out| {
            json::write_string(out, if is_json { "json" } else { "base64" });
        });
        if !is_json {
            member("att_reason", &|out| {
                json::write_string(out, "non-JSON mode");
            });
        }
        member("xattrs", &|out| {
            out.extend_from_slice(if attributes.is_empty() {
                b"{}"
            } else {
                attributes
            });
        });
        json::close(out, b'}');
    }
}

/// What `doc` is for a document that is not JSON.
pub fn base64_body(document: &Document<'_>) -> String {
    BASE64.encode(document.body)
}
