//! Numbers and JSON as Python writes them, for the hashes and results that must equal Python Binex's.

use std::collections::BTreeMap;

use serde_json::Value;

use super::ids::sha256_hex;

/// The SHA-256 of `json.dumps(value, sort_keys=True)`.
pub(crate) fn python_hash(value: &Value) -> String {
    sha256_hex(dumps(value).as_bytes())
}

/// A float as Python's `repr` writes it: an exponent has a sign and at least two digits.
pub(crate) fn python_float(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    if let Some((digits, exponent)) = text.split_once('e')
        && let Ok(exponent) = exponent.parse::<i32>()
    {
        return format!("{digits}e{exponent:+03}");
    }
    text
}

/// Python's `json.dumps(value, sort_keys=True)`.
fn dumps(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(dumps).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(map) => {
            let mut entries = Vec::new();
            for (key, value) in BTreeMap::from_iter(map) {
                entries.push(format!("{}: {}", dumps(&key.as_str().into()), dumps(value)));
            }
            format!("{{{}}}", entries.join(", "))
        }
        Value::Number(number) if number.is_f64() => python_float(number.as_f64().unwrap_or_default()),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => escape_non_ascii(&value.to_string()),
    }
}

/// Python writes each UTF-16 code unit from 0x7f up as a `\u` escape.
fn escape_non_ascii(json: &str) -> String {
    let mut escaped = String::new();
    for unit in json.encode_utf16() {
        if unit < 0x7f {
            escaped.push(char::from(unit as u8));
        } else {
            escaped.push_str(&format!("\\u{unit:04x}"));
        }
    }
    escaped
}

#[test]
fn the_text_is_pythons() {
    let value = serde_json::json!({"b": [1, 0.5, 1e-7, 1e16, null], "a": "é😀\n"});
    assert_eq!(dumps(&value), r#"{"a": "\u00e9\ud83d\ude00\n", "b": [1, 0.5, 1e-07, 1e+16, null]}"#);
    assert_eq!(&python_hash(&"BIG".into())[..16], "3940e5173f8f41f6");
}
