//! Finding runs by their text, their time and their source.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Runnable, Sdk, World};

/// Each listed run's workflow, with the place and the line that were found.
fn found(runs: &Value) -> Vec<String> {
    let describe = |run: &Value| {
        let [node, part, before, text, after] =
            ["node", "part", "before", "text", "after"].map(|field| run["found"][field].as_str().unwrap_or_default());
        format!("{} {node} {part}: {before}[{text}]{after}", run["workflow_name"].as_str().unwrap())
    };
    runs.as_array().unwrap().iter().map(describe).collect()
}

fn grep(world: &World, text: &str) -> Vec<String> {
    found(&world.command("runs --json --grep").arg(text).outcome().exits(0).json())
}

fn world_of_three_runs() -> (World, Mock) {
    let model = Mock::new(|request| match &*request.said("system") {
        "Fail." => Reply::error(400, "the Moon is down"),
        _ => Reply::text(request, &format!("{}\nÉté à \"Zürich\" \u{1b}[2J\nlast", "filler ".repeat(2000))),
    });
    let workflow = "nodes: {draft: {agent: llm://gpt-4o, system_prompt: 'Write of ${user.topic}.'}}";
    let world = World::with_model(&model, workflow);
    world.write("fails.yaml", "name: fails\nnodes: {doomed: {agent: llm://gpt-4o, system_prompt: Fail.}}");
    world.json("run w.yaml --var topic=Refunds");
    world.binex("run fails.yaml").exits(1);
    world.json("hello");
    (world, model)
}

#[test]
fn a_run_is_found_by_its_variables_prompts_outputs_and_errors_in_any_case() {
    let (world, _model) = world_of_three_runs();
    assert_eq!(grep(&world, "refund"), ["test topic variable: [Refund]s"]);
    assert_eq!(grep(&world, "WRITE OF"), ["test draft prompt: [Write of] Refunds."]);
    assert_eq!(grep(&world, "éTÉ À \"zÜ"), ["test draft output: [Été à \"Zü]rich\" \u{1b}[2J"]);
    let errors = grep(&world, "moon");
    assert!(errors.len() == 1 && errors[0].starts_with("fails doomed error: "), "{errors:?}");
    for nowhere in ["attempt_started", "Re.und", "-x"] {
        assert_eq!(grep(&world, nowhere), [""; 0]);
    }
    let shown = world.binex("runs --grep zürich").exits(0).says("    draft output: Été à \"Zürich\" ");
    assert!(!shown.stdout.contains('\u{1b}'));
}

#[test]
fn the_prompts_of_agents_and_of_people_are_found_too() {
    let nodes = "a: {agent: AGENT, system_prompt: Sort it.}, ask: {agent: human://input, system_prompt: Sorted well?}";
    let agent = Mock::agent();
    let world = World::with_agent(&agent, &format!("nodes: {{{nodes}}}"));
    world.binex("run w.yaml").exits(3);
    assert_eq!(grep(&world, "sort it"), ["test a prompt: [Sort it]."]);
    assert_eq!(grep(&world, "well?"), ["test ask prompt: Sorted [well?]"]);
}

#[test]
fn a_text_is_found_in_json_that_an_output_holds_as_text() {
    let agent = Mock::new(|_| Reply::artifact(r#"{"to": "M\u00fcller \ud83e\udd89", "says": "a \"big\" one"}"#));
    let world = World::with_agent(&agent, "nodes: {a: {agent: AGENT}}");
    world.json("run w.yaml");
    for (text, count) in [("MÜLLER 🦉", 1), ("a \"big\" one", 1), ("möller", 0)] {
        assert_eq!(grep(&world, text).len(), count, "{text}");
    }
    assert_eq!(world.json("runs --status COMPLETED --until 9999-12-31").as_array().unwrap().len(), 1);
}

#[test]
fn http_and_mcp_find_the_same() {
    let (world, _model) = world_of_three_runs();
    let wanted = grep(&world, "zürich");
    let address = "http://localhost/v1/runs?all=true&grep=z%C3%BCrich&since=1h";
    assert_eq!(found(&world.socket_client().get(address).send().unwrap().json::<Value>().unwrap()["runs"]), wanted);
    let mut chat = world.chat(Sdk::Python("2026-07-28"), false, "--project PROJECT");
    assert_eq!(found(&chat.call("list_runs", json!({"grep": "zürich", "since": "1h", "status": ""}))["runs"]), wanted);
}

#[test]
fn no_part_of_a_secret_can_be_found() {
    let agent = Mock::new(|_| Reply::artifact("the key is hunter2-tiger-9481."));
    let world = World::with_agent(&agent, "nodes: {a: {agent: AGENT, inputs: {key: '${env.SHOP_API_KEY}'}}}");
    world.write(".env", "SHOP_API_KEY=hunter2-tiger-9481");
    world.json("run w.yaml");
    assert_eq!(grep(&world, "the key is").len(), 1);
    for guess in ["hunter2-tiger-9481", "key is h", "tiger"] {
        assert_eq!(grep(&world, guess), [""; 0]);
    }
}

#[test]
fn nested_runs_stand_under_their_parents() {
    let world = World::with("nodes: {down: {agent: workflow://child.yaml}}");
    world.write(
        "child.yaml",
        "name: child\nnodes: {inner: {agent: human://input}, last: {agent: local://echo, inputs: {a: b}}}",
    );
    for answer in ["needle", "hay"] {
        let run = world.binex("run w.yaml --json").exits(3).json()["run_id"].as_str().unwrap().to_owned();
        world.binex(&format!("answer {run} down {answer}")).exits(0);
        world.binex(&format!("wait {run}")).exits(0);
    }
    let names = |arguments: &str| {
        let runs = world.json(arguments);
        Vec::from_iter(runs.as_array().unwrap().iter().map(|run| run["workflow_name"].as_str().unwrap().to_owned()))
    };
    assert_eq!(names("runs --children"), ["test", "child", "test", "child"]);
    assert_eq!(names("runs --children -n 1"), ["test", "child"]);
    assert_eq!(names("runs --children --workflow child"), ["child", "child"]);
    assert_eq!(grep(&world, "NEEDLE")[1..], ["child inner output: [needle]"]);
    world.binex("runs --children").says("\n└ run_");
}

#[test]
fn runs_are_listed_by_time_and_by_source() {
    let world = World::with("nodes: {a: {agent: local://echo}}");
    world.write("suite.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: one}]");
    world.json("run w.yaml");
    world.binex("eval run suite.yaml");
    let runs = world.json("runs");
    let second_start = runs[0]["started_at"].as_str().unwrap();
    for (filter, wanted) in [
        ("--since 7d", json!(runs)),
        ("--since 2020-01-31", json!(runs)),
        ("--until 1h", json!([])),
        (&format!("--since {second_start}"), json!([runs[0]])),
        (&format!("--until {second_start}"), json!([runs[1]])),
        ("--source eval", json!([runs[0]])),
        ("--source manual", json!([runs[1]])),
        ("--source schedule", json!([])),
    ] {
        assert_eq!(world.json(&format!("runs {filter}")), wanted, "{filter}");
    }
    world.binex("runs --since 7").exits(2).says("such as 30m, 12h, 7d");
    world.binex("runs --source cron").exits(2).says("manual, schedule");
}
