//! Runs git, as a store of objects and references. Every call blocks.
//!
//! A workspace's files are not added or checked out with git's own commands, since those would convert some files and
//! skip others. `folder.rs` does that, and hands git only the bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Output, Stdio};

use walkdir::WalkDir;

use crate::project::environment::{Environment, Variables};

/// The files are a model's or a handler's, so nothing in them may make git run a program. Nor may git refuse or alter a
/// name for the sake of another kind of file system.
const SETTINGS: [&str; 12] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed,reference",
    "core.autocrlf=false",
    "core.ignoreCase=false",
    "core.precomposeUnicode=false",
    "core.protectHFS=false",
    "core.protectNTFS=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "user.name=Binex",
    "user.email=binex@localhost",
];
/// The text of `.git/info/attributes`. That file outranks every `.gitattributes`, so a handler's own git also takes the
/// files as they are.
const NO_CONVERSIONS: &str = "* -text -eol -filter -ident -working-tree-encoding\n";
/// The parts of `.git` that hold history. The rest, such as logs, hooks and the index, belongs to one folder.
const HISTORY: [&str; 7] = ["HEAD", "config", "objects", "packed-refs", "refs", "reftable", "shallow"];

/// The repository in one folder.
#[derive(Clone)]
pub(super) struct Git {
    pub(super) root: PathBuf,
    variables: Variables,
}

/// The header of an object that is being read.
pub(super) struct Object<'a> {
    pub(super) id: &'a str,
    pub(super) kind: &'a str,
}

impl Git {
    pub(super) fn new(root: &Path, env: &Environment) -> Self {
        Self { root: root.to_owned(), variables: variables_for_git(env) }
    }

    /// The repository in another folder, with the same variables.
    pub(super) fn at(&self, root: &Path) -> Self {
        Self { root: root.to_owned(), variables: self.variables.clone() }
    }

    /// Runs a command, and returns what it printed, trimmed.
    pub(super) fn run(&self, arguments: &[&str]) -> io::Result<String> {
        Ok(text_of(&self.run_for_bytes(arguments)?))
    }

    pub(super) fn run_for_bytes(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        stdout_of(arguments[0], self.command(arguments).output())
    }

    pub(super) fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> io::Result<String> {
        let outcome = self.command(arguments).stdin(self.input_file(input)?).output();
        Ok(text_of(&stdout_of(arguments[0], outcome)?))
    }

    /// The id of the object that a name stands for, if there is one.
    pub(super) fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        let outcome = self.command(&["rev-parse", "--verify", "--quiet", name]).output();
        let is_unknown = outcome.as_ref().is_ok_and(|output| output.status.code() == Some(1));
        if is_unknown {
            return Ok(None);
        }
        Ok(Some(text_of(&stdout_of("rev-parse", outcome)?)))
    }

    /// Stores a blob, and returns its id.
    pub(super) fn store_bytes(&self, bytes: &[u8]) -> io::Result<String> {
        self.run_with_input(&["hash-object", "-w", "--no-filters", "--stdin"], bytes)
    }

    /// The ids that the files would have as blobs.
    pub(super) fn identify_files(&self, files: &[PathBuf]) -> io::Result<Vec<String>> {
        self.hash_files(&["hash-object", "--no-filters", "--stdin-paths"], files)
    }

    /// Stores the files as blobs, and returns their ids.
    pub(super) fn store_files(&self, files: &[PathBuf]) -> io::Result<Vec<String>> {
        self.hash_files(&["hash-object", "-w", "--no-filters", "--stdin-paths"], files)
    }

    fn hash_files(&self, arguments: &[&str], files: &[PathBuf]) -> io::Result<Vec<String>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let mut lines = Vec::new();
        for file in files {
            write_quoted_line(&mut lines, file)?;
        }
        Ok(self.run_with_input(arguments, &lines)?.lines().map(String::from).collect())
    }

    /// Stores a tree of the files that are listed in the form of `update-index -z --index-info`.
    pub(super) fn store_tree(&self, listing: &[u8]) -> io::Result<String> {
        let scratch = self.scratch_folder()?;
        let index = scratch.path().join("index");
        let mut update_index = self.command(&["update-index", "-z", "--index-info"]);
        update_index.env("GIT_INDEX_FILE", &index).stdin(self.input_file(listing)?);
        let updated = update_index.output().map_err(cannot_run)?;
        // `update-index` succeeds even if it has skipped a name.
        let complaints = text_of(&updated.stderr);
        if complaints.contains("Ignoring path") {
            return Err(io::Error::other(format!("git cannot store a file: {complaints}")));
        }
        stdout_of("update-index", Ok(updated))?;
        let written = self.command(&["write-tree"]).env("GIT_INDEX_FILE", &index).output();
        Ok(text_of(&stdout_of("write-tree", written)?))
    }

    pub(super) fn read_blob(&self, id: &str) -> io::Result<Vec<u8>> {
        self.run_for_bytes(&["cat-file", "blob", id])
    }

    /// Streams the blobs with these ids, in order.
    pub(super) fn read_blobs(
        &self,
        ids: &[&str],
        visit: impl FnMut(Object, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let lines = self.input_file((ids.join("\n") + "\n").as_bytes())?;
        read_objects(self.command(&["cat-file", "--batch", "--buffer"]).stdin(lines), visit)
    }

    /// Streams every object in the repository, in any order.
    pub(super) fn read_all_objects(
        &self,
        visit: impl FnMut(Object, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        read_objects(&mut self.command(&["cat-file", "--batch", "--batch-all-objects", "--unordered"]), visit)
    }

    /// Replaces this repository with the history of another. Objects never change, so they are shared where possible.
    pub(super) fn copy_history_from(&self, other: &Path) -> io::Result<()> {
        let from = other.join(".git");
        let to = self.git_folder();
        if to.exists() {
            std::fs::remove_dir_all(&to)?;
        }
        std::fs::create_dir(&to)?;
        for part in HISTORY {
            if from.join(part).exists() {
                copy_part_of_history(part, &from, &to)?;
            }
        }
        self.remove_locks();
        self.turn_conversions_off()
    }

    pub(super) fn turn_conversions_off(&self) -> io::Result<()> {
        std::fs::create_dir_all(self.git_folder().join("info"))?;
        std::fs::write(self.git_folder().join("info/attributes"), NO_CONVERSIONS)
    }

    /// Removes the lock files that a git which was killed leaves behind.
    pub(super) fn remove_locks(&self) {
        let walk = WalkDir::new(self.git_folder()).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != "objects").flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "lock") {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Points `HEAD` and the index at the commit that the folder holds, for a person or a handler who runs git here.
    pub(super) fn reset_head_and_index(&self, commit: &str) -> io::Result<()> {
        if self.resolve("HEAD")?.as_deref() != Some(commit) {
            self.run(&["update-ref", "HEAD", commit])?;
        }
        self.run(&["read-tree", "--reset", commit])?;
        self.run(&["update-index", "-q", "--refresh"])?;
        Ok(())
    }

    /// A temporary folder inside `.git`, where no scan sees it.
    pub(super) fn scratch_folder(&self) -> io::Result<tempfile::TempDir> {
        tempfile::tempdir_in(self.git_folder())
    }

    /// A file to give git as its input. Unlike a pipe, a file cannot fill up and block the writer.
    fn input_file(&self, input: &[u8]) -> io::Result<File> {
        let mut file = tempfile::tempfile_in(self.git_folder())?;
        file.write_all(input)?;
        file.rewind()?;
        Ok(file)
    }

    fn git_folder(&self) -> PathBuf {
        self.root.join(".git")
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(&self.variables).env("LC_ALL", "C");
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_DIR", ".git").env("GIT_NO_REPLACE_OBJECTS", "1");
        command.args(setting_arguments()).args(arguments).current_dir(&self.root).stdin(Stdio::null());
        command
    }
}

/// The few of a run's variables that git gets.
pub(super) fn variables_for_git(env: &Environment) -> Variables {
    let mut variables = env.0.clone();
    variables.retain(|name, value| binex_proto::is_base_variable(name, value) || name == "SSH_AUTH_SOCK");
    variables.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    variables
}

/// `SETTINGS` as arguments for git.
pub(super) fn setting_arguments() -> impl Iterator<Item = &'static str> {
    SETTINGS.into_iter().flat_map(|setting| ["-c", setting])
}

