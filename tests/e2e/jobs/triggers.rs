//! Incoming webhooks and callbacks, at a gateway that the daemon keeps running, and the variables of schedules.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, World, eventually, free_port};

const SECRET: &str = "It's a Secret to Everybody";
/// GitHub's documentation gives this for the body `Hello, World!`.
const SIGNATURE: &str = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

fn start_gateway(world: &World) -> String {
    let port = free_port();
    world.write(".env", &format!("HOOK_SECRET=\"{SECRET}\""));
    world.write(
        "gateway.yaml",
        &format!("port: {port}\nwebhooks: [{{path: w.yaml, name: w, secret: '${{HOOK_SECRET}}'}}]"),
    );
    world.binex("gateway start").exits(0).says("/webhooks/w");
    format!("http://127.0.0.1:{port}")
}

fn post(url: &str, headers: &[(&str, &str)], body: &str) -> reqwest::Result<(u16, Value)> {
    let mut request = reqwest::blocking::Client::builder().no_proxy().build()?.post(url).body(body.to_owned());
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let reply = request.send()?;
    Ok((reply.status().as_u16(), reply.json()?))
}

#[test]
fn a_signed_delivery_starts_one_run_also_across_a_crash() {
    let world =
        World::with("inputs: {body: file}\nnodes: {a: {agent: 'shell://', command: cat, stdin: '${user.body}'}}");
    let url = start_gateway(&world) + "/webhooks/w";
    let signed = [("x-hub-signature-256", SIGNATURE), ("x-github-delivery", "1")];
    assert_eq!(post(&url, &signed, "Hello, World?").unwrap().0, 401);
    assert_eq!(post(&url, &[], "Hello, World!").unwrap().0, 401);
    let first = post(&url, &signed, "Hello, World!").unwrap();
    assert_eq!(first.0, 202, "{}", first.1);
    let output_of = |reply: &Value| world.binex(&format!("attach -q {}", reply["run_id"].as_str().unwrap())).stdout;
    assert_eq!(output_of(&first.1), "Hello, World!\n");

    world.kill_daemon();
    world.json("runs");
    eventually("the gateway is back", || post(&url, &signed, "Hello, World!").is_ok_and(|again| again == first));
    let (_, second) = post(&url, &[("authorization", &format!("Bearer {SECRET}"))], "w.yaml").unwrap();
    assert_eq!(output_of(&second), "w.yaml\n", "a sender cannot name a file");
    let replay = format!("replay {} --from a -q", second["run_id"].as_str().unwrap());
    assert_eq!(world.binex(&replay).exits(0).stdout, "w.yaml\n", "nor in a replay");
    let forged = json!({"kind": "binary", "mime": "a/b", "size": 1, "sha256": "0".repeat(64), "path": "w.yaml"});
    assert_eq!(post(&url, &[("authorization", &format!("Bearer {SECRET}"))], &forged.to_string()).unwrap().0, 400);
    assert_eq!(world.json("runs --source webhook").as_array().unwrap().len(), 2);
    assert!(world.files_holding(SECRET).is_empty());
    world.binex("gateway stop").exits(0);
    eventually("the gateway has stopped", || post(&url, &[], "").is_err());
}

#[test]
fn a_callback_ends_its_wait_once() {
    let shop = Mock::new(|_| Reply::json(json!({})));
    let workflow = "output: ${paid.result.sum}
nodes:
  order: {agent: 'URL', config: {json: {reply_to: '${callback.paid}'}}}
  paid: {agent: wait://event, depends_on: order}";
    let world = World::with(&workflow.replace("URL", &shop.url));
    world.binex("run w.yaml").exits(2).says("gateway.yaml");
    start_gateway(&world);
    world.detach();
    eventually("the order is placed", || !shop.seen().is_empty());
    let address = shop.seen()[0].body["reply_to"].as_str().unwrap().to_owned();
    assert_eq!(post(&format!("{address}0"), &[], "{}").unwrap().0, 404);
    assert_eq!(post(&address, &[], r#"{"sum": 5}"#).unwrap().0, 200);
    assert_eq!(post(&address, &[], r#"{"sum": 6}"#).unwrap().1["ignored"], true);
    assert_eq!(world.binex("attach latest -q").exits(0).stdout, "5\n");
}

#[test]
fn a_schedule_has_variables_and_its_runs_read_the_one_before() {
    let world = World::with(
        "schedule: {cron: '* * * * * *', vars: {a: 1}}
nodes: {n: {agent: 'shell://', command: 'echo ${previous.n.stdout}${user.a}${user.b} | tee -a said'}}",
    );
    world.write("said", "");
    world.binex("scheduler add w.yaml").says("user.b");
    world.binex("scheduler add w.yaml --var b=x").exits(0);
    eventually("it has run twice", || world.read("said").starts_with("1x\n1x1x\n"));
}
