//! Holds the source to docs/architecture.md: no circles of imports, layers that point one way, and each "Must not".

mod imports;
mod must_not;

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

/// The daemon's folders and files in the order of the map's rows. One row may name several.
fn rows_of_the_map() -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let mut rows = Vec::new();
    for row in page.lines().filter(|line| line.starts_with("| `daemon/src/")) {
        let paths = row.split('|').nth(1).unwrap();
        let names = paths.split('`').skip(1).step_by(2);
        rows.push(names.map(|name| name.trim_start_matches("daemon/src/").to_owned()).collect());
    }
    rows
}

#[test]
fn every_module_is_on_the_map_and_uses_only_the_rows_below_its_own() {
    let rows = rows_of_the_map();
    let row_of = |file: &str| {
        let module = module_at(0, file);
        let row = rows.iter().position(|names| names.iter().any(|name| name == module));
        row.unwrap_or_else(|| panic!("docs/architecture.md has no row for {module}"))
    };
    let files = uses_in("daemon");
    for name in rows.iter().flatten() {
        assert!(root().join("daemon/src").join(name).exists(), "docs/architecture.md has a row for {name}");
    }
    let mut upward = Vec::new();
    for (from, uses) in &files {
        let own_row = row_of(from);
        upward.extend(uses.files.iter().filter(|to| row_of(to) < own_row).map(|to| format!("{from} uses {to}")));
    }
    assert!(upward.is_empty(), "{}", upward.join("\n"));
}

/// The checks above mean something only if the reader sees each way in which one file can use another.
#[test]
fn the_reader_follows_paths_through_re_exports_and_macros() {
    let folder = tempfile::tempdir().unwrap();
    let sources = [
        ("lib.rs", "mod a; mod b; mod c; #[cfg(test)] mod absent;"),
        ("a.rs", "use crate::b::{self as other, Thing}; fn f() { println!(\"{}\", crate::c::g()); other::h(); }"),
        ("b/mod.rs", "mod inner; pub use inner::Thing; pub fn h() {}"),
        ("b/inner.rs", "use std::fs; pub struct Thing; fn f() { fs::read(super::super::a::f()); }"),
        ("c.rs", "//! Says g.\npub fn g() {} #[cfg(test)] mod tests { use crate::a::f; }"),
    ];
    std::fs::create_dir(folder.path().join("b")).unwrap();
    for (file, text) in sources {
        std::fs::write(folder.path().join(file), text).unwrap();
    }
    let files = imports::read(folder.path());
    let found: Vec<_> = imports_of(&files).collect();
    assert_eq!(found, [("a.rs", "b/inner.rs"), ("a.rs", "b/mod.rs"), ("a.rs", "c.rs"), ("b/inner.rs", "a.rs")]);
    assert_eq!(circles(imports_of(&files)).len(), 1);
    assert!(files["b/inner.rs"].paths.contains("std::fs::read"));
    assert!(files["c.rs"].has_module_comment && !files["a.rs"].has_module_comment);
}

/// Clippy forbids `for_each` and `bool::then`, and has no lint for this way of writing an `if`.
#[test]
fn no_filter_ignores_what_it_filters() {
    let mut found = Vec::new();
    for folder in CRATES {
        for file in uses_in(folder).keys() {
            let text = std::fs::read_to_string(root().join(folder).join("src").join(file)).unwrap();
            if text.contains(".filter(|_|") {
                found.push(format!("{folder}/src/{file}"));
            }
        }
    }
    assert!(found.is_empty(), "write an `if` in place of `.filter(|_| …)` in:\n{}", found.join("\n"));
}
