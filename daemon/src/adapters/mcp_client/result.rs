//! A tool's result, as text and files for a model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use crate::adapters::tool_output::{OutputFile, ToolOutput};
use crate::json::parse_keeping_digits;
use crate::model::Json;

const UNKNOWN_TYPE: &str = "application/octet-stream";
/// How the types end that are text, though not `text/*`.
const TEXT_SUBTYPES: [&str; 6] = ["/json", "+json", "/xml", "+xml", "/yaml", "/x-yaml"];

impl ToolOutput {
    /// The text is the parts, one to a line, and then the structured content. A result that the server calls an error
    /// gives its text as one.
    pub(super) fn of_mcp_result(result: &Value) -> Result<Self, String> {
        if result.get("task").is_some() {
            return Err("the server has started a task, whose result cannot be fetched here".to_owned());
        }
        if is_of_unknown_form(result) {
            return Ok(Json::of(result).text().into_owned().into());
        }
        let parts = match result.get("content") {
            None | Some(Value::Null) => &[],
            Some(Value::Array(parts)) => parts.as_slice(),
            Some(single) => std::slice::from_ref(single),
        };
        let mut files = Vec::new();
        let mut lines = Vec::new();
        for part in parts {
            lines.push(text_of_part(part, &mut files));
        }
        if let Some(structured) = result.get("structuredContent")
            && !is_said_by(structured, parts)
        {
            lines.push(structured.to_string());
        }
        let text = lines.join("\n");
        if result["isError"] != true {
            Ok(Self { text, files })
        } else if text.is_empty() {
            Err("the tool failed, and gave no reason".to_owned())
        } else {
            Err(text)
        }
    }
}

/// Whether a result says something, but in none of the protocol's fields. It must not pass for an empty one.
fn is_of_unknown_form(result: &Value) -> bool {
    let Value::Object(fields) = result else { return true };
    let has_known_field = ["content", "structuredContent", "isError"].iter().any(|name| fields.contains_key(*name));
    !has_known_field && fields.keys().any(|name| name != "_meta" && name != "resultType")
}

/// What an `input_required` result asks for.
pub(super) fn questions_in(result: &Value) -> Vec<&str> {
    let requests = result["inputRequests"].as_object().into_iter().flatten();
    requests
        .map(|(key, request)| request["params"]["message"].as_str().or(request["method"].as_str()).unwrap_or(key))
        .collect()
}

fn text_of_part(part: &Value, files: &mut Vec<OutputFile>) -> String {
    let resource = &part["resource"];
    if let Some(text) = part["text"].as_str().or(part.as_str()) {
        text.to_owned()
    } else if let Some(text) = resource["text"].as_str() {
        format!("{}\n{text}", label("resource", resource))
    } else if let Some(blob) = resource["blob"].as_str() {
        text_of_file("resource", resource, blob, files)
    } else if let (Some(kind), Some(data)) = (part["type"].as_str(), part["data"].as_str()) {
        text_of_file(kind, part, data, files)
    } else if part["type"] == "resource_link" {
        label("link", part)
    } else {
        part.to_string()
    }
}

/// `fields` is the object that has the file's URI and type.
fn text_of_file(kind: &str, fields: &Value, base64: &str, files: &mut Vec<OutputFile>) -> String {
    let label = label(kind, fields);
    let Some(bytes) = bytes_of(base64) else {
        return format!("{label} is left out, since it is not valid base64");
    };
    let written = fields["mimeType"].as_str().unwrap_or(UNKNOWN_TYPE);
    let mime = written.split(';').next().unwrap_or(written).trim().to_lowercase();
    let is_text = mime.starts_with("text/") || TEXT_SUBTYPES.iter().any(|subtype| mime.ends_with(subtype));
    if is_text && let Ok(text) = str::from_utf8(&bytes) {
        return format!("{label}\n{text}");
    }
    files.push(OutputFile { mime, bytes });
    label
}

/// Such as `[link: notes, file:///notes.md, text/markdown]`.
fn label(kind: &str, fields: &Value) -> String {
    let facts = ["name", "title", "uri", "mimeType", "description"].map(|key| fields[key].as_str());
    format!("[{kind}: {}]", Vec::from_iter(facts.into_iter().flatten()).join(", "))
}

/// Servers also send base64 in lines, without padding, in the alphabet for URLs, or as a `data:` URL.
fn bytes_of(base64: &str) -> Option<Vec<u8>> {
    let digits = base64.split_once(";base64,").map_or(base64, |(_, digits)| digits);
    let mut standard = Vec::with_capacity(digits.len());
    for digit in digits.bytes() {
        match digit {
            b'=' | b' ' | b'\r' | b'\n' => {}
            b'-' => standard.push(b'+'),
            b'_' => standard.push(b'/'),
            _ => standard.push(digit),
        }
    }
    STANDARD_NO_PAD.decode(standard).ok()
}

