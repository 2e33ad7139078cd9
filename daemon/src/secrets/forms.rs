//! How a secret looks in a URL, a header, a JSON text or a log, and the parts of it that are secrets by themselves.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value};

use super::names::is_secret_var;

const ENCODED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A shorter piece of a secret would turn up by chance.
const SHORTEST_FORM: usize = 8;

pub(super) struct Form {
    pub(super) text: String,
    /// What follows the secret's name in the label, as in `<redacted MY_KEY, base64>`.
    pub(super) description: &'static str,
}

/// The forms of a value that differ from the value itself. The same text may come more than once.
pub(super) fn other_forms_of(value: &str) -> Vec<Form> {
    let mut forms = Vec::new();
    forms.extend(described("URL-encoded", url_encodings_of(value)));
    forms.extend(described("URL-decoded", [percent_decode_str(value).decode_utf8_lossy().into_owned()]));
    forms.extend(described("escaped", escapings_of(value)));
    forms.extend(described("base64", base64_encodings_of(value)));
    forms.extend(secret_parts_of(value));
    forms.retain(|form| form.text.len() >= SHORTEST_FORM && form.text != value);
    forms
}

fn described(description: &'static str, texts: impl IntoIterator<Item = String>) -> Vec<Form> {
    texts.into_iter().map(|text| Form { text, description }).collect()
}

fn url_encodings_of(value: &str) -> [String; 3] {
    let encoded = utf8_percent_encode(value, ENCODED_IN_URLS).to_string();
    let in_path = encoded.replace("%2F", "/");
    let in_form = encoded.replace("%20", "+");
    [in_path, in_form, encoded]
}

/// The value inside a JSON string, as various encoders write it, and inside single quotes.
fn escapings_of(value: &str) -> [String; 4] {
    let literal = Value::from(value).to_string();
    let in_json = literal[1..literal.len() - 1].to_owned();
    let in_ascii_json = escape_non_ascii(&in_json);
    let with_escaped_slashes = in_json.replace('/', "\\/");
    let in_single_quotes = value.replace('\\', "\\\\").replace('\'', "\\'");
    [in_ascii_json, with_escaped_slashes, in_json, in_single_quotes]
}

fn escape_non_ascii(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        if unit < 0x80 {
            escaped.push(char::from(unit as u8));
        } else {
            escaped.push_str(&format!("\\u{unit:04x}"));
        }
    }
    escaped
}

/// The value encoded alone, and encoded as part of longer data such as `user:password`.
///
/// Base64 encodes groups of three bytes, and inside longer data the value starts at any of the three places in a
/// group. The characters at its two ends depend on its neighbours, so they are left out.
fn base64_encodings_of(value: &str) -> Vec<String> {
    const BITS_PER_CHARACTER: usize = 6;
    let mut encodings = vec![STANDARD.encode(value)];
    for bytes_before in 0..3 {
        let mut data = vec![0; bytes_before];
        data.extend_from_slice(value.as_bytes());
        let start = (bytes_before * 8).div_ceil(BITS_PER_CHARACTER);
        let end = data.len() * 8 / BITS_PER_CHARACTER;
        let standard = STANDARD_NO_PAD.encode(data)[start..end].to_owned();
        let url_safe = standard.replace('+', "-").replace('/', "_");
        encodings.push(url_safe);
        encodings.push(standard);
    }
    encodings
}

/// The secret fields of a JSON object, the lines of a PEM key, or the keys in a list with commas.
fn secret_parts_of(value: &str) -> Vec<Form> {
    if let Ok(fields) = serde_json::from_str::<Map<String, Value>>(value) {
        return described("in part", secret_fields_of(&fields));
    }
    if value.contains('\n') {
        let lines = value.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
        return described("one line", lines.map(String::from));
    }
    if value.split(',').all(|part| part.len() >= SHORTEST_FORM) {
        return described("in part", value.split(',').map(|part| part.trim().to_owned()));
    }
    Vec::new()
}

fn secret_fields_of(fields: &Map<String, Value>) -> Vec<String> {
    let mut secrets = Vec::new();
    for (name, field) in fields {
        if is_secret_var(name)
            && let Some(text) = field.as_str()
            && !text.starts_with("http")
        {
            secrets.push(text.trim().to_owned());
        }
    }
    secrets
}
