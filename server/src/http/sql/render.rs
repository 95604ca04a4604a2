//! The reply. SDKs read it as it comes, so its members are in the order that they expect.

use std::io::Write;
use std::time::Instant;

use hyper::StatusCode;
use serde_json::json;
use taproom_sqlpp::{Error, ErrorKind, format_duration};
use taproom_store::json::write_string;

use super::fields::Style;
use crate::http::{JSON, Reply};
use crate::node::sql::{Answer, Ending, Piece};

/// What surrounds the results.
pub struct Envelope {
    style: Style,
    began: Instant,
}

/// For a statement that failed before it gave or changed anything.
fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::BadRequest
        | ErrorKind::UnknownField
        | ErrorKind::Syntax
        | ErrorKind::NotGrouped => StatusCode::BAD_REQUEST,
        ErrorKind::Forbidden => StatusCode::UNAUTHORIZED,
        ErrorKind::ReadOnly => StatusCode::FORBIDDEN,
        ErrorKind::Plan
        | ErrorKind::UnknownPrepared
        | ErrorKind::NoIndex
        | ErrorKind::NoPrimaryIndex => StatusCode::NOT_FOUND,
        ErrorKind::IndexExists | ErrorKind::PreparedExists | ErrorKind::KeyspaceExists => {
            StatusCode::CONFLICT
        }
        ErrorKind::NoKeyspace | ErrorKind::NoScope => StatusCode::FAILED_DEPENDENCY,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Internal
        | ErrorKind::NeedsThread
        | ErrorKind::Evaluation
        | ErrorKind::TooLarge
        | ErrorKind::Memory => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::Timeout
        | ErrorKind::Write
        | ErrorKind::KeyExists
        | ErrorKind::KeyAbsent
        | ErrorKind::CasMismatch => StatusCode::OK,
    }
}

fn describe(error: &Error) -> serde_json::Value {
    let mut described = json!({"code": error.kind.code(), "msg": error.message});
    if let Some(code) = error.kind.reason_code() {
        described["reason"] = json!({"code": code, "message": error.message});
    }
    described
}

impl Envelope {
    pub fn new(style: Style, began: Instant) -> Self {
        Self { style, began }
    }

    pub fn refuse(&self, error: &Error) -> Reply {
        let ending = Ending {
            failure: Some(error.clone()),
            ..Ending::default()
        };
        self.whole(&Answer {
            first: Piece {
                ending: Some(ending),
                ..Piece::default()
            },
            ..Answer::default()
        })
    }

    /// For an answer whose first piece is its last.
    pub fn whole(&self, answer: &Answer) -> Reply {
        let Piece { rows, ending } = &answer.first;
        let ending = ending.as_ref().expect("there is no other piece");
        let mut out = Vec::with_capacity(rows.len() + 384);
        self.write_head(&mut out, answer);
        out.extend_from_slice(rows);
        self.write_tail(&mut out, ending, rows.len());
        let refusal = ending
            .failure
            .as_ref()
            .filter(|_| ending.results + ending.effects.mutations == 0);
        let reply = Reply::bytes(JSON, out)
            .with_status(refusal.map_or(StatusCode::OK, |error| status_of(error.kind)));
        if ending.effects.mutations > 0 {
            reply.after_write()
        } else {
            reply
        }
    }

    pub fn write_head(&self, out: &mut Vec<u8>, answer: &Answer) {
        // It names a request in a client's log, and need not be hard to guess.
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        _ = write!(out, r#"{{"requestID":"{id}""#);
        for (name, text) in [
            (r#","clientContextID":"#, &self.style.context_id),
            (r#","prepared":"#, &answer.prepared),
        ] {
            if let Some(text) = text {
                out.extend_from_slice(name.as_bytes());
                write_string(out, text);
            }
        }
        if !self.style.omits_signature {
            out.extend_from_slice(br#","signature":"#);
            answer.signature.write_json(out);
        }
        out.extend_from_slice(b",\"results\":[\n");
    }

    pub fn write_tail(&self, out: &mut Vec<u8>, ending: &Ending, result_bytes: usize) {
        out.extend_from_slice(b"\n]");
        let errors: Vec<_> = ending
            .failure
            .iter()
            .chain(&ending.effects.errors)
            .map(describe)
            .collect();
        if !errors.is_empty() {
            _ = write!(out, r#","errors":{}"#, json!(errors));
        }
        let status = match &ending.failure {
            Some(error) if error.kind == ErrorKind::Timeout => "timeout",
            Some(_) => "fatal",
            None if errors.is_empty() => "success",
            None => "errors",
        };
        _ = write!(out, r#","status":"{status}""#);
        if !self.style.omits_metrics {
            let (time, count) = (
                format_duration(self.began.elapsed().as_nanos() as i64),
                ending.results,
            );
            _ = write!(
                out,
                r#","metrics":{{"elapsedTime":"{time}","executionTime":"{time}","resultCount":{count},"resultSize":{result_bytes}"#
            );
            for (name, count) in [
                ("mutationCount", ending.effects.mutations),
                ("errorCount", errors.len() as u64),
            ] {
                if count > 0 {
                    _ = write!(out, r#","{name}":{count}"#);
                }
            }
            out.push(b'}');
        }
        out.extend_from_slice(b"}\n");
    }
}
