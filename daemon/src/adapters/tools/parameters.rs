//! Makes a tool's schema fit for a model. It allows the same arguments afterwards.

use serde_json::{Value, json};

use crate::json::Replacement;
use crate::model::Json;
use crate::secrets::{Secrets, marker};

/// The keywords whose text is only for the reader.
const ANNOTATIONS: [&str; 3] = ["default", "description", "title"];
/// The keywords whose value is a schema or a list of them, and those whose value is a map of them.
const SCHEMAS: [&str; 6] = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"];
const MAPS_OF_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// A server may take a parameter's default from its environment, and so publish its key.
pub(super) fn without_secrets(schema: &Value, secrets: &Secrets) -> Value {
    let hidden = Json::of(schema).rewritten(|scalar| {
        if !scalar.key.is_some_and(|key| ANNOTATIONS.contains(&key)) {
            return None;
        }
        Replacement::if_changed(secrets.replace(scalar.text, |label, _| marker(label)))
    });
    serde_json::from_str(hidden.raw()).unwrap_or_default()
}

/// Spells out what JSON Schema leaves optional and providers insist on.
pub(super) fn spelled_out(mut parameters: Value) -> Value {
    if !parameters.is_object() {
        parameters = json!({});
    }
    parameters["type"] = "object".into();
    if !parameters["properties"].is_object() {
        parameters["properties"] = json!({});
    }
    give_arrays_items(&mut parameters);
    parameters
}

fn give_arrays_items(schema: &mut Value) {
    if let Value::Array(schemas) = schema {
        for schema in schemas {
            give_arrays_items(schema);
        }
        return;
    }
    let Value::Object(keywords) = schema else { return };
    let names_array =
        |kind: &Value| kind == "array" || kind.as_array().is_some_and(|all| all.contains(&"array".into()));
    if keywords.get("type").is_some_and(names_array) {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        if SCHEMAS.contains(&keyword.as_str()) {
            give_arrays_items(value);
        } else if MAPS_OF_SCHEMAS.contains(&keyword.as_str())
            && let Value::Object(schemas) = value
        {
            for schema in schemas.values_mut() {
                give_arrays_items(schema);
            }
        }
    }
}

#[test]
fn the_root_gets_properties_and_each_array_items() {
    for bare in [Value::Null, json!({}), json!({"type": "object"}), json!({"type": "object", "properties": null})] {
        assert_eq!(spelled_out(bare), json!({"type": "object", "properties": {}}));
    }
    let with = |array: Value| {
        let either = json!({"anyOf": [array, {"type": "null"}], "default": {"type": "array"}});
        let properties = json!({"a": either, "b": {"type": "array", "items": array}});
        json!({"type": "object", "properties": properties, "$defs": {"c": array}})
    };
    assert_eq!(spelled_out(with(json!({"type": ["array"]}))), with(json!({"type": ["array"], "items": {}})));
}