/// Most servers give their structured content as text too, and a model should not pay for it twice. SDKs wrap a value
/// that is no object in one, under `result` or `content`.
fn is_said_by(structured: &Value, parts: &[Value]) -> bool {
    if parts.is_empty() {
        return false;
    }
    if structured.is_null() || parts.iter().any(|part| says(part, structured)) {
        return true;
    }
    let Some(wrapper) = structured.as_object().filter(|object| object.len() == 1) else { return false };
    match (wrapper.get("result").or(wrapper.get("content")), parts) {
        (Some(value), [part]) if says(part, value) => true,
        (Some(Value::Array(items)), _) => {
            items.len() == parts.len() && parts.iter().zip(items).all(|(part, item)| says(part, item))
        }
        (Some(_) | None, _) => false,
    }
}

fn says(part: &Value, value: &Value) -> bool {
    let is_its_text =
        |text: &str| value == text || parse_keeping_digits(text.as_bytes()).is_ok_and(|read| read == *value);
    part == value || part["text"].as_str().is_some_and(is_its_text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn each_part_keeps_its_place_and_its_names() {
        let result = ToolOutput::of_mcp_result(&json!({"content": [
            {"type": "text", "text": "before"},
            {"type": "image", "mimeType": "image/png", "data": "AQID"},
            {"type": "audio", "mimeType": "Audio/WAV; rate=8000", "data": "data:audio/wav;base64,-_\n8"},
            {"type": "resource", "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": "BA=="}},
            {"type": "resource", "resource": {"uri": "file:///b.csv", "mimeType": "text/csv", "blob": "w6ksMQ=="}},
            {"type": "resource", "resource": {"uri": "file:///c.txt", "mimeType": "text/plain", "blob": "6Q=="}},
            {"type": "resource", "resource": {"uri": "file:///d", "text": "plain"}},
            {"type": "resource_link", "name": "notes", "uri": "file:///e.md", "description": "Of Monday"},
            {"type": "image", "mimeType": "image/png", "data": "!"},
            {"type": "chart", "points": [1]},
        ]}))
        .unwrap();
        insta::assert_snapshot!(result.text, @r#"
        before
        [image: image/png]
        [audio: Audio/WAV; rate=8000]
        [resource: file:///a.pdf, application/pdf]
        [resource: file:///b.csv, text/csv]
        é,1
        [resource: file:///c.txt, text/plain]
        [resource: file:///d]
        plain
        [link: notes, file:///e.md, Of Monday]
        [image: image/png] is left out, since it is not valid base64
        {"type":"chart","points":[1]}
        "#);
        let files = Vec::from_iter(result.files.iter().map(|file| (file.mime.as_str(), file.bytes.as_slice())));
        let expected: [(&str, &[u8]); 4] = [
            ("image/png", &[1, 2, 3]),
            ("audio/wav", &[0xfb, 0xff]),
            ("application/pdf", &[4]),
            ("text/plain", &[0xe9]),
        ];
        assert_eq!(files, expected);
    }

    #[test]
    fn structured_content_is_given_once() {
        let cases = [
            (vec!["Found it"], json!({"id": 7}), "Found it\n{\"id\":7}"),
            (vec!["21"], json!({"celsius": 21}), "21\n{\"celsius\":21}"),
            (vec!["a"], json!({"result": ["a", "b"]}), "a\n{\"result\":[\"a\",\"b\"]}"),
            (vec![], json!([1, 2]), "[1,2]"),
            (vec!["{\"b\": 2, \"a\": 1}"], json!({"a": 1, "b": 2}), "{\"b\": 2, \"a\": 1}"),
            (vec!["5"], json!({"result": 5}), "5"),
            (vec!["a", "b"], json!({"result": ["a", "b"]}), "a\nb"),
            (vec!["note"], json!({"content": "note"}), "note"),
        ];
        for (texts, structured, expected) in cases {
            let parts = Vec::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
            let result = ToolOutput::of_mcp_result(&json!({"content": parts, "structuredContent": structured}));
            assert_eq!(result.unwrap().text, expected);
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn only_an_error_fails_whatever_the_parts_are(part in any_json(), structured in any_json(), is_error: bool) {
            let result = json!({"content": [part], "structuredContent": structured, "isError": is_error});
            prop_assert_eq!(ToolOutput::of_mcp_result(&result).is_err(), is_error);
        }
    }
}
