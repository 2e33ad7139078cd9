//! Baselines with calls in them: the code really runs, with no key and no provider.

use super::project;
use super::provider::counting;
use crate::harness::{Mock, NO_TELEMETRY, Reply, Runnable, World, files_under};

/// The same files in another folder, with another home and no key.
pub(super) fn elsewhere(world: &World, environment: &str) -> World {
    let other = World::new();
    for entry in std::fs::read_dir(&world.project).unwrap().map(|entry| entry.unwrap().path()) {
        let is_copied = !entry.ends_with(".venv") && !entry.ends_with("__pycache__");
        for file in if is_copied { files_under(&entry) } else { Vec::new() } {
            other.write(
                file.strip_prefix(&world.project).unwrap().to_str().unwrap(),
                &std::fs::read_to_string(&file).unwrap(),
            );
        }
    }
    other.use_venv(environment);
    other.write(".env", &format!("OPENAI_BASE_URL=http://provider.invalid/v1\n{NO_TELEMETRY}"));
    other
}

#[test]
fn a_baseline_serves_parallel_calls_on_another_day_in_another_folder_and_shows_what_differs() {
    let provider = counting();
    let workflow = "nodes:
  parallel: {agent: local://agent.side_by_side}
  placed: {agent: local://agent.of_its_place}
  chain: {agent: local://agent.chain}";
    let world = project(&provider, "model-sdks", workflow);
    // Between these two zones it is never the same day.
    world.command("run w.yaml").env("TZ", "WEST+12").outcome().exits(0);
    world.binex("eval add latest --suite s.yaml --case one --bless").exits(0);
    let paid = provider.seen().len();

    let other = elsewhere(&world, "model-sdks");
    std::fs::remove_file(other.project.join("sent")).unwrap();
    for _ in 0..3 {
        let result = other.command("eval run s.yaml --offline --json").env("TZ", "EAST-13").outcome().exits(0).json();
        assert_eq!((&result["cases"][0]["similarity"], &result["total_cost"]), (&1.0.into(), &0.0.into()));
    }
    assert!(!other.project.join("sent").exists(), "a step is played back too");

    other.edit("agent.py", "return ask(ask(second))", "return ask(ask(second)).upper()");
    other.binex("eval run s.yaml --offline").exits(1).says("min_similarity");
    other.edit("agent.py", "Be brief.", "Be very brief.");
    other
        .binex("eval run s.yaml --offline")
        .exits(1)
        .says("- messages[0].content: Be brief.")
        .says("+ messages[0].content: Be very brief.");
    assert_eq!(provider.seen().len(), paid);
}

#[test]
fn the_frameworks_own_code_runs_offline_and_their_usage_is_counted_once() {
    let provider = counting();
    let workflow = "concurrency: 1
nodes:
  graph: {agent: langchain://graphs.agent, inputs: {question: why}}
  crew: {agent: crewai://crews.crew, inputs: {subject: owls}}
  team: {agent: autogen://teams.team, inputs: {task: go}}
  classic: {agent: autogen://teams.classic, inputs: {task: go}}
  unrecorded: {agent: langchain://graphs.agent, inputs: {question: how}, record: false}";
    let world = project(&provider, "frameworks", workflow);
    world.copy("tests/e2e/python/frameworks", "");
    assert_eq!(world.json("run w.yaml")["total_cost"], 0.00147);
    for (node, count) in [("graph", 1), ("crew", 2), ("team", 2), ("classic", 1)] {
        assert_eq!(super::of_calls(&world, node, "source"), vec!["provider"; count], "{node}");
    }
    assert_eq!(super::of_calls(&world, "unrecorded", "source"), ["not_recorded"]);
    world.binex("cost show latest").says("not recorded");
    world.binex("eval add latest --suite s.yaml --bless").exits(0);

    let other = elsewhere(&world, "frameworks");
    assert_eq!(other.json("eval run s.yaml --offline")["cases"][0]["similarity"], 1.0);
    other.edit("crews.py", "Edit it", "Shorten it");
    other.binex("eval run s.yaml --offline").exits(1).says("Shorten it");
    assert_eq!(provider.seen().len(), 7);
}

#[test]
fn nothing_is_paid_for_offline_though_the_key_is_set() {
    for (node, said) in [("agent.chain, record: false", "record: false"), ("lookalikes.embeds", "embeddings")] {
        let provider = counting();
        let world = project(&provider, "model-sdks", &format!("nodes: {{a: {{agent: local://{node}}}}}"));
        world.binex("run w.yaml").exits(0);
        world.binex("eval add latest --suite s.yaml --bless").exits(0);
        let paid = provider.seen().len();
        world.binex("eval run s.yaml --offline").exits(1).says(said);
        assert_eq!(provider.seen().len(), paid);
    }
}

#[test]
fn a_stream_that_failed_fails_offline_too() {
    let first = r#"{"id":"1","choices":[{"index":0,"delta":{"role":"assistant","content":"Half"}}]}"#;
    let stream = format!("data: {first}\n\ndata: {}\n\n", r#"{"error":{"message":"overloaded"}}"#);
    let provider = Mock::new(move |_| Reply::body("text/event-stream", stream.clone()));
    let world = project(&provider, "model-sdks", "nodes: {a: {agent: local://lookalikes.reads_a_stream}}");
    assert_eq!(world.json("run w.yaml")["output"]["a"], "it failed");
    world.binex("eval add latest --suite s.yaml --bless").exits(0);
    assert_eq!(world.json("eval run s.yaml --offline")["cases"][0]["similarity"], 1.0);
}

#[test]
fn the_baseline_of_a_fork_passes_only_once_the_code_has_the_change() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "nodes: {a: {agent: local://agent.chain}}");
    world.binex("run w.yaml").exits(0);
    world.binex("replay latest --from a --prompt Shout --model gpt-4o").exits(0);
    world.binex("eval add latest --suite s.yaml --bless").exits(0);
    world.binex("eval run s.yaml --offline").exits(1).says("- messages[0].content: Shout");
    world.edit("agent.py", "Be brief.", "Shout");
    world.binex("eval run s.yaml --offline").exits(1);
    world.edit("agent.py", r#"text, model="gpt-4o-mini""#, r#"text, model="gpt-4o""#);
    world.binex("eval run s.yaml --offline").exits(0);
}

#[test]
fn a_secret_in_a_steps_argument_or_in_a_request_stays_out_of_a_baseline() {
    let provider = counting();
    let workflow = "nodes: {a: {agent: local://steps.captures}, b: {agent: local://steps.names_a_server}}";
    let world = project(&provider, "model-sdks", workflow);
    world.binex("run w.yaml").exits(0);
    world.binex("eval add latest --suite s.yaml --bless").exits(0);
    world.binex("eval run s.yaml --offline").exits(0);
    std::fs::remove_file(world.project.join(".venv")).unwrap();
    let files = files_under(&world.project);
    let baselines = Vec::from_iter(files.iter().filter(|file| file.to_string_lossy().contains("baseline")));
    assert!(!baselines.is_empty());
    for file in baselines {
        assert!(!std::fs::read_to_string(file).unwrap().contains("typed-in-the-code"), "{file:?}");
    }
}
