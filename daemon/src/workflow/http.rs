//! The settings of an `http://` or `https://` node. All that may hold a reference is among the node's inputs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct HttpSettings {
    pub(crate) method: String,
    /// The scheme, the host and the port, in which no reference can stand.
    pub(crate) origin: String,
    /// The rest of the address. Between each two pieces stands the input that `url_input` names.
    pub(crate) path: Vec<String>,
    /// If this is empty, any status below 300 is a success.
    pub(crate) ok_codes: Vec<u16>,
}

/// The name among a node's inputs of a key of its `config`.
pub(crate) fn setting_input(key: &str) -> String {
    format!("<{key}>")
}

/// `position` counts the values in the address from 1.
pub(crate) fn url_input(position: usize) -> String {
    setting_input(&format!("url {position}"))
}

/// A text as one part of an address.
pub(crate) fn in_url(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}
