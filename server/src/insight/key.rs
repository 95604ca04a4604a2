//! Keys as they appear in reports.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The most characters of a key that a sentence quotes.
const QUOTED_CHARS_MAX: usize = 120;

/// The members that name a key in a JSON object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    /// A string, or any JSON for a view's key.
    key: Value,
    /// The exact bytes of a key that is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
}

impl Key {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self {
            key: String::from_utf8_lossy(bytes).into(),
            key_base64: str::from_utf8(bytes)
                .is_err()
                .then(|| BASE64_STANDARD.encode(bytes)),
        }
    }

    /// A view's key. What Rust cannot hold, such as half a surrogate pair, stays as JSON text.
    pub fn from_json(text: &str) -> Self {
        Self {
            key: serde_json::from_str(text).unwrap_or_else(|_| text.into()),
            key_base64: None,
        }
    }

    /// Adds the key's members to a JSON object.
    pub fn added_to(self, mut object: Value) -> Value {
        object["key"] = self.key;
        if let Some(exact) = self.key_base64 {
            object["key_base64"] = exact.into();
        }
        object
    }

    /// The key for use in a sentence: as JSON, on one line, and cut if it is long.
    pub fn quoted(&self) -> String {
        let json = self.key.to_string();
        let mut quoted = String::new();
        for character in json.chars().take(QUOTED_CHARS_MAX) {
            // JSON lets through some characters that a terminal would obey.
            if character.is_control() {
                quoted.extend(character.escape_unicode());
            } else {
                quoted.push(character);
            }
        }
        if json.chars().nth(QUOTED_CHARS_MAX).is_some() {
            quoted.push('…');
        }
        quoted
    }
}

/// Any user's text, for use in a sentence.
pub fn quoted(text: &str) -> String {
    Key::from_bytes(text.as_bytes()).quoted()
}
