//! A project's cache of node outputs. Its key is a hash of all that the agent is asked.

use serde_json::Value;

use super::parts::Attempt;
use crate::adapters::{AttemptRequest, Call, Reporter};
use crate::blocking::blocking;
use crate::model::{
    BinaryEnvelope, CacheEntry, Cost, CostSource, Failure, FailureKind, Json, Mode, Note, Output, ReplySource,
    StoredOutput, Timestamp, sha256_hex,
};
use crate::store::Shelf;
use crate::wires::{Stop, without_thinking};
use crate::workflow::{Agent, BuiltIn, Node, ToolKind};

/// Part of every key. Raising it makes all older entries misses.
const FORMAT: u32 = 1;

pub(super) enum CacheUse {
    /// The cache has no part in what is left of the attempt.
    None,
    Hit(Vec<Output<Json>>),
    /// The output is to be kept under this key.
    Miss {
        key: String,
    },
}

impl CacheUse {
    pub(super) fn take_outputs(&mut self) -> Option<Vec<Output<Json>>> {
        match self {
            Self::Hit(outputs) => Some(std::mem::take(outputs)),
            Self::None | Self::Miss { .. } => None,
        }
    }
}

impl Attempt {
    pub(super) async fn look_in_cache(&self, call: &Call) -> Result<CacheUse, Failure> {
        let spec = self.spec();
        let mode = &self.context.scope.options.mode;
        let is_wanted = match mode {
            Mode::Live => spec.cache,
            Mode::CacheAll | Mode::CacheOnly => true,
            Mode::NoCache | Mode::PlayBack(_) => false,
        };
        if !is_wanted
            || matches!(spec.agent, Agent::Human(_) | Agent::Wait(_) | Agent::Output | Agent::Gather | Agent::Child(_))
        {
            return Ok(CacheUse::None);
        }
        if let Some(reason) = why_never_cached(spec).or_else(|| why_not_cached_now(&call.request)) {
            if *mode == Mode::CacheOnly && (spec.agent.is_played_back() || matches!(spec.agent, Agent::Shell(_))) {
                return Err(Failure::new(FailureKind::Config, format!("it cannot run from the cache, since {reason}")));
            }
            return Ok(CacheUse::None);
        }
        let key = self.cache_key(&call.request, self.code_hash().await);
        match self.read_entry(&key).await {
            Some(outputs) => Ok(CacheUse::Hit(outputs)),
            None if *mode == Mode::CacheOnly => Err(Failure::new(
                FailureKind::Config,
                "the cache has no output for this request; run once with --cache",
            )),
            None => Ok(CacheUse::Miss { key }),
        }
    }

    async fn code_hash(&self) -> Option<String> {
        if !self.spec().uses_python() {
            return None;
        }
        let context = self.context.clone();
        let spec = self.job.spec;
        blocking(move || context.scope.code_of(&context.scope.workflow.nodes[spec])).await
    }

    fn cache_key(&self, request: &AttemptRequest, code: Option<String>) -> String {
        let spec = self.spec();
        let scope = &self.context.scope;
        // Two servers may give one model's name to different models. Any other agent is told the node's id, and may act on it.
        let whom = if let Agent::Llm(llm) = &spec.agent {
            scope.resources.env.first_of(llm.model.provider.bases).map(|(_, base)| base)
        } else {
            Some(request.id.as_str())
        };
        let mut config = spec.public_config();
        config.sort_keys();
        // Without its fallbacks a node is one that has none, and gets none of their answers.
        let fallbacks = if scope.options.no_fallback { None } else { spec.setting("fallbacks") };
        let settings = [
            spec.setting("tools"),
            spec.setting("output_schema"),
            spec.setting("repair"),
            fallbacks,
            spec.setting("routing"),
        ];

        let asked = (&request.system_prompt, &request.inputs, artifacts_in_key(request), request.pass);
        let outer_passes = &scope.options.nesting.outer_passes;
        let asked = if outer_passes.is_empty() { Json::of(&asked) } else { Json::of(&(asked, outer_passes)) };
        let documents = documents_in_key(request);
        let asked = if documents.is_empty() { asked } else { Json::of(&(asked, documents)) };
        let shell = if let Agent::Shell(shell) = &spec.agent { Some(shell) } else { None };
        let changes = spec.changes_beyond_prompt();
        let asked = if shell.is_none() && changes.is_none() { asked } else { Json::of(&(asked, shell, changes)) };
        let project = scope.resources.project.root.to_string_lossy();
        sha256_hex(Json::of(&(FORMAT, project, &spec.uri, whom, config, settings, code, asked)).raw().as_bytes())
    }

    /// An entry whose content is gone, or cannot be opened, is a miss.
    async fn read_entry(&self, key: &str) -> Option<Vec<Output<Json>>> {
        let entry: CacheEntry = self.context.shared.store.find(Shelf::Cache, key).ok()??;
        let outputs = self.content.adopt_outputs(entry.outputs).await.ok()?;
        if matches!(self.spec().agent, Agent::Llm(_)) && !outputs.iter().all(is_whole_answer) {
            return None;
        }
        self.reporter.note(Note::CachedFrom(entry.run));
        self.reporter.note(Note::Cost(Cost { amount: Some(0.0), source: CostSource::Cache, ..Cost::default() }));
        Some(outputs)
    }

