//! Whole jobs in one file: inputs, requests, failure paths, waits and triggers.

mod examples;
mod failures;
mod inputs;
mod requests;
mod steering;
mod triggers;
mod waits;

use crate::harness::{World, eventually};

/// The status of each of these nodes in the latest run.
#[track_caller]
fn statuses<const N: usize>(world: &World, nodes: [&str; N]) -> [String; N] {
    nodes.map(|node| world.node(node)["status"].as_str().unwrap().to_owned())
}

/// Until the latest run says that it waits for this.
#[track_caller]
fn await_reason(world: &World, text: &str) {
    eventually(text, || world.json("status latest")["reason"].as_str().is_some_and(|reason| reason.contains(text)));
}
