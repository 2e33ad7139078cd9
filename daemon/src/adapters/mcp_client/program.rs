//! A server that is a program, with one message on each line of its stdin and stdout.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::Arc;

use futures_util::{FutureExt, Stream, StreamExt, stream};
use rmcp::model::ClientJsonRpcMessage;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use super::messages::decode_each;
use super::session::{Duplex, Ending, Session};
use crate::http::too_large;
use crate::project::{Environment, ProcessGroup, Project, Umask, require_folder};

/// How much of a program's stderr is quoted when it ends.
const MAX_STDERR_BYTES: u64 = 4000;

pub(super) struct Program<'a> {
    pub(super) command: &'a str,
    pub(super) args: &'a [String],
    pub(super) env: &'a BTreeMap<String, String>,
    pub(super) project: &'a Project,
    pub(super) run_env: &'a Environment,
    pub(super) max_bytes: usize,
}

/// The side on which a program is written to.
struct Input {
    stdin: tokio::sync::Mutex<ChildStdin>,
    stderr: Arc<File>,
    ending: Ending,
}

impl Program<'_> {
    pub(super) fn start(&self) -> Result<Session, String> {
        require_folder(&self.project.folder).map_err(|cause| cause.to_string())?;
        self.spawn().map_err(|cause| format!("cannot run `{}`: {cause}", self.command))
    }

    /// The program gets the variables that the workflow names for it, and of the run's own only the basic ones.
    fn spawn(&self) -> io::Result<Session> {
        let mut variables = self.run_env.0.clone();
        variables.retain(|name, value| binex_proto::is_base_variable(name, value));
        variables.extend(self.env.clone());
        let stderr = Arc::new(tempfile::tempfile()?);
        let mut command = Umask::of(self.run_env).command(self.command, variables);
        command.args(self.args).current_dir(&self.project.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let mut process = ProcessGroup::spawn(&mut command)?;
        let (Some(stdin), Some(stdout)) = (process.child.stdin.take(), process.child.stdout.take()) else {
            return Err(io::Error::other("it has no pipes"));
        };

        let ending = Ending::default();
        let input = Arc::new(Input { stdin: stdin.into(), stderr: stderr.clone(), ending: ending.clone() });
        let transport = Duplex {
            send: Box::new(move |message| input.clone().write(message).boxed()),
            incoming: decode_each(lines_of(stdout, stderr, self.max_bytes)).boxed(),
            ending: ending.clone(),
        };
        Ok(Session::over(transport, ending, Some(process)))
    }
}

impl Input {
    async fn write(self: Arc<Self>, message: ClientJsonRpcMessage) -> io::Result<()> {
        let mut line = serde_json::to_vec(&message)?;
        line.push(b'\n');
        let written = self.stdin.lock().await.write_all(&line).await;
        if written.is_err() {
            self.ending.set(describe_end(&self.stderr));
        }
        written
    }
}

/// A line that passes the limit ends the stream at once, since it may itself never end.
fn lines_of(stdout: ChildStdout, stderr: Arc<File>, max_bytes: usize) -> impl Stream<Item = Result<Vec<u8>, String>> {
    stream::try_unfold((BufReader::new(stdout), stderr), move |(mut reader, stderr)| async move {
        let mut line = Vec::new();
        match (&mut reader).take(max_bytes as u64 + 1).read_until(b'\n', &mut line).await {
            Ok(0) | Err(_) => Err(describe_end(&stderr)),
            Ok(length) if length > max_bytes => Err(too_large(max_bytes).message),
            Ok(_) => Ok(Some((line, (reader, stderr)))),
        }
    })
}

/// With the last lines of the program's stderr. A line is never cut, since half a secret would not be hidden.
fn describe_end(stderr: &File) -> String {
    let length = stderr.metadata().map_or(0, |metadata| metadata.len());
    let start = length.saturating_sub(MAX_STDERR_BYTES);
    let mut bytes = vec![0; (length - start) as usize];
    if stderr.read_exact_at(&mut bytes, start).is_err() {
        bytes.clear();
    }
    let text = String::from_utf8_lossy(&bytes);
    let whole_lines = if start == 0 { &text } else { text.split_once('\n').map_or("", |(_, rest)| rest) };
    format!("the server's program ended\n{whole_lines}").trim_end().to_owned()
}