/// What a git command printed, if it succeeded.
pub(super) fn stdout_of(subcommand: &str, outcome: io::Result<Output>) -> io::Result<Vec<u8>> {
    let output = outcome.map_err(cannot_run)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(io::Error::other(format!("git {subcommand} failed: {}", text_of(&output.stderr))))
}

/// Writes a path as a line of git's input. It is quoted as in C, so that it may hold any byte.
fn write_quoted_line(lines: &mut Vec<u8>, path: &Path) -> io::Result<()> {
    lines.push(b'"');
    for &byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_control() || matches!(byte, b'"' | b'\\') {
            write!(lines, "\\{byte:03o}")?;
        } else {
            lines.push(byte);
        }
    }
    lines.extend(b"\"\n");
    Ok(())
}

/// Copies one of `HISTORY` from one `.git` folder to another.
fn copy_part_of_history(part: &str, from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from.join(part)) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            std::fs::create_dir(target)?;
        } else if part == "objects" {
            link_or_copy(entry.path(), &target)?;
        } else {
            std::fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

fn link_or_copy(file: &Path, target: &Path) -> io::Result<()> {
    if std::fs::hard_link(file, target).is_err() {
        std::fs::copy(file, target)?;
    }
    Ok(())
}

/// Runs a `git cat-file --batch`, and gives each object that it prints to `visit`.
fn read_objects(cat_file: &mut Command, visit: impl FnMut(Object, &mut dyn Read) -> io::Result<()>) -> io::Result<()> {
    let mut child = cat_file.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(cannot_run)?;
    // The pipe is closed when reading ends, so git also ends if that is early, and can be waited for.
    let visited = match child.stdout.take() {
        Some(stdout) => visit_objects(stdout, visit),
        None => Err(io::ErrorKind::BrokenPipe.into()),
    };
    let status = child.wait()?;
    visited?;
    if !status.success() {
        return Err(io::Error::other(format!("git cat-file failed: {status}")));
    }
    Ok(())
}

/// Each object is printed as a line with its id, kind and size, and then its content and a line break.
fn visit_objects(
    stdout: ChildStdout,
    mut visit: impl FnMut(Object, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let mut output = BufReader::new(stdout);
    let mut header = String::new();
    while output.read_line(&mut header)? > 0 {
        let fields: Vec<_> = header.split_whitespace().collect();
        let [id, kind, size] = fields[..] else {
            return Err(io::Error::other(format!("git cannot read an object: {}", header.trim())));
        };
        let mut content = (&mut output).take(size.parse().map_err(io::Error::other)?);
        visit(Object { id, kind }, &mut content)?;
        // Pass over what the visitor has left unread, and the line break.
        io::copy(&mut content, &mut io::sink())?;
        output.read_exact(&mut [0])?;
        header.clear();
    }
    Ok(())
}

fn cannot_run(cause: io::Error) -> io::Error {
    io::Error::other(format!("cannot run git: {cause}; install it"))
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}
