//! An error as plain text, for the responses that are not pages.

use axum::response::{IntoResponse, Response};
use binex_proto::{Error, Severity};

use crate::api::error::status_of;

pub(super) fn plain_text_error(error: Error) -> Response {
    let mut text = error.to_string();
    let problems = error.diagnostics.iter().filter(|diagnostic| diagnostic.severity() == Severity::Error);
    // When a file has only one problem, the error's own message gives it.
    for problem in problems.skip(1) {
        text.push('\n');
        text.push_str(&problem.message);
    }
    (status_of(&error), text).into_response()
}
