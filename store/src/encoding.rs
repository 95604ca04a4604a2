//! Encodings that several of the store's files share.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// `bytes` followed by their CRC-32.
pub(crate) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// What [`with_checksum`] was given, if it is intact.
pub(crate) fn without_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(content).to_le_bytes() == *checksum).then_some(content)
}

/// The bytes of a derived file: `magic`, which names its encoding, the content and a checksum.
pub(crate) fn seal(magic: &[u8], content: &impl Serialize) -> Vec<u8> {
    let bytes = postcard::to_extend(content, magic.to_vec());
    with_checksum(bytes.expect("writing to a vector cannot fail"))
}

/// What [`seal`] was given, if it is intact and has this `magic`.
pub(crate) fn unseal<T: DeserializeOwned>(magic: &[u8], bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(without_checksum(bytes)?.strip_prefix(magic)?).ok()
}

/// Serialises a set of sequence numbers, for `#[serde(with)]`.
pub(crate) mod seqno_set {
    use roaring::RoaringTreemap;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(set: &RoaringTreemap, out: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        set.serialize_into(&mut bytes).map_err(ser::Error::custom)?;
        out.serialize_bytes(&bytes)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<RoaringTreemap, D::Error> {
        RoaringTreemap::deserialize_from(<&[u8]>::deserialize(input)?).map_err(de::Error::custom)
    }
}
