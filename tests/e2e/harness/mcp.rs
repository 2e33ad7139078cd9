//! The MCP bridge behind an official client, or behind none.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{REPOSITORY, World, node_modules, venv};

/// A process that reads and writes lines of JSON. Dropping it kills it.
pub(crate) struct Lines {
    pub(crate) child: Child,
    received: mpsc::Receiver<String>,
}

impl Lines {
    pub(crate) fn of(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let (output, (sender, received)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, received }
    }

    pub(crate) fn send(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn receive(&mut self) -> Value {
        let line = self.received.recv_timeout(Duration::from_secs(120)).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"))
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Sdk {
    Python(&'static str),
    TypeScript(&'static str),
}

pub(crate) struct Chat {
    lines: Lines,
    pub(crate) tools: Value,
    /// The whole of the latest result, with the `forms` and the `progress` that came before it.
    pub(crate) last: Value,
}

impl World {
    /// `flags` are for `binex mcp serve`, which starts in `/` with a bare environment.
    pub(crate) fn chat(&self, sdk: Sdk, can_ask: bool, flags: &str) -> Chat {
        self.binex("daemon start").exits(0);
        let (mut command, script, revision) = match sdk {
            Sdk::Python(revision) => (self.program(venv("mcp").join("bin/python")), "py", revision),
            Sdk::TypeScript(revision) => (self.program("node"), "cjs", revision),
        };
        command.env("NODE_PATH", node_modules()).arg(format!("{REPOSITORY}/tests/e2e/clients/mcp_client.{script}"));
        command.args([revision, &can_ask.to_string(), env!("CARGO_BIN_EXE_binex"), "mcp", "serve"]);
        let mut lines =
            Lines::of(command.args(flags.replace("PROJECT", self.project.to_str().unwrap()).split_whitespace()));
        let greeting = lines.receive();
        assert_eq!(greeting["revision"], revision);
        Chat { lines, tools: greeting["tools"].clone(), last: Value::Null }
    }
}

impl Chat {
    /// `person` lists what the person does with each form.
    #[track_caller]
    pub(crate) fn call_asking(&mut self, tool: &str, arguments: Value, person: Value) -> Value {
        self.lines.send(json!({"tool": tool, "arguments": arguments, "person": person}));
        self.last = self.lines.receive();
        let result: Value = serde_json::from_str(self.last["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(self.last["same"], true, "the text and the structure agree");
        assert_eq!(self.last["isError"], result["code"].is_string());
        result
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.call_asking(tool, arguments, json!([]));
        assert!(result["code"].is_null(), "{tool}: {result}");
        result
    }

    /// The error object of a call that fails with a code.
    #[track_caller]
    pub(crate) fn fails(&mut self, tool: &str, arguments: Value, code: &str) -> Value {
        let result = self.call_asking(tool, arguments, json!([]));
        assert_eq!(result["code"], code, "{tool}: {result}");
        result
    }
}
