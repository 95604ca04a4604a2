//! A document as a command's mutations change it, one after another.

use bytes::Bytes;
use taproom_store::{Attributes, Document, json};

use super::macros::Placeholders;
use super::splice::{self, PathChange};
use super::{attribute, path};
use crate::kv::status::Status;

/// One mutation of a path.
pub struct Splice<'a> {
    pub change: PathChange,
    pub path: &'a [u8],
    pub value: &'a [u8],
    pub creates_parents: bool,
}

impl Splice<'_> {
    fn apply(&self, text: &mut Vec<u8>) -> Result<Option<String>, Status> {
        splice::apply(
            text,
            self.change,
            self.path,
            self.value,
            self.creates_parents,
        )
    }
}

pub struct Draft {
    /// Not copied unless it changes.
    pub body: Bytes,
    is_json: bool,
    stored_attributes: Bytes,
    /// `None` until they change.
    attributes: Option<Vec<u8>>,
    pub placeholders: Placeholders,
}

impl Draft {
    pub fn of(old: &Document) -> Self {
        Self {
            body: old.body.clone(),
            is_json: old.meta.is_json,
            stored_attributes: old.attributes.clone(),
            attributes: None,
            placeholders: Placeholders::new(),
        }
    }

    pub fn set_body(&mut self, body: Bytes) {
        self.is_json = json::validate(&body).is_ok();
        self.body = body;
    }

    /// A counter gives its new value.
    pub fn splice_body(&mut self, splice: &Splice<'_>) -> Result<Option<String>, Status> {
        if !self.is_json {
            return Err(Status::NotJson);
        }
        let mut text = Vec::from(std::mem::take(&mut self.body));
        let sum = splice.apply(&mut text)?;
        self.body = text.into();
        Ok(sum)
    }

    pub fn splice_attributes(&mut self, splice: &Splice<'_>) -> Result<Option<String>, Status> {
        let stored = || attribute::object(&self.stored_attributes).to_vec();
        splice.apply(self.attributes.get_or_insert_with(stored))
    }

    pub fn copy_attribute_to_body(&mut self, path: &[u8], is_binary: bool) -> Result<(), Status> {
        let stored = attribute::object(&self.stored_attributes);
        let attributes = self.attributes.as_deref().unwrap_or(stored);
        let value = path::value_at(attributes, &path::parse(path)?)?;
        // A macro has no value yet.
        if self.placeholders.are_in(value) {
            return Err(Status::InvalidCombination);
        }
        let body = if is_binary {
            attribute::decode_binary(value)?
        } else {
            value.to_vec()
        };
        self.set_body(body.into());
        Ok(())
    }

    pub fn has_new_attributes(&self) -> bool {
        self.attributes.is_some()
    }

    /// Keeps only what survives a deletion: the system attributes.
    pub fn delete(&mut self) {
        let attributes = self
            .attributes
            .as_deref()
            .unwrap_or(&self.stored_attributes);
        self.attributes = Some(Attributes::system_only(attributes).into());
        self.body.clear();
    }

    /// The attributes and the body.
    pub fn finish(self) -> (Attributes, Bytes) {
        let attributes = match self.attributes {
            Some(changed) => self.placeholders.resolve(changed, &self.body),
            None => self.stored_attributes.into(),
        };
        (attributes, self.body)
    }
}
