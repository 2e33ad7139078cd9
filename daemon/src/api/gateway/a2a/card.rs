//! A published workflow's agent card. It needs no key, since it is where a client learns how to present one.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, HOST, IF_NONE_MATCH, VARY};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use binex_proto::{self as api, Error};
use serde_json::{Value, json};

use crate::api::error::HttpError;
use crate::api::gateway::admission::{KEY_HEADER, require_local_program};
use crate::api::gateway::server::Server;
use crate::api::headers::header_text;
use crate::gateway::Published;
use crate::service::published::Outline;

/// An edit to the workflow changes its card, so a copy is good for a short while only.
const CACHING: &str = "public, max-age=60";
const FORWARDED_SCHEME: &str = "x-forwarded-proto";

pub(super) async fn of_workflow(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    serve(&server, server.published(&name)?, &uri, &headers).await
}

/// Clients that are given only a host look for a card at its root, which has room for one agent.
pub(super) async fn of_sole_workflow(
    State(server): State<Arc<Server>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let [sole] = &server.relay.gateway.config.workflows[..] else {
        return Err(Error::not_found("each published workflow has its card under /workflows/NAME").into());
    };
    serve(&server, sole, &uri, &headers).await
}

async fn serve(server: &Server, published: &Published, uri: &Uri, headers: &HeaderMap) -> Result<Response, HttpError> {
    let has_keys = !server.relay.gateway.config.keys.is_empty();
    if !has_keys {
        require_local_program(headers)?;
    }
    // The workflow's own errors quote its text.
    let Ok(outline) = server.service.published.outline(&published.path).await else {
        return Err(
            Error::internal("the workflow cannot be loaded; `binex validate` on the agent's side says why").into()
        );
    };
    let url = format!("{}/workflows/{}", origin_of(uri, headers), published.name);
    let mut card = card(&published.name, outline, &url);
    if has_keys {
        add_key_requirement(&mut card);
    }

    let body = card.to_string();
    let tag = format!("\"{}\"", blake3::hash(body.as_bytes()));
    let caching = [(CACHE_CONTROL, CACHING), (ETAG, &tag), (VARY, FORWARDED_SCHEME)];
    if has_copy(headers, &tag) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    Ok((caching, [(CONTENT_TYPE, "application/json")], body).into_response())
}

/// The scheme and the host by which the client has reached the gateway.
fn origin_of(uri: &Uri, headers: &HeaderMap) -> String {
    let scheme = if header_text(headers, FORWARDED_SCHEME) == Some("https") { "https" } else { "http" };
    // HTTP/2 has the host in the URI.
    let host = header_text(headers, HOST).or(uri.authority().map(Authority::as_str)).unwrap_or("localhost");
    format!("{scheme}://{host}")
}

fn has_copy(headers: &HeaderMap, tag: &str) -> bool {
    let Some(copies) = header_text(headers, IF_NONE_MATCH) else { return false };
    copies.split(',').map(str::trim).any(|copy| copy == "*" || copy.trim_start_matches("W/") == tag)
}

/// One card that clients of both A2A 1.0 and A2A 0.3 can read.
fn card(name: &str, outline: Outline, url: &str) -> Value {
    let Outline { description, mut vars, inputs } = outline;
    vars.retain(|name| !inputs.iter().any(|input| input.name == *name && !input.required));
    let description = if description.is_empty() { format!("The workflow {name}") } else { description };
    let skill_description =
        format!("{description}{}{}", input_advice(&vars), String::from_iter(inputs.iter().map(describe_input)));
    let bindings = ["JSONRPC", "HTTP+JSON"];
    let interfaces_in =
        |version| bindings.map(|binding| json!({"url": url, "protocolBinding": binding, "protocolVersion": version}));
    let interfaces = [interfaces_in("1.0"), interfaces_in("0.3")].concat();
    let modes = json!(["text/plain", "application/json"]);
    json!({
        "name": name,
        "description": description,
        "version": api::VERSION,
        "supportedInterfaces": interfaces,
        "url": url,
        "preferredTransport": bindings[0],
        "additionalInterfaces": bindings.map(|binding| json!({"url": url, "transport": binding})),
        "protocolVersion": "0.3.0",
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": modes,
        "defaultOutputModes": modes,
        "skills": [{"id": name, "name": name, "description": skill_description, "tags": ["workflow"]}],
    })
}

/// A line that tells a caller how to pass the workflow's variables. Empty if it has none.
fn input_advice(vars: &BTreeSet<String>) -> String {
    let names: Vec<&str> = vars.iter().map(String::as_str).collect();
    match names.as_slice() {
        [] => String::new(),
        [only] => format!("\nIt takes `{only}`, as the message's text."),
        several => format!("\nIt takes a data part with the keys: {}.", several.join(", ")),
    }
}

/// A default is left out, since a card needs no key.
fn describe_input(input: &api::Input) -> String {
    let optional = if input.required { "" } else { ", optional" };
    let choices =
        if input.choices.is_empty() { String::new() } else { format!(", one of {}", input.choices.join(", ")) };
    format!("\n- {} ({}{optional}{choices}) {}", input.name, input.r#type, input.description).trim_end().to_owned()
}

/// Says on a card that each call needs a key, in a header or as a bearer token. Each is said in the forms of both versions.
fn add_key_requirement(card: &mut Value) {
    card["securitySchemes"] = json!({
        "key": {
            "apiKeySecurityScheme": {"location": "header", "name": KEY_HEADER},
            "type": "apiKey", "in": "header", "name": KEY_HEADER,
        },
        "bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}, "type": "http", "scheme": "Bearer"},
    });
    card["securityRequirements"] = json!([{"schemes": {"key": {"list": []}}}, {"schemes": {"bearer": {"list": []}}}]);
    card["security"] = json!([{"key": []}, {"bearer": []}]);
}
