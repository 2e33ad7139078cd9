//! Makes rmcp's messages of what a server sends.
//!
//! A reply that is dropped leaves its call waiting until a time limit. So damaged text is mended, a batch is split, and a
//! reply that still cannot be read becomes an error for its request. Anything else, such as a line of a log, is ignored.

use futures_util::{Stream, TryStreamExt, stream};
use rmcp::model::{ErrorData, RequestId, ServerJsonRpcMessage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::blocking::blocking;
use crate::json::parse_keeping_digits;
use crate::model::Json;

const CALL_RESULT_FIELDS: [&str; 6] =
    ["content", "structuredContent", "isError", "resultType", "inputRequests", "requestState"];

/// What can be read of a message whatever else is in it.
#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    id: RequestId,
    method: Option<IgnoredAny>,
}

/// The messages in a stream of lines or events.
pub(super) fn decode_each(
    texts: impl Stream<Item = Result<Vec<u8>, String>>,
) -> impl Stream<Item = Result<ServerJsonRpcMessage, String>> {
    texts.and_then(|bytes| async { Ok(stream::iter(decode(bytes).await.into_iter().map(Ok))) }).try_flatten()
}

pub(super) async fn decode(bytes: Vec<u8>) -> Vec<ServerJsonRpcMessage> {
    blocking(move || messages_in(&bytes)).await
}

/// Stands in for the server's reply to a request.
pub(super) fn error_reply(id: RequestId, problem: String) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(ErrorData::internal_error(problem, None), Some(id))
}

fn messages_in(bytes: &[u8]) -> Vec<ServerJsonRpcMessage> {
    let text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
    let Ok(json) = Json::parse(text) else { return Vec::new() };
    let text = json.without_half_pairs();
    match serde_json::from_str::<Vec<&RawValue>>(&text) {
        Ok(batch) => batch.iter().filter_map(|item| message_in(item.get())).collect(),
        Err(_) => Vec::from_iter(message_in(&text)),
    }
}

fn message_in(text: &str) -> Option<ServerJsonRpcMessage> {
    let cause = match fit_for_rmcp(text).and_then(serde_json::from_value) {
        Ok(message) => return Some(message),
        Err(cause) => cause,
    };
    let envelope: Envelope = serde_json::from_str(text).ok()?;
    if envelope.method.is_some() {
        return None;
    }
    Some(error_reply(envelope.id, format!("the server's reply cannot be read: {cause}")))
}

/// rmcp tells what a message is by its fields, and keeps only those that it knows for that kind.
fn fit_for_rmcp(text: &str) -> serde_json::Result<Value> {
    let mut message = parse_keeping_digits(text.as_bytes())?;
    if let Some(Value::Object(result)) = message.get_mut("result")
        && (result.contains_key("content") || result.contains_key("structuredContent"))
    {
        result.retain(|field, _| CALL_RESULT_FIELDS.contains(&field.as_str()));
    } else if message.pointer("/result/tools").is_some() {
        // The bounds in a schema must stay numbers.
        message = with_execution_in_meta(serde_json::from_str(text)?);
    }
    // Some servers write both, as JSON-RPC 1.0 did.
    if let Value::Object(fields) = &mut message
        && let (Some(_), Some(error)) = (fields.get("result"), fields.get("error"))
    {
        fields.shift_remove(if error.is_null() { "error" } else { "result" });
    }
    Ok(message)
}

/// rmcp drops a listed tool's `execution`, which says whether it requires a task, and keeps its `_meta`.
fn with_execution_in_meta(mut message: Value) -> Value {
    if let Some(Value::Array(tools)) = message.pointer_mut("/result/tools") {
        for tool in tools {
            if let Some(execution) = tool.get("execution") {
                tool["_meta"] = json!({"execution": execution});
            }
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded, soup};

    fn decoded(bytes: &[u8]) -> Value {
        json!(messages_in(bytes))
    }

    #[test]
    fn damaged_text_is_mended() {
        let line =
            b"\xef\xbb\xbf {\"jsonrpc\": \"2.0\", \"id\": 1, \"result\": {\"x\": \"a\xff\\ud83d \\ud83d\\ude00\"}}\r\n";
        assert_eq!(decoded(line)[0]["result"]["x"], "a\u{fffd}\u{fffd} 😀");
    }

    #[test]
    fn a_batch_is_split() {
        let batch = json!([{"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"jsonrpc": "2.0", "id": 2, "result": {}}]);
        assert_eq!(decoded(batch.to_string().as_bytes()), batch);
    }

    #[test]
    fn a_reply_that_cannot_be_read_fails_its_request() {
        let too_deep = format!(r#""result": {}{}"#, "[".repeat(200), "]".repeat(200));
        for rest in [too_deep.as_str(), r#""error": "no""#] {
            let reply = &decoded(format!(r#"{{"jsonrpc": "2.0", "id": 7, {rest}}}"#).as_bytes())[0];
            assert_eq!(reply["id"], 7);
            assert!(reply["error"]["message"].as_str().unwrap().contains("cannot be read"));
        }
    }

    #[test]
    fn a_log_line_is_no_message() {
        for line in ["", "Listening", r#"{"id": 1, "level": "info"}"#, "[1, 2]"] {
            assert_eq!(decoded(line.as_bytes()), json!([]));
        }
    }

    const PIECES: &[&str] = &[
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\"",
        "\\",
        "\\ud83d",
        "\"jsonrpc\":\"2.0\"",
        "\"id\":1",
        "\"result\"",
        "\"tools\"",
    ];

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn no_text_panics(text in soup(PIECES)) {
            messages_in(text.as_bytes());
        }

        #[test]
        fn every_reply_reaches_its_request(value in any_json()) {
            for result in [json!({"tools": [{"execution": value}, value]}), json!({"content": value}), value] {
                let reply = json!({"jsonrpc": "2.0", "id": 3, "result": result});
                prop_assert_eq!(&decoded(reply.to_string().as_bytes())[0]["id"], 3);
            }
        }
    }
}
