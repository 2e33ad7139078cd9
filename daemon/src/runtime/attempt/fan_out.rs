//! The two ends of a `foreach`: the step that splits the list, and the one that gathers the workers' results.

use std::collections::HashSet;

use binex_proto::name_of;

use super::parts::{Attempt, Outcome};
use crate::adapters::{Call, Resources};
use crate::engine::WorkerEnd;
use crate::model::{
    EndStatus, Failure, FailureKind, Gathered, GatheredItem, Json, Output, Picked, Subject, excerpt, python_hash,
};
use crate::secrets::Secrets;
use crate::workflow::{Agent, FanOut, List, OnItemFailure, Reference};

const MAX_KEY_CHARS: usize = 40;
/// How much of a worker's error its item repeats.
const MAX_ERROR_CHARS: usize = 500;

/// Gives one artifact for each item, with the item's key as its metadata.
pub(super) fn split(attempt: &Attempt, call: &Call) -> Result<Outcome, Failure> {
    let fan_out = attempt.spec().fan_out().expect("only `foreach` nodes are split");
    let (name, items) = items_of(attempt, &fan_out.list, call)?;
    if items.len() > fan_out.max_items {
        let message = format!("{name} gave {} items, and `max_items` is {}; raise it", items.len(), fan_out.max_items);
        return Err(bad_input(message));
    }
    // The gatherer's id ends in this word.
    let mut taken = HashSet::from(["aggregate".to_owned()]);
    let mut outputs = Vec::with_capacity(items.len());
    for (position, item) in items.into_iter().enumerate() {
        let mut key = key_of(&item, fan_out, &call.host.resources.secrets);
        while !taken.insert(key.clone()) {
            key = format!("{key}-{position}");
        }
        outputs.push(Output { metadata: Some(Json::of(&key)), ..Output::new("foreach_item", item) });
    }
    Ok(Outcome::Outputs(outputs))
}

/// The items, after what messages call their list. A source that was skipped has none.
fn items_of(attempt: &Attempt, list: &List, call: &Call) -> Result<(String, Vec<Json>), Failure> {
    let (index, reference) = match list {
        List::Given(items) => {
            return Ok(("`foreach`".to_owned(), serde_json::from_str(items.raw()).unwrap_or_default()));
        }
        List::OutputOf(node) => (*node, None),
        List::Referenced(reference) => (reference.node, Some(reference)),
    };
    let source = &attempt.context.scope.workflow.nodes[index];
    let name = format!("`{}`", reference.map_or(&source.id, |reference| &reference.typed));
    if attempt.job.empty_sources.contains(&index) {
        return Err(bad_input(format!("`foreach` needs a JSON array, and {name} gave no output")));
    }
    let artifacts = Vec::from_iter(call.request.received().filter(|artifact| artifact.producer == source.id));
    let Some(mut content) = artifacts.first().map(|first| first.content.clone()) else { return Ok((name, Vec::new())) };
    let path = reference.map(Reference::fields).unwrap_or_default();
    if source.splitter().is_some()
        && let Ok(gathered) = serde_json::from_str::<Gathered>(content.raw())
        && reference.is_none_or(|reference| reference.output != "items" && reference.output != "failed")
    {
        // An item without a result has nothing for the next node to work on.
        let completed = gathered.items.iter().flatten().filter(|item| item.status == name_of(EndStatus::Completed));
        match path[..] {
            [] => return Ok((name, gathered.results)),
            ["items"] => return Ok((name, completed.map(Json::of).collect())),
            _ => {}
        }
    }
    if let Some(reference) = reference {
        let subject = reference.pick(&artifacts, |artifact| &artifact.kind).map(|artifact| artifact.content.clone());
        let Some(part) = reference.value_in(&subject).map_err(bad_input)? else { return Ok((name, Vec::new())) };
        content = part;
    }
    let is_printed = matches!(source.agent, Agent::Shell(_)) && path.is_empty() && content.is_string();
    let items =
        if is_printed { items_printed(&content.text()) } else { items_in(&content, &name, &call.host.resources)? };
    Ok((name, items))
}

/// What a command prints is a JSON array, or else has an item on each line.
fn items_printed(text: &str) -> Vec<Json> {
    let item_of = |line: &str| if line.starts_with('{') { Json::or_text(line.to_owned()) } else { Json::of(line) };
    serde_json::from_str(text)
        .unwrap_or_else(|_| text.lines().filter(|line| !line.trim().is_empty()).map(item_of).collect())
}

