//! Key templates, in the language of cbimport's `--generate-key`.

use std::mem;
use std::str::FromStr;

use taproom_store::json;

use super::report::quoted;

/// How many of a document's fields to name when it has no key.
const MAX_FIELDS_LISTED: usize = 12;

/// A recipe for keys. It holds the state of its counters.
#[derive(Clone, Debug)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    /// The names to descend by.
    Field(Vec<String>),
    /// The next number to give.
    Counter(u128),
    Uuid,
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some(start) = text.find(['%', '#']) {
            parts.push(Part::Text(text[..start].to_owned()));
            let (mark, rest) = text[start..].split_at(1);
            let (inside, rest) = rest.split_once(mark).ok_or_else(|| {
                format!("a {mark} is not closed; write {mark}{mark} for the sign itself")
            })?;
            parts.push(match (mark, inside) {
                (_, "") => Part::Text(mark.to_owned()),
                ("%", path) => Part::Field(field_path(path)?),
                (_, "UUID") => Part::Uuid,
                (_, "MONO_INCR") => Part::Counter(1),
                (_, other) => Part::Counter(counter_start(other).ok_or_else(|| {
                    format!("#{other}# is not #MONO_INCR#, #MONO_INCR[N]# or #UUID#")
                })?),
            });
            text = rest;
        }
        parts.push(Part::Text(text.to_owned()));
        Ok(Self(parts))
    }
}

fn counter_start(text: &str) -> Option<u128> {
    text.strip_prefix("MONO_INCR[")?
        .strip_suffix(']')?
        .parse::<u64>()
        .ok()
        .map(u128::from)
}

/// Splits at dots outside backticks. Two backticks stand for one.
fn field_path(path: &str) -> Result<Vec<String>, String> {
    let (mut names, mut name, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = path.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if characters.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => is_quoted = !is_quoted,
            '.' if !is_quoted => names.push(mem::take(&mut name)),
            other => name.push(other),
        }
    }
    names.push(name);
    if is_quoted || names.iter().any(String::is_empty) {
        return Err(format!(
            "%{path}% has an unclosed backtick or an empty field name"
        ));
    }
    Ok(names)
}

impl Template {
    /// The template that takes the key from this document's `_id` or `id`, and that field's name.
    pub fn for_id_of(document: &[u8]) -> Result<(Self, String), String> {
        let names = || json::members(document).map(|(name, _)| json::unescape(name));
        let id = (names().find(|name| name == "_id"))
            .or_else(|| names().find(|name| name == "id"))
            .or_else(|| names().find(|name| name.eq_ignore_ascii_case("id")));
        match id {
            Some(name) => Ok((
                Self(vec![Part::Field(vec![name.to_string()])]),
                name.into_owned(),
            )),
            None => Err(suggestion(document)),
        }
    }

    /// Whether every document would get the same key.
    pub fn is_constant(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Text(_)))
    }

    /// The next document's key, or why it has none.
    pub fn key(&mut self, document: &[u8]) -> Result<String, String> {
        // Every part is evaluated even after one fails, so that the counters follow the input:
        // mending a rejected record and loading again then moves no other record's key.
        let parts: Vec<_> = (self.0.iter_mut())
            .map(|part| match part {
                Part::Text(text) => Ok(text.clone()),
                Part::Field(path) => field_text(document, path),
                Part::Counter(next) => Ok(mem::replace(next, *next + 1).to_string()),
                Part::Uuid => Ok(uuid::Uuid::new_v4().to_string()),
            })
            .collect();
        parts.into_iter().collect()
    }
}

