//! The OpenAPI document, made from the routes and the API types.

use axum::http::Method;
use binex_proto as api;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::operation::{FIELD_HEADERS, Operation, Reply, Route};

pub(super) fn document(operations: &[Operation]) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut request_schemas = settings.clone().into_generator();
    let mut reply_schemas = settings.for_serialize().into_generator();

    let error_content = json_content(reply_schemas.subschema_for::<api::Error>().into());
    let error = json!({"description": "An error", "content": error_content});
    let mut paths = json!({});
    for operation in operations {
        let route = &operation.route;
        let mut request = (operation.request)(&mut request_schemas).to_value();
        let success = success_response(&operation.reply, &mut reply_schemas);
        let mut described = json!({
            "operationId": route.name,
            "summary": route.summary,
            "parameters": parameters(route, &mut request),
            "responses": {"200": success, "4XX": error, "5XX": error},
        });
        if has_body(route) {
            described["requestBody"] = json!({"content": json_content(request)});
        }
        paths[route.path][route.method.as_str().to_lowercase()] = described;
    }

    let mut schemas = request_schemas.take_definitions(true);
    schemas.extend(reply_schemas.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Binex", "version": api::VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}

fn success_response(reply: &Reply, schemas: &mut SchemaGenerator) -> Value {
    match reply {
        Reply::Json(schema_of) => {
            json!({"description": "The reply", "content": json_content(schema_of(schemas).into())})
        }
        Reply::Events(schema_of) => {
            let item = schema_of(schemas);
            let data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": item});
            let event = json!({"type": "object", "properties": {"data": data}});
            json!({
                "description": "Server-sent events. One of type `error` ends them early",
                "content": {"text/event-stream": {"x-itemSchema": event}},
            })
        }
        Reply::Bytes => json!({"description": "The content", "content": {"application/octet-stream": {}}}),
    }
}

fn json_content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn has_body(route: &Route) -> bool {
    route.method == Method::POST || route.method == Method::PUT
}

/// Describes the parameters in the path, the headers and the query. The fields that the path gives are taken out of
/// the request's schema, so that the body does not list them too.
fn parameters(route: &Route, request: &mut Value) -> Vec<Value> {
    let Some(fields) = request.get_mut("properties").and_then(Value::as_object_mut) else { return Vec::new() };
    let mut parameters = Vec::new();
    for name in route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        fields.shift_remove(name);
        parameters.push(json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    }
    for (name, field_schema) in fields.iter() {
        let schema = parameter_schema(field_schema);
        if let Some(found) = FIELD_HEADERS.iter().find(|header| header.field == name) {
            parameters.push(json!({"name": found.header, "in": "header", "schema": schema}));
        }
        if has_body(route) {
            continue;
        }
        if parameter_type(field_schema).is_some() {
            parameters.push(json!({"name": name, "in": "query", "schema": schema}));
        } else if name == "caller" {
            parameters.push(json!({"name": "cwd", "in": "query", "schema": {"type": "string"}}));
        }
    }
    parameters
}

/// A field's schema as that of a parameter, which has a single type and no default.
fn parameter_schema(field_schema: &Value) -> Value {
    let mut schema = field_schema.clone();
    schema["type"] = parameter_type(field_schema).into();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("default");
    }
    schema
}

/// A field's type, or the first of its types. An object has none, since it cannot be a parameter.
fn parameter_type(field_schema: &Value) -> Option<&str> {
    let types = &field_schema["type"];
    types.as_str().or(types[0].as_str()).filter(|name| *name != "object")
}
