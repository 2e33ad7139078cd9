//! The "Must not" column of docs/architecture.md, as the paths that a module's code must not name.
//!
//! The compiler keeps the rest: only the engine can record an event, and only `secrets/` can make hidden or sealed text.

use super::{root, uses_in};

/// Fails if a file of the daemon that `is_meant` names a path that starts with one of `forbidden`, or ends with one that
/// is written with a leading `::`.
#[track_caller]
fn forbid(is_meant: impl Fn(&str) -> bool, forbidden: &[&str]) {
    let mut found = Vec::new();
    let mut meant = 0;
    for (file, uses) in uses_in("daemon").into_iter().filter(|(file, _)| is_meant(file)) {
        meant += 1;
        for path in &uses.paths {
            if forbidden.iter().any(|pattern| matches(path, pattern)) {
                found.push(format!("{file} names {path}"));
            }
        }
    }
    assert!(meant > 0, "the rule is for no file");
    assert!(found.is_empty(), "{}", found.join("\n"));
}

fn matches(path: &str, pattern: &str) -> bool {
    let with_end = format!("{path}::");
    if pattern.starts_with("::") {
        with_end.contains(&format!("{pattern}::"))
    } else {
        with_end.starts_with(&format!("{pattern}::"))
    }
}

fn under(folder: &'static str) -> impl Fn(&str) -> bool {
    move |file| file.starts_with(folder)
}

/// The names of the workspace's own crates that a crate depends on.
fn own_dependencies(folder: &str) -> Vec<String> {
    let manifest = std::fs::read_to_string(root().join(folder).join("Cargo.toml")).unwrap();
    let names = manifest.lines().filter_map(|line| line.split(['.', ' ']).next());
    names.filter(|name| name.starts_with("binex-")).map(String::from).collect()
}

#[test]
fn clients_know_only_the_api() {
    assert_eq!(own_dependencies("client"), ["binex-mcp-bridge", "binex-proto"]);
    assert_eq!(own_dependencies("mcp-bridge"), ["binex-proto"]);
    assert_eq!(own_dependencies("proto"), [""; 0]);
}

#[test]
fn the_api_holds_no_rule() {
    let with_rules = ["runtime", "engine", "adapters", "providers", "store", "workflow", "analysis", "project"];
    let forbidden = with_rules.map(|module| format!("crate::{module}"));
    forbid(under("api/"), &forbidden.each_ref().map(String::as_str));
}

#[test]
fn the_service_knows_no_protocol_and_writes_no_run() {
    let protocols = ["axum", "tonic", "reqwest", "maud", "opentelemetry_proto", "crate::gateway::wire::a2a"];
    forbid(under("service/"), &protocols);
    forbid(under("service/"), &["::Commit", "crate::engine"]);
}

#[test]
fn the_runtime_does_not_decide_what_runs_next() {
    forbid(under("runtime/"), &["::Condition", "::BackEdge", "::OnLimit", "::RetryPolicy"]);
}

#[test]
fn the_engine_does_no_io_and_reads_no_clock() {
    let io = ["tokio", "tracing", "std::fs", "std::io", "std::net", "std::env", "std::process", "std::thread"];
    forbid(under("engine/"), &io);
    forbid(under("engine/"), &["crate::store", "crate::http", "crate::project", "crate::adapters", "crate::blocking"]);
    forbid(under("engine/"), &["::now", "::Instant", "::SystemTime", "jiff", "::random", "fastrand", "uuid"]);
}

#[test]
fn readers_start_no_run_and_call_no_agent() {
    for folder in ["otel/", "analysis/", "python_binex/"] {
        forbid(under(folder), &["crate::runtime", "crate::engine", "crate::adapters"]);
    }
}

#[test]
fn adapters_see_neither_the_store_nor_the_workflow() {
    forbid(
        under("adapters/"),
        &["crate::store", "crate::engine", "::Workflow", "crate::workflow::spec::Node", "::RunState"],
    );
}

#[test]
fn providers_and_the_gateway_know_of_no_run() {
    for folder in ["providers/", "gateway/"] {
        forbid(under(folder), &["crate::store", "::Workflow", "::RunId", "::RunInfo", "::RunState", "::Note"]);
    }
    forbid(under("providers/"), &["crate::workflow"]);
}

#[test]
fn the_wires_know_no_address_key_or_run() {
    forbid(under("wires/"), &["reqwest", "crate::model", "crate::secrets", "crate::project", "crate::config"]);
}

#[test]
fn only_the_store_names_sled() {
    forbid(|file| !file.starts_with("store/"), &["sled"]);
}

#[test]
fn the_stored_format_has_no_type_of_the_api() {
    forbid(under("model/"), &["binex_proto"]);
    forbid(under("store/"), &["binex_proto"]);
}

#[test]
#[should_panic(expected = "names tokio::")]
fn a_rule_that_is_broken_is_seen_to_be() {
    forbid(under("runtime/"), &["tokio"]);
}
