//! Spells out what JSON Schema leaves optional and providers insist on. The schema allows the same arguments afterwards.

use serde_json::{Value, json};

/// The keywords whose value is a schema or a list of them, and those whose value is a map of them.
const SCHEMAS: [&str; 6] = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"];
const MAPS_OF_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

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
