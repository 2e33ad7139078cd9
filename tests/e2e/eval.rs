//! Suites, baselines, and the whole loop from a failure to a regression test.

use std::fs::read_to_string;

use serde_json::Value;

use crate::harness::{Mock, Reply, World, assert_has, files_under};
use crate::models::served_by;

fn each(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn a_failure_is_diagnosed_fixed_and_kept_as_an_offline_test() {
    let model = Mock::new(|request| match request.body["messages"][0]["content"].as_str().unwrap().trim() {
        "broken" => Reply::error(400, "that makes no sense"),
        prompt => Reply::chat(request, &format!("did {prompt}"), "stop"),
    });
    let node = |n: usize| {
        let before = if n > 1 { format!("n{}", n - 1) } else { String::new() };
        let prompt = if n == 9 { "file://nine.md".into() } else { format!("step{n}") };
        format!("  n{n}: {{agent: llm://gpt-4o-mini, system_prompt: '{prompt}', depends_on: [{before}]}}\n")
    };
    let world = served_by(&model, &format!("nodes:\n{}", (1..=10).map(node).collect::<String>()));
    world.write("nine.md", "broken");
    world.binex("run w.yaml").exits(1).says("binex diagnose");
    let failed = world.json("status latest")["run_id"].as_str().unwrap().to_owned();
    world.binex("diagnose latest").says("n9").says("that makes no sense").says("n10").says("binex resume");
    assert_eq!(world.binex("diagnose latest --json").json()["root_cause"]["node_id"], "n9");

    world.write("nine.md", "mended");
    world.binex("resume latest").exits(0);
    let prompts: Vec<_> = model.seen()[9..].iter().map(|seen| seen.body["messages"][0]["content"].clone()).collect();
    assert_eq!(prompts, ["mended", "step10"]);
    world.binex(&format!("diff {failed} latest")).exits(0).says("n9").says("mended");
    world.binex("eval add latest --suite suite.yaml").exits(0);
    world.binex("eval bless suite.yaml").exits(0);

    let (calls, checkout) = (model.seen().len(), World::new());
    for file in files_under(&world.project).iter().filter(|file| !file.ends_with(".env")) {
        checkout.write(file.strip_prefix(&world.project).unwrap().to_str().unwrap(), &read_to_string(file).unwrap());
    }
    checkout.write(".env", &format!("OPENAI_BASE_URL=http://127.0.0.1:{}/v1", crate::harness::free_port()));
    let result = checkout.json("eval run suite.yaml --offline");
    assert_eq!((&result["passed"], &result["total_cost"]), (&1.into(), &0.0.into()), "{result}");
    checkout.write("nine.md", "changed again");
    checkout.binex("eval run suite.yaml --offline").exits(1).says("n9");
    assert_eq!(model.seen().len(), calls);
}

#[test]
fn each_kind_of_assert_can_pass_and_fail() {
    let model = Mock::new(|request| match request.body.to_string() {
        body if body.contains("Is it kind") => Reply::chat(request, r#"{"pass": true, "reason": "yes"}"#, "stop"),
        body if body.contains("Is it long") => Reply::chat(request, r#"{"pass": false, "reason": "no"}"#, "stop"),
        _ => Reply::chat(request, r#"{"items": [{"n": 2}]}"#, "stop"),
    });
    let world = served_by(&model, "nodes:\n  a: {agent: llm://gpt-4o-mini}");
    let suite = "name: s
workflow: w.yaml
cases:
  - id: good
    asserts:
      - {type: contains, value: items}
      - {type: not_contains, value: Items}
      - {type: regex, pattern: '(?<=: )\\d'}
      - {type: json_path, path: '$.items[?(@.n > 1)]'}
      - {type: llm_judge, prompt: Is it kind, model: gpt-4o-mini}
  - id: bad
    asserts:
      - {type: contains, value: <nope>}
      - {type: not_contains, value: items}
      - {type: regex, pattern: ^x}
      - {type: json_path, path: $.items, exists: false}
      - {type: llm_judge, prompt: Is it long, model: gpt-4o-mini}
      - {type: contains, value: x, node: ghost}";
    world.write("s.yaml", suite);
    let result = world.binex("eval run s.yaml --parallel 2 --json").exits(1).json();
    assert_eq!(each(&result["cases"], "verdict"), ["no_baseline", "fail"]);
    assert_eq!(each(&result["cases"][0]["assert_results"], "status"), ["passed"; 5]);
    assert_eq!(each(&result["cases"][1]["assert_results"], "status"), [&["failed"; 5][..], &["error"]].concat());
    world.binex("eval run s.yaml --format github --junit r.xml").exits(1).says("::error file=").says("::warning");
    let junit = read_to_string(world.project.join("r.xml")).unwrap();
    assert!(junit.contains("<failure") && junit.contains("<skipped") && !junit.contains("<nope>"), "{junit}");
}

#[test]
fn failed_runs_fail_and_flaky_cases_are_named() {
    let model = Mock::new(|request| match request.number {
        0 | 2 => Reply::error(400, "no"),
        number => Reply::chat(request, if number < 5 { "steady" } else { "something else" }, "stop"),
    });
    let world = served_by(&model, "nodes:\n  a: {agent: llm://gpt-4o-mini}");
    world.write("s.yaml", "name: s\nworkflow: w.yaml\nthresholds: {min_similarity: 0.9}\ncases: [{id: one}]");
    assert_has(&world.binex("eval run s.yaml --json").exits(1).json()["cases"][0]["verdict"], "fail");
    assert_ne!(world.binex("eval bless s.yaml").code, 0);
    world.binex("eval run s.yaml --repeat 2").exits(1).says("flaky");
    world.binex("eval run s.yaml --strict-baseline").exits(1);
    world.binex("eval bless s.yaml").exits(0);
    assert_eq!(world.json("eval baselines s.yaml")["baselines"][0]["missing"], false);
    world.binex("eval golden w.yaml --baseline s.yaml:one").exits(0);
    world.binex("eval run s.yaml").exits(1).says("min_similarity");
    world.binex("eval w.yaml --baseline s.yaml:one").exits(1);
}
