//! Documents of one type and one exact size, which can be checked at the speed of `memcmp`.

use super::{Documents, prose, serial};

const BEFORE_TYPE: &[u8] = br#"{"type":""#;
const BEFORE_SERIAL: &[u8] = br#"","serial":""#;
const BEFORE_TEXT: &[u8] = br#"","user_id":525,"beer_id":"harbour-amber_ale","rating":4.5,"verified":true,"tags":["draught","seasonal"],"updated":"2024-07-22T20:00:20Z","text":""#;
const AFTER_TEXT: &[u8] = br#""}"#;

#[derive(Clone, Copy)]
pub struct Plain {
    /// The `type` field, and the start of the key.
    pub kind: &'static str,
    pub bytes: usize,
    /// Each version of a document has a different text.
    pub version: u32,
}

impl Plain {
    /// The 500-byte documents that most suites use.
    pub const SMALL: Self = Self {
        kind: "comment",
        bytes: 500,
        version: 0,
    };

    /// Whether `body` is exactly document `number`.
    pub fn matches(&self, number: u32, body: &[u8]) -> bool {
        let serial = serial(number);
        let mut parts = self.parts(number, &serial).into_iter();
        parts
            .try_fold(body, <[u8]>::strip_prefix)
            .is_some_and(<[u8]>::is_empty)
    }

    pub fn key(&self, number: u32) -> String {
        format!("{}:{}", self.kind, String::from_utf8_lossy(&serial(number)))
    }

    pub fn key_bytes(&self) -> usize {
        self.kind.len() + ":01234567".len()
    }

    fn parts<'a>(&self, number: u32, serial: &'a [u8]) -> [&'a [u8]; 7] {
        let kind = self.kind.as_bytes();
        let mut parts = [
            BEFORE_TYPE,
            kind,
            BEFORE_SERIAL,
            serial,
            BEFORE_TEXT,
            b"",
            AFTER_TEXT,
        ];
        let fixed_bytes: usize = parts.iter().map(|part| part.len()).sum();
        parts[5] = prose(number + self.version, self.bytes - fixed_bytes).as_bytes();
        parts
    }
}

impl Documents for Plain {
    fn write_key(&self, number: u32, out: &mut Vec<u8>) {
        out.extend_from_slice(self.kind.as_bytes());
        out.push(b':');
        out.extend_from_slice(&serial(number));
    }

    fn write_body(&self, number: u32, out: &mut Vec<u8>) {
        for part in self.parts(number, &serial(number)) {
            out.extend_from_slice(part);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_json_of_its_stated_size_and_matches_only_itself() {
        for bytes in [500, 50_000] {
            let documents = Plain {
                bytes,
                ..Plain::SMALL
            };
            let mut body = Vec::new();
            documents.write_body(1020, &mut body);
            assert_eq!(body.len(), bytes);
            serde_json::from_slice::<serde_json::Value>(&body).unwrap();
            assert!(documents.matches(1020, &body));
            assert!(!documents.matches(1021, &body));
            assert!(!documents.matches(1020, &body[..bytes - 1]));
            assert!(
                !Plain {
                    version: 1,
                    ..documents
                }
                .matches(1020, &body)
            );
        }
    }
}
