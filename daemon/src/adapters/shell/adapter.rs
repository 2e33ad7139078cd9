//! From a node's request to a command, and from the command's end to the node's outputs.

use std::sync::Arc;

use async_trait::async_trait;

use super::invocation::{Ended, Invocation};
use super::process;
use super::terminals::Terminals;
use crate::adapters::attachments::store_bytes;
use crate::adapters::recorder::{Diversion, Recorder};
use crate::adapters::{Adapter, Call, Host, Reply};
use crate::model::{BinaryEnvelope, Failure, FailureKind, Json, Note, Output};
use crate::workflow::{Agent, STDIN_INPUT, ShellSettings};

const MAX_ERROR_LINES: usize = 30;
/// Linux takes no longer variable.
const MAX_VALUE_BYTES: usize = 127 << 10;

pub(in crate::adapters) struct ShellAdapter {
    pub(in crate::adapters) recorder: Arc<Recorder>,
    pub(in crate::adapters) terminals: Arc<Terminals>,
}

#[async_trait]
impl Adapter for ShellAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let Agent::Shell(settings) = &call.request.node.agent else { unreachable!("only commands are given to it") };
        let mut invocation = invocation_of(call, settings).await?;
        let session = self.recorder.open(call, None).await?;
        let token = self.recorder.new_token()?;
        token.bind(Some(session.shared()));
        let is_offline = call.request.baseline.is_some();
        let diversion = match settings.observed_block {
            _ if !session.records_calls => Diversion::Off,
            Some(_) if !is_offline => Diversion::OnlyBlock,
            Some(_) | None => Diversion::Everything,
        };
        token.divert(&mut invocation.variables, diversion);
        if let Some(number) = settings.observed_block {
            invocation.variables.insert("BINEX_BLOCK".into(), number.to_string());
        }

        let run = async {
            match self.terminals.claim(call.request.run) {
                Some(terminal) => terminal.run(invocation, &call.host).await,
                None => process::run(invocation, call).await,
            }
        };
        let ended = tokio::select! {
            ended = run => ended,
            failure = session.overruled() => Err(failure),
        };
        session.settle().await?;
        let ended = ended?;
        let failure = failure_of(&ended, settings, &call.host);
        let outputs = match settings.observed_block {
            // What a script prints is not the work of one of its blocks.
            Some(_) => vec![Output::new("text", Json::of(&session.last_text()))],
            None => outputs_of(ended, &call.host).await,
        };
        if let Some(failure) = failure {
            return Ok(Reply::Refused(outputs, failure));
        }
        if settings.observed_block.is_some() && !session.has_entered_block() {
            let message = "the script has ended without coming to its `binex.observe` block; observe it anew";
            return Err(Failure::new(FailureKind::Config, message));
        }
        session.require_changes_made(false)?;
        Ok(Reply::Outputs(outputs))
    }
}

async fn invocation_of(call: &Call, settings: &ShellSettings) -> Result<Invocation, Failure> {
    let resources = &call.host.resources;
    let folder = match (&call.workspace, &settings.cwd) {
        (Some(workspace), cwd) => workspace.join(cwd.as_deref().unwrap_or(".")),
        (None, Some(cwd)) => resources.project.folder.join(cwd),
        (None, None) => resources.project.root.clone(),
    };
    let folder = folder.canonicalize().map_err(|cause| {
        Failure::new(FailureKind::Config, format!("cannot run it in {}: {cause}; correct `cwd`", folder.display()))
    })?;
    let mut variables = resources.env.0.clone();
    variables.insert("PWD".into(), folder.to_string_lossy().into_owned());
    let mut stdin = Vec::new();
    for (name, value) in &call.request.inputs {
        let text = value.text().into_owned();
        let file = BinaryEnvelope::of(value);
        if name == STDIN_INPUT {
            stdin = match file {
                Some(file) => call.host.content.read_file(file.sha256).await?,
                None => text.into_bytes(),
            };
        } else if text.len() > MAX_VALUE_BYTES || text.contains('\0') || file.is_some() {
            let message = "a value for its command is over 127 KiB, or is not text; pass that as `stdin`";
            return Err(Failure::new(FailureKind::Input, message));
        } else {
            variables.insert(name.clone(), text);
        }
    }
    for note in &call.request.checkpoints {
        if let Note::Stdin(piped) = note
            && stdin.is_empty()
        {
            stdin = call.host.content.fetch(piped.clone()).await?.text().into_owned().into_bytes();
        }
    }
    Ok(Invocation { script: settings.script.clone(), folder, variables, stdin })
}

fn failure_of(ended: &Ended, settings: &ShellSettings, host: &Host) -> Option<Failure> {
    if settings.ok_codes.contains(&ended.code) {
        return None;
    }
    let said = if ended.stderr.trim_ascii().is_empty() { &ended.stdout } else { &ended.stderr };
    let said = host.hide(&String::from_utf8_lossy(said));
    let lines = Vec::from_iter(said.trim_end().lines());
    let last_lines = lines[lines.len().saturating_sub(MAX_ERROR_LINES)..].join("\n");
    let kind = match ended.code {
        // The shell's codes for a program that cannot be run, and for one that is not there.
        126 | 127 => FailureKind::Config,
        129..=192 => FailureKind::Crashed,
        _ => FailureKind::Exception,
    };
    Some(Failure::new(kind, format!("the command exited with code {}\n{last_lines}", ended.code).trim_end()))
}

async fn outputs_of(Ended { code, stdout, stderr, is_cut }: Ended, host: &Host) -> Vec<Output<Json>> {
    let stdout = match String::from_utf8(stdout) {
        Ok(text) => Json::of(&text),
        Err(not_text) => store_bytes(not_text.into_bytes(), "application/octet-stream", None, &*host.content).await,
    };
    vec![
        Output { partial: is_cut, ..Output::new("stdout", stdout) },
        Output { partial: is_cut, ..Output::new("stderr", Json::of(&String::from_utf8_lossy(&stderr))) },
        Output::new("code", Json::of(&code)),
    ]
}
