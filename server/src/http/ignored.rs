//! Telling a client what it sent that had no effect, where a refusal would break its program.

use hyper::header::HeaderName;

use super::Request;
use super::route::{Answer, Handler};

pub(super) const X_WARNING: HeaderName = HeaderName::from_static("x-warning");

/// How many names a warning has at most.
const MAX_NAMES: usize = 16;

/// Those of `names` that are not `effective`, fit for a header. `None` if there are none.
pub(super) fn among(
    names: impl Iterator<Item = impl AsRef<str>>,
    effective: &[&str],
) -> Option<String> {
    let ignored = names.filter(|name| !effective.contains(&name.as_ref()));
    let ignored: Vec<_> = (ignored.take(MAX_NAMES))
        .map(|name| {
            format!("{:.50}", name.as_ref())
                .escape_default()
                .to_string()
        })
        .collect();
    (!ignored.is_empty()).then(|| ignored.join(", "))
}

/// Makes `handler` name any query parameter but these: in a reply's header, or an error's reason.
pub(super) fn all_but(parameters: &'static [&'static str], handler: impl Handler) -> impl Handler {
    WarnOfIgnored {
        parameters,
        handler,
    }
}

struct WarnOfIgnored<H> {
    parameters: &'static [&'static str],
    handler: H,
}

impl<H: Handler> Handler for WarnOfIgnored<H> {
    fn call(&self, request: Request) -> Answer {
        let query = request.query();
        if query.raw().is_empty() {
            return self.handler.call(request);
        }
        let Some(ignored) = among(query.pairs().map(|(name, _)| name), self.parameters) else {
            return self.handler.call(request);
        };
        let taken = self.parameters.join(", ");
        let warning = format!("ignored parameters: {ignored}; this route takes {taken}");
        let answer = self.handler.call(request);
        Box::pin(async move {
            match answer.await {
                Ok(reply) => Ok(reply.with_header(X_WARNING, warning)),
                // A misspelt `collection` most often ends in a 404.
                Err(mut error) => {
                    error.reason = format!("{} ({warning})", error.reason);
                    Err(error)
                }
            }
        })
    }
}
