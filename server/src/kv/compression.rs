//! Values that arrive compressed with Snappy. They are stored, and sent back, as they were before.

use bytes::Bytes;
use taproom_store::{Error, MAX_DOCUMENT_BYTES};

use super::features::{Feature, Features};
use super::frame::{Header, JSON_DATATYPE, SNAPPY_DATATYPE};
use super::opcode::Opcode;
use super::selection::Selection;
use super::status::{Failure, Status};
use crate::net::{FREE_BYTES, Lease};

/// Whether the frame's datatype says any more than that its value is JSON.
#[inline]
pub fn is_encoded(header: &Header) -> bool {
    header.datatype & !JSON_DATATYPE != 0
}

/// How large an encoded value says that it is, if this client may send it with this command.
pub fn inflated_bytes(
    header: &Header,
    opcode: Opcode,
    features: Features,
    value: &[u8],
) -> Result<usize, Failure> {
    if header.datatype & !JSON_DATATYPE != SNAPPY_DATATYPE {
        return Err(Failure::unsupported(
            "a value is plain, JSON or Snappy; attributes go in sub-document commands",
        ));
    }
    if !features.has(Feature::Snappy) || !opcode.carries_body() {
        return Err(Failure::invalid(
            "only a document's body can be compressed, once HELLO has granted Snappy",
        ));
    }
    match snap::raw::decompress_len(value).map_err(|error| damaged(&error))? {
        size_bytes if size_bytes > MAX_DOCUMENT_BYTES => Err(Error::TooLarge { size_bytes }.into()),
        size_bytes => Ok(size_bytes),
    }
}

/// `lease` covers the result, which has `bytes`.
pub async fn inflate(
    selection: &Selection,
    value: Bytes,
    bytes: usize,
    lease: Lease,
) -> Result<Bytes, Failure> {
    let inflate = move || match snap::raw::Decoder::new().decompress_vec(&value) {
        Ok(inflated) => Ok(lease.attach(inflated.into())),
        Err(error) => Err(damaged(&error)),
    };
    if bytes <= FREE_BYTES {
        return inflate();
    }
    selection.bucket().scans().run(inflate).await?
}

fn damaged(error: &snap::Error) -> Failure {
    Failure::new(
        Status::Invalid,
        format!("the value cannot be inflated: {error}"),
    )
}
