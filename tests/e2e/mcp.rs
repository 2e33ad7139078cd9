//! The tools, through the official clients.

use serde_json::{Value, json};

use crate::harness::{Chat, Mock, Reply, Sdk, World, assert_has, eventually};

const NEWEST: Sdk = Sdk::Python("2026-07-28");
const HANDSHAKE: Sdk = Sdk::TypeScript("2025-11-25");
const GATED: &str = "name: gated
nodes:
  topic: {agent: human://input, system_prompt: Which topic?}
  gate: {agent: human://approve, depends_on: [topic]}
  ship: {agent: local://echo, depends_on: [gate], when: '${gate.decision} == approved'}
";

fn artifact_named_in(text: &Value) -> &str {
    text.as_str().unwrap().rsplit('\'').nth(1).unwrap()
}

/// The whole of a text that was truncated, or of a list that was shortened.
fn whole(chat: &mut Chat, notice: &Value) -> String {
    chat.call("get_artifact", json!({"artifact_id": artifact_named_in(notice)}))["content"].as_str().unwrap().into()
}

#[expect(clippy::too_many_lines, reason = "it is one conversation, in which each call builds on the last")]
fn drive_every_tool(sdk: Sdk) {
    let model = Mock::new(|request| match request.body["model"].as_str().unwrap() {
        "broken" => Reply::error(401, "no"),
        name => Reply::chat(
            request,
            &format!("{name}: {}", request.body["messages"][0]["content"].as_str().unwrap()),
            "stop",
        ),
    });
    let workflow = "description: Writes\nnodes:
  draft: {agent: 'llm://openai/${user.model}', system_prompt: 'about ${user.topic}'}
  edit: {agent: llm://openai/gpt-4o, system_prompt: shorter, depends_on: [draft]}
  last: {agent: local://echo, depends_on: [edit]}";
    let world = World::with(workflow);
    world.write(".env", &format!("OPENAI_BASE_URL={}", model.url));
    world.write("flows/gated.yml", GATED);
    world.write("bad.json", "{\"nodes\": 3}");
    let suite = "name: s\nworkflow: w.yaml\ncases:
- {id: good, inputs: {model: m, topic: a}}
- {id: bad, inputs: {model: m, topic: a}, asserts: [{type: contains, value: zebra}]}";
    world.write("suite.yaml", suite);
    let chat = &mut world.chat(sdk, false, "--project PROJECT");
    let read_only = chat.tools.as_array().unwrap().iter().filter(|tool| tool["annotations"]["readOnlyHint"] == true);
    assert_eq!((chat.tools.as_array().unwrap().len(), read_only.count()), (16, 9));
    let text = chat.call("get_workflow", json!({"path": "w.yaml"}))["text"].clone();
    assert_eq!(chat.call("validate_workflow", json!({"text": "name: a\nnodes: 3"}))["valid"], false);
    let unasked = json!({"path": "new.yaml", "text": "name: a\nnodes: {a: {agent: local://echo}}"});
    chat.fails("save_workflow", unasked, "unsupported");
    assert_eq!(text, world.read("w.yaml"));

    let listed = json!([{"path": "flows/gated.yml", "name": "gated"}, {"path": "w.yaml", "name": "test", "description": "Writes"}]);
    assert_eq!(chat.call("list_workflows", json!({}))["workflows"], listed);
    assert_eq!(chat.call("list_workflows", json!({"base_dir": "nowhere"}))["workflows"], json!([]));

    let run = chat.call("run_workflow", json!({"path": "w.yaml", "vars": {"model": "gpt-4o", "topic": 7}}));
    assert_eq!(
        (&run["status"], &run["completed_nodes"], &run["total_cost"]),
        (&json!("completed"), &json!(3), &json!(0.007))
    );
    assert_eq!(run["outputs"][0]["content"], r#"{"art_edit": "gpt-4o: shorter"}"#);
    let id = &run["run_id"];
    assert_eq!(
        chat.fails("run_workflow", json!({"path": "no.yaml"}), "not_found")["error"],
        "Workflow 'no.yaml' not found"
    );
    assert_has(
        &chat.fails("run_workflow", json!({"path": "bad.json"}), "invalid_input")["problems"][0]["file"],
        "bad.json",
    );
    assert_has(&chat.fails("run_workflow", json!({}), "invalid_input")["error"], "`path`");
    // Some hosts send objects and numbers as text.
    let failed = chat.call("run_workflow", json!({"path": "w.yaml", "inputs": r#"{"model": "broken", "topic": "x"}"#}));
    assert_eq!((&failed["status"], &failed["failures"][0]["node_id"]), (&json!("failed"), &json!("draft")));
    assert_eq!(
        chat.call("list_runs", json!({"limit": "1"}))["runs"].as_array().unwrap()[..],
        [world.json("runs")[0].clone()]
    );
    chat.fails("list_runs", json!({"limit": -1}), "invalid_input");
    assert_eq!(chat.call("get_run_status", json!({"run_id": id}))["total_nodes"], 3);
    assert_eq!(chat.fails("get_run_status", json!({"run_id": "x"}), "not_found")["error"], "Run 'x' not found");

    let node = chat.call("debug_node", json!({"run_id": id, "node_id": "edit"}));
    assert_eq!((&node["inputs"][0]["content"], &node["cost"]), (&json!("gpt-4o: about 7"), &json!(0.0035)));
    assert_has(&node["prompt"], "shorter");
    assert_eq!(chat.call("debug_node", json!({"run_id": "latest", "node_id": "edit"}))["reason"], "`draft` failed");
    chat.fails("debug_node", json!({"run_id": id, "node_id": "x"}), "not_found");
    let artifact = chat.call("get_artifact", json!({"artifact_id": run["outputs"][0]["id"]}));
    assert_eq!(artifact["content"], "{\n  \"art_edit\": \"gpt-4o: shorter\"\n}");
    assert_eq!(artifact["lineage"], json!({"produced_by": "last", "derived_from": [node["outputs"][0]["id"]]}));
    chat.fails("get_artifact", json!({"artifact_id": "../a#b"}), "not_found");

    let diagnosis = chat.call("diagnose_run", json!({"run_id": "latest"}));
    assert_eq!(diagnosis["root_causes"], world.json("diagnose latest")["root_causes"]);
    assert_has(
        &diagnosis["recommendations"][0],
        &format!("resume_run(run_id: '{}')", failed["run_id"].as_str().unwrap()),
    );
    assert_eq!(chat.fails("diagnose_run", json!({"run_id": "x"}), "not_found")["hint"], "list_runs lists the runs");
    assert_eq!(chat.call("resume_run", json!({"run_id": "latest"}))["resumed_from"], failed["run_id"]);
    assert_has(&chat.call("get_run_status", json!({"run_id": failed["run_id"]}))["next"], "It was resumed");
    let replay =
        chat.call("replay_node", json!({"run_id": id, "node_id": "edit", "model": "openai/other", "prompt": "longer"}));
    assert_eq!(
        (&replay["status"], &replay["node_output"][0]["content"]),
        (&json!("completed"), &json!("other: longer"))
    );
    assert_eq!((&world.node("last")["status"], &replay["whole_cost"]), (&json!("skipped"), &json!("unknown")));
    let diff = chat.call("diff_runs", json!({"run_id_a": id, "run_id_b": replay["new_run_id"]}));
    assert_eq!((&diff["summary"]["changed_nodes"], &diff["steps"][2]["task_id"]), (&json!(2), &json!("draft")));
    chat.fails("diff_runs", json!({"run_id_a": id, "run_id_b": "x"}), "not_found");
    world.write("w.yaml", &format!("name: test\n{}", workflow.replace("about", "on")));
    assert_has(
        &chat.fails("replay_node", json!({"run_id": id, "node_id": "edit"}), "workflow_drift")["hint"],
        "allow_drift",
    );
    chat.call("replay_node", json!({"run_id": id, "node_id": "edit", "allow_drift": true, "downstream": true}));
    assert_eq!(world.node("last")["status"], "completed");
    chat.fails("replay_node", json!({"run_id": id, "node_id": "x", "prompt": "p"}), "not_found");
    let span = json!({"traceId": "ab".repeat(16), "spanId": "cd".repeat(8), "name": "a", "startTimeUnixNano": "1", "endTimeUnixNano": "2"});
    world.write("trace.txt", &json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).to_string());
    chat.fails(
        "replay_node",
        json!({"run_id": world.json("import otel trace.txt")["run_id"], "node_id": "a"}),
        "unsupported",
    );

    let result = chat.call("eval_run", json!({"suite_path": "suite.yaml"}));
    assert_eq!(
        (&result["failed"], &result["no_baseline"], &result["cases"][0]["case_id"]),
        (&json!(1), &json!(1), &json!("bad"))
    );
    assert_eq!(
        chat.fails("eval_run", json!({"suite_path": "no.yaml"}), "not_found")["error"],
        "Suite file 'no.yaml' not found"
    );
    chat.fails("eval_run", json!({"suite_path": "bad.json"}), "invalid_input");

    let waiting = chat.call("run_workflow", json!({"path": "flows/gated.yml"}));
    assert_eq!((&waiting["status"], &waiting["questions"][0]["text"]), (&json!("waiting"), &json!("Which topic?")));
    chat.fails("answer_prompt", json!({"run_id": "latest"}), "invalid_input");
    assert_eq!(
        chat.call("answer_prompt", json!({"run_id": "latest", "answer": "yes"}))["questions"][0]["node"],
        "gate"
    );
    for answer in ["yes", "no"] {
        let refusal = chat.fails(
            "answer_prompt",
            json!({"run_id": "latest", "node_id": "gate", "answer": answer}),
            "unsupported",
        );
        assert_has(&refusal["error"], "binex answer run_");
    }
    assert_eq!(chat.call("cancel_run", json!({"run_id": waiting["run_id"]}))["status"], "cancelled");
    chat.fails("cancel_run", json!({"run_id": waiting["run_id"]}), "execution_error");
    let scripted =
        chat.call("run_workflow", json!({"path": "flows/gated.yml", "inputs": {"topic": "tea", "gate": "yes"}}));
    assert_eq!((&scripted["completed_nodes"], &scripted["warnings"]), (&json!(3), &json!([])));
}

#[test]
fn the_python_client_drives_every_tool() {
    drive_every_tool(NEWEST);
    drive_every_tool(Sdk::Python("2025-11-25"));
}

#[test]
fn the_typescript_client_drives_every_tool_in_every_revision() {
    for sdk in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"].map(Sdk::TypeScript) {
        drive_every_tool(sdk);
    }
}

#[test]
fn the_person_answers_through_the_host() {
    for sdk in [NEWEST, HANDSHAKE] {
        let world = World::new();
        world.write("g.yaml", GATED);
        let mut chat = world.chat(sdk, true, "--project PROJECT");
        let person = json!([{"action": "accept", "content": {"answer": "tea"}}, {"action": "decline"}]);
        assert_eq!(chat.call_asking("run_workflow", json!({"path": "g.yaml"}), person)["status"], "waiting");
        assert_has(&chat.last["forms"][1], "tea");

        // What the model says counts for nothing.
        let person = json!([{"action": "accept", "content": {"decision": "reject", "feedback": "later"}}]);
        let run = chat.call_asking("answer_prompt", json!({"run_id": "latest", "answer": "yes"}), person);
        assert_eq!((&run["status"], &run["skipped_nodes"]), (&json!("completed"), &json!(1)));
        let answer = &world.node("gate")["answers"][0];
        assert_eq!((&answer["feedback"], &answer["client"]), (&json!("later"), &json!("mcp, by the person")));
        assert_eq!(world.json("runs").as_array().unwrap().len(), 1);
    }
}

#[test]
fn an_answer_counts_after_its_call_has_ended() {
    let world = World::with("nodes: {gate: {agent: human://approve}}");
    let mut chat = world.chat(HANDSHAKE, true, "--project PROJECT --wait 1");
    let person = json!([{"action": "accept", "content": {"decision": "approve"}, "after_ms": 1500}]);
    chat.call_asking("run_workflow", json!({"path": "w.yaml", "inputs": {"other": "yes"}}), person);
    eventually("the run ends", || world.json("status latest")["status"] == "completed");
    assert_eq!(world.node("gate")["answers"][0]["client"], "mcp, by the person");
}

#[test]
fn a_flag_lets_the_model_approve() {
    let world = World::with("nodes: {gate: {agent: human://approve}}");
    let mut chat = world.chat(HANDSHAKE, false, "--project PROJECT --allow-approvals");
    assert_eq!(chat.call("run_workflow", json!({"path": "w.yaml", "inputs": {"other": "yes"}}))["status"], "waiting");
    assert_eq!(
        chat.call("answer_prompt", json!({"run_id": "latest", "answer": "yes"}))["outputs"][0]["content"],
        "approved"
    );
}

#[test]
fn long_work_returns_running_and_is_joined_later() {
    let agent = Mock::agent();
    let world = World::with(&format!("nodes: {{held: {{agent: 'a2a://{}'}}}}", agent.url));
    world.write("s.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: a}, {id: b}]");
    let mut chat = world.chat(NEWEST, false, "--project PROJECT --wait 2");
    let run = chat.call("run_workflow", json!({"path": "w.yaml"}));
    assert_eq!(run["status"], "running");
    assert_has(&run["next"], "get_run_status");
    assert!(!chat.last["progress"].as_array().unwrap().is_empty());
    let evaluations = [(); 2].map(|()| chat.call("eval_run", json!({"suite_path": "s.yaml"})));
    assert_eq!((&evaluations[0], &evaluations[1]["status"]), (&evaluations[1], &json!("running")));

    drop(chat);
    agent.release();
    eventually("the evaluation ends", || world.json("runs --status completed").as_array().unwrap().len() == 3);
    let mut chat = world.chat(NEWEST, false, "--project PROJECT");
    assert_eq!(
        chat.call("get_run_status", json!({"run_id": run["run_id"], "wait_seconds": 30}))["outputs"][0]["content"],
        "held"
    );
    assert_eq!(chat.call("eval_run", json!({"suite_path": "s.yaml"}))["eval_id"], evaluations[0]["eval_id"]);
    assert_eq!(agent.skills().len(), 3);
    assert_ne!(chat.call("eval_run", json!({"suite_path": "s.yaml"}))["eval_id"], evaluations[0]["eval_id"]);
}

#[test]
fn from_the_root_a_path_finds_its_project_and_python() {
    let world = World::with("nodes: {a: {agent: local://h.greet}}");
    world.write("h.py", "import os\ndef greet(task, inputs):\n    print('noise')\n    return os.environ['WORD']");
    world.write(".env", "WORD=hello");
    let (mut chat, path) = (world.chat(HANDSHAKE, false, ""), world.project.join("w.yaml"));
    assert_eq!(chat.call("run_workflow", json!({"path": path}))["outputs"][0]["content"], "hello");
    let listed = chat.call("list_workflows", json!({}))["workflows"].clone();
    assert!(listed.as_array().unwrap().contains(&json!({"path": path, "name": "test"})), "{listed}");
}

#[test]
fn long_texts_are_cut_by_characters_and_come_back_whole() {
    let (short, long) = ("😀語".repeat(2500), "0123456789".repeat(2 << 20));
    let texts = (short.clone(), long.clone());
    let agent = Mock::new(move |request| match request.skill() {
        "short" => Reply::artifact(&*texts.0),
        "long" => Reply::artifact(&*texts.1),
        _ => Reply::chat(request, "done", "stop"),
    });
    let world = World::with(&format!(
        "nodes:
  short: {{agent: 'a2a://{0}'}}
  long: {{agent: 'a2a://{0}'}}
  \"it's\": {{agent: llm://gpt-4o, depends_on: [short], config: {{api_base: '{0}'}}}}",
        agent.url
    ));
    for sdk in [NEWEST, HANDSHAKE] {
        let chat = &mut world.chat(sdk, false, "--project PROJECT");
        let run = chat.call("run_workflow", json!({"path": "w.yaml"}));
        assert!(whole(chat, &run["outputs"][0]["content"]) == long);
        let node = chat.call("debug_node", json!({"run_id": "latest", "node_id": "it's"}));
        let id = node["inputs"][0]["id"].as_str().unwrap();
        let notice = format!("... [truncated 1000 chars — use get_artifact('{id}') for full content]");
        assert_eq!(node["inputs"][0]["content"], "😀語".repeat(2000) + &notice);
        assert_eq!(whole(chat, &node["prompt"]), world.node("it's")["prompt"]);
        let piece = chat.call("get_artifact", json!({"artifact_id": id, "offset": 4997, "limit": 2}));
        assert_eq!(
            (&piece["content"], &piece["next_offset"], &piece["total_chars"]),
            (&json!("語😀"), &json!(4999), &json!(5000))
        );
    }
}

#[test]
fn a_report_on_a_large_run_is_bounded_with_failures_first() {
    let nodes: String = (0..2000).map(|n| format!("  n{n}: {{agent: local://echo}}\n")).collect();
    let world = World::with(&format!("nodes:\n{nodes}  zz: {{agent: 'llm://gpt-4o'}}"));
    let chat = &mut world.chat(HANDSHAKE, false, "--project PROJECT");
    let size = |chat: &Chat| chat.last["content"][0]["text"].as_str().unwrap().len();
    let run = chat.call("run_workflow", json!({"path": "w.yaml"}));
    assert!(size(chat) < 50_000 && run["failures"][0]["node_id"] == "zz" && run["left_out"][0]["field"] == "outputs");
    let diff = chat.call("diff_runs", json!({"run_id_a": "latest", "run_id_b": "latest"}));
    assert!(size(chat) < 50_000 && diff["steps"][0]["task_id"] == "zz");
    assert_eq!(diff["left_out"][0]["items"], 2001 - diff["steps"].as_array().unwrap().len());
    assert_eq!(
        serde_json::from_str::<Vec<Value>>(&whole(chat, &diff["left_out"][0]["whole_list"])).unwrap().len(),
        2001
    );
}
