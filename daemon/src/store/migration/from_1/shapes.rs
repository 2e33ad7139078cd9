//! The records whose fields differ between the two formats: planned nodes, questions, and a run's options.
//!
//! Values are moved with their text as it is, so no data changes on the way.

use serde::Serialize;

use super::record::{Object, parse, read};
use crate::model::Json;

/// Returns `None` for a line of the log that stays as it is.
pub(super) fn reshaped_event(line: &str) -> Option<Json> {
    // Most lines have none of these keys, and need no parsing.
    if ![r#""worker_agent":"#, r#""item":"#, r#""continuation":"#].iter().any(|key| line.contains(key)) {
        return None;
    }
    let (at, mut change): (Json, Object) = read(line.as_bytes())?;
    if let Some(nodes) = change.get_mut("planned") {
        *nodes = with_roles(nodes)?;
    } else {
        let asked = change.get_mut("asked")?;
        *asked = with_tagged_continuation(asked)?;
    }
    Some(Json::of(&(at, change)))
}

/// Splitters are all in a run's first `planned` event, so a position in that event is a position in the run. The node
/// right after a splitter is its gatherer.
fn with_roles(planned: &Json) -> Option<Json> {
    let mut nodes: Vec<Object> = parse(planned)?;
    let mut splitter_before = None;
    for (position, node) in nodes.iter_mut().enumerate() {
        let role = if let Some(splitter) = splitter_before.take() {
            tagged("gatherer", &object([("splitter", Json::of(&splitter))]))
        } else if let Some(worker_agent) = take(node, "worker_agent") {
            splitter_before = Some(position);
            tagged("splitter", &object([("gatherer", Json::of(&(position + 1))), ("worker_agent", worker_agent)]))
        } else if let Some(place) = take(node, "item") {
            let (splitter, item) = parse(&place)?;
            tagged("worker", &object([("splitter", splitter), ("item", item)]))
        } else {
            continue;
        };
        node.insert("role".into(), role);
    }
    Some(Json::of(&nodes))
}

fn with_tagged_continuation(asked: &Json) -> Option<Json> {
    let mut asked: Object = parse(asked)?;
    let mut question: Object = parse(asked.get("question")?)?;
    let continuation = take(&mut question, "continuation")?;
    question.insert("continuation".into(), tagged_continuation(&continuation));
    asked.insert("question".into(), Json::of(&question));
    Some(Json::of(&asked))
}

/// Format 1 does not tag a continuation, so only its form tells what kind of question it belongs to.
fn tagged_continuation(continuation: &Json) -> Json {
    if let Some((round, position)) = parse(continuation) {
        tagged("tool_approval", &object([("round", round), ("position", position)]))
    } else if parse::<usize>(continuation).is_some() {
        tagged("nested_question", &object([("number", continuation.clone())]))
    } else if *continuation == Json::of("held") {
        Json::of("nested_hold")
    } else if parse::<Object>(continuation).is_some_and(|fields| fields.contains_key("last_outputs")) {
        tagged("loop_limit", continuation)
    } else {
        tagged("remote_task", continuation)
    }
}

/// Returns `None` for options that cannot be read.
pub(super) fn reshaped_options(options: &Json) -> Option<Json> {
    let mut old: Object = parse(options)?;
    let mut new = take_all(&mut old, &["stream", "no_fallback", "gateway"]);
    new.insert("mode".into(), take_mode(&mut old));
    new.insert("starter".into(), take_starter(&mut old));
    new.insert("nesting".into(), Json::of(&take_all(&mut old, &["callers"])));
    new.insert("workspace".into(), take_workspace(&mut old)?);
    Some(Json::of(&new))
}

fn take_starter(options: &mut Object) -> Json {
    let mut starter = take_all(options, &["is_attended", "answers", "a2a_context", "request"]);
    if let Some(who) = take(options, "started_by") {
        starter.insert("who".into(), who);
    }
    Json::of(&starter)
}

fn take_workspace(options: &mut Object) -> Option<Json> {
    let mut workspace = Object::new();
    if let Some(folder) = take(options, "workspace_source") {
        workspace.insert("folder".into(), folder);
    }
    if let Some(earlier) = take(options, "workspace_from") {
        let (run, commits) = parse(&earlier)?;
        workspace.insert("earlier".into(), Json::of(&object([("run", run), ("commits", commits)])));
    }
    Some(Json::of(&workspace))
}

fn take_mode(options: &mut Object) -> Json {
    if let Some(recordings) = take(options, "recordings") {
        tagged("play_back", &recordings)
    } else if take(options, "offline") == Some(Json::of(&true)) {
        Json::of("cache_only")
    } else if take(options, "cache") == Some(Json::of(&true)) {
        Json::of("cache_all")
    } else {
        Json::of("live")
    }
}

/// Removes a field. A null counts as no value.
fn take(fields: &mut Object, key: &str) -> Option<Json> {
    fields.shift_remove(key).filter(|value| !value.is_null())
}

fn take_all(fields: &mut Object, keys: &[&str]) -> Object {
    let mut taken = Object::new();
    for &key in keys {
        if let Some(value) = take(fields, key) {
            taken.insert(key.to_owned(), value);
        }
    }
    taken
}

fn object<const N: usize>(fields: [(&str, Json); N]) -> Object {
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// An enum's variant with its data, as serde writes it.
fn tagged(variant: &str, data: &impl Serialize) -> Json {
    Json::of(&object([(variant, Json::of(data))]))
}
