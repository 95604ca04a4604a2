//! The connection pool, and the one place where a request is sent, timed and retried.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http_body_util::{BodyExt as _, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, RETRY_AFTER};
use hyper::{Method, Request, Response, Uri};
use hyper_rustls::{ConfigBuilderExt as _, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::{CertificateDer, pem::PemObject as _};
use rustls::{ClientConfig, RootCertStore};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// Longer than the minute that the server gives an index to catch up.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(75);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, so that a write is not sent down a connection that the server is about to close.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// The server sends heartbeats no faster.
const MIN_SILENCE: Duration = Duration::from_millis(100);
const MAX_SILENCE: Duration = Duration::from_secs(30);

pub(crate) const JSON: &str = "application/json";

/// Percent-encodes a bucket name or key for use in a path given to [`Client::request`].
pub fn escape(segment: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(segment, RESERVED).to_string()
}

/// A server. Clones share its connections.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    pool: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    options: ClientBuilder,
}

/// Options for a [`Client`].
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    url: String,
    authorization: Option<String>,
    root_certificates: Option<Vec<u8>>,
    timeout: Duration,
    retries: u32,
}

/// A request that can be sent more than once.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    method: Method,
    path: String,
    pub headers: Vec<(HeaderName, String)>,
    body: Bytes,
    /// Whether a `line` in an error is a line of the body.
    pub is_atomic: bool,
    /// Whether a follower that has had an answer sends it. A 502 or 504, which a proxy gives while
    /// the server is away, then counts as a lost connection.
    pub is_following: bool,
}

impl Call {
    pub fn new(method: Method, path: String) -> Self {
        Self {
            method,
            path,
            headers: Vec::new(),
            body: Bytes::new(),
            is_atomic: false,
            is_following: false,
        }
    }

    /// Adds `name=value`, already escaped, to the query string.
    pub fn parameter(mut self, pair: &str) -> Self {
        self.path
            .push(if self.path.contains('?') { '&' } else { '?' });
        self.path.push_str(pair);
        self
    }

    pub fn body(mut self, content_type: &str, body: impl Into<Bytes>) -> Self {
        self.headers.push((CONTENT_TYPE, content_type.to_owned()));
        self.body = body.into();
        self
    }
}

impl ClientBuilder {
    /// Logs in as this user.
    pub fn credentials(mut self, user: &str, password: &str) -> Self {
        let token = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.authorization = Some(format!("Basic {token}"));
        self
    }

    /// Trusts these PEM certificates instead of the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.root_certificates = Some(pem.into());
        self
    }

    /// How long to wait for a reply to start, and then for its body. The default is 75 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How many times to send a request again after 429 or 503. The default is 4.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Checks the options. Connections are made when they are first needed.
    pub fn build(self) -> Result<Client> {
        let uri = self.url.parse::<Uri>().unwrap_or_default();
        if uri
            .authority()
            .is_some_and(|authority| authority.as_str().contains('@'))
        {
            return Err(Error::Invalid("give credentials apart from the URL".into()));
        }
        let uses_tls = match uri.scheme_str() {
            Some("http") => false,
            Some("https") => true,
            _ => {
                let url = &self.url;
                return Err(Error::Invalid(format!(
                    "{url:?} is not an HTTP address such as http://127.0.0.1:8091"
                )));
            }
        };
        let tls = self
            .tls_config(uses_tls)
            .map_err(|error| Error::Invalid(format!("cannot set up TLS: {error}")))?;

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .build(connector);
        Ok(Client(Arc::new(Shared {
            pool,
            options: self,
        })))
    }

    fn tls_config(
        &self,
        uses_tls: bool,
    ) -> std::result::Result<ClientConfig, Box<dyn std::error::Error>> {
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds anywhere"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut roots = RootCertStore::empty();
        match &self.root_certificates {
            Some(pem) => {
                for certificate in CertificateDer::pem_slice_iter(pem) {
                    roots.add(certificate?)?;
                }
                if roots.is_empty() {
                    return Err("the root certificates hold no PEM certificate".into());
                }
            }
            // Reading the system's roots is slow, and a container may have none.
            None if uses_tls => return Ok(config.with_native_roots()?.with_no_client_auth()),
            None => {}
        }
        Ok(config.with_root_certificates(roots).with_no_client_auth())
    }
}

impl Client {
    /// A client for the server at `url`, with no credentials and the default options.
    pub fn new(url: &str) -> Result<Self> {
        Self::builder(url).build()
    }