    pub(super) fn keep_in_cache(&self, key: &str, outputs: &[StoredOutput]) -> Result<(), Failure> {
        if !outputs.iter().any(|output| output.partial) {
            let run = self.context.run.info().id;
            let entry = CacheEntry { run, made_at: Timestamp::now(), outputs: outputs.to_vec() };
            self.context.shared.store.write_with_next_commit(Shelf::Cache.put_for(run, key, &entry)?);
        }
        Ok(())
    }
}

fn artifacts_in_key(request: &AttemptRequest) -> Vec<Json> {
    let mut described = Vec::new();
    for artifact in &request.artifacts {
        // What a refused attempt fed back is no part of the request, which the next run makes without it.
        if artifact.is_feedback && request.is_own(artifact) && request.earlier_failures > 0 {
            continue;
        }
        // A binary artifact's path differs between homes.
        let content = match BinaryEnvelope::of(&artifact.content) {
            Some(file) => Json::of(&file.sha256),
            None => artifact.content.clone(),
        };
        described.push(Json::of(&(&artifact.producer, &artifact.kind, content)));
    }
    described
}

/// The types of the files, other than images, that a model is sent. A type says how the bytes are read.
///
/// 0.1.0 sent a model only the names of such files. Its keys lack this part, so its answers to them are not found.
fn documents_in_key(request: &AttemptRequest) -> Vec<String> {
    let mut types = Vec::new();
    if let Agent::Llm(_) = request.node.agent {
        for content in request.artifacts.iter().map(|artifact| &artifact.content).chain(request.inputs.values()) {
            types.extend(BinaryEnvelope::all_in(content).into_iter().map(|file| file.mime));
        }
    }
    types.retain(|mime| !mime.starts_with("image/") || mime.contains("svg"));
    types
}

/// 0.1.0 also cached replies that had broken off, and replies with the model's thinking in them.
fn is_whole_answer(output: &Output<Json>) -> bool {
    let metadata = output.metadata.as_ref().and_then(|json| serde_json::from_str::<Value>(json.raw()).ok());
    // An entry that was imported from Python Binex names no stop reason.
    if let Some(reason) = metadata.unwrap_or_default().get("finish_reason")
        && Stop::of(reason.as_str().unwrap_or_default()) != Stop::Finished
    {
        return false;
    }
    let text = output.content.text();
    without_thinking(&text) == text
}

/// Work that changes something, or reads what its key cannot cover, is done every time. Where Binex cannot see what a
/// tool does, the node's own `cache: true` vouches for it, and a flag for the whole run does not.
fn why_never_cached(node: &Node) -> Option<&'static str> {
    if node.workspace.is_some() {
        return Some("it uses a workspace");
    }
    if matches!(node.agent, Agent::Shell(_)) && !node.cache {
        return Some("its command may have side effects");
    }
    if matches!(node.agent, Agent::Http(_)) && !node.cache {
        return Some("its request may have side effects");
    }
    if matches!(node.agent, Agent::Python(_)) && node.public_config().contains_key("thread_id") {
        return Some("it carries on a thread");
    }
    if node.hold_on_interrupt && !node.cache {
        return Some("it has `on_interrupt: hold`, and so side effects");
    }
    for tool in node.tools() {
        if tool.may_ask() {
            return Some("it asks before its tools");
        }
        match &tool.kind {
            ToolKind::BuiltIn(BuiltIn::WriteFile | BuiltIn::HttpRequest) => return Some("its tools have side effects"),
            ToolKind::BuiltIn(BuiltIn::ReadFile | BuiltIn::ListFiles | BuiltIn::ShellCommand) => {
                return Some("its tools read files");
            }
            ToolKind::Python(_) | ToolKind::Mcp(_) if !node.cache => {
                return Some("its tools may have side effects; if they have none, give it `cache: true`");
            }
            ToolKind::BuiltIn(_) | ToolKind::Python(_) | ToolKind::Mcp(_) | ToolKind::Inline { .. } => {}
        }
    }
    None
}

/// The key covers neither a call that a replay has changed, nor what a person has told a graph.
fn why_not_cached_now(request: &AttemptRequest) -> Option<&'static str> {
    let is_from_elsewhere = |note: &Note| {
        matches!(note, Note::ChangedCall(_) | Note::Graph(_))
            || note.call().is_some_and(|call| call.source != ReplySource::Provider)
    };
    if request.tape.notes().any(is_from_elsewhere) { Some("it goes on from the middle of its work") } else { None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_answer_without_thinking_is_a_hit() {
        let cases = [
            ("yes", json!({"finish_reason": "end_turn"}), true),
            ("yes", json!({}), true),
            ("ye", json!({"finish_reason": "network_error"}), false),
            ("ye", json!({"finish_reason": null}), false),
            ("<think>No?</think>yes", json!({"finish_reason": "stop"}), false),
        ];
        for (text, metadata, is_hit) in cases {
            let output = Output { metadata: Some(Json::of(&metadata)), ..Output::new("llm_response", Json::of(text)) };
            assert_eq!(is_whole_answer(&output), is_hit, "{text} {metadata}");
        }
    }
}
