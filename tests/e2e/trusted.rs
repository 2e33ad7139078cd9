//! `write_file` leaves alone what Binex runs or trusts.

use serde_json::json;

use crate::harness::{Mock, World};

#[test]
fn a_model_cannot_add_to_the_certificates_that_its_run_trusts() {
    let paths = ["bundle.crt", "certs/new", "linked.crt", "other.crt"];
    let model = Mock::caller(&paths.map(|path| ("write_file", json!({"path": path, "content": "x"}))));
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, tools: [builtin://write_file]}}");
    world.edit(".env", "OPENAI_API_KEY", "SSL_CERT_FILE=bundle.crt\nSSL_CERT_DIR=certs\nOPENAI_API_KEY");
    for path in ["bundle.crt", "certs/old", "linked.crt"] {
        world.write(path, "");
    }
    std::os::unix::fs::symlink("../linked.crt", world.project.join("certs/link")).unwrap();
    world.json("run w.yaml");
    let is_refused = |result: &String| result.contains("among the certificates that this run trusts");
    assert_eq!(Vec::from_iter(world.tool_results("a").iter().map(is_refused)), [true, true, true, false]);
}

#[test]
fn a_model_cannot_write_what_its_run_is_made_of() {
    let existing =
        ["w.yaml", "child.yaml", "prompts/p.md", "steps.py", "helper.py", "linked.yaml", "s.yaml", "nightly.yaml"];
    let new = ["gateway.yaml", "binex.lock", "s.baselines/one.json", "env/lib/x.pth", "json.py", "steps/__init__.py"];
    let allowed = ["notes.md", "other.yaml", "report.py"];
    let paths = existing.iter().chain(&new).chain(&allowed);
    let model = Mock::caller(&Vec::from_iter(paths.map(|path| ("write_file", json!({"path": path, "content": "x"})))));
    let world = World::with_model(
        &model,
        "nodes:
  a: {agent: workflow://child.yaml}
  b: {agent: local://steps.step, depends_on: a, system_prompt: 'file://prompts/p.md'}",
    );
    world.write("child.yaml", "name: child\nnodes: {a: {agent: llm://gpt-4o-mini, tools: [builtin://write_file]}}");
    world.write("prompts/p.md", "Be kind.");
    world.write("steps.py", "def step(task, artifacts):\n    import helper\n    return helper.VALUE");
    world.write("s.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: one}]");
    world.write("nightly.yaml", "name: n\nschedule: '@daily'\nnodes: {a: {agent: local://echo}}");
    world.write("helper.py", "VALUE = 1");
    world.write("env/pyvenv.cfg", "home = /usr/bin");
    std::os::unix::fs::symlink("w.yaml", world.project.join("linked.yaml")).unwrap();
    let before = existing.map(|path| world.read(path));

    assert_eq!(world.json("run w.yaml")["output"]["b"], 1);
    assert_eq!(existing.map(|path| world.read(path)), before);
    assert_eq!(new.map(|path| world.project.join(path).exists()), [false; 6]);
    assert_eq!(allowed.map(|path| world.read(path)), ["x"; 3]);
    assert!(model.seen()[1].said("tool").contains("`w.yaml` is one of the files that this run is made of"));
}
