//! Suites, baselines, and the whole loop from a failure to a regression test.

use std::fs::read_to_string;

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Runnable, World, assert_has, files_under};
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

const SUITE: &str = "name: s\nworkflow: w.yaml\ncases:\n- id: one\n";
/// `draft` gives the text of `draft.txt`, and `send` leaves a mark each time that it runs.
const STEPS: &str = "def draft(task, artifacts): return open('draft.txt').read()
def send(task, artifacts):
    open('sent', 'a').write('x')
    return 'sent'
";

fn with_steps(world: World) -> World {
    world.write("steps.py", STEPS);
    world.write("draft.txt", "We will refund you in full");
    world
}

/// Runs `s.yaml`, and blesses it.
#[track_caller]
fn bless(world: &World) {
    world.binex("eval run s.yaml").exits(0);
    world.binex("eval bless s.yaml").exits(0);
}

/// Makes the latest run the case and the baseline of `s.yaml`.
#[track_caller]
fn keep_latest(world: &World) {
    world.binex("eval add latest --suite s.yaml").exits(0);
    world.binex("eval bless s.yaml").exits(0);
}

#[test]
fn a_bare_case_fails_when_one_node_among_many_goes_wrong() {
    let others: String = (0..12).map(|n| format!("  n{n}: {{agent: local://echo}}\n")).collect();
    let world = with_steps(World::with(&format!(
        "nodes:\n{others}  draft: {{agent: local://steps.draft}}\n  send: {{agent: local://steps.send, depends_on: draft}}"
    )));
    world.binex("run w.yaml").exits(0);
    keep_latest(&world);
    world.write("draft.txt", "We will refund you in full.");
    world.binex("eval run s.yaml").exits(0).says("1 passed");
    world.write("draft.txt", "garbage 123 xyz");
    world.binex("eval run s.yaml").exits(1).says("< 0.8, at `draft`");
    world.edit("s.yaml", "cases:", "thresholds: {min_similarity: 0}\ncases:");
    world.binex("eval run s.yaml").exits(0);
}

#[test]
fn a_key_that_would_be_ignored_is_an_error() {
    let world = World::with("nodes: {a: {agent: local://echo}}");
    for (addition, complaint) in [
        ("tags: [x]", "unknown key `tags`"),
        ("thresholds: {accuracy: 1}", "unknown key `accuracy`"),
        ("  expected: x", "unknown key `expected`"),
        ("  asserts: [{type: contains, value: x, ignore_case: true}]", "unknown key `ignore_case`"),
        ("  asserts: [{type: json_path, path: $.msg, value: x}]", "a `json_path` assert does not use `value`"),
        ("  asserts: [{type: contains, value: x, exists: false}]", "a `contains` assert does not use `exists`"),
        ("  asserts: [{type: contains, value: ''}]", "checks nothing"),
    ] {
        world.write("s.yaml", &format!("{SUITE}{addition}"));
        world.binex("eval run s.yaml").exits(2).says(complaint);
    }
    world.write("s.yaml", &format!("{SUITE}  asserts: [{{type: json_path, path: \"$[?@ == 'no input']\"}}]"));
    world.binex("eval run s.yaml").exits(0);
}

#[test]
fn baseline_run_id_names_the_baseline() {
    let world = with_steps(World::with("nodes: {a: {agent: local://steps.draft}}"));
    let run = world.json("run w.yaml")["run_id"].clone();
    world.write("s.yaml", &format!("{SUITE}  baseline_run_id: run_000000000000"));
    world.binex("eval run s.yaml").exits(1).says("`baseline_run_id` of `one`");
    world.write("s.yaml", &format!("{SUITE}  baseline_run_id: {run}"));
    world.write("draft.txt", "garbage");
    assert_eq!(world.binex("eval run s.yaml --json").exits(1).json()["cases"][0]["baseline_run_id"], run);
    world.binex("eval bless s.yaml").exits(0);
    world.binex("eval run s.yaml").exits(0).says("has taken the place of `baseline_run_id");
}

