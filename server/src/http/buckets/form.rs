//! A bucket's settings as clients name them, in a form or a JSON object.

use std::str::FromStr;

use hyper::StatusCode;
use serde_json::{Map, Value, json};
use taproom_store::{Durability, Settings};

use crate::http::{ApiError, Reply, Request};

const MAX_FORM_BYTES: usize = 64 << 10;
/// The note that keeps the level as it was named, since several mean the same on one node.
const LEVEL_NOTE: &str = "durabilityMinLevel";
const SETTINGS: [&str; 8] = [
    "name",
    "ramQuota",
    "ramQuotaMB",
    "maxTTL",
    "flushEnabled",
    "durabilityMinLevel",
    "hotTypes",
    "typeField",
];
/// How many ignored fields a warning names.
const MAX_WARNINGS: usize = 16;

/// The durability that a level's name asks for. With one node, a majority is that node.
pub fn durability_named(level: &str) -> Option<Durability> {
    match level {
        "none" | "majority" => Some(Durability::Logged),
        "persist" | "majorityAndPersistActive" | "persistToMajority" => Some(Durability::Persist),
        _ => None,
    }
}

/// The fields that would give a bucket these settings.
pub fn as_form(settings: &Settings) -> Map<String, Value> {
    let level = match (settings.notes.get(LEVEL_NOTE), settings.min_durability) {
        (Some(named), _) => named,
        (None, Durability::Logged) => "none",
        (None, Durability::Persist) => "persistToMajority",
    };
    let fields = [
        ("ramQuotaMB", json!(settings.ram_quota_bytes >> 20)),
        ("hotTypes", json!(settings.hot_types.join(","))),
        ("typeField", json!(settings.type_field)),
        ("maxTTL", json!(settings.max_ttl_s)),
        ("flushEnabled", json!(settings.flush_enabled)),
        ("durabilityMinLevel", json!(level)),
    ];
    fields
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// The fields of a request to create or edit a bucket, all as text.
pub(super) struct Form(Vec<(String, String)>);

impl Form {
    /// Tells JSON from a form by its first character, since `curl -d` calls both a form.
    pub(super) async fn read(request: &mut Request) -> Result<Self, ApiError> {
        let body = request.text_up_to(MAX_FORM_BYTES).await?;
        let body = body.trim_ascii();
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

    pub(super) fn name(&self) -> Result<&str, ApiError> {
        let missing = || ApiError::bad_request("a new bucket needs a name").blaming("name");
        self.get("name").ok_or_else(missing)
    }

    /// Changes the settings that the form names, and leaves the rest.
    pub(super) fn apply(&self, settings: &mut Settings) -> Result<(), ApiError> {
        if self.get("name").is_some_and(|name| name != settings.name) {
            return Err(ApiError::bad_request("a bucket cannot be renamed").blaming("name"));
        }
        for field in ["ramQuotaMB", "ramQuota"] {
            if let Some(mib) = self.parse(field, "a whole number of MiB", number::<u64>)? {
                settings.ram_quota_bytes = mib.saturating_mul(1 << 20);
            }
        }
        if let Some(seconds) = self.parse("maxTTL", "0 to 2147483647 seconds", |text| {
            u32::try_from(number::<i32>(text)?).ok()
        })? {
            settings.max_ttl_s = seconds;
        }
        if let Some(enabled) = self.parse("flushEnabled", "1 or 0", flag)? {
            settings.flush_enabled = enabled;
        }
        let levels = "none, majority, majorityAndPersistActive or persistToMajority";
        if let Some((durability, level)) = self.parse("durabilityMinLevel", levels, |level| {
            Some((durability_named(level)?, level))
        })? {
            // SDKs read the level back, and know only Couchbase's names.
            let level = if level == "persist" {
                "persistToMajority"
            } else {
                level
            };
            settings.min_durability = durability;
            settings
                .notes
                .insert(LEVEL_NOTE.to_owned(), level.to_owned());
        }
        if let Some(types) = self.get("hotTypes") {
            settings.hot_types.clear();
            for name in types
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
            {
                if !settings.hot_types.iter().any(|known| known == name) {
                    settings.hot_types.push(name.to_owned());
                }
            }
        }
        if let Some(field) = self.get("typeField") {
            field.clone_into(&mut settings.type_field);
        }
        Ok(())
    }

    /// An empty reply. SDKs send many settings that mean nothing here, so an unknown one cannot be
    /// an error, but a header names it.
    pub(super) fn acknowledge(&self, status: StatusCode) -> Reply {
        let names = self.0.iter().map(|(name, _)| name);
        let ignored = names
            .filter(|name| !SETTINGS.contains(&name.as_str()))
            .take(MAX_WARNINGS);
        let ignored: Vec<_> = ignored
            .map(|name| format!("{name:.50}").escape_default().to_string())
            .collect();
        let reply = Reply::empty(status);
        if ignored.is_empty() {
            return reply;
        }
        reply.with_header(
            "x-warning",
            format!("ignored settings: {}", ignored.join(", ")),
        )
    }

    fn get(&self, field: &str) -> Option<&str> {
        let found = self.0.iter().rfind(|(name, _)| name == field);
        found.map(|(_, value)| value.as_str())
    }

    fn parse<'a, T>(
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

fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn flag(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "true" => Some(true),
        "0" | "false" => Some(false),
        _ => None,
    }
}
