//! A small blocking client for the binary protocol. It sends what it is given.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use crate::support::{PATIENCE, Server};

pub const GET: u8 = 0x00;
pub const SET: u8 = 0x01;
pub const ADD: u8 = 0x02;
pub const DELETE: u8 = 0x04;
pub const INCREMENT: u8 = 0x05;
pub const DECREMENT: u8 = 0x06;
pub const FLUSH: u8 = 0x08;
pub const NOOP: u8 = 0x0a;
pub const APPEND: u8 = 0x0e;
pub const PREPEND: u8 = 0x0f;
pub const HELLO: u8 = 0x1f;
pub const LIST_MECHANISMS: u8 = 0x20;
pub const SASL_AUTH: u8 = 0x21;
pub const SASL_STEP: u8 = 0x22;
pub const SELECT_BUCKET: u8 = 0x89;
pub const OBSERVE_SEQNO: u8 = 0x91;
pub const GET_AND_LOCK: u8 = 0x94;
pub const UNLOCK: u8 = 0x95;
pub const GET_META: u8 = 0xa0;
pub const CLUSTER_CONFIG: u8 = 0xb5;
pub const LOOKUP: u8 = 0xd0;
pub const MUTATE: u8 = 0xd1;
pub const ERROR_MAP: u8 = 0xfe;

// Operations on a path in a document.
pub const GET_PATH: u8 = 0xc5;
pub const PATH_EXISTS: u8 = 0xc6;
pub const SET_MEMBER: u8 = 0xc8;
pub const REMOVE: u8 = 0xc9;
pub const REPLACE: u8 = 0xca;
pub const PUSH: u8 = 0xcb;
pub const COUNTER: u8 = 0xcf;
pub const COUNT: u8 = 0xd2;

pub const OK: u16 = 0x00;
pub const NOT_FOUND: u16 = 0x01;
pub const EXISTS: u16 = 0x02;
pub const TOO_LARGE: u16 = 0x03;
pub const INVALID: u16 = 0x04;
pub const NOT_A_COUNTER: u16 = 0x06;
pub const NOT_MY_VBUCKET: u16 = 0x07;
pub const NO_BUCKET: u16 = 0x08;
pub const LOCKED: u16 = 0x09;
pub const LOGIN_FAILED: u16 = 0x20;
pub const LOGIN_CONTINUES: u16 = 0x21;
pub const NO_ACCESS: u16 = 0x24;
pub const UNKNOWN_COMMAND: u16 = 0x81;
pub const NOT_SUPPORTED: u16 = 0x83;
pub const INTERNAL: u16 = 0x84;
pub const TOO_BUSY: u16 = 0x85;
pub const TRY_AGAIN: u16 = 0x86;
pub const UNKNOWN_COLLECTION: u16 = 0x88;
pub const BAD_DURABILITY_LEVEL: u16 = 0xa0;
pub const PATH_NOT_FOUND: u16 = 0xc0;
pub const BAD_COMBINATION: u16 = 0xcb;
pub const SOME_PATH_FAILED: u16 = 0xcc;

/// Mutation tokens, extended errors and JSON.
pub const IN_ORDER: &[u8] = &[0, 0x04, 0, 0x07, 0, 0x0b];
pub const OUT_OF_ORDER: &[u8] = &[0, 0x04, 0, 0x07, 0, 0x0b, 0, 0x0e];

