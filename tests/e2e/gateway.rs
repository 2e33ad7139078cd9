//! The gateway, embedded and standalone, with agents of Binex's own wire.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::harness::{Mock, NO_TELEMETRY, Reply, Runnable, Server, World, assert_has, eventually, free_port, venv};

const QUICK: &str = "fallback: {retry_count: 1, retry_base_delay_ms: 1}";

fn named(name: &'static str) -> Mock {
    Mock::new(move |_| Reply::artifact(name))
}

/// Each agent can `work`, and has the priority of its place. `head` holds the other top-level keys.
fn configure(world: &World, head: &str, agents: &[(&str, &str)]) {
    let entry = |(place, (url, keys)): (usize, &(&str, &str))| {
        format!("  - {{name: a{place}, endpoint: '{url}', capabilities: [work], priority: {place}, {keys}}}\n")
    };
    world.write(
        "gateway.yaml",
        &format!("{head}\nagents:\n{}", agents.iter().enumerate().map(entry).collect::<String>()),
    );
}

fn working(keys: &str) -> World {
    World::with(&format!("nodes:\n  n: {{agent: a2a://work, {keys}}}"))
}

fn healths(world: &World) -> Vec<Value> {
    world.json("gateway agents")["agents"].as_array().unwrap().iter().map(|agent| agent["health"].clone()).collect()
}

fn http() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().build().unwrap()
}

#[test]
fn failover_tells_each_try_and_keeps_each_key_with_its_agent() {
    let elsewhere = named("elsewhere");
    let moved = format!("{}/execute", elsewhere.url);
    let on_execute = |reply: Box<dyn Fn() -> Reply + Send + Sync>| {
        Mock::new(move |request| if request.path == "/execute" { reply() } else { Reply::json(json!({})) })
    };
    let sick = on_execute(Box::new(|| Reply::error(503, "overloaded")));
    let redirecting = on_execute(Box::new(move || Reply::error(307, "moved").header("location", &moved)));
    let (well, world) = (named("well"), working(""));
    world.write(".env", "SICK=key-of-the-sick-1");
    let headers = "headers: {Authorization: Bearer key-of-the-other-2}";
    configure(&world, QUICK, &[(&sick.url, "api_key: '${SICK}'"), (&redirecting.url, headers), (&well.url, "")]);

    assert_eq!(world.json("run w.yaml")["output"]["n"], "well");
    let record = world.node("n");
    let tries = record["attempts"][0]["tries"].as_array().unwrap();
    assert_eq!(tries.iter().map(|tried| &tried["agent"]).collect::<Vec<_>>(), ["a0", "a0", "a1", "a2"]);
    assert_has(&tries[0]["error"], "overloaded");
    assert_eq!(record["routed_to"], "a2");
    let keys = |agent: &Mock| {
        let seen = agent.seen();
        let mut keys: Vec<_> =
            seen.iter().map(|seen| [seen.header("x-api-key"), seen.header("authorization")].concat()).collect();
        keys.dedup();
        keys
    };
    assert_eq!(
        [keys(&sick), keys(&redirecting), keys(&well)],
        [["key-of-the-sick-1"], ["Bearer key-of-the-other-2"], [""]]
    );
    assert!(elsewhere.seen().is_empty() && world.files_holding("key-of-the").is_empty());

    // The next run knows better, and with no failover it stops at its first choice.
    world.write("w.yaml", "name: t\nnodes:\n  n: {agent: a2a://work, routing: {failover: false}}");
    world.binex("run w.yaml").exits(1).says("a1: the agent answered 307");
    assert_eq!(sick.skills().len(), 2);
}

#[test]
fn lowest_latency_and_a_timeout_for_each_try() {
    let slow = Mock::new(|request| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        Reply::artifact("slow").held_if(request.path == "/execute")
    });
    let (fast, world) = (named("fast"), working("routing: {prefer: '${user.p}', timeout_ms: 1000, retry_count: 0}"));
    configure(&world, "", &[(&slow.url, ""), (&fast.url, "")]);
    assert_eq!(healths(&world), ["alive", "alive"]);
    assert_eq!(
        (&world.json("run w.yaml --var p=lowest_latency")["output"]["n"], slow.skills().len()),
        (&json!("fast"), 0)
    );
    assert_eq!(world.json("run w.yaml --var p=highest_priority")["output"]["n"], "fast");
    assert_has(&world.node("n")["attempts"][0]["tries"][0]["error"], "no reply within 1s");
    eventually("the slow agent is told to stop", || slow.seen_at("/cancel").len() == 1);
    world.binex("run w.yaml --var p=cheapest").exits(2).says("`highest_priority` or `lowest_latency`");
}

