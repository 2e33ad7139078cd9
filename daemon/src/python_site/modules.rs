//! The project's own code that a module depends on: the module, the packages around it, and all that they import, in
//! turn. No code is run to find it.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use super::imports::{Import, Imports, imports_of};
use super::sources::Sources;
use crate::model::{sha256_hex, short_hash};

const PACKAGE_FILE: &str = "__init__.py";

pub(super) struct Code {
    /// `None` if the module is not the project's own.
    pub(super) hash: Option<String>,
    /// Every path that was read or looked for.
    pub(super) sources: Sources,
}

/// A breadth-first search along imports.
struct Search<'a> {
    roots: &'a [PathBuf],
    /// The modules in the order in which they were found. This is the search's queue too.
    found: Vec<Module>,
    looked_at: HashSet<PathBuf>,
}

#[derive(Clone)]
struct Module {
    /// The parts of the dotted name.
    name: Vec<String>,
    file: PathBuf,
}

struct ModuleHash {
    dotted_name: String,
    hash: String,
}

/// `roots` are the folders of the project from which Python imports.
pub(super) fn code_of(module: &str, roots: &[PathBuf]) -> Code {
    let started = SystemTime::now();
    let name: Vec<_> = module.split('.').map(String::from).collect();
    let mut search = Search { roots, found: Vec::new(), looked_at: HashSet::new() };
    let is_projects_own = search.add_module(&name, roots);
    if is_projects_own {
        search.add_with_packages(&name, roots);
    }
    let hash = combined_hash(&search.read_modules());
    let mut sources = Sources::default();
    sources.add(search.looked_at.into_iter().collect(), started);
    Code { hash, sources }
}

impl Search<'_> {
    /// Reads and hashes each module that has been found, and in turn all that it imports.
    fn read_modules(&mut self) -> Vec<ModuleHash> {
        let mut hashes = Vec::new();
        let mut next = 0;
        while let Some(module) = self.found.get(next).cloned() {
            let bytes = std::fs::read(&module.file).unwrap_or_default();
            let imports = imports_of(&String::from_utf8_lossy(&bytes));
            self.follow_imports(&module, &imports);
            // An empty `__init__.py` changes nothing, so a module's hash does not depend on having one.
            let is_empty_package = module.is_package() && !imports.has_code;
            let is_module_asked_for = next == 0;
            if is_module_asked_for || !is_empty_package {
                hashes.push(ModuleHash { dotted_name: module.name.join("."), hash: hash_of_source(&bytes) });
            }
            next += 1;
        }
        hashes
    }

    fn follow_imports(&mut self, importer: &Module, imports: &Imports) {
        let mut roots = self.roots.to_vec();
        if imports.changes_path {
            // What is added to `sys.path` is nearly always the file's own folder, or one above it.
            for folder in importer.file.ancestors().skip(1) {
                if self.roots.iter().any(|root| folder.starts_with(root)) {
                    roots.push(folder.to_owned());
                }
            }
        }
        for import in &imports.modules {
            if import.level == 0 {
                self.add_with_packages(&import.parts, &roots);
            } else if let Some(name) = importer.resolve_relative(import) {
                self.add_with_packages(&name, self.roots);
            }
        }
    }

    /// Importing `a.b.c` runs `a` and `a.b` too.
    fn add_with_packages(&mut self, name: &[String], roots: &[PathBuf]) {
        for (position, part) in name.iter().enumerate() {
            if part == "*" {
                self.add_members(&name[..position], roots);
            } else {
                self.add_module(&name[..=position], roots);
            }
        }
    }

    /// Adds every module of a package, in the order of their names.
    fn add_members(&mut self, package: &[String], roots: &[PathBuf]) {
        let mut members = BTreeSet::new();
        for root in roots {
            let folder = root.join(package.join("/"));
            if let Ok(entries) = std::fs::read_dir(&folder) {
                for entry in entries.flatten() {
                    members.insert(entry.file_name().to_string_lossy().trim_end_matches(".py").to_owned());
                }
            }
            self.looked_at.insert(folder);
        }
        for member in members {
            self.add_module(&[package, &[member]].concat(), roots);
        }
    }

    /// Returns whether the project has such a module. As in Python, a package hides a file of the same name.
    fn add_module(&mut self, name: &[String], roots: &[PathBuf]) -> bool {
        let path = name.join("/");
        for root in roots {
            for file in [root.join(&path).join(PACKAGE_FILE), root.join(format!("{path}.py"))] {
                let is_new = self.looked_at.insert(file.clone());
                if file.is_file() {
                    if is_new {
                        self.found.push(Module { name: name.to_vec(), file });
                    }
                    return true;
                }
            }
        }
        false
    }
}

impl Module {
    fn is_package(&self) -> bool {
        self.file.ends_with(PACKAGE_FILE)
    }

    /// The full name of what this module imports by a relative name. `None` if there are too many dots.
    fn resolve_relative(&self, import: &Import) -> Option<Vec<String>> {
        let package = if self.is_package() { &self.name[..] } else { &self.name[..self.name.len() - 1] };
        // The first dot stands for the package itself, and each further one for a step up.
        let kept = package.len().checked_sub(import.level - 1)?;
        Some([&package[..kept], &import.parts].concat())
    }
}

fn hash_of_source(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => short_hash(text),
        Err(_) => sha256_hex(bytes),
    }
}

fn combined_hash(modules: &[ModuleHash]) -> Option<String> {
    match modules {
        [] => None,
        [only] => Some(only.hash.clone()),
        several => {
            let list: String = several.iter().map(|it| format!("{} {}\n", it.dotted_name, it.hash)).collect();
            Some(short_hash(&list))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in files {
            std::fs::create_dir_all(folder.path().join(path).with_file_name("")).unwrap();
            std::fs::write(folder.path().join(path), text).unwrap();
        }
        folder
    }

    #[test]
    fn all_that_a_module_imports_counts_and_nothing_else() {
        let used = [
            ("app/steps/main.py", "import os, top\nfrom . import sibling\ndef run():\n    from ..lazy import thing"),
            ("app/__init__.py", "from .exported import f"),
            ("app/exported.py", "import app.steps.main"),
            ("app/lazy.py", "from spaces.inner import x"),
            ("app/steps/sibling.py", "import importlib\nimportlib.import_module(f'extra.{NAME}')"),
            ("extra/one.py", ""),
            ("src/spaces/inner.py", "x = 1"),
            ("top.py", ""),
        ];
        let folder = project(&[&used[..], &[("app/unused.py", ""), ("app/steps/os.py", "")]].concat());
        let roots = [folder.path().to_owned(), folder.path().join("src")];
        let mut code = code_of("app.steps.main", &roots);
        let files: HashSet<_> = code.sources.paths().into_iter().filter(|path| path.is_file()).collect();
        assert_eq!(files, used.map(|(path, _)| folder.path().join(path)).into());
        for (path, text) in used {
            std::fs::write(folder.path().join(path), format!("{text}\nedited = 1")).unwrap();
            assert!(!code.sources.are_current(), "{path}");
            let edited = code_of("app.steps.main", &roots);
            assert_ne!(edited.hash, code.hash, "{path}");
            code = edited;
        }
    }

    #[test]
    fn a_module_that_imports_nothing_of_the_project_has_the_hash_of_its_text() {
        let folder = project(&[("app/__init__.py", "'''An app.'''\n"), ("app/main.py", "import json\n")]);
        let roots = [folder.path().to_owned()];
        assert_eq!(code_of("app.main", &roots).hash, Some(short_hash("import json\n")));
        assert_eq!(code_of("json", &roots).hash, None);
    }
}
