//! An error as plain text, for the responses that are not pages.

use axum::response::{IntoResponse, Response};
use binex_proto::Error;

use crate::api::error::status_of;

pub(super) fn plain_text_error(error: Error) -> Response {
    (status_of(&error), error.text_with_problems()).into_response()
}
