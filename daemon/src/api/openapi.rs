//! The OpenAPI document, made from the routes and the API types.

use binex_proto as api;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::operation::{HEADERS, Operation, Reply};

pub(super) fn document(operations: &[Operation]) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut requests, mut replies) = (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let content = |kind: &str, schema: Value| json!({kind: {"schema": schema}});
    let error = json!({"description": "An error", "content": content("application/json", replies.subschema_for::<api::Error>().into())});
    let mut paths = json!({});
    for operation in operations {
        let mut request = (operation.request)(&mut requests).to_value();
        let (description, reply) = match operation.reply {
            Reply::Json(schema) => ("The reply", content("application/json", schema(&mut replies).into())),
            Reply::Events(schema) => {
                let data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": schema(&mut replies)});
                let event = json!({"type": "object", "properties": {"data": data}});
                (
                    "Server-sent events. One of type `error` ends them early",
                    json!({"text/event-stream": {"x-itemSchema": event}}),
                )
            }
            Reply::Bytes => ("The content", json!({"application/octet-stream": {}})),
        };
        let has_body = operation.method == "POST" || operation.method == "PUT";
        let mut described = json!({
            "operationId": operation.name,
            "summary": operation.summary,
            "parameters": parameters(operation.path, &mut request, has_body),
            "responses": {"200": {"description": description, "content": reply}, "4XX": error, "5XX": error},
        });
        if has_body {
            described["requestBody"] = json!({"content": content("application/json", request)});
        }
        paths[operation.path][operation.method.as_str().to_lowercase()] = described;
    }
    let mut schemas = requests.take_definitions(true);
    schemas.extend(replies.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Binex", "version": api::VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}

/// Takes the fields that the path gives out of the request.
fn parameters(path: &str, request: &mut Value, has_body: bool) -> Vec<Value> {
    let Some(fields) = request.get_mut("properties").and_then(Value::as_object_mut) else { return Vec::new() };
    let mut found = Vec::new();
    for name in path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        fields.shift_remove(name);
        found.push(json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    }
    for (name, schema) in fields.iter() {
        let kind = schema["type"].as_str().or(schema["type"][0].as_str()).filter(|kind| *kind != "object");
        let mut schema = schema.clone();
        schema["type"] = kind.into();
        schema.as_object_mut().map(|schema| schema.shift_remove("default"));
        found.extend(
            HEADERS
                .iter()
                .filter(|(_, field)| field == name)
                .map(|(header, _)| json!({"name": header, "in": "header", "schema": schema})),
        );
        match kind {
            _ if has_body => {}
            None if name == "caller" => found.push(json!({"name": "cwd", "in": "query", "schema": {"type": "string"}})),
            None => {}
            Some(_) => found.push(json!({"name": name, "in": "query", "schema": schema})),
        }
    }
    found
}