fn field_text(document: &[u8], path: &[String]) -> Result<String, String> {
    let fault = |fault| format!("the key's field {} {fault}", quoted(&path.join(".")));
    // A table has no nesting, but its column names may have dots.
    let value = (path
        .iter()
        .try_fold(document, |value, name| json::member(value, name)))
    .or_else(|| json::member(document, &path.join(".")))
    .ok_or_else(|| fault("is missing"))?;
    match without_mongo_wrapper(value) {
        b"null" | b"\"\"" => Err(fault("is empty")),
        [b'{' | b'[', ..] => Err(fault(
            "is an object or array; name a field inside it with --key",
        )),
        text @ [b'"', ..] => {
            let text: String =
                serde_json::from_slice(text).map_err(|_| fault("is not valid Unicode"))?;
            // How mongoexport writes an id in CSV.
            let object_id = text
                .strip_prefix("ObjectId(")
                .and_then(|id| id.strip_suffix(')'));
            Ok(object_id
                .filter(|id| id.len() == 24)
                .map_or_else(|| text.clone(), str::to_owned))
        }
        literal => {
            // Data frames write the id 12 as 12.0 once its column has had a gap.
            let text = String::from_utf8_lossy(literal);
            let whole = text
                .split_once('.')
                .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
            Ok(whole.map_or(&*text, |(whole, _)| whole).to_owned())
        }
    }
}

/// The inside of a value such as `{"$oid":".."}` or `{"$numberLong":".."}`.
fn without_mongo_wrapper(value: &[u8]) -> &[u8] {
    let mut members = json::members(value);
    match (members.next(), members.next()) {
        (Some(([b'$', ..], inner)), None) => without_mongo_wrapper(inner),
        _ => value,
    }
}

fn suggestion(document: &[u8]) -> String {
    let fields: Vec<_> = json::members(document)
        .filter(|(_, value)| !matches!(*value, [b'{' | b'[', ..] | b"null"))
        .map(|(name, _)| json::unescape(name))
        .take(MAX_FIELDS_LISTED)
        .collect();
    let is_plain = |name: &str| {
        name.chars()
            .all(|c| c.is_alphanumeric() || " _-".contains(c))
    };
    let usable = || fields.iter().filter(|name| is_plain(name));
    let likeliest = ["key", "uuid", "id", "code", "name"]
        .iter()
        .find_map(|ending| usable().find(|name| name.to_lowercase().ends_with(ending)))
        .or_else(|| usable().next());
    let start = "there is no _id or id field to take keys from; pass a template such as";
    match likeliest {
        Some(name) => {
            let fields: Vec<_> = fields.iter().map(|name| quoted(name)).collect();
            format!(
                "{start} --key '%{name}%' or --key '#MONO_INCR#' (fields: {})",
                fields.join(", ")
            )
        }
        None => format!("{start} --key '#MONO_INCR#'"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(template: &str, documents: &[&str]) -> Vec<String> {
        let mut template: Template = template.parse().unwrap();
        let key = |document: &&str| template.key(document.as_bytes()).unwrap_or_else(|why| why);
        documents.iter().map(key).collect()
    }

    #[test]
    fn templates_mean_what_they_do_in_cbimport() {
        let beer = r#"{"name":"Porter","abv":5.0,"a.b":true,"a":{"b":"é"},"x`":7}"#;
        for (template, key) in [
            ("beer::%name%::#MONO_INCR#", "beer::Porter::1"),
            ("%a.b%/%`a.b`%/%abv%/%x``%", "é/true/5/7"),
            ("100%%##%name%#MONO_INCR[100]#", "100%#Porter100"),
        ] {
            assert_eq!(keys(template, &[beer]), [key]);
        }
    }

    #[test]
    fn a_rejected_record_still_uses_up_its_number() {
        assert_eq!(
            keys(
                "%n%-#MONO_INCR#",
                &[r#"{"n":"a"}"#, "{}", r#"{"n":null}"#, r#"{"n":"d"}"#]
            ),
            [
                "a-1",
                r#"the key's field "n" is missing"#,
                r#"the key's field "n" is empty"#,
                "d-4"
            ]
        );
    }

    #[test]
    fn a_malformed_template_is_refused() {
        for template in ["%name", "a#b", "#NOW#", "#MONO_INCR[x]#", "%a..b%", "%`a%"] {
            assert!(template.parse::<Template>().is_err(), "{template}");
        }
    }
}
