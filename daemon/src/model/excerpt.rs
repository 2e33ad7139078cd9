//! The start of a long text, for messages.

use crate::secrets::Secrets;

/// The first `limit` characters of a text, with an ellipsis if that is not all of it.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The start of another program's text, without secrets, and so fit for an error message.
pub(crate) fn quote(secrets: &Secrets, text: &str) -> String {
    excerpt(secrets.hide(text).trim(), 500)
}
