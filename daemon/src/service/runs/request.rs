//! From a client's request to a `RunSpec`.

use std::collections::BTreeMap;

use binex_proto::{self as api, Error, Result};
use serde_json::json;

use crate::model::{CallChanges, Json, Mode, Override};
use crate::runtime::{AtCall, Idempotency, Inputs, Origin, Rerun, RerunKind, RunSpec, Settings, Source};

/// With a `rerun`, the request says only what differs from the earlier run, and its `path` names another workflow.
pub(in crate::service) fn spec_of(request: api::StartRunRequest, rerun: Option<Rerun>) -> RunSpec {
    let idempotency = idempotency_of(&request, rerun.as_ref());
    let api::StartRunRequest {
        path,
        hello,
        client,
        attended,
        offline,
        cache,
        cwd,
        env,
        vars,
        answers,
        inputs,
        stream,
        no_fallback,
        gateway,
        frozen,
        breakpoints,
        idempotency_key: _,
        wait: _,
    } = request;
    let source = match rerun {
        Some(rerun) if path.is_empty() => Source::Rerun(rerun),
        Some(rerun) => Source::Rerun(Rerun { file: Some(path), ..rerun }),
        None if hello => Source::Hello,
        None => Source::File(path),
    };
    let mode = if offline {
        Mode::CacheOnly
    } else if cache {
        Mode::CacheAll
    } else {
        Mode::Live
    };
    RunSpec {
        source,
        origin: Origin::Client { name: client, is_attended: attended },
        mode,
        inputs: Inputs { caller: api::Caller { cwd, env }, vars, answers, by_name: inputs },
        settings: Settings {
            stream,
            no_fallback,
            breakpoints: breakpoints.into_iter().collect(),
            gateway,
            lockfile: frozen,
            idempotency,
            offers_terminal: false,
        },
    }
}

/// Stored runs hold a hash of the request's text, so the form of that text must not change.
fn idempotency_of(request: &api::StartRunRequest, rerun: Option<&Rerun>) -> Option<Idempotency> {
    let key = request.idempotency_key.clone()?;
    let mut text = Json::of(&api::StartRunRequest { wait: false, ..request.clone() }).raw().to_owned();
    if let Some(Rerun { of, kind, overrides, .. }) = rerun {
        let kind = match kind {
            RerunKind::Replay { from, only, allow_drift, at_call: None } => json!(["replay", from, only, allow_drift]),
            RerunKind::Replay { from, only, allow_drift, at_call } => {
                json!(["replay", from, only, allow_drift, at_call])
            }
            RerunKind::Changed => json!(["changed"]),
            RerunKind::Resume { from } => json!(["resume", from]),
            RerunKind::Nested { .. } => json!(["nested"]),
        };
        text += &json!([of.to_string(), kind, overrides]).to_string();
    }
    Some(Idempotency { key, request: text })
}

/// In a replay or a resume, the directory and environment in the `RunRef` win over those in the start request.
pub(super) fn with_caller(start: api::StartRunRequest, caller: Option<api::Caller>) -> api::StartRunRequest {
    match caller {
        Some(api::Caller { cwd, env }) => api::StartRunRequest { cwd, env, ..start },
        None => start,
    }
}

pub(super) fn kind_of_replay(request: &api::ReplayRequest) -> Result<RerunKind> {
    if request.reply.is_some() && (request.call.is_none() || request.model.is_some()) {
        return Err(Error::invalid("a reply takes the place of one call, and of its model")
            .with_hint("pass --reply with --call K, and without --model"));
    }
    let api::ReplayRequest { only, allow_drift, .. } = *request;
    let needs_a_node = only || request.model.is_some() || request.prompt.is_some();
    let at_call = request.call.map(|number| {
        let model = request.model.as_ref().map(|model| model.trim_start_matches("llm://").to_owned());
        AtCall {
            number,
            changes: CallChanges { model, system_prompt: request.prompt.clone(), reply: request.reply.clone() },
        }
    });
    match &request.from {
        Some(from) if !request.changed => Ok(RerunKind::Replay { from: from.clone(), only, allow_drift, at_call }),
        None if request.changed && !needs_a_node => Ok(RerunKind::Changed),
        Some(_) | None => Err(Error::invalid("say what to replay").with_hint("pass --from NODE, or --changed alone")),
    }
}

/// The changes that a replay makes, by node id.
pub(super) fn overrides_of(request: api::ReplayRequest) -> BTreeMap<String, Override> {
    let api::ReplayRequest { from, agents, model, prompt, call, outputs, .. } = request;
    let mut overrides = BTreeMap::new();
    for (node, uri) in agents {
        overrides.insert(node, Override { agent: Some(uri), ..Override::default() });
    }
    for (node, output) in outputs {
        overrides.entry(node).or_default().output = Some(output);
    }
    if let Some(node) = from
        && call.is_none()
        && (model.is_some() || prompt.is_some())
    {
        let of_node = overrides.entry(node).or_default();
        of_node.model = model;
        of_node.system_prompt = prompt;
    }
    overrides
}
