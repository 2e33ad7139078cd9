//! The recorder, with real SDKs and frameworks against a loopback provider.

mod clients;
mod commands;
mod forks;
mod graphs;
mod held;
mod lookalikes;
mod offline;
mod paid_once;
mod provider;

use std::process::Command;

use serde_json::Value;

use crate::harness::{Mock, NO_TELEMETRY, World, venv};

const KEY: &str = "sk-test-0123456789abcdef";
/// 1,000 tokens in and 100 out of gpt-4o-mini.
const ONE_CALL: f64 = 0.00021;

/// A project with the programs of `tests/e2e/python/recorder`, and with `w.yaml`.
fn project(provider: &Mock, environment: &str, workflow: &str) -> World {
    let world = World::with(workflow);
    world.copy("tests/e2e/python/recorder", "");
    world.use_venv(environment);
    let url = &provider.url;
    let addresses = format!("OPENAI_BASE_URL={url}/v1\nANTHROPIC_BASE_URL={url}\nPROVIDER={url}\n");
    world.write(".env", &format!("{addresses}OPENAI_API_KEY={KEY}\nANTHROPIC_API_KEY={KEY}a\n{NO_TELEMETRY}"));
    world
}

/// `binex record` of one of those programs, with its arguments.
fn record(world: &World, flags: &str, script: &str) -> Command {
    let mut command = world.command(&format!("record {flags} --"));
    command.arg(venv("model-sdks").join("bin/python")).args(script.split_whitespace());
    command
}

#[track_caller]
fn calls(world: &World, node: &str) -> Vec<Value> {
    world.json(&format!("debug latest --node {node}"))["nodes"][0]["calls"].as_array().unwrap().clone()
}

#[track_caller]
fn of_calls(world: &World, node: &str, field: &str) -> Vec<Value> {
    calls(world, node).iter().map(|call| call[field].clone()).collect()
}

/// The last message of each request that the provider has got.
fn asked(provider: &Mock) -> Vec<String> {
    provider.seen().iter().map(provider::last_message).collect()
}

#[track_caller]
fn latest(world: &World) -> String {
    world.binex("status latest --json").json()["run_id"].as_str().unwrap().to_owned()
}
