//! A workflow's `inputs` and `output`, and fan-outs over them.

use serde_json::json;

use crate::harness::{REPOSITORY, Runnable, World, assert_has, venv};

const TYPED: &str = "inputs:
  count: number
  lang: {type: string, default: en, enum: [en, fr]}
  loud: {type: boolean, default: false}
  doc: {type: file, required: false}
output: ${show.stdout}
nodes:
  show: {agent: 'shell://', command: cat, stdin: ['${user.count}', '${user.lang}', '${user.loud}', '${user.doc}']}";

#[test]
fn inputs_are_checked_before_anything_runs_and_keep_their_types() {
    let world = World::with(TYPED);
    world.binex("run w.yaml --var count=many --var lang=de").exits(2).says("is not a number").says("one of en, fr");
    world.binex("run w.yaml").exits(2).says("count");
    world.binex("run w.yaml --var count=1 --var doc=nowhere.txt").exits(2).says("nowhere.txt");
    assert_eq!(world.json("runs"), json!([]));
    assert_eq!(world.binex("run w.yaml -q --var count=2 --var loud=yes").exits(0).json(), json!([2, "en", true, null]));
    let piped = world.command("run w.yaml -q --var count=2 --var doc=-").fed("\u{feff}hé").exits(0);
    assert_eq!(piped.json()[3], "hé");
}

#[test]
fn a_file_is_stored_with_its_run() {
    let world = World::with(TYPED);
    world.write("a.txt", "first");
    world.binex("run w.yaml --var count=2 --var doc=a.txt").exits(0);
    world.write("a.txt", "second");
    assert_eq!(world.binex("replay latest --from show -q").exits(0).json()[3], "first");
    assert_eq!(world.binex("replay latest --from show -q --var doc=a.txt").exits(0).json()[3], "second");
}

#[test]
fn a_childs_inputs_are_its_contract_and_a_node_cannot_make_it_read_a_path() {
    let world = World::with("nodes: {a: {agent: 'workflow://c.yaml', inputs: {count: '${user.n}', doc: a.txt}}}");
    world.write("c.yaml", &format!("name: c\n{TYPED}"));
    world.write("a.txt", "private");
    assert_eq!(world.binex("run w.yaml -q --var n=3").exits(0).json(), json!([3, "en", false, "a.txt"]));
    world.binex("run w.yaml --var n=three").says("is not a number");
}

#[test]
fn items_are_chosen_by_their_fields_and_a_second_fan_out_has_the_first_item() {
    let world = World::with(
        "inputs: {rows: table}
output: {second: '${second.result.results}', rest: '${rest.result.results}'}
nodes:
  first: {agent: 'shell://', foreach: '${user.rows}', when: '${item.n} > 1', command: 'printf %s! ${item.name}'}
  rest: {agent: 'shell://', foreach: '${user.rows}', when: otherwise, command: 'printf %s ${item.name}'}
  second: {agent: 'shell://', foreach: '${first.result.items}', command: 'printf %s ${item.result}${item.item.n}'}",
    );
    world.write("rows.csv", "\u{feff}name;n\r\na;1\r\nb c;2\r\n;\r\n");
    let output = world.binex("run w.yaml -q --var rows=rows.csv").exits(0).json();
    assert_eq!(output, json!({"second": ["b c!2"], "rest": ["a"]}));
}

#[test]
fn http_returns_the_output() {
    let world = World::with(TYPED);
    world.json("runs");
    let request = json!({"path": world.project.join("w.yaml"), "vars": {"count": 7}, "wait": true});
    let reply = world.socket_client().post("http://binex/v1/runs").json(&request).send().unwrap();
    assert_has(&reply.json::<serde_json::Value>().unwrap()["output"], "[7,");
}

#[test]
fn python_starts_answers_and_cancels_runs() {
    let world = World::with(
        "inputs: {rows: table}
output: ['${ask.result}', '${each.result.results}']
nodes:
  each: {agent: 'shell://', foreach: '${user.rows}', command: 'printf %s ${item.a}'}
  ask: {agent: human://input}",
    );
    let script = "import binex
run = binex.run('w.yaml', rows=[{'a': 1}, {'a': 'x y'}])
assert run.status == 'waiting' and len(run.questions) == 1
assert run.answer('--hi').output == ['--hi', ['1', 'x y']], run.output
assert binex.run('w.yaml', rows=[]).cancel().wait().status == 'cancelled'
try:
    binex.run('w.yaml')
except binex.Error as error:
    print(error)";
    let mut python = world.program(venv("model-sdks").join("bin/python"));
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_binex")).with_file_name("");
    python.env("PATH", format!("{}:/usr/bin:/bin", programs.display())).env("PYTHONDONTWRITEBYTECODE", "1");
    python
        .env("PYTHONPATH", format!("{REPOSITORY}/daemon/python"))
        .args(["-c", script])
        .outcome()
        .exits(0)
        .says("rows");
}

#[test]
fn a_default_takes_variables_and_a_secret_file_is_sealed() {
    let world = World::with(
        "inputs: {api_token: file, region: {default: '${env.REGION}'}}
nodes: {a: {agent: 'shell://', command: 'echo ${user.region}; wc -c', stdin: '${user.api_token}'}}",
    );
    world.write(".env", "REGION=north");
    world.write("t.txt", "plain-looking-words");
    let printed = world.binex("run w.yaml -q --var api_token=t.txt").exits(0).stdout;
    assert_eq!(Vec::from_iter(printed.split_whitespace()), ["north", "19"]);
    assert!(world.files_holding("plain-looking-words").is_empty());
}

#[test]
fn bytes_that_are_no_text_reach_stdin_and_are_never_searched_as_text() {
    let world = World::with(
        r#"nodes:
  log: {agent: 'shell://', command: 'printf "ERROR caf\351"'}
  size: {agent: 'shell://', command: wc -c, stdin: '${log.stdout}'}
  alarm: {agent: local://echo, depends_on: log, when: '${log.stdout} contains ERROR'}"#,
    );
    world.binex("run w.yaml").exits(1).says("not UTF-8");
    assert_eq!(world.node("size")["outputs"][0]["content"].as_str().unwrap().trim(), "10");
}
