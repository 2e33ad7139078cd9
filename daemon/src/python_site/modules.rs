//! The project's own code that a module depends on: the module, the packages around it, and all that they import, in
//! turn. No code is run to find it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::imports::{Import, imports_of};
use super::sources::Sources;
use crate::model::{sha256_hex, short_hash};

const PACKAGE_FILE: &str = "__init__.py";

pub(super) struct Code {
    /// There is none if the module is not the project's own.
    pub(super) hash: Option<String>,
    /// Every path that was read or looked for.
    pub(super) sources: Sources,
}

struct Search<'a> {
    roots: &'a [PathBuf],
    /// Each module that has been found, by its dotted name, in the order found.
    found: Vec<(Vec<String>, PathBuf)>,
    looked_at: HashSet<PathBuf>,
}

/// `roots` are the folders of the project from which Python imports.
pub(super) fn code_of(module: &str, roots: &[PathBuf]) -> Code {
    let (started, name) = (SystemTime::now(), Vec::from_iter(module.split('.').map(String::from)));
    let mut search = Search { roots, found: Vec::new(), looked_at: HashSet::new() };
    if search.add_module(&name, roots) {
        search.add_with_packages(&name, roots);
    }
    let (mut hashes, mut next) = (Vec::new(), 0);
    while let Some((name, file)) = search.found.get(next).cloned() {
        let bytes = std::fs::read(&file).unwrap_or_default();
        let imports = imports_of(&String::from_utf8_lossy(&bytes));
        for import in &imports.modules {
            search.follow(import, &name, &file, imports.changes_path);
        }
        // An empty `__init__.py` changes nothing, so a module's hash does not depend on having one.
        if next == 0 || imports.has_code || !file.ends_with(PACKAGE_FILE) {
            let hash = str::from_utf8(&bytes).map_or_else(|_| sha256_hex(&bytes), short_hash);
            hashes.push((name.join("."), hash));
        }
        next += 1;
    }
    let hash = match &hashes[..] {
        [] => None,
        [(_, alone)] => Some(alone.clone()),
        _ => Some(short_hash(&hashes.iter().map(|(name, hash)| format!("{name} {hash}\n")).collect::<String>())),
    };
    let mut sources = Sources::default();
    sources.add(Vec::from_iter(search.looked_at), started);
    Code { hash, sources }
}

impl Search<'_> {
    fn follow(&mut self, import: &Import, importer: &[String], file: &Path, changes_path: bool) {
        if import.level > 0 {
            let package = if file.ends_with(PACKAGE_FILE) { importer } else { &importer[..importer.len() - 1] };
            if let Some(kept) = (package.len() + 1).checked_sub(import.level) {
                self.add_with_packages(&[&package[..kept], &import.parts].concat(), self.roots);
            }
            return;
        }
        let mut roots = self.roots.to_vec();
        // What is added to `sys.path` is nearly always the file's own folder, or one above it.
        if changes_path {
            let folders = file.ancestors().skip(1);
            roots.extend(folders.filter(|it| self.roots.iter().any(|root| it.starts_with(root))).map(Path::to_owned));
        }
        self.add_with_packages(&import.parts, &roots);
    }

    /// Importing `a.b.c` runs `a` and `a.b` too.
    fn add_with_packages(&mut self, name: &[String], roots: &[PathBuf]) {
        for length in 1..=name.len() {
            match name[..length].split_last() {
                Some((last, package)) if last == "*" => self.add_members(package, roots),
                _ => _ = self.add_module(&name[..length], roots),
            }
        }
    }

    fn add_members(&mut self, package: &[String], roots: &[PathBuf]) {
        let mut members = BTreeMap::new();
        for root in roots {
            let folder = root.join(package.join("/"));
            for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
                let member = entry.file_name().to_string_lossy().trim_end_matches(".py").to_owned();
                members.insert(member.clone(), [package, &[member]].concat());
            }
            self.looked_at.insert(folder);
        }
        for name in members.values() {
            self.add_module(name, roots);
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
                        self.found.push((name.to_vec(), file));
                    }
                    return true;
                }
            }
        }
        false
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
