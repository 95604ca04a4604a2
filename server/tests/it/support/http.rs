//! A small blocking HTTP/1.1 client. It sends what it is given, so tests can send odd things.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{PATIENCE, column};

pub const JSON: (&str, &str) = ("content-type", "application/json");

/// Percent-encodes a key or a parameter's value.
pub fn encode(text: impl AsRef<[u8]>) -> String {
    percent_encode(text.as_ref(), NON_ALPHANUMERIC).to_string()
}

/// Makes each request on a new connection, so it can be shared by threads.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    authorization: Option<String>,
}

impl Client {
    /// A client with no credentials.
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            authorization: None,
        }
    }

    pub fn as_user(&self, name: &str, password: &str) -> Self {
        let credentials = BASE64_STANDARD.encode(format!("{name}:{password}"));
        Self {
            address: self.address,
            authorization: Some(format!("Basic {credentials}")),
        }
    }

    pub fn http_address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, &[], "")
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path, &[], "")
    }

    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.request("PUT", path, &[JSON], body.to_string())
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path, &[JSON], body.to_string())
    }

    /// Sends a merge patch.
    pub fn patch(&self, path: &str, body: &Value) -> Reply {
        self.request("PATCH", path, &[JSON], body.to_string())
    }

    /// Creates a bucket of 64 MiB that may be flushed.
    pub fn create_bucket(&self, name: &str) {
        let settings = json!({"name": name, "ramQuotaMB": 64, "flushEnabled": true});
        self.post("/pools/default/buckets", &settings).expect(202);
    }

    pub fn flush_bucket(&self, name: &str) {
        let path = format!("/pools/default/buckets/{name}/controller/doFlush");
        self.post(&path, &json!({})).expect(200);
    }

    /// The names of the background tasks that a bucket lists as failing.
    #[track_caller]
    pub fn failing_tasks(&self, bucket: &str) -> Value {
        let stats = self.get(&format!("/{bucket}/_stats")).expect(200).json();
        column(&stats["problems"], "task")
    }

    /// Creates a collection, given as `scope.name`, and its scope if need be. Gives its id.
    pub fn create_collection(&self, bucket: &str, name: &str) -> u32 {
        let (scope, name) = name.split_once('.').unwrap();
        let scopes = format!("/pools/default/buckets/{bucket}/scopes");
        self.post(&scopes, &json!({"name": scope}));
        let collections = format!("{scopes}/{scope}/collections");
        self.post(&collections, &json!({"name": name})).expect(200);
        let named = |list: &Value, name: &str| {
            let mut all = list.as_array().unwrap().iter();
            all.find(|it| it["name"] == name).unwrap().clone()
        };
        let scope = named(&self.get(&scopes).json()["scopes"], scope);
        u32::from_str_radix(
            named(&scope["collections"], name)["uid"].as_str().unwrap(),
            16,
        )
        .unwrap()
    }

    pub fn drop_collection(&self, bucket: &str, name: &str) {
        let path = name.replace('.', "/collections/");
        (self.delete(&format!("/pools/default/buckets/{bucket}/scopes/{path}"))).expect(200);
    }

    /// Writes documents with one `_bulk` request, and checks that none failed.
    pub fn load<K: AsRef<str>>(&self, bucket: &str, docs: impl IntoIterator<Item = (K, Value)>) {
        let mut lines = String::new();
        for (id, doc) in docs {
            writeln!(lines, "{}", json!({"id": id.as_ref(), "doc": doc})).unwrap();
        }
        let reply = self.request("POST", &format!("/{bucket}/_bulk"), &[], lines);
        assert_eq!(reply.expect(200).json()["errors"], json!([]));
    }

    #[track_caller]
    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Reply {
        self.try_request(method, path, headers, body).unwrap()
    }

    /// For tests in which the server may be gone.
    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> io::Result<Reply> {
        let stream = self.send(method, path, headers, body)?;
        Reply::read(&mut BufReader::new(stream), method)
    }

    /// Sends a request, and leaves the reply unread. `headers` replace the usual ones.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> io::Result<TcpStream> {
        let (host, length) = (self.address.to_string(), body.as_ref().len().to_string());
        let mut usual = vec![("host", host.as_str()), ("content-length", &length)];
        usual.extend(
            self.authorization
                .as_deref()
                .map(|value| ("authorization", value)),
        );
        usual.retain(|(name, _)| {
            !headers
                .iter()
                .any(|(own, _)| own.eq_ignore_ascii_case(name))
        });

        let mut head = format!("{method} {path} HTTP/1.1\r\n");
        for (name, value) in usual.iter().chain(headers) {
            write!(head, "{name}: {value}\r\n").unwrap();
        }
        let mut stream = self.connect()?;
        stream.write_all(&[head.as_bytes(), b"\r\n", body.as_ref()].concat())?;
        Ok(stream)
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(stream)
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    /// Reads the reply to one request. One that is cut short is an error.
    pub fn read(stream: &mut impl BufRead, method: &str) -> io::Result<Self> {
        let mut reply = Self {
            status: read_line(stream)?[9..12].parse().unwrap(),
            headers: Vec::new(),
            body: Vec::new(),
        };
        while let Some((name, value)) = read_line(stream)?.split_once(':') {
            reply
                .headers
                .push((name.to_owned(), value.trim().to_owned()));
        }
        if method == "HEAD" {
            return Ok(reply);
        }
        if let Some(length) = reply.header("content-length") {
            reply.read_body(stream, length.parse().unwrap())?;
        } else if reply.header("transfer-encoding").is_some() {
            loop {
                let length = u64::from_str_radix(&read_line(stream)?, 16).unwrap();
                reply.read_body(stream, length)?;
                read_line(stream)?;
                if length == 0 {
                    break;
                }
            }
        }
        Ok(reply)
    }

    fn read_body(&mut self, stream: &mut impl BufRead, length: u64) -> io::Result<()> {
        if stream.take(length).read_to_end(&mut self.body)? < length as usize {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    /// Fails the test, showing the body, unless the status is `status`.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.2000}", self.text());
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self
            .headers
            .iter()
            .find(|(found, _)| found.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error} in {:.2000}", self.text()),
        }
    }

    /// The `reason` of an error.
    #[track_caller]
    pub fn reason(&self) -> String {
        self.json()["reason"].as_str().unwrap().to_owned()
    }
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let line = line
        .strip_suffix("\r\n")
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(line.to_owned())
}