#[test]
fn edits_apply_to_new_runs_and_a_run_keeps_its_own() {
    let (old, new) = (named("old"), named("new"));
    let world = World::with("nodes:\n  ask: {agent: human://input}\n  n: {agent: a2a://work, depends_on: ask}");
    world.binex("validate w.yaml").exits(2).says("there is no gateway");
    configure(&world, "", &[(&old.url, "api_key: literal-key-1")]);
    let first = world.detach();
    configure(&world, "", &[(&new.url, "api_key: literal-key-1")]);
    assert_eq!(world.json("run w.yaml --answer ask=x")["output"]["n"], "new");
    world.kill_daemon();
    assert_eq!(world.command(&format!("attach {first} --json")).fed("x\n").exits(0).json()["output"]["n"], "old");
    assert_eq!(old.seen_at("/execute")[0].header("x-api-key"), "literal-key-1");

    world.write(
        "gateway.yaml",
        "agents:\n  - {name: a, api_key: literal-key-1, endpont: x}\nfallback: {retry_count: -1}",
    );
    let refusal = world
        .binex("run w.yaml")
        .exits(2)
        .says("gateway.yaml:2")
        .says("did you mean `endpoint`")
        .says("gateway.yaml:3");
    assert!(!refusal.shown().contains("literal-key") && world.files_holding("literal-key").is_empty());
    world.write("../other/w.yaml", "name: t\nnodes:\n  a: {agent: local://echo}");
    world.binex("run ../other/w.yaml").exits(0);
}

#[test]
fn the_prober_stops_when_its_project_is_no_longer_in_use() {
    let (agent, world) = (named("a"), working(""));
    configure(&world, "health: {interval_s: 0.02}", &[(&agent.url, "")]);
    world.binex("run w.yaml").exits(0);
    eventually("it probes", || agent.seen_at("/health").len() > 2);
    eventually("it stops", || {
        let before = agent.seen().len();
        std::thread::sleep(std::time::Duration::from_millis(500));
        agent.seen().len() == before
    });
}

#[test]
fn a_thousand_runs_survive_one_agent_dying_and_one_hanging() {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let enough = rustix::process::Rlimit { current: files.current.max(Some(8192)), ..files };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, enough).unwrap();
    let is_hung = Arc::new(AtomicBool::new(false));
    let hung = is_hung.clone();
    let doomed = Mock::new(|request| Reply::artifact("doomed").held_if(request.path == "/execute"));
    let hanging = Mock::new(move |request| {
        hung.fetch_or(request.path == "/execute", Ordering::Relaxed);
        Reply::artifact("hanging").held_if(hung.load(Ordering::Relaxed))
    });
    let (well, world, port) = (named("well"), working(""), doomed.port());
    let head = format!("{QUICK}\nhealth: {{interval_s: 0.2, timeout_ms: 1500}}");
    configure(&world, &head, &[(&doomed.url, ""), (&hanging.url, ""), (&well.url, "")]);
    let (socket, request) = (world.socket_client(), json!({"path": world.project.join("w.yaml")}));
    for _ in 0..1000 {
        socket.post("http://localhost/v1/runs").json(&request).send().unwrap().error_for_status().unwrap();
    }
    eventually("all are in flight", || doomed.skills().len() == 1000);

    drop(doomed);
    eventually("all have ended", || world.json("daemon status")["live_runs"] == 0);
    assert_eq!(world.json("runs --status completed -n 2000").as_array().unwrap().len(), 1000);
    assert!(!hanging.skills().is_empty() && healths(&world) == ["down", "down", "alive"]);

    let _revived = Mock::at(port, |_| Reply::artifact("revived"));
    is_hung.store(false, Ordering::Relaxed);
    eventually("both are back", || healths(&world) == ["alive"; 3]);
    assert_eq!(world.json("run w.yaml")["output"]["n"], "revived");
}

