//! Runs git, as a store of objects and references. It never reads a workspace's files for us or writes them, since it
//! would convert some and skip others. Every call blocks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use walkdir::WalkDir;

use crate::project::{Environment, Variables};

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
/// It outranks every `.gitattributes`, so that a handler's own git also takes the files as they are.
const NO_CONVERSIONS: &str = "* -text -eol -filter -ident -working-tree-encoding\n";
/// The parts of `.git` that hold history. Its logs, hooks and index belong to one folder.
const HISTORY: [&str; 7] = ["HEAD", "config", "objects", "packed-refs", "refs", "reftable", "shallow"];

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

pub(super) fn variables_for_git(env: &Environment) -> Variables {
    let mut variables = env.0.clone();
    variables.retain(|name, value| binex_proto::is_base_variable(name, value) || name == "SSH_AUTH_SOCK");
    variables.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    variables
}

pub(super) fn settings() -> impl Iterator<Item = &'static str> {
    SETTINGS.into_iter().flat_map(|setting| ["-c", setting])
}

/// What a git command printed, if it succeeded.
pub(super) fn printed_by(subcommand: &str, ended: io::Result<Output>) -> io::Result<Vec<u8>> {
    let output = ended.map_err(cannot_run)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(io::Error::other(format!("git {subcommand} failed: {}", text_of(&output.stderr))))
}

impl Git {
    pub(super) fn new(root: &Path, env: &Environment) -> Self {
        Self { root: root.to_owned(), variables: variables_for_git(env) }
    }

    pub(super) fn at(&self, root: &Path) -> Self {
        Self { root: root.to_owned(), variables: self.variables.clone() }
    }

    pub(super) fn run(&self, arguments: &[&str]) -> io::Result<String> {
        Ok(text_of(&self.bytes(arguments)?))
    }

    pub(super) fn bytes(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        printed_by(arguments[0], self.command(arguments).output())
    }

    pub(super) fn feed(&self, arguments: &[&str], input: &[u8]) -> io::Result<String> {
        Ok(text_of(&printed_by(arguments[0], self.command(arguments).stdin(self.file_of(input)?).output())?))
    }

