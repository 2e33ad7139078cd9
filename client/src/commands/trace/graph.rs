//! `binex trace graph`: which node depends on which, as a list or as a Mermaid flowchart.

use std::collections::HashMap;

use binex_proto::{Graph, name_of};

use crate::print::{self, out, safe};

pub(super) fn print_list(graph: &Graph) {
    let mut dependencies = HashMap::<&String, Vec<&str>>::new();
    for edge in &graph.edges {
        dependencies.entry(&edge.to).or_default().push(&edge.from);
    }
    for node in &graph.nodes {
        let mark = print::node_style(node.status()).apply_to(print::node_mark(node.status()));
        match dependencies.get(&node.id) {
            Some(names) => out!("{mark} {}  ← {}", safe(&node.id), safe(&names.join(", "))),
            None => out!("{mark} {}", safe(&node.id)),
        }
    }
}

/// Nodes are numbered, so that their names go only into labels.
pub(super) fn print_mermaid(graph: &Graph) {
    let numbers: HashMap<_, _> = graph.nodes.iter().enumerate().map(|(number, node)| (&node.id, number)).collect();
    out!("flowchart TD");
    for node in &graph.nodes {
        out!("  n{}[\"{}\"]:::{}", numbers[&node.id], mermaid_label(&node.id), name_of(node.status()));
    }
    for edge in &graph.edges {
        out!("  n{} --> n{}", numbers[&edge.from], numbers[&edge.to]);
    }
    out!("  classDef completed stroke:#2a2");
    out!("  classDef failed,timed_out stroke:#d22");
    out!("  classDef skipped,blocked stroke-dasharray:4");
}

/// Writes every character that Mermaid could read as syntax as an entity.
fn mermaid_label(name: &str) -> String {
    let mut label = String::new();
    for character in name.chars() {
        if character.is_alphanumeric() || " _-.".contains(character) {
            label.push(character);
        } else {
            label += &format!("#{};", u32::from(character));
        }
    }
    label
}