#[derive(Clone, Default)]
pub struct Request {
    pub opcode: u8,
    pub datatype: u8,
    pub vbucket: u16,
    pub opaque: u32,
    pub cas: u64,
    pub framing: Vec<u8>,
    pub extras: Vec<u8>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

pub fn request(opcode: u8, key: impl AsRef<[u8]>) -> Request {
    Request {
        opcode,
        key: key.as_ref().to_vec(),
        ..Request::default()
    }
}

pub fn set(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Request {
    request(SET, key).extras([0; 8]).value(value)
}

/// Starts an absent counter at 0.
pub fn count(opcode: u8, key: &str, delta: u64) -> Request {
    request(opcode, key).extras([&delta.to_be_bytes()[..], &[0; 12]].concat())
}

pub fn plain_login(name: &str, password: &str) -> Request {
    request(SASL_AUTH, "PLAIN").value(format!("\0{name}\0{password}"))
}

pub fn lookup_spec(operation: u8, flags: u8, path: &str) -> Vec<u8> {
    [
        &[operation, flags],
        &(path.len() as u16).to_be_bytes(),
        path.as_bytes(),
    ]
    .concat()
}

pub fn mutation_spec(operation: u8, path: &str, value: &str) -> Vec<u8> {
    let (path_bytes, value_bytes) = (
        (path.len() as u16).to_be_bytes(),
        (value.len() as u32).to_be_bytes(),
    );
    [
        &[operation, 0][..],
        &path_bytes,
        &value_bytes,
        path.as_bytes(),
        value.as_bytes(),
    ]
    .concat()
}

impl Request {
    pub fn extras(self, extras: impl Into<Vec<u8>>) -> Self {
        Self {
            extras: extras.into(),
            ..self
        }
    }

    pub fn framing(self, framing: impl Into<Vec<u8>>) -> Self {
        Self {
            framing: framing.into(),
            ..self
        }
    }

    pub fn value(self, value: impl AsRef<[u8]>) -> Self {
        Self {
            value: value.as_ref().to_vec(),
            ..self
        }
    }

    pub fn cas(self, cas: u64) -> Self {
        Self { cas, ..self }
    }

    pub fn opcode(self, opcode: u8) -> Self {
        Self { opcode, ..self }
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = [&*self.framing, &self.extras, &self.key, &self.value].concat();
        let [high, low] = (self.key.len() as u16).to_be_bytes();
        let (magic, high) = if self.framing.is_empty() {
            (0x80, high)
        } else {
            (0x08, self.framing.len() as u8)
        };
        let start = [
            magic,
            self.opcode,
            high,
            low,
            self.extras.len() as u8,
            self.datatype,
        ];
        [
            &start[..],
            &self.vbucket.to_be_bytes(),
            &(body.len() as u32).to_be_bytes(),
            &self.opaque.to_be_bytes(),
            &self.cas.to_be_bytes(),
            &body,
        ]
        .concat()
    }
}

pub struct Reply {
    pub opcode: u8,
    pub status: u16,
    pub is_json: bool,
    pub opaque: u32,
    pub cas: u64,
    pub extras: Vec<u8>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

pub fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.value).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.value).unwrap()
    }
}

pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    pub fn connect(server: &Server) -> Self {
        let stream = TcpStream::connect(server.kv_address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Logs in to bucket `b` of a server that has no password.
    pub fn open(server: &Server, features: &[u8]) -> Self {
        Self::open_as(server, features, "Administrator", "password")
    }

    pub fn open_as(server: &Server, features: &[u8], name: &str, password: &str) -> Self {
        let mut wire = Self::connect(server);
        wire.expect(OK, &request(HELLO, "test").value(features));
        wire.expect(OK, &plain_login(name, password));
        wire.expect(OK, &request(SELECT_BUCKET, "b"));
        wire
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    /// Sends the requests together, each with its place as its opaque.
    pub fn send_all(&mut self, requests: impl IntoIterator<Item = Request>) {
        let numbered = (0..)
            .zip(requests)
            .map(|(opaque, request)| Request { opaque, ..request });
        self.send(
            &numbered
                .flat_map(|request| request.encode())
                .collect::<Vec<_>>(),
        );
    }

    /// `None` once the server has closed the connection.
    pub fn receive(&mut self) -> Option<Reply> {
        let mut header = [0; 24];
        if let Err(error) = self.0.read_exact(&mut header) {
            assert_ne!(
                error.kind(),
                std::io::ErrorKind::WouldBlock,
                "no reply came"
            );
            return None;
        }
        assert_eq!(header[0], 0x81);
        let mut extras = vec![0; number(&header[8..12]) as usize];
        self.0.read_exact(&mut extras).unwrap();
        let mut key = extras.split_off(header[4].into());
        let value = key.split_off(number(&header[2..4]) as usize);
        Some(Reply {
            opcode: header[1],
            status: number(&header[6..8]) as u16,
            is_json: header[5] == 1,
            opaque: number(&header[12..16]) as u32,
            cas: number(&header[16..]),
            extras,
            key,
            value,
        })
    }

    /// Sends one request, and gives its reply whatever the status.
    #[track_caller]
    pub fn ask(&mut self, request: &Request) -> Reply {
        self.send(&request.encode());
        self.receive().expect("the connection is open")
    }

    #[track_caller]
    pub fn expect(&mut self, status: u16, request: &Request) -> Reply {
        let reply = self.ask(request);
        assert_eq!(
            (reply.opcode, reply.status),
            (request.opcode, status),
            "{:.500}",
            reply.text()
        );
        reply
    }

    #[track_caller]
    pub fn get(&mut self, key: &str) -> Reply {
        self.expect(OK, &request(GET, key))
    }
}
