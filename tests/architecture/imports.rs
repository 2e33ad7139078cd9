//! Reads which files of a crate use which.
//!
//! A crate is parsed from its `lib.rs`, without its tests. Every path in a file, in a `use` or written out in place, is
//! then followed through re-exports to the file that defines what it names. Declaring a module or re-exporting a name
//! does not count as using it.

#![expect(clippy::wildcard_enum_match_arm, reason = "syn has many kinds of item, and few of them matter here")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// The segments of a path, such as `["store", "keys"]`. A crate's root has none.
type Segments = Vec<String>;

/// What one source file uses.
#[derive(Default)]
pub(crate) struct Uses {
    /// Files of the same crate, by their paths below `src/`.
    pub(crate) files: BTreeSet<String>,
    /// Every path that the file names, spelled from its crate on: `std::fs::read`, `crate::model::time::Timestamp::now`.
    pub(crate) paths: BTreeSet<String>,
    pub(crate) has_module_comment: bool,
}

struct Module {
    file: String,
    /// What each `use` brings in, by the name that it has here.
    aliases: BTreeMap<String, Segments>,
    /// The paths that the file uses, as written.
    written: Vec<Segments>,
    has_comment: bool,
}

struct Crate {
    source_folder: PathBuf,
    modules: BTreeMap<Segments, Module>,
}

/// Where a path leads.
enum Target {
    /// A module of this crate, and the rest of the path from there.
    Inside(Segments, Segments),
    Outside(Segments),
}

/// The uses of each file under a crate's `src/`.
pub(crate) fn read(source_folder: &Path) -> BTreeMap<String, Uses> {
    let mut parsed = Crate { source_folder: source_folder.to_owned(), modules: BTreeMap::new() };
    parsed.add_module(Vec::new(), "lib.rs".to_owned());
    let mut all = BTreeMap::new();
    for (location, module) in &parsed.modules {
        let mut uses = Uses { has_module_comment: module.has_comment, ..Uses::default() };
        for path in &module.written {
            match parsed.resolve(location, path) {
                Target::Inside(defining, rest) => {
                    // A `use` of a bare module says nothing yet. The paths that go through it do.
                    if defining != *location && !rest.is_empty() {
                        uses.files.insert(parsed.modules[&defining].file.clone());
                    }
                    uses.paths.insert(format!("crate::{}", [defining, rest].concat().join("::")));
                }
                Target::Outside(path) => {
                    uses.paths.insert(path.join("::"));
                }
            }
        }
        all.insert(module.file.clone(), uses);
    }
    all
}

impl Crate {
    fn add_module(&mut self, location: Segments, file: String) {
        let text = std::fs::read_to_string(self.source_folder.join(&file)).unwrap();
        let syntax = syn::parse_file(&text).unwrap_or_else(|cause| panic!("{file}: {cause}"));
        let has_comment = syntax.attrs.iter().any(|attribute| attribute.path().is_ident("doc"));
        let mut module = Module { file, aliases: BTreeMap::new(), written: Vec::new(), has_comment };
        for item in syntax.items {
            if is_for_tests(&item) {
                continue;
            }
            match item {
                Item::Mod(declared) if declared.content.is_none() => {
                    let child = [location.clone(), vec![declared.ident.to_string()]].concat();
                    let file = self.file_of(&child);
                    self.add_module(child, file);
                }
                Item::Use(declaration) => {
                    let mut names = Vec::new();
                    flatten(&declaration.tree, Vec::new(), &mut names);
                    for (name, path) in names {
                        if matches!(declaration.vis, Visibility::Inherited) {
                            module.written.push(path.clone());
                        }
                        module.aliases.insert(name, path);
                    }
                }
                other => collect_paths(other.to_token_stream(), &mut module.written),
            }
        }
        self.modules.insert(location, module);
    }

    fn file_of(&self, location: &[String]) -> String {
        let single = format!("{}.rs", location.join("/"));
        if self.source_folder.join(&single).exists() { single } else { format!("{}/mod.rs", location.join("/")) }
    }

    fn resolve(&self, from: &[String], path: &[String]) -> Target {
        let mut location = from.to_vec();
        for (position, segment) in path.iter().enumerate() {
            let child = [location.clone(), vec![segment.clone()]].concat();
            match segment.as_str() {
                "crate" => location.clear(),
                "super" => location.truncate(location.len().saturating_sub(1)),
                "self" => {}
                _ if self.modules.contains_key(&child) => location = child,
                _ => {
                    return match self.modules[&location].aliases.get(segment) {
                        // `use serde_json::{self}` and its like name themselves.
                        Some(aliased) if aliased[0] != *segment => {
                            self.resolve(&location, &[aliased, &path[position + 1..]].concat())
                        }
                        Some(aliased) => Target::Outside([aliased, &path[position + 1..]].concat()),
                        None if position == 0 => Target::Outside(path.to_vec()),
                        None => Target::Inside(location, path[position..].to_vec()),
                    };
                }
            }
        }
        Target::Inside(location, Vec::new())
    }
}

fn is_for_tests(item: &Item) -> bool {
    let attributes = match item {
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        _ => return false,
    };
    attributes.iter().any(|attribute| attribute.meta.to_token_stream().to_string() == "cfg (test)")
}

/// Lists the names that a `use` brings in, each with its path.
fn flatten(tree: &UseTree, mut prefix: Segments, names: &mut Vec<(String, Segments)>) {
    match tree {
        UseTree::Path(step) => {
            prefix.push(step.ident.to_string());
            flatten(&step.tree, prefix, names);
        }
        UseTree::Name(leaf) => {
            if leaf.ident != "self" {
                prefix.push(leaf.ident.to_string());
            }
            names.push((prefix[prefix.len() - 1].clone(), prefix));
        }
        UseTree::Rename(leaf) => {
            prefix.push(leaf.ident.to_string());
            names.push((leaf.rename.to_string(), prefix));
        }
        UseTree::Glob(_) => {
            prefix.push("*".to_owned());
            names.push(("*".to_owned(), prefix));
        }
        UseTree::Group(group) => {
            for branch in &group.items {
                flatten(branch, prefix.clone(), names);
            }
        }
    }
}

/// Finds every `a::b::c`. It works on tokens, so that it also sees into macros.
fn collect_paths(tokens: TokenStream, paths: &mut Vec<Segments>) {
    let mut current = Segments::new();
    let mut colons = 0;
    for token in tokens {
        if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
            colons += 1;
            continue;
        }
        let continues_path = colons == 2 && matches!(token, TokenTree::Ident(_));
        if !continues_path {
            keep_if_path(std::mem::take(&mut current), paths);
        }
        colons = 0;
        match token {
            TokenTree::Ident(name) => current.push(name.to_string()),
            TokenTree::Group(group) => collect_paths(group.stream(), paths),
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
    keep_if_path(current, paths);
}

fn keep_if_path(segments: Segments, paths: &mut Vec<Segments>) {
    if segments.len() > 1 {
        paths.push(segments);
    }
}
