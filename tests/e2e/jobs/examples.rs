//! Each example in examples/jobs does its job, though the daemon is killed during a call.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Runnable, Sdk, Seen, World, assert_has, eventually};

/// Holds its call of this number, which counts from 1.
fn holding_call(held: usize, respond: fn(&Seen) -> Reply) -> Mock {
    let calls = AtomicUsize::new(0);
    Mock::new(move |request| respond(request).held_if(calls.fetch_add(1, Ordering::SeqCst) + 1 == held))
}

fn repeating(request: &Seen) -> Reply {
    Reply::text(request, &format!("<{}>", request.said("user")))
}

fn world_of(model: &Mock) -> World {
    let world = World::with_model(model, "");
    world.copy("examples/jobs", ".");
    world
}

/// Returns what `-q` prints for the latest run.
fn kill_and_finish(world: &World, model: &Mock, calls: usize) -> String {
    eventually("the call is held", || model.seen().len() >= calls);
    world.kill_daemon();
    world.binex("attach latest -q").exits(0).stdout
}

#[test]
fn triage() {
    let model = holding_call(2, repeating);
    let world = world_of(&model);
    world.json("run triage.yaml --detach --var tickets=tickets.csv");
    std::fs::remove_file(world.project.join("tickets.csv")).unwrap();
    let items: Vec<Value> = serde_json::from_str(&kill_and_finish(&world, &model, 2)).unwrap();
    let outcomes = Vec::from_iter(items.iter().map(|it| json!([it["item"]["id"], it["status"]])));
    assert_eq!(json!(outcomes), json!([["001", "completed"], ["002", "skipped"], ["003", "completed"]]));
    assert_has(&items[2]["result"], "São Paulo");
}

#[test]
fn fix() {
    let model = holding_call(3, |request| {
        if !request.said("user").contains("expected 'Hello, Ann'") || !request.said("tool").is_empty() {
            return Reply::text(request, "done");
        }
        Reply::calls(request, &[("write_file", r#"{"path": "greet.sh", "content": "echo \"Hello, $1\""}"#)])
    });
    let world = world_of(&model);
    world.json("run fix.yaml --detach");
    assert_eq!(kill_and_finish(&world, &model, 3), "passed\n");
    assert!(world.read("repo/greet.sh").contains("Helo"), "the user's own files stay as they are");
}

#[test]
fn summarise() {
    let model = holding_call(3, repeating);
    let world = world_of(&model);
    world.json("run summarise.yaml --detach --var notes=notes");
    let printed = kill_and_finish(&world, &model, 3);
    assert!(printed.find("blue logo").unwrap() < printed.find("are late").unwrap(), "{printed}");
    assert_eq!(model.seen().len(), 4);
}

#[test]
fn nightly() {
    let (model, nights) = (holding_call(2, repeating), AtomicUsize::new(1));
    let site = Mock::new(move |request| match (&*request.path, nights.load(Ordering::SeqCst)) {
        ("/status", 3) => Reply::error(404, "gone"),
        ("/status", _) => Reply::json(json!({"night": nights.fetch_add(1, Ordering::SeqCst)})),
        _ => Reply::json(json!({})),
    });
    let world = world_of(&model);
    world.write(".env", &format!("{0}STATUS_URL={1}/status\nCHAT_URL={1}/chat", world.read(".env"), site.url));
    world.binex("run nightly.yaml").exits(0);
    world.json("run nightly.yaml --detach");
    kill_and_finish(&world, &model, 2);
    let posts = site.seen_at("/chat");
    assert_eq!(posts.len(), 2);
    assert!(
        ["1}", "2}"].iter().all(|night| posts[1].body["text"].as_str().unwrap().contains(night)),
        "{}",
        posts[1].body
    );

    let failed = world.binex("run nightly.yaml --json").exits(1).json();
    let alarm = site.seen_at("/chat")[2].body["text"].clone();
    assert_has(&alarm, &format!("{} failed: HTTP 404", failed["run_id"].as_str().unwrap()));
    world.binex("scheduler add nightly.yaml").exits(0);
}

#[test]
fn from_chat() {
    let model = holding_call(1, repeating);
    let world = world_of(&model);
    for words in ["init -q", "-c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Polish"] {
        world.program("git").args(words.split(' ')).outcome().exits(0);
    }
    let text = world.read("from-chat.yaml");
    let mut chat = world.chat(Sdk::Python("2025-11-25"), true, "--project PROJECT --wait 1");
    assert_has(&chat.call("validate_workflow", json!({"reference": true}))["reference"], "wait://event");
    assert_eq!(chat.call("validate_workflow", json!({"text": text.replace("log.", "lgo.")}))["valid"], false);

    let save = json!({"path": "new.yaml", "text": text});
    let person = |decision| json!([{"action": "accept", "content": {"decision": decision}}]);
    assert_has(&chat.call_asking("save_workflow", save.clone(), person("reject"))["error"], "nothing is saved");
    assert!(!world.project.join("new.yaml").exists());
    let saved = chat.call_asking("save_workflow", save, person("approve"));
    assert_eq!(chat.call("get_workflow", json!({"path": "new.yaml"}))["version"], saved["version"]);
    assert_eq!(chat.call("run_workflow", json!({"path": "new.yaml", "vars": {"count": 1}}))["status"], "running");
    assert!(kill_and_finish(&world, &model, 1).contains("Polish"));

    world.edit("new.yaml", "default: 20", "default: 5");
    let again = json!({"path": "new.yaml", "text": text, "version": saved["version"]});
    assert_has(&chat.call_asking("save_workflow", again, person("approve"))["error"], "changed");
    assert!(world.read("new.yaml").contains("default: 5"));
}
