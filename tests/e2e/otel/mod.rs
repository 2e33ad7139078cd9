//! OpenTelemetry, in and out.

mod export;
mod libraries;

use serde_json::{Value, json};

use crate::harness::{Runnable, Server, World, eventually, venv};

fn emit(world: &World, arguments: &[&str]) {
    world.write("emit.py", include_str!("../python/otel/emit_trace.py"));
    let mut python = world.program(venv("frameworks").join("bin/python"));
    python.env_remove("OTEL_SDK_DISABLED").arg("emit.py").args(arguments).outcome().exits(0);
}

fn collector(world: &World) -> (Server, String) {
    collector_with(world, "--quiet-period 0.1")
}

fn collector_with(world: &World, flags: &str) -> (Server, String) {
    let server = Server::start(&mut world.command(&format!("collect --port 0 {flags}")));
    let url = server.url.trim_end_matches("/v1/traces").to_owned();
    (server, url)
}

fn await_import(world: &World) {
    eventually("the trace is a run", || world.binex("debug latest --json").stdout.contains("otel-import"));
}

/// Spans are numbered from 1, and the parent 0 is none.
fn span(number: usize, parent: usize) -> Value {
    let (id, parent) = (format!("{number:016x}"), format!("{parent:016x}"));
    json!({"traceId": "ab".repeat(16), "spanId": id, "parentSpanId": parent, "name": format!("s{number}")})
}

fn document(spans: &[Value]) -> Value {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
}

/// Returns the reply's status and body.
fn post(url: &str, body: &Value) -> (u16, Value) {
    let reply = reqwest::blocking::Client::builder().no_proxy().build().unwrap().post(url).json(body).send().unwrap();
    (reply.status().as_u16(), reply.json().unwrap())
}

#[test]
fn a_file_from_the_sdk_becomes_a_run_that_cannot_be_replayed() {
    let world = World::new();
    emit(&world, &[]);
    world.binex("import otel trace.json").exits(0);
    world.binex("debug latest --json").exits(0).says("otel-import").says("from the SDK");
    world.binex("replay latest --from ask").exits(2).says("imported");
}

#[test]
fn the_sdk_exports_to_the_collector() {
    let world = World::new();
    let (_server, url) = collector(&world);
    emit(&world, &[&url]);
    await_import(&world);
    world.binex("debug latest").exits(0).says("from the SDK");
}

#[test]
fn a_service_that_was_called_with_a_traceparent_is_stored_whole_without_its_caller() {
    let world = World::new();
    let (_server, url) = collector(&world);
    emit(&world, &[&url, &format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8))]);
    await_import(&world);
    assert_eq!(world.json("status latest")["status"], "completed");
}

#[test]
fn a_trace_whose_root_never_comes_is_partial() {
    let world = World::new();
    let (_server, url) = collector_with(&world, "--quiet-period 0 --timeout 0.2");
    let mut called_service = span(3, 2);
    called_service["flags"] = json!(0x301);
    post(&format!("{url}/v1/traces"), &document(&[called_service, span(2, 1)]));
    eventually("the trace is a run", || world.binex("status latest --json").stdout.contains("otel-collector-partial"));
}

#[test]
fn a_file_may_hold_log_records_and_their_secrets_are_hidden() {
    let world = World::new();
    world.write(".env", "BIRD_TOKEN=hoot-0123456789\n");
    let content = json!({"key": "content", "value": {"stringValue": "The word is hoot-0123456789"}});
    let mut record = span(1, 0);
    (record["eventName"], record["body"]) =
        (json!("gen_ai.user.message"), json!({"kvlistValue": {"values": [content]}}));
    let logs = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]});
    world.write("trace.json", &format!("{logs}\n{}\n", document(&[span(1, 0)])));
    world.binex("import otel trace.json").exits(0);
    assert!(!world.binex("trace node latest s1").says("[user]\nThe word is").stdout.contains("hoot-"));
    assert!(world.files_holding("hoot-0123456789").is_empty());
}

#[test]
fn a_trace_with_more_spans_than_the_limit_is_refused() {
    let world = World::new();
    world.write("../home/config.yaml", "limits: {nodes: 2}");
    let spans = [span(3, 1), span(2, 1), span(1, 0)];
    world.write("trace.json", &document(&spans).to_string());
    world.binex("import otel trace.json").exits(1).says("limit of 2; raise `limits.nodes`");

    let (_server, url) = collector(&world);
    let url = format!("{url}/v1/traces");
    let (status, refusal) = post(&url, &document(&spans));
    assert!(status == 400 && refusal.to_string().contains("limits.nodes"), "{status} {refusal}");
    // Spans that were accepted are stored, and one that is sent again is not counted again.
    assert_eq!(post(&url, &document(&spans[..2])), (200, json!({"accepted": 2})));
    let (_, reply) = post(&url, &document(&spans[1..]));
    assert_eq!((&reply["accepted"], &reply["partialSuccess"]["rejectedSpans"]), (&json!(1), &json!(1)), "{reply}");
    eventually("the trace is a run", || world.binex("status latest --json").stdout.contains("otel-collector-partial"));
    assert_eq!(world.json("debug latest")["nodes"].as_array().unwrap().len(), 2);
}
