//! Looking into runs, and comparing them.

use crate::harness::{Mock, Reply, World, files_under};
use crate::models::served_by;

/// Two runs that differ from `write` on. Returns the first one's id.
fn two_runs() -> (Mock, World, String) {
    let model =
        Mock::new(|request| Reply::chat(request, ["the red fox", "=cmd() jumps", "{}"][request.number.min(2)], "stop"));
    let workflow = "nodes:
  seed: {agent: local://echo}
  write: {agent: llm://gpt-4o-mini, system_prompt: Write well., depends_on: [seed]}
  keep: {agent: local://echo, depends_on: [write]}";
    let world = served_by(&model, workflow);
    let first = world.json("run w.yaml")["run_id"].as_str().unwrap().to_owned();
    world.binex("run w.yaml").exits(0);
    (model, world, first)
}

#[test]
fn a_run_shows_its_prompts_path_artifacts_and_cost() {
    let (_model, world, run) = two_runs();
    world.binex(&format!("debug {run}")).exits(0).says("Write well.").says("the red fox");
    world.binex("trace latest").exits(0).says("ritical path");
    world.binex("trace graph latest --mermaid").exits(0).says("-->");
    let artifacts = world.json(&format!("artifacts list {run}"));
    let id = |index: usize| artifacts[index]["id"].as_str().unwrap();
    world.binex(&format!("artifacts show {}", id(1))).exits(0).says("the red fox");
    world.binex(&format!("artifacts lineage {}", id(2))).exits(0).says(id(0));
    assert!(world.json("cost show latest")["total_cost"].as_f64().unwrap() > 0.0);
    world.binex("cost history latest --json").exits(0).says("gpt-4o-mini");
    world.binex("cost simulate latest --node write --model gpt-4o").exits(0).says("write");
    world.binex("workflow version w.yaml").exits(0).says("1");
}

#[test]
fn an_export_keeps_formulas_as_text() {
    let (_model, world, _) = two_runs();
    world.write("w.yaml", "name: =1+1\nnodes:\n  a: {agent: local://echo}");
    world.binex("run w.yaml").exits(0);
    world.binex("export --last 3 -o csv").exits(0);
    let read = |file| std::fs::read_to_string(file).unwrap();
    let cells: String = files_under(&world.project.join("csv")).into_iter().map(read).collect();
    assert!(cells.contains("'=1+1") && cells.contains("write"), "{cells}");
    world.binex("export --last 3 --format json --include-artifacts -o json").exits(0);
    assert!(files_under(&world.project.join("json")).into_iter().any(|file| read(file).contains("the red fox")));
}

#[test]
fn diff_and_bisect_find_where_two_runs_part() {
    let (model, world, first) = two_runs();
    world.binex(&format!("diff {first} latest")).exits(0).says("red").says("jumps");
    assert_eq!(world.binex(&format!("bisect {first} latest --json")).json()["divergence"]["node_id"], "write");
    assert_eq!(world.json(&format!("bisect {first} {first}")).get("divergence"), Some(&serde_json::Value::Null));
    world.binex(&format!("diff {first} latest --semantic --semantic-model gpt-4o-mini --yes")).exits(0);
    assert!(model.seen()[2].body.to_string().contains("the red fox"));
}

#[test]
fn a_semantic_judge_reads_all_is_counted_and_must_be_clear() {
    let verdict = |changed: bool| {
        let answer = |changed: bool| serde_json::json!({"changed": changed, "reason": "why"});
        serde_json::json!({"structure": answer(false), "facts": answer(changed), "tone_format": answer(true)})
            .to_string()
    };
    let middle = "same ".repeat(4000);
    let model = Mock::new(move |request| match request.number {
        0 => Reply::text(request, &format!("Hi {middle} refund")),
        1 => Reply::text(request, &format!("Hello {middle} refuse")),
        2 => Reply::text(request, &verdict(request.said("user").contains("refuse"))),
        _ => Reply::text(request, &format!("{}\n{}", verdict(false), verdict(true))),
    });
    let world = served_by(&model, "nodes: {a: {agent: llm://gpt-4o-mini}}");
    let first = world.json("run w.yaml")["run_id"].as_str().unwrap().to_owned();
    world.binex("run w.yaml").exits(0);
    assert_eq!(world.json(&format!("diff {first} latest --semantic --yes"))["semantic"][0]["meaningful"], true);
    world.binex(&format!("bisect {first} latest --semantic --yes")).says("first part at a").says("no clear verdict");
    assert_eq!(world.json("cost history")["entries"][0]["calls"], 4);
}
