//! `http://` nodes.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, World};

#[test]
fn a_request_keeps_its_key_through_retries_and_each_value_in_its_place() {
    let calls = AtomicUsize::new(0);
    let server = Mock::new(move |_| match calls.fetch_add(1, Ordering::SeqCst) {
        0 => Reply::error(503, "busy"),
        _ => Reply::json(json!({"id": 5})).status(201),
    });
    let workflow = "output: ['${send.status}', '${send.body.id}']
nodes:
  send:
    agent: 'URL/things/${user.text}'
    retry_policy: {max_retries: 2}
    config: {method: PUT, headers: {x-note: '${user.text}'}, json: {text: '${user.text}'}}";
    let world = World::with(&workflow.replace("URL", &server.url));
    let text = "../a?b=\"@c#";
    let output = world.command("run w.yaml -q --var").arg(format!("text={text}")).outcome().exits(0).json();
    assert_eq!(output, json!([201, 5]));
    let seen = server.seen();
    assert_eq!(seen[1].path, "/things/..%2Fa%3Fb%3D%22%40c%23");
    assert_eq!((seen[1].header("x-note"), &seen[1].body), (text, &json!({"text": text})));
    assert!(!seen[0].header("idempotency-key").is_empty());
    assert_eq!(seen[0].header("idempotency-key"), seen[1].header("idempotency-key"));
    world.binex("run w.yaml --var text=..").exits(1).says("another address");
}

#[test]
fn a_value_cannot_change_the_host_and_a_redirect_gets_no_header() {
    let other = Mock::new(|_| Reply::error(404, "none"));
    let moved = other.url.clone();
    let server = Mock::new(move |_| Reply::error(302, "moved").header("location", &moved));
    let world =
        World::with(&format!("nodes: {{a: {{agent: local://echo}}, b: {{agent: '{}${{a.result}}'}}}}", server.url));
    world.binex("run w.yaml").exits(2).says("could change the host");

    let node = format!("{{agent: '{}', config: {{headers: {{x-key: mine}}}}, ok_codes: [200]}}", server.url);
    world.write("w.yaml", &format!("name: w\nnodes: {{a: {node}}}"));
    world.binex("run w.yaml").exits(1).says("HTTP 404");
    world.edit("w.yaml", "200", "404");
    world.binex("run w.yaml").exits(0);
    assert_eq!(other.seen()[0].header("x-key"), "");
}

#[test]
fn a_providers_requests_a_minute_hold_across_runs() {
    let model = Mock::model("ok");
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL}}");
    std::fs::create_dir_all(&world.home).unwrap();
    std::fs::write(world.home.join("config.yaml"), "provider_caps: {openai: {requests_per_minute: 2}}").unwrap();
    world.binex("run w.yaml").exits(0);
    world.binex("run w.yaml").exits(0);
    world.detach();
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!((world.json("status latest")["status"].as_str(), model.seen().len()), (Some("running"), 2));
}

#[test]
fn a_resume_keeps_a_requests_key_and_a_secret_in_its_address_stays_whole_and_hidden() {
    let server = Mock::new(|request| Reply::error(401, &request.path));
    let world = World::with(&format!("nodes: {{a: {{agent: '{}/hooks/T0k3nT0k3nT0/${{env.API_KEY}}'}}}}", server.url));
    world.write(".env", "API_KEY='Zx81kQpLm20v#9'");
    for command in ["run w.yaml", "resume latest", "resume latest", "replay latest --from a"] {
        assert!(!world.binex(command).exits(1).shown().contains("Zx81kQ"));
    }
    let seen = server.seen();
    assert_eq!(seen[0].path, "/hooks/T0k3nT0k3nT0/Zx81kQpLm20v%239");
    let is_first_key = seen.iter().map(|it| it.header("idempotency-key") == seen[0].header("idempotency-key"));
    assert_eq!(Vec::from_iter(is_first_key), [true, true, true, false]);
    assert!(world.files_holding("Zx81kQ").is_empty() && world.files_holding("T0k3nT0k3n").is_empty());
}
