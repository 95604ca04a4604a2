//! Who gets in: the checks on `Host`, `Origin`, credentials and rights that precede every handler.

use std::net::IpAddr;
use std::sync::Arc;

use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::{HeaderMap, StatusCode};

use super::{ApiError, Need};
use crate::access::{Right, User};
use crate::node::Node;

/// Keeps web pages out.
///
/// A page can send requests to loopback, and can rebind its own name to it and read the replies.
/// The first shows in `Origin` and the second in `Host`. `Origin` is checked even with a password,
/// because a browser that has logged in to the console sends the password along.
pub(super) fn check_source(node: &Node, headers: &HeaderMap) -> Result<(), ApiError> {
    let host = headers.get(HOST).map(HeaderValue::as_bytes);
    if let Some(host) = host
        && !node.access.has_password()
        && !is_own_host(host, node.config.advertised.host.as_deref())
    {
        return Err(ApiError::forbidden(format!(
            "a server with no password answers only as localhost, not as {:?}; \
             start it with --password",
            String::from_utf8_lossy(host)
        )));
    }
    if let Some(origin) = headers.get(ORIGIN).map(HeaderValue::as_bytes) {
        let authority = (origin.strip_prefix(b"http://")).or(origin.strip_prefix(b"https://"));
        let matches = authority
            .zip(host)
            .is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        // Behind a proxy that rewrites `Host`, the browser's own word is all there is.
        let vouched = (headers.get("sec-fetch-site")).is_some_and(|site| site == "same-origin");
        if !matches && !vouched {
            return Err(ApiError::forbidden(format!(
                "requests from a web page at {:?} are refused; call Taproom from your server",
                String::from_utf8_lossy(origin)
            )));
        }
    }
    Ok(())
}

fn is_own_host(host: &[u8], advertised: Option<&str>) -> bool {
    let name = match host.iter().rposition(|byte| !byte.is_ascii_digit()) {
        Some(colon) if host[colon] == b':' => &host[..colon],
        _ => host,
    };
    if name == b"127.0.0.1" || name.eq_ignore_ascii_case(b"localhost") {
        return true;
    }
    str::from_utf8(name).is_ok_and(|name| {
        let address = name.trim_matches(['[', ']']).parse();
        address.is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
            || advertised.is_some_and(|advertised| advertised.eq_ignore_ascii_case(name))
    })
}

pub(super) async fn log_in(node: &Node, headers: &HeaderMap) -> Result<Arc<User>, ApiError> {
    let credentials = headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
    node.access.authenticate(credentials).await.ok_or_else(|| {
        let reason = match credentials {
            Some(_) => "the user name or the password is wrong",
            None => "this server has a password; send it with HTTP Basic authentication",
        };
        ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", reason)
    })
}

/// Does not depend on whether the bucket exists, so that a refusal tells nothing about it.
pub(super) fn check_right(user: &User, need: Need, bucket: &str) -> Result<(), ApiError> {
    let lacking = match need {
        Need::Read if !user.may(Right::Read, bucket) => format!("read bucket {bucket:?}"),
        Need::Write if !user.may(Right::Write, bucket) => format!("write to bucket {bucket:?}"),
        Need::Admin if !user.is_administrator() => "do this; the administrator may".to_owned(),
        _ => return Ok(()),
    };
    let name = user.name();
    Err(ApiError::forbidden(format!(
        "user {name:?} may not {lacking}"
    )))
}
