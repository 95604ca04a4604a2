//! Turns JSON keys into bytes that compare as the keys collate.
//!
//! | JSON | Sort key |
//! |---|---|
//! | `null`, `false`, `true` | a tag |
//! | number | a tag, then the double's 8 bytes, arranged to compare as numbers do |
//! | string | a tag, ICU's root-locale sort key (which holds no zero), then a zero |
//! | array, object | a tag, the elements or the names and values in turn, then a zero |
//!
//! No sort key is a prefix of another, so anything may be appended without changing the order.
//! The encoding follows the text token by token, so no depth of nesting can exhaust the stack.

use std::sync::LazyLock;

use icu_collator::options::CollatorOptions;
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use taproom_store::json;

const END: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const NUMBER: u8 = 4;
const STRING: u8 = 5;
const ARRAY: u8 = 6;
const OBJECT: u8 = 7;

/// Raise this with every upgrade of `icu_collator` or its data.
const ICU_RELEASE: &str = "2.3";

static COLLATOR: LazyLock<CollatorBorrowed<'static>> = LazyLock::new(|| {
    CollatorBorrowed::try_new(CollatorPreferences::default(), CollatorOptions::default())
        .expect("the root collation is compiled in")
});

/// Identifies the collation: sort keys of different versions must not be compared.
///
/// A build may pick up a newer ICU than the one named above, so the version also covers the sort
/// keys of characters from all over Unicode, whose weights shift when any script is added.
pub fn version() -> u32 {
    static VERSION: LazyLock<u32> = LazyLock::new(|| {
        let probe: String = (0x20..0x250)
            .chain((0x250..0x2_0000).step_by(61))
            .filter_map(char::from_u32)
            .collect();
        let mut bytes = ICU_RELEASE.as_bytes().to_vec();
        let Ok(()) = COLLATOR.write_sort_key_to(&probe, &mut bytes);
        crc32fast::hash(&bytes)
    });
    *VERSION
}

/// Appends the sort key of `json`, which must be valid JSON.
pub fn encode(json: &[u8], out: &mut Vec<u8>) {
    for token in Tokens(json) {
        match token[0] {
            b'n' => out.push(NULL),
            b'f' => out.push(FALSE),
            b't' => out.push(TRUE),
            b'[' => out.push(ARRAY),
            b'{' => out.push(OBJECT),
            b']' | b'}' => out.push(END),
            b'"' => encode_string(token.get(1..token.len() - 1).unwrap_or_default(), out),
            _ => encode_number(parse_number(token).unwrap_or(0.0), out),
        }
    }
}

/// The value of `json`, if it is a number.
pub fn parse_number(json: &[u8]) -> Option<f64> {
    if !matches!(json.first()?, b'-' | b'0'..=b'9') {
        return None;
    }
    // Up to this many digits are exact, and most numbers are small and whole.
    if json.len() <= 15 && json.iter().all(u8::is_ascii_digit) {
        let digits = json.iter().map(|digit| i64::from(digit - b'0'));
        return Some(digits.fold(0, |sum, digit| sum * 10 + digit) as f64);
    }
    str::from_utf8(json).ok()?.parse().ok()
}

/// Appends the sort key of a number.
pub fn encode_number(number: f64, out: &mut Vec<u8>) {
    const SIGN: u64 = 1 << 63;
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    let ordered = if bits & SIGN == 0 { bits | SIGN } else { !bits };
    out.push(NUMBER);
    out.extend_from_slice(&ordered.to_be_bytes());
}

fn encode_string(escaped: &[u8], out: &mut Vec<u8>) {
    out.push(STRING);
    let Ok(()) = if escaped.contains(&b'\\') {
        // UTF-16, because an escape may stand for a lone surrogate, which `str` cannot hold.
        let units = json::code_units(&String::from_utf8_lossy(escaped));
        COLLATOR.write_sort_key_utf16_to(&units, out)
    } else {
        COLLATOR.write_sort_key_utf8_to(escaped, out)
    };
    out.push(END);
}

/// The length of the sort key that `bytes` starts with.
pub fn key_len(bytes: &[u8]) -> usize {
    let (mut len, mut depth) = (0, 0_usize);
    while let Some(&tag) = bytes.get(len) {
        len += 1;
        match tag {
            NUMBER => len += size_of::<f64>(),
            STRING => len += memchr::memchr(END, &bytes[len..]).map_or(0, |end| end + 1),
            ARRAY | OBJECT => depth += 1,
            END => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    len
}

/// How many bytes of a sort key stand for its first `level` elements. `None` if it is not an
/// array of at least that many.
pub fn prefix_len(sort_key: &[u8], level: u64) -> Option<usize> {
    if sort_key.first() != Some(&ARRAY) {
        return None;
    }
    (0..level).try_fold(1, |len, _| {
        (*sort_key.get(len)? != END).then(|| len + key_len(&sort_key[len..]))
    })
}

/// The scalars and brackets of JSON text.
struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let separates = |byte: u8| byte <= b' ' || byte == b',' || byte == b':';
        let text = &self.0[self.0.iter().position(|&byte| !separates(byte))?..];
        let len = match text[0] {
            b'[' | b']' | b'{' | b'}' => 1,
            _ => json::value_end(text, 0),
        };
        let (token, rest) = text.split_at(len.min(text.len()));
        self.0 = rest;
        Some(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sort_key(json: &str) -> Vec<u8> {
        let mut key = Vec::new();
        encode(json.as_bytes(), &mut key);
        assert_eq!(key_len(&[&key[..], b"tail"].concat()), key.len(), "{json}");
        key
    }

    #[test]
    fn keys_sort_by_type_and_then_by_value() {
        let ascending = r#"null false true -1e300 -1 -1e-300 0 0.5 2 10 "" "_" "\"" "~" "10" "2"
            "a" "A" "á" "aa" "b" "я" [] [null] [1] [1,[]] [1,{}] [2] ["a"] [[]] {} {"a":1}
            {"a":1,"b":1} {"a":2} {"b":0}"#;
        let keys: Vec<_> = ascending.split_whitespace().collect();
        for pair in keys.windows(2) {
            assert!(sort_key(pair[0]) < sort_key(pair[1]), "{pair:?}");
        }
    }

    #[test]
    fn different_spellings_can_be_one_key() {
        for (one, other) in [
            ("-0", "0.0"),
            ("1e0", "1"),
            (r#""é""#, r#""e\u0301""#),
            (r#""a\u0000b""#, r#""ab""#),
            (r#""\ud83c\udf7a\/""#, r#""🍺/""#),
            (r#"[ 1 , { "a" : 2 } ]"#, r#"[1,{"a":2}]"#),
        ] {
            assert_eq!(sort_key(one), sort_key(other), "{one}");
        }
    }

    #[test]
    fn prefixes_cover_whole_elements() {
        let json = r#"["a,]",[1,[2]],{"b":null}]"#;
        let key = sort_key(json);
        let two = sort_key(r#"["a,]",[1,[2]]]"#);
        assert_eq!(prefix_len(&key, 2), Some(two.len() - 1));
        assert_eq!(prefix_len(&key, 4), None);
        assert_eq!(prefix_len(&sort_key("7"), 1), None);
    }
}