    /// The object that a name stands for, if there is one.
    pub(super) fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        match self.command(&["rev-parse", "--verify", "--quiet", name]).output() {
            Ok(output) if output.status.code() == Some(1) => Ok(None),
            ended => Ok(Some(text_of(&printed_by("rev-parse", ended)?))),
        }
    }

    pub(super) fn store_bytes(&self, bytes: &[u8]) -> io::Result<String> {
        self.feed(&["hash-object", "-w", "--no-filters", "--stdin"], bytes)
    }

    /// The ids that the files would have as blobs.
    pub(super) fn identify_files(&self, files: &[PathBuf]) -> io::Result<Vec<String>> {
        self.hash_files(&["hash-object", "--no-filters", "--stdin-paths"], files)
    }

    pub(super) fn store_files(&self, files: &[PathBuf]) -> io::Result<Vec<String>> {
        self.hash_files(&["hash-object", "-w", "--no-filters", "--stdin-paths"], files)
    }

    fn hash_files(&self, arguments: &[&str], files: &[PathBuf]) -> io::Result<Vec<String>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        // Quoted as in C, a name may hold any byte.
        let mut lines = Vec::new();
        for file in files {
            lines.push(b'"');
            for &byte in file.as_os_str().as_bytes() {
                if byte.is_ascii_control() || matches!(byte, b'"' | b'\\') {
                    write!(lines, "\\{byte:03o}")?;
                } else {
                    lines.push(byte);
                }
            }
            lines.extend(b"\"\n");
        }
        Ok(self.feed(arguments, &lines)?.lines().map(String::from).collect())
    }

    /// Stores a tree of the files that are listed in the form of `update-index -z --index-info`.
    pub(super) fn store_tree(&self, listing: &[u8]) -> io::Result<String> {
        let scratch = self.scratch_folder()?;
        let index = scratch.path().join("index");
        let mut update = self.command(&["update-index", "-z", "--index-info"]);
        let updated =
            update.env("GIT_INDEX_FILE", &index).stdin(self.file_of(listing)?).output().map_err(cannot_run)?;
        // It succeeds even if it has skipped a name.
        if text_of(&updated.stderr).contains("Ignoring path") {
            return Err(io::Error::other(format!("git cannot store a file: {}", text_of(&updated.stderr))));
        }
        printed_by("update-index", Ok(updated))?;
        Ok(text_of(&printed_by("write-tree", self.command(&["write-tree"]).env("GIT_INDEX_FILE", &index).output())?))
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
        let lines = self.file_of((ids.join("\n") + "\n").as_bytes())?;
        read_objects(self.command(&["cat-file", "--batch", "--buffer"]).stdin(lines), visit)
    }

    pub(super) fn read_all_objects(
        &self,
        visit: impl FnMut(Object, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        read_objects(&mut self.command(&["cat-file", "--batch", "--batch-all-objects", "--unordered"]), visit)
    }

    /// Replaces this repository with the history of another. Objects never change, so they are shared where possible.
    pub(super) fn copy_history_from(&self, other: &Path) -> io::Result<()> {
        let (from, to) = (other.join(".git"), self.root.join(".git"));
        if to.exists() {
            std::fs::remove_dir_all(&to)?;
        }
        std::fs::create_dir(&to)?;
        for part in HISTORY.into_iter().filter(|part| from.join(part).exists()) {
            for entry in WalkDir::new(from.join(part)) {
                let entry = entry?;
                let target = to.join(entry.path().strip_prefix(&from).map_err(io::Error::other)?);
                if entry.file_type().is_dir() {
                    std::fs::create_dir(target)?;
                } else if part != "objects" || std::fs::hard_link(entry.path(), &target).is_err() {
                    std::fs::copy(entry.path(), target)?;
                }
            }
        }
        self.remove_locks();
        self.turn_conversions_off()
    }

    pub(super) fn turn_conversions_off(&self) -> io::Result<()> {
        std::fs::create_dir_all(self.root.join(".git/info"))?;
        std::fs::write(self.root.join(".git/info/attributes"), NO_CONVERSIONS)
    }

    /// A git that was killed leaves them behind.
    pub(super) fn remove_locks(&self) {
        let walk = WalkDir::new(self.root.join(".git")).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != "objects").flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "lock") {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Makes `HEAD` and the index agree with the files, for a person or a handler who runs git here.
    pub(super) fn show(&self, commit: &str) -> io::Result<()> {
        if self.resolve("HEAD")?.as_deref() != Some(commit) {
            self.run(&["update-ref", "HEAD", commit])?;
        }
        self.run(&["read-tree", "--reset", commit])?;
        self.run(&["update-index", "-q", "--refresh"]).map(drop)
    }

    pub(super) fn scratch_folder(&self) -> io::Result<tempfile::TempDir> {
        tempfile::tempdir_in(self.root.join(".git"))
    }

    /// As git's input, a file cannot block us as a full pipe would.
    fn file_of(&self, input: &[u8]) -> io::Result<File> {
        let mut file = tempfile::tempfile_in(self.root.join(".git"))?;
        file.write_all(input)?;
        file.rewind()?;
        Ok(file)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(&self.variables).env("LC_ALL", "C");
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_DIR", ".git").env("GIT_NO_REPLACE_OBJECTS", "1");
        command.args(settings()).args(arguments).current_dir(&self.root).stdin(Stdio::null());
        command
    }
}

fn read_objects(
    cat_file: &mut Command,
    mut visit: impl FnMut(Object, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let mut child = cat_file.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(cannot_run)?;
    let mut read_all = || {
        let mut output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut header = String::new();
        while output.read_line(&mut header)? > 0 {
            let [id, kind, size] = Vec::from_iter(header.split_whitespace())[..] else {
                return Err(io::Error::other(format!("git cannot read an object: {}", header.trim())));
            };
            let mut content = (&mut output).take(size.parse().map_err(io::Error::other)?);
            visit(Object { id, kind }, &mut content)?;
            io::copy(&mut content, &mut io::sink())?;
            output.read_exact(&mut [0])?;
            header.clear();
        }
        Ok(())
    };
    let (read, status) = (read_all(), child.wait()?);
    read?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("git cat-file failed: {status}"))) }
}

fn cannot_run(cause: io::Error) -> io::Error {
    io::Error::other(format!("cannot run git: {cause}; install it"))
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}
