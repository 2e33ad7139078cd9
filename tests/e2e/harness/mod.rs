mod mcp;
mod mcp_servers;
mod mock;
mod python;
mod server;
mod terminal;
mod time_limit;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub(crate) use self::mcp::{Chat, Lines, Sdk};
pub(crate) use self::mcp_servers::{caller_in_turn, server_script};
pub(crate) use self::mock::{Mock, Reply, Seen};
pub(crate) use self::python::{NO_TELEMETRY, grpcurl, is_alive, node_modules, venv};
pub(crate) use self::server::{Server, free_port};
pub(crate) use self::terminal::Terminal;
use self::time_limit::within_limit;

pub(crate) const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A Binex home and a project folder. Dropping it ends its daemon.
pub(crate) struct World {
    _root: tempfile::TempDir,
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl World {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let base = root.path().canonicalize().unwrap();
        std::fs::create_dir(base.join("project")).unwrap();
        Self { home: base.join("home"), project: base.join("project"), _root: root }
    }

    /// With the workflow `w.yaml`, given without its `name`.
    pub(crate) fn with(workflow: &str) -> Self {
        let world = Self::new();
        world.write("w.yaml", &format!("name: test\n{workflow}"));
        world
    }

    /// The same, with `MODEL` in it standing for a model that the mock serves.
    pub(crate) fn with_model(model: &Mock, workflow: &str) -> Self {
        let world = Self::with(&workflow.replace("MODEL", "llm://openai/gpt-4o-mini"));
        world.write(".env", &format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=sk-test-0123456789\n", model.url));
        world
    }

    /// The same, with `AGENT` in it standing for the mock as a remote agent.
    pub(crate) fn with_agent(agent: &Mock, workflow: &str) -> Self {
        Self::with(&workflow.replace("AGENT", &format!("'a2a://{}'", agent.url)))
    }

    /// Changes a file of the project.
    #[track_caller]
    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "no {old:?} in {text}");
        self.write(path, &text.replace(old, new));
    }

    pub(crate) fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.project.join(path)).unwrap()
    }

    /// The results of a node's tool calls, in the order in which the model made them.
    #[track_caller]
    pub(crate) fn tool_results(&self, node: &str) -> Vec<String> {
        let mut calls = self.node(node)["tool_calls"].as_array().unwrap().clone();
        calls.sort_by_key(|call| (call["round"].as_u64(), call["position"].as_u64()));
        calls.iter().map(|call| call["result"].as_str().unwrap().to_owned()).collect()
    }

    /// The path is relative to the project; `../home/` is the home.
    pub(crate) fn write(&self, path: &str, text: &str) {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// Any program, in the project and with none of the test's own variables.
    pub(crate) fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home.with_file_name("user"));
        command.env("BINEX_HOME", &self.home).env("BINEX_HTTP_PORT", "0").env("USER", "tester");
        command.current_dir(&self.project).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `binex`, with arguments split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_binex"));
        command.args(arguments.split_whitespace());
        command
    }

    pub(crate) fn binex(&self, arguments: &str) -> Outcome {
        self.command(arguments).outcome()
    }

    /// The JSON of a command that succeeds.
    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        self.binex(&format!("{arguments} --json")).exits(0).json()
    }

    /// Starts `w.yaml`, and returns the run's id.
    #[track_caller]
    pub(crate) fn detach(&self) -> String {
        self.json("run w.yaml --detach")["run_id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn node(&self, node: &str) -> Value {
        self.json(&format!("trace node latest {node}"))
    }

    pub(crate) fn daemon_pid(&self) -> Option<u32> {
        let status: Value = serde_json::from_str(&self.binex("daemon status --json").stdout).ok()?;
        Some(status["pid"].as_u64()? as u32)
    }

    pub(crate) fn kill_daemon(&self) {
        signal(self.daemon_pid().expect("a daemon is running"), Signal::KILL);
        self.wait_for_no_daemon();
    }

    pub(crate) fn home_bytes(&self) -> u64 {
        files_under(&self.home).iter().map(|file| file.metadata().unwrap().len()).sum()
    }

    pub(crate) fn wait_for_no_daemon(&self) {
        let lock = std::fs::File::open(self.home.join("binexd.lock")).unwrap();
        eventually("the daemon is gone", || lock.try_lock_shared().is_ok());
    }

    pub(crate) fn socket_client(&self) -> reqwest::blocking::Client {
        self.binex("daemon start").exits(0);
        reqwest::blocking::Client::builder().unix_socket(self.home.join("binexd.sock")).build().unwrap()
    }

    /// The files under the home that hold a text.
    pub(crate) fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let holds =
            |path: &PathBuf| std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text));
        files_under(&self.home).into_iter().filter(holds).collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if let Some(pid) = self.daemon_pid() {
            signal(pid, Signal::KILL);
        }
    }
}

pub(crate) fn files_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(45);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Waits for a process to end by itself.
#[track_caller]
pub(crate) fn exit_status(child: &mut Child) -> ExitStatus {
    eventually("the process ends", || child.try_wait().unwrap().is_some());
    child.wait().unwrap()
}

pub(crate) trait Runnable {
    fn outcome(&mut self) -> Outcome;
    fn fed(&mut self, input: &str) -> Outcome;
}

impl Runnable for Command {
    fn outcome(&mut self) -> Outcome {
        Outcome::of(self.spawn().unwrap())
    }

    fn fed(&mut self, input: &str) -> Outcome {
        let mut child = self.stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.to_owned();
        within_limit(child.id(), move || stdin.write_all(input.as_bytes())).unwrap();
        Outcome::of(child)
    }
}

impl Outcome {
    pub(crate) fn of(child: Child) -> Self {
        let output = within_limit(child.id(), move || child.wait_with_output()).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr holds a text.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}\n{}\n{}", self.stdout, self.stderr))
    }

    /// All that the user sees, for a snapshot.
    pub(crate) fn shown(&self) -> String {
        format!("exit {}\n--- stderr\n{}--- stdout\n{}", self.code, self.stderr, self.stdout)
    }
}

/// Masks ids, times and paths in the snapshots taken while the guard lives.
pub(crate) fn masked() -> impl Drop {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"\b(run|art|q)_[0-9a-f]{12}", "${1}_ID");
    settings.add_filter(r"\b\d+(\.\d)? m?s\b", "TIME");
    settings.add_filter(r"\S*/project/", "");
    settings.add_filter(r"127\.0\.0\.1:\d+", "HOST");
    settings.bind_to_scope()
}

/// Asserts that a JSON string holds a text.
#[track_caller]
pub(crate) fn assert_has(value: &Value, text: &str) {
    assert!(value.as_str().is_some_and(|found| found.contains(text)), "no {text:?} in {value}");
}
