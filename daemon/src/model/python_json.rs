//! Numbers and JSON as Python writes them, for the hashes and results that must equal Python Binex's.

use serde_json::Value;

/// The SHA-256 of `json.dumps(value, sort_keys=True)`.
pub(crate) fn python_hash(value: &Value) -> String {
    super::sha256_hex(dumps(value).as_bytes())
}

fn dumps(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(dumps)).join(", ")),
        Value::Object(map) => {
            let sorted = std::collections::BTreeMap::from_iter(map).into_iter();
            let entries = sorted.map(|(key, value)| format!("{}: {}", dumps(&key.as_str().into()), dumps(value)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        Value::Number(number) if number.is_f64() => python_float(number.as_f64().unwrap_or_default()),
        other @ (Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_)) => {
            let ascii = |unit| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
            other.to_string().encode_utf16().map(ascii).collect()
        }
    }
}

pub(crate) fn python_float(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

#[test]
fn the_text_is_pythons() {
    let value = serde_json::json!({"b": [1, 0.5, 1e-7, 1e16, null], "a": "é😀\n"});
    assert_eq!(dumps(&value), r#"{"a": "\u00e9\ud83d\ude00\n", "b": [1, 0.5, 1e-07, 1e+16, null]}"#);
    assert_eq!(&python_hash(&"BIG".into())[..16], "3940e5173f8f41f6");
}