#[test]
fn a_malformed_huge_or_endless_reply_fails_one_try() {
    let endless = || axum::body::Body::from_stream(futures_util::stream::repeat(Ok::<_, String>(" ".repeat(65_536))));
    let stalled = || axum::body::Body::from_stream(futures_util::stream::pending::<Result<String, String>>());
    let on_execute = |reply: Box<dyn Fn() -> Reply + Send + Sync>| {
        Mock::new(move |request| if request.path == "/health" { Reply::json(json!({})) } else { reply() })
    };
    let agents = [
        on_execute(Box::new(|| Reply::body("application/json", "{\"artifacts\": [1"))),
        on_execute(Box::new(|| Reply::artifact("x".repeat(2 << 20)))),
        on_execute(Box::new(move || Reply::body("application/json", endless()))),
        on_execute(Box::new(move || Reply::body("application/json", stalled()))),
        named("well"),
    ];
    let world = working("routing: {retry_count: 0, timeout_ms: 2000}");
    world.write("../home/config.yaml", "limits: {artifact_mb: 1}");
    configure(&world, "", &agents.each_ref().map(|agent| (agent.url.as_str(), "")));
    world.binex("run w.yaml").exits(0);
    let tries = world.node("n")["attempts"][0]["tries"].clone();
    for (index, error) in
        ["is malformed", "over the limit of 1 MiB", "over the limit of 1 MiB", "no reply within"].iter().enumerate()
    {
        assert_has(&tries[index]["error"], error);
    }
}

#[test]
fn the_standalone_gateway_needs_its_key_and_relays_to_its_own_agents_only() {
    let (agent, stranger, world) = (Mock::agent(), named("stranger"), working(""));
    world.binex("gateway").exits(1).says("no gateway.yaml");
    configure(&world, "", &[(&agent.url, "")]);
    world.binex("gateway --host 0.0.0.0 --port 0").exits(2).says("it has no keys");
    let open = Server::start(&mut world.command("gateway --port 0"));
    assert_eq!(
        http().get(format!("{}/agents", open.url)).header("origin", "http://page.example").send().unwrap().status(),
        403
    );

    configure(&world, "auth: {type: api_key, keys: [{name: ci, key: the-gateway-key}]}", &[(&agent.url, "")]);
    let gateway = Server::start(&mut world.command("gateway --port 0"));
    let call = |path: &str, key: &str, body: Option<Value>| {
        let url = format!("{}{path}", gateway.url);
        let request = body.map_or_else(|| http().get(&url), |body| http().post(&url).json(&body));
        let response = request.header("x-api-key", key).send().unwrap();
        (response.status().as_u16(), response.json::<Value>().unwrap())
    };
    let key = "the-gateway-key";
    let route =
        |uri: &str| call("/route", key, Some(json!({"agent_uri": uri, "task_id": "t", "trace_id": "r", "skill": "s"})));
    let health =
        json!({"status": "healthy", "agents_total": 1, "agents_alive": 1, "agents_degraded": 0, "agents_down": 0});
    assert_eq!(call("/health", "", None), (200, health));
    assert_eq!(
        [call("/agents", "wrong", None).0, call("/route", "", Some(json!(0))).0, call("/route", key, Some(json!(0))).0],
        [401, 401, 400]
    );
    assert_eq!(call("/agents/refresh", key, Some(json!({}))).1, json!({"refreshed": 1, "results": {"a0": "alive"}}));
    assert_eq!(
        (&call("/agents/a0", key, None).1["consecutive_failures"], call("/agents/zz", key, None).0),
        (&json!(0), 404)
    );
    let (status, reply) = route("a2a://work");
    assert_eq!(
        (status, &reply["routed_to"], &reply["attempts"], &reply["artifacts"][0]["content"]),
        (200, &json!("a0"), &json!(1), &json!("s"))
    );
    assert_eq!([route(&agent.url).0, route("unknown").0, route(&stranger.url).0], [200, 404, 403]);
    assert!(stranger.seen().is_empty());

    let client = World::with("nodes:\n  n: {agent: a2a://work}\n  held: {agent: a2a://work, depends_on: n}");
    client.binex(&format!("run w.yaml --gateway {}", gateway.url)).exits(1).says("set BINEX_GATEWAY_API_KEY");
    client.write(".env", &format!("BINEX_GATEWAY_API_KEY={key}"));
    assert_eq!(client.json(&format!("gateway agents --gateway {}", gateway.url))["agents"][0]["protocol"], "binex");
    client.json(&format!("run w.yaml --detach --gateway {}", gateway.url));
    agent.await_call("held");
    assert_eq!(client.node("n")["routed_to"], "a0");
    client.binex("cancel latest").exits(0);
    eventually("the cancel reaches the agent", || agent.seen_at("/cancel").len() == 1);

    let url = gateway.url.clone();
    drop(gateway);
    eventually("it stops with its command", || client.binex(&format!("gateway status --gateway {url}")).code == 1);
}

