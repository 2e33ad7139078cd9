use serde_json::json;

use crate::handlers::with_handlers;
use crate::harness::{Runnable, World, eventually, masked};

fn events(world: &World, name: &str) -> String {
    std::fs::read_to_string(world.project.join(format!("{name}.events"))).unwrap_or_default()
}

/// Registers an entry point as an installed package does.
fn register(world: &World, package: &str, scheme: &str) {
    world.write(&format!("{package}-1.0.dist-info/METADATA"), &format!("Name: {package}\nVersion: 1.0\n"));
    world.write(
        &format!("{package}-1.0.dist-info/entry_points.txt"),
        &format!("[binex.plugins]\n{scheme} = inline:Plugin\n"),
    );
}

#[test]
fn each_node_gets_its_own_adapter_which_is_closed() {
    let world = with_handlers(
        "nodes:
  a: {agent: custom://same, config: {adapter_class: inline.Plugin, n: 1}}
  b: {agent: custom://same, config: {adapter_class: inline.Plugin, n: 2}, depends_on: a}",
    );
    let run = world.json("run w.yaml");
    assert_eq!(
        (&run["output"]["b"], &run["total_cost"]),
        (&json!({"adapter_class": "inline.Plugin", "n": 2}), &json!(1.0))
    );
    assert_eq!(events(&world, "same"), "execute\nclose\nexecute\nclose\n");
    world.binex("validate w.yaml --probe").exits(1).says("custom://same: degraded");
}

#[test]
fn a_cancel_reaches_the_plugin() {
    let world =
        with_handlers("nodes:\n  a: {agent: custom://slow, config: {adapter_class: inline.Plugin, sleep: 300}}");
    let id = world.detach();
    eventually("it runs", || !events(&world, "slow").is_empty());
    world.binex("cancel latest").exits(0);
    eventually("it is told", || events(&world, "slow") == format!("execute\ncancel {id}_a\nclose\n"));
}

#[test]
fn built_in_comes_before_inline_and_inline_before_installed() {
    let world = with_handlers(
        "nodes:
  built_in: {agent: local://echo, config: {adapter_class: no.Such}}
  inline: {agent: twice://a, config: {adapter_class: inline.Plugin}}
  installed: {agent: once://b}",
    );
    for (name, scheme) in &[("first", "twice"), ("second", "twice"), ("third", "once")] {
        register(&world, name, scheme);
    }
    world.binex("run w.yaml").exits(0);
    world.binex("plugins list").exits(0).says("third 1.0").says("2 packages serve this scheme");

    world.write("w.yaml", "name: t\nnodes:\n  a: {agent: twice://a}\n  b: {agent: nobody://b}");
    world
        .binex("run w.yaml")
        .exits(2)
        .says("both first and second serve `twice://`")
        .says("no plugin serves `nobody://`");
}

#[test]
fn check_names_what_is_missing_and_how_to_install_it() {
    let _masked = masked();
    let world = with_handlers(
        "nodes:
  fine: {agent: local://good.draw}
  model: {agent: llm://gpt-4o}
  scheme: {agent: nobody://x}
  module: {agent: local://absent.run}
  object: {agent: langchain://good.absent}
  kind: {agent: crewai://good.draw}",
    );
    world.use_venv("tools");
    insta::assert_snapshot!(world.binex("plugins check w.yaml").shown().replace(world.project.to_str().unwrap(), "."), @r#"
    exit 1
    --- stderr
    --- stdout
    ✓ fine  local://good.draw (Python handler)
    ✓ model  llm://gpt-4o (built in)
    ✗ scheme  nobody://x
        no plugin serves `nobody://` in ./.venv/bin/python; install one with `./.venv/bin/python -m pip install PACKAGE`, or name its class in `config.adapter_class`
    ✗ module  local://absent.run
        cannot load it with ./.venv/bin/python: ModuleNotFoundError: No module named 'absent'; put it in ., or install it with `./.venv/bin/python -m pip install PACKAGE`
    ✗ object  langchain://good.absent
        cannot load it with ./.venv/bin/python: AttributeError: module 'good' has no attribute 'absent'
    ✗ kind  crewai://good.draw
        cannot load it with ./.venv/bin/python: TypeError: crewai:// needs an object with kickoff_async or kickoff, and good.draw is a function

    Python: ./.venv/bin/python
    "#);
    world.write("w.yaml", "name: t\nnodes:\n  a: {agent: langchain://lookalikes.chain}");
    assert_eq!(world.command("plugins check w.yaml --json").outcome().exits(0).json()["ok"], true);
}

#[test]
fn objects_with_the_frameworks_methods_get_the_plain_mapping() {
    let world = with_handlers(
        "nodes:
  none: {agent: langchain://lookalikes.chain, inputs: {q: 1}}
  one: {agent: crewai://lookalikes.crew, depends_on: none}
  several: {agent: autogen://lookalikes.team, depends_on: [none, one]}
  by_id: {agent: langchain://lookalikes.chain, depends_on: [one, several]}",
    );
    let run = world.json("run w.yaml -v");
    let contents: Vec<_> =
        run["artifacts"].as_array().unwrap().iter().map(|made| made["content"].as_str().unwrap()).collect();
    assert_eq!(contents[..3], [r#"{"got": {"q": 1}, "in_thread": true}"#, "crew got ['input']", "team got 2"]);
    assert!(contents[3].contains(&format!("{}: \"team got 2\"", world.node("several")["output_artifact_refs"][0])));
}
