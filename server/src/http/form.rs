//! The fields of a management request, sent as a form or a JSON object.

use std::str::FromStr;

use serde_json::{Map, Value};

use super::ignored::{self, X_WARNING};
use super::{ApiError, Reply, Request};

const MAX_FORM_BYTES: usize = 64 << 10;
/// The fields that the log shows on any route. Another might be a secret.
const AUDITED: [&str; 4] = ["name", "username", "roles", "groups"];

/// Every value is text.
pub(super) struct Form(Vec<(String, String)>);

impl Form {
    pub(super) async fn read(request: &mut Request) -> Result<Self, ApiError> {
        let form = Self::decode(request.text_up_to(MAX_FORM_BYTES).await?.trim_ascii())?;
        form.note_for_audit(request, &AUDITED);
        Ok(form)
    }

    pub(super) fn note_for_audit(&self, request: &Request, fields: &[&str]) {
        for field in fields {
            if let Some(value) = self.get(field) {
                request.note_for_audit(field, value);
            }
        }
    }

    /// Tells JSON from a form by its first character, since `curl -d` calls both a form.
    fn decode(body: &[u8]) -> Result<Self, ApiError> {
        if !body.starts_with(b"{") && !body.starts_with(b"[") {
            return Ok(Self(form_urlencoded::parse(body).into_owned().collect()));
        }
        let object: Map<String, Value> = serde_json::from_slice(body)
            .map_err(|error| ApiError::bad_request(format!("cannot read the settings: {error}")))?;
        let given = object.into_iter().filter(|(_, value)| !value.is_null());
        Ok(Self(
            given.map(|(name, value)| (name, as_text(value))).collect(),
        ))
    }

    /// SDKs and scripts send many settings that mean nothing here, so an unknown one cannot be an
    /// error, but a header names each that is not among the `effective`.
    pub(super) fn warn_of_ignored(&self, effective: &[&str], reply: Reply) -> Reply {
        let names = self.0.iter().map(|(name, _)| name);
        match ignored::among(names, effective) {
            Some(ignored) => reply.with_header(X_WARNING, format!("ignored settings: {ignored}")),
            None => reply,
        }
    }

    pub(super) fn get(&self, field: &str) -> Option<&str> {
        let found = self.0.iter().rfind(|(name, _)| name == field);
        found.map(|(_, value)| value.as_str())
    }

    /// The items of a field that has them joined by commas.
    pub(super) fn list(&self, field: &str) -> impl Iterator<Item = &str> {
        let items = self.get(field).unwrap_or_default().split(',');
        items.map(str::trim).filter(|item| !item.is_empty())
    }

    pub(super) fn require(&self, field: &'static str) -> Result<&str, ApiError> {
        let missing = || ApiError::bad_request(format!("{field} is missing")).blaming(field);
        self.get(field).ok_or_else(missing)
    }

    pub(super) fn parse<'a, T>(
        &'a self,
        field: &'static str,
        expected: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<Option<T>, ApiError> {
        let refuse = |text| {
            ApiError::bad_request(format!("{field} must be {expected}, but is {text:?}"))
                .blaming(field)
        };
        self.get(field)
            .map(|text| parse(text.trim()).ok_or_else(|| refuse(text)))
            .transpose()
    }
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Array(items) => items.into_iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

pub(super) fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

pub(super) fn flag(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "true" => Some(true),
        "0" | "false" => Some(false),
        _ => None,
    }
}
