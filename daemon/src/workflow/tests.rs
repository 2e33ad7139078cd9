//! Tests that load workflows from text, and look at the result or the diagnostics.

use std::time::Duration;

use insta::assert_snapshot;
use proptest::prelude::*;

use super::*;
use crate::model::{Json, SpecIndex, Subject};
use crate::testing::{load_text, seeded, workflow};

fn problems(text: &str, purpose: Purpose) -> String {
    load_text(text, &[], &[], purpose).diagnostics.iter().map(line_of).collect()
}

fn line_of(found: &binex_proto::Diagnostic) -> String {
    let hint = found.hint.as_ref().map_or(String::new(), |hint| format!(" [{hint}]"));
    format!("{} {}:{} {}{hint}\n", binex_proto::name_of(found.severity()), found.line, found.column, found.message)
}

#[test]
fn every_problem_is_reported_at_once() {
    let text = "name: broken
version: 2
colour: blue
schedule: '@daily'
nodes:
  plan:
    agent: llm://opnai/gpt-4o
    dependson: [draft]
    retry_policy: {max_retries: many, backoff: linear}
  draft:
    agent: lmm://gpt-4o
    outputs: [text]
    depends_on: [plann]
    tools: [builtin://calculator]
  review:
    agent: human://aprove
    inputs:
      story: |
        Read this:
        ${draft.txt} and ${drafts.text}
    when: ${plan.ok} == yes
  send:
    id: other
    agent: local://sender
    when: maybe
";
    assert_snapshot!(problems(text, Purpose::Run), @r#"
    error 2:1 expected version 1, found `2`
    warning 3:1 unknown key `colour` is ignored
    error 7:12 unknown provider `opnai` [did you mean `openai`?]
    error 8:5 unknown key `dependson` [did you mean `depends_on`?]
    error 9:33 expected a whole number, 0 or more, found `many`
    error 9:48 expected `exponential` or `fixed`, found `linear`
    error 11:12 no adapter for `lmm://` [did you mean `llm`?]
    error 13:18 there is no node `plann` [did you mean `plan`?]
    warning 14:5 only `llm://` uses `tools`
    error 16:12 unknown human step `aprove` [did you mean `approve`?]
    error 20:9 `draft` declares no output `txt` [did you mean `text`?]
    error 20:26 `${drafts.text}` names no node [did you mean `draft`?]
    error 21:11 `when` reads `plan`, which is not in `depends_on` [add `plan` to `depends_on`]
    error 23:9 `id` differs from the node's key `send` [remove `id`]
    error 24:12 `local://sender` names no handler [use `local://echo`, or `local://package.module.function` for a Python function]
    error 25:11 this is not a condition [compare `${node.output}` by ==, !=, contains, or with a number by <, <=, >, >=; join by and, or, not]
    "#);
}

#[test]
fn a_cycle_names_its_nodes() {
    let text = "name: c\nnodes:\n  a: {agent: local://echo, depends_on: [b]}\n  b: {agent: local://echo, inputs: {x: '${a.y}'}}";
    assert_snapshot!(problems(text, Purpose::Run), @"error 3:3 these nodes wait for each other in a cycle: a -> b -> a [remove one dependency or reference]");
}

#[test]
fn unset_variables_stop_a_run_only_where_they_matter() {
    let text = "name: v
nodes:
  quiet: {agent: local://echo, inputs: {x: '${user.x}'}}
  model: {agent: llm://gpt-4o, inputs: {x: '${user.x}'}, deadline_ms: '${env.MS}'}";
    assert_snapshot!(problems(text, Purpose::Run), @r#"
    warning 3:45 `${user.x}` is not set [pass --var x=VALUE]
    error 4:45 `${user.x}` is not set [pass --var x=VALUE]
    error 4:72 `${env.MS}` is not set [export MS, or add it to the project's .env]
    "#);
    assert!(load_text(text, &[], &[], Purpose::Check).workflow.is_some());
}

#[test]
fn values_are_filled_in_once() {
    let text = "name: v
nodes:
  a: {agent: local://echo}
  b:
    agent: local://echo
    system_prompt: ${user.path}
    deadline_ms: ${env.MS}
    inputs:
      whole: ${a.out}
      deep: [{text: 'got ${a.out}, ${user.trap}, $${a.out}', n: 1.50}]";
    let vars = [("trap", "${env.MS}"), ("path", "file:///etc/hostname")];
    let workflow = load_text(text, &[("MS", "5000")], &vars, Purpose::Run).workflow.unwrap();
    let node = std::sync::Arc::into_inner(workflow).unwrap().nodes.remove(1.into());
    let mut resolve = |_: &Reference| Json::parse(r#"{"k":"${user.trap}"}"#.into()).unwrap();
    assert_eq!(node.system_prompt.unwrap().render(&mut resolve), "file:///etc/hostname");
    assert_eq!(node.deadline, Some(Duration::from_secs(5)));
    assert_eq!(node.inputs[0].1.render(&mut resolve).raw(), r#"{"k":"${user.trap}"}"#);
    assert_eq!(
        node.inputs[1].1.render(&mut resolve).raw(),
        r#"[{"text":"got {\"k\":\"${user.trap}\"}, ${env.MS}, ${a.out}","n":1.50}]"#
    );
}

#[test]
fn a_reference_adds_an_edge_only_to_a_node_that_is_no_ancestor() {
    let nodes = workflow(
        "nodes:
  a.1: {agent: local://echo}
  b: {agent: local://echo, depends_on: a.1}
  side: {agent: local://echo}
  c: {agent: local://echo, depends_on: [b], inputs: {x: '${a.1.out} ${side.out} ${b.out}'}}",
    )
    .nodes;
    let [a, b, side, c] = [0, 1, 2, 3].map(SpecIndex::from);
    let declared = Dependency { node: b, kind: DependencyKind::Declared };
    let referenced = Dependency { node: side, kind: DependencyKind::Referenced };
    assert_eq!(nodes[c].dependencies, [declared, referenced]);
    assert_eq!(nodes[c].also_reads, [a]);
    assert_eq!(Vec::from_iter(nodes.iter().map(|node| node.has_readers)), [true, true, true, false]);
}

#[test]
fn unused_and_unset_variables_are_named() {
    let text =
        "name: t\nnodes:\n  a: {agent: llm://gpt-4o, system_prompt: '${user.topic}', config: {x: '${user.ignored}'}}";
    let lacking = load_text(text, &[], &[("spare", "1")], Purpose::Run);
    assert_eq!(Vec::from_iter(lacking.unset_vars), ["topic"]);
    assert!(lacking.unused_vars.is_empty());
    assert_eq!(load_text(text, &[], &[("spare", "1"), ("topic", "1")], Purpose::Run).unused_vars, ["spare"]);

    let count_of = |purpose| load_text(text, &[], &[], purpose).diagnostics.len();
    assert_eq!(count_of(Purpose::Form), count_of(Purpose::Check) - 1);
}

#[test]
fn an_agent_and_a_schema_come_back_from_json() {
    let workflow = workflow(
        "nodes:\n  a: {agent: llm://gpt-4o, tools: [builtin://calculator], output_schema: {type: object}, repair: {max_attempts: 2}}",
    );
    let node = &workflow.nodes[SpecIndex::from(0)];
    let json = Json::of(&(&node.agent, &node.schema));
    let (agent, schema): (Agent, OutputSchema) = serde_json::from_str(json.raw()).unwrap();
    assert_eq!(Json::of(&(&agent, &schema)), json);
    assert!(schema.check(&Json::of(&serde_json::json!({}))).is_ok() && schema.check(&Json::of(&1)).is_err());
}

#[test]
fn conditions_compare_text() {
    let evaluate = |when: &str, subject: &str| {
        let text = format!(
            "nodes:\n  a: {{agent: local://echo}}\n  b:\n    agent: local://echo\n    depends_on: a\n    when: {when}"
        );
        let subject = Json::parse(subject.into()).map_or(Subject::Absent, Subject::Content);
        workflow(&text).nodes[SpecIndex::from(1)].when.as_ref().unwrap().evaluate(&vec![subject; 3], &str::to_owned)
    };
    let holds = |when: &str, subject: &str| evaluate(when, subject).holds.unwrap();
    assert!(holds("${a.x} == 'no'", r#"" no\n""#));
    assert!(holds("${a.x}==two words", r#""two words""#));
    assert!(holds("${a.x} == True", "true") && holds("${a.x} == false", r#""False""#));
    assert!(holds("${a.x} == 3", "3") && holds("${a.x} == None", "null") && holds("true", ""));
    assert!(holds("${a.x} != yes", r#""Yes""#) && !holds("${a.x} == yes", r#""yes please""#));
    assert!(!holds("${a.x} == x", "") && !holds("${a.x} != x", ""));
    assert!(
        holds("${a.x} == salt and pepper", r#""salt and pepper""#) && holds("${a.x} == not (yet)", r#""not (yet)""#)
    );
    let report = r#""Here: ```json\n{\"level\": \"high\", \"score\": 7, \"tags\": [\"ui\", \"db\"],}\n```""#;
    for when in [
        "${a.x.level} == high",
        "${a.x.score} > 6.5 and ${a.x.score} <= 7",
        "${a.x.tags} contains db",
        "${a.x.tags[0]} == ui",
        "${a.x.level} contains ig",
        "not ${a.x.score} < 7",
        "${a.x.gone} == 1 or (${a.x.level} == high and not ${a.x.tags} contains u)",
    ] {
        assert!(holds(when, report), "{when}");
    }
    for when in [
        "${a.x.score} > 7",
        "not ${a.x.gone?} == 1",
        "${a.x.level} == low and ${a.x.gone} > 1",
        "${a.x.tags[-3]?} == ui",
    ] {
        assert!(!holds(when, report), "{when}");
    }
    assert!(holds("${a.x.tags[-1]} == db", report) && holds("${node.a.x.level} == high", report));

    assert!(holds("${a.x} == 1", "1.0") && holds("${a.x} == 100", r#""1e2""#) && holds("${a.x} contains 2", "[2.0]"));
    assert!(!holds("${a.x} == '1.1'", r#""1.10""#) && !holds("${a.x} == 7", r#""007""#));
    assert!(!holds("${a.x} == 9007199254740993", "9007199254740992"));

    for (when, subject, problem) in [
        ("${a.x} > 5", r#""8/10""#, "${a.x} is `8/10`, which is no number"),
        ("${a.x} <= 5", "null", "${a.x} is `null`, which is no number"),
        ("not ${a.x.gone} == 1", report, "${a.x.gone} is not there: the keys are level, score, tags"),
        ("${a.x.n} == 1", r#""{\"n\": 1} or {\"n\": 2}""#, "could mean any of 2 JSON values"),
    ] {
        let found = evaluate(when, subject).holds.unwrap_err();
        assert!(found.contains(problem), "{found}");
    }
    for (subject, near_misses) in [("Yes.", 1), ("**yes**", 1), ("Yes, it is", 1), ("yesterday", 0), ("no", 0)] {
        let evaluation = evaluate("${a.x} == yes", Json::of(subject).raw());
        assert_eq!(evaluation.holds, Ok(false), "{subject}");
        assert_eq!(evaluation.near_misses.len(), near_misses, "{subject}");
    }
}

#[test]
fn a_variable_in_a_condition_is_only_a_value() {
    let holds = |when: &str, value: &str| {
        let text = format!("name: t\nnodes:\n  b:\n    agent: local://echo\n    when: {when}");
        assert!(load_text(&text, &[], &[], Purpose::Check).workflow.is_some());
        let workflow = load_text(&text, &[], &[("go", value)], Purpose::Run).workflow.unwrap();
        workflow.nodes[SpecIndex::from(0)].when.as_ref().unwrap().evaluate(&[], &str::to_owned).holds.unwrap()
    };
    assert!(holds("${user.go} == yes", "yes") && holds("not (${user.go} > 2 and ${user.go} < 4)", "5"));
    assert!(
        !holds("${user.go} == yes", "no") && !holds("${user.go} == yes", "") && !holds("${user.go} == yes", "x or yes")
    );
}

#[test]
fn a_decision_is_compared_only_with_what_it_can_be() {
    let loads = |keys: &str, purpose| {
        let text = format!(
            "name: t\nnodes:\n  ok: {{agent: human://approve}}\n  b: {{agent: local://echo, depends_on: ok, {keys}}}"
        );
        load_text(&text, &[], &[], purpose).workflow.is_some()
    };
    for when in ["${ok.decision} == approved", "${ok.x} != rejected", "${ok.feedback} contains typo"] {
        assert!(loads(&format!("when: '{when}'"), Purpose::Run), "{when}");
    }
    for when in [
        "${ok.x} != no",
        "${ok.x} == Approved",
        "${ok.x} == true",
        "${ok.x} > 0",
        "${ok.x} contains e",
        "${ok.x} == ${ok.y}",
    ] {
        assert!(!loads(&format!("when: '{when}'"), Purpose::Check), "{when}");
        assert!(!loads(&format!("back_edge: {{target: b, when: '{when}'}}"), Purpose::Run), "{when}");
        assert!(loads(&format!("when: '{when}'"), Purpose::Recovery), "{when}");
    }
}

#[test]
fn defaults_come_from_the_node_then_the_file_then_the_environment() {
    let env = [("BINEX_DEFAULT_MAX_RETRIES", "4"), ("BINEX_MAX_CONCURRENCY", "3")];
    let nodes = "nodes:
  plain: {agent: local://echo}
  own: {agent: local://echo, deadline_ms: 1_500, retry_policy: {max_retries: 0}}
  person: {agent: human://input}";
    let policies = |head: &str| {
        let workflow = load_text(&format!("name: d\n{head}\n{nodes}"), &env, &[], Purpose::Run).workflow.unwrap();
        let of = |node: &Node| (node.retry.attempts, node.deadline.map(|deadline| deadline.as_millis()));
        (workflow.concurrency.overall, workflow.nodes.iter().map(of).collect::<Vec<_>>())
    };
    assert_eq!(policies(""), (3, vec![(4, None), (1, Some(1500)), (4, None)]));
    let head = "concurrency: {default: 5}\ndefaults: {retry_policy: {max_retries: 2}}";
    assert_eq!(policies(head), (5, vec![(2, Some(120_000)), (1, Some(1500)), (2, None)]));
}

#[test]
fn a_diagnostic_shows_its_line_but_no_key() {
    let text = "name: k\nnodes:\n  a: {agent: llm://gpt-4o, config: {api_key: sk-literal-1, temperature: hot}}";
    assert_snapshot!(load_text(text, &[], &[], Purpose::Run).diagnostics[0].rendered, @r#"
    error: expected a number, 0 or more, found `hot`
     --> test.yaml:3:81
      |
    3 |   a: {agent: llm://gpt-4o, config: {api_key: <redacted api_key.a>, temperature: hot}}
      |                                                                                 ^^^
    "#);
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_damaged_file_loads_or_says_why(at in 0_usize..300, cut in 0_usize..12, insert in "[a-zé:${}\\[\\]'\" \n.-]{0,5}") {
        let mut text = "name: é\nbudget: {max_cost: 1}\nnodes:\n  a:\n    agent: llm://gpt-4o\n    outputs: [x]\n    \
            config: {temperature: 0.5}\n  b:\n    agent: a2a://localhost:1\n    depends_on: [a]\n    when: ${a.x} == é\n    \
            system_prompt: |\n      é ${a.x}\n    inputs: {k: [1, \"${a.x}\"]}\n    retry_policy: {max_retries: 2}\n".to_owned();
        text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + cut), &insert);
        let loaded = load_text(&text, &[], &[], Purpose::Run);
        let has_error = loaded.diagnostics.iter().any(|found| found.severity() == binex_proto::Severity::Error);
        prop_assert_eq!(loaded.workflow.is_none(), has_error, "{}", text);
    }
}

const REFERENCE_PIECES: &[&str] =
    &["${", "}", "$", "a.x", "a", ".", "item", "[0]", "[", "user.", "env.", "v", " ", "é", "${a.x", "\n"];
const CONDITION_PIECES: &[&str] = &[
    "${a.x}",
    "${a.x.0}",
    "${a.x} == 1",
    " and ",
    " or ",
    "not ",
    "(",
    ")",
    "==",
    "!=",
    "<",
    ">=",
    " contains ",
    "1",
    "'",
    " ",
];

fn load_second(mut node: serde_json::Value) -> Loaded {
    node["agent"] = "local://echo".into();
    node["foreach"] = "a".into();
    let text = format!("name: t\nnodes:\n a: {{agent: local://echo}}\n b: {node}");
    load_text(&text, &[("v", "${a.x}")], &[("v", "}")], Purpose::Run)
}

proptest! {
    #![proptest_config(crate::testing::seeded(500))]

    #[test]
    fn fuzz_references(text in crate::testing::soup(REFERENCE_PIECES)) {
        let loaded = load_second(serde_json::json!({"system_prompt": text, "inputs": {"x": [text]}}));
        prop_assert!(loaded.workflow.is_some() || !loaded.diagnostics.is_empty());
        let content = Json::of(&serde_json::json!({"a": [1], "x": "[2]"}));
        if let Some(prompt) = loaded.workflow.as_ref().and_then(|workflow| workflow.nodes[SpecIndex::from(1)].system_prompt.as_ref()) {
            let rendered = prompt.render(&mut |it| it.value_in(&Subject::Content(content.clone())).ok().flatten().unwrap_or_else(Json::null));
            prop_assert!(text.contains('$') || !text.is_ascii() || rendered == text);
        }
    }

    #[test]
    fn fuzz_when(text in crate::testing::soup(CONDITION_PIECES), subject in crate::testing::any_json()) {
        let holds = |when: &str| {
            let workflow = load_second(serde_json::json!({"when": when})).workflow?;
            let when = workflow.nodes[SpecIndex::from(1)].when.as_ref()?;
            when.evaluate(&vec![Subject::Content(Json::of(&subject)); when.subjects().len()], &str::to_owned).holds.ok()
        };
        let both = [holds(&text), holds(&format!("not ({text})"))];
        // A bracket may be part of a value, and then pairs up with ours.
        prop_assert!(both != [Some(true); 2] || text.contains(['(', ')']));
    }
}
