//! A record's key: from `--key`, its file's name, or its own `_id` or `id`.

use std::collections::HashSet;
use std::mem;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use taproom_store::{CollectionName, json};
use uuid::Uuid;

use super::report::{Place, Report, quoted};
use super::template::Template;

/// How many of a document's fields to name when it has no key.
const MAX_FIELDS_LISTED: usize = 12;
/// After this many records, a file that has shown no id is taken to have none.
const MAX_RECORDS_WITHOUT_ID: usize = 1000;
const NO_ID: &str = "there is no _id or id field to take keys from";

pub struct Keys<'a> {
    template: Option<Template>,
    report: &'a Report,
    file_names: HashSet<(CollectionName, String)>,
    /// The field that last gave a key in this file.
    id_field: Option<[String; 1]>,
    /// The records before the file's first id. They are rejected if one comes.
    without_id: Vec<Place>,
    first_without_id: Vec<u8>,
}

impl<'a> Keys<'a> {
    pub fn new(template: Option<Template>, report: &'a Report) -> Self {
        if template.as_ref().is_some_and(Template::is_constant) {
            report.note("The key template has no %field% or #generator#, so every key is the same");
        }
        Self {
            template,
            report,
            file_names: HashSet::new(),
            id_field: None,
            without_id: Vec::new(),
            first_without_id: Vec::new(),
        }
    }

    /// The key of a record, which may have a `file_name` of its own in some collection. With no
    /// key, it is rejected.
    pub fn of(
        &mut self,
        place: &Place,
        body: &[u8],
        file_name: Option<(&CollectionName, &str)>,
        is_table: bool,
    ) -> Result<Option<String>> {
        let report = self.report;
        let field = |path: &[String]| field_text(body, path, is_table, report);
        let key = if let Some(template) = &mut self.template {
            template.key(field)
        } else if let Some((collection, name)) = file_name {
            report.note("Keys come from file names; see --key");
            let is_new = self
                .file_names
                .insert((collection.clone(), name.to_owned()));
            let why = || "an earlier file has the same name, and so the same key; see --key".into();
            is_new.then(|| name.to_owned()).ok_or_else(why)
        } else if let Some(path) = self.find_id(body) {
            field(path)
        } else {
            if self.without_id.is_empty() {
                self.first_without_id = body.to_vec();
            }
            self.without_id.push(place.clone());
            if self.without_id.len() == MAX_RECORDS_WITHOUT_ID {
                self.end_file()?;
            }
            return Ok(None);
        };
        Ok(key.map_err(|why| report.reject(place, why)).ok())
    }

    /// The key that a deleted document would have had, if what is left of it tells.
    pub fn of_deleted(&mut self, body: &[u8], name: &str) -> Option<String> {
        let Some(template) = &mut self.template else {
            return Some(name.to_owned());
        };
        let field = |path: &[String]| field_text(body, path, false, self.report);
        template.is_repeatable().then(|| template.key(field).ok())?
    }

    /// Fails, with advice, if none of the file's records had an id.
    pub fn end_file(&mut self) -> Result<()> {
        self.id_field = None;
        match mem::take(&mut self.without_id).len() {
            0 => Ok(()),
            records => bail!(advice(&self.first_without_id, records == 1)),
        }
    }

    /// The path of the record's own id field, or else of the one that records before it had.
    fn find_id(&mut self, body: &[u8]) -> Option<&[String; 1]> {
        let ids = json::members(body).map(|(name, _)| json::unescape(name));
        let id = ids
            .filter(|name| name == "_id" || name.eq_ignore_ascii_case("id"))
            .min_by_key(|name| (name != "_id", name != "id"));
        if let Some(id) = id.filter(|id| self.id_field.as_ref().is_none_or(|[last]| last != id)) {
            let note = format!("Keys come from the field {}; see --key", quoted(&id));
            self.report.note(note);
            for place in self.without_id.drain(..) {
                self.report.reject(&place, "it has no _id or id field");
            }
            self.id_field = Some([id.into_owned()]);
        }
        self.id_field.as_ref()
    }
}

