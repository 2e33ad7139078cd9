//! `shell_command`: one program, with no shell.
//!
//! The command is split into words as a shell would split it. Unless the user has allowed the program by name, it and
//! its arguments must pass the allow-list. It then runs in the tools' folder, with only the run's basic variables.

mod allow_list;

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::files::Root;
use super::outcome::Outcome;
use crate::project::{Environment, ProcessGroup, Umask};
use crate::secrets::Secrets;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CHARS: usize = 10_240;
/// Enough for one character more than is shown, at up to four bytes each.
const MAX_BYTES: u64 = 4 * (MAX_CHARS as u64 + 1);

pub(super) async fn run(command: &str, root: &Root, env: &Environment, secrets: &Secrets) -> Outcome {
    let mut words = shlex::split(command).unwrap_or_default();
    if words.is_empty() {
        return Err("the command is empty, or a quote is not closed".into());
    }
    let program = words.remove(0);
    let mut variables = env.0.clone();
    variables.retain(|name, value| binex_proto::is_base_variable(name, value));
    if !is_allowed_by_user(&program, env) {
        words = allow_list::checked_arguments(&program, words, root)?;
        // The run's own PATH may lead into the project, where a model can write.
        variables.insert("PATH".into(), "/usr/bin:/bin".into());
    }
    let mut command = Umask::of(env).command(&program, variables);
    command.args(words).current_dir(&root.path).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = ProcessGroup::spawn(&mut command).map_err(|cause| format!("cannot run `{program}`: {cause}"))?;

    let stdout = read_start(process.child.stdout.take());
    let stderr = read_start(process.child.stderr.take());
    let ended = async { tokio::join!(stdout, stderr, process.child.wait()) };
    let Ok((stdout, stderr, status)) = tokio::time::timeout(TIMEOUT, ended).await else {
        return Err(format!("`{program}` did not end within {} s", TIMEOUT.as_secs()));
    };
    let output = secrets.cut(&(stdout + &stderr), MAX_CHARS);
    match status.map_err(|cause| cause.to_string())?.code() {
        Some(0) => Ok(output),
        code => Err(format!("exit code {}\n{output}", code.unwrap_or(-1))),
    }
}

fn is_allowed_by_user(program: &str, env: &Environment) -> bool {
    if env.setting("BINEX_SHELL_ALLOW_ALL") == Some("1") {
        return true;
    }
    env.setting("BINEX_SHELL_ALLOW").is_some_and(|names| names.split(',').any(|name| name.trim() == program))
}

/// Returns the start of what comes through a pipe. The rest is read too, since a full pipe would stall the program.
async fn read_start(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let Some(mut pipe) = pipe else { return String::new() };
    let mut start = Vec::new();
    let _ = (&mut pipe).take(MAX_BYTES).read_to_end(&mut start).await;
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&start).into_owned()
}