#[test]
fn an_assert_needs_an_output_and_an_unread_input_is_named() {
    let world = World::with(
        "nodes:
  a: {agent: local://echo}
  never: {agent: human://input, depends_on: a, when: '${a.result.msg} == other'}",
    );
    world.write(
        "s.yaml",
        &format!(
            "{SUITE}  inputs: {{topik: x, other: y}}
  asserts: [{{type: not_contains, node: never, value: x}}, {{type: not_contains, value: x}}]
- {{id: two, asserts: [{{type: contains, node: a, value: input}}]}}
- {{id: three}}"
        ),
    );
    let case = &world.binex("eval run s.yaml --json").exits(1).json()["cases"][0];
    assert_eq!(each(&case["assert_results"], "status"), ["error"; 2]);
    world.binex("eval run s.yaml").says("warning: nothing in the workflow reads the input `topik`").says(
        "s: 1 passed (1 on asserts alone, without a baseline), 1 failed, 1 with no assert and no baseline; cost $0.0000",
    );
    world.edit("w.yaml", "== other", "!= other");
    world.binex("eval run s.yaml").exits(1).says("`never` asks a question that the case's `inputs` do not answer");
}

#[test]
fn repeats_go_past_the_cache() {
    let model = Mock::new(|request| Reply::text(request, ["good", "bad"][request.number % 2]));
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, cache: true}}");
    world.write("s.yaml", &format!("{SUITE}  asserts: [{{type: contains, value: good}}]"));
    let result = world.binex("eval run s.yaml --repeat 4 --json").exits(1).json();
    assert_eq!((&result["cases"][0]["failures"], model.seen().len()), (&json!(2), 4));
}

