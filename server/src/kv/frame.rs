//! A request's bytes: a 24-byte header, then framing extras, extras, key and value.
//!
//! ```text
//! 0 magic | 1 opcode | 2 key length | 4 extras length | 5 datatype | 6 vBucket
//! 8 body length | 12 opaque | 16 CAS
//! ```
//!
//! Under [`FLEXIBLE_MAGIC`], byte 2 is the length of the framing extras and byte 3 that of the
//! key. Integers are big-endian. The key decides the partition; the vBucket shows whether the
//! client goes by the map.

use taproom_store::Durability;

use super::status::{Failure, Status};

pub const HEADER_BYTES: usize = 24;
const MAGIC: u8 = 0x80;
const FLEXIBLE_MAGIC: u8 = 0x08;

/// The bits of a datatype, in requests and replies alike.
pub const JSON_DATATYPE: u8 = 0x01;
pub const SNAPPY_DATATYPE: u8 = 0x02;

pub fn is_request_magic(byte: u8) -> bool {
    matches!(byte, MAGIC | FLEXIBLE_MAGIC)
}

/// Takes big-endian fields off the front of some bytes.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub opcode: u8,
    pub datatype: u8,
    pub vbucket: u16,
    pub opaque: u32,
    pub cas: u64,
    framing_bytes: u8,
    extras_bytes: u8,
    key_bytes: u16,
    body_bytes: u32,
}

impl Header {
    /// `None` unless `bytes` start with the whole header of a request.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes.first_chunk::<HEADER_BYTES>()?);
        let (magic, opcode) = (fields.u8()?, fields.u8()?);
        let (framing_bytes, key_bytes) = match magic {
            MAGIC => (0, fields.u16()?),
            FLEXIBLE_MAGIC => (fields.u8()?, fields.u8()?.into()),
            _ => return None,
        };
        let (extras_bytes, datatype, vbucket) = (fields.u8()?, fields.u8()?, fields.u16()?);
        let (body_bytes, opaque, cas) = (fields.u32()?, fields.u32()?, fields.u64()?);
        Some(Self {
            opcode,
            datatype,
            vbucket,
            opaque,
            cas,
            framing_bytes,
            extras_bytes,
            key_bytes,
            body_bytes,
        })
    }

    pub fn frame_bytes(&self) -> usize {
        HEADER_BYTES.saturating_add(self.body_bytes as usize)
    }
}

/// The whole frames at the start of some bytes, each as its header and its body.
#[derive(Clone)]
pub struct Frames<'a>(pub &'a [u8]);

impl<'a> Iterator for Frames<'a> {
    type Item = (Header, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let header = Header::parse(self.0)?;
        let frame = self.0.split_off(..header.frame_bytes())?;
        Some((header, &frame[HEADER_BYTES..]))
    }
}

/// A frame's body, cut into its parts.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    framing: &'a [u8],
    pub extras: &'a [u8],
    pub key: &'a [u8],
    pub value: &'a [u8],
}

/// What the framing extras ask for.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub durability: Durability,
    pub keep_expiry: bool,
}

impl<'a> Parts<'a> {
    /// `None` if the header's lengths add up to more than the body.
    #[inline]
    pub fn split(header: &Header, body: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(body);
        Some(Self {
            framing: fields.bytes(header.framing_bytes.into())?,
            extras: fields.bytes(header.extras_bytes.into())?,
            key: fields.bytes(header.key_bytes.into())?,
            value: fields.0,
        })
    }

    #[inline]
    pub fn options(&self) -> Result<Options, Failure> {
        const DURABILITY: usize = 1;
        const TRACING: usize = 3;
        const KEEP_EXPIRY: usize = 5;

        let mut options = Options::default();
        let mut fields = Fields(self.framing);
        while !fields.0.is_empty() {
            let item = framing_item(&mut fields);
            match item.ok_or_else(|| Failure::invalid("the framing extras are cut short"))? {
                // One node is a majority. The level may be followed by a timeout, which clients
                // also keep themselves.
                (DURABILITY, [1] | [1, _, _]) => options.durability = Durability::Logged,
                (DURABILITY, [2 | 3] | [2 | 3, _, _]) => options.durability = Durability::Persist,
                (DURABILITY, _) => return Err(Status::DurabilityInvalidLevel.into()),
                (KEEP_EXPIRY, []) => options.keep_expiry = true,
                (TRACING, _) => {}
                // Ignoring one, such as impersonation, could do what the client meant to prevent.
                (id, _) => {
                    return Err(Failure::unsupported(format!(
                        "framing extra {id} is not supported"
                    )));
                }
            }
        }
        Ok(options)
    }
}

/// One byte with the id and the length in its nibbles, where 15 means "add the next byte".
fn framing_item<'a>(fields: &mut Fields<'a>) -> Option<(usize, &'a [u8])> {
    let nibbles = fields.u8()?;
    let mut widen = |nibble| match nibble {
        15 => Some(15 + usize::from(fields.u8()?)),
        _ => Some(usize::from(nibble)),
    };
    let (id, length) = (widen(nibbles >> 4)?, widen(nibbles & 15)?);
    Some((id, fields.bytes(length)?))
}
