//! What a released Binex stored opens whole. tests/stores/make wrote the files.

use serde_json::{Value, json};

use crate::harness::{Mock, REPOSITORY, Runnable, World};

/// Every key that was shown when the store was made still has its value.
#[track_caller]
fn assert_covers(now: &Value, then: &Value) {
    if let Value::Object(map) = then {
        for (key, value) in map {
            assert_covers(&now[key], value);
        }
    } else if let Value::Array(items) = then
        && now.as_array().map(Vec::len) == Some(items.len())
    {
        for (index, item) in items.iter().enumerate() {
            assert_covers(&now[index], item);
        }
    } else {
        assert_eq!(now, then);
    }
}

fn home_of_format_1() -> World {
    let world = World::new();
    std::fs::create_dir(&world.home).unwrap();
    let archive = format!("{REPOSITORY}/tests/stores/format-1.tar.gz");
    world.program("tar").args(["-xzf", &archive]).current_dir(&world.home).outcome().exits(0);
    world
}

/// Runs the commands that begin so, of those whose answers were kept in `old`.
fn assert_shows_as_then(world: &World, old: &World, beginning: &str) {
    let mut shown: serde_json::Map<_, _> = serde_json::from_str(&old.read("../home/shown.json")).unwrap();
    shown.retain(|command, _| command.starts_with(beginning));
    assert!(shown.len() > 5);
    for (command, then) in shown {
        let mut now = world.json(&command.replace("runs --all", "runs --all --children"));
        if let ("runs --all", Some(runs)) = (&*command, now.as_array_mut()) {
            // Then a nested run was listed by its own start, and not under its parent.
            runs.sort_by_key(|run| std::cmp::Reverse(run["started_at"].to_string()));
        }
        assert_covers(&now, &then);
    }
}

/// Each waiting run gets its answer, and ends as it would have.
fn assert_waiting_runs_carry_on(world: &World) {
    let model = Mock::caller(&[]);
    let runs = world.json("runs --all");
    let output_of = |workflow: &str| {
        let newest = runs.as_array().unwrap().iter().find(|run| run["workflow_name"] == workflow).unwrap();
        // The model has a new address, and that takes `--force`.
        let mut resume = world.command(&format!("resume {} --force --json", newest["run_id"].as_str().unwrap()));
        resume.envs([("OPENAI_BASE_URL", &*model.url), ("OPENAI_API_KEY", "sk-stored-1"), ("PIN_TOKEN", "48151623")]);
        resume.fed("yes\n").exits(0).json()["output"].clone()
    };
    assert_eq!(output_of("asks"), json!({"then": {"art_ask": "approved"}}));
    assert_eq!(output_of("parent"), json!({"sub": {"art_ask": "approved"}}));
    // Format 1 stored this call's argument as `<redacted PIN_TOKEN> * 2`.
    assert_eq!(output_of("tool"), json!({"a": "results: 96303246"}));
    assert_eq!(model.seen().len(), 1);
}

#[test]
fn a_home_of_format_1_opens_whole_and_its_waiting_runs_carry_on() {
    let world = home_of_format_1();
    assert_shows_as_then(&world, &world, "");
    assert_eq!(world.read("../home/store/format").trim(), "2");
    world.kill_daemon();
    std::fs::remove_file(world.home.join(".env")).unwrap();
    assert_waiting_runs_carry_on(&world);
}

#[test]
fn a_backup_of_format_1_restores() {
    let (old, world) = (home_of_format_1(), World::new());
    world.binex(&format!("restore {}", old.home.join("backup.tar").display())).exits(0);
    assert_shows_as_then(&world, &old, "artifacts");
    assert_eq!(world.json("runs --all --status interrupted").as_array().unwrap().len(), 3);
    assert_waiting_runs_carry_on(&world);
}