#[test]
fn python_binex_and_we_use_each_others_gateways() {
    let (agent, world) = (named("served"), working("outputs: [result]"));
    configure(&world, "", &[(&agent.url, "")]);
    let theirs = |arguments: &str| {
        let mut command = world.program(venv("python-binex").join("bin/binex"));
        command.args(arguments.split(' ')).envs(NO_TELEMETRY.lines().filter_map(|line| line.split_once('=')));
        command
    };
    let (ours, port) = (Server::start(&mut world.command("gateway --port 0")), free_port());
    assert_eq!(
        theirs(&format!("run w.yaml --json --gateway {}", ours.url)).outcome().exits(0).json()["output"]["n"],
        "served"
    );

    let gateway = Server::at(port, &mut theirs(&format!("gateway --host 127.0.0.1 --port {port}")));
    assert_eq!(world.json(&format!("run w.yaml --gateway {}", gateway.url))["output"]["n"], "served");
    assert_eq!(world.node("n")["routed_to"], "a0");
    assert_eq!(world.json(&format!("gateway status --gateway {}", gateway.url))["agents_alive"], 1);
    assert_eq!(world.json(&format!("gateway agents --gateway {}", gateway.url))["agents"][0]["name"], "a0");
}

#[test]
fn a_scaffolded_agent_runs_as_generated_and_behind_the_example_gateway() {
    let world = World::new();
    world.binex("scaffold agent").exits(0);
    world.binex("scaffold agent").exits(1).says("exists already");
    let agent = Server::start(world.program("python3").args(["my-agent/agent.py", "0"]));
    let workflow = std::fs::read_to_string(world.project.join("my-agent/workflow.yaml")).unwrap();
    world.write("w.yaml", &workflow.replace("http://127.0.0.1:9001", &agent.url));
    assert_eq!(world.json("run w.yaml")["output"]["ask"], "You said: Hello");

    world.copy("examples/gateway", "");
    world.write(".env", &format!("PRIMARY_URL=http://127.0.0.1:{}\nSPARE_URL={}", free_port(), agent.url));
    assert_eq!(world.json("run research.yaml --var question=why")["output"]["answer"], "You said: why");
    assert_has(&world.node("answer")["attempts"][0]["tries"][0]["error"], "cannot connect");
}

#[test]
fn a_login_in_an_endpoint_is_sent_but_never_shown() {
    let (agent, world) = (Mock::agent(), working(""));
    configure(&world, "", &[(&agent.url.replace("//", "//ann:p%40ss@"), "")]);
    world.binex("run w.yaml").exits(0);
    assert_eq!(agent.seen_at("/execute")[0].header("authorization"), "Basic YW5uOnBAc3M=");
    assert_eq!(world.json("gateway agents")["agents"][0]["endpoint"], agent.url);
}

#[test]
fn a_nodes_own_key_is_used_for_a_registered_address() {
    let agent = Mock::agent();
    let world =
        World::with(&format!("nodes:\n  n: {{agent: 'a2a://{}', config: {{api_key: the-nodes-key}}}}", agent.url));
    configure(&world, "", &[(&agent.url, "")]);
    world.binex("run w.yaml").exits(0);
    assert_eq!(agent.seen_at("/execute")[0].header("x-api-key"), "the-nodes-key");
}

#[test]
fn an_agent_keeps_its_skills_while_its_card_is_failing() {
    use std::sync::atomic::{AtomicBool, Ordering};
    static IS_FAILING: AtomicBool = AtomicBool::new(false);
    let agent = Mock::new(|request| match (request.path.as_str(), IS_FAILING.load(Ordering::SeqCst)) {
        ("/health", _) => Reply::json(json!({})),
        (_, true) => Reply::error(503, "busy"),
        _ => Reply::json(json!({"name": "a", "url": "/", "capabilities": {}, "skills": [{"id": "translate"}]})),
    });
    let world = World::new();
    configure(&world, "", &[(&agent.url, "")]);
    let gateway = Server::start(&mut world.command("gateway --port 0"));
    for is_failing in [false, true, true, true, false] {
        IS_FAILING.store(is_failing, Ordering::SeqCst);
        http().post(format!("{}/agents/refresh", gateway.url)).send().unwrap();
        let agents: Value = http().get(format!("{}/agents", gateway.url)).send().unwrap().json().unwrap();
        assert_eq!(agents["agents"][0]["capabilities"], json!(["work", "translate"]));
        assert_eq!(agents["agents"][0]["health"], if is_failing { "down" } else { "alive" });
    }
}
