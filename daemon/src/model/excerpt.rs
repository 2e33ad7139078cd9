//! The start of a long text, for messages.

/// The first `limit` characters of a text, with an ellipsis if that is not all of it.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
