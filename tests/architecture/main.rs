//! Holds the source to docs/architecture.md: no circles of imports, layers that point one way, and each "Must not".

mod imports;

use std::collections::BTreeMap;
use std::path::Path;

use petgraph::graphmap::DiGraphMap;

use self::imports::Uses;

const CRATES: [&str; 4] = ["daemon", "client", "mcp-bridge", "proto"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn uses_in(folder: &str) -> BTreeMap<String, Uses> {
    imports::read(&root().join(folder).join("src"))
}

/// Each group of names that all lead to each other, as the imports among them.
fn circles<'a>(imports: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let graph: DiGraphMap<&str, ()> = imports.filter(|(from, to)| from != to).collect();
    let mut found = Vec::new();
    for group in petgraph::algo::tarjan_scc(&graph) {
        if group.len() > 1 {
            let mut lines = String::new();
            for &from in &group {
                let targets: Vec<_> = graph.neighbors(from).filter(|to| group.contains(to)).collect();
                lines += &format!("  {from} uses {}\n", targets.join(", "));
            }
            found.push(lines);
        }
    }
    found
}

fn imports_of(files: &BTreeMap<String, Uses>) -> impl Iterator<Item = (&str, &str)> {
    files.iter().flat_map(|(from, uses)| uses.files.iter().map(move |to| (from.as_str(), to.as_str())))
}

/// The folder or file, `depth` levels below `src/`, that holds a file.
fn module_at(depth: usize, file: &str) -> &str {
    match file.match_indices('/').nth(depth) {
        Some((end, _)) => &file[..=end],
        None => file,
    }
}

#[test]
fn no_files_or_modules_import_in_a_circle() {
    let mut found = Vec::new();
    for folder in CRATES {
        let files = uses_in(folder);
        // No source file lies deeper than this, so the last round compares single files.
        for depth in 0..4 {
            let imports = imports_of(&files).map(|(from, to)| (module_at(depth, from), module_at(depth, to)));
            for circle in circles(imports) {
                let report = format!("in {folder}:\n{circle}");
                if !found.contains(&report) {
                    found.push(report);
                }
            }
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn every_file_opens_with_a_comment() {
    let mut bare = Vec::new();
    for folder in CRATES {
        for (file, uses) in uses_in(folder) {
            if !uses.has_module_comment {
                bare.push(format!("{folder}/src/{file}"));
            }
        }
    }
    assert!(bare.is_empty(), "these lack a `//!` comment that says what they do:\n{}", bare.join("\n"));
}