fn items_in(list: &Json, name: &str, resources: &Resources) -> Result<Vec<Json>, Failure> {
    let items = match list.pick(Json::is_list) {
        Picked::One { json, .. } => serde_json::from_str(json.raw()).ok(),
        Picked::NoneFits(_) => None,
        Picked::Several(count) => {
            return Err(bad_input(format!(
                "`foreach` needs one JSON array, and the text of {name} holds {count}; give it an `output_schema`"
            )));
        }
    };
    items.ok_or_else(|| {
        bad_input(format!("`foreach` needs a JSON array, and {name} gave: {}", resources.quote(&list.text())))
    })
}

fn bad_input(problem: String) -> Failure {
    Failure::new(FailureKind::Input, problem)
}

/// The item's `item_key` if it has a usable one, and otherwise a hash of the item.
fn key_of(item: &Json, fan_out: &FanOut, secrets: &Secrets) -> String {
    if let Some(path) = &fan_out.item_key
        && let Ok(Some(value)) = path.value_in(&Subject::Content(item.clone()))
    {
        let key = value.text();
        // A key becomes part of an id, which is shown everywhere.
        let has_secret = *secrets.hide(&key) != *key;
        if !key.is_empty() && !has_secret {
            let allowed =
                |character: char| if character.is_alphanumeric() || character == '_' { character } else { '-' };
            return key.chars().take(MAX_KEY_CHARS).map(allowed).collect();
        }
    }
    python_hash(&serde_json::from_str(item.raw()).unwrap_or_default())[..12].to_owned()
}

pub(super) async fn gather(attempt: &Attempt, call: &Call, workers: &[WorkerEnd]) -> Result<Outcome, Failure> {
    let results: Vec<_> = call.request.received().map(|artifact| artifact.content.clone()).collect();
    let mut remaining = results.iter();
    let mut items = Vec::with_capacity(workers.len());
    for worker in workers {
        items.push(GatheredItem {
            key: worker.key.clone(),
            item: Some(attempt.context.fetch(worker.item.clone()).await?),
            status: name_of(worker.status),
            result: if worker.has_result { remaining.next().cloned() } else { None },
            error: worker.error.as_ref().map(|error| excerpt(&error.without_markers(), MAX_ERROR_CHARS)),
        });
    }
    let failed: Vec<_> = workers.iter().filter(|worker| has_failed(worker)).collect();
    let gathered = Gathered {
        results,
        total: workers.len(),
        succeeded: workers.iter().filter(|worker| worker.status == EndStatus::Completed).count(),
        failed: failed.iter().map(|worker| worker.id.clone()).collect(),
        items: Some(items),
    };
    let outputs = vec![Output::new("result", Json::of(&gathered))];
    let Some(first) = failed.first() else { return Ok(Outcome::Outputs(outputs)) };

    let summary = format!("{} of {} items failed", failed.len(), workers.len());
    if failed.iter().any(|worker| worker.was_stopped_by_run_budget) {
        let failure = Failure::new(FailureKind::Budget, format!("{summary}, since the run's budget is spent"));
        return Ok(Outcome::Refused(outputs, failure));
    }
    if goes_on_without_items(attempt) && gathered.succeeded > 0 {
        call.host.reporter.warn(&format!("{summary}, and the run went on without them"));
        return Ok(Outcome::Outputs(outputs));
    }
    let error = excerpt(first.error.as_deref().unwrap_or("it was cancelled"), MAX_ERROR_CHARS);
    Ok(Outcome::Refused(outputs, Failure::new(FailureKind::Items, format!("{summary}; `{}`: {error}", first.id))))
}

fn goes_on_without_items(gatherer: &Attempt) -> bool {
    let Some(splitter) = gatherer.spec().splitter() else { return false };
    let fan_out = gatherer.context.scope.workflow.nodes[splitter].fan_out();
    fan_out.is_some_and(|fan_out| fan_out.on_failure == OnItemFailure::Continue)
}

/// A worker that was skipped has no result, and has not failed either.
fn has_failed(worker: &WorkerEnd) -> bool {
    worker.was_stopped_by_run_budget || !matches!(worker.status, EndStatus::Completed | EndStatus::Skipped)
}
