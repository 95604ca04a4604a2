//! The fields of a request, from a JSON object, a form or the URL.

use std::time::Duration;

use bytes::Bytes;
use taproom_sqlpp::{Error, ErrorKind, Result, Value, parse_duration};
use taproom_store::json;

use crate::http::buckets::durability_named;
use crate::node::sql::Request;

/// What the SDKs use unless they are told otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(75);
const MAX_TIMEOUT: Duration = Duration::from_hours(24);
const MAX_CONTEXT_ID_BYTES: usize = 256;
const MAX_PARAMETERS: usize = 1 << 16;

/// Fields that tune what Taproom lacks. Every statement reads fresh data, which meets any vector.
const IGNORED: [&str; 23] = [
    "auto_prepare",
    "controls",
    "creds",
    "duration_style",
    "encoded_plan",
    "error_limit",
    "kvtimeout",
    "max_parallelism",
    "memory_quota",
    "n1ql_feat_ctrl",
    "namespace",
    "pipeline_batch",
    "pipeline_cap",
    "pretty",
    "profile",
    "scan_cap",
    "scan_vector",
    "scan_vectors",
    "scan_wait",
    "sort_projection",
    "use_cbo",
    "use_fts",
    "use_replica",
];

pub struct Fields {
    pub request: Request,
    pub timeout: Duration,
    pub style: Style,
    /// Whether `scan_consistency` rules out a cached result.
    needs_fresh: bool,
}

/// What the reply has besides its results.
#[derive(Default)]
pub struct Style {
    pub context_id: Option<String>,
    pub omits_metrics: bool,
    pub omits_signature: bool,
}

/// One field's value.
struct Given<'a> {
    name: &'a str,
    bytes: Bytes,
    /// In a form, a string has no quotes.
    is_json: bool,
}

impl Given<'_> {
    fn refuse(&self, expected: &str) -> Error {
        ErrorKind::BadRequest.because(format!("{:.100} must be {expected}", self.name))
    }

    fn text(&self) -> Result<String> {
        let text = if self.is_json {
            json::string(&self.bytes)
        } else {
            Some(String::from_utf8_lossy(&self.bytes))
        };
        text.map(Into::into).ok_or_else(|| self.refuse("a string"))
    }

    /// SDKs send some numbers and flags as strings.
    fn parse<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
        let text =
            json::string(&self.bytes).unwrap_or_else(|| String::from_utf8_lossy(&self.bytes));
        parse(text.trim()).ok_or_else(|| self.refuse(expected))
    }

    fn flag(&self) -> Result<bool> {
        self.parse("true or false", |text| {
            text.to_ascii_lowercase().parse().ok()
        })
    }

    fn value(&self) -> Result<Value> {
        Value::from_json(&self.bytes)
            .map_err(|error| self.refuse(&format!("JSON, with any string in quotes: {error}")))
    }
}

impl Fields {
    /// Tells JSON from a form by its first character, since `curl -d` calls both a form.
    pub fn read(query: &str, body: &Bytes) -> Result<Self> {
        let mut fields = Self {
            request: Request::default(),
            timeout: DEFAULT_TIMEOUT,
            style: Style::default(),
            needs_fresh: false,
        };
        fields.read_form(query.as_bytes())?;
        if body.trim_ascii_start().starts_with(b"{") {
            json::validate(body).map_err(|error| {
                ErrorKind::BadRequest.because(format!("the request is not JSON: {error}"))
            })?;
            for (name, value) in json::members(body) {
                fields.set(&Given {
                    name: &json::unescape(name),
                    bytes: body.slice_ref(value),
                    is_json: true,
                })?;
            }
        } else {
            fields.read_form(body)?;
        }
        if fields.needs_fresh {
            fields.request.options.cache_ttl = Duration::ZERO;
        }
        Ok(fields)
    }

    fn read_form(&mut self, form: &[u8]) -> Result<()> {
        form_urlencoded::parse(form).try_for_each(|(name, value)| {
            self.set(&Given {
                name: &name,
                bytes: value.into_owned().into(),
                is_json: false,
            })
        })
    }