const GATED: &str = "nodes:
  draft: {agent: local://steps.draft}
  ok: {agent: human://approve, depends_on: draft}
  send: {agent: local://steps.send, depends_on: ok, when: '${ok.decision} == approved'}
";

#[test]
fn a_kept_run_ends_at_its_approval_and_is_judged_on_what_came_before() {
    let world = with_steps(World::with(&format!("{GATED}  note: {{agent: human://input, depends_on: send}}")));
    world.binex("run w.yaml --answer ok=yes --answer note=fine --var ok=yes").exits(0);
    keep_latest(&world);
    assert!(world.read("s.yaml").contains(r#"inputs: {"note":"fine"}"#), "{}", world.read("s.yaml"));
    for flag in ["", "--offline"] {
        world.binex(&format!("eval run s.yaml {flag}")).exits(0).says("1 passed").says("ends at the approval of `ok`");
    }
    world.write("draft.txt", "garbage 123 xyz");
    world.binex("eval run s.yaml").exits(1).says("at `draft`");
    world.binex("eval bless s.yaml").exits(0);
    world.edit("s.yaml", r#"inputs: {"note":"fine"}"#, "asserts: [{type: contains, value: garbage}]");
    world.binex("eval run s.yaml").exits(0).says("1 passed");
    world.edit("s.yaml", "contains,", "not_contains, node: send,");
    world.binex("eval run s.yaml").exits(1).says("`send` has no output");
    assert_eq!((world.read("sent"), &world.json("daemon status")["live_runs"]), ("x".into(), &json!(0)));

    // An approval that the author spells out is still given.
    world.write("s.yaml", &format!("{SUITE}  inputs: {{ok: approved, note: fine}}"));
    bless(&world);
    assert_eq!(world.read("sent"), "xx");
    world.write("s.yaml", &format!("{SUITE}  asserts: [{{type: contains, value: garbage}}]"));
    world.binex("eval run s.yaml").exits(1).says("`ok` asks for an approval, and the baseline does not end there");
}

#[test]
fn a_failure_beside_an_approval_is_a_failure_also_in_a_child() {
    let broken = format!("{GATED}  other: {{agent: local://steps.missing}}");
    for workflow in [broken.as_str(), "nodes: {sub: {agent: workflow://child.yaml}}"] {
        let world = with_steps(World::with(workflow));
        world.write("child.yaml", &format!("name: child\n{broken}"));
        world.write("s.yaml", SUITE);
        world.binex("eval run s.yaml").exits(1).says("`other`");
        world.binex("eval bless s.yaml").exits(2).says("`other`");
    }
}

#[test]
fn a_kept_loop_is_cut_at_its_first_question() {
    let model = Mock::new(|request| {
        Reply::text(request, if request.said("user").contains("shorter") { "1234" } else { "the first draft" })
    });
    let world = World::with_model(
        &model,
        "nodes:
  draft: {agent: MODEL}
  ok: {agent: human://approve, depends_on: draft, back_edge: {target: draft, when: '${ok.decision} == rejected'}}",
    );
    world.command("run w.yaml").fed("no: shorter\nyes\n").exits(0);
    assert_eq!(world.node("draft")["outputs"][0]["content"], "1234");
    keep_latest(&world);
    for flag in ["", "--offline"] {
        assert_eq!(world.json(&format!("eval run s.yaml {flag}"))["cases"][0]["similarity"], 1.0);
    }
}

#[test]
fn a_resumed_run_that_reused_its_approval_can_be_kept() {
    let world = with_steps(World::with(&GATED.replace("steps.send", "steps.later")));
    world.binex("run w.yaml --answer ok=yes").exits(1);
    world.write("steps.py", &format!("{STEPS}later = send"));
    world.binex("resume latest").exits(0);
    keep_latest(&world);
    world.binex("eval run s.yaml").exits(0).says("1 passed");
    assert_eq!(world.read("sent"), "x");
}

/// A tool's approval and a child's, each given once by a person and followed by `send`. The runs are kept in `s.yaml`.
fn kept_inner_approvals() -> (Mock, World) {
    let model = Mock::new(|request| {
        if request.said("tool").is_empty() {
            let arguments = json!({"path": "out.txt", "content": request.said("user")});
            Reply::calls(request, &[("write_file", &arguments.to_string())])
        } else {
            Reply::text(request, "written")
        }
    });
    let world = with_steps(World::with_model(
        &model,
        "nodes:
  write: {agent: MODEL, inputs: {text: a polite letter}, tools: [{tool: builtin://write_file, approve: true}]}
  sub: {agent: workflow://child.yaml}
  after_write: {agent: local://steps.send, depends_on: write}
  after_sub: {agent: local://steps.send, depends_on: sub}",
    ));
    world.write("child.yaml", &format!("name: child\n{GATED}"));
    world.command("run w.yaml").fed("yes\nyes\n").exits(0);
    std::fs::remove_file(world.project.join("out.txt")).unwrap();
    keep_latest(&world);
    (model, world)
}

#[test]
fn a_case_ends_at_the_approval_of_a_tool_or_in_a_child() {
    let (_model, world) = kept_inner_approvals();
    let case = &world.json("eval run s.yaml")["cases"][0];
    assert_eq!((&case["verdict"], &case["ended_at_approvals"]), (&json!("pass"), &json!(["sub", "write"])));
    world.write("draft.txt", "garbage 123 xyz");
    world.binex("eval run s.yaml").exits(1).says("at `sub`");
    world.binex("eval bless s.yaml").exits(0);
    world.edit("w.yaml", "a polite letter", "zzzzzzzzzzzzzzzzzzzzzzzzzzzz");
    world.binex("eval run s.yaml").exits(1).says("at `write`");
    assert_eq!((world.read("sent"), world.project.join("out.txt").exists()), ("xxx".into(), false));
}

#[test]
fn the_approval_of_a_tool_or_in_a_child_plays_back_offline() {
    let (model, world) = kept_inner_approvals();
    world.binex("eval run s.yaml --offline").exits(0).says("1 passed");
    world.edit("w.yaml", "a polite letter", "a rude letter");
    world.binex("eval run s.yaml --offline").exits(1).says("the request of `write` has changed");
    assert_eq!((world.read("sent"), model.seen().len()), ("xxx".into(), 2));
}

#[test]
fn a_judge_reads_all_of_the_output_and_its_calls_are_counted() {
    let model = Mock::new(|request| match request.said("user") {
        text if text.contains("RUDE") => Reply::text(request, "Passive-aggressive at the end."),
        _ => Reply::text(request, r#"{"pass": true, "reason": "kind"}"#),
    });
    let world = with_steps(World::with_model(&model, "nodes: {a: {agent: local://steps.draft}}"));
    world.write("s.yaml", &format!("{SUITE}  asserts: [{{type: llm_judge, prompt: Kind, model: gpt-4o-mini}}]"));
    let run = world.json("eval run s.yaml")["cases"][0]["run_id"].as_str().unwrap().to_owned();
    world.binex("eval bless s.yaml").exits(0);
    world.binex("eval run s.yaml --offline").exits(0).says("skipped");
    world.write("draft.txt", &format!("{} RUDE", "kind ".repeat(10_000)));
    world.binex("eval run s.yaml").exits(1).says("no clear verdict");
    world.binex("eval run s.yaml --offline").exits(1).says("min_similarity");

    let spent = &world.json("cost history")["entries"][0];
    assert_eq!((&spent["calls"], &spent["cost"], &spent["workflow"]), (&json!(2), &json!(0.00042), &json!("test")));
    world.binex(&format!("cost history {run}")).exits(0).says("Judging it afterwards: $0.000210");
}

#[test]
fn offline_a_nodes_judge_counts_only_for_what_it_has_passed() {
    let model = Mock::model("PASS");
    let world =
        with_steps(World::with_model(&model, "nodes: {a: {agent: local://steps.draft, assertions: [{judge: Kind}]}}"));
    world.write("s.yaml", SUITE);
    bless(&world);
    world.binex("eval run s.yaml --offline").exits(0);
    world.edit("w.yaml", "Kind", "Short");
    world.binex("eval run s.yaml --offline").exits(1).says("the judge of `a` has not passed");
    world.edit("w.yaml", "Short", "Kind");
    world.write("draft.txt", "We will refund you in full!");
    world.binex("eval run s.yaml --offline").exits(1).says("the judge of `a` has not passed");
}

#[test]
fn an_offline_run_cannot_be_blessed() {
    let model = Mock::model("text");
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL}, b: {agent: local://echo, depends_on: a}}");
    world.write("s.yaml", SUITE);
    bless(&world);
    let (baseline, offline) = (world.read("s.baselines/one.json"), world.json("eval run s.yaml --offline"));
    let played_back = offline["cases"][0]["run_id"].as_str().unwrap();
    let replayed = world.json(&format!("replay {played_back} --from b"));
    world.binex("run w.yaml --cache").exits(0);
    for run in [
        played_back,
        replayed["run_id"].as_str().unwrap(),
        world.json("run w.yaml --offline")["run_id"].as_str().unwrap(),
    ] {
        world.binex(&format!("eval bless s.yaml --run {run} --force")).exits(2).says("ran offline");
    }
    world.binex(&format!("eval add {played_back} --suite other.yaml")).exits(0);
    world.binex("eval bless other.yaml").exits(2).says("ran offline");
    assert_eq!(world.read("s.baselines/one.json"), baseline);
}

#[test]
fn an_unpriced_call_is_unknown_and_breaks_a_cost_threshold() {
    let model = Mock::model("text");
    let world = World::with_model(&model, "nodes: {a: {agent: llm://openai/homemade}}");
    world.write("s.yaml", SUITE);
    bless(&world);
    world.binex("eval run s.yaml").exits(0).says("cost unknown");
    world.edit("s.yaml", "cases:", "thresholds: {max_cost_delta: 1}\ncases:");
    let result = world.binex("eval run s.yaml --json").exits(1).json();
    let case = &result["cases"][0];
    assert_eq!((&result["unpriced_calls"], &case["cost_delta"]), (&json!(1), &Value::Null));
    assert_has(&case["violated_thresholds"][0], "unknown");
    let run = case["run_id"].as_str().unwrap();
    world.binex(&format!("diff {run} {run}")).exits(0).says("cost unknown");
    world.binex(&format!("cost simulate {run} --all-nodes gpt-4o")).exits(0).says("was unknown");
}

#[test]
fn a_baseline_in_the_first_format_still_plays_back() {
    let world =
        World::with("nodes: {a: {agent: llm://gpt-4o-mini, system_prompt: Write., assertions: [{judge: Kind}]}}");
    world.write("s.yaml", SUITE);
    world.write("s.baselines/one.json", include_str!("eval-baseline-0.json"));
    assert_eq!(world.json("eval run s.yaml --offline")["passed"], 1);
}
