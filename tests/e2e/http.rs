//! The APIs, through the tools that people use on them.

use serde_json::{Value, json};

use crate::harness::{Runnable, World, assert_has, grpcurl, venv};

const ASKS: &str = "nodes: {a: {agent: local://echo}, b: {agent: human://input, depends_on: a}}";

fn curl(world: &World, path: &str, arguments: &[&str]) -> String {
    let mut curl = world.program("curl");
    curl.args(["-sN", "--unix-socket"])
        .arg(world.home.join("binexd.sock"))
        .arg(format!("localhost{path}"))
        .args(arguments)
        .outcome()
        .exits(0)
        .stdout
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("{text}"))
}

fn port_and_token(world: &World) -> (String, String) {
    (world.json("daemon start")["http_url"].as_str().unwrap().to_owned(), world.read("../home/token"))
}

#[test]
fn curl_starts_follows_answers_and_pages() {
    let world = World::with(ASKS);
    world.json("hello");
    let body = json!({"path": world.project.join("w.yaml"), "wait": true}).to_string();
    let start = || parse(&curl(&world, "/v1/runs", &["-d", &body, "-H", "Idempotency-Key: k"]));
    let (run, again) = (start(), start());
    assert_eq!((&run["run_id"], &run["status"]), (&again["run_id"], &json!("waiting")));
    let base = format!("/v1/runs/{}", run["run_id"].as_str().unwrap());
    curl(&world, &format!("{base}/answers"), &["-d", r#"{"text": "hello"}"#]);
    let events = curl(&world, &format!("{base}/events"), &[]);
    let ids: Vec<_> = events.lines().filter_map(|line| line.strip_prefix("id: ")).collect();
    let resumed = curl(&world, &format!("{base}/events"), &["-H", &format!("Last-Event-ID: {}", ids[1])]);
    assert!(
        events.contains(r#""node_id":"a""#)
            && !resumed.contains(r#""node_id":"a""#)
            && resumed.contains(r#""answer":"hello""#),
        "{resumed}"
    );
    assert_eq!(parse(&curl(&world, &format!("{base}/nodes/b"), &[])), world.node("b"));
    let page = parse(&curl(&world, "/v1/runs?limit=1", &[]));
    let next = parse(&curl(
        &world,
        &format!("/v1/runs?limit=1&page_token={}", page["next_page_token"].as_str().unwrap()),
        &[],
    ));
    assert_eq!((&next["runs"][0]["workflow_name"], next.get("next_page_token")), (&json!("hello-world"), None));
    assert!(curl(&world, "/metrics", &[]).contains("binex_runs_total{status=\"completed\"} 2"));
    world.write("large", &" ".repeat(17 << 20));
    assert_has(&parse(&curl(&world, "/v1/runs", &["--data-binary", "@large"]))["error"], "over 16 MB");
}

#[test]
fn grpcurl_starts_and_follows_by_reflection() {
    let world = World::with("nodes: {a: {agent: local://echo}}");
    world.json("daemon start");
    let call = |method: &str, body: Value| {
        let socket = format!("unix://{}", world.home.join("binexd.sock").display());
        world
            .program(grpcurl())
            .args(["-plaintext", "-authority", "localhost", "-d", &body.to_string(), &socket, method])
            .outcome()
            .exits(0)
    };
    call("grpc.health.v1.Health/Check", json!({"service": "binex.v1.Binex"})).says("SERVING");
    let started = call("binex.v1.Binex/StartRun", json!({"path": world.project.join("w.yaml")})).json();
    call("binex.v1.Binex/WatchRun", json!({"run": {"run": started["run"]["runId"]}})).says("RUN_STATUS_COMPLETED");
}

#[test]
fn every_route_but_health_checks_the_token_the_host_and_the_origin() {
    let world = World::new();
    let ((url, token), client) =
        (port_and_token(&world), reqwest::blocking::Client::builder().no_proxy().build().unwrap());
    let document = parse(&curl(&world, "/openapi.json", &[]));
    let described = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| (method.as_str(), path.as_str()))
    });
    let routes: Vec<_> = described
        .chain(["/metrics", "/openapi.json", "/absent", "/healthz/x", "/ui/x"].map(|path| ("get", path)))
        .collect();
    assert!(routes.len() > 50);
    for (method, path) in routes {
        let request = || client.request(method.to_uppercase().parse().unwrap(), format!("{url}{path}"));
        let tries = [
            request(),
            request().bearer_auth("wrong"),
            request().bearer_auth(&token).header("host", "evil.example"),
            request().bearer_auth(&token).header("origin", "http://127.0.0.1:1"),
        ];
        assert_eq!(
            tries.map(|request| request.send().unwrap().status().as_u16()),
            [401, 401, 403, 403],
            "{method} {path}"
        );
    }
    assert_eq!(client.get(format!("{url}/healthz")).send().unwrap().status(), 200);
}

#[test]
fn schemathesis_finds_no_fault_and_no_undocumented_reply() {
    let world = World::with(ASKS);
    let run = world.json("run w.yaml --answer b=x");
    let (url, token) = port_and_token(&world);
    // Made-up values must not become an address to call or listen on, or a place to read, search or write.
    let pinned =
        json!({"path.run": run["run_id"], "path.node": "a", "query.cwd": world.project, "query.path": "w.yaml"});
    let pinned: String =
        pinned.as_object().unwrap().iter().map(|(name, value)| format!("{name:?} = {value}\n")).collect();
    world.write("schemathesis.toml", &format!("[parameters]\n{pinned}"));
    world.write("hooks.py", include_str!("python/schemathesis_hooks.py"));
    let mut command = world.program(venv("schemathesis").join("bin/schemathesis"));
    command.args([
        "run",
        &format!("{url}/openapi.json"),
        "-H",
        &format!("Authorization: Bearer {token}"),
        "--seed",
        "7",
        "-n",
        "12",
        "--phases",
        "fuzzing",
    ]);
    command.args([
        "--checks",
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
        "--suppress-health-check",
        "all",
    ]);
    command.args(["--exclude-operation-id-regex", "^(stop_daemon|serve_gateway|collect|set_base_environment)$"]);
    command.env("SCHEMATHESIS_HOOKS", "hooks").outcome().exits(0).says("passed");
}

#[test]
fn a_resume_that_is_sent_twice_under_one_key_is_one_run() {
    let world = World::with("nodes: {a: {agent: local://echo, assertions: [{contains: never}]}}");
    let failed = world.binex("run w.yaml --json").exits(1).json();
    let path = format!("/v1/runs/{}/resume", failed["run_id"].as_str().unwrap());
    let resume =
        |key: &str| parse(&curl(&world, &path, &["-d", &json!({"start": {"idempotency_key": key}}).to_string()]));
    let first = resume("k");
    assert!(first["run_id"].is_string(), "{first}");
    assert_eq!(resume("k")["run_id"], first["run_id"]);
    assert!(resume("other").to_string().contains("already been resumed"));
}
