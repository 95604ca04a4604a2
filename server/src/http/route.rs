//! The route table: which handler answers a method and path, and what right it needs.

use std::ops::Range;
use std::pin::Pin;

use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::{ApiError, Reply, Request};
use crate::insight::Operation;

/// The most parameters in one route's path.
const MAX_PARAMS: usize = 3;

/// Who may call a route. `Read` and `Write` are rights on the `{bucket}` of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Not even credentials.
    Nothing,
    /// Any user.
    Login,
    Read,
    Write,
    /// The administrator.
    Admin,
}

type Answer = Pin<Box<dyn Future<Output = Result<Reply, ApiError>> + Send>>;

/// An `async fn(Request) -> Result<Reply, ApiError>`.
///
/// Its future is dropped if the client goes away, so work that must not stop halfway belongs in a
/// task of its own.
pub trait Handler: Send + Sync + 'static {
    fn call(&self, request: Request) -> Answer;
}

impl<H, F> Handler for H
where
    H: Fn(Request) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Reply, ApiError>> + Send + 'static,
{
    fn call(&self, request: Request) -> Answer {
        Box::pin(self(request))
    }
}

/// One method on one path, in which `{name}` is a segment and `{*name}` is all the rest.
pub struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) need: Need,
    pub(super) operation: Option<Operation>,
    pub(super) handler: Box<dyn Handler>,
}

impl Route {
    pub fn new(method: Method, path: &'static str, need: Need, handler: impl Handler) -> Self {
        Self {
            method,
            path,
            need,
            operation: None,
            handler: Box::new(handler),
        }
    }

    /// Has each request timed, and perhaps traced, as an `operation` on its bucket.
    #[must_use]
    pub fn recorded_as(mut self, operation: Operation) -> Self {
        self.operation = Some(operation);
        self
    }

    /// Answers `HEAD` too.
    pub fn get(path: &'static str, need: Need, handler: impl Handler) -> Self {
        Self::new(Method::GET, path, need, handler)
    }

    pub fn put(path: &'static str, need: Need, handler: impl Handler) -> Self {
        Self::new(Method::PUT, path, need, handler)
    }

    pub fn post(path: &'static str, need: Need, handler: impl Handler) -> Self {
        Self::new(Method::POST, path, need, handler)
    }

    pub fn delete(path: &'static str, need: Need, handler: impl Handler) -> Self {
        Self::new(Method::DELETE, path, need, handler)
    }
}

/// Where each parameter lies in a request's path.
#[derive(Clone, Default)]
pub(super) struct Params([(&'static str, Range<u32>); MAX_PARAMS]);

impl Params {
    pub(super) fn get<'a>(&self, path: &'a str, name: &str) -> Option<&'a str> {
        let (_, at) = self.0.iter().find(|(found, _)| *found == name)?;
        path.get(at.start as usize..at.end as usize)
    }

    /// What the path names within its bucket: a key, or `DESIGN/VIEW`.
    pub(super) fn subject(&self, path: &str) -> Option<Vec<u8>> {
        let parts = self
            .0
            .iter()
            .filter(|(name, _)| !matches!(*name, "" | "bucket"));
        let parts: Vec<_> = parts.filter_map(|(name, _)| self.get(path, name)).collect();
        (!parts.is_empty()).then(|| percent_decode_str(&parts.join("/")).collect())
    }
}

/// Why no route answers a request.
pub(super) enum Unrouted {
    Path,
    Method(&'static [Route]),
}

impl Unrouted {
    pub(super) fn into_error(self, method: &Method, path: &str) -> ApiError {
        let Self::Method(routes) = self else {
            let reason = format!("there is no route {path:?}; /openapi.json lists them all");
            return ApiError::not_found(reason);
        };
        let methods: Vec<_> = routes.iter().map(|route| route.method.as_str()).collect();
        let methods = methods.join(", ");
        let reason = format!("this route takes {methods}, not {method}");
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", reason)
            .allowing(methods)
    }
}

pub(super) struct Router(matchit::Router<Vec<Route>>);

impl Router {
    pub(super) fn new(mut routes: Vec<Route>) -> Self {
        let mut paths = matchit::Router::new();
        while let Some(path) = routes.first().map(|route| route.path) {
            assert!(path.matches('{').count() <= MAX_PARAMS);
            let methods = routes.extract_if(.., |route| route.path == path).collect();
            if let Err(conflict) = paths.insert(path, methods) {
                panic!("route {path}: {conflict}");
            }
        }
        Self(paths)
    }

    pub(super) fn find(
        &'static self,
        method: &Method,
        path: &str,
    ) -> Result<(&'static Route, Params), Unrouted> {
        let found = self
            .0
            .at(path)
            .or_else(|_| self.0.at(path.trim_end_matches('/')));
        let found = found.map_err(|_| Unrouted::Path)?;
        let method = if method == Method::HEAD {
            &Method::GET
        } else {
            method
        };
        let route = found.value.iter().find(|route| route.method == method);
        let route = route.ok_or(Unrouted::Method(found.value))?;

        let mut params = Params::default();
        for (slot, (name, value)) in params.0.iter_mut().zip(found.params.iter()) {
            let start = (value.as_ptr().addr() - path.as_ptr().addr()) as u32;
            *slot = (name, start..start + value.len() as u32);
        }
        Ok((route, params))
    }
}
