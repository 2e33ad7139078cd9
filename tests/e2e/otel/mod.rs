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

/// A span with the usage of a call that costs $0.00021.
fn with_usage(mut span: Value, operation: &str) -> Value {
    span["attributes"] = json!([
        {"key": "gen_ai.operation.name", "value": {"stringValue": operation}},
        {"key": "gen_ai.request.model", "value": {"stringValue": "gpt-4o-mini"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "1000"}},
        {"key": "gen_ai.usage.output_tokens", "value": {"intValue": "100"}},
    ]);
    span
}

fn await_runs(world: &World, count: usize) -> Vec<Value> {
    let runs = || world.json("runs --limit 1000").as_array().unwrap().clone();
    eventually("the traces are runs", || runs().len() == count);
    runs()
}

#[test]
fn a_daemon_that_stops_stores_every_trace_that_it_accepted() {
    let world = World::new();
    let (_server, url) = collector_with(&world, "--quiet-period inf --timeout inf");
    let root_of = |trace: usize| json!({"traceId": format!("{trace:032x}"), "spanId": "cd".repeat(8)});
    let roots = Vec::from_iter((1..=500).map(root_of));
    assert_eq!(post(&format!("{url}/v1/traces"), &document(&roots)).0, 200);
    world.binex("daemon stop").exits(0);
    assert_eq!(world.json("runs --limit 1000").as_array().unwrap().len(), 500);
}

#[test]
fn an_agents_total_that_comes_after_its_calls_were_stored_is_not_billed_again() {
    let world = World::new();
    let (_server, url) = collector_with(&world, "--quiet-period 0 --timeout 0");
    let (url, call) = (format!("{url}/v1/traces"), with_usage(span(3, 2), "chat"));
    post(&url, &document(std::slice::from_ref(&call)));
    await_runs(&world, 1);
    post(&url, &document(&[call, span(2, 1)]));
    await_runs(&world, 2);
    post(&url, &document(&[with_usage(span(1, 0), "invoke_agent")]));
    let runs = await_runs(&world, 3);
    assert_eq!(runs.iter().filter_map(|run| run["total_cost"].as_f64()).sum::<f64>(), 0.00021);
    assert!(runs.iter().all(|run| run["status"] == "partial"), "{runs:?}");
}

#[test]
fn a_slip_in_the_config_loses_no_collected_trace() {
    let world = World::new();
    let (_server, url) = collector(&world);
    world.write("../home/config.yaml", "limits: [");
    post(&format!("{url}/v1/traces"), &document(&[span(1, 0)]));
    await_runs(&world, 1);
}

#[test]
fn a_batch_may_be_as_large_as_an_artifact() {
    let world = World::new();
    world.write("../home/config.yaml", "limits: {artifact_mb: 18}");
    let (_server, url) = collector(&world);
    let padded = |mebibytes: usize| {
        let mut batch = document(&[span(1, 0)]);
        batch["padding"] = json!("x".repeat(mebibytes << 20));
        post(&format!("{url}/v1/traces"), &batch)
    };
    assert_eq!(padded(17), (200, json!({"accepted": 1})));
    let (status, refusal) = padded(18);
    assert!(status == 400 && refusal["message"].as_str().unwrap().contains("limit of 18 MiB"), "{status} {refusal}");
}

#[test]
fn a_request_in_protobuf_is_refused_in_protobuf() {
    let world = World::new();
    let (_server, url) = collector(&world);
    let request = reqwest::blocking::Client::builder().no_proxy().build().unwrap().post(format!("{url}/v1/traces"));
    let reply = request.header("content-type", "application/x-protobuf").body("no protobuf").send().unwrap();
    assert_eq!(
        (reply.status().as_u16(), &reply.headers()["content-type"]),
        (400, &"application/x-protobuf".parse().unwrap())
    );
    // A `Status` has its message as field 2, which is a tag, a length and the text.
    let status = reply.bytes().unwrap();
    assert!(status[0] == 0x12 && status[2..].starts_with(b"the body is not OTLP"), "{status:?}");
}

#[test]
fn a_wait_cannot_be_negative() {
    World::new().binex("collect --port 0 --timeout=-1").exits(2).says("--timeout cannot be -1");
}