fn field_text(
    body: &[u8],
    path: &[String],
    is_table: bool,
    report: &Report,
) -> Result<String, String> {
    let fault = |fault| format!("the key's field {} {fault}", quoted(&path.join(".")));
    // A table has no nesting, but its column names may have dots.
    let descend = |value, name: &String| json::member(value, name);
    let value = (path.iter().try_fold(body, descend))
        .or_else(|| json::member(body, &path.join(".")))
        .ok_or_else(|| fault("is missing"))?;
    match without_mongo_wrapper(value) {
        b"null" | b"\"\"" => Err(fault("is empty")),
        [b'{' | b'[', ..] => mongo_uuid(value)
            .ok_or_else(|| fault("is an object or array; name a field inside it with --key")),
        text @ [b'"', ..] => {
            let text: String =
                serde_json::from_slice(text).map_err(|_| fault("is not valid Unicode"))?;
            // How mongoexport writes `_id` in CSV.
            let inside = text
                .strip_prefix("ObjectId(")
                .and_then(|id| id.strip_suffix(')'));
            let object_id = inside.filter(|id| is_table && path == ["_id"] && id.len() == 24);
            Ok(object_id.unwrap_or(&text).to_owned())
        }
        literal => {
            // Data frames write the id 12 as 12.0 once its column has had a gap.
            let text = String::from_utf8_lossy(literal);
            let whole = text
                .split_once('.')
                .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
            whole.inspect(|_| report.note("In keys, a number such as 12.0 is written as 12"));
            Ok(whole.map_or(&*text, |(whole, _)| whole).to_owned())
        }
    }
}

/// The inside of a value such as `{"$oid":".."}` or `{"$numberLong":".."}`.
fn without_mongo_wrapper(value: &[u8]) -> &[u8] {
    match only_member(value) {
        Some((b"$oid" | b"$uuid" | b"$date" | b"$symbol", inner)) => without_mongo_wrapper(inner),
        Some((name, inner)) if name.starts_with(b"$number") => inner,
        _ => value,
    }
}

/// Binary subtype 4, in either version of Extended JSON. The byte order of subtype 3 is unknown.
fn mongo_uuid(value: &[u8]) -> Option<String> {
    let [base64, subtype] = match json::pick(value, ["$binary", "$type"]) {
        [Some(binary), None] => json::pick(binary, ["base64", "subType"]),
        first_version => first_version,
    };
    let bytes = BASE64_STANDARD.decode(&*json::string(base64?)?).ok()?;
    let uuid = Uuid::from_slice(&bytes).ok()?;
    matches!(subtype?, b"\"04\"" | b"\"4\"").then(|| uuid.to_string())
}

pub fn only_member(object: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut members = json::members(object);
    members.next().filter(|_| members.next().is_none())
}

pub fn is_list_of_objects(value: &[u8]) -> bool {
    json::elements(value).any(|element| element.starts_with(b"{"))
}

/// Whether a name can stand in a command that is suggested to the user.
pub fn is_plain(name: &str) -> bool {
    name.chars()
        .all(|c| c.is_alphanumeric() || " _-".contains(c))
}

/// Advice for a file without ids, from its first record. If that seems to wrap the real documents,
/// it suggests unwrapping them first, since `--key` would store the wrapper as one document.
fn advice(record: &[u8], is_alone: bool) -> String {
    let (name, largest) = json::members(record)
        .max_by_key(|(_, value)| value.len())
        .unwrap_or_default();
    let name = json::unescape(name);
    let name = if is_plain(&name) { &name } else { "NAME" };
    let holds_only_objects = || json::members(record).all(|(_, value)| value.starts_with(b"{"));
    let filter = match largest {
        _ if is_list_of_objects(largest) => format!(".\"{name}\"[]"),
        [b'{', ..] if only_member(record).is_some() => format!(".\"{name}\""),
        [b'{', ..] if is_alone && holds_only_objects() => {
            "to_entries[] | .value + {id: .key}".into()
        }
        _ => return format!("{NO_ID}; {}", suggest_template(record)),
    };
    let unwrap = format!("if the documents are inside, pipe it through jq -c '{filter}'");
    if is_alone {
        format!("it is one object with no _id or id; {unwrap}, or else store it with taproom put")
    } else {
        format!("{NO_ID}; {unwrap}, or else {}", suggest_template(record))
    }
}

fn suggest_template(record: &[u8]) -> String {
    let fields: Vec<_> = json::members(record)
        .filter(|(_, value)| !matches!(*value, [b'{' | b'[', ..] | b"null"))
        .map(|(name, _)| json::unescape(name))
        .take(MAX_FIELDS_LISTED)
        .collect();
    let usable = || fields.iter().filter(|name| is_plain(name));
    let likeliest = ["key", "uuid", "id", "code", "name"]
        .iter()
        .find_map(|ending| usable().find(|name| name.to_lowercase().ends_with(ending)))
        .or_else(|| usable().next());
    let Some(name) = likeliest else {
        return "pass a template such as --key '#MONO_INCR#'".into();
    };
    let fields: Vec<_> = fields.iter().map(|name| quoted(name)).collect();
    let fields = fields.join(", ");
    format!("pass a template such as --key '%{name}%' or --key '#MONO_INCR#' (fields: {fields})")
}
