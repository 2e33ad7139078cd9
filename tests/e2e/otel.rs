//! OpenTelemetry, in and out.

use crate::harness::{Runnable, Server, World, eventually, venv};

fn emit(world: &World, arguments: &[&str]) {
    world.write("emit.py", include_str!("python/emit_trace.py"));
    let mut python = world.program(venv("frameworks").join("bin/python"));
    python.env_remove("OTEL_SDK_DISABLED").arg("emit.py").args(arguments).outcome().exits(0);
}

fn collector(world: &World) -> (Server, String) {
    let server = Server::start(&mut world.command("collect --port 0 --quiet-period 0.1"));
    let url = server.url.trim_end_matches("/v1/traces").to_owned();
    (server, url)
}

fn await_import(world: &World) {
    eventually("the trace is a run", || world.binex("debug latest --json").stdout.contains("otel-import"));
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
fn a_run_is_exported_as_spans_without_its_content() {
    let (sender, receiver) =
        (World::with("nodes:\n  greet: {agent: local://echo, inputs: {a: private}}"), World::new());
    let (_server, url) = collector(&receiver);
    let mut run = sender.command("run w.yaml");
    run.env_remove("OTEL_SDK_DISABLED").env("OTEL_EXPORTER_OTLP_ENDPOINT", url).outcome().exits(0);
    await_import(&receiver);
    assert!(!receiver.binex("debug latest --json").says("greet").stdout.contains("private"));
}

#[test]
fn spans_reach_a_grpc_receiver() {
    let world = World::with("nodes:\n  greet: {agent: local://echo}");
    world.write("receive.py", include_str!("python/receive_spans.py"));
    let receiver = Server::start(world.program(venv("frameworks").join("bin/python")).arg("receive.py"));
    let mut run = world.command("run w.yaml");
    run.env_remove("OTEL_SDK_DISABLED").env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    run.env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url).outcome().exits(0);
    let names = || std::fs::read_to_string(world.project.join("spans.txt")).unwrap_or_default();
    eventually("the spans arrive", || names() == "test greet");
}
