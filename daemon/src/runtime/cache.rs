//! A project's cache of node outputs, by all that the agent is asked.

use super::attempt::Attempt;
use super::vault::Vault;
use crate::adapters::{Call, InputArtifact};
use crate::model::{
    BinaryEnvelope, CacheEntry, Cost, CostSource, Failure, FailureKind, Json, Mode, Note, Output, Payload,
    StoredOutput, Timestamp, sha256_hex,
};
use crate::secrets::Sealed;
use crate::store::Shelf;
use crate::workflow::{Agent, BuiltIn, Node, ToolKind};

const FORMAT: u32 = 1;
/// An entry must fit in one record of the store.
const MAX_INLINE: usize = 2048;

/// `None` for a node that does not use the cache.
pub(super) fn key_of(call: &Call) -> Result<Option<String>, Failure> {
    let (scope, node) = (&call.scope, call.node());
    let is_wanted = match scope.options.mode {
        Mode::Live => node.cache,
        Mode::CacheAll | Mode::CacheOnly => true,
        Mode::NoCache | Mode::PlayBack(_) => false,
    };
    if !is_wanted || matches!(node.agent, Agent::Human(_) | Agent::Gather | Agent::Child(_)) {
        return Ok(None);
    }
    if let Some(reason) = why_never_cached(node) {
        if scope.options.mode == Mode::CacheOnly && node.agent.reaches_a_model() {
            return Err(Failure::new(FailureKind::Config, format!("it cannot run from the cache, since {reason}")));
        }
        return Ok(None);
    }
    let describe = |artifact: &InputArtifact| {
        let content =
            BinaryEnvelope::of(&artifact.content).map_or(artifact.content.clone(), |file| Json::of(&file.sha256));
        Json::of(&(call.producer_of(artifact), &artifact.kind, content))
    };
    // A remote agent or a handler is told the node's id, and may act on it.
    let whom = match &node.agent {
        Agent::Llm(llm) => scope.env.first_of(llm.model.provider.bases).map(|(_, base)| base),
        _ => Some(call.id()),
    };
    let mut config = node.public_config();
    config.sort_keys();
    // Without its fallbacks a node is one that has none, and gets none of their answers.
    let is_off = |key| key == "fallbacks" && scope.options.no_fallback;
    let settings = ["tools", "output_schema", "repair", "fallbacks", "routing"];
    let settings = settings.map(|key| if is_off(key) { None } else { node.setting(key) });
    // What a refused attempt fed back is no part of the request, which the next run makes without it.
    let (regular, fed) = call.regular_and_fed();
    let received = regular
        .iter()
        .chain(fed.iter().filter(|artifact| call.earlier_failures == 0 || artifact.producer != call.node));
    let asked = (&call.system_prompt, &call.inputs, Vec::from_iter(received.map(describe)), call.context.pass);
    let asked = match &scope.options.nesting.outer_passes[..] {
        [] => Json::of(&asked),
        passes => Json::of(&(asked, passes)),
    };
    let all = Json::of(&(
        FORMAT,
        scope.project.root.to_string_lossy(),
        &node.uri,
        whom,
        config,
        settings,
        scope.code_of(node),
        asked,
    ));
    Ok(Some(sha256_hex(all.raw().as_bytes())))
}

/// Work that changes something, or reads what its key cannot cover, is done every time. Where Binex cannot see what a
/// tool does, the node's own `cache: true` vouches for it, and a flag for the whole run does not.
fn why_never_cached(node: &Node) -> Option<&'static str> {
    if node.workspace.is_some() {
        return Some("it uses a workspace");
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

/// An entry whose content is gone, or cannot be opened, is a miss.
pub(super) async fn find(vault: Vault<'_>, call: &Call, key: &str) -> Result<Option<Vec<Output<Json>>>, Failure> {
    let read = async {
        let entry: CacheEntry = vault.runtime.store.find(Shelf::Cache, key).ok()??;
        let stored: Vec<StoredOutput> = serde_json::from_str(vault.load(entry.outputs).await.ok()?.raw()).ok()?;
        let mut outputs = Vec::new();
        for Output { kind, content, partial, metadata } in stored {
            let content = call.host.fetch(content).await.ok()?;
            if let Some(file) = BinaryEnvelope::of(&content) {
                call.host.adopt_blob(file.sha256).await.ok()?;
            }
            let metadata = metadata.map(|sealed| vault.open(&sealed)).transpose().ok()?;
            outputs.push(Output { kind, content, partial, metadata });
        }
        call.host.note(Note::CachedFrom(entry.run));
        call.host.note(Note::Cost(Cost { amount: Some(0.0), source: CostSource::Cache, ..Cost::default() }));
        Some(outputs)
    };
    match read.await {
        None if call.scope.options.mode == Mode::CacheOnly => {
            Err(Failure::new(FailureKind::Config, "the cache has no output for this request; run once with --cache"))
        }
        found => Ok(found),
    }
}

impl Attempt {
    pub(super) async fn keep_in_cache(
        &self,
        call: &Call,
        key: &str,
        outputs: &Vec<StoredOutput>,
    ) -> Result<(), Failure> {
        if outputs.iter().any(|output| output.partial) {
            return Ok(());
        }
        let listed = Sealed::of_record(outputs);
        let outputs = match listed.raw().len() {
            ..=MAX_INLINE => Payload::Inline(listed),
            size => {
                let sha256 = self.write_patiently(move |store| store.blobs().put(listed.raw().as_bytes())).await;
                Payload::Blob { sha256, size: size as u64 }
            }
        };
        let entry = CacheEntry { run: call.run, made_at: Timestamp::now(), outputs };
        // It shares the sync of the node's own commit, which follows it.
        drop(self.runtime.store.shelve(vec![Shelf::Cache.put(key, &entry)?]));
        Ok(())
    }
}
