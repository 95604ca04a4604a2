//! What look-ups and mutations have in common on the wire.

use bitflags::bitflags;
use taproom_store::Tombstones;

use crate::kv::frame::Fields;
use crate::kv::status::{Failure, Status};

const MAX_SPECS: usize = 16;

bitflags! {
    /// How one spec's path and value are meant.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct PathFlags: u8 {
        const CREATE_PARENTS = 0x01;
        const ATTRIBUTE = 0x04;
        const MACRO = 0x10;
        const BINARY = 0x20;
    }

    /// How a command treats its document.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct DocumentFlags: u8 {
        /// Creates it if it is absent.
        const UPSERT = 0x01;
        /// Creates it, and refuses one that is present.
        const INSERT = 0x02;
        /// A tombstone counts as present.
        const ACCESS_DELETED = 0x04;
        /// What it creates is a tombstone.
        const CREATE_AS_DELETED = 0x08;
        /// Makes a tombstone a document.
        const REVIVE = 0x10;
        /// Lets a cluster's standby answer.
        const REPLICA_READ = 0x20;
    }
}

impl PathFlags {
    pub fn parse(byte: u8) -> Result<Self, Failure> {
        let flags = Self::from_bits_truncate(byte);
        let needs_attribute = flags.intersects(Self::MACRO | Self::BINARY);
        if (needs_attribute && !flags.is_attribute()) || flags.contains(Self::MACRO | Self::BINARY)
        {
            let reason = "only an attribute can be a macro or binary, and none can be both";
            return Err(Failure::new(Status::InvalidPathFlags, reason));
        }
        Ok(flags)
    }

    pub fn is_attribute(self) -> bool {
        self.contains(Self::ATTRIBUTE)
    }
}

impl DocumentFlags {
    pub fn tombstones(self) -> Tombstones {
        if self.contains(Self::ACCESS_DELETED) {
            Tombstones::Visible
        } else {
            Tombstones::Hidden
        }
    }
}

/// Cuts a command's value into its specs. `spec` returns `None` where the value ends too soon.
pub fn parse_specs<T>(
    value: &[u8],
    mut spec: impl FnMut(&mut Fields<'_>) -> Option<Result<T, Failure>>,
) -> Result<Vec<T>, Failure> {
    let (mut fields, mut specs) = (Fields(value), Vec::new());
    loop {
        specs.push(
            spec(&mut fields)
                .ok_or_else(|| Failure::invalid("a sub-document spec is cut short"))??,
        );
        if fields.0.is_empty() {
            return Ok(specs);
        }
        if specs.len() == MAX_SPECS {
            return Err(Failure::new(
                Status::InvalidCombination,
                format!("a command has at most {MAX_SPECS} paths"),
            ));
        }
    }
}

/// Takes the flags of a command's specs, in order.
pub fn check_attributes_come_first(flags: impl Iterator<Item = PathFlags>) -> Result<(), Status> {
    if flags.is_sorted_by_key(|flags| !flags.is_attribute()) {
        Ok(())
    } else {
        Err(Status::AttributesOutOfOrder)
    }
}

/// A command with one path, whose opcode is the operation. libcouchbase sends these.
pub struct SinglePath<'a> {
    pub flags: u8,
    pub path: &'a [u8],
    pub value: &'a [u8],
    /// The rest of the extras, which are as in the command with several paths.
    pub extras: &'a [u8],
}

impl<'a> SinglePath<'a> {
    /// The extras start with u16 path length and u8 path flags, and the body with the path.
    pub fn parse(extras: &'a [u8], body: &'a [u8]) -> Result<Self, Failure> {
        let cut_short = || Failure::invalid("a sub-document command is cut short");
        let (&[high, low, flags], extras) = extras.split_first_chunk().ok_or_else(cut_short)?;
        let path_bytes = u16::from_be_bytes([high, low]).into();
        let (path, value) = body.split_at_checked(path_bytes).ok_or_else(cut_short)?;
        Ok(Self {
            flags,
            path,
            value,
            extras,
        })
    }
}

pub fn unknown_operation(opcode: u8) -> Failure {
    Failure::new(
        Status::InvalidCombination,
        format!("sub-document operation {opcode:#04x} does not belong in this command"),
    )
}