    fn set(&mut self, given: &Given<'_>) -> Result<()> {
        let Request {
            parameters,
            options,
            ..
        } = &mut self.request;
        if let Some(name) = given.name.strip_prefix(['$', '@']) {
            parameters.named.insert(name.to_owned(), given.value()?);
            return (parameters.named.len() <= MAX_PARAMETERS)
                .then_some(())
                .ok_or_else(too_many_parameters);
        }
        match given.name {
            _ if given.is_json && given.bytes == "null" => {}
            "statement" => self.request.text = Some(given.text()?),
            "prepared" => {
                self.request.prepared = Some(given.parse("a name", |it| Some(it.to_owned()))?);
            }
            "query_context" => self.request.context = given.text()?,
            "auto_execute" => self.request.auto_executes = given.flag()?,
            "args" => parameters.positional = positional(given)?,
            "readonly" => options.is_read_only = given.flag()?,
            "preserve_expiry" => options.preserves_expiry = given.flag()?,
            "metrics" => self.style.omits_metrics = !given.flag()?,
            "signature" => self.style.omits_signature = !given.flag()?,
            "client_context_id" => {
                let id = Some(given.text()?).filter(|id| id.len() <= MAX_CONTEXT_ID_BYTES);
                let too_long = || given.refuse(&format!("at most {MAX_CONTEXT_ID_BYTES} bytes"));
                self.style.context_id = Some(id.ok_or_else(too_long)?);
            }
            "timeout" => {
                // As in Couchbase, one that is not positive sets no limit of its own.
                let nanoseconds =
                    given.parse("a duration, such as 500ms or 1m30s", parse_duration)?;
                let timeout = u64::try_from(nanoseconds)
                    .ok()
                    .filter(|&it| it > 0)
                    .map(Duration::from_nanos);
                self.timeout = timeout.map_or(MAX_TIMEOUT, |it| it.min(MAX_TIMEOUT));
            }
            "cache_ttl" => {
                let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
                options.cache_ttl = given.parse("a number of seconds, 0 or more", seconds)?;
            }
            "scan_consistency" => {
                self.needs_fresh =
                    given.parse("not_bounded, request_plus or at_plus", |text| match &*text
                        .to_ascii_lowercase()
                    {
                        "not_bounded" => Some(false),
                        "request_plus" | "statement_plus" | "at_plus" => Some(true),
                        _ => None,
                    })?;
            }
            "durability_level" => {
                options.durability = given.parse(
                    "one of Couchbase's levels, such as persistToMajority",
                    |level| durability_named(if level.is_empty() { "none" } else { level }),
                )?;
            }
            "tximplicit" if !given.flag()? => {}
            "txid" | "tximplicit" | "txstmtnum" | "txtimeout" | "txdata" | "atrcollection"
            | "numatrs" => {
                return Err(ErrorKind::Syntax.because(format!(
                    "a query transaction ({}) is not supported",
                    given.name
                )));
            }
            name if IGNORED.contains(&name) => {}
            name => {
                return Err(ErrorKind::UnknownField
                    .because(format!("Unrecognized parameter in request: {name:.100}")));
            }
        }
        Ok(())
    }
}

fn too_many_parameters() -> Error {
    ErrorKind::BadRequest.because(format!(
        "a request may have {MAX_PARAMETERS} parameters; one may be a long array"
    ))
}

fn positional(given: &Given<'_>) -> Result<Vec<Value>> {
    if !matches!(given.value()?, Value::Array(_)) {
        return Err(given.refuse("an array"));
    }
    if json::elements(&given.bytes).count() > MAX_PARAMETERS {
        return Err(too_many_parameters());
    }
    let element = |text| {
        Given {
            bytes: given.bytes.slice_ref(text),
            ..*given
        }
        .value()
    };
    json::elements(&given.bytes).map(element).collect()
}
