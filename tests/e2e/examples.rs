use serde_json::json;

use crate::harness::{Mock, REPOSITORY, Runnable, World};

fn example(world: &World, name: &str, arguments: &str) -> std::process::Command {
    let mut command = world.command(&format!("run --json {arguments}"));
    command.arg(format!("{REPOSITORY}/examples/{name}"));
    command
}

#[test]
fn every_example_is_valid() {
    let world = World::new();
    let found = world.command("list --json").current_dir(REPOSITORY).outcome().exits(0).json();
    let paths: Vec<_> =
        found["examples"].as_array().unwrap().iter().map(|entry| entry["path"].as_str().unwrap()).collect();
    assert_eq!(paths.len(), 21, "each example needs a test, here or with its feature");
    let urls = ["PRIMARY_URL", "SPARE_URL", "STATUS_URL", "CHAT_URL"].map(|name| (name, "http://127.0.0.1:1"));
    for path in paths {
        world.command("validate").arg(path).envs(urls).outcome().exits(0);
    }
}

#[test]
fn echo() {
    let output = example(&World::new(), "echo.yaml", "").outcome().exits(0).json()["output"].clone();
    assert_eq!(output["join"]["art_right"], json!({"art_start": {"msg": "no input"}}));
}

#[test]
fn debate() {
    let (world, model) = (World::new(), Mock::model("A fair point."));
    let mut command = example(&world, "debate.yaml", "--var model=openai/gpt-4o-mini");
    let run = command.env("OPENAI_BASE_URL", &model.url).fed("tabs\ny\n").exits(0).says("── Published ──").json();
    assert_eq!(run["completed_nodes"], 6);
    assert!(model.seen()[2].body["messages"][0]["content"].as_str().unwrap().contains("the debate on \"tabs\""));
}

#[test]
fn remote_agent() {
    let (world, agent) = (World::new(), Mock::agent());
    example(&world, "remote-agent.yaml", &format!("--var agent={} --var question=why", agent.url)).outcome().exits(0);
    assert_eq!(agent.skills(), ["research", "send"]);
}

#[test]
fn word_count() {
    let run =
        example(&World::new(), "python/word-count.yaml", "").args(["--var", "text=a b a"]).outcome().exits(0).json();
    assert_eq!(run["output"]["report"], "'a' appears 2 times");
}
