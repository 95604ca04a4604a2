//! The scanner against `serde_json`, on generated and then mangled text.

use serde_json::Value;

use super::*;

const SCALARS: [&str; 12] = [
    "null",
    "true",
    "false",
    "0",
    "-1.50",
    "2e+3",
    r#""""#,
    r#""a\"b\\""#,
    r#""\u00e9\ud83c\udf7a\n""#,
    r#""},]""#,
    r#""a long run of plain text, then é and \"more\" of it""#,
    r#""type""#,
];
const NAMES: [&str; 5] = ["a", "type", r"typ\u0065", r"a\\b", ""];

pub(super) fn generate(random: &mut fastrand::Rng, depth: usize) -> String {
    let space = ["", "", " ", "\r\n\t"][random.usize(..4)];
    let is_object = random.bool();
    if depth == 0 || random.u8(..4) == 0 {
        return format!("{space}{}{space}", SCALARS[random.usize(..SCALARS.len())]);
    }
    let items: Vec<String> = (0..random.usize(..4))
        .map(|_| {
            let name = NAMES[random.usize(..NAMES.len())];
            let value = generate(random, depth - 1);
            if is_object {
                format!("{space}\"{name}\"{space}:{value}")
            } else {
                value
            }
        })
        .collect();
    let (open, close) = if is_object { ('{', '}') } else { ('[', ']') };
    format!("{space}{open}{}{space}{close}", items.join(","))
}

fn skim_to_tree(text: &[u8]) -> Option<Value> {
    Some(match text.trim_ascii().first()? {
        b'{' => members(text)
            .map(|(name, value)| Some((unescape(name).into_owned(), skim_to_tree(value)?)))
            .collect::<Option<Value>>()?,
        b'[' => elements(text)
            .map(skim_to_tree)
            .collect::<Option<Value>>()?,
        b'"' => string(text.trim_ascii())?.into(),
        _ => serde_json::from_slice(text).ok()?,
    })
}

#[test]
fn validating_and_skimming_agree_with_a_tree_parser() {
    const NOISE: &[u8] = b"\"\\{}[],:0-.e \n\x00\xff";
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut text = generate(&mut random, 3).into_bytes();
        let place = random.usize(..text.len());
        match random.u8(..4) {
            0 => text.truncate(place),
            1 => text[place] = NOISE[random.usize(..NOISE.len())],
            _ => {}
        }
        let shown = String::from_utf8_lossy(&text);
        let skimmed = skim_to_tree(&text);
        let found = validate_and_find(&text, Some("type"));
        if let Ok(tree) = serde_json::from_slice::<Value>(&text) {
            assert_eq!(skimmed.as_ref(), Some(&tree), "{shown}");
            assert_eq!(found, Ok(member(&text, "type")), "{shown}");
            let longer = [&text[..], b" }\xff"].concat();
            assert_eq!(validate_first(&longer), Ok(text.trim_ascii_end().len()));
            let names = ["a", "type"];
            assert_eq!(pick(&text, names), names.map(|name| member(&text, name)));
            for name in ["type", "a\\b"] {
                assert_eq!(
                    member(&text, name).and_then(skim_to_tree).as_ref(),
                    tree.get(name)
                );
            }
        } else {
            // Skipping accepts lone surrogates and huge exponents, as JavaScript does.
            let skipped = serde_json::from_slice::<serde::de::IgnoredAny>(&text);
            assert_eq!(
                found.is_ok(),
                skipped.is_ok() && shown.as_bytes() == text,
                "{shown}"
            );
        }
    }
}

#[test]
fn nesting_is_accepted_up_to_the_limit() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(validate(nested(MAX_DEPTH).as_bytes()), Ok(()));
    assert_eq!(
        validate(nested(MAX_DEPTH + 1).as_bytes())
            .unwrap_err()
            .offset,
        MAX_DEPTH
    );
}

#[test]
fn a_quote_an_escape_or_a_control_character_is_seen_anywhere_in_a_long_string() {
    const LENGTH: usize = 200;
    for place in 0..LENGTH {
        let with = |text| format!("\"{}{text}{}\"", "a".repeat(place), "é".repeat(LENGTH));
        assert_eq!(validate(with("\\\"").as_bytes()), Ok(()));
        for (bad, offset) in [("\n", place + 1), ("\\x", place + 1), ("\"", place + 2)] {
            assert_eq!(validate(with(bad).as_bytes()).unwrap_err().offset, offset);
        }
    }
}
