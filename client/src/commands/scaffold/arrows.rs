//! Parses a graph that is written with arrows, such as `plan -> search, read -> write`.
//!
//! Arrows separate layers, and commas separate the nodes of a layer. A node depends on the whole layer before it.

use binex_proto::{Error, Result};
use indexmap::{IndexMap, IndexSet};

const MAX_NAME_BYTES: usize = 100;
/// In a workflow, `${user.…}` and `${env.…}` do not refer to nodes.
const RESERVED_NAMES: &[&str] = &["user", "env"];

/// Each node, with the nodes that it depends on.
pub(super) type Graph = IndexMap<String, IndexSet<String>>;

/// Merges all the lines into one graph.
pub(super) fn parse(lines: &[&str]) -> Result<Graph> {
    let mut graph = Graph::new();
    for line in lines {
        add_line(&mut graph, line)?;
    }
    if graph.is_empty() {
        return Err(refusal("there are no nodes"));
    }
    if let Some(id) = first_node_after_cycle(&graph) {
        return Err(refusal(format!("the arrows before `{id}` go round in a cycle")));
    }
    Ok(graph)
}

fn add_line(graph: &mut Graph, line: &str) -> Result<()> {
    let mut previous_layer = Vec::new();
    for layer in line.replace('→', "->").split("->") {
        let names: Vec<_> = layer.split(',').map(|name| name.trim().to_owned()).collect();
        for name in &names {
            if !is_valid_name(name) {
                return Err(refusal(format!("`{name}` cannot be a node's name")));
            }
            graph.entry(name.clone()).or_default().extend(previous_layer.iter().cloned());
        }
        previous_layer = names;
    }
    Ok(())
}

fn is_valid_name(name: &str) -> bool {
    let has_valid_length = (1..=MAX_NAME_BYTES).contains(&name.len());
    let has_plain_characters = name.chars().all(|character| character.is_alphanumeric() || "_-".contains(character));
    has_valid_length && has_plain_characters && !RESERVED_NAMES.contains(&name)
}

/// The first node that could never start, because it is in a cycle or depends on one.
fn first_node_after_cycle(graph: &Graph) -> Option<&String> {
    let mut startable = IndexSet::new();
    loop {
        let count_before = startable.len();
        for (id, dependencies) in graph {
            if dependencies.iter().all(|dependency| startable.contains(&dependency)) {
                startable.insert(id);
            }
        }
        if startable.len() == count_before {
            return graph.keys().find(|id| !startable.contains(id));
        }
    }
}

fn refusal(problem: impl Into<String>) -> Error {
    Error::conflict(problem).with_hint("write it in quotes, as in \"plan -> search, read -> write\"")
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::parse;

    proptest::proptest! {
        #![proptest_config(match std::env::var_os("FUZZ") {
            Some(_) => Config { cases: u32::MAX, failure_persistence: None, ..Config::default() },
            None => Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() },
        })]
        #[test]
        fn fuzz_arrows(text in "([a-cé ,>-]|->|→){0,16}") {
            for (id, dependencies) in parse(&[&text]).unwrap_or_default() {
                proptest::prop_assert!(text.contains(&id) && !dependencies.contains(&id));
            }
        }
    }
}