    /// Starts a client for the server at `url`, such as `http://127.0.0.1:8091`.
    pub fn builder(url: &str) -> ClientBuilder {
        ClientBuilder {
            url: url.trim_end_matches('/').to_owned(),
            authorization: None,
            root_certificates: None,
            timeout: DEFAULT_TIMEOUT,
            retries: DEFAULT_RETRIES,
        }
    }

    /// Calls any JSON route. `path` starts with `/`, may have a query string, and is sent as it
    /// is: see [`escape`]. An empty reply is `null`.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let mut call = Call::new(method, path.to_owned());
        if let Some(body) = body {
            call = call.body(JSON, body.to_string());
        }
        let reply = self.send(&call).await?.into_body();
        if reply.is_empty() {
            return Ok(Value::Null);
        }
        Ok(serde_json::from_slice(&reply)?)
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        Ok(serde_json::from_slice(self.send(call).await?.body())?)
    }

    pub(crate) async fn send(&self, call: &Call) -> Result<Response<Bytes>> {
        let (head, body) = self.open(call).await?.into_parts();
        let body = self.wait(body.collect()).await?.to_bytes();
        Ok(Response::from_parts(head, body))
    }

    /// Sends `call` until it succeeds or fails for good, and leaves the body to be read.
    pub(crate) async fn open(&self, call: &Call) -> Result<Response<Incoming>> {
        let mut retries = 0;
        loop {
            let reply = self.wait(self.0.pool.request(self.prepare(call)?)).await?;
            let (status, asked_pause) = (reply.status(), retry_after(&reply));
            if status.is_success() {
                return Ok(reply);
            }
            let body = self.wait(reply.into_body().collect()).await?.to_bytes();
            if call.is_following && matches!(status.as_u16(), 502 | 504) {
                return Err(Error::Connection {
                    url: self.0.options.url.clone(),
                    cause: format!("HTTP {status}"),
                });
            }
            let of_line = call.is_atomic.then(|| Error::of_line(status, &body));
            let error = of_line
                .flatten()
                .unwrap_or_else(|| Error::from_reply(status, &body));
            let is_passing = matches!(error, Error::Throttled(_) | Error::Unavailable(_));
            if !is_passing || retries == self.0.options.retries || asked_pause > MAX_PAUSE {
                return Err(error);
            }
            tokio::time::sleep(asked_pause + jittered(FIRST_PAUSE, retries)).await;
            retries += 1;
        }
    }

    /// The next bytes of a reply, or `None` at its end.
    pub(crate) async fn chunk(&self, body: &mut Incoming) -> Result<Option<Bytes>> {
        while let Some(frame) = self.wait(async { body.frame().await.transpose() }).await? {
            if let Ok(data) = frame.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// How long the server may keep a follower waiting, so that quiet is not taken for a timeout.
    pub(crate) fn longest_silence(&self) -> Duration {
        (self.0.options.timeout / 2).clamp(MIN_SILENCE, MAX_SILENCE)
    }

    fn prepare(&self, call: &Call) -> Result<Request<Full<Bytes>>> {
        let options = &self.0.options;
        let mut request = Request::builder()
            .method(&call.method)
            .uri(format!("{}{}", options.url, call.path));
        if let Some(authorization) = &options.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        for (name, value) in &call.headers {
            request = request.header(name, value);
        }
        request
            .body(Full::new(call.body.clone()))
            .map_err(|error| Error::Invalid(format!("cannot form the request: {error}")))
    }

    /// Runs one step of network I/O under the timeout.
    pub(crate) async fn wait<T, E: std::error::Error>(
        &self,
        step: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        let ClientBuilder { url, timeout, .. } = &self.0.options;
        let outcome = tokio::time::timeout(*timeout, step).await;
        outcome
            .map_err(|_| Error::Timeout(*timeout))?
            .map_err(|error| {
                let mut cause: &dyn std::error::Error = &error;
                while let Some(deeper) = cause.source() {
                    cause = deeper;
                }
                Error::Connection {
                    url: url.clone(),
                    cause: cause.to_string(),
                }
            })
    }
}

// By hand, to keep the password out of logs.
impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Client")
            .field(&self.0.options.url)
            .finish()
    }
}

fn retry_after(reply: &Response<Incoming>) -> Duration {
    let seconds = reply
        .headers()
        .get(RETRY_AFTER)
        .and_then(|v| v.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0))
}

/// A pause that doubles with each retry. It is random so that clients which were refused
/// together do not come back together.
pub(crate) fn jittered(first: Duration, retries: u32) -> Duration {
    let ceiling = first
        .saturating_mul(2_u32.saturating_pow(retries))
        .min(MAX_PAUSE);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}
