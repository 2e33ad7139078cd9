//! Reading a request's headers.

use axum::http::HeaderMap;
use axum::http::header::AsHeaderName;

/// A header's value, unless it is absent or not text.
pub(super) fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
