//! Reading paths. Each spec is u8 operation, u8 path flags, u16 path length, path; and each is
//! answered with u16 status, u32 length, value.

use bytes::Bytes;
use taproom_store::json::edit::Step;
use taproom_store::{Document, Tombstones, json};

use super::spec::{
    DocumentFlags, PathFlags, SinglePath, check_attributes_come_first, parse_specs,
    unknown_operation,
};
use super::virtuals::Virtual;
use super::{attribute, path};
use crate::kv::output::{Head, Output, ReplyTo};
use crate::kv::status::{Failure, Status};

#[derive(Clone, Copy, PartialEq, Eq)]
enum LookupKind {
    WholeDocument,
    Get,
    Exists,
    Count,
}

struct LookupSpec {
    operation: LookupKind,
    flags: PathFlags,
    /// The virtual attribute that the path leads into, and the path.
    computed: Option<(Virtual, Vec<u8>)>,
    /// A bad path fails its own spec only.
    steps: Result<Vec<Step>, Status>,
}

pub struct Lookups {
    specs: Vec<LookupSpec>,
    is_single_path: bool,
    flags: DocumentFlags,
}

impl Lookups {
    pub fn parse(extras: &[u8], value: &[u8]) -> Result<Self, Failure> {
        let flags = document_flags(extras)?;
        let specs = parse_specs(value, |fields| {
            let (opcode, flags, path_bytes) = (fields.u8()?, fields.u8()?, fields.u16()?);
            Some(LookupSpec::new(
                opcode,
                flags,
                fields.bytes(path_bytes.into())?,
            ))
        })?;
        check_attributes_come_first(specs.iter().map(|spec| spec.flags))?;
        Ok(Self {
            specs,
            is_single_path: false,
            flags,
        })
    }

    pub fn parse_single(opcode: u8, extras: &[u8], body: &[u8]) -> Result<Self, Failure> {
        let single = SinglePath::parse(extras, body)?;
        let flags = document_flags(single.extras)?;
        if !single.value.is_empty() {
            return Err(Failure::invalid("a look-up takes no value"));
        }
        let specs = vec![LookupSpec::new(opcode, single.flags, single.path)?];
        Ok(Self {
            specs,
            is_single_path: true,
            flags,
        })
    }

    pub fn is_replica_read(&self) -> bool {
        self.flags.contains(DocumentFlags::REPLICA_READ)
    }

    pub fn tombstones(&self) -> Tombstones {
        self.flags.tombstones()
    }

    pub fn answer(&self, to: ReplyTo, vbucket_uuid: u64, document: &Document, output: &mut Output) {
        let (success, failure) = if document.meta.is_tombstone() {
            (
                Status::SuccessOnTombstone,
                Status::SomePathFailedOnTombstone,
            )
        } else {
            (Status::Success, Status::SomePathFailed)
        };
        let mut head = Head {
            status: success,
            cas: document.meta.cas.0,
            ..Head::default()
        };
        if self.is_single_path {
            return match self.specs[0].run(vbucket_uuid, document) {
                Ok(value) => output.reply_in_pieces(to, head, vec![value]),
                Err(status) => output.reply(to, Head { status, ..head }, &[]),
            };
        }
        let mut pieces = Vec::with_capacity(2 * self.specs.len());
        for spec in &self.specs {
            let (status, value) = match spec.run(vbucket_uuid, document) {
                Ok(value) => (Status::Success, value),
                Err(status) => {
                    head.status = failure;
                    (status, Bytes::new())
                }
            };
            let prefix = [&status.to_bytes()[..], &(value.len() as u32).to_be_bytes()].concat();
            pieces.extend([prefix.into(), value]);
        }
        output.reply_in_pieces(to, head, pieces);
    }
}

fn document_flags(extras: &[u8]) -> Result<DocumentFlags, Failure> {
    let allowed = DocumentFlags::ACCESS_DELETED | DocumentFlags::REPLICA_READ;
    match *extras {
        [] => Ok(DocumentFlags::empty()),
        [byte] if byte & !allowed.bits() == 0 => Ok(DocumentFlags::from_bits_truncate(byte)),
        _ => Err(Failure::unsupported(
            "these document flags are not supported in a look-up",
        )),
    }
}

impl LookupSpec {
    fn new(opcode: u8, flags: u8, path: &[u8]) -> Result<Self, Failure> {
        let operation = match opcode {
            0x00 => LookupKind::WholeDocument,
            0xc5 => LookupKind::Get,
            0xc6 => LookupKind::Exists,
            0xd2 => LookupKind::Count,
            _ => return Err(unknown_operation(opcode)),
        };
        let flags = PathFlags::parse(flags)?;
        let computed = flags.is_attribute().then(|| attribute::virtual_in(path));
        let computed = computed.transpose()?.flatten();
        let steps = match (operation, path) {
            (LookupKind::WholeDocument, [_, ..]) | (LookupKind::Get | LookupKind::Exists, []) => {
                Err(Status::PathInvalid)
            }
            _ => path::parse(path),
        };
        Ok(Self {
            operation,
            flags,
            computed: computed.map(|attribute| (attribute, path.to_vec())),
            steps,
        })
    }

    fn run(&self, vbucket_uuid: u64, document: &Document) -> Result<Bytes, Status> {
        let steps = self.steps.as_ref().map_err(|status| *status)?;
        let text: &Bytes = match &self.computed {
            Some((attribute, path)) => &attribute.object(document, vbucket_uuid, path).into(),
            None if self.flags.is_attribute() && !document.attributes.is_empty() => {
                &document.attributes
            }
            None if self.flags.is_attribute() || document.meta.is_tombstone() => {
                return Err(Status::PathNotFound);
            }
            None if self.operation == LookupKind::WholeDocument => {
                return Ok(document.body.clone());
            }
            None if document.meta.is_json => &document.body,
            None => return Err(Status::NotJson),
        };
        let value = path::value_at(text, steps)?;
        Ok(match (self.operation, value.first()) {
            (LookupKind::Exists, _) => Bytes::new(),
            (LookupKind::Count, Some(b'{')) => json::members(value).count().to_string().into(),
            (LookupKind::Count, Some(b'[')) => json::elements(value).count().to_string().into(),
            (LookupKind::Count, _) => return Err(Status::PathMismatch),
            _ if self.flags.contains(PathFlags::BINARY) => attribute::decode_binary(value)?.into(),
            _ => text.slice_ref(value),
        })
    }
}
