//! `start`, `scaffold workflow`, `schema`, `freeze` and `run --watch`.

use crate::harness::{Mock, REPOSITORY, Runnable, Terminal, World, eventually, venv};

#[test]
fn a_new_project_runs() {
    let world = World::new();
    world.binex("start").exits(0);
    world
        .command("run my-project/workflow.yaml --var topic=otters")
        .fed("n\nshorter\ny\n")
        .exits(0)
        .says("Published: A note on otters. Changed as asked: shorter");
    world.binex("init").exits(1).says("exists already");
}

#[test]
fn every_shape_validates_without_a_warning() {
    let world = World::new();
    for name in world.json("scaffold workflow --list-patterns").as_object().unwrap().keys() {
        world.binex(&format!("scaffold workflow --pattern {name} --name {name}.yaml")).exits(0);
        let found = world.json(&format!("validate {name}.yaml --var query=q"));
        assert!(
            found["warnings"]
                .as_array()
                .unwrap()
                .iter()
                .all(|warning| warning.as_str().unwrap().contains("no `when` reads")),
            "{found}"
        );
    }
    world.binex("scaffold workflow task->1,null->gate->end 1->other").exits(0);
    world.binex("run pipeline.yaml --var query=q --answer gate=no").exits(0).says("5/6 completed, 1 skipped");
    world.binex("scaffold workflow a->b").exits(1).says("exists already");
    world.binex("scaffold workflow a->b->a --name other.yaml").exits(1).says("cycle");
}

#[test]
fn the_schema_takes_the_examples_and_refuses_a_typo() {
    let world = World::new();
    world.write("schema.json", &world.binex("schema").exits(0).stdout);
    let script = "import glob, json, sys, jsonschema, yaml
schema = jsonschema.Draft202012Validator(json.load(open('schema.json')))
files = [file for file in glob.glob(sys.argv[1] + '/examples/**/*.yaml', recursive=True) if 'gateway.yaml' not in file]
for file in files: schema.validate(yaml.safe_load(open(file)))
assert len(files) > 10 and not schema.is_valid({'name': 'x', 'nodes': {'a': {'dependson': []}}})";
    world.program(venv("python-binex").join("bin/python")).args(["-c", script, REPOSITORY]).outcome().exits(0);
}

#[test]
fn a_lockfile_is_python_binexs_and_holds_a_run_back() {
    let world = World::with("nodes:
  a: {agent: 'llm://gpt-4o-2024-08-06', outputs: [x], system_prompt: 'é ${user.q}', config: {temperature: 0.5}, tools: [builtin://calculator]}
  b: {agent: local://echo, outputs: [x], depends_on: [a]}");
    world.python_binex("freeze w.yaml -o theirs.lock").outcome().exits(0);
    world.binex("freeze w.yaml").exits(0);
    let [ours, theirs] =
        ["binex.lock", "theirs.lock"].map(|file| serde_json::from_str::<serde_json::Value>(&world.read(file)).unwrap());
    assert_eq!(ours, theirs);
    world.binex("freeze w.yaml --check").exits(0);
    world.edit("w.yaml", "local://echo", "human://output");
    world.binex("freeze w.yaml --check").exits(1).says("`b` changed its agent");
    world.binex("run w.yaml --frozen --var q=1").exits(2).says("differs from");
}

#[test]
fn watch_runs_only_what_an_edit_changed() {
    let model = Mock::model("text");
    let world = World::with_model(
        &model,
        "nodes: {a: {agent: MODEL}, b: {agent: MODEL, depends_on: a, system_prompt: file://b.md}}",
    );
    world.write("b.md", "first");
    let mut terminal = Terminal::run(world.command("run w.yaml --watch"));
    terminal.expect("Watching 2 files");
    world.write("b.md", "second");
    eventually("the replay ends", || world.json("runs --status completed").as_array().unwrap().len() == 2);
    assert_eq!(Vec::from_iter(model.seen().iter().map(|request| request.said("system"))), ["", "first", "second"]);
    terminal.interrupt();
}
