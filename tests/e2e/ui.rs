//! The scripts in tests/browser, each in headless Chromium.

use crate::harness::{REPOSITORY, Runnable, World, free_port, node_modules};

fn browse(script: &str) {
    let world = World::new();
    let mut node = world.program("node");
    node.args([&format!("{REPOSITORY}/tests/browser/{script}.cjs"), env!("CARGO_BIN_EXE_binex")]);
    // A page can find a restarted daemon only at the same port.
    node.env("NODE_PATH", node_modules()).env("BINEX_HTTP_PORT", free_port().to_string()).outcome().exits(0);
}

#[test]
fn a_run_is_started_watched_approved_replayed_and_compared() {
    browse("journey");
}

#[test]
fn every_page_works_on_a_phone() {
    browse("pages");
}

#[test]
fn text_stays_text_and_other_origins_get_nothing() {
    browse("safety");
}

#[test]
fn one_gesture_does_one_thing() {
    browse("gestures");
}

#[test]
fn a_form_sends_what_it_shows() {
    browse("forms");
}

#[test]
fn an_offline_evaluation_is_not_blessed_and_an_unknown_price_is_not_zero() {
    browse("evals");
}
