//! SQL++ statements.

use hyper::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::client::{Call, JSON};
use crate::{Client, Error, Result};

/// A SQL++ statement, with the values of its parameters.
#[derive(Clone, Debug)]
#[must_use]
pub struct Statement {
    fields: Map<String, Value>,
    args: Vec<Value>,
}

impl Statement {
    /// Put values in with [`Self::arg`] and [`Self::param`], never into the text.
    pub fn new(text: &str) -> Self {
        Self {
            fields: Map::new(),
            args: Vec::new(),
        }
        .option("statement", text)
    }

    /// Adds a positional value. The first is `$1` or the first `?`, the second `$2`, and so on.
    pub fn arg(mut self, value: impl Into<Value>) -> Self {
        self.args.push(value.into());
        self
    }

    /// Gives the value of `$name`.
    pub fn param(self, name: &str, value: impl Into<Value>) -> Self {
        self.option(&format!("${name}"), value)
    }

    /// Sets any other field of the request, such as `cache_ttl`, `timeout` or `query_context`.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.to_owned(), value.into());
        self
    }
}

impl From<&str> for Statement {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

/// What a statement gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SqlResult<T> {
    /// Its results.
    pub rows: Vec<T>,
    /// How many documents it wrote or deleted.
    pub mutations: u64,
}

#[derive(Deserialize)]
struct Reply {
    results: Box<RawValue>,
    #[serde(default)]
    errors: Value,
    #[serde(default)]
    metrics: Value,
}

impl Client {
    /// Runs a statement, and gives all of its results. If it fails part-way, the error says how
    /// many of its writes were made.
    pub async fn sql<T: DeserializeOwned>(
        &self,
        statement: impl Into<Statement>,
    ) -> Result<SqlResult<T>> {
        let Statement { mut fields, args } = statement.into();
        fields.insert("args".to_owned(), args.into());
        let call = Call::new(Method::POST, "/query/service".to_owned());
        let reply: Reply = self
            .json(&call.body(JSON, Value::Object(fields).to_string()))
            .await?;
        let mutations = reply.metrics["mutationCount"].as_u64().unwrap_or(0);
        match Error::of_statement(&reply.errors, mutations) {
            Some(error) => Err(error),
            None => Ok(SqlResult {
                rows: serde_json::from_str(reply.results.get())?,
                mutations,
            }),
        }
    }
}
