//! Workflows that are published as A2A agents: against the official SDK's clients, and request by request.

mod artifacts;
mod caller;
mod listing;
mod refusals;
mod tasks;

use serde_json::json;

use self::caller::{ASKS, KEY, Publisher, http};
use crate::harness::{Mock, Reply, Runnable, Server, World, eventually, venv};

/// Returns how many conversations have passed.
fn converse_with_sdk(sdk: &str, script: &str) -> usize {
    let agent = Mock::new(|request| {
        let file = json!({"kind": "binary", "mime": "image/png", "name": "dot.png", "base64": "AP8B"});
        let contents = [request.body["artifacts"][0]["content"].clone(), json!({"n": 1}), file];
        Reply::json(json!({"artifacts": contents.map(|content| json!({"type": "result", "content": content}))}))
    });
    let publisher = Publisher::of(&format!("{ASKS}\n  reply: {{agent: 'a2a://{}', depends_on: city}}", agent.url));
    publisher.world.copy("tests/e2e/python/a2a", "");
    let mut client = publisher.world.program(venv(sdk).join("bin/python"));
    client.args([script, &publisher.url(), KEY]).outcome().exits(0).stdout.lines().count()
}

#[test]
fn the_sdks_client_of_1_0_uses_both_versions_and_bindings_streamed_and_not() {
    assert_eq!(converse_with_sdk("a2a-1", "client_1.py"), 8);
}

#[test]
fn the_sdks_client_of_0_3_uses_both_bindings_streamed_and_not() {
    assert_eq!(converse_with_sdk("a2a-0.3", "client_0_3.py"), 4);
}

#[test]
fn the_card_is_public_can_be_cached_and_follows_an_edit() {
    let publisher = Publisher::of(ASKS);
    let card_url = format!("{}/.well-known/agent-card.json", publisher.url());
    let response = http().get(&card_url).send().unwrap();
    let tag = response.headers()["etag"].clone();
    assert_eq!(response.headers()["cache-control"], "public, max-age=60");
    let card: serde_json::Value = response.json().unwrap();
    let rest = json!({"url": publisher.url(), "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"});
    assert_eq!((&card["supportedInterfaces"][1], &card["capabilities"]["streaming"]), (&rest, &json!(true)));
    assert_eq!(card["security"], json!([{"key": []}, {"bearer": []}]));
    assert!(!card.to_string().contains(KEY));

    let status_of = |url: &str| http().get(url).header("if-none-match", &tag).send().unwrap().status();
    assert_eq!(status_of(&card_url), 304);
    assert_eq!(status_of(&format!("{}/.well-known/agent-card.json", publisher.gateway.url)), 304);
    publisher.world.edit("w.yaml", "user.who", "user.name");
    assert_eq!(status_of(&card_url), 200);
}

#[test]
fn a_gateway_without_keys_shows_web_pages_neither_cards_nor_tasks() {
    let world = World::with(ASKS);
    world.write("gateway.yaml", "workflows: [{path: w.yaml}]");
    let gateway = Server::start(&mut world.command("gateway --port 0"));
    for path in [".well-known/agent-card.json", "tasks"] {
        let request = || http().get(format!("{}/workflows/w/{path}", gateway.url));
        assert_eq!(request().send().unwrap().status(), 200);
        assert_eq!(request().header("origin", "http://page.example").send().unwrap().status(), 403);
    }
}

#[test]
fn another_daemon_calls_a_published_workflow_in_either_version() {
    let publisher = Publisher::of(ASKS);
    for protocol in ["auto", "a2a-0.3"] {
        let config = format!("{{api_key: {KEY}, protocol: {protocol}}}");
        let node = format!("{{agent: 'a2a://{}', inputs: {{who: Ada, extra: 1}}, config: {config}}}", publisher.url());
        let run = World::with(&format!("nodes:\n  a: {node}")).command("run w.yaml --json").fed("Paris\n");
        assert_eq!(run.exits(0).says("Where does Ada live?").json()["output"]["a"], "Paris");
    }
}

#[test]
fn a_cancel_reaches_an_agent_that_asked_through_an_external_gateway() {
    let (publisher, relay) = (Publisher::of(ASKS), World::new());
    let agent = format!("{{name: g, endpoint: '{}', capabilities: [greet], api_key: {KEY}}}", publisher.url());
    relay.write("gateway.yaml", &format!("agents: [{agent}]"));
    let gateway = Server::start(&mut relay.command("gateway --port 0"));
    let world = World::with("nodes:\n  a: {agent: a2a://greet, inputs: {who: Ada}}");
    world.binex(&format!("run w.yaml --gateway {}", gateway.url)).exits(3);
    world.binex("cancel latest").exits(0);
    eventually("the agent's run is cancelled", || publisher.world.json("status latest")["status"] == "cancelled");
}
