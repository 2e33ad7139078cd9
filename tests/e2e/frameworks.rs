//! The real LangChain, CrewAI and AutoGen, against a loopback model.

use serde_json::{Value, json};

use crate::harness::{Mock, NO_TELEMETRY, Reply, Seen, World, assert_has, eventually};

/// 1,000 tokens in and 100 out of gpt-4o-mini.
const ONE_CALL: f64 = 0.00021;

fn numbered_model() -> Mock {
    Mock::new(|request| {
        Reply::chat(request, &format!("reply {}", request.number), "stop").held_if(said(request).contains("stall"))
    })
}

fn said(request: &Seen) -> String {
    request.body["messages"].to_string()
}

fn with_frameworks(model: &Mock, workflow: &str) -> World {
    let world = World::with(workflow);
    world.copy("tests/e2e/python/frameworks", "");
    world.use_venv("frameworks");
    world.write(".env", &format!("OPENAI_BASE_URL={}/v1\nOPENAI_API_KEY=sk-test-key\n{NO_TELEMETRY}", model.url));
    world
}

fn costs(world: &World, node: &str) -> Vec<Value> {
    let record = world.node(node);
    record["costs"].as_array().unwrap().iter().map(|cost| cost["cost"].clone()).collect()
}

#[test]
fn one_workflow_chains_all_three_with_an_installed_and_an_inline_plugin() {
    let model = numbered_model();
    let world = with_frameworks(&model, "");
    world.copy("examples/frameworks", "");
    let plugins = "  installed: {agent: shout://loud, depends_on: review}
  inline: {agent: other://louder, depends_on: installed, config: {adapter_class: again.Plugin}}\n";
    world.write("w.yaml", &(std::fs::read_to_string(world.project.join("article.yaml")).unwrap() + plugins));
    world.write("again.py", "from shout_plugin import Shout\nclass Plugin:\n    def create_adapter(self, uri, config): return Shout(uri, '?')");

    let run = world.json("run w.yaml --var topic=tides");
    assert_eq!(run["output"], json!({"inline": "louder: LOUD: REPLY 2!?"}));
    let seen = model.seen();
    assert!(said(&seen[0]).contains("article on tides") && said(&seen[1]).contains("this outline: reply 0"));
    assert_eq!(seen[2].body["messages"][1]["content"], "reply 1");
    assert_eq!(["outline", "draft", "review"].map(|node| costs(&world, node)), [[0.0012]; 3]);
    let listed = world.json("plugins list")["plugins"].clone();
    assert_eq!(listed[3], json!({"prefix": "shout", "package": "shout-plugin", "version": "1.2.3"}));
}

#[test]
fn langchain_objects_get_input_in_the_shape_that_they_take() {
    let model = numbered_model();
    let world = with_frameworks(
        &model,
        "concurrency: 1
nodes:
  bare: {agent: langchain://chains.model, inputs: {question: why}}
  one: {agent: langchain://chains.one_variable, depends_on: bare}
  two: {agent: langchain://chains.two_variables, depends_on: one, inputs: {tone: dry}}
  joined: {agent: langchain://chains.model, depends_on: [one, two]}
  both: {agent: langchain://chains.two_calls, depends_on: joined}
  plain: {agent: langchain://chains.plain, depends_on: joined}",
    );
    let output = world.json("run w.yaml")["output"].clone();
    let prompts: Vec<_> = model.seen().iter().map(|seen| seen.body["messages"][0]["content"].clone()).collect();
    assert_eq!(prompts[..5], ["why", "About reply 0", "dry: reply 1", "one:\nreply 1\n\ntwo:\nreply 2", "reply 3"]);
    assert!(
        [r#"{"a": "reply 4", "b": "reply 5"}"#, r#"{"a": "reply 5", "b": "reply 4"}"#]
            .contains(&output["both"].as_str().unwrap())
    );
    assert_eq!((&output["plain"], costs(&world, "both")), (&json!(r#"["reply 3", null]"#), vec![json!(ONE_CALL); 2]));
}

#[test]
fn nodes_and_runs_that_share_a_team_see_no_history_of_each_other() {
    let model = numbered_model();
    let node = |object: &str, n: u8| {
        format!("  {object}{n}: {{agent: autogen://teams.{object}, inputs: {{task: secret-{n}}}}}\n")
    };
    let nodes: String =
        ["team", "agent", "classic"].iter().flat_map(|object| [node(object, 1), node(object, 2)]).collect();
    let world = with_frameworks(&model, &format!("concurrency: 1\nnodes:\n{nodes}"));
    for run in 0..2 {
        let output = world.json("run w.yaml")["output"].clone();
        assert_eq!(
            [&output["team1"], &output["classic2"]],
            [1, 7].map(|n| json!(format!("reply {}", 8 * run + n))).each_ref()
        );
        assert_eq!(["team2", "agent2", "classic2"].map(|node| costs(&world, node).len()), [2, 1, 1]);
        assert_eq!(costs(&world, "classic2"), [ONE_CALL]);
    }
    assert_eq!(model.seen().len(), 16);
    assert!(model.seen().iter().all(|seen| said(seen).matches("secret-").count() == 1));
}

#[test]
fn a_crew_reports_each_runs_own_tokens_and_a_cancel_stops_it() {
    let model = numbered_model();
    let world =
        with_frameworks(&model, "nodes:\n  a: {agent: 'crewai://crews.${user.crew}', inputs: {subject: '${user.s}'}}");
    for (run, subject) in ["owls", "bees"].into_iter().enumerate() {
        assert_eq!(
            world.json(&format!("run w.yaml --var crew=crew --var s={subject}"))["output"]["a"],
            format!("reply {}", 2 * run + 1)
        );
        assert_eq!(costs(&world, "a"), [ONE_CALL; 2]);
    }
    assert!(said(&model.seen()[2]).contains("bees") && !said(&model.seen()[2]).contains("owls"));

    world.json("run w.yaml --detach --var crew=sync_crew --var s=stall");
    eventually("the crew is in a call", || model.open() == 1);
    world.binex("cancel latest").exits(0);
    eventually("the crew has stopped", || model.open() == 0);
}

#[test]
fn a_team_gets_its_inputs_and_none_of_a_members_earlier_history() {
    let model = numbered_model();
    let workflow = "nodes:
  solo: {agent: autogen://teams.member, inputs: {task: private}}
  all: {agent: autogen://teams.team, depends_on: [solo], inputs: {task: Summarise}}";
    with_frameworks(&model, workflow).binex("run w.yaml").exits(0);
    let heard = said(&model.seen()[1]);
    assert!(heard.contains("Summarise") && heard.contains("reply 0") && !heard.contains("private"), "{heard}");
}

const TEXT: &str = "def give(task, artifacts): return task.inputs['text']";

#[test]
fn a_flow_gets_its_inputs_and_starts_afresh_in_every_run_and_node() {
    let world = with_frameworks(
        &numbered_model(),
        "concurrency: 1
nodes:
  s: {agent: local://text.give, inputs: {text: '${user.who}'}}
  first: {agent: crewai://flows.flow, depends_on: s, inputs: {topic: '${s.text}'}}
  second: {agent: crewai://flows.flow, depends_on: s, inputs: {topic: fixed}}",
    );
    world.write("text.py", TEXT);
    for who in ["alice", "bob"] {
        assert_eq!(
            world.json(&format!("run w.yaml --var who={who}"))["output"],
            json!({"first": who, "second": "fixed"})
        );
    }
    assert_eq!(world.read("starts"), "xxxx", "its listener is called once for each start");
}

#[test]
fn a_graph_gets_its_inputs_and_an_agent_gets_one_message_and_gives_its_last() {
    let model = numbered_model();
    let world = with_frameworks(
        &model,
        "concurrency: 1
nodes:
  s: {agent: local://text.give, inputs: {text: '${user.who}'}}
  graph: {agent: langchain://graphs.writer, depends_on: s, inputs: {topic: '${s.text}'}}
  both: {agent: langchain://graphs.echo, depends_on: s, inputs: {tone: dry}}
  after_text: {agent: langchain://graphs.agent, depends_on: s}
  after_agent: {agent: langchain://graphs.agent, depends_on: after_text}
  asked: {agent: langchain://graphs.remembers, depends_on: after_agent, inputs: {question: 'Is ${after_agent.text} so?'}}",
    );
    world.write("text.py", TEXT);
    for (first, who) in [(0, "alice"), (3, "bob")] {
        let reply = |number: usize| format!("reply {}", first + number);
        let expected = json!({
            "graph": format!(r#"{{"topic": "{who}", "draft": "on {who}"}}"#),
            "both": format!(r#"{{"input": "{who}", "tone": "dry"}}"#),
            "asked": reply(2),
        });
        assert_eq!(world.json(&format!("run w.yaml --var who={who}"))["output"], expected);
        let sent = Vec::from_iter(model.seen()[first..].iter().map(|seen| seen.body["messages"].clone()));
        let texts = [who.to_owned(), reply(0), format!("Is {} so?", reply(1))];
        assert_eq!(sent, texts.map(|text| json!([{"role": "user", "content": text}])));
        let state = world.node("after_text")["outputs"][1].clone();
        let messages = json!([{"role": "user", "content": who}, {"role": "assistant", "content": reply(0)}]);
        assert_eq!((&state["type"], &state["content"]), (&json!("state"), &json!({"messages": messages})));
    }
}

#[test]
fn a_graph_whose_interrupt_cannot_be_answered_or_that_would_drop_its_inputs_fails() {
    let world = with_frameworks(
        &numbered_model(),
        "concurrency: 1
nodes:
  asks: {agent: langchain://graphs.asks, inputs: {topic: t}, record: false}
  next: {agent: local://echo, depends_on: asks}
  hidden: {agent: langchain://graphs.asks_within_a_chain, inputs: {topic: t}}
  before: {agent: langchain://graphs.stops_before, inputs: {topic: t}, record: false}
  misnamed: {agent: langchain://graphs.writer, inputs: {subject: t}}",
    );
    assert_eq!(world.binex("run w.yaml --json").exits(1).json()["completed_nodes"], 0);
    for (node, error) in [
        ("asks", "stopped at an interrupt (Send it?)"),
        ("hidden", "stopped at an interrupt (Send it?)"),
        ("before", "stopped at an interrupt,"),
        ("misnamed", "no field for `inputs` (subject); name them after its fields: topic, draft"),
    ] {
        assert_has(&world.node(node)["error"], error);
    }
}

#[test]
fn a_providers_refusal_has_its_kind_and_a_short_message_and_a_call_without_usage_is_unknown() {
    let model = Mock::new(|request| {
        let status = [400, 401, 429, 503].into_iter().find(|status| said(request).contains(&format!("give {status}")));
        let choice = json!({"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"});
        match status {
            Some(status) => Reply::error(status, "the provider says no").header("x-should-retry", "false"),
            None => Reply::json(
                json!({"id": "1", "object": "chat.completion", "created": 1, "model": "gpt-4o-mini", "choices": [choice]}),
            ),
        }
    });
    let objects =
        ["langchain://graphs.agent", "crewai://crews.crew", "autogen://teams.team", "autogen://teams.classic"];
    let nodes: String = (objects.iter().enumerate())
        .map(|(n, object)| format!("  n{n}: {{agent: {object}, inputs: {{subject: 'give ${{user.status}}'}}}}\n"))
        .collect();
    let world = with_frameworks(&model, &format!("concurrency: 1\nnodes:\n{nodes}"));
    for (status, kind) in [(400, "rejected"), (401, "auth"), (429, "rate_limit"), (503, "server")] {
        world.binex(&format!("run w.yaml --var status={status}")).exits(1);
        let causes = world.binex("diagnose latest --json").json()["root_causes"].as_array().unwrap().clone();
        assert_eq!(Vec::from_iter(causes.iter().map(|cause| &cause["kind"])), [kind; 4], "{causes:?}");
        for cause in causes {
            let message = cause["error_message"].as_str().unwrap();
            assert!(message.contains("the provider says no") && message.lines().count() == 1, "{message}");
        }
        assert!(world.node("n0")["attempts"][0]["log"].to_string().contains("Traceback"));
    }
    world.binex("run w.yaml --var status=200").exits(0);
    let unknown = |calls| vec![Value::Null; calls];
    assert_eq!(["n0", "n1", "n2", "n3"].map(|node| costs(&world, node)), [1, 2, 2, 1].map(unknown));
}
