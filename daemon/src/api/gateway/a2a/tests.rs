//! Reading requests, on generated input. The bindings are tested end to end.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::request::{Operation, Request};
use crate::gateway::wire::a2a::Part;
use crate::service::published::{MessagePart, Role};
use crate::testing::{any_json, seeded};

const FIELDS: &[&str] = &[
    "id",
    "message",
    "messageId",
    "role",
    "kind",
    "parts",
    "content",
    "text",
    "data",
    "raw",
    "url",
    "file",
    "bytes",
    "mediaType",
    "metadata",
    "configuration",
    "historyLength",
    "pageSize",
    "status",
    "statusTimestampAfter",
];

fn any_dialect() -> impl Strategy<Value = Dialect> {
    prop::sample::select(&[Dialect::V1, Dialect::V03JsonRpc, Dialect::V03HttpJson][..])
}

/// An object with A2A's names for its fields, and any values in them.
fn any_fields() -> impl Strategy<Value = Value> {
    let object = |values| prop::collection::btree_map(prop::sample::select(FIELDS), values, 0..4);
    object(any_json().prop_recursive(2, 8, 4, move |inner| object(inner).prop_map(Value::from_iter)).boxed())
        .prop_map(Value::from_iter)
}

fn message_with(dialect: Dialect, parts: Vec<Value>) -> Value {
    json!({"message": {"messageId": "m", "role": dialect.role(Role::Caller), dialect.parts_field(): parts}})
}

fn parts_read(dialect: Dialect, parts: Vec<Value>) -> Vec<MessagePart> {
    match Request::read(Operation::Send, dialect, &message_with(dialect, parts)) {
        Ok(Request::Send { sent, .. }) => sent.message.parts,
        other => panic!("{other:?}"),
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn fuzz_any_parameters_are_read_or_blamed_on_the_caller(dialect in any_dialect(), fields in any_fields()) {
        for params in [message_with(dialect, vec![fields.clone()]), fields] {
            for operation in [Operation::Send, Operation::Get, Operation::List, Operation::Cancel] {
                if let Err(error) = Request::read(operation, dialect, &params) {
                    prop_assert_eq!(error.status_in_http_json(), 400);
                }
            }
        }
    }

    #[test]
    fn parts_read_as_they_were_written(dialect in any_dialect(), text in ".{0,8}", number in any::<i32>()) {
        let data = json!({"number": number, "list": [text, 0.5, null]});
        let written = vec![dialect.write_part(Part::Text(text.clone())), dialect.write_part(Part::Data(data.clone()))];
        prop_assert_eq!(parts_read(dialect, written), [MessagePart::Text(text), MessagePart::Data(data)]);
    }
}

#[test]
fn a_file_of_text_or_json_is_taken_in_every_dialect() {
    let hello = || MessagePart::Text("hello!".into());
    let files = [
        (Dialect::V1, json!({"raw": "aGVsbG8h", "media_type": "Text/Markdown; charset=utf-8"}), hello()),
        (Dialect::V1, json!({"raw": "WzFd", "mediaType": "application/ld+json"}), MessagePart::Data(json!([1]))),
        (
            Dialect::V03JsonRpc,
            json!({"kind": "file", "file": {"bytes": "aGVsbG8h", "mimeType": "text/plain"}}),
            hello(),
        ),
        (Dialect::V03HttpJson, json!({"file": {"fileWithBytes": "aGVsbG8h", "mimeType": "text/plain"}}), hello()),
        (Dialect::V03HttpJson, json!({"file": {"fileWithBytes": "YUdWc2JHOGg=", "mimeType": "text/plain"}}), hello()),
    ];
    for (dialect, file, expected) in files {
        assert_eq!(parts_read(dialect, vec![file]), [expected]);
    }
}
