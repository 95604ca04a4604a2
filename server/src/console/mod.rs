//! The web console: static files under `/_ui/`, compiled into the binary.
//!
//! The files in `assets/` are served as they are written, with no build step. They call only public
//! routes, so the console can do nothing that its user's password could not.

use std::future::ready;

use hyper::StatusCode;
use hyper::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, LOCATION, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};

use crate::http::{ApiError, Need, Reply, Request, Route};

/// The page may load only its own files and talk only to this server. Trusted types go further:
/// the browser refuses to parse any string as HTML, so stored text cannot become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("assets/", $path)))),*] };
}

/// Each file's path below `/_ui/`, and its text.
const ASSETS: &[(&str, &str)] = embed![
    "icon.svg",
    "index.html",
    "lib/api.js",
    "lib/dom.js",
    "lib/draft.js",
    "lib/format.js",
    "lib/router.js",
    "main.js",
    "pages/alarms.js",
    "pages/buckets.js",
    "pages/document.js",
    "pages/documents.js",
    "pages/keys.js",
    "pages/overview.js",
    "pages/settings.js",
    "pages/traces.js",
    "pages/view-editor.js",
    "pages/view-query.js",
    "pages/views.js",
    "style/controls.css",
    "style/data.css",
    "style/layout.css",
    "style/theme.css",
    "ui/charts.js",
    "ui/code.js",
    "ui/forms.js",
    "ui/frame.js",
    "ui/icons.js",
    "ui/shortcuts.js",
    "ui/widgets.js",
];

pub fn routes() -> Vec<Route> {
    // Relative, so that it also holds behind a proxy's prefix.
    let redirect = |_| {
        ready(Ok(
            Reply::empty(StatusCode::FOUND).with_header(LOCATION, "_ui/")
        ))
    };
    vec![
        Route::get("/", Need::Login, redirect),
        Route::get("/_ui", Need::Login, redirect),
        Route::get("/_ui/", Need::Login, |_| ready(asset("index.html"))),
        Route::get("/_ui/{*file}", Need::Login, |request: Request| {
            ready(asset(&request.param("file")))
        }),
    ]
}

fn asset(wanted: &str) -> Result<Reply, ApiError> {
    let Some(&(path, text)) = ASSETS.iter().find(|(path, _)| *path == wanted) else {
        return Err(ApiError::not_found(format!(
            "the console has no file {wanted:?}"
        )));
    };
    let media_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(Reply::bytes(HeaderValue::from_static(media_type), text)
        .with_header(CONTENT_SECURITY_POLICY, POLICY)
        .with_header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .with_header(REFERRER_POLICY, "no-referrer")
        // A cached module from before an upgrade must not meet the new ones.
        .with_header(CACHE_CONTROL, "no-cache"))
}
